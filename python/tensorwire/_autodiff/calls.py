"""Gradients of routines: calls, branches, loops, and functions with a rule of the user's.

The gradient of a call, a branch or a step of a scan computes the values that it needs afresh from
the inputs. That leaves the forward graph as it was, and a branch that was not taken owes no values
to anyone.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from .._core.convert import ints
from .._core.device import Device
from .._core.dispatch import HERE, apply, apply_here, op, per_call
from .._core.interpreters import Interpreter, Routine, issue
from .._core.op import COPY, Op
from .._core.scope import current_scope, device
from .._core.tensor import Tensor
from .._function.custom import Custom
from .._function.function import Function
from .._function.replay import Choice, Loop, State, apply_to_states, as_pure, written_by
from .._function.scan import Role, Scan
from .._function.signature import Arguments
from .._function.staging import Call, Pure, call_as_routine, zeros
from .._function.traced import Traced
from .._values.shape_only import ShapeOnly
from .._values.variable import read_variables
from .registry import CONSTANT, Gradients, Rule, Use, refusal
from .registry import rule as rule_of
from .rules.common import filled, zeros_like
from .tape import UPDATES, Tape, beside, is_inexact

_NO_LOOPS = "it keeps no values of past iterations (tw.scan and Python's loops have one)"


class GradientTape(Tape):
    """A tape that differentiates routines too."""

    def call(self, traced: Traced, arguments: Arguments) -> Any:
        """Makes a call as a routine."""
        return call_as_routine(traced, arguments, per_call)

    def issue(self, routine: Routine, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        """Runs a routine as the enclosing interpreter would, and records it if it matters."""
        if isinstance(routine, Custom) and not routine.closed:
            try:
                return _custom(_guarded(routine, self), self, inputs)
            except _Captured as captured:
                if captured.tape is not self:
                    raise
            return issue(*routine.close(inputs))
        if any(map(self.follows, inputs)):
            return _record(routine, self, inputs)
        return super().issue(routine, inputs)


def pull_back(
    f: Pure,
    inputs: Sequence[Tensor],
    wanted: Sequence[bool],
    gradients: Gradients,
    totals: dict[int, Tensor] | None = None,
) -> list[Tensor | None]:
    """Returns the gradients of the wanted inputs of `f`, given those of its results.

    They are added to any `totals`, by the input's place, at the cost of the parts that `f` reads.
    """
    tape = GradientTape()
    inputs = [apply(COPY, x) if mark else x for x, mark in zip(inputs, wanted, strict=True)]
    cells = {i: tape.watch(x) for i, x in enumerate(inputs) if wanted[i]}
    for i, total in (totals or {}).items():
        cells[i].gradient = total
    with tape.active():
        results = f(inputs)
    tape.backward(results, gradients)
    return [cells[i].gradient if i in cells else None for i in range(len(inputs))]


@functools.singledispatch
def _record(routine: Routine, tape: Tape, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
    """Issues a routine, of which the tape follows an input."""
    raise NotImplementedError


@_record.register(Call)
def _call(call: Call, tape: Tape, inputs: Sequence[Any]) -> Sequence[Tensor]:
    traced, graph, values = call.traced, call.traced.graph, read_variables(inputs)
    written = [inputs[i] for i in written_by(graph)]
    if graph.effects.draws:
        rule = refusal(traced.name, "it draws from a stateful raw_op; use tw.random")
    elif current_scope().trace is not None and not (written or graph.recomputed):
        # In a trace the ops can take the call's place, so that nothing is computed twice.
        return [apply(COPY, x) for x in as_pure(graph, inputs)(values)]
    else:
        if traced.backward is None:
            backward = functools.partial(pull_back, as_pure(graph, inputs))
            traced.backward = Function(backward, None, False, f"gradient of {traced.name}")
        rule = Rule(functools.partial(_pull_call, traced.backward, graph.recomputed))
    return tape.as_one_step(rule, values, lambda: issue(call, inputs), written)


def _pull_call(
    backward: Callable[..., Gradients], recomputed: bool, use: Use, *gradients: Tensor | None
) -> Gradients:
    inputs = use.inputs
    if recomputed and current_scope().trace is not None:
        inputs = _held_back(inputs, [g for g in gradients if g is not None])
    return backward(inputs, use.wanted, gradients)


def _held_back(inputs: Sequence[Tensor], gradients: Sequence[Tensor]) -> list[Tensor]:
    """Returns values like the inputs, which exist only once the gradients do.

    What is computed from them can neither start early, nor be merged with the forward pass.
    """
    elsewhere = next((g.device for g in gradients if g.device._id), None)

    @functools.cache
    def signals(where: Device) -> list[Tensor]:
        there = [g for g in gradients if g.device == where]
        return there or [_signal(g, where) for g in gradients]

    held = []
    with device(None):
        for x in inputs:
            if not x.device._id and elsewhere is not None:  # or the call would wait for the client
                x = apply(COPY, x, device=elsewhere)
            held.append(apply_here(op("TwAfter"), x, *signals(x.device)))
    return held


def _signal(g: Tensor, where: Device) -> Tensor:
    """Returns a number on a device that depends on a value elsewhere."""
    return apply(COPY, apply_here(op("Sum"), g, ints(range(g.ndim))), device=where)


@_record.register(Choice)
def _choice(choice: Choice, tape: Tape, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
    rule = Rule(functools.partial(_pull_choice, choice))
    return tape.as_one_step(rule, inputs, lambda: issue(choice, inputs))


def _pull_choice(choice: Choice, use: Use, *gradients: Tensor | None) -> Gradients:
    wanted, given = use.wanted[1:], _Given(gradients)

    def through(branch: Pure, values: Sequence[Tensor]) -> list[Tensor]:
        taken = values[: len(wanted)]
        pulled = pull_back(branch, taken, wanted, given.spread(values[len(wanted) :]))
        return [_or_zeros(pulled[i], x) for i, x in enumerate(taken) if wanted[i]]

    backward = Choice(*[functools.partial(through, branch) for branch in choice.branches])
    pulled = iter(issue(backward, [*use.inputs, *given.take()]))
    return None, *[next(pulled) if mark else None for mark in wanted]


def _or_zeros(g: Tensor | None, x: Tensor) -> Tensor:
    with beside(x):
        return filled([g], [x])[0]


class _Given:
    """Which of some gradients are not None."""

    def __init__(self, gradients: Gradients) -> None:
        self._present = [g for g in gradients if g is not None]
        self._marks = [g is not None for g in gradients]

    def take(self) -> list[Tensor]:
        """Returns those, and lets go of them."""
        present, self._present = self._present, []
        return present

    def spread(self, values: Sequence[Tensor]) -> list[Tensor | None]:
        """Puts values in their places."""
        rest = iter(values)
        return [next(rest) if mark else None for mark in self._marks]


@_record.register(Loop)
def _loop(loop: Loop, tape: Tape, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
    return tape.as_one_step(refusal("while_loop", _NO_LOOPS), inputs, lambda: issue(loop, inputs))


@_record.register(Scan)
def _scan(scan: Scan, tape: Tape, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
    carries: list[Tensor] = []

    def keeping_carries(values: Sequence[Tensor]) -> list[Tensor]:
        return [*scan.step(values), *[values[i] for i in scan.carried]]

    def forward() -> Sequence[Tensor]:
        outputs = issue(Scan(keeping_carries, scan.roles, scan.length, scan.reverse), inputs)
        count = len(outputs) - len(scan.carried)
        carries.extend(outputs[count:])
        return outputs[:count]

    return tape.as_one_step(Rule(functools.partial(_pull_scan, scan, carries)), inputs, forward)


def _pull_scan(
    scan: Scan, carries: Sequence[Tensor], use: Use, *gradients: Tensor | None
) -> Gradients:
    """Scans the other way. That carries the gradients of the carried and of the fixed inputs."""
    roles, count = scan.roles, len(scan.carried)
    wanted = [
        is_inexact(x) if role is Role.CARRIED else mark
        for x, role, mark in zip(use.inputs, roles, use.wanted, strict=True)
    ]
    summed, stacked = (
        [i for i, role in enumerate(roles) if wanted[i] and (role is Role.ROWS) == rows]
        for rows in (False, True)
    )
    of_stacks, last = _Given(gradients[count:]), dict(zip(scan.carried, gradients, strict=False))

    def step(values: Sequence[Tensor]) -> list[Tensor]:
        totals, rest = dict(zip(summed, values, strict=False)), values[len(summed) :]
        inputs, seeds = rest[: len(roles)], of_stacks.spread(rest[len(roles) :])
        of_carry = [totals.pop(i, None) for i in scan.carried]
        pulled = pull_back(scan.step, inputs, wanted, [*of_carry, *seeds], totals)
        return [_or_zeros(pulled[i], inputs[i]) for i in summed + stacked]

    with device(None):
        start = [zeros(use.inputs[i]) if (g := last.get(i)) is None else g for i in summed]
    kept, seeds = dict(zip(scan.carried, carries, strict=True)), of_stacks.take()
    inputs = [*start, *[kept.get(i, x) for i, x in enumerate(use.inputs)], *seeds]
    again = [Role.FIXED if role is Role.FIXED else Role.ROWS for role in roles]
    own = [Role.CARRIED] * len(start) + again + [Role.ROWS] * len(seeds)
    outputs = issue(Scan(step, own, scan.length, not scan.reverse), inputs)
    pulled = dict(zip(summed + stacked, outputs, strict=True))
    return [pulled.get(i) for i in range(len(roles))]


@_record.register(Custom)
def _custom(custom: Custom, tape: Tape, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
    if not any(map(tape.follows, inputs)):
        with tape.passing_on():
            return issue(custom, inputs)
    kept: list[Any] = []

    def forward() -> Sequence[Tensor]:
        outputs, *rest = custom.forward([x if x._weak else apply(COPY, x) for x in inputs])
        kept.extend(rest)
        return [apply(COPY, x) for x in outputs]

    def pull(use: Use, *gradients: Tensor | None) -> Gradients:
        residuals, backward = kept
        pulled: Gradients = [None] * custom.count
        if any(use.wanted[: custom.count]):
            seeds = [_or_zeros(*pair) for pair in zip(gradients, use.outputs, strict=True)]
            pulled = backward([*residuals, *seeds])
        # The rule says nothing of what the function captures, so that gets the usual gradient.
        wanted = [mark and i >= custom.count for i, mark in enumerate(use.wanted)]
        if not any(wanted):
            return pulled
        return [*pulled, *pull_back(custom.primal, use.inputs, wanted, gradients)[custom.count :]]

    captures = any(map(tape.follows, inputs[custom.count :]))
    return tape.as_one_step(Rule(pull, linear=not captures), inputs, forward)


class _Captured(BaseException):
    """Ends a run of the user's Python that turns out to capture a value that a tape follows."""

    def __init__(self, tape: Tape) -> None:
        self.tape = tape


class _Guard(Interpreter):
    """Stands in for a tape while it records nothing, to notice a use of what it follows."""

    def __init__(self, tape: Tape) -> None:
        super().__init__()
        self._tape = tape

    def _check(self, inputs: Sequence[Tensor]) -> None:
        if any(map(self._tape.follows, inputs)):
            raise _Captured(self._tape)

    def apply(self, op: Op, inputs: Sequence[Tensor], device: Device | None) -> tuple[Tensor, ...]:
        if op.name not in CONSTANT:
            self._check(inputs)
        return super().apply(op, inputs, device)

    def overwrite(self, x: Tensor, value: Tensor) -> None:
        self._check([x, value])
        super().overwrite(x, value)

    def call(self, traced: Traced, arguments: Arguments) -> Any:
        return call_as_routine(traced, arguments, per_call)

    def issue(self, routine: Routine, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        self._check(inputs)
        if isinstance(routine, Custom) and not routine.closed:
            routine = _guarded(routine, self._tape)
        return super().issue(routine, inputs)

    def differentiates(self, x: Tensor) -> bool:
        return self._tape.follows(x) or super().differentiates(x)


def _guarded(custom: Custom, tape: Tape) -> Custom:
    def guarded(part: Callable[[Sequence[Tensor]], Any], inputs: Sequence[Tensor]) -> Any:
        with _Guard(tape).active():
            return part(inputs)

    parts = [functools.partial(guarded, part) for part in (custom.primal, custom.forward)]
    return Custom(custom.name, parts[0], parts[1], custom.count)


@rule_of(*UPDATES)
def _pull_update(use: Use, g: Tensor) -> Gradients:
    def forward(inputs: Sequence[Tensor]) -> list[Tensor]:
        state = State(inputs[0])
        apply_to_states(use.op, [state, *inputs[1:]], HERE)
        return [state.value]

    old, *args = use.inputs
    old = zeros_like(old) if isinstance(old, ShapeOnly) else old
    return pull_back(forward, [old, *args], use.wanted, [g])
