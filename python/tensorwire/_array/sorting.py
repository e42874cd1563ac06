"""The standard's sorting functions."""

from __future__ import annotations

from .._core.convert import TensorLike, as_tensor, scalar
from .._core.dispatch import apply, apply_many, op
from .._core.dtypes import int64
from .._core.sizes import HUGE, integer, known_size, mesh_of, one_axis
from .._core.tensor import Tensor
from .._views.ordering import like
from ..errors import InvalidArgumentError
from .indexing import take_along_axis
from .manipulation import moveaxis

__all__ = ["argsort", "sort", "top_k"]

_TOP_K = op("TopKV2", index_type=int64)


def argsort(
    x: TensorLike, /, *, axis: int = -1, descending: bool = False, stable: bool = True
) -> Tensor:
    """The indices that `sort` `x` along an axis."""
    return _sorted("TwArgSort", as_tensor(x), axis, descending)


def sort(
    x: TensorLike, /, *, axis: int = -1, descending: bool = False, stable: bool = True
) -> Tensor:
    """Sorts along an axis, with NaNs last in either direction.

    Equal elements keep their order whatever `stable` says.
    """
    x = as_tensor(x)
    return like(_sorted("TwSort", x, axis, descending), x)


def top_k(
    x: TensorLike, /, k: int, *, axis: int = -1, largest: bool = True
) -> tuple[Tensor, Tensor]:
    """The `k` greatest or least elements along an axis, in order, and their int64 indices.

    NaN is greater than any number, and of equal elements the first comes first.
    """
    x, count = as_tensor(x), integer(k, "k")
    axis = one_axis(axis, x.ndim)
    if not 0 <= count < HUGE:
        raise InvalidArgumentError(f"top_k cannot take {count} elements")
    rows = x if axis == x.ndim - 1 else moveaxis(x, axis, -1)
    if largest:
        values, indices = apply_many(_TOP_K, rows, scalar(count, int64))
    else:
        if count > known_size(x, axis):
            raise InvalidArgumentError(f"cannot take {count} elements of {known_size(x, axis)}")
        if mesh_of(rows) is None:
            indices = apply(op("TwArgLeast"), rows, scalar(count, int64))
        else:  # a sort leaves a long row split
            indices = argsort(rows)[..., :count]
        values = take_along_axis(rows, indices)
    if rows is x:
        return values, indices
    return moveaxis(values, -1, axis), moveaxis(indices, -1, axis)


def _sorted(name: str, x: Tensor, axis: int, descending: bool) -> Tensor:
    return apply(op(name, axis=one_axis(axis, x.ndim), descending=bool(descending)), x)
