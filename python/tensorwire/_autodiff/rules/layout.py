"""Gradients of the ops that make, copy, join and rearrange tensors."""

from __future__ import annotations

from ... import _array as xp
from ..._array.linear_algebra import permuted
from ..._array.reducing import SUM
from ..._core.convert import cast, ints, scalar
from ..._core.dispatch import apply, apply_many, op
from ..._core.dtypes import int32, int64
from ..._core.sizes import Size, positions, shape_vector, sizes_of, vector
from ..._core.tensor import Tensor
from ..._linalg.precision import conjugated
from ..registry import Gradients, Use, rule
from .common import (
    axes_of,
    filled,
    inverse_order,
    numbers,
    run,
    shaped_like,
    unbroadcast,
)


# The tape takes each gradient to its value's device, which is all that a copy needs.
@rule("Copy", "Identity", "IdentityN", "Snapshot", "EnsureShape", "ReadVariableOp", linear=True)
@rule("TwShard", linear=True)
def _identity(use: Use, *gradients: Tensor | None) -> Gradients:
    return gradients


@rule("TwAfter", linear=True)
def _after(use: Use, g: Tensor) -> Gradients:
    return [g]


# To a tape, a write has one output: the variable's new state.
@rule("AssignVariableOp", linear=True)
def _assign(use: Use, g: Tensor) -> Gradients:
    return None, g


@rule("AssignAddVariableOp", linear=True)
def _assign_add(use: Use, g: Tensor) -> Gradients:
    return g, g


@rule("AssignSubVariableOp", linear=True)
def _assign_sub(use: Use, g: Tensor) -> Gradients:
    return g, -g if use.wanted[1] else None


@rule("Reshape", "ExpandDims", "Squeeze", linear=True)
def _reshape(use: Use, g: Tensor) -> Gradients:
    return [shaped_like(g, use.inputs[0])]


@rule("BroadcastTo", linear=True)
def _broadcast_to(use: Use, g: Tensor) -> Gradients:
    return [unbroadcast(g, use.inputs[0])]


@rule("Transpose", "ConjugateTranspose", linear=True)
def _transpose(use: Use, g: Tensor) -> Gradients:
    back = permuted(g, inverse_order(axes_of(use.inputs[1], g.ndim)))
    return [back if use.op.name == "Transpose" else conjugated(back)]


@rule("ReverseV2", "MatrixBandPart", linear=True)
def _self_adjoint(use: Use, g: Tensor) -> Gradients:
    return [apply(use.op, g, *use.inputs[1:])]


@rule("Roll", linear=True)
def _roll(use: Use, g: Tensor) -> Gradients:
    return [apply(use.op, g, -use.inputs[1], use.inputs[2])]


@rule("Tile", linear=True)
def _tile(use: Use, g: Tensor) -> Gradients:
    x, multiples = use.inputs
    pairs = zip(numbers(multiples), sizes_of(x), strict=True)
    split = run("Reshape", g, vector([size for pair in pairs for size in pair]))
    return [SUM(split, tuple(range(0, 2 * x.ndim, 2)))]


@rule("Pad", "PadV2", linear=True)
def _pad(use: Use, g: Tensor) -> Gradients:
    x, paddings = use.inputs[:2]
    before = run("GatherV2", cast(paddings, int64), scalar(0, int64), scalar(1, int64))
    inner = run("Slice", g, before, shape_vector(x))
    if not any(use.wanted[2:]):
        return [inner]
    return inner, None, SUM(g - run("Pad", inner, paddings), None)


@rule("ConcatV2", linear=True)
def _concat(use: Use, g: Tensor) -> Gradients:
    *parts, along = use.inputs
    (axis,) = axes_of(along, g.ndim)
    sizes: list[Size] = [sizes_of(part)[axis] for part in parts]
    return apply_many(op("SplitV", num_split=len(parts)), g, vector(sizes), scalar(axis, int32))


@rule("Split", linear=True)
def _split(use: Use, *gradients: Tensor | None) -> Gradients:
    return None, xp.concat(filled(gradients, use.outputs), axis=numbers(use.inputs[0]))


@rule("SplitV", linear=True)
def _split_unevenly(use: Use, *gradients: Tensor | None) -> Gradients:
    return [xp.concat(filled(gradients, use.outputs), axis=numbers(use.inputs[2]))]


@rule("Pack", linear=True)
def _stack(use: Use, g: Tensor) -> Gradients:
    return apply_many(op("Unpack", num=len(use.inputs), axis=use.attr("axis", 0)), g)


@rule("Unpack", linear=True)
def _unstack(use: Use, *gradients: Tensor | None) -> Gradients:
    return [run("Pack", *filled(gradients, use.outputs), axis=use.attr("axis", 0))]


@rule("Fill", "TwFillLike", linear=True)
def _fill(use: Use, g: Tensor) -> Gradients:
    return None, shaped_like(SUM(g, None), use.inputs[1])


@rule("Range", linear=True)
def _range(use: Use, g: Tensor) -> Gradients:
    steps = cast(positions(sizes_of(g)[0], None), g.dtype)
    return SUM(g, None), None, SUM(g * steps, None)


@rule("OneHot", linear=True)
def _one_hot(use: Use, g: Tensor) -> Gradients:
    hot = apply(use.op, *use.inputs[:2], scalar(1, g.dtype), scalar(0, g.dtype))
    return None, None, SUM(g * hot, None), SUM(g * (1 - hot), None)


@rule("StatelessShuffle", linear=True)
def _shuffle(use: Use, g: Tensor) -> Gradients:
    if g.ndim == 0:
        return [g]
    order = apply(use.op, positions(sizes_of(g)[0], None), *use.inputs[1:])
    return [run("ScatterNd", run("Reshape", order, ints((-1, 1))), g, shape_vector(g))]
