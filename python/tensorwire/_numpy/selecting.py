"""NumPy's functions that pick elements by conditions or positions, and convert positions."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import _namespace as tw
from .._array import keys
from .._core.convert import cast
from .._core.sizes import distinct_axes, integers, known_size, one_axis
from .._core.tensor import Tensor, known_shape
from ..errors import DTypeError, InvalidArgumentError, OutOfRangeError
from .operands import along, array, at_least, beside, flat, promoted, require, with_axis
from .table import UnsupportedError, implement_all, implements


@implements(np.where)
def _where(condition: Any, /, *choices: Any) -> Any:
    if len(choices) == 1:
        raise InvalidArgumentError("where takes both choices or neither")
    return tw.where(array(condition), *promoted(*choices)) if choices else tw.nonzero(condition)


@implements(np.select)
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Tensor:
    conditions = [array(condition) for condition in condlist]
    *choices, result = promoted(*choicelist, default)
    if not conditions or len(conditions) != len(choices):
        raise InvalidArgumentError("select needs one or more conditions, and a choice for each")
    for condition, choice in zip(conditions[::-1], choices[::-1], strict=True):
        if condition.dtype != tw.bool:
            raise DTypeError(f"the conditions of select must be bools, not {condition.dtype}")
        result = tw.where(condition, choice, result)
    return result


def positions_of(indices: Any) -> Any:
    """Returns integers as int64, and leaves them where they are: on the client or a device."""
    given = keys.as_array(indices)
    if given.dtype.kind not in "biu":
        raise DTypeError(f"indices must be integers, not {given.dtype}")
    return given.astype(np.int64, copy=False)


def within(indices: Any, size: int, mode: Any) -> Any:
    """Brings positions into `range(size)` by "wrap" or "clip". With "raise" they must be in it."""
    if size == 0 and mode != "raise":
        require(indices != indices, "there is no element for an index to name", OutOfRangeError)
    if mode == "wrap":
        return indices % max(size, 1)
    if mode == "clip":
        return indices.clip(0, size - 1)
    if mode != "raise":
        raise InvalidArgumentError(f"mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    require((indices >= 0) & (indices < size), f"an index is not between 0 and {size - 1}")
    return indices


@implements(np.take)
def _take(a: Any, indices: Any, axis: Any = None, mode: Any = "raise") -> Tensor:
    x, axis = with_axis(at_least(1, a), axis)
    picks = keys.as_array(indices)
    if mode != "raise":
        picks = within(positions_of(picks), known_size(x, axis), mode)
    return tw.take(x, positions_of(picks) if keys.is_mask(picks) else picks, axis=axis)


@implements(np.choose)
def _choose(a: Any, choices: Any, mode: Any = "raise") -> Tensor:
    if isinstance(choices, Tensor | np.ndarray):
        table = array(choices)
    else:
        table = tw.stack(tw.broadcast_arrays(*promoted(*choices)))
    picks = at_least(table.ndim - 1, within(positions_of(a), len(table), mode))
    if table.ndim == 1:
        return tw.take(table, picks)
    table = beside(table, picks)[(slice(None), *[None] * (picks.ndim + 1 - table.ndim))]
    return tw.take_along_axis(table, picks[None], axis=0)[0]


@implements(np.piecewise)
def _piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Tensor:
    x, conditions = array(x), array(condlist, tw.bool)
    if x.ndim == 0:
        return _piecewise(x[None], tw.reshape(conditions, (-1, 1)), funclist, *args, **kw)[0]
    masks = list(at_least(2, conditions))
    if len(funclist) == len(masks) + 1:
        masks.append(~tw.any(at_least(2, conditions), axis=0))
    if len(funclist) != len(masks):
        raise InvalidArgumentError("piecewise needs a function for each condition, or one more")
    result = tw.zeros_like(x)
    for mask, piece in zip(masks, funclist, strict=True):
        if not callable(piece):
            result[mask] = piece
        elif (chosen := x[mask]).size != 0:
            result[mask] = piece(chosen, *args, **kw)
    return result


@implements(np.compress)
def _compress(condition: Any, a: Any, axis: Any = None) -> Tensor:
    x, axis = with_axis(a, axis)
    mask = condition if isinstance(condition, Tensor) else keys.as_array(condition)
    if mask.ndim != 1:
        raise InvalidArgumentError(f"the condition must be a vector, not shape {mask.shape}")
    return tw.take(x, mask.nonzero()[0], axis=axis)


@implements(np.trim_zeros)
def _trim_zeros(filt: Any, trim: str = "fb", axis: Any = None) -> Tensor:
    x, ends = array(filt), trim.lower()
    if ends not in ("fb", "bf", "f", "b"):
        raise InvalidArgumentError(f"trim must be 'f', 'b' or 'fb', not {trim!r}")
    key = [slice(None)] * x.ndim
    for each in range(x.ndim) if axis is None else distinct_axes(axis, x.ndim):
        used = tw.any(x, axis=tuple(i for i in range(x.ndim) if i != each))
        # Where all are zeros, either end alone trims everything.
        start = tw.sum(tw.cumulative_sum(used) == 0) if "f" in ends else None
        stop = tw.sum(tw.cumulative_sum(tw.flip(used)) > 0) if "b" in ends else None
        key[each] = slice(start, stop)
    return x[tuple(key)] if key else x


def _order(sizes: Sequence[int], order: Any) -> range:
    """Returns the axes from the slowest to the fastest."""
    if order not in ("C", "F"):
        raise InvalidArgumentError(f"order must be 'C' or 'F', not {order!r}")
    return range(len(sizes))[:: 1 if order == "C" else -1]


def coordinates_of(indices: Any, shape: Sequence[int]) -> tuple[Any, ...]:
    """Turns flat positions into an index. One that is out of range is so on the first axis."""
    inner = []
    for size in shape[:0:-1]:
        indices, rest = divmod(indices, size)
        inner.append(rest)
    return (indices, *inner[::-1])


@implements(np.unravel_index)
def _unravel_index(indices: Any, shape: Any, order: Any = "C") -> tuple[Tensor, ...]:
    sizes = integers(shape, "a size")
    if not sizes:
        raise UnsupportedError
    axes = _order(sizes, order)
    places = array(within(positions_of(indices), math.prod(sizes), "raise")).copy()
    return coordinates_of(places, [sizes[axis] for axis in axes])[:: axes.step]


@implements(np.ravel_multi_index)
def _ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: Any = "C") -> Any:
    sizes, columns = integers(dims, "a size"), [positions_of(each) for each in multi_index]
    modes = [mode] * len(sizes) if isinstance(mode, str) else mode
    if not len(columns) == len(modes) == len(sizes):
        raise InvalidArgumentError(f"shape {sizes} needs {len(sizes)} indices, and as many modes")
    if math.prod(sizes) >= 2**63:
        raise InvalidArgumentError(f"shape {sizes} has too many elements to number")
    modes = ["raise"] * len(sizes) if 0 in sizes else modes
    place = array(0)
    for axis in _order(sizes, order):
        place = place * sizes[axis] + within(columns[axis], sizes[axis], modes[axis])
    return place


@implements(np.apply_along_axis)
def _apply_along_axis(
    func1d: Callable[..., Any], axis: int, arr: Any, *args: Any, **kwargs: Any
) -> Any:
    x = array(arr)
    axis = one_axis(axis, x.ndim)
    lines = tw.moveaxis(x, axis, -1)
    outer = known_shape(lines)[:-1]
    if 0 in outer:
        raise InvalidArgumentError(f"shape {x.shape} has no line along axis {axis}")
    results = [func1d(lines[place], *args, **kwargs) for place in np.ndindex(outer)]
    try:
        first = array(results[0])
    except UnsupportedError:  # such as text
        stacked: Any = np.array(results)
    else:  # as in NumPy, the first result gives the dtype and the shape
        parts = [tw.broadcast_to(array(result, first.dtype), first.shape) for result in results]
        stacked = tw.stack(parts)
        if type(stacked) is type(x) is Tensor:
            stacked = tw.asarray(stacked, device=x.device)
    inner = range(len(outer), len(outer) + stacked.ndim - 1)
    stacked = stacked.reshape(outer + stacked.shape[1:])
    return np.moveaxis(stacked, tuple(inner), tuple(range(axis, axis + len(inner))))


@implements(np.apply_over_axes)
def _apply_over_axes(func: Callable[..., Any], a: Any, axes: Any) -> Tensor:
    x = array(a)
    for axis in [one_axis(axis, x.ndim) for axis in integers(axes, "an axis")]:
        result = array(func(x, axis))
        if result.ndim not in (x.ndim, x.ndim - 1):
            raise InvalidArgumentError(f"the function turned rank {x.ndim} into {result.ndim}")
        x = result if result.ndim == x.ndim else result[along(axis, None)]
    return x if x is a else x.copy("K")


implement_all(
    {
        np.argwhere: lambda a: tw.stack(tw.nonzero(at_least(1, a)), axis=1)[:, : np.ndim(a)],
        np.extract: lambda condition, arr: _compress(cast(flat(condition), tw.bool), arr),
        np.flatnonzero: lambda a: tw.nonzero(flat(a))[0],
        np.take_along_axis: lambda arr, indices, axis=-1: tw.take_along_axis(
            beside(array(arr), indices), indices, axis=axis
        ),
    }
)
