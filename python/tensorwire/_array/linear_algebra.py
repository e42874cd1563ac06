"""The standard's linear algebra functions, all lowered to matrix products."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._bridge import any_turned, dtype_code, try_product
from .._core.convert import TensorLike, as_tensor, cast, ints, promote, scalar
from .._core.dispatch import Op, apply, op
from .._core.dtypes import BY_CODE, float32, int32
from .._core.sizes import distinct_axes, integer, one_axis
from .._core.tensor import Tensor
from .._values.packed import by_member
from .._views import is_transposed, viewable
from .._views.ordering import laid_out
from ..errors import Error, InvalidArgumentError
from .manipulation import moveaxis

__all__ = ["matmul", "matrix_transpose", "tensordot", "vecdot"]

#: Sizes, which are None where they differ between a pack's members or between a trace's calls.
Sizes = Sequence[int | None]

_MATMUL = op("MatMul")
_BATCH_MATMUL = op("BatchMatMulV2")
_ADJOINT_MATMUL = op("BatchMatMulV2", adj_x=True)
_EXPAND_DIMS = op("ExpandDims")
#: By whether the left and the right factor was a vector.
_DROP_UNIT_AXES = {
    (True, False): op("Squeeze", squeeze_dims=(-2,)),
    (False, True): op("Squeeze", squeeze_dims=(-1,)),
    (True, True): op("Squeeze", squeeze_dims=(-2, -1)),
}


def matmul(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """Returns the matrix product, over any leading dimensions, which broadcast.

    A vector counts as a row on the left and as a column on the right.
    """
    if (product := try_product(x1, x2)) is not None:
        return product
    a: Any
    b: Any
    if (code := dtype_code(x1)) and code == dtype_code(x2):
        a, b, dtype = x1, x2, BY_CODE[code]
    else:
        a, b = promote(x1, x2)
        dtype = a.dtype
    if dtype.kind == "b":
        return cast(matmul(cast(a, float32), cast(b, float32)), dtype)
    shape_a, shape_b = a._static_shape, b._static_shape
    rank_a, rank_b = len(shape_a), len(shape_b)
    if rank_a == 2 and rank_b == 2:
        return apply(_MATMUL, a, b) if type(a) is type(b) is Tensor else _product(a, b)
    if rank_a > 1 and rank_b > 1:
        return _stacked_like(_product(a, b), a, b)
    if rank_a == 0 or rank_b == 0 or differ(shape_a[-1], shape_b[-min(rank_b, 2)]):
        raise InvalidArgumentError(f"matmul: cannot multiply shapes {shape_a} and {shape_b}")
    product = _product(
        _expanded(a, -2) if rank_a == 1 else a, _expanded(b, -1) if rank_b == 1 else b
    )
    return _stacked_like(apply(_DROP_UNIT_AXES[rank_a == 1, rank_b == 1], product), a, b)


def _stacked_like(product: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """Gives a product NumPy's order, in which the axes of the stack lie as its operands' do."""
    turned = any_turned(a, b) and max(a.ndim, b.ndim) > 3
    return laid_out(product, np.matmul, [a, b]) if turned else product


def _product(a: Tensor, b: Tensor, flip_a: bool = False, flip_b: bool = False) -> Tensor:
    """Multiplies matrices or stacks of them. It reads a transposed view as its base lies."""
    stacked = a.ndim > 2 or b.ndim > 2
    if not stacked or a.dtype.kind != "c":  # the flags of a stacked product conjugate too
        if is_transposed(a):
            a, flip_a = a.mT, not flip_a
        if is_transposed(b):
            b, flip_b = b.mT, not flip_b
    return apply(_product_op(stacked, flip_a, flip_b), a, b)


@functools.cache
def _product_op(stacked: bool, flip_a: bool, flip_b: bool) -> Op:
    if not (flip_a or flip_b):
        return _BATCH_MATMUL if stacked else _MATMUL
    if stacked:
        return op("BatchMatMulV2", adj_x=flip_a, adj_y=flip_b)
    return op("MatMul", transpose_a=flip_a, transpose_b=flip_b)


def matrix_transpose(x: TensorLike, /) -> Tensor:
    """Returns a view with the last two axes swapped."""
    return moveaxis(matrices("matrix_transpose", viewable(x)), -2, -1)


@by_member
def tensordot(
    x1: TensorLike,
    x2: TensorLike,
    /,
    *,
    axes: int | tuple[Sequence[int], Sequence[int]] = 2,
) -> Tensor:
    """Sums products over pairs of axes, and keeps the other axes of `x1` and then of `x2`.

    `axes` lists the paired axes of each, or counts the last of `x1` and the first of `x2`.
    """
    a, b = promote(x1, x2)
    if a.dtype.kind == "b":
        counts = tensordot(cast(a, float32), cast(b, float32), axes=axes)
        return cast(counts, a.dtype)
    if not isinstance(axes, tuple | list):
        count = integer(axes, "axes")
        if count < 0:
            raise InvalidArgumentError(f"tensordot: axes is {count}, but cannot be negative")
        axes = (range(-count, 0), range(count))
    if len(axes) != 2:
        raise InvalidArgumentError(f"tensordot: axes is {axes}, not a number or a pair")
    summed_a = distinct_axes(axes[0], a.ndim)
    summed_b = distinct_axes(axes[1], b.ndim)
    sizes_a, sizes_b = [a.shape[i] for i in summed_a], [b.shape[i] for i in summed_b]
    if len(sizes_a) != len(sizes_b) or any(map(differ, sizes_a, sizes_b)):
        raise InvalidArgumentError(
            f"tensordot: axes {summed_a} of shape {a.shape} do not match "
            f"axes {summed_b} of shape {b.shape}"
        )
    return contract(a, b, summed_a, summed_b)


def vecdot(x1: TensorLike, x2: TensorLike, /, *, axis: int = -1) -> Tensor:
    """Returns the dot products along `axis`, with `x1` conjugated. Other axes broadcast."""
    a, b = promote(x1, x2)
    if a.dtype.kind == "b":
        return cast(vecdot(cast(a, float32), cast(b, float32), axis=axis), a.dtype)
    shape_a, shape_b = a._static_shape, b._static_shape
    axis_a, axis_b = one_axis(axis, len(shape_a)), one_axis(axis, len(shape_b))
    if differ(shape_a[axis_a], shape_b[axis_b]):
        raise InvalidArgumentError(
            f"vecdot: shapes {shape_a} and {shape_b} differ along axis {axis}"
        )
    if axis != -1:
        a, b = moved_last(a, axis_a), moved_last(b, axis_b)
    a, b = _expanded(a, -1), _expanded(b, -1)
    return apply(_DROP_UNIT_AXES[True, True], apply(_ADJOINT_MATMUL, a, b))


def contract(
    a: Tensor,
    b: Tensor,
    summed_a: Sequence[int],
    summed_b: Sequence[int],
    shared_a: Sequence[int] = (),
    shared_b: Sequence[int] = (),
) -> Tensor:
    """Multiplies two tensors of one dtype in a single product. Paired axes have equal sizes.

    The result has the shared axes, then the free ones of `a`, then those of `b`.
    """
    # The flags of a stacked product conjugate too.
    may_flip = not shared_a or a.dtype.kind != "c"
    free_a = [i for i in range(a.ndim) if i not in summed_a and i not in shared_a]
    free_b = [i for i in range(b.ndim) if i not in summed_b and i not in shared_b]
    shape = [a.shape[i] for i in (*shared_a, *free_a)] + [b.shape[i] for i in free_b]
    a, flip_a = _as_matrices(a, shared_a, free_a, summed_a, may_flip)
    b, flip_b = _as_matrices(b, shared_b, summed_b, free_b, may_flip)
    return reshaped(_product(a, b, flip_a, flip_b), shape)


def _as_matrices(
    x: Tensor, stack: Sequence[int], rows: Sequence[int], columns: Sequence[int], may_flip: bool
) -> tuple[Tensor, bool]:
    """Returns the stack of matrices, flipped if that saves moving the data, and whether it is."""
    in_order = list(range(x.ndim))
    flip = may_flip and [*stack, *rows, *columns] != in_order == [*stack, *columns, *rows]
    if flip:
        rows, columns = columns, rows
    shape = x.shape
    merged = [merged_size([shape[i] for i in group]) for group in (rows, columns)]
    x = permuted(x, [*stack, *rows, *columns])
    return reshaped(x, [shape[i] for i in stack] + merged), flip


def merged_size(sizes: Sizes) -> int | None:
    """The size of an axis that stands for several."""
    known = [n for n in sizes if n is not None]
    return math.prod(known) if len(known) == len(sizes) else None


def differ(m: int | None, n: int | None) -> bool:
    """Whether two sizes are known to differ."""
    return m != n and m is not None and n is not None


def matrices(name: str, x: TensorLike, error: type[Error] = InvalidArgumentError) -> Tensor:
    """Returns `x` as a tensor, if it is a matrix or a stack of them."""
    x = as_tensor(x)
    if x.ndim < 2:
        raise error(f"{name}: needs a matrix or a stack of them, not shape {x._static_shape}")
    return x


def permuted(x: Tensor, order: Sequence[int]) -> Tensor:
    """Reorders the axes, without an op if they stay."""
    if list(order) == list(range(len(order))):
        return x
    return apply(op("Transpose"), x, ints(tuple(order)))


def moved_last(x: Tensor, axis: int) -> Tensor:
    """Makes a valid axis the last."""
    axis %= x.ndim
    return permuted(x, [*range(axis), *range(axis + 1, x.ndim), axis])


def reshaped(x: Tensor, shape: Sizes) -> Tensor:
    """Reshapes, without an op if nothing changes. One size may be None."""
    if tuple(shape) == x._static_shape:
        return x
    if sum(n is None for n in shape) > 1:
        raise InvalidArgumentError(
            f"this product needs all sizes but one to be known, not {tuple(shape)}"
        )
    return apply(op("Reshape"), x, ints(tuple(-1 if n is None else n for n in shape)))


def squeezed(x: Tensor, axes: Sequence[int]) -> Tensor:
    """Drops the given axes of size 1."""
    return apply(op("Squeeze", squeeze_dims=tuple(axes)), x) if axes else x


def _expanded(x: Tensor, axis: int) -> Tensor:
    return apply(_EXPAND_DIMS, x, scalar(axis, int32))
