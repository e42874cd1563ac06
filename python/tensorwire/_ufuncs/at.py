"""A ufunc's `at`, which updates an element once for each time that an index names it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _namespace as tw
from .._array.indexing import add_at, places_at, scatter_at
from .._core.convert import as_tensor, cast
from .._core.device import CPU
from .._core.dispatch import Op, apply, op
from .._core.dtypes import DType, kind
from .._core.op import COPY
from .._core.sizes import home, positions, shape_vector
from .._core.tensor import Tensor, known_shape
from .._core.updates import is_variable, tensors_in
from .functions import NUMPYS, Function

_ASSOCIATIVE = frozenset(
    [
        *(np.add, np.multiply, np.maximum, np.minimum, np.fmax, np.fmin, np.gcd, np.hypot),
        *(np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.logaddexp, np.logaddexp2),
    ]
)
_ASSOCIATIVE_ON_BOOLS = frozenset(
    [np.equal, np.logical_and, np.logical_or, np.logical_xor, np.not_equal]
)
#: Of integers, these give the same low bits in any width.
_MODULAR = frozenset([np.add, np.subtract, np.multiply, np.bitwise_and, np.bitwise_or])
_WIDE_FLOATS = (np.float32, np.float64)
_SCATTERS: dict[np.ufunc, Op] = {np.maximum: op("TwScatterMax"), np.minimum: op("TwScatterMin")}


def is_associative(ufunc: np.ufunc, dtype: DType) -> bool:
    """Whether operands of this dtype may be combined in any order."""
    return ufunc in _ASSOCIATIVE or (dtype == tw.bool and ufunc in _ASSOCIATIVE_ON_BOOLS)


def apply_at(
    ufunc: np.ufunc, x: Tensor, key: Any, operand: Any = None, repeats: int | None = None
) -> None:
    """Is `ufunc.at`. `repeats` is how often at most the key names an element, if that is known."""
    function = NUMPYS[ufunc]
    if operand is None:
        _read_and_write(_in_turns, lambda held, _: function(held), x, key, None, repeats)
        return
    values = as_tensor(operand)
    loop = ufunc.resolve_dtypes((x.dtype, values.dtype, None), casting="unsafe")[-1]
    kinds = kind(x.dtype) + kind(loop)
    modular = ufunc in _MODULAR and kind(x.dtype) in "iu" and kind(values.dtype) in "biu"
    # Otherwise it matters that each step's result is cast back.
    exact = loop == x.dtype or modular or kinds in ("ff", "cc")
    shared = x._root._is_variable
    if exact and ufunc in (np.add, np.subtract) and x.dtype != tw.bool:
        values = cast(values, x.dtype)
        add_at(x, key, values if ufunc is np.add else -values)
    elif exact and ufunc in _SCATTERS and kind(x.dtype) != "c" and not shared:
        _scatter(ufunc, x, key, cast(values, x.dtype))
    elif exact and ufunc in _SCATTERS and (kind(x.dtype) in "biu" or x.dtype in _WIDE_FLOATS):
        scatter_at(x, key, cast(values, x.dtype), _SCATTERS[ufunc])
    elif exact and is_associative(ufunc, x.dtype):
        _read_and_write(_by_doubling, function, x, key, cast(values, x.dtype if modular else loop))
    else:
        _read_and_write(_in_turns, function, x, key, values, repeats)


def _read_and_write(
    update: Callable[..., None], function: Function, x: Tensor, key: Any, *rest: Any
) -> None:
    """Calls `update` with the other arguments, as one step if `x` is a variable."""
    entries = key if isinstance(key, tuple) else (key,)
    if any(map(is_variable, entries)):  # their values are needed before that step
        key = tuple(apply(COPY, each) if is_variable(each) else each for each in entries)
    operands = list(tensors_in([x, key, *rest]))
    x._root._atomically(lambda: update(function, x, key, *rest), operands)


def _places(x: Tensor, key: Any) -> Tensor:
    """Returns the flat position of each element of `x[key]`."""
    if x._root._is_variable:  # which may fill its worker's memory
        return places_at(x, key)
    shape = known_shape(x)
    numbers = tw.reshape(positions(math.prod(shape), home(x)), shape)
    if home(x) is None:  # this takes them to where a traced or packed value is
        numbers = numbers + tw.zeros_like(x, dtype=tw.int64)
    return numbers[key]


def _flat(values: Tensor, like: Tensor) -> Tensor:
    """Broadcasts the values beside `like`, and returns them as a vector."""
    if values.shape != like.shape or None in like.shape:
        device = None if home(like) == CPU else home(like)
        values = apply(op("BroadcastTo"), values, shape_vector(like), device=device)
    return tw.reshape(values, (-1,))


def _scatter(ufunc: np.ufunc, x: Tensor, key: Any, values: Tensor) -> None:
    direct = x.ndim == 1 and isinstance(key, Tensor) and key.dtype == tw.int64
    places = key if direct else _places(x, key)
    dtype = tw.float32 if kind(x.dtype) == "f" and x.itemsize == 2 else x.dtype
    held, values = cast(tw.reshape(x, (-1,)), dtype), cast(_flat(values, places), dtype)
    result = apply(_SCATTERS[ufunc], held, tw.reshape(places, (-1, 1)), values)
    x[...] = tw.reshape(result, x.shape)


def _grouped(places: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the order that brings equal places together, and each one's first and last there."""
    order = tw.argsort(tw.reshape(places, (-1,)))
    ordered = tw.take(places, order)
    return (
        order,
        tw.searchsorted(ordered, places),
        tw.searchsorted(ordered, places, side="right") - 1,
    )


def _by_doubling(function: Function, x: Tensor, key: Any, values: Tensor) -> None:
    """Combines the values for each place, with those 1, 2, 4 and more before them in turn."""
    places = _places(x, key)
    order, _, last = _grouped(places)
    ordered, totals = tw.take(places, order), tw.take(_flat(values, places), order)
    for doublings in range(max(math.prod(known_shape(places)) - 1, 0).bit_length()):
        reach = 1 << doublings
        own, same = totals[reach:], ordered[reach:] == ordered[:-reach]
        totals = tw.concat([totals[:reach], tw.where(same, function(totals[:-reach], own), own)])
    x[key] = function(x[key], tw.take(totals, last))


def _in_turns(
    function: Function, x: Tensor, key: Any, values: Tensor | None, repeats: int | None
) -> None:
    """Applies the first value of every place, then the second, and so on."""
    places = _places(x, key)
    order, first, last = _grouped(places)
    if values is not None:
        values = tw.take(_flat(values, places), order)
    if repeats is None:
        repeats = _most_repeats(x, key, last - first + 1)
    held = x[key]
    for turn in range(repeats):
        value = None if values is None else tw.take(values, tw.minimum(first + turn, last))
        held = tw.where(first + turn <= last, cast(function(held, value), x.dtype), held)
    x[key] = held


def _most_repeats(x: Tensor, key: Any, counts: Tensor) -> int:
    """Reads the device's counts only if the key is there too, since a trace cannot."""
    if any(isinstance(entry, Tensor) for entry in (key if isinstance(key, tuple) else [key])):
        return int(counts.max(initial=0))
    picked = [
        np.ravel(grid[key]) for grid in np.broadcast_arrays(*np.indices(x.shape, sparse=True))
    ]
    places = np.ravel_multi_index(picked, x.shape) if picked else np.ravel(np.zeros((), int)[key])
    return int(np.unique_counts(places).counts.max(initial=0))
