"""The standard's utility functions."""

from __future__ import annotations

import operator

from .._convert import TensorLike, as_tensor, cast, ints, promote, scalar
from .._dispatch import apply, apply1, apply2, op
from .._dtypes import bool as bool_
from .._dtypes import int64
from .._tensor import Tensor
from ..errors import InvalidArgumentError, OutOfRangeError
from ._axes import Axes, Reduction, axis_index, axis_input

__all__ = ["all", "any", "diff"]

_ALL, _ANY = Reduction("All"), Reduction("Any")


def all(x: TensorLike, /, *, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """Whether no element along the axes is zero."""
    return _ALL(cast(as_tensor(x), bool_), axis, keepdims)


def any(x: TensorLike, /, *, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """Whether some element along the axes is not zero."""
    return _ANY(cast(as_tensor(x), bool_), axis, keepdims)


def diff(
    x: TensorLike,
    /,
    *,
    axis: int = -1,
    n: int = 1,
    prepend: TensorLike | None = None,
    append: TensorLike | None = None,
) -> Tensor:
    """The `n`-th forward difference along an axis; for bools, whether neighbours differ.

    `prepend` and `append` are joined to `x` first, and a scalar stands for one slice.
    """
    x, axis, n = as_tensor(x), axis_index(axis), operator.index(n)
    if n < 0:
        raise InvalidArgumentError(f"the order of a difference cannot be negative, got {n}")
    if not -x.ndim <= axis < x.ndim:
        raise OutOfRangeError(f"axis {axis} is out of range for rank {x.ndim}")
    axis %= x.ndim
    if prepend is not None or append is not None:
        parts = promote(*(part for part in (prepend, x, append) if part is not None))
        parts = tuple(part if part.ndim else _as_slice(part, x, axis) for part in parts)
        x = apply(op("ConcatV2"), *parts, axis_input(axis))
    subtract = op("NotEqual" if x.dtype == bool_ else "Sub")
    before = (slice(None),) * axis
    for _ in range(n):
        if x._static_shape[axis] == 0:
            break
        x = apply2(subtract, x[(*before, slice(1, None))], x[(*before, slice(None, -1))])
    return apply1(op("Identity"), x) if n == 0 or x._static_shape[axis] == 0 else x


def _as_slice(value: Tensor, x: Tensor, axis: int) -> Tensor:
    """Broadcasts a scalar to the shape of `x` with one element along `axis`."""
    sizes = [1 if a == axis else size for a, size in enumerate(x._static_shape)]
    if None not in sizes:
        shape = ints(tuple(size or 0 for size in sizes))
    else:
        along = as_tensor([a == axis for a in range(x.ndim)])
        shape = apply1(op("Shape", out_type=int64), x)
        shape = apply(op("SelectV2"), along, scalar(1, int64), shape)
    return apply2(op("BroadcastTo"), value, shape)
