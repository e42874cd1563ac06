"""With `TENSORWIRE_LOG_PLACEMENT=1`, writes a line to standard error for each op, copy and call.

The bridge's functions are wrapped when the package is imported, so it costs nothing when off.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterable
from typing import Any

from . import _bridge, _op
from ._device import _NAMES
from ._native import CLIENT_DEVICE
from ._scope import LOG_PLACEMENT
from ._sites import locate, site
from ._tensor import DEVICE_MASK, DEVICE_SHIFT

_op_names: dict[int, str] = {}
_trace_names: dict[int, str] = {}
# By number: a function's name and devices.
_functions: dict[int, tuple[str, str]] = {}


def _write(text: str, where: int) -> None:
    source = locate(where)
    line = f"tensorwire: {text}" + (f" ({source[0]}:{source[1]})" if source else "")
    with contextlib.suppress(AttributeError, OSError, ValueError):  # there may be no stream
        sys.stderr.write("".join(c if c.isprintable() else "?" for c in line) + "\n")


def _devices(numbers: Iterable[int]) -> list[str]:
    return [_NAMES[number >> DEVICE_SHIFT & DEVICE_MASK] for number in numbers if number]


def _execute(
    result: Iterable[int], op: int, numbers: Iterable[int], device: int, where: int
) -> None:
    if op not in _op_names:
        _op_names.update({known.id: known.name for known in list(_op._known.values())})
    inputs = _devices(numbers)
    # An op with no outputs has a variable as its first input, or else a device.
    home = (*_devices(result), *inputs, _NAMES[max(device, 0)])[0]
    # Those from this process go unsaid, since axes and scalars are such inputs.
    others = ", ".join(dict.fromkeys(name for name in inputs if name not in (home, "cpu")))
    moved = f", with inputs from {others}" if others else ""
    _write(f"{_op_names.get(op)} on {home}{moved}", where)


def _copy(result: int, source: int, _: int, where: int) -> None:
    origin, destination = _devices([source, result])
    if origin != destination:
        _write(f"copy from {origin} to {destination}", where)


def _trace_begin(trace: int, name: str, *_: object) -> None:
    _trace_names[trace] = name


def _release_trace(_: None, trace: int) -> None:
    _trace_names.pop(trace, None)


def _instantiate(result: _bridge.Instance, trace: int, home: int) -> None:
    name, found = _trace_names[trace], _bridge.explain(trace, home).components
    components = {device.replace(CLIENT_DEVICE, "cpu"): ops for device, ops in found.items()}
    _functions[result.number] = name, ", ".join(components)
    for device, ops in components.items():
        _write(f"function {name} runs on {device}: {', '.join(ops)}", site())


def _call(_: object, function: int, *rest: Any) -> None:
    name, devices = _functions[function]
    _write(f"call of {name} on {devices or 'cpu'}", rest[-1])


def _release_function(_: None, function: int) -> None:
    _functions.pop(function, None)


def _logged(issue: Callable[..., Any], log: Callable[..., None]) -> Callable[..., Any]:
    def issue_and_log(*arguments: Any) -> Any:
        result = issue(*arguments)
        log(result, *arguments)
        return result

    return issue_and_log


if LOG_PLACEMENT:
    for _log in (
        _execute,
        _copy,
        _trace_begin,
        _release_trace,
        _instantiate,
        _call,
        _release_function,
    ):
        _name = _log.__name__.removeprefix("_")
        setattr(_bridge, _name, _logged(getattr(_bridge, _name), _log))
