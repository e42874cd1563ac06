"""The protocol of transforms, such as a trace or a gradient tape, which nest in any order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from .device import Device
from .dispatch import apply_many, per_call
from .interrupts import Block
from .op import Op
from .parts import overwrite
from .scope import Scope, current_scope, entered
from .tensor import Tensor

if TYPE_CHECKING:
    from .._function.signature import Arguments
    from .._function.trace import Trace
    from .._function.traced import Traced


class Interpreter:
    """Takes the place of eager execution while it is `active`.

    It issues its own work to `outer`, the interpreter that was active where it was made. Each
    method does just that by default, so a transform overrides only what it changes.
    """

    def __init__(self) -> None:
        scope = current_scope()
        self.outer = scope.interpreter
        #: The trace in which its work ends up, if that does not run at once.
        self.trace: Trace | None = scope.trace

    def active(self) -> Block:
        """Returns a block in which ops come here."""
        return _interpreted_by(self)

    def passing_on(self) -> Block:
        """Returns a block in which ops go to `outer`."""
        return _interpreted_by(self.outer)

    def apply(self, op: Op, inputs: Sequence[Tensor], device: Device | None) -> tuple[Tensor, ...]:
        """Does what `apply_many` does. `device` is the op's own, and excludes the scope's."""
        with self.passing_on():
            return apply_many(op, *inputs, device=device)

    def overwrite(self, x: Tensor, value: Tensor) -> None:
        """Makes the object `x` hold `value`."""
        with self.passing_on():
            overwrite(x, value)

    def per_call(self, make: Callable[[], Tensor]) -> Tensor:
        """Does what `per_call` does."""
        with self.passing_on():
            return per_call(make)

    def call(self, traced: Traced, arguments: Arguments) -> Any:
        """Does what calling a traced function does."""
        with self.passing_on():
            return traced.call(arguments)

    def control(self, record: Callable[[Trace], Any], call: Callable[[], Any]) -> Any:
        """Makes a branch or a loop: a trace can `record` it, and any other makes it a `call`."""
        return call()

    def apply_opaque(
        self, rule: Any, inputs: Sequence[Tensor], run: Callable[[], Any], written: Sequence[Any]
    ) -> Sequence[Tensor]:
        """Returns `run()`, whose gradient is that of `rule` and not that of its ops."""
        with self.passing_on():
            return apply_opaque(rule, inputs, run, written)

    def follows(self, x: Tensor) -> bool:
        """Whether this, or one between it and the trace, has to see each op on a value."""
        return self.outer is not None and self.outer.follows(x)

    def differentiates(self, x: Tensor) -> bool:
        """Whether a gradient depends on a value, here or around any trace that this is in."""
        return self.outer is not None and self.outer.differentiates(x)


def _interpreted_by(interpreter: Interpreter | None) -> Block:
    scope = current_scope()
    return entered(Scope(scope.device, scope.synchronous, interpreter))


def apply_opaque(
    rule: Any, inputs: Sequence[Tensor], run: Callable[[], Any], written: Sequence[Any] = ()
) -> Sequence[Tensor]:
    """Returns `run()`, which the active tapes record as one step and do not look into.

    The rule gets a gradient for each output, and then for each written variable's new state.
    """
    interpreter = current_scope().interpreter
    return run() if interpreter is None else interpreter.apply_opaque(rule, inputs, run, written)
