"""The methods that NumPy's users expect of an array. NumPy's own functions call many of them.

As in `_operators`, the namespace's functions are reached through the package when they are called.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import tensorwire as tw
from tensorwire._selection_methods import SelectionMethods
from tensorwire.errors import InvalidArgumentError

if TYPE_CHECKING:
    from tensorwire._convert import TensorLike
    from tensorwire._tensor import Tensor

Axes = int | tuple[int, ...] | None


def deliver(result: Tensor, out: Any) -> Tensor:
    """Returns `result`, or `out` with `result` stored in it."""
    if out is None:
        return result
    from tensorwire._ufuncs import store

    return store(result, out)  # type: ignore[no-any-return]


def _as(x: Any, dtype: Any) -> Tensor:
    return x if dtype is None else tw.astype(x, dtype, copy=False)


def _among(x: Tensor, where: Any, neutral: Any) -> Tensor:
    """Replaces the elements that a reduction's `where` leaves out."""
    return x if where is True else tw.where(where, x, neutral)


def _extreme(
    x: Tensor,
    reduce: Callable[..., Tensor],
    combine: Callable[[Any, Any], Tensor],
    axis: Axes,
    keepdims: bool,
    initial: Any,
    where: Any,
) -> Tensor:
    if initial is None:
        if where is not True:
            raise InvalidArgumentError(f"{reduce.__name__} with `where` needs an `initial` value")
        return reduce(x, axis=axis, keepdims=keepdims)
    initial = _as(initial, x.dtype)
    if x.size == 0:
        return tw.full_like(tw.any(x, axis=axis, keepdims=keepdims), initial, dtype=x.dtype)
    return combine(reduce(_among(x, where, initial), axis=axis, keepdims=keepdims), initial)


class NumPyMethods(SelectionMethods):
    """A stateless part of `Tensor`."""

    __slots__ = ()

    def conj(self: Any) -> Tensor:
        """Returns the complex conjugate."""
        return tw.conj(self)

    conjugate = conj

    def dot(self: Any, other: TensorLike) -> Tensor:
        """Sums products over the last axis of this and the last but one (or only) of `other`."""
        other = tw.asarray(other)
        if self.ndim == 0 or other.ndim == 0:
            return tw.multiply(self, other)
        if other.ndim <= 2:
            return tw.matmul(self, other)
        return tw.tensordot(self, other, axes=((self.ndim - 1,), (other.ndim - 2,)))

    def cumsum(self: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> Tensor:
        """Returns the running sums along an axis, or over all elements."""
        x = self.ravel() if axis is None else self
        return deliver(tw.cumulative_sum(x, axis=axis, dtype=dtype), out)

    def cumprod(self: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> Tensor:
        """Returns the running products along an axis, or over all elements."""
        x = self.ravel() if axis is None else self
        return deliver(tw.cumulative_prod(x, axis=axis, dtype=dtype), out)

    def trace(
        self, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Any = None
    ) -> Tensor:
        """Returns the sum of a diagonal of two axes."""
        return self.diagonal(offset, axis1, axis2).sum(-1, dtype, out)

    def sum(
        self: Any,
        axis: Axes = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Tensor:
        """Returns the sum over the given axes, or all."""
        total = tw.sum(_among(self, where, False), axis=axis, dtype=dtype, keepdims=keepdims)
        return deliver(total if initial is None else total + _as(initial, total.dtype), out)

    def prod(
        self: Any,
        axis: Axes = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Tensor:
        """Returns the product over the given axes, or all."""
        total = tw.prod(_among(self, where, True), axis=axis, dtype=dtype, keepdims=keepdims)
        return deliver(total if initial is None else total * _as(initial, total.dtype), out)

    def mean(
        self: Any,
        axis: Axes = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: bool = False,
        *,
        where: Any = True,
    ) -> Tensor:
        """Returns the mean over the given axes, or all."""
        x = _among(_as(self, dtype), where, False)
        mean = tw.mean(x, axis=axis, keepdims=keepdims)
        if where is not True:
            counted = _among(tw.ones_like(x, dtype=mean.dtype), where, False)
            mean = mean / tw.mean(counted, axis=axis, keepdims=keepdims)
        return deliver(mean, out)

    def var(
        self: Any,
        axis: Axes = None,
        dtype: Any = None,
        out: Any = None,
        ddof: float = 0,
        keepdims: bool = False,
    ) -> Tensor:
        """Returns the variance over the given axes, dividing by the count less `ddof`."""
        return deliver(tw.var(_as(self, dtype), axis=axis, correction=ddof, keepdims=keepdims), out)

    def std(
        self: Any,
        axis: Axes = None,
        dtype: Any = None,
        out: Any = None,
        ddof: float = 0,
        keepdims: bool = False,
    ) -> Tensor:
        """Returns the standard deviation over the given axes, dividing by the count less `ddof`."""
        return deliver(tw.std(_as(self, dtype), axis=axis, correction=ddof, keepdims=keepdims), out)

    def max(
        self: Any,
        axis: Axes = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Tensor:
        """Returns the largest value over the given axes, or all."""
        return deliver(_extreme(self, tw.max, tw.maximum, axis, keepdims, initial, where), out)

    def min(
        self: Any,
        axis: Axes = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Tensor:
        """Returns the smallest value over the given axes, or all."""
        return deliver(_extreme(self, tw.min, tw.minimum, axis, keepdims, initial, where), out)

    def any(
        self: Any, axis: Axes = None, out: Any = None, keepdims: bool = False, *, where: Any = True
    ) -> Tensor:
        """Returns whether any value is true over the given axes, or all."""
        return deliver(tw.any(_among(self, where, False), axis=axis, keepdims=keepdims), out)

    def all(
        self: Any, axis: Axes = None, out: Any = None, keepdims: bool = False, *, where: Any = True
    ) -> Tensor:
        """Returns whether every value is true over the given axes, or all."""
        return deliver(tw.all(_among(self, where, True), axis=axis, keepdims=keepdims), out)

    def argmax(
        self: Any, axis: int | None = None, out: Any = None, keepdims: bool = False
    ) -> Tensor:
        """Returns where the first largest value is, along an axis or among all elements."""
        found = tw.argmax(self, axis=axis, keepdims=keepdims)
        return found if out is None else deliver(found, out)

    def argmin(
        self: Any, axis: int | None = None, out: Any = None, keepdims: bool = False
    ) -> Tensor:
        """Returns where the first smallest value is, along an axis or among all elements."""
        found = tw.argmin(self, axis=axis, keepdims=keepdims)
        return found if out is None else deliver(found, out)
