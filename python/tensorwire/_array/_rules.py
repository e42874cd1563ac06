"""Which dtype an elementwise op computes in, and how its operands get there."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .._bridge import any_turned, dtype_code
from .._core.convert import TensorLike, array_operand, as_tensor, cast, scalar
from .._core.dispatch import Op, apply, apply_here, apply_in_place, op
from .._core.dtypes import BY_CODE, CODES, WEAK, DType, kind, result_dtype
from .._core.op import IDENTITY
from .._core.parts import WHOLE, check_fits
from .._core.tensor import DTYPE_MASK, Tensor
from .._views.ordering import ELEMENTWISE, elementwise_order, with_order

#: Maps the operands' common dtype to the one that the op computes in.
Rule = Callable[[DType], DType]

BOOL, INT8, UINT64 = np.dtype("bool"), np.dtype("int8"), np.dtype("uint64")
FLOAT16, FLOAT64 = np.dtype("float16"), np.dtype("float64")

#: Up to this many elements, updating a window is quickest as a read, an op and a write.
_SMALL_WINDOW = 1 << 14

_Converter = Callable[[Any], Tensor] | None
#: The classes whose instances all promote alike.
_NUMBERS = frozenset([*WEAK, *(dtype.type for dtype in CODES)])
#: What `converted` does to each operand, by its rule and the operands' dtype codes or classes.
_plans: dict[tuple[Rule, int | type, int | type], tuple[_Converter, _Converter]] = {}
#: The Python ints that each integer dtype holds.
_HELD = {d: range(np.iinfo(d).min, np.iinfo(d).max + 1) for d in CODES if kind(d) in "iu"}


def same(dtype: DType) -> DType:
    """Computes in the operands' dtype."""
    return dtype


def numeric(dtype: DType) -> DType:
    """Computes bools as the smallest integers."""
    return INT8 if kind(dtype) == "b" else dtype


def inexact(dtype: DType) -> DType:
    """Computes integers in the smallest float that holds them."""
    return dtype if kind(dtype) in "fc" else np.promote_types(dtype, FLOAT16)


def quotient(dtype: DType) -> DType:
    """Computes integers as float64."""
    return dtype if kind(dtype) in "fc" else FLOAT64


def truth(dtype: DType) -> DType:
    """Computes on whether the operands are nonzero."""
    return BOOL


@functools.cache
def _unchanged(rule: Rule, kinds: str = "biufc") -> frozenset[int]:
    """Returns the codes of those dtypes that need no cast."""
    return frozenset(code for d, code in CODES.items() if kind(d) in kinds and rule(d) == d)


#: By an op's name, `partial(g, z, *operands)` for each operand: `g` times the derivative of `z`.
PARTIALS: dict[str, tuple[Callable[..., Tensor], ...]] = {}


class Unary:
    """An op of one operand, with its rule, and its entry in `PARTIALS` if that is short."""

    __slots__ = ("_direct", "op", "rule")

    def __init__(self, name: str, rule: Rule = same, *partials: Callable[..., Tensor]) -> None:
        self.op, self.rule, self._direct = op(name), rule, _unchanged(rule)
        ELEMENTWISE.add(name)
        if partials:
            PARTIALS[name] = partials

    def operand(self, x: TensorLike) -> Tensor:
        """Converts `x` to the dtype that the op computes in."""
        if dtype_code(x) in self._direct:
            return x  # type: ignore[return-value]
        x = as_tensor(x)
        return cast(x, self.rule(x.dtype))

    def run(self, x: TensorLike) -> Tensor:
        """Applies the op."""
        return apply(self.op, self.operand(x))


class Binary:
    """Is `Unary` for two operands."""

    __slots__ = ("_direct", "_direct_with", "op", "rule")

    def __init__(self, name: str, rule: Rule = same, *partials: Callable[..., Tensor]) -> None:
        self.op, self.rule, self._direct = op(name), rule, _unchanged(rule)
        ELEMENTWISE.add(name)
        if partials:
            PARTIALS[name] = partials
        self._direct_with: dict[type, frozenset[int]] = {
            int: _unchanged(rule, "iufc"),
            float: _unchanged(rule, "fc"),
        }

    def call(self, x: Any, y: Any) -> tuple[Op, Tensor, Tensor]:
        """Returns the arguments for `apply`.

        This is the hot path of small ops. It leaves `apply` to its caller because each frame
        between that and the user's code makes the search for the user's line slower.
        """
        if type(x) is Tensor:
            code = x._h & DTYPE_MASK
            if type(y) is Tensor:
                if y._h & DTYPE_MASK == code and code in self._direct:
                    return self.op, x, y
            elif code in self._direct_with.get(type(y), ()):
                return self.op, x, scalar(y, BY_CODE[code])
            elif type(y) is np.ndarray and y.dtype is BY_CODE[code] and code in self._direct:
                return self.op, x, array_operand(y)
        elif type(y) is Tensor and y._h & DTYPE_MASK in self._direct_with.get(type(x), ()):
            return self.op, scalar(x, y.dtype), y
        return self._mixed_call(x, y)

    def _mixed_call(self, x: Any, y: Any) -> tuple[Op, Tensor, Tensor]:
        a, b = converted(self.rule, x, y)
        if any_turned(a, b):  # the copy of a broadcast operand must have no more say than that has
            order = elementwise_order(x, y)
            for given, copy in (x, a), (y, b):
                if copy is not given and copy.ndim > 1:
                    with_order(copy, order)
        return self.op, a, b

    def run(self, x: TensorLike, y: TensorLike) -> Tensor:
        """Applies the op."""
        return apply(*self.call(x, y))

    def update(self, x: Tensor, y: Any) -> None:
        """Stores the result in `x`, which keeps its shape, dtype and device."""
        if type(x) is Tensor:
            code = x._h & DTYPE_MASK
            if type(y) is Tensor:
                direct = y._h & DTYPE_MASK == code and code in self._direct
                if direct and (x._shape or x._static_shape) == (y._shape or y._static_shape):
                    return apply_in_place(self.op, x, y)
            elif code in self._direct_with.get(type(y), ()):
                return apply_in_place(self.op, x, scalar(y, BY_CODE[code]))
        elif (code := dtype_code(x)) and x._layout.size <= _SMALL_WINDOW:
            if code in self._direct_with.get(type(y), ()):
                y = scalar(y, BY_CODE[code])
            if dtype_code(y) == code and code in self._direct and y._known_shape in ((), x.shape):
                x[...] = apply_here(self.op, x, y)
                return None
        y, y_type = _typed(y)
        dtype = _common(self.rule, x.dtype, y_type)
        y = _converted(y, y_type, dtype)
        check_fits(x, y._static_shape, dtype)
        return x._update(WHOLE, y, self.op)


class Bitwise(Binary):
    """An op on the bits of integers, which for two bools is a logical op."""

    __slots__ = ("_logical",)

    def __init__(self, name: str, logical: str) -> None:
        super().__init__(name)
        self._logical = op(logical)
        self._direct -= {CODES[BOOL]}

    def _mixed_call(self, x: Any, y: Any) -> tuple[Op, Tensor, Tensor]:
        x, y = converted(same, x, y)
        return self._logical if x.dtype is BOOL else self.op, x, y


class Comparison(Binary):
    """A comparison, which is exact even for integers that no one dtype holds."""

    __slots__ = ("_compare",)

    def __init__(self, name: str, compare: Callable[[int, int], bool]) -> None:
        super().__init__(name)
        self._compare = compare
        self._direct_with[int] = _unchanged(same, "fc")

    def _mixed_call(self, x: Any, y: Any) -> tuple[Op, Tensor, Tensor]:
        if type(y) is int and isinstance(x, Tensor) and y in _HELD.get(x.dtype, ()):
            return self.op, x, scalar(y, x.dtype)
        x, y = _typed(x)[0], _typed(y)[0]
        if is_beyond(y, x):
            return (EQUAL if self._compare(0, y) else NOT_EQUAL).op, x, x
        if is_beyond(x, y):
            return (EQUAL if self._compare(x, 0) else NOT_EQUAL).op, y, y
        if isinstance(x, Tensor) and isinstance(y, Tensor):
            kinds = kind(x.dtype) + kind(y.dtype)
            if kinds in ("iu", "ui") and UINT64 in (x.dtype, y.dtype):
                signed, order = (x, (-1, 0)) if kinds == "iu" else (y, (0, -1))
                wrapped = apply(self.op, cast(x, UINT64), cast(y, UINT64))
                if self._compare(*order):
                    return op("LogicalOr"), LESS.run(signed, 0), wrapped
                return op("LogicalAnd"), LESS.run(-1, signed), wrapped
        return super()._mixed_call(x, y)


EQUAL = Comparison("Equal", operator.eq)
NOT_EQUAL = Comparison("NotEqual", operator.ne)
LESS = Comparison("Less", operator.lt)


def is_weak(value: object) -> bool:
    """Whether `value` is a Python number, whose dtype gives way to a tensor's."""
    return type(value) in WEAK or (isinstance(value, Tensor) and value._weak is not None)


def converted(rule: Rule, x: Any, y: Any) -> tuple[Tensor, Tensor]:
    """Converts both operands to the dtype that `rule` computes in."""
    x_key, y_key = dtype_code(x) or type(x), dtype_code(y) or type(y)
    plan = _plans.get((rule, x_key, y_key))
    if plan is not None:
        convert_x, convert_y = plan
        return x if convert_x is None else convert_x(x), y if convert_y is None else convert_y(y)
    (x, x_type), (y, y_type) = _typed(x), _typed(y)
    dtype = _common(rule, x_type, y_type)
    if all(type(key) is int or key in _NUMBERS for key in (x_key, y_key)):
        _plans[rule, x_key, y_key] = _converter(x_key, dtype), _converter(y_key, dtype)
    return _converted(x, x_type, dtype), _converted(y, y_type, dtype)


def _converter(key: int | type, dtype: DType) -> _Converter:
    """How to get `dtype` from a plain tensor with this dtype code, or a number of this class."""
    if key in WEAK:
        return lambda value: scalar(value, dtype)
    if isinstance(key, type):
        return lambda value: cast(as_tensor(value), dtype)
    return None if BY_CODE[key] == dtype else functools.partial(apply, op("Cast", DstT=dtype))


def _typed(value: Any) -> tuple[Any, DType | type]:
    """Returns a Python number with its class, and anything else as a tensor with its dtype."""
    if type(value) in WEAK:
        return value, type(value)
    x = as_tensor(value)
    return x, x._weak or x.dtype


@functools.lru_cache(maxsize=None, typed=True)  # typed, since float64 == float
def _common(rule: Rule, *types: DType | type) -> DType:
    if rule is inexact and not any(isinstance(t, type) for t in types):
        # int8 and uint8 both fit float16, though their common integer does not.
        types = tuple(map(inexact, types))  # type: ignore[arg-type]
    return rule(result_dtype(*(t() if isinstance(t, type) else t for t in types)))


def copied(x: Tensor) -> Tensor:
    """Returns a new object with the value of `x`, which later writes to either do not reach."""
    return apply(IDENTITY, x)


def _converted(value: Any, own: DType | type, dtype: DType) -> Tensor:
    if isinstance(value, Tensor):
        return value if own is dtype else cast(value, dtype)
    return scalar(value, dtype)


def is_beyond(value: Any, x: Any) -> bool:
    """Whether `value` is a Python int that the integer tensor `x` cannot hold."""
    if type(value) is not int or not isinstance(x, Tensor) or kind(x.dtype) not in "iu":
        return False
    return value not in _HELD[x.dtype]
