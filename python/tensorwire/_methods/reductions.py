"""The methods that NumPy's users expect of an array. NumPy's own functions call many of them."""

from __future__ import annotations

from typing import Any

from .. import _namespace as tw
from .._array import masked
from .._array.reducing import SUM, Axes
from .._bridge import dtype_code, try_product
from .._core.convert import TensorLike, as_tensor
from .._core.dtypes import CODES
from .._core.tensor import Tensor
from .._core.updates import writing
from .._ufuncs.outputs import delivered, store
from .selection import SelectionMethods

#: The codes of the dtypes that the ops can order as they are.
_ORDERED = frozenset(code for dtype, code in CODES.items() if dtype.kind != "c")
_INEXACT = frozenset(code for dtype, code in CODES.items() if dtype.kind in "fc")


def _reduced(result: Tensor, out: Any) -> Tensor:
    """Returns a reduction's result, or stores it in `out`, whatever dtype that has."""
    return result if out is None else delivered(result, out, "unsafe")


def _adding(x: Tensor, dtype: Any, out: Any) -> Any:
    """The dtype to accumulate in. Without one, that of `out` counts if it is a float."""
    if dtype is None and out is not None and getattr(out, "dtype", x.dtype).kind in "fc":
        return tw.result_type(x.dtype, out.dtype)
    return dtype


class NumPyMethods(SelectionMethods):
    """A stateless part of `Tensor`."""

    __slots__ = ()

    def conj(self: Any) -> Tensor:
        """Returns the complex conjugate, which for a real tensor is that tensor itself."""
        return tw.conj(self) if self.dtype.kind == "c" else self

    conjugate = conj

    def dot(self: Any, other: TensorLike, out: Any = None) -> Tensor:
        """Sums products over the last axis of this and the last but one (or only) of `other`."""
        if out is None and (product := try_product(self, other)) is not None:
            return product
        other = tw.asarray(as_tensor(other))
        if out is not None:
            writing(out, [self, other], lambda: store(self.dot(other), out))
            return out  # type: ignore[no-any-return]
        if self.ndim == 0 or other.ndim == 0:
            product = tw.multiply(self, other)
        elif other.ndim <= 2:
            product = tw.matmul(self, other)
        else:
            product = tw.tensordot(self, other, axes=((self.ndim - 1,), (other.ndim - 2,)))
        return product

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
        plain = dtype is None and out is None and initial is None and where is True
        if plain and dtype_code(self) in _INEXACT:
            return SUM(self, axis, keepdims)
        dtype = _adding(self, dtype, out)
        total = tw.sum(masked.among(self, where, False), axis=axis, dtype=dtype, keepdims=keepdims)
        if initial is not None:
            total = total + masked.start(initial, total.dtype)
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
        total = tw.prod(masked.among(self, where, True), axis=axis, dtype=dtype, keepdims=keepdims)
        if initial is not None:
            total = total * masked.start(initial, total.dtype)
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
        return _reduced(masked.mean(self, axis, _adding(self, dtype, out), keepdims, where), out)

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
        spread = masked.spread(self, axis, dtype, ddof, keepdims, where, mean, rooted=False)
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
        spread = masked.spread(self, axis, dtype, ddof, keepdims, where, mean, rooted=True)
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
        return _reduced(masked.extreme("max", self, axis, keepdims, initial, where), out)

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
        return _reduced(masked.extreme("min", self, axis, keepdims, initial, where), out)

    def any(
        self: Any, axis: Axes = None, out: Any = None, keepdims: bool = False, *, where: Any = True
    ) -> Tensor:
        """Returns whether any value is true over the given axes, or all."""
        return _reduced(tw.any(masked.among(self, where, False), axis=axis, keepdims=keepdims), out)

    def all(
        self: Any, axis: Axes = None, out: Any = None, keepdims: bool = False, *, where: Any = True
    ) -> Tensor:
        """Returns whether every value is true over the given axes, or all."""
        return _reduced(tw.all(masked.among(self, where, True), axis=axis, keepdims=keepdims), out)

    def argmax(
        self: Any, axis: int | None = None, out: Any = None, keepdims: bool = False
    ) -> Tensor:
        """Returns where the first largest value is, along an axis or among all elements."""
        if out is None and dtype_code(self) in _ORDERED:
            return tw.argmax(self, axis=axis, keepdims=keepdims)
        keys = masked.complex_keys("max", self, axis) if self.dtype.kind == "c" else self
        return _reduced(tw.argmax(keys, axis=axis, keepdims=keepdims), out)

    def argmin(
        self: Any, axis: int | None = None, out: Any = None, keepdims: bool = False
    ) -> Tensor:
        """Returns where the first smallest value is, along an axis or among all elements."""
        if out is None and dtype_code(self) in _ORDERED:
            return tw.argmin(self, axis=axis, keepdims=keepdims)
        keys = masked.complex_keys("min", self, axis) if self.dtype.kind == "c" else self
        return _reduced(tw.argmin(keys, axis=axis, keepdims=keepdims), out)
