"""The standard's sorting functions."""

from __future__ import annotations

from .._core.convert import TensorLike, as_tensor
from .._core.dispatch import apply, op
from .._core.sizes import one_axis
from .._core.tensor import Tensor
from .._views.ordering import like

__all__ = ["argsort", "sort"]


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


def _sorted(name: str, x: Tensor, axis: int, descending: bool) -> Tensor:
    return apply(op(name, axis=one_axis(axis, x.ndim), descending=bool(descending)), x)
