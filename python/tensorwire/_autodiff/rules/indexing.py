"""Gradients of slices, gathers, scatters and sorts."""

from __future__ import annotations

from typing import Any

from ... import _array as xp
from ..._array.indexing import run_members
from ..._array.linear_algebra import permuted
from ..._core.convert import cast, ints, scalar
from ..._core.dispatch import apply, apply_many, op
from ..._core.dtypes import int64
from ..._core.scope import current_scope
from ..._core.sizes import home, positions, shape_vector, sizes_of, vector
from ..._core.tensor import Tensor
from ..registry import Gradients, Use, rule
from .common import (
    axes_of,
    expanded,
    inverse_order,
    only,
    run,
    shaped_like,
    unbroadcast,
    updated,
    zeros_like,
)


def _rows(x: Tensor, indices: Tensor) -> Tensor:
    return run("GatherV2", x, indices, scalar(0, int64))


def _only_rows(mask: Tensor, g: Tensor) -> Tensor:
    """Is `only` for a mask over the leading axes."""
    return only(expanded(mask, *range(mask.ndim, g.ndim)), g)


def _add_to_slice(use: Use, total: Tensor, g: Tensor) -> tuple[Any, ...]:
    bounds = use.inputs[1:]
    summed = run("AddV2", apply(use.op, total, *bounds), g)
    return op("TensorStridedSliceUpdate", **use.op.attrs), *bounds, summed


@rule("StridedSlice", linear=True, add=_add_to_slice)
def _strided_slice(use: Use, g: Tensor) -> Gradients:
    x, *bounds = use.inputs
    shape = cast(shape_vector(x), bounds[0].dtype)
    return [run("StridedSliceGrad", shape, *bounds, g, **use.op.attrs)]


@rule("StridedSliceGrad", linear=True)
def _strided_slice_grad(use: Use, g: Tensor) -> Gradients:
    return *[None] * 4, run("StridedSlice", g, *use.inputs[1:4], **use.op.attrs)


@rule("TensorStridedSliceUpdate", "TwWindowScatter", linear=True, consumes=True)
def _set_part(use: Use, g: Tensor) -> Gradients:
    (_, *bounds, value), of_value = use.inputs, None
    if use.wanted[4]:
        if use.op.name == "TwWindowScatter":
            picked = run("TwWindowGather", g, *bounds, overlaps=False)
        else:
            picked = run("StridedSlice", g, *bounds, **use.op.attrs)
        if use.wanted[0] and current_scope().trace is None:
            picked = run("Neg", run("Neg", picked))  # or it would share the memory that is written
        of_value = unbroadcast(expanded(picked, *[0] * (value.ndim - picked.ndim)), value)
    of_rest = updated(use.op, g, *bounds, scalar(0, g.dtype)) if use.wanted[0] else None
    return of_rest, None, None, None, of_value


@rule("TwWindowGather", linear=True)
def _window_gather(use: Use, g: Tensor) -> Gradients:
    x, *window = use.inputs
    if not use.attr("overlaps", True):
        return [run("TwWindowScatter", zeros_like(x), *window, g)]
    places = run("TwWindowCoordinates", ints(()), *window, shape_vector(x))
    return [run("ScatterNd", places, g, shape_vector(x))]


@rule("Slice", linear=True)
def _slice(use: Use, g: Tensor) -> Gradients:
    before = cast(use.inputs[1], int64)
    after = shape_vector(use.inputs[0]) - shape_vector(g) - before
    return [run("Pad", g, run("Pack", before, after, axis=1))]


def _ungathered(g: Tensor, x: Tensor, indices: Tensor, axis: int, shared: int) -> Tensor:
    """Adds `g` into zeros shaped like `x`, at the places where a gather read it."""
    indices, sizes = cast(indices, int64), sizes_of(x)
    coordinates = expanded(indices, -1)
    if shared:
        whole = shape_vector(indices)
        grid = [
            expanded(positions(sizes[i], None), *[-1] * (indices.ndim - 1 - i))
            for i in range(shared)
        ]
        coordinates = run("Pack", *[run("BroadcastTo", i, whole) for i in grid], indices, axis=-1)
    # The axes that the coordinates run over go first.
    picks = range(axis, axis + indices.ndim - shared)
    rest = [i for i in range(shared, g.ndim) if i not in picks]
    order = [*range(shared), axis, *range(shared, axis), *range(axis + 1, x.ndim)]
    updates = permuted(g, [*range(shared), *picks, *rest])
    summed = run("ScatterNd", coordinates, updates, vector([sizes[i] for i in order]))
    return permuted(summed, inverse_order(order))


def _add_to_gathered(use: Use, total: Tensor, g: Tensor) -> tuple[Any, ...] | None:
    _, indices, along = use.inputs
    axis, shared = axes_of(along, total.ndim)[0], use.attr("batch_dims", 0)
    indices, sizes = cast(indices, int64), total._static_shape[:axis]
    if not axis:
        return op("TensorScatterAdd"), expanded(indices, -1), g
    if None in g._static_shape + total._static_shape or shared < 0 or 8 * g.size > total.size:
        return None
    outer = g.shape[: axis + indices.ndim - shared]
    grid = [
        expanded(positions(size or 0, None), *[-1] * (len(outer) - 1 - i))
        for i, size in enumerate(sizes)
    ]
    grid.append(expanded(indices, *[shared] * (axis - shared)))
    coordinates = run("Pack", *[run("BroadcastTo", i, ints(outer)) for i in grid], axis=-1)
    return op("TensorScatterAdd"), coordinates, g


@rule("GatherV2", linear=True, add=_add_to_gathered)
def _gather(use: Use, g: Tensor) -> Gradients:
    x, indices, along = use.inputs
    shared = use.attr("batch_dims", 0)
    if shared < 0:
        shared += indices.ndim
    return [_ungathered(g, x, indices, axes_of(along, x.ndim)[0], shared)]


@rule("GatherNd", linear=True, add=lambda use, _, g: (op("TensorScatterAdd"), use.inputs[1], g))
def _gather_nd(use: Use, g: Tensor) -> Gradients:
    x, indices = use.inputs
    return [run("ScatterNd", cast(indices, int64), g, shape_vector(x))]


@rule("TwMask", linear=True)
def _mask(use: Use, g: Tensor) -> Gradients:
    x, mask = use.inputs
    zeros = apply(op("Fill"), shape_vector(x), scalar(0, g.dtype), device=home(g))
    return [run("TwMaskUpdate", zeros, mask, g)]


@rule("TwMaskUpdate", linear=True)
def _mask_update(use: Use, g: Tensor) -> Gradients:
    _, mask, updates = use.inputs
    of_rest = _only_rows(~mask, g) if use.wanted[0] else None
    return of_rest, None, unbroadcast(run("TwMask", g, mask), updates) if use.wanted[2] else None


@rule("ScatterNd", linear=True)
def _scatter_nd(use: Use, g: Tensor) -> Gradients:
    return None, run("GatherNd", g, use.inputs[0])


@rule("TensorScatterAdd", linear=True, consumes=True)
def _scatter_add(use: Use, g: Tensor) -> Gradients:
    return g, None, run("GatherNd", g, use.inputs[1])


@rule("TwScatterMax", "TwScatterMin")
def _scatter_extreme(use: Use, g: Tensor) -> Gradients:
    """An element and the updates that tie share the gradient evenly."""
    (x, indices, updates), (result,) = use.inputs, use.outputs
    kept, won = x == result, updates == run("GatherNd", result, indices)
    share = g / run("TensorScatterAdd", cast(kept, g.dtype), indices, cast(won, g.dtype))
    return only(kept, share), None, only(won, run("GatherNd", share, indices))


@rule("TwSumRuns", "TwMaxRuns", "TwMinRuns")
def _runs(use: Use, g: Tensor) -> Gradients:
    """A run's elements that tie for its extreme share the gradient evenly."""
    x, starts = use.inputs
    ends = xp.concat([starts, shape_vector(x)[:1]])[1:]
    runs, places = run_members(starts, xp.maximum(ends - starts, 1), x)
    if use.op.name == "TwSumRuns":
        spread = _rows(g, runs)
    else:
        won = _rows(x, places) == _rows(use.outputs[0], runs)
        ties = run("ScatterNd", expanded(runs, 1), cast(won, g.dtype), shape_vector(g))
        spread = only(won, _rows(g / ties, runs))
    return [run("ScatterNd", expanded(places, 1), spread, shape_vector(x))]


def _numbered(sizes: Tensor) -> Tensor:
    """Distinct integers, in a tensor of these sizes."""
    return run("Reshape", positions(xp.prod(sizes), None), sizes)


@rule("TensorScatterUpdate", linear=True, consumes=True)
def _scatter_update(use: Use, g: Tensor) -> Gradients:
    (x, indices, updates), of_updates = use.inputs, None
    if use.wanted[2]:
        of_updates = run("GatherNd", g, indices)
    if of_updates is not None and any(size != 1 for size in indices._static_shape[:-1]):
        # Of updates to one place only the last counts. Scattering their numbers tells which.
        serials = _numbered(vector(sizes_of(indices)[:-1]))
        table = run("Fill", vector(sizes_of(x)[: indices.shape[-1]]), scalar(0, int64))
        winners = run("GatherNd", run("TensorScatterUpdate", table, indices, serials), indices)
        of_updates = _only_rows(winners == serials, of_updates)
    of_rest = updated(use.op, g, indices, zeros_like(updates)) if use.wanted[0] else None
    return of_rest, None, of_updates


@rule("DynamicStitch", linear=True)
def _stitch(use: Use, g: Tensor) -> Gradients:
    lists = use.inputs[: len(use.inputs) // 2]
    serials = [_numbered(shape_vector(each)) * len(lists) + i for i, each in enumerate(lists)]
    winners = run("DynamicStitch", *lists, *serials)
    pairs = zip(lists, serials, strict=True)
    return [None] * len(lists) + [_only_rows(_rows(winners, i) == n, _rows(g, i)) for i, n in pairs]


@rule("UnsortedSegmentSum", linear=True)
def _segment_sum(use: Use, g: Tensor) -> Gradients:
    ids = use.inputs[1]
    return [_only_rows(ids >= 0, _rows(g, xp.maximum(ids, 0)))]


@rule("TwSort")
def _sort(use: Use, g: Tensor) -> Gradients:
    axis = use.attr("axis", -1)
    ranks = xp.argsort(run("TwArgSort", use.inputs[0], **use.op.attrs), axis=axis)
    return [xp.take_along_axis(g, ranks, axis=axis)]


@rule("TwInterp")
def _interp(use: Use, g: Tensor) -> Gradients:
    x, knots, values = use.inputs
    after = xp.searchsorted(knots, x, side="right")
    lo, hi = xp.maximum(after - 1, 0), xp.minimum(after, sizes_of(knots)[0] - 1)
    # Beyond the ends both are the same knot, and the line is level.
    inside, start = lo != hi, _rows(knots, lo)
    width = xp.where(inside, _rows(knots, hi) - start, 1.0)
    share = only(inside, x - start) / width
    of_x = only(inside, g * (_rows(values, hi) - _rows(values, lo)) / width)

    def shared(amount: Tensor) -> Tensor:
        total = zeros_like(knots)
        for at, part in (lo, 1 - share), (hi, share):
            total = run("TensorScatterAdd", total, expanded(at, -1), amount * part)
        return total

    return [
        of_x,
        shared(-of_x) if use.wanted[1] else None,
        shared(g) if use.wanted[2] else None,
    ]


@rule("TopKV2", linear=True)
def _top_k(use: Use, g: Tensor, _: None) -> Gradients:
    return [_ungathered(g, use.inputs[0], use.outputs[1], g.ndim - 1, g.ndim - 1)]


@rule("TwUniqueValues")
def _unique_values(use: Use, g: Tensor) -> Gradients:
    if use.attr("equal_nan", False):  # the NaNs that were left out get none
        listed = run("TwUniqueValues", use.inputs[0])
        g = xp.concat([g, zeros_like(listed)[sizes_of(g)[0] :]])
    return _unique(use, g)


@rule("TwUniqueAll", "TwUniqueCounts", "Unique", "UniqueWithCounts")
def _unique(use: Use, g: Tensor, *_: None) -> Gradients:
    """Equal elements share the gradient evenly."""
    (x,) = use.inputs
    finder = "TwUniqueAll" if use.op.name.startswith("Tw") else "UniqueWithCounts"
    inverse, counts = apply_many(op(finder), x)[-2:]
    return [shaped_like(_rows(g / cast(counts, g.dtype), inverse), x)]
