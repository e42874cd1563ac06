"""What `TENSORWIRE_LOG_PLACEMENT=1` writes to standard error for ops, copies and calls."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Mapping, Sequence

from .device import CPU, Device
from .native import CLIENT_DEVICE
from .op import COPY, Op
from .sites import locate, site
from .tensor import Tensor


def _write(text: str) -> None:
    source = locate(site())
    line = f"tensorwire: {text}" + (f" ({source[0]}:{source[1]})" if source else "")
    with contextlib.suppress(AttributeError, OSError, ValueError):  # there may be no stream
        sys.stderr.write("".join(c if c.isprintable() else "?" for c in line) + "\n")


def log_op(
    op: Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor], device: Device | None
) -> None:
    """Logs an op that was issued on plain tensors."""
    # An op with no outputs has a variable as its first input, or else a device.
    home = next((x.device for x in (*outputs, *inputs)), device or CPU)
    if op is COPY:
        if inputs[0].device != home:
            _write(f"copy from {inputs[0].device} to {home}")
        return
    # Those from this process go unsaid, since axes and scalars are such inputs.
    others = ", ".join(dict.fromkeys(str(x.device) for x in inputs if x.device not in (home, CPU)))
    _write(f"{op.name} on {home}" + (f", with inputs from {others}" if others else ""))


def log_function(name: str, components: Mapping[str, Sequence[str]]) -> str:
    """Logs the ops of a function on each device, and returns what `log_call` takes."""
    placed = {device.replace(CLIENT_DEVICE, "cpu"): ops for device, ops in components.items()}
    for device, ops in placed.items():
        _write(f"function {name} runs on {device}: {', '.join(ops)}")
    return f"{name} on {', '.join(placed) or 'cpu'}"


def log_call(function: str) -> None:
    """Logs a call that was issued."""
    _write(f"call of {function}")
