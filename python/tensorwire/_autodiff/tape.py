"""The tape: an interpreter that passes ops on, remembers them, and then runs their rules backwards.

It wraps no tensor. It knows values by the identity of their Python objects, and is told when one
of those is about to hold another value.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from .._core.convert import ints
from .._core.device import CPU, Device
from .._core.dispatch import HERE, apply, apply_in_place, apply_many, op
from .._core.dtypes import kind
from .._core.interpreters import Interpreter
from .._core.op import ADD, COPY, Op
from .._core.parts import overwrite
from .._core.scope import Scope, current_scope, entered
from .._core.tensor import Tensor
from .._values.packed import Composite
from .._values.rehearsal import SEQUENCE
from .._values.shape_only import ShapeOnly
from .._values.tracer import Tracer
from .._values.variable import Variable
from .._views import View
from . import rules as rules
from .registry import CONSTANT, REFUSED, RULES, Gradients, Rule, Use, refusal
from .rules.common import updated

_ACCESSES = {"ReadVariableOp", "AssignVariableOp", "AssignAddVariableOp", "AssignSubVariableOp"}
#: Writes that also read the variable, or leave a part of it.
UPDATES = "TwUpdateVariable", SEQUENCE
_UNDEFINED = "Tensorwire does not define it"


class Cell:
    """One value that the tape has seen. A variable's state is one, which each write replaces."""

    __slots__ = ("followed", "gradient", "holder", "state", "uneven", "value")

    def __init__(self, holder: Tensor, value: Tensor, followed: bool) -> None:
        #: The object that held the value, or the variable's handle.
        self.holder = weakref.ref(holder)
        #: The value, or a `ShapeOnly` for as long as no rule needs more.
        self.value = value
        #: Whether it depends on what is being differentiated.
        self.followed = followed
        self.gradient: Tensor | None = None
        #: Whether the other members of its pack may have other gradients.
        self.uneven = False
        #: For a snapshot, the cell of the variable's state, which has the same gradient.
        self.state: Cell | None = None


class _Step(NamedTuple):
    #: None for a call or a branch, whose rule places its own ops.
    op: Op | None
    rule: Rule
    inputs: Sequence[Cell]
    outputs: Sequence[Cell]
    #: Whether it is one member's share of an op on replicated packs.
    mirrored: bool


def _shape_only(x: Tensor) -> Tensor:
    shape = x._static_shape
    kept = None in shape or isinstance(x, Tracer)
    return x if kept else ShapeOnly(x.dtype, shape, x.device)


def _is_linear(update: Op) -> bool:
    """Whether an update's gradient does not depend on what the variable held."""
    steps = [update.attrs[step] for step in ("combine", "write") if step in update.attrs]
    return bool(steps) and all(step in RULES and RULES[step].linear for step in steps)


def is_inexact(x: Tensor) -> bool:
    """Whether a value can have a gradient."""
    return kind(x.dtype) in "fc"


class Tape(Interpreter):
    """Records the ops that depend on the values that it watches. It sees packs member by member."""

    def __init__(self) -> None:
        super().__init__()
        self._cells: dict[int, Cell] = {}
        self._steps: list[_Step] = []
        self._mirrored = False

    def _holder(self, x: Tensor) -> Tensor:
        if not isinstance(x, Variable):
            return x
        return x._resource if self.trace is None else self.trace.variables.handle(x)

    def _find(self, x: Tensor) -> Cell | None:
        holder = self._holder(x)
        cell = self._cells.get(id(holder))
        return cell if cell is not None and cell.holder() is holder else None

    def _follows(self, x: Tensor) -> bool:
        cell = self._find(x)
        return cell is not None and cell.followed

    def follows(self, x: Tensor) -> bool:
        """Whether any part of a value, or of a variable's state, depends on what this watches."""
        root = x._root
        return any(map(self._follows, root._members if isinstance(root, Composite) else [root]))

    def differentiates(self, x: Tensor) -> bool:
        """Is `follows` for the tapes around this one too."""
        return self.follows(x) or super().differentiates(x)

    def watch(self, x: Tensor) -> Cell:
        """Starts to follow a value, or a variable's state."""
        return self._find(x) or self._new(x, _shape_only(x), True)

    def _new(self, x: Tensor, value: Tensor, followed: bool) -> Cell:
        holder = self._holder(x)
        cell = self._cells[id(holder)] = Cell(holder, value, followed)
        return cell

    def _cell(self, x: Tensor, keep: bool) -> Cell:
        keep = keep or not is_inexact(x)
        cell = self._find(x) or self._new(x, x if keep else _shape_only(x), False)
        if keep:
            cell.value = x
        return cell

    def _unshared(self, x: Tensor) -> Tensor:
        """Returns `x`, or a copy if it may be an array that its owner can write to."""
        shared = type(x) is Tensor and x.device == CPU and not self._follows(x)
        return apply(COPY, x) if shared else x

    def apply(self, op: Op, inputs: Sequence[Tensor], device: Device | None) -> tuple[Tensor, ...]:
        """Runs an op as the enclosing interpreter would, and records it if it matters."""
        if any(isinstance(x, Variable | Composite) for x in inputs):
            return self._apply_to_parts(op, inputs, device)
        matters = op.name not in CONSTANT and any(map(self._follows, inputs))
        if matters and op.name in UPDATES:
            return self._update(op, inputs, device)
        with self.passing_on():
            if not matters:
                return apply_many(op, *inputs, device=device)
            rule = RULES.get(op.name) or refusal(op.name, REFUSED.get(op.name, _UNDEFINED))
            if op.name in _ACCESSES:
                outputs = apply_many(op, *inputs, device=device)
                self._record_access(op, rule, inputs, outputs)
                return outputs
            inputs = [x if rule.linear and is_inexact(x) else self._unshared(x) for x in inputs]
            outputs = apply_many(op, *inputs, device=device)
        self._record(op, rule, inputs, outputs)
        return outputs

    def _apply_to_parts(
        self, op: Op, inputs: Sequence[Tensor], device: Device | None
    ) -> tuple[Tensor, ...]:
        """Lets variables and packs turn an op into ops on plain tensors, which come back here."""
        packs, before = [x for x in inputs if isinstance(x, Composite)], self._mirrored
        everywhere = current_scope().device is None and (device is None or device is HERE)
        self._mirrored = everywhere and bool(packs) and all(p.replicated for p in packs)
        try:
            first = next(x for x in inputs if isinstance(x, Variable | Composite))
            return first._apply(op, inputs, device)
        finally:
            self._mirrored = before

    def _record(
        self,
        op: Op | None,
        rule: Rule,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        written: Sequence[Variable] = (),
    ) -> None:
        if any(map(is_inexact, [*outputs, *written])):
            before = [self._cell(x, not rule.linear) for x in inputs]
            after = [self._cell(x, op is not None and not rule.linear) for x in outputs]
            after += [self._new(x, _shape_only(x), False) for x in written]
            for cell in after:
                cell.followed = is_inexact(cell.value)
            self._steps.append(_Step(op, rule, before, after, self._mirrored))

    def _record_access(
        self, op: Op, rule: Rule, inputs: Sequence[Tensor], outputs: Sequence[Tensor]
    ) -> None:
        handle, value = (*inputs, *outputs)
        like = ShapeOnly(value.dtype, value._static_shape, handle.device)
        state = self._find(handle) or Cell(handle, like, False)
        if outputs:
            before, after = [state], self._new(value, _shape_only(value), True)
            after.state = state
        else:
            before, after = [state, self._cell(value, False)], self._new(handle, state.value, True)
        self._steps.append(_Step(op, rule, before, [after], self._mirrored))

    def _update(self, update: Op, inputs: Sequence[Tensor], device: Device | None) -> tuple[()]:
        """Issues an update as it is, and records it as a step from a snapshot to the new state."""
        handle, *args = inputs
        (old,) = self.apply(op("ReadVariableOp", dtype=update.attrs["dtype"]), [handle], HERE)
        before, like = [self._cell(old, not _is_linear(update))], _shape_only(old)
        del old  # with which the write would have to copy the variable
        with self.passing_on():
            args = [self._unshared(x) for x in args]
            apply_many(update, handle, *args, device=device)
        before += [self._cell(x, True) for x in args]
        after = self._new(handle, like, is_inexact(like))
        self._steps.append(_Step(update, RULES[update.name], before, [after], self._mirrored))
        return ()

    def overwrite(self, x: Tensor, value: Tensor) -> None:
        """Does `x._rebind(value)`, and keeps the old value for the rules that need it."""
        if isinstance(x, Variable | Composite | View):
            x._rebind(value)  # which comes back here as a write, or member by member
            return
        value, old = value._single(x.device), self._find(x)
        if value is x:
            return
        with self.passing_on():
            if old is not None and old.value is x:
                old.value = apply(COPY, x)
            overwrite(x, value)
        self._cells.pop(id(x), None)
        if self._follows(value):
            self._record(COPY, RULES["Copy"], [value], [x])

    def update(self, op: Op, x: Tensor, others: Sequence[Tensor]) -> None:
        """Writes to a part at the cost of that part, unless a rule needs the old value."""
        rule = RULES.get(op.name)
        usual = x._source is None and not any(v._is_variable or v._packed for v in (x, *others))
        if not (rule and rule.consumes and usual and is_inexact(x) and _shape_only(x) is not x):
            return super().update(op, x, others)
        others, old = [other._value() for other in others], self._find(x)
        matters = any(map(self._follows, (x, *others)))
        with self.passing_on():
            if old is not None and old.value is x:
                old.value = apply(COPY, x)
            others = [v if is_inexact(v) or not matters else self._unshared(v) for v in others]
            before = [self._cell(v, False) for v in (x, *others) if matters]
            apply_in_place(op, x, *others)
        self._cells.pop(id(x), None)
        if matters:
            after = self._new(x, _shape_only(x), True)
            self._steps.append(_Step(op, rule, before, [after], self._mirrored))
        return None

    def as_one_step(
        self,
        rule: Rule,
        inputs: Sequence[Tensor],
        run: Callable[[], Sequence[Tensor]],
        written: Sequence[Variable] = (),
    ) -> Sequence[Tensor]:
        """Returns `run()`, whose ops this tape does not see, and gives it a rule's gradient.

        The rule gets a gradient for each output, and then for each written variable's new state.
        """
        with self.passing_on():
            inputs = [self._unshared(x) for x in inputs]
            outputs = run()
        self._record(None, rule, inputs, outputs, written)
        return outputs

    def backward(self, results: Sequence[Tensor], seeds: Gradients) -> None:
        """Gives the watched cells their gradients, from those of results. It uses the tape up."""
        for result, seed in zip(results, seeds, strict=True):
            if seed is not None and (cell := self._find(result)) is not None and cell.followed:
                _accumulate(cell, seed)
        self._cells.clear()  # so that each value is freed once the last rule has used it
        while self._steps:
            _pull(self._steps.pop())


def _pull(step: _Step) -> None:
    gradients = [cell.gradient for cell in step.outputs]
    if all(g is None for g in gradients):
        return
    use = Use(
        step.op or COPY,
        [cell.value for cell in step.inputs],
        [cell.value for cell in step.outputs],
        [cell.followed for cell in step.inputs],
    )
    uneven = not step.mirrored or any(cell.uneven for cell in step.outputs)
    with beside(use.outputs[0] if step.op else None):
        if step.rule.add is not None:
            whole = step.inputs[0].state or step.inputs[0]
            if whole.gradient is not None and _add_in_place(whole, step.rule.add, use, *gradients):
                whole.uneven |= uneven
                return
        if step.rule.consumes:
            gradients, step.outputs[0].gradient = [_own(gradients[0])], None
        pulled = step.rule.pull(use, *gradients)
    for cell, g in zip(step.inputs, pulled, strict=False):
        if g is not None and cell.followed:
            cell.uneven |= uneven
            _accumulate(cell, g)


def _own(g: Tensor | None) -> Tensor:
    """Returns a gradient as an object to write to, since others may hold this one."""
    assert g is not None
    return apply(COPY, g)


def _add_in_place(cell: Cell, add: Callable[..., Any], use: Use, g: Tensor | None) -> bool:
    """Adds to a part of a gradient at the cost of that part, as a loop over rows needs."""
    total = cell.gradient = _own(cell.gradient)
    if (update := add(use, total, g)) is not None:
        cell.gradient = updated(update[0], total, *update[1:])
    return update is not None


def _accumulate(cell: Cell, g: Tensor) -> None:
    """Adds to a value's gradient, which is on its device and has as well-known a shape."""
    g, where, shape = g._value(), _home(cell.value), cell.value._static_shape
    if where is not None and g.device != where:
        g = apply(COPY, g, device=where)
    if g._static_shape != shape and None not in shape:
        g = apply(op("Reshape"), g, ints(shape), device=HERE)
    elif g._static_shape != shape and isinstance(g, Tracer):
        g = apply(op("EnsureShape", shape=shape), g, device=HERE)
    cell.gradient = g if cell.gradient is None else apply(ADD, cell.gradient, g, device=HERE)


def _home(x: Tensor) -> Device | None:
    """Where a value is. In a loop the placer moves this process's work to a worker, if it may."""
    if isinstance(x, Tracer) and x._trace.parent is not None and x.device == CPU:
        return None
    return x.device


def beside(x: Tensor | None) -> AbstractContextManager[None]:
    """Returns a context in which ops run where `x` is, or with None where their inputs are."""
    scope = current_scope()
    return entered(Scope(None if x is None else _home(x), scope.synchronous, scope.interpreter))
