"""The protocol of transforms, such as a trace or a gradient tape, which nest in any order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from .device import Device
from .dispatch import HERE, apply_many, per_call
from .interrupts import Block
from .op import Op
from .parts import overwrite
from .scope import Scope, current_scope, entered
from .tensor import Tensor

if TYPE_CHECKING:
    from .._function.signature import Arguments
    from .._function.trace import Trace
    from .._function.traced import Traced


class Routine:
    """Work that a transform takes whole, by a rule for its class: a call, a branch or a loop."""

    def run(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        """Does the work, where the scope has no interpreter but perhaps a trace."""
        raise NotImplementedError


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

    def update(self, op: Op, x: Tensor, others: Sequence[Tensor]) -> None:
        """Does what `apply_in_place` does: by default as an op and an `overwrite`, which copies."""
        overwrite(x, apply_many(op, x, *others, device=HERE)[0])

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

    def issue(self, routine: Routine, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        """Does what `issue` does."""
        with self.passing_on():
            return issue(routine, inputs)

    def differentiates(self, x: Tensor) -> bool:
        """Whether a gradient depends on a value, here or around any trace that this is in."""
        return self.outer is not None and self.outer.differentiates(x)


def _interpreted_by(interpreter: Interpreter | None) -> Block:
    scope = current_scope()
    return entered(Scope(scope.device, scope.synchronous, interpreter))


def issue(routine: Routine, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
    """Is `apply_many` for a routine. No input is a view or packed, and each output is new."""
    interpreter = current_scope().interpreter
    return routine.run(inputs) if interpreter is None else interpreter.issue(routine, inputs)
