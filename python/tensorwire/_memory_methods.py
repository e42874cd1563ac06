"""NumPy's methods that view, copy or overwrite an array's memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import tensorwire as tw
from tensorwire._bridge import try_reshape
from tensorwire._dtypes import as_dtype
from tensorwire.errors import DTypeError, UnimplementedError

if TYPE_CHECKING:
    from tensorwire._convert import TensorLike
    from tensorwire._tensor import Tensor

Axes = int | tuple[int, ...] | None


def _gathered(sizes: tuple[Any, ...]) -> tuple[int, ...]:
    """Reads both `f(2, 3)` and `f((2, 3))`."""
    single = len(sizes) == 1 and type(sizes[0]) is not int
    return tuple(sizes[0]) if single and np.iterable(sizes[0]) else sizes


def _require_c_order(order: str | None) -> None:
    if order not in ("C", "A", "K", None):
        raise UnimplementedError(f"tensors are in C order, so order={order!r} is not supported")


class MemoryMethods:
    """A stateless part of `Tensor`."""

    __slots__ = ()

    @property
    def T(self: Any) -> Tensor:
        """The tensor with its axes reversed."""
        return tw._array.manipulation.reverse_axes(self)

    @property
    def mT(self: Any) -> Tensor:
        """The tensor with its last two axes exchanged."""
        return tw.matrix_transpose(self)

    @property
    def real(self: Any) -> Tensor:
        """The real part."""
        return tw.real(self)

    @property
    def imag(self: Any) -> Tensor:
        """The imaginary part."""
        return tw.imag(self)

    def astype(
        self: Any, dtype: Any, order: str = "K", casting: Any = "unsafe", *, copy: bool = True
    ) -> Tensor:
        """Converts to `dtype`, if NumPy's rule `casting` allows that."""
        if order != "K":
            _require_c_order(order)
        if casting != "unsafe" and not np.can_cast(self.dtype, as_dtype(dtype), casting):
            raise DTypeError(f"cannot cast {self.dtype} to {as_dtype(dtype)} by rule {casting!r}")
        return tw.astype(self, dtype, copy=copy)

    def tobytes(self: Any) -> bytes:
        """Waits and returns the elements' bytes, in C order."""
        return bytes(self.numpy().tobytes())

    def fill(self: Any, value: TensorLike) -> None:
        """Sets every element."""
        self[...] = value

    def copy(self: Any, order: str | None = "C") -> Tensor:
        """Returns a tensor of the same value, which later writes to either do not reach."""
        _require_c_order(order)
        return tw.asarray(self, copy=True)

    def reshape(
        self: Any, *shape: int | Sequence[int], order: str | None = "C", copy: bool | None = None
    ) -> Tensor:
        """Gives the elements another shape, in which one size may be -1."""
        if order == "C" and shape and (result := try_reshape(self, shape)) is not None:
            return result
        if order == "F":
            return tw.reshape(self.T, _gathered(shape)[::-1], copy=copy).T
        if order != "C":
            _require_c_order(order)
        return tw.reshape(self, _gathered(shape), copy=copy)

    def ravel(self, order: str | None = "C") -> Tensor:
        """Returns the elements as a vector."""
        return self.reshape(-1, order=order)

    flatten = ravel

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
        """Returns a diagonal of two axes, as the last axis."""
        return tw.linalg.diagonal(tw.moveaxis(self, (axis1, axis2), (-2, -1)), offset=offset)

    def sort(
        self: Any, axis: int = -1, kind: Any = None, order: None = None, *, stable: Any = None
    ) -> None:
        """Sorts this tensor along an axis. Every `kind` is stable."""
        self[...] = tw.sort(self, axis=axis)
