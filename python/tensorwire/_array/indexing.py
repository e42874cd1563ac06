"""Reading and writing parts of a tensor, and the standard's indexing functions."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._bridge import any_turned
from .._core.convert import TensorLike, as_tensor, ints, scalar
from .._core.device import CPU
from .._core.dispatch import Op, apply, apply_here, op
from .._core.dtypes import bool as bool_
from .._core.dtypes import int64
from .._core.layouts import Layout
from .._core.op import BROADCAST_TO, COPY, SCATTER, SELECT
from .._core.parts import GATHER, WHOLE, Part
from .._core.scope import current_scope
from .._core.sizes import HUGE, home, mesh_of, one_axis, positions, sizes_of, vector
from .._core.slicing import slice_part, slicing
from .._core.tensor import Tensor, known_shape
from .._core.updates import Augmented, is_augmenting, writing
from .._views import Computed, is_same_window, layout_of, ordering, shuffling, view, viewable
from ..errors import DTypeError, InvalidArgumentError
from . import keys
from .keys import ALL, Array, Entry, Selection
from .manipulation import reshape, squeeze

__all__ = ["take", "take_along_axis"]

_GATHER = op("GatherV2")
_MASK = op("TwMask")
_MASK_UPDATE = op("TwMaskUpdate")
_SCATTER_ADD = op("TensorScatterAdd")
_WHERE = op("Where")


def getitem(x: Tensor, key: Any) -> Tensor:
    """Returns `x[key]`, by NumPy's rules: a scalar, a view, or for index arrays a copy."""
    shared = type(x) is not Tensor and x._root._is_variable
    if shared and is_augmenting(sys._getframe(1)) and _gives_copy(x, key):
        return Augmented(x, x, key)  # type: ignore[return-value]
    if type(key) is Tensor and key.ndim:
        if key.dtype is int64 and x.ndim and not any_turned(x, key):
            return apply(_GATHER, x, key, scalar(0, int64))
        if key.dtype is bool_ and type(x) is Tensor and (key._known_shape or 0) == x._known_shape:
            return apply(_MASK, x, key)
    entries, basic = keys.entries_of(key)
    if _picks_element(x, entries):
        return _element(x, entries) if basic else _picked(x, entries)
    if not keys.gives_view(key):
        picked = _sliced(x, entries) if basic else _picked(x, entries)
        picked._zero_d = True
        if picked.ndim > 1:
            _lay_out_picked(picked, x, entries)
        return picked
    if x._copies_rows and shuffling.is_shuffled(x, sys._getframe().f_back):
        return _sliced(x, entries)
    x = viewable(x)
    return _window(x, entries) if basic and _is_windowed(x, entries) else _computed(x, entries)


def _gives_copy(x: Tensor, key: Any) -> bool:
    return not keys.gives_view(key) or _picks_element(x, keys.entries_of(key)[0])


def _lay_out_picked(picked: Tensor, x: Tensor, entries: Sequence[Entry]) -> None:
    """Gives it NumPy's order, in which the axes of the index arrays are the slowest."""
    arrays, key = [x], []
    for entry in entries:
        if isinstance(entry, Tensor | np.ndarray) and (entry.ndim or keys.is_mask(entry)):
            arrays.append(entry)  # type: ignore[arg-type]
            key.append("mask" if keys.is_mask(entry) else "indices")
        elif entry is None or entry is ...:
            key.append(entry)  # type: ignore[arg-type]
        else:
            key.append("slice" if type(entry) is slice else "position")
    ordering.laid_out(picked, _pick, arrays, *key)


def _pick(x: Any, *args: Any) -> Any:
    arrays = iter([each for each in args if isinstance(each, np.ndarray)])
    key: list[Any] = []
    for entry in args:
        if isinstance(entry, str) and entry in ("mask", "indices"):
            # Whatever a mask picks, it stands for one vector of indices along each of its axes.
            array = next(arrays)
            vectors: list[Any] = [np.zeros(2, int)] * array.ndim or [True]
            key += vectors if entry == "mask" else [array]
        elif not isinstance(entry, np.ndarray):
            key.append({"slice": ALL, "position": np.array(0)}.get(entry, entry))
    return x[tuple(key)]


def _picks_element(x: Tensor, entries: Sequence[Entry]) -> bool:
    return len(entries) == x.ndim and all(map(keys.is_position, entries))


def _element(x: Tensor, position: Sequence[Any]) -> Tensor:
    if x._source is not None and _is_windowed(x, position):
        return apply(COPY, _window(x, [*position, ...]))
    if not position or max(map(abs, position)) >= HUGE:
        return _sliced(x, position)
    return x._read_part(Part(GATHER, SCATTER, (ints(position),)))


def _is_windowed(x: Tensor, entries: Sequence[Entry]) -> bool:
    """Whether the client knows which elements basic entries pick."""
    return not any(map(keys.has_tensor_bound, entries)) and layout_of(x) is not None


def _window(x: Tensor, entries: Sequence[Entry]) -> Tensor:
    key = tuple(entries)
    return view(x, lambda layout: layout[key], lambda source: _sliced(source, entries))


def _computed(x: Tensor, entries: Sequence[Entry]) -> Tensor:
    """Returns the view that entries pick, of which some sizes or positions are on a device."""
    contiguous = keys.keeps_contiguous(entries)
    if not any(isinstance(entry, Tensor) for entry in entries):
        part = slice_part(entries)
        return Computed(
            x,
            lambda source: apply_here(part.read, source, *part.indices),
            part=lambda _, value: (part, value),
            key=entries,
            on_layout=functools.partial(_with_any_position, entries),
            contiguous=contiguous,
        )
    return Computed(
        x,
        lambda source: _picked(source, entries),
        part=lambda source, value: _scattering(source, _coordinates(source, entries), value),
        key=entries,
        on_layout=functools.partial(_with_any_position, entries),
        contiguous=contiguous,
    )


def _with_any_position(entries: Sequence[Entry], layout: Layout) -> Layout:
    """Returns a layout with the strides that the entries give, on which only the steps bear."""
    key: list[Any] = []
    for entry in entries:
        if type(entry) is slice:
            if isinstance(entry.step, Tensor) and current_scope().trace is not None:
                raise ValueError("the step is unknown")
            key.append(slice(None, None, entry.step))
        else:
            key.append(entry if entry is None or entry is ... else 0)
    return layout[(*key, ...) if ... not in key else tuple(key)]


def _coordinates(x: Tensor, entries: Sequence[Entry]) -> Tensor:
    return Selection(x, entries).coordinates()


def _picked(x: Tensor, entries: Sequence[Entry]) -> Tensor:
    """Returns what entries pick, of which some are arrays or tensors."""
    first = entries[0]
    if len(entries) == 1 and isinstance(first, Tensor) and first.dtype is int64 and x.ndim:
        return (apply if first.ndim else apply_here)(_GATHER, x, first, scalar(0, int64))
    if (mask := _lone_mask(x, entries)) is not None:
        return apply(_MASK, x, mask)
    selection = Selection(x, entries)
    arrays = [axis for axis, part in enumerate(selection.parts) if not isinstance(part, slice)]
    if len(arrays) == 1 and not selection.extras:
        return _gathered(selection, arrays[0])
    # Indexing with 0-d tensors is basic indexing, which stays on its input's device.
    run = apply if selection.block_rank() else apply_here
    return run(GATHER, x, selection.coordinates())


def _sliced(x: Tensor, entries: Sequence[Entry]) -> Tensor:
    operation, begin, end, strides = slicing("StridedSlice", entries)
    return apply_here(operation, x, begin, end, strides)


def _lone_mask(x: Tensor, entries: Sequence[Entry]) -> Tensor | None:
    """The key's first entry, if that is a mask on a device and any others take axes whole."""
    mask, *rest = entries
    if not isinstance(mask, Tensor) or not keys.is_mask(mask) or not mask.ndim:
        return None
    whole = all(map(keys.is_whole, rest)) and mask.ndim + len(rest) <= x.ndim
    if rest and not whole and not (len(rest) == 1 and rest[0] is ...):
        return None
    keys.check_mask(mask, x.shape, 0)
    return None if 0 in mask.shape else mask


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

    It costs what it writes, unless a copy still shares the memory.
    """
    if type(x) is Tensor or not x._root._is_variable:
        _store(x, key, value)
    elif type(value) is Augmented:
        value.store()
    elif _is_shown_by(x, key, value):
        _store(x, key, value)
    else:
        writing(x, [key, value], lambda: _store(x, key, value))


def _is_shown_by(x: Tensor, key: Any, value: Any) -> bool:
    """Whether a value is the view `x[key]`, so that storing it does nothing."""
    if getattr(value, "_source", None) is None or value._root is not x._root:
        return False
    entries, basic = keys.entries_of(key)
    if basic and _is_windowed(x, entries) and not _picks_element(x, entries):
        return is_same_window(_window(x, entries), value)
    return type(value) is Computed and value._source is x and keys.same(value._key, entries)


def _store(x: Tensor, key: Any, value: Any) -> None:
    value = as_tensor(value, x.dtype)
    entries, basic = keys.entries_of(key)
    if basic and _is_windowed(x, entries):
        target = _window(x, [*entries, ...] if _picks_element(x, entries) else entries)
        if not (target._writable and is_same_window(target, value)):  # as `x[key] += y` ends
            target._update(WHOLE, value)
    elif type(value) is Computed and value._source is x and keys.same(value._key, entries):
        value._check_writable()
    elif basic:
        x._update(slice_part(entries), value)
    elif (mask := _lone_mask(x, entries)) is None:
        x._update(*_scattering(x, _coordinates(x, entries), value))
    elif x._root._is_variable:
        x._update(*_scattering(x, apply(_WHERE, mask), value))
    elif value.ndim == 0 and mask.shape == x.shape and not mesh_of(x):  # quicker, but not in place
        x._update(WHOLE, apply(SELECT, mask, value, x, device=home(x)))
    else:
        x._update(Part(_MASK, _MASK_UPDATE, (mask,)), _as_rows(value, x, mask.ndim))


def _as_rows(value: Tensor, x: Tensor, depth: int) -> Tensor:
    """Broadcasts a value to one or more of the rows that the first axes of `x` list."""
    row = x._static_shape[depth:]
    value = _without_leading_ones(value, (None, *row))
    if value._static_shape[1:] == row and value.ndim > len(row) and None not in row:
        return value
    count = sizes_of(value)[0] if value.ndim > len(row) else 1
    sizes = vector((count, *(sizes_of(x)[depth:] if row else ())))
    return apply(BROADCAST_TO, value, sizes, device=home(x) if row else None)


def add_at(x: Tensor, key: Any, value: Any) -> None:
    """Does `x[key] += value`, but adds once for each time that an index is repeated."""
    entries, _ = keys.entries_of(key)
    if not any(isinstance(entry, int | np.ndarray | Tensor) for entry in entries):
        x[key] += value
        return
    value = as_tensor(value, x.dtype)
    x._update(*_scattering(x, _coordinates(x, entries), value, _SCATTER_ADD))


def scatter_at(x: Tensor, key: Any, value: Tensor, operation: Op) -> None:
    """Applies a scatter op to `x[key]`, for a value of the dtype of `x`."""
    x._update(*_scattering(x, _coordinates(x, keys.entries_of(key)[0]), value, operation))


def places_at(x: Tensor, key: Any) -> Tensor:
    """Returns the row-major position of each element of `x[key]`, whose indices are in range."""
    coordinates, shape = _coordinates(x, keys.entries_of(key)[0]), known_shape(x)
    depth: Any = coordinates._static_shape[-1]
    steps = np.array([math.prod(shape[axis + 1 :]) for axis in range(depth)], int64)
    starts = (coordinates % np.array(np.maximum(shape[:depth], 1), int64) * steps).sum(axis=-1)
    rest = shape[depth:]
    return starts[(..., *[None] * len(rest))] + reshape(positions(math.prod(rest), None), rest)


def _scattering(
    x: Tensor, coordinates: Tensor, value: Tensor, operation: Op = SCATTER
) -> tuple[Part, Tensor]:
    """Returns the part at the coordinates, and the value in its shape."""
    *outer, depth = coordinates._static_shape
    shape = (*outer, *x._static_shape[depth:])
    value = _without_leading_ones(value, shape)
    if value._static_shape != shape or None in shape:
        sizes = sizes_of(coordinates)[:-1] + sizes_of(x)[depth:]
        value = apply(BROADCAST_TO, value, vector(sizes), device=home(x))
    return Part(GATHER, operation, (coordinates,)), value


def _without_leading_ones(value: Tensor, shape: tuple[int | None, ...]) -> Tensor:
    """Drops the axes of a value that an assignment to that shape has no room for."""
    extra = value.ndim - len(shape)
    if extra <= 0:
        return value
    if any(size not in (1, None) for size in value._static_shape[:extra]):
        raise InvalidArgumentError(f"cannot broadcast shape {value.shape} to {shape}")
    return squeeze(value, tuple(range(extra)))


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


def run_members(starts: Any, lengths: Any, x: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the run and the position of each member of some runs of the rows of `x`.

    With the lengths in a NumPy array, the number of members is known at once.
    """
    device = None if home(x) == CPU else home(x)
    runs = apply(op("TwRepeatIndices"), as_tensor(lengths), device=device)
    if not isinstance(lengths, Tensor):
        runs = reshape(runs, (int(lengths.sum()),))
    offsets = take(starts + lengths - lengths.cumsum(), runs)
    return runs, positions(sizes_of(runs)[0], home(runs)) + offsets
