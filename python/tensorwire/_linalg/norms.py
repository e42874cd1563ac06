"""Norms of vectors and matrices."""

from __future__ import annotations

import math
import numbers
from typing import Literal

from .. import _array as xp
from .._array.linear_algebra import matrices, squeezed
from .._array.reducing import MAX, MIN, SUM, Reduction, widened
from .._core.convert import TensorLike, as_tensor, cast
from .._core.dispatch import apply, op
from .._core.dtypes import kind
from .._core.sizes import distinct_axes
from .._core.tensor import Tensor
from ..errors import InvalidArgumentError
from .factorisations import svdvals
from .precision import narrowed

_EUCLIDEAN = Reduction("EuclideanNorm")


def vector_norm(
    x: TensorLike,
    /,
    *,
    axis: int | tuple[int, ...] | None = None,
    keepdims: bool = False,
    ord: float = 2,
) -> Tensor:
    """Returns `sum(abs(x) ** ord) ** (1 / ord)` over the axes, by default all.

    For `ord` of 0, inf and -inf, it is the count of non-zeros, the largest size and the smallest.
    It overflows only if its result does, and its gradient at 0 is 0.
    """
    if not isinstance(ord, numbers.Real):
        raise InvalidArgumentError(f"vector_norm: ord is {ord!r}, not a number")
    x = as_tensor(x)
    axes = distinct_axes(range(x.ndim) if axis is None else axis, x.ndim)
    return narrowed(_norm(widened(x), axes, keepdims, float(ord)), x)


def _norm(x: Tensor, axes: tuple[int, ...], keepdims: bool, power: float) -> Tensor:
    sizes = x if power == 2 and kind(x.dtype) != "c" else xp.abs(x)
    if power == 2:
        return _EUCLIDEAN(sizes, axes, keepdims)
    if power == 0:
        return cast(xp.count_nonzero(x, axis=axes, keepdims=keepdims), sizes.dtype)
    if power == 1:
        return SUM(sizes, axes, keepdims)
    if power == math.inf:
        return xp.maximum(MAX(sizes, axes, keepdims), 0)  # the largest of no sizes is 0
    if power == -math.inf:
        return xp.min(sizes, axis=axes, keepdims=keepdims)
    return _scaled_norm(sizes, axes, keepdims, power)


def _scaled_norm(sizes: Tensor, axes: tuple[int, ...], keepdims: bool, power: float) -> Tensor:
    """Divides by the size with the largest power, so that none overflows."""
    peak = (MAX if power > 0 else MIN)(apply(op("StopGradient"), sizes), axes, True)
    unit = xp.where((peak > 0) & (peak < math.inf), peak, 1)
    # Zeros are kept away from the powers, whose derivatives may be infinite there.
    zero = sizes == 0
    total = SUM(xp.where(zero, 0, xp.where(zero, 1, sizes / unit) ** power), axes, True)
    norm = xp.where(peak == 0, 0, xp.where(peak == 0, 1, total) ** (1 / power) * unit)
    return norm if keepdims else squeezed(norm, axes)


def matrix_norm(
    x: TensorLike,
    /,
    *,
    keepdims: bool = False,
    ord: float | Literal["fro", "nuc"] | None = "fro",
) -> Tensor:
    """Returns the Frobenius norm, or another that `ord` names.

    "nuc" is the sum of the singular values and 2 the largest. 1 is the largest sum of sizes in a
    column, and inf in a row. -2, -1 and -inf take the smallest instead.
    """
    x = matrices("matrix_norm", x)
    wide = widened(x)
    if ord is None or ord == "fro":
        return narrowed(_norm(wide, (-2, -1), keepdims, 2), x)
    if ord == "nuc":
        norm = _norm(svdvals(wide), (-1,), False, 1)
    elif not isinstance(ord, str) and ord in (2, -2, 1, -1, math.inf, -math.inf):
        summed = -2 if abs(ord) == 1 else -1
        parts = svdvals(wide) if abs(ord) == 2 else xp.sum(xp.abs(wide), axis=summed)
        norm = _norm(parts, (-1,), False, math.copysign(math.inf, ord))
    else:
        raise InvalidArgumentError(f"matrix_norm: ord is {ord!r}, not 'fro', 'nuc', ±1, ±2 or ±inf")
    return narrowed(norm[..., None, None] if keepdims else norm, x)
