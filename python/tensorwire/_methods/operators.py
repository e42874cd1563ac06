"""The operators of a tensor, and the protocols by which NumPy hands its work over."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Iterator
from types import ModuleType
from typing import Any, ClassVar, TypeVar

import numpy as np

from .. import _namespace as tw
from .. import _ufuncs
from .._array import elementwise
from .._array._rules import BOOL, copied
from .._bridge import dtype_code
from .._core.convert import TensorLike
from .._core.dispatch import apply
from .._core.dtypes import WEAK
from .._core.tensor import Tensor
from .._core.updates import writing
from .._ufuncs.functions import floor_divide, root_or_power
from .._ufuncs.outputs import store
from ..errors import DTypeError, InvalidArgumentError
from .reductions import NumPyMethods

_Binary = Callable[[Any, Any], Tensor]
_T = TypeVar("_T", bound="ArrayMethods")

_API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")


def _is_operand(value: object) -> bool:
    """False for what is no array, and for arrays that ask to handle operators themselves."""
    if type(value) is np.ndarray:
        return True
    if isinstance(value, (Tensor, int, float, complex, list, tuple, range, np.generic)):
        return not isinstance(value, (str, bytes))
    return hasattr(value, "__array__") and getattr(value, "__array_ufunc__", True) is not None


def _leads(value: object) -> bool:
    """Whether it is another library's array, such as a table, whose kind NumPy gives a result."""
    handler = getattr(type(value), "__array_ufunc__", None)
    return handler is not None and not isinstance(value, (Tensor, np.ndarray))


def _operator(name: str, *, reflected: bool = False) -> Callable[[Any, TensorLike], Tensor]:
    """Makes an operator that calls a function of the namespace."""

    def method(self: Any, other: Any) -> Any:
        if not _is_operand(other):
            return NotImplemented
        function = getattr(np if _leads(other) else tw, name)
        return function(other, self) if reflected else function(self, other)

    return method


def _fast_operator(name: str, *, reflected: bool = False) -> Callable[[Any, TensorLike], Tensor]:
    """Is `_operator` without the function's frame, for functions that only apply their `Binary`."""
    call = getattr(elementwise, name.upper()).call
    unusual = _operator(name, reflected=reflected)

    def method(self: Any, other: Any) -> Any:
        usual = type(other) is type(self) or type(other) in WEAK or type(other) is np.ndarray
        if not usual and name == "multiply" and (odd := _unusual_product(self, other)) is not None:
            return odd
        if usual or (_is_operand(other) and not _leads(other)):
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
            return copied(tw.full_like(self, differs, dtype=tw.bool))
        return result

    return method


def _equals_no_number(value: object) -> bool:
    if value is None or isinstance(value, str | bytes):
        return True
    return type(value).__eq__ is object.__eq__ and not hasattr(value, "__array_ufunc__")


def _in_place(name: str, operator: str) -> Callable[[_T, TensorLike], _T]:
    """Makes an in-place operator. As for NumPy's scalars, a scalar's gives a new value."""
    update = getattr(elementwise, name.upper()).update

    def method(self: Any, other: Any) -> Any:
        if type(other) is type(self) or type(other) in WEAK or _is_operand(other):
            if not self._shape and self._is_scalar:
                return self._rebound(operator, other)
            update(self, other)
            return self
        return NotImplemented

    return method


_POW, _POW_IN_PLACE = _operator("pow"), _in_place("pow", "__pow__")
_RPOW = _operator("pow", reflected=True)


class ArrayMethods(NumPyMethods):
    """The stateless part of `Tensor`."""

    __slots__ = ()
    _measured: bool

    __add__: ClassVar[_Binary] = _fast_operator("add")
    __radd__: ClassVar[_Binary] = _fast_operator("add", reflected=True)
    __iadd__ = _in_place("add", "__add__")
    __sub__: ClassVar[_Binary] = _fast_operator("subtract")
    __rsub__: ClassVar[_Binary] = _fast_operator("subtract", reflected=True)
    __isub__ = _in_place("subtract", "__sub__")
    __mul__: ClassVar[_Binary] = _fast_operator("multiply")
    __rmul__: ClassVar[_Binary] = _fast_operator("multiply", reflected=True)
    __imul__ = _in_place("multiply", "__mul__")
    __truediv__: ClassVar[_Binary] = _fast_operator("divide")
    __rtruediv__: ClassVar[_Binary] = _fast_operator("divide", reflected=True)
    __itruediv__ = _in_place("divide", "__truediv__")
    __floordiv__: ClassVar[_Binary] = _fast_operator("floor_divide")
    __rfloordiv__: ClassVar[_Binary] = _fast_operator("floor_divide", reflected=True)
    __ifloordiv__ = _in_place("floor_divide", "__floordiv__")
    __mod__: ClassVar[_Binary] = _fast_operator("remainder")
    __rmod__: ClassVar[_Binary] = _fast_operator("remainder", reflected=True)
    __imod__ = _in_place("remainder", "__mod__")
    __lshift__: ClassVar[_Binary] = _fast_operator("bitwise_left_shift")
    __rlshift__: ClassVar[_Binary] = _fast_operator("bitwise_left_shift", reflected=True)
    __ilshift__ = _in_place("bitwise_left_shift", "__lshift__")
    __rshift__: ClassVar[_Binary] = _fast_operator("bitwise_right_shift")
    __rrshift__: ClassVar[_Binary] = _fast_operator("bitwise_right_shift", reflected=True)
    __irshift__ = _in_place("bitwise_right_shift", "__rshift__")
    __xor__: ClassVar[_Binary] = _fast_operator("bitwise_xor")
    __rxor__: ClassVar[_Binary] = _fast_operator("bitwise_xor", reflected=True)
    __ixor__ = _in_place("bitwise_xor", "__xor__")
    __and__: ClassVar[_Binary] = _fast_operator("bitwise_and")
    __rand__: ClassVar[_Binary] = _fast_operator("bitwise_and", reflected=True)
    __iand__ = _in_place("bitwise_and", "__and__")
    __or__: ClassVar[_Binary] = _fast_operator("bitwise_or")
    __ror__: ClassVar[_Binary] = _fast_operator("bitwise_or", reflected=True)
    __ior__ = _in_place("bitwise_or", "__or__")
    __matmul__: ClassVar[_Binary] = _operator("matmul")
    __rmatmul__: ClassVar[_Binary] = _operator("matmul", reflected=True)
    __lt__: ClassVar[_Binary] = _fast_operator("less")
    __le__: ClassVar[_Binary] = _fast_operator("less_equal")
    __gt__: ClassVar[_Binary] = _fast_operator("greater")
    __ge__: ClassVar[_Binary] = _fast_operator("greater_equal")
    __eq__ = _equality("equal", differs=False)  # type: ignore[assignment]
    __ne__ = _equality("not_equal", differs=True)  # type: ignore[assignment]

    def _rebound(self, operator: str, other: Any) -> Any:
        """Returns what an in-place operator gives for a scalar."""
        return getattr(self, operator)(other)

    def __pow__(self: Any, other: Any) -> Any:
        # For an array, NumPy's operator has shortcuts with results of their own.
        if type(other) is int:
            if other == 2 and self.dtype is BOOL and not self._is_scalar:
                return tw.square(self)
            return tw.pow(self, other)
        chosen = root_or_power(self, other, operator=True)
        return _POW(self, other) if chosen is elementwise.POW else chosen.run(self, other)

    def __rpow__(self: Any, other: Any) -> Any:
        chosen = root_or_power(other, self, operator=True)
        return _RPOW(self, other) if chosen is elementwise.POW else chosen.run(other, self)

    def __ipow__(self: Any, other: Any) -> Any:
        chosen = root_or_power(self, other, operator=True)
        if chosen is elementwise.POW or self._is_scalar:
            return _POW_IN_PLACE(self, other)
        chosen.update(self, other)
        return self

    def __imatmul__(self: Any, other: Any) -> Any:
        if not _is_operand(other):
            return NotImplemented

        def multiply() -> Any:
            product = tw.matmul(self, other)
            if product._static_shape != self._static_shape:
                shapes = f"{self._static_shape} into {product._static_shape}"
                raise InvalidArgumentError(f"@= cannot change shape {shapes}")
            return store(product, self)

        return writing(self, [self, other], multiply)

    def __divmod__(self: Any, other: TensorLike) -> tuple[Tensor, Tensor]:
        return floor_divide(self, other), self % other

    def __rdivmod__(self: Any, other: TensorLike) -> tuple[Tensor, Tensor]:
        return floor_divide(other, self), tw.remainder(other, self)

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
        self._measured = True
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
        return sys.modules["tensorwire"]

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if all(map(dtype_code, inputs)):
            return _ufuncs.call(ufunc, method, inputs, kwargs)
        if method != "at" and not all(map(_is_operand, inputs)):
            return NotImplemented
        if method != "at" and "out" not in kwargs and any(map(_leads, inputs)):
            if not any(hasattr(x, "__pandas_priority__") for x in inputs):
                return NotImplemented
            # pandas computes on NumPy's arrays only.
            arrays = [np.asarray(x) if isinstance(x, Tensor) else x for x in inputs]
            return getattr(ufunc, method)(*arrays, **kwargs)
        return _ufuncs.call(ufunc, method, inputs, kwargs)

    def __array_function__(
        self: Any,
        function: Callable[..., Any],
        types: Collection[type],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> Any:
        if not all(issubclass(kind, Tensor | np.ndarray) for kind in types):
            return NotImplemented
        from .._numpy import call

        return call(function, self, args, kwargs)
