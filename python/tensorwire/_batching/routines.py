"""Batching rules of calls, branches and loops, and of functions with a gradient of their own."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from .._core.convert import ints, scalar
from .._core.dispatch import apply, apply_here, op
from .._core.dtypes import int64
from .._core.interpreters import issue
from .._core.op import COPY, SELECT
from .._core.scope import current_scope, device
from .._core.sizes import positions
from .._core.tensor import Tensor
from .._function.custom import Custom
from .._function.replay import Choice, Loop, as_pure, written_by
from .._function.scan import Role, Scan
from .._function.staging import Call, Pure, Staged, probe, zeros
from .._values.batched import Batch
from .._values.shape_only import ShapeOnly
from .._values.variable import read_variables
from ..errors import UnimplementedError
from .interpreter import Mapped, Marked, batch_routine
from .stacks import aligned, moved, repeated

_KEPT_SIZES = 16


@batch_routine.register(Call)
def _call(call: Call, batch: Batch, inputs: Sequence[Tensor], marked: Sequence[bool]) -> Marked:
    traced, graph, key = call.traced, call.traced.graph, (batch.size, *marked)
    if written_by(graph):
        raise UnimplementedError(
            f"vmap cannot batch {traced.name}, which is traced and writes to a variable; return "
            "the new value, and store it outside"
        )
    if (found := traced.batched.get(key)) is None:
        mapped = Mapped(as_pure(graph, inputs), Batch(batch.size), marked)
        found = mapped, Staged(mapped, f"vmap of {traced.name}", recomputed=graph.recomputed)
        if len(traced.batched) >= _KEPT_SIZES:
            traced.batched.clear()
        traced.batched[key] = found
    mapped, staged = found
    values = read_variables(inputs)
    if current_scope().trace is None or graph.recomputed:
        return staged(values), mapped.stacks
    return [apply(COPY, x) for x in mapped(values)], mapped.stacks


def _stacks_of(f: Pure, batch: Batch, inputs: Sequence[Tensor], marked: Sequence[bool]) -> Any:
    """Returns which outputs of a function differ among the examples."""
    mapped = Mapped(f, batch, marked)
    probe(mapped, inputs)
    return mapped.stacks


def _settled(
    step: Pure,
    batch: Batch,
    inputs: Sequence[Tensor],
    marked: Sequence[bool],
    carried: Sequence[int],
) -> list[bool]:
    """Marks also the inputs of a loop's step that come to differ in some iteration."""
    inputs, marked = list(inputs), list(marked)
    while not all(marked[i] for i in carried):
        stacks = _stacks_of(step, batch, inputs, marked)
        if not (more := [i for i, mark in zip(carried, stacks, strict=False) if mark > marked[i]]):
            break
        for i in more:
            x = inputs[i]
            inputs[i], marked[i] = ShapeOnly(x.dtype, (batch.size, *x.shape), x.device), True
    return marked


def _stacked_as(
    batch: Batch, inputs: Sequence[Tensor], marked: Sequence[bool], wanted: Sequence[bool]
) -> list[Tensor]:
    """Repeats the inputs that are wanted as stacks, and are none."""
    home = next((x.device for x, mark in zip(inputs, marked, strict=True) if mark), None)
    return [
        repeated(x, batch.size, x.device if x.device._id else home) if want > mark else x
        for x, mark, want in zip(inputs, marked, wanted, strict=True)
    ]


@batch_routine.register(Scan)
def _scan(scan: Scan, batch: Batch, inputs: Sequence[Tensor], marked: Sequence[bool]) -> Marked:
    inputs = [
        moved(x, 0, 1) if mark and role is Role.ROWS else x
        for x, mark, role in zip(inputs, marked, scan.roles, strict=True)
    ]
    wanted = _settled(scan.step, batch, scan.first_step(inputs), marked, scan.carried)
    step = Mapped(scan.step, batch, wanted, [wanted[i] for i in scan.carried])
    routine = Scan(step, scan.roles, scan.length, scan.reverse)
    outputs = issue(routine, _stacked_as(batch, inputs, marked, wanted))
    stacks = step.stacks[: len(outputs)]
    return [
        moved(x, 1, 0) if mark and i >= len(scan.carried) else x
        for i, (x, mark) in enumerate(zip(outputs, stacks, strict=True))
    ], stacks


def _any(flags: Tensor) -> Tensor:
    return apply_here(op("Any"), flags, ints((0,)))


def _picked(flags: Tensor, yes: Tensor, no: Tensor) -> Tensor:
    return apply(SELECT, aligned(flags, yes.ndim - 1), yes, no)


def _only_where(f: Pure, marked: Sequence[bool], values: Sequence[Tensor]) -> Sequence[Tensor]:
    """Calls a mapped function for the examples that the first value flags, of which there is one.

    The others get a flagged example's inputs. So an index out of range, an endless loop or a NaN
    that only their own would give does no harm.
    """
    flags, *inputs = values
    numbers = positions(flags.shape[0], flags.device if flags.device._id else None)
    one = apply_here(op("Max"), apply(SELECT, flags, numbers, scalar(0, int64)), ints((0,)))
    return f(
        [
            _picked(flags, x, apply_here(op("GatherV2"), x, one, scalar(0, int64))) if mark else x
            for x, mark in zip(inputs, marked, strict=True)
        ]
    )


@batch_routine.register(Choice)
def _choice(
    choice: Choice, batch: Batch, inputs: Sequence[Tensor], marked: Sequence[bool]
) -> Marked:
    (p, *values), (differs, *marked) = inputs, marked
    if not differs:
        both = [_stacks_of(branch, batch, values, marked) for branch in choice.branches]
        stacks = [a or b for a, b in zip(*both, strict=True)]
        branches = [Mapped(branch, batch, marked, stacks) for branch in choice.branches]
        return issue(Choice(*branches), inputs), stacks
    branches = [Mapped(branch, batch, marked, True) for branch in choice.branches]
    likes = [probe(branch, values) for branch in branches]
    for a, b in zip(*likes, strict=True):
        if a.shape != b.shape or None in a.shape:
            raise UnimplementedError(
                "under vmap, the examples may take different branches, so both must give one known "
                f"shape, not {a.shape[1:]} and {b.shape[1:]}"
            )
    sides = []
    with device(None):
        for branch, flags, outputs in zip(branches, (p, ~p), likes, strict=True):
            taken = functools.partial(_only_where, branch, marked)
            skipped = functools.partial(_zeros_like, outputs)
            sides.append(issue(Choice(taken, skipped), [_any(flags), flags, *values]))
        return [_picked(p, *pair) for pair in zip(*sides, strict=True)], [True] * len(likes[0])


def _zeros_like(outputs: Sequence[Tensor], _: Sequence[Tensor]) -> list[Tensor]:
    return [zeros(x) for x in outputs]


@batch_routine.register(Loop)
def _loop(loop: Loop, batch: Batch, inputs: Sequence[Tensor], marked: Sequence[bool]) -> Marked:
    count = loop.count
    wanted = _settled(loop.step, batch, inputs, marked, range(count))
    likes = [
        ShapeOnly(x.dtype, (batch.size, *x.shape), x.device) if want > mark else x
        for x, mark, want in zip(inputs, marked, wanted, strict=True)
    ]
    differs = _stacks_of(loop.test, batch, likes, wanted)[0]
    if differs:
        wanted[:count] = [True] * count
    inputs = _stacked_as(batch, inputs, marked, wanted)
    test, step = Mapped(loop.test, batch, wanted), Mapped(loop.step, batch, wanted, wanted[:count])
    if not differs:
        return issue(Loop(test, step, count), inputs), wanted[:count]

    def advance(values: Sequence[Tensor]) -> list[Tensor]:
        """The examples that have finished keep their state."""
        going, state, fixed = values[0], values[1 : count + 1], values[count + 1 :]
        results = _only_where(step, wanted, values)
        if any(None in x.shape for x in results):
            raise UnimplementedError(
                "under vmap, the examples may leave a while_loop at different times, so the shapes "
                "of its state cannot depend on data"
            )
        state = [_picked(going, *pair) for pair in zip(results, state, strict=True)]
        return [going & test([*state, *fixed])[0], *state]

    with device(None):
        until_all = Loop(lambda values: [_any(values[0])], advance, count + 1)
        return issue(until_all, [*test(inputs), *inputs])[1:], wanted[:count]


@batch_routine.register(Custom)
def _custom(
    custom: Custom, batch: Batch, inputs: Sequence[Tensor], marked: Sequence[bool]
) -> Marked:
    """The rule gives each example's gradient, so those of a shared argument are added up."""

    def forward(values: Sequence[Tensor]) -> Any:
        parts: list[Any] = []

        def joined(examples: Sequence[Tensor]) -> list[Tensor]:
            outputs, residuals, backward = custom.forward(examples)
            parts.extend([len(outputs), backward])
            return [*outputs, *residuals]

        mapped = Mapped(joined, batch, marked)
        results = mapped(values)
        count, backward = parts
        outputs = _stacked_as(batch, results[:count], mapped.stacks[:count], [True] * count)
        pull = Mapped(backward, batch, [*mapped.stacks[count:], *[True] * count], True)
        return outputs, results[count:], functools.partial(_summing_shared, pull, marked)

    primal = Mapped(custom.primal, batch, marked, True)
    outputs = issue(
        Custom(custom.name, primal, forward, custom.count, closed=custom.closed), inputs
    )
    return outputs, [True] * len(outputs)


def _summing_shared(pull: Pure, marked: Sequence[bool], values: Sequence[Tensor]) -> list[Any]:
    return [
        g if g is None or mark else apply_here(op("Sum"), g, ints((0,)))
        for g, mark in zip(pull(values), marked, strict=False)
    ]
