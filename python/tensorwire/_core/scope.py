"""What the enclosing `with` blocks say about how ops run. It is per thread and asyncio task."""

from __future__ import annotations

import os
from contextvars import ContextVar
from typing import TYPE_CHECKING

from .. import _bridge
from ..errors import DTypeError, InvalidArgumentError
from .device import CPU, Device, DeviceLike
from .interrupts import Block, Choice

if TYPE_CHECKING:
    from .interpreters import Interpreter

#: Whether each op is logged, for which it has to pass through Python.
LOG_PLACEMENT = os.environ.get("TENSORWIRE_LOG_PLACEMENT", "").lower() not in ("", "0", "false")


class Scope:
    """The settings in force. It never changes."""

    __slots__ = ("device", "device_id", "interpreter", "plain", "synchronous", "target", "trace")

    def __init__(
        self, device: Device | None, synchronous: bool, interpreter: Interpreter | None
    ) -> None:
        self.device = device
        self.device_id = -1 if device is None else device._id
        self.synchronous = synchronous
        #: The innermost of the stack of transforms, or None for eager execution.
        self.interpreter = interpreter
        #: The trace in which ops end up, whatever is stacked on it.
        self.trace = None if interpreter is None else interpreter.trace
        #: Whether ops can go straight to the core.
        self.plain = not synchronous and interpreter is None and not LOG_PLACEMENT
        #: `device_id` if the scope is plain. The bridge reads nothing else.
        self.target = self.device_id if self.plain else None


_scope = ContextVar("tensorwire_scope", default=Scope(None, False, None))  # noqa: B039
current_scope = _scope.get


def as_device(device: object, cluster: int = 0) -> Device:
    """Returns a device, or the one that a name means in a cluster (by default, any open one)."""
    if isinstance(device, Device):
        return device
    if not isinstance(device, str):
        raise DTypeError(f"expected a device or a device's name, not {device!r}")
    if device == "cpu":
        return CPU
    if not device.isprintable():
        raise InvalidArgumentError(f"{device!r} is not a device name")
    if not cluster and (trace := current_scope().trace) is not None:
        return trace.resolve(device)
    return Device(_bridge.resolve_device(device, cluster))


def entered(scope: Scope) -> Block:
    """Makes `scope` the current one."""
    return Block(lambda: ({_scope: scope}, None))


def without_interpreter() -> Block:
    """Runs the enclosed ops at once, unseen by any trace or tape."""
    outer = _scope.get()
    return entered(Scope(outer.device, outer.synchronous, None))


def device(device: DeviceLike | None, /) -> Block:
    """Runs the enclosed ops on a device. `None` lifts an enclosing scope."""

    def choose() -> Choice:
        outer = _scope.get()
        chosen = None if device is None else as_device(device)
        return {_scope: Scope(chosen, outer.synchronous, outer.interpreter)}, chosen

    return Block(choose)


def synchronous() -> Block:
    """Makes every enclosed op finish or raise before it returns."""

    def choose() -> Choice:
        outer = _scope.get()
        return {_scope: Scope(outer.device, True, outer.interpreter)}, None

    return Block(choose)


def sync() -> None:
    """Waits for all that this process issued, and raises the earliest error that no one has seen.

    The other unseen errors then count as seen.
    """
    _bridge.sync()
