"""NumPy's functions that remove, insert and overwrite elements."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .. import _namespace as tw
from .._array import keys
from .._core.picking import store_where
from .._core.sizes import home, known_size, mesh_of, one_axis, positions
from .._core.tensor import Tensor, known_shape
from .._ufuncs.outputs import check_cast
from ..errors import InvalidArgumentError, OutOfRangeError
from .arrays import resize
from .operands import along, array, at_least, beside, flat, require, with_axis
from .selecting import coordinates_of, positions_of, within
from .table import UnsupportedError, implements


def _places(obj: Any, size: int) -> Any:
    """Reads a slice, integers or a mask, and leaves them where they are."""
    places = np.arange(*obj.indices(size)) if isinstance(obj, slice) else keys.as_array(obj)
    if places.dtype.kind not in "biu":
        raise OutOfRangeError(f"indices must be integers or a mask, not {places.dtype}")
    return places


@implements(np.delete)
def _delete(arr: Any, obj: Any, axis: Any = None) -> Tensor:
    x, axis = with_axis(beside(array(arr), obj), axis)
    size = known_size(x, axis)
    places = _places(obj, size)
    if keys.is_mask(places):
        if places.shape != (size,):
            raise InvalidArgumentError(f"a mask of shape {places.shape} does not match size {size}")
        return tw.take(x, (~places).nonzero()[0], axis=axis)
    if isinstance(places, Tensor):
        kept = tw.broadcast_to(tw.any(places) | True, (size,)).copy()  # where the places are
        kept[places] = False
        return tw.take(x, tw.nonzero(kept)[0], axis=axis)
    gone = np.unique(keys.checked(places, axis, size))
    if gone.size and gone[-1] - gone[0] == gone.size - 1:
        sides = slice(gone[0]), slice(gone[-1] + 1, None)
        return tw.concat([x[along(axis, side)] for side in sides], axis=axis)
    # Only what is deleted travels, and the result's size is known at once.
    left = positions(size - gone.size, home(x))
    skipped = tw.searchsorted(gone - np.arange(gone.size), left, side="right")
    return tw.take(x, left + skipped, axis=axis)


@implements(np.insert)
def _insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Tensor:
    x, axis = with_axis(beside(array(arr), obj, values), axis)
    shape, new = known_shape(x), array(values, x.dtype)
    size = shape[axis]
    places = _places(obj, size)
    if places.ndim > 1 or (keys.is_mask(places) and places.ndim == 0):
        raise InvalidArgumentError(f"cannot insert at {places.dtype} of shape {places.shape}")
    places = places.nonzero()[0] if keys.is_mask(places) else positions_of(places)
    require(abs(places) <= size, f"an index is out of range for size {size}", OutOfRangeError)
    places = np.where(places < 0, places + size, places)
    count = known_shape(array(places))[0] if places.ndim else 1
    if count == 1:  # all of the values go in at this one place
        new = at_least(x.ndim, new)
        new = new if places.ndim else tw.moveaxis(new, 0, axis)
        count = known_shape(new)[axis]
        places = np.broadcast_to(places.reshape(1), (count,))
    if mesh := mesh_of(x):
        new = tw.asarray(new, device=mesh)
    new = _spread(new, (*shape[:axis], count, *shape[axis + 1 :]))
    if isinstance(places, np.ndarray) and count and (places == places[0]).all():
        before, after = (
            x[along(axis, side)] for side in (slice(places[0]), slice(places[0], None))
        )
        return tw.concat([before, new, after], axis=axis)
    # Each new slice sorts just before the old one whose place it takes.
    ranks = tw.concat([2 * positions(size, home(x)) + 1, array(2 * places)])
    return tw.take(tw.concat([x, new], axis=axis), tw.argsort(ranks), axis=axis)


def _spread(values: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Broadcasts as an assignment does, which also drops leading axes of size 1."""
    return tw.broadcast_to(tw.squeeze(values, tuple(range(values.ndim - len(shape)))), shape)


def _target(a: Any) -> Tensor:
    """Returns the tensor to write into. NumPy writes into its own arrays."""
    if not isinstance(a, Tensor):
        raise UnsupportedError
    return a


@implements(np.put)
def _put(a: Any, ind: Any, v: Any, mode: Any = "raise") -> None:
    x, places = _target(a), positions_of(ind).reshape(-1)
    shape, values = known_shape(x), flat(array(v, x.dtype))
    if places.shape == (0,):
        return
    if 0 in shape:
        raise OutOfRangeError("cannot put elements into an empty tensor")
    if values.shape == (0,):
        return
    if mode != "raise":
        places = within(places, math.prod(shape), mode)
    if values.shape not in ((1,), places.shape):
        values = resize(values, known_shape(array(places)))
    _write_flat(x, places, values)


def _write_flat(x: Tensor, places: Any, values: Any) -> None:
    if x.ndim:
        x[coordinates_of(places, known_shape(x))] = values
    else:
        line = flat(x).copy()
        line[places] = values
        x[...] = line[0]


def _mask_for(x: Tensor, mask: Any) -> Tensor:
    """Returns a mask that has as many elements as `x`, in the shape of `x`."""
    given, shape = array(mask, tw.bool), known_shape(x)
    if given.size != x.size:
        raise InvalidArgumentError(f"a mask of shape {given.shape} does not match shape {shape}")
    return tw.reshape(given, shape)


def _values_for(x: Tensor, values: Any) -> Tensor:
    """Returns values as a vector of the dtype of `x`, to which an array's must cast safely."""
    if isinstance(values, Tensor | np.ndarray) and values.ndim:
        check_cast(values.dtype, x.dtype, "safe")
    return flat(array(values, x.dtype))


@implements(np.putmask)
def _putmask(a: Any, mask: Any, values: Any) -> None:
    x = _target(a)
    chosen, new = _mask_for(x, mask), _values_for(x, values)
    if new.size != 0:
        store_where(x, chosen, new[0] if new.size == 1 else resize(new, x.shape))


@implements(np.place)
def _place(arr: Any, mask: Any, vals: Any) -> None:
    x = _target(arr)
    chosen, new = _mask_for(x, mask), _values_for(x, vals)
    (count,) = known_shape(new)
    if count == 0:
        require(~chosen, "place has no values for the elements that the mask chooses")
        return
    if count == 1:
        store_where(x, chosen, new[0])
        return
    turns = (tw.cumulative_sum(flat(chosen)) - 1) % count
    store_where(x, chosen, tw.reshape(new[turns], x.shape))


@implements(np.put_along_axis)
def _put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    x, picks = _target(arr), keys.as_array(indices)
    if picks.dtype.kind not in "iu":
        raise OutOfRangeError(f"indices must be integers, not {picks.dtype}")
    ndim = 1 if axis is None else x.ndim
    if picks.ndim != ndim:
        raise InvalidArgumentError(f"the indices have rank {picks.ndim}, but must have {ndim}")
    if axis is None:
        _write_flat(x, positions_of(picks), values)
        return
    axis = one_axis(axis, ndim)
    grid = (
        picks if i == axis else positions(size, home(x))[(..., *[None] * (ndim - 1 - i))]
        for i, size in enumerate(known_shape(x))
    )
    x[tuple(grid)] = values


@implements(np.fill_diagonal)
def _fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    x = _target(a)
    shape = known_shape(x)
    if x.ndim < 2 or (x.ndim > 2 and len(set(shape)) > 1):
        raise InvalidArgumentError(f"fill_diagonal takes a matrix or a cube, not shape {shape}")
    side = shape[-1]
    end = math.prod(shape) if wrap else min(math.prod(shape), side**x.ndim)
    step = sum(side**power for power in range(x.ndim))
    _put(x, tw.arange(0, end, step, device=home(x)), val)
