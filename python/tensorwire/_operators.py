"""The operators of a tensor, and the protocols by which NumPy hands its work over.

Everything here is another spelling of a function of the namespace. Those functions need `Tensor`,
which derives from this class, so they are reached through the package when they are called.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Iterator
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

import tensorwire as tw
from tensorwire._dtypes import WEAK
from tensorwire._methods import NumPyMethods, deliver
from tensorwire.errors import DTypeError, InvalidArgumentError

if TYPE_CHECKING:
    from tensorwire._convert import TensorLike
    from tensorwire._tensor import Tensor

_T = TypeVar("_T", bound="ArrayMethods")

_API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")


def _is_operand(value: object) -> bool:
    """False for what is no array, and for arrays that ask to handle operators themselves."""
    if type(value) is np.ndarray:
        return True
    if isinstance(value, (ArrayMethods, int, float, complex, list, tuple, range, np.generic)):
        return not isinstance(value, (str, bytes))
    return hasattr(value, "__array__") and getattr(value, "__array_ufunc__", True) is not None


def _leads(value: object) -> bool:
    """Whether it is another library's array, such as a table, whose kind NumPy gives a result."""
    handler = getattr(type(value), "__array_ufunc__", None)
    return handler is not None and not isinstance(value, (ArrayMethods, np.ndarray))


def _operator(name: str, *, reflected: bool = False) -> Callable[[Any, TensorLike], Tensor]:
    """Makes an operator that calls a function of the namespace."""

    def method(self: Any, other: Any) -> Any:
        if not _is_operand(other):
            return NotImplemented
        function = getattr(np if _leads(other) else tw, name)
        return function(other, self) if reflected else function(self, other)

    return method


def _binary(name: str) -> Any:
    return getattr(tw._array.elementwise, name.upper())


def _fast_operator(name: str, *, reflected: bool = False) -> Callable[[Any, TensorLike], Tensor]:
    """Is `_operator` without the function's frame, for functions that only apply their `Binary`."""
    call: Any = None
    apply: Any = None
    unusual = _operator(name, reflected=reflected)

    def method(self: Any, other: Any) -> Any:
        nonlocal call, apply
        usual = type(other) is type(self) or type(other) in WEAK or type(other) is np.ndarray
        if not usual and name == "multiply" and (odd := _unusual_product(self, other)) is not None:
            return odd
        if usual or (_is_operand(other) and not _leads(other)):
            if call is None:
                apply, call = tw._dispatch.apply, _binary(name).call
            op, x, y = call(other, self) if reflected else call(self, other)
            return apply(op, x, y)
        return unusual(self, other)

    return method


def _unusual_product(x: Any, other: Any) -> Any:
    """Returns `x * other` where that is no elementwise product, and otherwise None."""
    if isinstance(other, np.matrix):
        raise DTypeError("`*` of a tensor and an np.matrix is ambiguous; use `@`, or its `.A`")
    if isinstance(other, list | tuple) and x._is_scalar and x.dtype.kind in "iu":
        return other * int(x)
    return None


def _equality(name: str, *, differs: bool) -> Callable[[Any, Any], Tensor]:
    """Is `_fast_operator` for `==` and `!=`, which also take what equals no number."""
    compare = _fast_operator(name)

    def method(self: Any, other: Any) -> Any:
        result = compare(self, other)
        if result is NotImplemented and _equals_no_number(other):
            return tw._array._rules.copied(tw.full_like(self, differs, dtype=tw.bool))
        return result

    return method


def _equals_no_number(value: object) -> bool:
    if value is None or isinstance(value, str | bytes):
        return True
    return type(value).__eq__ is object.__eq__ and not hasattr(value, "__array_ufunc__")


def _in_place(name: str, operator: str) -> Callable[[_T, TensorLike], _T]:
    """Makes an in-place operator. As for NumPy's scalars, a scalar's gives a new value."""
    update: Any = None

    def method(self: Any, other: Any) -> Any:
        nonlocal update
        if type(other) is type(self) or type(other) in WEAK or _is_operand(other):
            if not self._shape and self._is_scalar:
                return self._rebound(operator, other)
            if update is None:
                update = _binary(name).update
            update(self, other)
            return self
        return NotImplemented

    return method


class ArrayMethods(NumPyMethods):
    """The stateless part of `Tensor`."""

    __slots__ = ()
    _copies_rows: bool

    __add__ = _fast_operator("add")
    __radd__ = _fast_operator("add", reflected=True)
    __iadd__ = _in_place("add", "__add__")
    __sub__ = _fast_operator("subtract")
    __rsub__ = _fast_operator("subtract", reflected=True)
    __isub__ = _in_place("subtract", "__sub__")
    __mul__ = _fast_operator("multiply")
    __rmul__ = _fast_operator("multiply", reflected=True)
    __imul__ = _in_place("multiply", "__mul__")
    __truediv__ = _fast_operator("divide")
    __rtruediv__ = _fast_operator("divide", reflected=True)
    __itruediv__ = _in_place("divide", "__truediv__")
    __floordiv__ = _fast_operator("floor_divide")
    __rfloordiv__ = _fast_operator("floor_divide", reflected=True)
    __ifloordiv__ = _in_place("floor_divide", "__floordiv__")
    __mod__ = _fast_operator("remainder")
    __rmod__ = _fast_operator("remainder", reflected=True)
    __imod__ = _in_place("remainder", "__mod__")
    __pow__ = _operator("pow")
    __rpow__ = _operator("pow", reflected=True)
    __ipow__ = _in_place("pow", "__pow__")
    __lshift__ = _fast_operator("bitwise_left_shift")
    __rlshift__ = _fast_operator("bitwise_left_shift", reflected=True)
    __ilshift__ = _in_place("bitwise_left_shift", "__lshift__")
    __rshift__ = _fast_operator("bitwise_right_shift")
    __rrshift__ = _fast_operator("bitwise_right_shift", reflected=True)
    __irshift__ = _in_place("bitwise_right_shift", "__rshift__")
    __xor__ = _fast_operator("bitwise_xor")
    __rxor__ = _fast_operator("bitwise_xor", reflected=True)
    __ixor__ = _in_place("bitwise_xor", "__xor__")
    __and__ = _fast_operator("bitwise_and")
    __rand__ = _fast_operator("bitwise_and", reflected=True)
    __iand__ = _in_place("bitwise_and", "__and__")
    __or__ = _fast_operator("bitwise_or")
    __ror__ = _fast_operator("bitwise_or", reflected=True)
    __ior__ = _in_place("bitwise_or", "__or__")
    __matmul__ = _operator("matmul")
    __rmatmul__ = _operator("matmul", reflected=True)
    __lt__ = _fast_operator("less")
    __le__ = _fast_operator("less_equal")
    __gt__ = _fast_operator("greater")
    __ge__ = _fast_operator("greater_equal")
    __eq__ = _equality("equal", differs=False)  # type: ignore[assignment]
    __ne__ = _equality("not_equal", differs=True)  # type: ignore[assignment]

    def _rebound(self, operator: str, other: Any) -> Any:
        """Returns what an in-place operator gives for a scalar."""
        return getattr(self, operator)(other)

    def __imatmul__(self: Any, other: TensorLike) -> Any:
        if not _is_operand(other):
            return NotImplemented
        product = tw.matmul(self, other)
        if product._static_shape != self._static_shape:
            shapes = f"{self._static_shape} into {product._static_shape}"
            raise InvalidArgumentError(f"@= cannot change shape {shapes}")
        return deliver(product, self)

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

    def __round__(self: Any, ndigits: int | None = None) -> Any:
        return round(self._scalar("biuf", "a number")) if ndigits is None else self.round(ndigits)

    def __trunc__(self: Any) -> int:
        return int(self)

    def __len__(self: Any) -> int:
        if self.ndim == 0:
            raise DTypeError("a 0-d tensor has no length, and cannot be iterated over")
        self._copies_rows = tw._views.shuffling.is_shuffling(sys._getframe(1))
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
        if method != "at" and not all(map(_is_operand, inputs)):
            return NotImplemented
        if method != "at" and "out" not in kwargs and any(map(_leads, inputs)):
            if not any(hasattr(x, "__pandas_priority__") for x in inputs):
                return NotImplemented
            # pandas computes on NumPy's arrays only.
            arrays = [np.asarray(x) if isinstance(x, ArrayMethods) else x for x in inputs]
            return getattr(ufunc, method)(*arrays, **kwargs)
        from tensorwire._ufuncs import call

        return call(ufunc, method, inputs, kwargs)

    def __array_function__(
        self: Any,
        function: Callable[..., Any],
        types: Collection[type],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> Any:
        if not all(issubclass(kind, ArrayMethods | np.ndarray) for kind in types):
            return NotImplemented
        from tensorwire._numpy import call

        return call(function, self, args, kwargs)
