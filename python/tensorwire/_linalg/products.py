"""Products and diagonals, which take every numeric dtype."""

from __future__ import annotations

from .. import _array as xp
from .._array.linear_algebra import differ, matrices, moved_last, reshaped
from .._core.convert import TensorLike, asarray, promote
from .._core.dtypes import DType
from .._core.sizes import integer, one_axis
from .._core.tensor import Tensor
from .._values.packed import by_member
from .._views import view, viewable
from ..errors import InvalidArgumentError, LinAlgError
from .factorisations import inv
from .failures import factorable


def cross(x1: TensorLike, x2: TensorLike, /, *, axis: int = -1) -> Tensor:
    """Returns the cross products of vectors of size 3 along `axis`. Other axes broadcast."""
    operands = promote(x1, x2)
    a, b = (moved_last(x, one_axis(axis, x.ndim)) for x in operands)
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        shapes = " and ".join(str(x.shape) for x in operands)
        raise InvalidArgumentError(f"cross: shapes {shapes} need size 3 along axis {axis}")
    (a0, a1, a2), (b0, b1, b2) = xp.unstack(a, axis=-1), xp.unstack(b, axis=-1)
    return xp.stack([a1 * b2 - a2 * b1, a2 * b0 - a0 * b2, a0 * b1 - a1 * b0], axis=axis)


def diagonal(x: TensorLike, /, *, offset: int = 0) -> Tensor:
    """Returns a read-only view of the diagonal that is `offset` above the main one."""
    x, offset = matrices("diagonal", viewable(x)), integer(offset, "offset")
    return view(
        x,
        lambda layout: layout.diagonal(offset, -2, -1),
        lambda source: _diagonal(source, offset)._value(),
        readonly=True,
    )


@by_member
def _diagonal(x: Tensor, offset: int) -> Tensor:
    *stack, rows, columns = x.shape
    if rows is None or columns is None:
        raise InvalidArgumentError(f"diagonal: needs matrices of known size, not shape {x.shape}")
    top, left = max(-offset, 0), max(offset, 0)
    length = max(min(rows - top, columns - left), 0)
    start, step = top * columns + left if length else 0, columns + 1
    return reshaped(x, [*stack, rows * columns])[..., start : start + length * step : step]


def trace(x: TensorLike, /, *, offset: int = 0, dtype: DType | None = None) -> Tensor:
    """Sums the diagonal that is `offset` above the main one, as `sum` would."""
    return xp.sum(diagonal(matrices("trace", x), offset=offset), axis=-1, dtype=dtype)


def outer(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """Returns the matrix of all products of two vectors' elements."""
    a, b = promote(x1, x2)
    if a.ndim != 1 or b.ndim != 1:
        raise InvalidArgumentError(f"outer: needs two vectors, not shapes {a.shape} and {b.shape}")
    return xp.multiply(xp.expand_dims(a, axis=-1), b)


def matrix_power(x: TensorLike, n: int, /) -> Tensor:
    """Raises a square matrix, or its inverse if `n` is negative, to a whole power."""
    x, n = factorable("matrix_power", x), integer(n, "n")
    if differ(*x._static_shape[-2:]):
        raise LinAlgError(f"matrix_power: needs square matrices, not shape {x.shape}")
    if n == 0:
        return xp.tril(xp.triu(xp.ones_like(x)))
    if n == 1:
        return asarray(x, copy=True)
    result = base = inv(x) if n < 0 else x
    for digit in f"{abs(n):b}"[1:]:
        result = xp.matmul(result, result)
        if digit == "1":
            result = xp.matmul(result, base)
    return result
