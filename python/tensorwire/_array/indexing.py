"""Reading and writing parts of a tensor, and the standard's indexing functions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._convert import TensorLike, as_tensor, scalar
from .._dispatch import Op, apply, apply_here, apply_in_place, op, overwrite
from .._dtypes import bool as bool_
from .._dtypes import int64
from .._tensor import Tensor
from ..errors import DTypeError, InvalidArgumentError
from . import keys
from .keys import ALL, Array, Entry, Selection
from .manipulation import reshape, squeeze
from .plans import plan_of
from .sizes import home, one_axis, positions, sizes_of, vector

__all__ = ["take", "take_along_axis"]

_BROADCAST_TO = op("BroadcastTo")
_GATHER = op("GatherV2")
_GATHER_ND = op("GatherNd")
_SCATTER = op("TensorScatterUpdate")
_SCATTER_ADD = op("TensorScatterAdd")
_SELECT = op("SelectV2")
_WHERE = op("Where")


def getitem(x: Tensor, key: Any) -> Tensor:
    """Returns `x[key]`, by NumPy's rules. Writing to the result never changes `x`."""
    if type(key) is not Tensor:
        plan = plan_of(key)
        if plan is not None:
            if plan.position is not None and plan.depth <= x.ndim:
                return apply_here(_GATHER_ND, x, plan.position)
            operation, begin, end, strides = plan.reading or plan.prepare_reading()
            return apply_here(operation, x, begin, end, strides)
    elif key.dtype is int64 and x.ndim:
        return (apply if key.ndim else apply_here)(_GATHER, x, key, scalar(0, int64))
    elif (
        key.dtype is bool_
        and type(x) is Tensor
        and key._known_shape
        and key._shape == x._known_shape
    ):
        return apply(_GATHER_ND, x, apply(_WHERE, key))
    entries, basic = keys.entries_of(key)
    if basic:
        return _sliced(x, entries)
    if (mask := _lone_mask(x, entries)) is not None:
        return apply(_GATHER_ND, x, apply(_WHERE, mask))
    selection = Selection(x, entries)
    arrays = [axis for axis, part in enumerate(selection.parts) if not isinstance(part, slice)]
    if len(arrays) == 1 and not selection.extras:
        return _gathered(selection, arrays[0])
    # Indexing with 0-d tensors is basic indexing, which stays on its input's device.
    run = apply if selection.block_rank() else apply_here
    return run(_GATHER_ND, x, selection.coordinates())


def _sliced(x: Tensor, entries: Sequence[Entry]) -> Tensor:
    operation, begin, end, strides = keys.slicing("StridedSlice", entries)
    return apply_here(operation, x, begin, end, strides)


def _lone_mask(x: Tensor, entries: Sequence[Entry]) -> Tensor | None:
    """The key's only entry, if that is a mask on a device."""
    mask = entries[0]
    if len(entries) > 1 or not isinstance(mask, Tensor) or not keys.is_mask(mask) or not mask.ndim:
        return None
    keys.check_mask(mask, x.shape, 0)
    return mask


def _gathered(selection: Selection, axis: int) -> Tensor:
    """Indexes one axis with an array and slices the others, starting with what discards more."""
    x, parts, indices = selection.x, selection.parts, as_tensor(selection.parts[axis])
    run = apply if indices.ndim else apply_here
    layout: list[Any] = selection.layout
    rest: list[Entry] = [parts[a] if type(a) is int else a for a in layout]
    block_at = layout.index(...)
    if all(entry is ... or keys.is_whole(entry) for entry in rest):
        return run(_GATHER, x, indices, scalar(axis, int64))
    if _gathers_less(selection, axis, indices):
        rest[block_at : block_at + 1] = [ALL] * indices.ndim
        return _sliced(run(_GATHER, x, indices, scalar(axis, int64)), rest)
    rest[block_at] = ALL
    return run(_GATHER, _sliced(x, rest), indices, scalar(block_at, int64))


def _gathers_less(selection: Selection, axis: int, indices: Tensor) -> bool:
    """Whether the array keeps a smaller share of the tensor than the slices do."""
    sizes: tuple[Any, ...] = selection.shape
    picks: tuple[Any, ...] = indices._static_shape
    if None in sizes + picks or 0 in sizes:
        return indices.ndim == 0
    share = 1.0
    for part, size in zip(selection.parts, sizes, strict=True):
        if isinstance(part, slice) and part.step != 0:
            bounds = part.start, part.stop, part.step
            if all(bound is None or type(bound) is int for bound in bounds):
                share *= len(range(size)[part]) / size
    return bool(math.prod(picks) / sizes[axis] < share)


def setitem(x: Tensor, key: Any, value: Any) -> None:
    """Does `x[key] = value`, by NumPy's rules; of repeated indices the last wins.

    Only the object `x` changes. Its memory is overwritten if nothing else holds it.
    """
    value = as_tensor(value, x.dtype)
    plan = plan_of(key)
    if plan is not None:
        operation, begin, end, strides = plan.writing or plan.prepare_writing()
        apply_in_place(operation, x, begin, end, strides, value)
        return
    entries, basic = keys.entries_of(key)
    if basic:
        operation, begin, end, strides = keys.slicing("TensorStridedSliceUpdate", entries)
        apply_in_place(operation, x, begin, end, strides, value)
    elif (mask := _lone_mask(x, entries)) is None:
        _scatter(x, Selection(x, entries).coordinates(), value)
    elif value.ndim == 0 and mask.shape == x.shape:
        overwrite(x, apply(_SELECT, mask, value, x, device=home(x)))
    else:
        _scatter(x, apply(_WHERE, mask), value)


def add_at(x: Tensor, key: Any, value: Any) -> None:
    """Does `x[key] += value`, but adds once for each time that an index is repeated."""
    entries, _ = keys.entries_of(key)
    if not any(isinstance(entry, int | np.ndarray | Tensor) for entry in entries):
        x[key] += value
        return
    _scatter(x, Selection(x, entries).coordinates(), as_tensor(value, x.dtype), _SCATTER_ADD)


def _scatter(x: Tensor, coordinates: Tensor, value: Tensor, operation: Op = _SCATTER) -> None:
    *outer, depth = coordinates._static_shape
    shape = (*outer, *x._static_shape[depth:])
    if value.ndim > len(shape):
        extra = value.ndim - len(shape)
        if any(size not in (1, None) for size in value._static_shape[:extra]):
            raise InvalidArgumentError(f"cannot broadcast shape {value.shape} to {shape}")
        value = squeeze(value, tuple(range(extra)))
    if value._static_shape != shape or None in shape:
        sizes = sizes_of(coordinates)[:-1] + sizes_of(x)[depth:]
        value = apply(_BROADCAST_TO, value, vector(sizes), device=home(x))
    apply_in_place(operation, x, coordinates, value)


def _integer_indices(indices: TensorLike, axis: int, x: Tensor) -> Tensor:
    if isinstance(indices, Tensor) and indices.dtype == int64:
        return indices
    array: Array = keys.as_array(indices)
    if array.dtype.kind not in "iu":
        raise DTypeError(f"indices must be integers, not {array.dtype}")
    size = x.shape[axis] if isinstance(array, np.ndarray) else None
    return as_tensor(keys.checked(array, axis, size))


def take(x: TensorLike, indices: TensorLike, /, *, axis: int | None = None) -> Tensor:
    """Picks slices along an axis, or elements of the flattened `x` if `axis` is None."""
    x = as_tensor(x)
    if axis is None and x.ndim != 1:
        x = reshape(x, (-1,))
    axis = 0 if axis is None else one_axis(axis, x.ndim)
    return apply(_GATHER, x, _integer_indices(indices, axis, x), scalar(axis, int64))


def take_along_axis(x: TensorLike, indices: TensorLike, /, *, axis: int = -1) -> Tensor:
    """Picks from each line along `axis` by that line's indices, such as `argsort` gives."""
    x = as_tensor(x)
    if axis is None:  # NumPy's habit
        x, axis = reshape(x, (-1,)), 0
    axis = one_axis(axis, x.ndim)
    picks = _integer_indices(indices, axis, x)
    if picks.ndim != x.ndim:
        raise InvalidArgumentError(f"the indices have rank {picks.ndim} but x has rank {x.ndim}")
    lines = x._static_shape[:-1]
    if axis == x.ndim - 1 and lines == picks._static_shape[:-1] and None not in lines:
        return apply(op("GatherV2", batch_dims=axis), x, picks, scalar(axis, int64))
    grid = (
        picks if i == axis else reshape(positions(size, home(x)), (-1, *[1] * (x.ndim - 1 - i)))
        for i, size in enumerate(sizes_of(x))
    )
    return getitem(x, tuple(grid))
