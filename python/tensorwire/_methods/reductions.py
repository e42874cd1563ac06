"""The methods that NumPy's users expect of an array. NumPy's own functions call many of them."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

from .. import _namespace as tw
from .._core.tensor import Tensor
from ..errors import InvalidArgumentError
from .selection import SelectionMethods

if TYPE_CHECKING:
    from .._core.convert import TensorLike

Axes = int | tuple[int, ...] | None


def deliver(result: Tensor, out: Any) -> Tensor:
    """Returns `result`, or `out` with `result` stored in it."""
    if out is None:
        return result
    from .._ufuncs import store

    return store(result, out)  # type: ignore[no-any-return]


def _reduced(result: Tensor, out: Any) -> Tensor:
    """Is `deliver` for a reduction, which casts to any dtype but does not broadcast."""
    if out is None:
        return result
    from .._ufuncs import store

    given, needed = getattr(out, "shape", result.shape), result.shape
    if len(given) != len(needed) or (given != needed and None not in given + needed):
        raise InvalidArgumentError(f"out has shape {given}, but the result has shape {needed}")
    return store(result, out, "unsafe")  # type: ignore[no-any-return]


def _adding(x: Tensor, dtype: Any, out: Any) -> Any:
    """The dtype to accumulate in. Without one, that of `out` counts if it is a float."""
    if dtype is None and out is not None and getattr(out, "dtype", x.dtype).kind in "fc":
        return tw.result_type(x.dtype, out.dtype)
    return dtype


@functools.cache
def _masked() -> Any:
    from .._array import masked

    return masked


def _among(x: Tensor, where: Any, neutral: bool) -> Tensor:
    return x if where is True else _masked().among(x, where, neutral)


class NumPyMethods(SelectionMethods):
    """A stateless part of `Tensor`."""

    __slots__ = ()

    def conj(self: Any) -> Tensor:
        """Returns the complex conjugate, which for a real tensor is that tensor itself."""
        return tw.conj(self) if self.dtype.kind == "c" else self

    conjugate = conj

    def dot(self: Any, other: TensorLike, out: Any = None) -> Tensor:
        """Sums products over the last axis of this and the last but one (or only) of `other`."""
        other = tw.asarray(other)
        if self.ndim == 0 or other.ndim == 0:
            return deliver(tw.multiply(self, other), out)
        if other.ndim <= 2:
            return deliver(tw.matmul(self, other), out)
        return deliver(tw.tensordot(self, other, axes=((self.ndim - 1,), (other.ndim - 2,))), out)

    def cumsum(self: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> Tensor:
        """Returns the running sums along an axis, or over all elements."""
        x = self.ravel() if axis is None else self
        return _reduced(tw.cumulative_sum(x, axis=axis, dtype=_adding(x, dtype, out)), out)

    def cumprod(self: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> Tensor:
        """Returns the running products along an axis, or over all elements."""
        x = self.ravel() if axis is None else self
        return _reduced(tw.cumulative_prod(x, axis=axis, dtype=_adding(x, dtype, out)), out)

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
        dtype = _adding(self, dtype, out)
        total = tw.sum(_among(self, where, False), axis=axis, dtype=dtype, keepdims=keepdims)
        if initial is not None:
            total = total + _masked().start(initial, total.dtype)
        return _reduced(total, out)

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
        dtype = _adding(self, dtype, out)
        total = tw.prod(_among(self, where, True), axis=axis, dtype=dtype, keepdims=keepdims)
        if initial is not None:
            total = total * _masked().start(initial, total.dtype)
        return _reduced(total, out)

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
        if dtype is None and out is None and where is True:
            return tw.mean(self, axis=axis, keepdims=keepdims)
        return _reduced(_masked().mean(self, axis, _adding(self, dtype, out), keepdims, where), out)

    def var(
        self: Any,
        axis: Axes = None,
        dtype: Any = None,
        out: Any = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        where: Any = True,
        mean: TensorLike | None = None,
    ) -> Tensor:
        """Returns the variance over the given axes, dividing by the count less `ddof`."""
        spread = _masked().spread(self, axis, dtype, ddof, keepdims, where, mean, rooted=False)
        return _reduced(spread, out)

    def std(
        self: Any,
        axis: Axes = None,
        dtype: Any = None,
        out: Any = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        where: Any = True,
        mean: TensorLike | None = None,
    ) -> Tensor:
        """Returns the standard deviation over the given axes, dividing by the count less `ddof`."""
        spread = _masked().spread(self, axis, dtype, ddof, keepdims, where, mean, rooted=True)
        return _reduced(spread, out)

    def max(
        self: Any,
        axis: Axes = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Tensor:
        """Returns the largest value over the given axes, or all."""
        if initial is None and where is True and self.dtype.kind != "c":
            return _reduced(tw.max(self, axis=axis, keepdims=keepdims), out)
        return _reduced(_masked().extreme("max", self, axis, keepdims, initial, where), out)

    def min(
        self: Any,
        axis: Axes = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Tensor:
        """Returns the smallest value over the given axes, or all."""
        if initial is None and where is True and self.dtype.kind != "c":
            return _reduced(tw.min(self, axis=axis, keepdims=keepdims), out)
        return _reduced(_masked().extreme("min", self, axis, keepdims, initial, where), out)

    def any(
        self: Any, axis: Axes = None, out: Any = None, keepdims: bool = False, *, where: Any = True
    ) -> Tensor:
        """Returns whether any value is true over the given axes, or all."""
        return _reduced(tw.any(_among(self, where, False), axis=axis, keepdims=keepdims), out)

    def all(
        self: Any, axis: Axes = None, out: Any = None, keepdims: bool = False, *, where: Any = True
    ) -> Tensor:
        """Returns whether every value is true over the given axes, or all."""
        return _reduced(tw.all(_among(self, where, True), axis=axis, keepdims=keepdims), out)

    def argmax(
        self: Any, axis: int | None = None, out: Any = None, keepdims: bool = False
    ) -> Tensor:
        """Returns where the first largest value is, along an axis or among all elements."""
        keys = _masked().complex_keys("max", self, axis) if self.dtype.kind == "c" else self
        found = tw.argmax(keys, axis=axis, keepdims=keepdims)
        return found if out is None else _reduced(found, out)

    def argmin(
        self: Any, axis: int | None = None, out: Any = None, keepdims: bool = False
    ) -> Tensor:
        """Returns where the first smallest value is, along an axis or among all elements."""
        keys = _masked().complex_keys("min", self, axis) if self.dtype.kind == "c" else self
        found = tw.argmin(keys, axis=axis, keepdims=keepdims)
        return found if out is None else _reduced(found, out)
