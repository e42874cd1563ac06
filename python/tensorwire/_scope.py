"""What the enclosing `with` blocks say about how ops run. It is per thread and asyncio task."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Protocol

from . import _bridge
from ._device import TRACE, Device, DeviceLike, as_device
from ._interrupts import Block, Choice

if TYPE_CHECKING:
    from ._function.signature import Arguments
    from ._function.traced import Traced
    from ._op import Op
    from ._tensor import Tensor

#: Whether each op is logged, for which it has to pass through Python.
LOG_PLACEMENT = os.environ.get("TENSORWIRE_LOG_PLACEMENT", "").lower() not in ("", "0", "false")


class Interpreter(Protocol):
    """Takes the place of eager execution, as a trace or a gradient tape does."""

    def apply(self, op: Op, inputs: Sequence[Tensor], device: Device | None) -> tuple[Tensor, ...]:
        """Does what `apply_many` does. `device` is the op's own, and excludes the scope's."""

    def per_call(self, make: Callable[[], Tensor]) -> Tensor:
        """Does what `per_call` does."""

    def call(self, traced: Traced, arguments: Arguments) -> Any:
        """Does what calling a traced function does."""


class Scope:
    """The settings in force. It never changes."""

    __slots__ = ("device", "device_id", "interpreter", "plain", "synchronous", "target")

    def __init__(
        self, device: Device | None, synchronous: bool, interpreter: Interpreter | None
    ) -> None:
        self.device = device
        self.device_id = -1 if device is None else device._id
        self.synchronous = synchronous
        self.interpreter = interpreter
        #: Whether ops can go straight to the core.
        self.plain = not synchronous and interpreter is None and not LOG_PLACEMENT
        #: `device_id` if the scope is plain. The bridge reads nothing else.
        self.target = self.device_id if self.plain else None


_scope = ContextVar("tensorwire_scope", default=Scope(None, False, None))  # noqa: B039
current_scope = _scope.get


def entered(scope: Scope, others: dict[ContextVar[Any], Any] | None = None) -> Block:
    """Makes `scope` the current one, and sets any other context variables along with it."""
    return Block(lambda: ({_scope: scope, **(others or {})}, None))


def without_interpreter() -> Block:
    """Runs the enclosed ops at once, unseen by any trace or tape."""
    outer = _scope.get()
    return entered(Scope(outer.device, outer.synchronous, None), {TRACE: None})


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
