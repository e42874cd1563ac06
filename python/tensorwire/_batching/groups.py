"""Batching rules of the ops that work on groups or segments: each example gets some of its own."""

from __future__ import annotations

from .._core.convert import as_tensor, cast, ints, scalar
from .._core.dispatch import apply, apply_here, op
from .._core.dtypes import int64
from .._core.op import SELECT
from .._core.sizes import Size, positions, size_tensor, sizes_of, vector
from .._core.tensor import Tensor
from .rules import Stacks, rule
from .stacks import aligned, folded, unfolded
from .use import Use

#: The axis that a convolution's groups divide, in its first two inputs and in its output.
_GROUPED = {"TwConv": (1, 0, 1), "TwConvTranspose": (1, 0, 1), "TwConvWeightGrad": (1, 1, 0)}


@rule(*_GROUPED)
def _convolve(use: Use) -> Stacks:
    """Takes the uses in which no axis of images or channels is free to hold the batch."""
    (first, second, out), groups = _GROUPED[use.op.name], use.attr("groups", 1)
    has_steps, shares_weight = use.op.name == "TwConv", out == 1 and not use.marked[1]
    if shares_weight or (groups == 1 and not all(use.marked[:2])):
        return None
    if not has_steps and use.marked[2]:
        return None
    if not use.size:
        zero = scalar(0, use.specs[0].dtype)
        return use.issue(op("Fill"), ints((0, *[n or 0 for n in use.shape])), zero)
    inputs = [folded(use.stack(0), first), folded(use.stack(1), second)]
    for i, spec in enumerate(use.specs[2:], 2):
        inputs.append(
            folded(use.stack(i), min(len(spec.shape) - 1, 1)) if has_steps else use.inputs[i]
        )
    (result,) = use.run(*inputs, groups=groups * use.size)
    return [unfolded(result, out, use.size, use.shape[out])]


def _renumbered(use: Use, numbers: Tensor, count: Size, apart: Size, beyond: Size) -> Tensor:
    """Moves each example's numbers `apart` from the last one's, if they are from 0 up to `count`.

    Those below stay as they are, and those above become `beyond`.
    """
    numbers = cast(numbers, int64)
    starts = aligned(positions(use.size, use.home) * apart, numbers.ndim - 1)
    within = apply(SELECT, numbers < count, numbers + starts, size_tensor(beyond))
    return apply(SELECT, numbers < 0, numbers, within)


@rule("UnsortedSegmentSum")
def _segment_sum(use: Use) -> Stacks:
    if not use.marked[1] or use.marked[2]:
        return None
    count: Size = use.shape[0] if use.shape[0] is not None else cast(use.inputs[2], int64)
    segments = _renumbered(use, use.inputs[1], count, count, count * use.size)
    (sums,) = use.run(use.stack(0), segments, size_tensor(count * use.size))
    return [unfolded(sums, 0, use.size, count)]


@rule("TwSumRuns", "TwMaxRuns", "TwMinRuns")
def _runs(use: Use) -> Stacks:
    """Joins the examples, each with a row more, whose run ends the last of its own."""
    if not use.marked[1]:
        return None
    x, starts = use.stack(0), use.inputs[1]
    rows, runs = sizes_of(x)[1], sizes_of(starts)[1]
    more = as_tensor([[0, axis == 1] for axis in range(x.ndim)], int64)
    ends = aligned(positions(use.size, use.home) * (rows + 1) + rows, 1)
    starts = _renumbered(use, starts, rows, rows + 1, use.size * (rows + 1))
    starts = apply(op("ConcatV2"), starts, ends, scalar(1, int64))
    (joined,) = use.run(folded(apply_here(op("Pad"), x, more), 0), folded(starts, 0))
    kept = vector((use.size, runs, *sizes_of(x)[2:]))
    totals = unfolded(joined, 0, use.size, runs + 1)
    return [apply_here(op("Slice"), totals, ints((0,) * x.ndim), kept)]
