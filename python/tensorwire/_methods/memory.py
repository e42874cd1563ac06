"""NumPy's methods that view, copy or overwrite an array's memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _namespace as tw
from .._array.reducing import Axes
from .._bridge import quick_layout, try_copy, window
from .._core.convert import TensorLike, ints
from .._core.dispatch import apply_here
from .._core.dtypes import as_dtype
from .._core.op import RESHAPE
from .._core.tensor import Tensor
from .._core.updates import writing
from .._views import is_contiguous, is_same_window, viewable
from .._views.attributes import Flags, strides
from .._views.elements import reinterpreted
from .._views.flat import Flat
from .._views.kinds import Undecided
from .._views.ordering import iteration_order, named_order, order_letter, with_order
from ..errors import DTypeError, InvalidArgumentError


def _gathered(sizes: tuple[Any, ...]) -> tuple[int, ...]:
    """Reads both `f(2, 3)` and `f((2, 3))`."""
    single = len(sizes) == 1 and type(sizes[0]) is not int
    return tuple(sizes[0]) if single and np.iterable(sizes[0]) else sizes


def _read_in_order(x: Tensor, order: Any) -> Tensor:
    """Returns a view whose row-major order is that in which one of NumPy's letters reads `x`."""
    axes = iteration_order(x) if order_letter(order) == "K" else named_order(x, order)
    return x if axes is None else tw.permute_dims(x, axes)


def _store(target: Tensor, value: Any) -> None:
    if not (isinstance(value, Tensor) and is_same_window(target, value)):
        target[...] = value


class MemoryMethods:
    """A stateless part of `Tensor`."""

    __slots__ = ()

    @property
    def T(self: Any) -> Tensor:
        """A view with the axes reversed."""
        if (layout := quick_layout(self)) is not None:
            return window(self, layout.T)
        return tw.permute_dims(self, tuple(reversed(range(self.ndim))))

    @property
    def mT(self: Any) -> Tensor:
        """A view with the last two axes exchanged."""
        if (layout := quick_layout(self)) is not None and layout.ndim > 1:
            return window(self, layout.mT)
        return tw.matrix_transpose(self)

    @property
    def real(self: Any) -> Tensor:
        """A view of the real part."""
        return tw.real(self)

    @real.setter
    def real(self: Any, value: TensorLike) -> None:
        _store(self.real, value)

    @property
    def imag(self: Any) -> Tensor:
        """A view of the imaginary part."""
        return tw.imag(self)

    @imag.setter
    def imag(self: Any, value: TensorLike) -> None:
        _store(self.imag, value)

    @property
    def flat(self: Any) -> Flat:
        """The elements in row-major order, to iterate over, read and write."""
        return Flat(self)

    @flat.setter
    def flat(self: Any, value: TensorLike) -> None:
        self.flat[:] = value

    @property
    def base(self: Any) -> Tensor | None:
        """The tensor whose elements a view shows, and None for any other."""
        return None if self._source is None else self._root

    @property
    def flags(self: Any) -> Flags:
        """Whether it is contiguous, writable and its own, as NumPy would say."""
        return Flags(self)

    @property
    def strides(self: Any) -> tuple[int, ...]:
        """The bytes from one element to the next along each axis, as NumPy would have them."""
        return strides(self)

    def view(self: Any, dtype: Any = None) -> Tensor:
        """Returns a view of all the elements, or of their bytes as another dtype."""
        if dtype is None or dtype is np.ndarray or as_dtype(dtype) == self.dtype:
            return self[()] if self._is_scalar else self[...]  # type: ignore[no-any-return]
        return reinterpreted(self, as_dtype(dtype))

    def astype(
        self: Any, dtype: Any, order: str = "K", casting: Any = "unsafe", *, copy: bool = True
    ) -> Tensor:
        """Converts to `dtype`, if NumPy's rule `casting` allows that."""
        if casting != "unsafe" and not np.can_cast(self.dtype, as_dtype(dtype), casting):
            raise DTypeError(f"cannot cast {self.dtype} to {as_dtype(dtype)} by rule {casting!r}")
        letter = "K" if order is None else order_letter(order)
        if letter == "K":
            return tw.astype(self, dtype, copy=copy)
        fits = self.flags[{"A": "forc"}.get(letter, letter)]
        result = tw.astype(self, dtype, copy=copy or not fits)
        return result if result is self else with_order(result, named_order(self, letter))

    def tobytes(self: Any, order: str | None = "C") -> bytes:
        """Waits and returns the elements' bytes."""
        return bytes(_read_in_order(self, "C" if order == "K" else order).numpy().tobytes())

    def fill(self: Any, value: TensorLike) -> None:
        """Sets every element."""
        self[...] = value

    def copy(self: Any, order: str | None = "C") -> Tensor:
        """Returns a tensor of the same value, which later writes to either do not reach."""
        if order != "C":
            return with_order(Tensor.__copy__(self), named_order(self, order))
        if (copy := try_copy(self)) is None:
            copy = Tensor.__copy__(self)
            copy._order = None
        return copy

    def reshape(
        self: Any, *shape: int | Sequence[int], order: str | None = "C", copy: bool | None = None
    ) -> Tensor:
        """Gives the elements another shape, as a view wherever NumPy does. One size may be -1."""
        plain = order == "C" and self._source is None and self._order is None and not copy
        if plain and (layout := quick_layout(self)) is not None:
            try:
                return window(self, layout.reshape(*shape))
            except (TypeError, ValueError, OverflowError):
                pass  # and raise it in our words
        if order == "K":
            raise InvalidArgumentError("order 'K' has no meaning for reshape")
        if order in ("F", "f") or named_order(self, order) is not None:
            return tw.reshape(self.T, _gathered(shape)[::-1], copy=copy).T
        return tw.reshape(self, _gathered(shape), copy=copy)

    def ravel(self: Any, order: str | None = "C") -> Tensor:
        """Returns the elements as a vector: a view if they are contiguous, and else a copy."""
        x = self if order == "C" else _read_in_order(self, order)
        if (contiguous := is_contiguous(x)) is None:
            return Undecided(viewable(x), lambda source: apply_here(RESHAPE, source, ints((-1,))))
        return tw.reshape(x, (-1,), copy=None if contiguous else True)

    def flatten(self: Any, order: str | None = "C") -> Tensor:
        """Returns a copy of the elements as a vector."""
        return tw.reshape(_read_in_order(self, order), (-1,), copy=True)

    def transpose(self: Any, *axes: int | Sequence[int] | None) -> Tensor:
        """Permutes the axes, or reverses them if none are given."""
        if not axes or axes[0] is None:
            axes = tuple(reversed(range(self.ndim)))
        return tw.permute_dims(self, _gathered(axes))

    def swapaxes(self: Any, axis1: int, axis2: int) -> Tensor:
        """Exchanges two axes."""
        if self.ndim and axis1 % self.ndim == axis2 % self.ndim:
            return tw.moveaxis(self, axis1, axis2)
        return tw.moveaxis(self, (axis1, axis2), (axis2, axis1))

    def squeeze(self: Any, axis: Axes = None) -> Tensor:
        """Removes the given axes of size 1, or all of them."""
        if axis is None:
            axis = tuple(i for i, size in enumerate(self.shape) if size == 1)
        return tw.squeeze(self, axis=axis)

    def diagonal(self: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
        """Returns a read-only view of a diagonal of two axes, as the last axis."""
        return tw.linalg.diagonal(tw.moveaxis(self, (axis1, axis2), (-2, -1)), offset=offset)

    def sort(
        self: Any, axis: int = -1, kind: Any = None, order: None = None, *, stable: Any = None
    ) -> None:
        """Sorts this tensor along an axis. Every `kind` is stable."""
        writing(self, [self], lambda: self.__setitem__(..., tw.sort(self, axis=axis)))
