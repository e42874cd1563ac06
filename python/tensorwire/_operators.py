"""The operators of a tensor, and the methods that NumPy's users expect of it.

Everything here is another spelling of a function of the namespace. Those functions need `Tensor`,
which derives from this class, so they are reached through the package when they are called.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

import tensorwire as tw
from tensorwire._dtypes import WEAK
from tensorwire.errors import DTypeError, InvalidArgumentError, UnimplementedError

if TYPE_CHECKING:
    from tensorwire._convert import TensorLike
    from tensorwire._tensor import Tensor

Axes = int | tuple[int, ...] | None
_T = TypeVar("_T", bound="ArrayMethods")

_API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")


def _is_operand(value: object) -> bool:
    """False for what is no array, and for arrays that ask to handle operators themselves."""
    if isinstance(value, (ArrayMethods, int, float, complex, list, tuple, range, np.generic)):
        return not isinstance(value, (str, bytes))
    return hasattr(value, "__array__") and getattr(value, "__array_ufunc__", True) is not None


def _operator(name: str, *, reflected: bool = False) -> Callable[[Any, TensorLike], Tensor]:
    """Makes an operator that calls a function of the namespace."""

    def method(self: Any, other: Any) -> Any:
        if not _is_operand(other):
            return NotImplemented
        function = getattr(tw, name)
        return function(other, self) if reflected else function(self, other)

    return method


def _fast_operator(name: str, *, reflected: bool = False) -> Callable[[Any, TensorLike], Tensor]:
    """Is `_operator` without the function's frame, for functions that only apply their `Binary`."""
    constant = name.upper()

    def method(self: Any, other: Any) -> Any:
        if type(other) is type(self) or type(other) in WEAK or _is_operand(other):
            binary = getattr(tw._array.elementwise, constant)
            op, x, y = binary.call(other, self) if reflected else binary.call(self, other)
            return tw._dispatch.apply2(op, x, y)
        return NotImplemented

    return method


def _in_place(name: str) -> Callable[[_T, TensorLike], _T]:
    constant = name.upper()

    def method(self: Any, other: Any) -> Any:
        if type(other) is type(self) or type(other) in WEAK or _is_operand(other):
            getattr(tw._array.elementwise, constant).update(self, other)
            return self
        return NotImplemented

    return method


def _deliver(result: Tensor, out: Any) -> Tensor:
    if out is None:
        return result
    from tensorwire._ufuncs import store

    return store(result, out)  # type: ignore[no-any-return]


def _as(x: Any, dtype: Any) -> Tensor:
    return x if dtype is None else tw.astype(x, dtype, copy=False)


def _gathered(sizes: tuple[Any, ...]) -> tuple[int, ...]:
    """Reads both `f(2, 3)` and `f((2, 3))`."""
    return tuple(sizes[0]) if len(sizes) == 1 and np.iterable(sizes[0]) else sizes


def _require_c_order(order: str | None) -> None:
    if order not in ("C", "A", "K", None):
        raise UnimplementedError(f"tensors are in C order, so order={order!r} is not supported")


class ArrayMethods:
    """The stateless part of `Tensor`."""

    __slots__ = ()

    __add__ = _fast_operator("add")
    __radd__ = _fast_operator("add", reflected=True)
    __iadd__ = _in_place("add")
    __sub__ = _fast_operator("subtract")
    __rsub__ = _fast_operator("subtract", reflected=True)
    __isub__ = _in_place("subtract")
    __mul__ = _fast_operator("multiply")
    __rmul__ = _fast_operator("multiply", reflected=True)
    __imul__ = _in_place("multiply")
    __truediv__ = _fast_operator("divide")
    __rtruediv__ = _fast_operator("divide", reflected=True)
    __itruediv__ = _in_place("divide")
    __floordiv__ = _fast_operator("floor_divide")
    __rfloordiv__ = _fast_operator("floor_divide", reflected=True)
    __ifloordiv__ = _in_place("floor_divide")
    __mod__ = _fast_operator("remainder")
    __rmod__ = _fast_operator("remainder", reflected=True)
    __imod__ = _in_place("remainder")
    __pow__ = _operator("pow")
    __rpow__ = _operator("pow", reflected=True)
    __ipow__ = _in_place("pow")
    __lshift__ = _fast_operator("bitwise_left_shift")
    __rlshift__ = _fast_operator("bitwise_left_shift", reflected=True)
    __ilshift__ = _in_place("bitwise_left_shift")
    __rshift__ = _fast_operator("bitwise_right_shift")
    __rrshift__ = _fast_operator("bitwise_right_shift", reflected=True)
    __irshift__ = _in_place("bitwise_right_shift")
    __xor__ = _operator("bitwise_xor")
    __rxor__ = _operator("bitwise_xor", reflected=True)
    __ixor__ = _in_place("bitwise_xor")
    __and__ = _operator("bitwise_and")
    __rand__ = _operator("bitwise_and", reflected=True)
    __iand__ = _in_place("bitwise_and")
    __or__ = _operator("bitwise_or")
    __ror__ = _operator("bitwise_or", reflected=True)
    __ior__ = _in_place("bitwise_or")
    __matmul__ = _operator("matmul")
    __rmatmul__ = _operator("matmul", reflected=True)
    __lt__ = _fast_operator("less")
    __le__ = _fast_operator("less_equal")
    __gt__ = _fast_operator("greater")
    __ge__ = _fast_operator("greater_equal")
    __eq__ = _fast_operator("equal")  # type: ignore[assignment]
    __ne__ = _fast_operator("not_equal")  # type: ignore[assignment]

    def __imatmul__(self: Any, other: TensorLike) -> Any:
        if not _is_operand(other):
            return NotImplemented
        product = tw.matmul(self, other)
        if product._static_shape != self._static_shape:
            shapes = f"{self._static_shape} into {product._static_shape}"
            raise InvalidArgumentError(f"@= cannot change shape {shapes}")
        return _deliver(product, self)

    def __divmod__(self: Any, other: TensorLike) -> tuple[Tensor, Tensor]:
        return self // other, self % other

    def __rdivmod__(self: Any, other: TensorLike) -> tuple[Tensor, Tensor]:
        return tw.floor_divide(other, self), tw.remainder(other, self)

    def __neg__(self: Any) -> Tensor:
        return tw.negative(self)

    def __pos__(self: Any) -> Tensor:
        return tw.positive(self)

    def __abs__(self: Any) -> Tensor:
        return tw.abs(self)

    def __invert__(self: Any) -> Tensor:
        return tw.bitwise_invert(self)

    def __getitem__(self: Any, key: Any, /) -> Tensor:
        return tw._array.indexing.getitem(self, key)

    def __setitem__(self: Any, key: Any, value: TensorLike, /) -> None:
        tw._array.indexing.setitem(self, key, value)

    def __len__(self: Any) -> int:
        if self.ndim == 0:
            raise DTypeError("a 0-d tensor has no length, and cannot be iterated over")
        length: int | None = self._static_shape[0]
        if length is None and (length := self.shape[0]) is None:
            raise DTypeError("the length of this tensor is not known until it is computed")
        return length

    def __iter__(self: Any) -> Iterator[Tensor]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self: Any, value: Any) -> bool:
        return _is_operand(value) and bool(tw.any(tw.equal(self, value)))

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version is not None and api_version not in _API_VERSIONS:
            known = ", ".join(_API_VERSIONS)
            raise InvalidArgumentError(f"array API version {api_version!r} is not among {known}")
        return tw

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if not all(map(_is_operand, inputs)):
            return NotImplemented
        from tensorwire._ufuncs import call

        return call(ufunc, method, inputs, kwargs)

    @property
    def T(self: Any) -> Tensor:
        """The tensor with its axes reversed."""
        return tw.permute_dims(self, tuple(reversed(range(self.ndim))))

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

    def conj(self: Any) -> Tensor:
        """Returns the complex conjugate."""
        return tw.conj(self)

    def astype(self: Any, dtype: Any, *, copy: bool = True) -> Tensor:
        """Converts to `dtype`."""
        return tw.astype(self, dtype, copy=copy)

    def copy(self: Any, order: str | None = "C") -> Tensor:
        """Returns a tensor of the same value, which later writes to either do not reach."""
        _require_c_order(order)
        return tw.asarray(self, copy=True)

    def clip(
        self: Any, min: TensorLike | None = None, max: TensorLike | None = None, out: Any = None
    ) -> Tensor:
        """Limits the values to the bounds that are given."""
        return _deliver(tw.clip(self, min, max), out)

    def round(self: Any, decimals: int = 0, out: Any = None) -> Tensor:
        """Rounds to a number of decimals, and halves to the even neighbour."""
        if decimals == 0 or (decimals > 0 and tw.isdtype(self.dtype, ("bool", "integral"))):
            return _deliver(tw.round(self), out)
        scale = 10.0 ** abs(decimals)
        rounded = tw.round(self * scale) / scale if decimals > 0 else tw.round(self / scale) * scale
        return _deliver(_as(rounded, self.dtype), out)

    def dot(self: Any, other: TensorLike) -> Tensor:
        """Sums products over the last axis of this and the last but one (or only) of `other`."""
        other = tw.asarray(other)
        if self.ndim == 0 or other.ndim == 0:
            return tw.multiply(self, other)
        if other.ndim <= 2:
            return tw.matmul(self, other)
        return tw.tensordot(self, other, axes=((self.ndim - 1,), (other.ndim - 2,)))

    def reshape(
        self: Any, *shape: int | Sequence[int], order: str | None = "C", copy: bool | None = None
    ) -> Tensor:
        """Gives the elements another shape, in which one size may be -1."""
        if order == "F":
            return tw.reshape(self.T, _gathered(shape)[::-1], copy=copy).T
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

    def cumsum(self: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> Tensor:
        """Returns the running sums along an axis, or over all elements."""
        x = self.ravel() if axis is None else self
        return _deliver(tw.cumulative_sum(x, axis=axis, dtype=dtype), out)

    def sum(
        self: Any, axis: Axes = None, dtype: Any = None, out: Any = None, keepdims: bool = False
    ) -> Tensor:
        """Returns the sum over the given axes, or all."""
        return _deliver(tw.sum(self, axis=axis, dtype=dtype, keepdims=keepdims), out)

    def prod(
        self: Any, axis: Axes = None, dtype: Any = None, out: Any = None, keepdims: bool = False
    ) -> Tensor:
        """Returns the product over the given axes, or all."""
        return _deliver(tw.prod(self, axis=axis, dtype=dtype, keepdims=keepdims), out)

    def mean(
        self: Any, axis: Axes = None, dtype: Any = None, out: Any = None, keepdims: bool = False
    ) -> Tensor:
        """Returns the mean over the given axes, or all."""
        return _deliver(tw.mean(_as(self, dtype), axis=axis, keepdims=keepdims), out)

    def var(
        self: Any,
        axis: Axes = None,
        dtype: Any = None,
        out: Any = None,
        ddof: float = 0,
        keepdims: bool = False,
    ) -> Tensor:
        """Returns the variance over the given axes, dividing by the count less `ddof`."""
        return _deliver(
            tw.var(_as(self, dtype), axis=axis, correction=ddof, keepdims=keepdims), out
        )

    def std(
        self: Any,
        axis: Axes = None,
        dtype: Any = None,
        out: Any = None,
        ddof: float = 0,
        keepdims: bool = False,
    ) -> Tensor:
        """Returns the standard deviation over the given axes, dividing by the count less `ddof`."""
        return _deliver(
            tw.std(_as(self, dtype), axis=axis, correction=ddof, keepdims=keepdims), out
        )

    def max(self: Any, axis: Axes = None, out: Any = None, keepdims: bool = False) -> Tensor:
        """Returns the largest value over the given axes, or all."""
        return _deliver(tw.max(self, axis=axis, keepdims=keepdims), out)

    def min(self: Any, axis: Axes = None, out: Any = None, keepdims: bool = False) -> Tensor:
        """Returns the smallest value over the given axes, or all."""
        return _deliver(tw.min(self, axis=axis, keepdims=keepdims), out)

    def any(self: Any, axis: Axes = None, out: Any = None, keepdims: bool = False) -> Tensor:
        """Returns whether any value is true over the given axes, or all."""
        return _deliver(tw.any(self, axis=axis, keepdims=keepdims), out)

    def all(self: Any, axis: Axes = None, out: Any = None, keepdims: bool = False) -> Tensor:
        """Returns whether every value is true over the given axes, or all."""
        return _deliver(tw.all(self, axis=axis, keepdims=keepdims), out)

    def argmax(
        self: Any, axis: int | None = None, out: Any = None, keepdims: bool = False
    ) -> Tensor:
        """Returns where the first largest value is, along an axis or among all elements."""
        return _deliver(tw.argmax(self, axis=axis, keepdims=keepdims), out)

    def argmin(
        self: Any, axis: int | None = None, out: Any = None, keepdims: bool = False
    ) -> Tensor:
        """Returns where the first smallest value is, along an axis or among all elements."""
        return _deliver(tw.argmin(self, axis=axis, keepdims=keepdims), out)
