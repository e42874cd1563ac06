"""The order in which NumPy would lay out a result's axes.

The core's elements are always in row-major order. A result only notes NumPy's in `_order`, since
that decides whether `reshape` gives a view, and what `flags` and the orders "K" and "A" mean.
NumPy works it out, by running its own function on miniatures of the operands.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from .._bridge import any_turned
from .._core import dispatch, layouts
from .._core.layouts import Order
from .._core.tensor import Tensor
from ..errors import InvalidArgumentError
from .base import guessed_shape, true_layout

#: The sizes and strides of a miniature.
Pattern = tuple[tuple[int, ...], tuple[int, ...]]

#: The names of the ops whose results lie as those of a ufunc do. `Unary` and `Binary` add theirs.
ELEMENTWISE = {
    *("Abs", "Cast", "Ceil", "Complex", "ComplexAbs", "Conj", "Floor", "Identity", "Imag"),
    *("Invert", "IsFinite", "IsInf", "IsNan", "Real", "Reciprocal", "Round", "SelectV2"),
    *("Bitcast", "TwSignBit", "TwTrunc"),
}


def pattern_of(x: Any) -> Pattern:
    """Returns what decides the order of a result, of an operand that is a tensor or an array."""
    if not isinstance(x, Tensor):
        return _pattern(x.shape, x.strides)
    if x._source is not None and (layout := true_layout(x, guessed_shape)) is not None:
        return _pattern(layout.shape, layout.strides)
    return _ordered_pattern(x._static_shape, x._order)


@functools.lru_cache(maxsize=1024)
def _ordered_pattern(shape: tuple[int | None, ...], order: Order) -> Pattern:
    sizes = tuple([2 if size is None else min(size, 2) for size in shape])
    return _pattern(sizes, layouts.ordered(sizes, order).strides)


@functools.lru_cache(maxsize=1024)
def _pattern(shape: tuple[int, ...], strides: tuple[int, ...]) -> Pattern:
    steps = [abs(stride) * (size > 1) for size, stride in zip(shape, strides, strict=True)]
    ranked = sorted({0, *steps})
    return tuple(min(size, 2) for size in shape), tuple(2 ** ranked.index(s) // 2 for s in steps)


def miniature(pattern: Pattern) -> NDArray[np.int8]:
    """Returns zeros with at most two elements along an axis, whose axes lie as the operand's do."""
    return as_strided(np.zeros(sum(pattern[1]) + 1, np.int8), *pattern)


@functools.lru_cache(maxsize=4096)
def order_from(function: Callable[..., Any], patterns: tuple[Pattern, ...], *args: Any) -> Order:
    """Returns the order of `function(*miniatures, *args)`."""
    try:
        return layouts.order_of(function(*map(miniature, patterns), *args))
    except (ValueError, IndexError, TypeError):  # as for an empty operand
        return None


def laid_out(
    result: Tensor, function: Callable[..., Any], operands: Iterable[Any], *args: Any
) -> Tensor:
    """Gives a new tensor the order of `function(*operands, *args)`, and returns it."""
    return with_order(result, order_from(function, tuple(map(pattern_of, operands)), *args))


def with_order(result: Tensor, order: Order) -> Tensor:
    """Gives a new tensor an order, and returns it. One of another rank counts as row-major."""
    result._order = order if order and _turns(order, guessed_shape(result)) else None
    return result


@functools.lru_cache(maxsize=1024)
def _turns(order: tuple[int, ...], shape: tuple[int, ...]) -> bool:
    return len(order) == len(shape) and layouts.order_of(layouts.ordered(shape, order)) is not None


def like(result: Tensor, x: Tensor) -> Tensor:
    """Gives a new tensor the order that a copy of `x` has, and returns it."""
    result._order = x._copy_order
    return result


def ufunc_result(*operands: NDArray[Any]) -> NDArray[Any]:
    """Returns an array such as a ufunc makes for its result."""
    return np.nditer([*operands, None], ["zerosize_ok"]).operands[-1]


def copy_order(x: Any) -> Order:
    """Returns the order of a copy of an operand, in which a broadcast axis is the fastest."""
    if isinstance(x, Tensor):
        return x._copy_order
    return layouts.order_of(x) if isinstance(x, np.ndarray) else None


def order_letter(order: Any) -> str:
    """Reads NumPy's name for an order."""
    letter = "C" if order is None else order.upper() if isinstance(order, str) else order
    if letter not in ("C", "F", "A", "K"):
        raise InvalidArgumentError(f"order must be 'C', 'F', 'A' or 'K', not {order!r}")
    return letter


def named_order(x: Any, order: Any) -> Order:
    """Returns the order that one of NumPy's letters means for a copy of a tensor or an array."""
    letter = order_letter(order)
    if letter == "K":
        return copy_order(x)
    if letter == "C" or x.ndim < 2 or (letter == "A" and not is_fortran(x)):
        return None
    return tuple(reversed(range(x.ndim)))


def is_fortran(x: Any) -> bool:
    """Whether a tensor or an array is contiguous in column-major order only."""
    return (not isinstance(x, Tensor) or any_turned(x)) and bool(x.flags.fnc)


def _patterns(operands: Iterable[Any]) -> tuple[Pattern, ...]:
    return tuple([pattern_of(x) for x in operands if isinstance(x, Tensor | np.ndarray)])


def elementwise_order(*operands: Any) -> Order:
    """Returns the order of a ufunc's result. Only tensors and arrays have a say."""
    return order_from(ufunc_result, _patterns(operands))


def stack_order(ndim: int, operands: Iterable[Any], core: int) -> Order:
    """Returns the order of a result that a function makes of the last `core` axes of each operand.

    The other axes lie as a ufunc's do, and the result's own are the fastest.
    """
    outer = tuple([(shape[:-core], strides[:-core]) for shape, strides in _patterns(operands)])
    order = order_from(ufunc_result, outer)
    return order and (*order, *range(len(order), ndim))


def iteration_order(x: Tensor) -> Order:
    """Returns the order in which "K" reads `x`. A broadcast axis keeps its place."""
    return elementwise_order(x) if any_turned(x) else None


def _note(result: Tensor, call: tuple[Any, ...]) -> None:
    inputs = call[1:]
    if call[0].name in ELEMENTWISE and all(getattr(x, "_sizes", ()) is not None for x in inputs):
        result._order = order_from(ufunc_result, tuple(map(pattern_of, inputs)))


dispatch.bind_orders(_note)
