"""What rules share. Any size may be unknown, in a trace or in a packed value."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..._array.reducing import SUM
from ..._core.convert import ints, scalar
from ..._core.dispatch import Op, apply, apply_here, apply_in_place, apply_many, op
from ..._core.dtypes import int64
from ..._core.scope import current_scope
from ..._core.sizes import shape_vector
from ..._core.tensor import Tensor


def run(name: str, /, *inputs: Tensor, **attrs: object) -> Tensor:
    """Issues an op of one output by its name."""
    return apply(op(name, **attrs), *inputs)


def updated(update: Op, own: Tensor, *others: Tensor) -> Tensor:
    """Issues an op that changes a part of a value that no one else holds, in place."""
    if current_scope().trace is not None:  # where the executor sees to that
        return apply_here(update, own, *others)
    apply_in_place(update, own, *others)
    return own


def numbers(x: Tensor) -> Any:
    """Reads an input that is all but always a constant of this process, such as an axis."""
    return x.tolist()


def axes_of(x: Tensor, rank: int) -> tuple[int, ...]:
    """Reads an input that names one axis or several, and counts them from the front."""
    given = numbers(x)
    return tuple(axis % rank for axis in (given if isinstance(given, list) else [given]))


def zeros_like(x: Tensor) -> Tensor:
    """Zeros of the shape and dtype of `x`, whose value need not have been kept."""
    shape: tuple[Any, ...] = x._static_shape
    if None in shape:
        return apply(op("ZerosLike"), x)
    return apply(op("Fill"), ints(shape), scalar(0, x.dtype))


def filled(gradients: Sequence[Tensor | None], values: Sequence[Tensor]) -> list[Tensor]:
    """The gradients of the values, with zeros for each None."""
    return [zeros_like(x) if g is None else g for g, x in zip(gradients, values, strict=True)]


def only(mask: Tensor, g: Tensor) -> Tensor:
    """`g` where `mask` holds and zero elsewhere, even where `g` is not finite."""
    return run("SelectV2", mask, g, scalar(0, g.dtype))


def unless(mask: Tensor, g: Tensor) -> Tensor:
    """Is `only` for where `mask` does not hold."""
    return run("SelectV2", mask, scalar(0, g.dtype), g)


def shaped_like(g: Tensor, x: Tensor) -> Tensor:
    """Reshapes `g` to the shape of `x`."""
    shape = x._static_shape
    if g._static_shape == shape and None not in shape:
        return g
    return apply(op("Reshape"), g, shape_vector(x))


def expanded(x: Tensor, *axes: int) -> Tensor:
    """Inserts an axis of size 1 at each position in turn."""
    for axis in axes:
        x = apply(op("ExpandDims"), x, scalar(axis, int64))
    return x


def unbroadcast(g: Tensor, x: Tensor) -> Tensor:
    """Sums `g` over the axes along which `x` was broadcast to its shape."""
    whole, own = g._static_shape, x._static_shape
    if None in own:
        axes, _ = apply_many(op("BroadcastGradientArgs"), shape_vector(x), shape_vector(g))
        return shaped_like(run("Sum", g, axes, keep_dims=True), x)
    if whole == own:
        return g
    extra = len(whole) - len(own)
    summed = [i for i, n in enumerate(whole) if i < extra or (own[i - extra] == 1 and n != 1)]
    return shaped_like(SUM(g, tuple(summed)) if summed else g, x)


def inverse_order(order: Sequence[int]) -> list[int]:
    """The permutation that undoes `order`."""
    return sorted(range(len(order)), key=order.__getitem__)
