"""The warning that a function is traced again and again, and why."""

from __future__ import annotations

from typing import Any

from .._core.device import Device
from .._core.sites import warn
from .reach import Reach

#: The trace at which a function is said to keep retracing.
_MANY_TRACES = 8
_OF_ARGUMENTS = "Pass a number that varies as a float or a tensor, and pad arrays to a few shapes"
_OF_CAPTURES = "Hold a value that varies in a tensor or a tw.Variable, or pass it as an argument"


class RetracingWarning(RuntimeWarning):
    """A function is traced again and again, which is slow and holds memory on the workers."""


class History:
    """Counts a function's traces."""

    def __init__(self, name: str) -> None:
        self._name, self._count = name, 0
        self._previous: tuple[tuple[Any, ...], Reach] | None = None

    def note(self, key: tuple[Any, ...], reach: Reach, effect: str | None) -> None:
        """Counts one, given its signature, what it reached, and why it was not kept if so."""
        self._count += 1
        previous, self._previous = self._previous, None
        if self._count == _MANY_TRACES - 1:
            self._previous = key, reach
        if previous is None:
            return
        if effect is not None:
            self._warn(effect, _OF_CAPTURES)
        elif previous[0] != key:
            self._warn(_change(previous[0], key), _OF_ARGUMENTS)
        else:
            changed = reach.difference(previous[1]) or "a variable, or a tensor that it reads,"
            self._warn(f"{changed} changed", _OF_CAPTURES)

    def _warn(self, cause: str, advice: str) -> None:
        warn(
            f"{self._name} keeps retracing: it has been traced {_MANY_TRACES} times, "
            f"last because {cause}. {advice}",
            RetracingWarning,
        )


def _change(previous: tuple[Any, ...], latest: tuple[Any, ...]) -> str:
    if previous[0] != latest[0]:
        return "the enclosing tw.device changed"
    if previous[1] != latest[1]:
        return "the arguments were nested differently"
    old, new = next(
        pair for pair in zip(previous[2:], latest[2:], strict=True) if pair[0] != pair[1]
    )
    return f"an argument went from {_show(old)} to {_show(new)}"


def _show(part: tuple[Any, ...]) -> str:
    match part:
        case ("constant", _, value):
            return repr(value)
        case ("object", kind):
            return f"a {kind.__name__}"
        case ("device", number):
            return str(Device(number))
        case ("tensor", *_, (*order,)):
            return f"{_show((*part[:-1], None))}, whose axes lie in the order {order}"
        case ("packed", *_, None | (int(), *_)):
            part = part[:-1]
        case ("tensor" | "variable" as kind, dtype, shape, number, *_):
            return f"a {dtype} {kind} of shape {shape} on {Device(number)}"
    return f"a packed value of ({', '.join(map(_show, part[2:]))})"
