"""The standard's manipulation functions."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._bridge import any_turned, quick_layout, window
from .._core import layouts
from .._core.convert import TensorLike, as_tensor, cast, ints, promote, scalar
from .._core.dispatch import Op, apply, apply_here, op
from .._core.dtypes import int64, kind
from .._core.op import BROADCAST_TO, IDENTITY, RESHAPE
from .._core.sizes import (
    HUGE,
    distinct_axes,
    home,
    integer,
    integers,
    known_size,
    one_axis,
    shape_vector,
    size_tensor,
    sizes_of,
    vector,
)
from .._core.tensor import Tensor, known_shape
from .._values.packed import by_member
from .._views import Computed, reshapes_as_view, view, viewable
from .._views.kinds import Undecided
from .._views.ordering import laid_out, like
from ..errors import DTypeError, InvalidArgumentError

__all__ = [
    "broadcast_arrays",
    "broadcast_shapes",
    "broadcast_to",
    "concat",
    "expand_dims",
    "flip",
    "moveaxis",
    "permute_dims",
    "repeat",
    "reshape",
    "roll",
    "squeeze",
    "stack",
    "tile",
    "unstack",
]

_BROADCAST_ARGS = op("BroadcastArgs")
_CONCAT = op("ConcatV2")
_EXPAND_DIMS = op("ExpandDims")
_GATHER = op("GatherV2")
_REPEAT_INDICES = op("TwRepeatIndices")
_REVERSE = op("ReverseV2")
_ROLL = op("Roll")
_TILE = op("Tile")
_TRANSPOSE = op("Transpose")

#: The most tensors that we give to one op, or take from one.
_MOST_OPERANDS = 4096


def broadcast_shapes(*shapes: tuple[int | None, ...]) -> tuple[int | None, ...]:
    """Returns the shape that `shapes` broadcast to. `None` stands for an unknown size."""
    result: list[int | None] = []
    for shape in shapes:
        sizes = shape if isinstance(shape, Sequence) else integers(shape, "a size")
        result[:0] = [1] * (len(sizes) - len(result))
        for axis, given in enumerate(sizes, len(result) - len(sizes)):
            size, so_far = None if given is None else integer(given, "a size"), result[axis]
            if size is not None and size < 0:
                raise InvalidArgumentError(f"shape {shape} has a negative size")
            if size != 1 and so_far in (1, None):
                result[axis] = size
            elif size not in (1, None, so_far):
                raise InvalidArgumentError(f"shapes {', '.join(map(str, shapes))} do not broadcast")
    return tuple(result)


def common_shape(tensors: Sequence[Tensor]) -> Tensor:
    """The shape that `tensors` broadcast to, as an int64 vector."""
    shape: tuple[Any, ...] = broadcast_shapes(*(x._static_shape for x in tensors))
    if None not in shape:
        return ints(shape)
    return functools.reduce(functools.partial(apply, _BROADCAST_ARGS), map(shape_vector, tensors))


def broadcast_arrays(*arrays: TensorLike) -> tuple[Tensor, ...]:
    """Broadcasts the arrays against each other. Those that change become read-only views."""
    tensors = [viewable(x) for x in arrays]
    shape: Any = broadcast_shapes(*(x._static_shape for x in tensors))
    if None in shape or len({x._packed for x in tensors}) > 1:
        return _broadcast_by_ops(*tensors)
    return tuple(x if x._static_shape == shape else broadcast_to(x, shape) for x in tensors)


@by_member
def _broadcast_by_ops(*tensors: Tensor) -> tuple[Tensor, ...]:
    shape = common_shape(tensors)
    return tuple(Computed(x, _with(BROADCAST_TO, shape), readonly=True) for x in tensors)


def broadcast_to(x: TensorLike, /, shape: tuple[int, ...]) -> Tensor:
    """Returns a read-only view of `x` in `shape`. An op on it needs its full size in memory."""
    sizes = integers(shape, "a size")
    return view(
        viewable(x),
        lambda layout: np.broadcast_to(layout, sizes),
        lambda source: apply_here(BROADCAST_TO, source, ints(sizes)),
        readonly=True,
    )


def _with(operation: Op, *others: Tensor) -> Callable[[Tensor], Tensor]:
    return lambda x: apply_here(operation, x, *others)


def _operands(arrays: Sequence[TensorLike], function: str) -> tuple[Tensor, ...]:
    tensors = [as_tensor(x) for x in arrays]
    if not tensors:
        raise InvalidArgumentError(f"{function} needs at least one array")
    return promote(*tensors)


def _groups(tensors: Sequence[Tensor]) -> list[Sequence[Tensor]]:
    return [tensors[i : i + _MOST_OPERANDS] for i in range(0, len(tensors), _MOST_OPERANDS)]


def concat(arrays: Sequence[TensorLike], /, *, axis: int | None = 0) -> Tensor:
    """Joins arrays along an existing axis, or flattened if `axis` is None."""
    tensors = _operands(arrays, "concat")
    if axis is None:
        tensors, axis = tuple(reshape(x, (-1,)) for x in tensors), 0
    if tensors[0].ndim == 0:
        raise InvalidArgumentError("cannot concatenate 0-d arrays; use stack, or axis=None")
    along = scalar(one_axis(axis, tensors[0].ndim), int64)
    if len(tensors) > _MOST_OPERANDS:
        return concat([concat(group, axis=axis) for group in _groups(tensors)], axis=axis)
    joined = apply(_CONCAT, *tensors, along) if len(tensors) > 1 else apply(IDENTITY, *tensors)
    return _joined_like(np.concatenate, joined, tensors, axis)


def _joined_like(join: Any, joined: Tensor, tensors: Sequence[Tensor], axis: int) -> Tensor:
    # Unlike a ufunc, NumPy's joins take a broadcast axis for the fastest.
    if tensors[0].ndim > 1 and (tensors[0]._source is not None or any_turned(*tensors)):
        laid_out(joined, _join, tensors, join, operator.index(axis))
    return joined


def _join(*args: Any) -> Any:
    *arrays, join, axis = args
    return join(arrays, axis)


def stack(arrays: Sequence[TensorLike], /, *, axis: int = 0) -> Tensor:
    """Joins arrays of one shape along a new axis."""
    tensors = _operands(arrays, "stack")
    if len(tensors) > _MOST_OPERANDS:
        return concat([stack(group, axis=axis) for group in _groups(tensors)], axis=axis)
    stacked = apply(op("Pack", axis=one_axis(axis, tensors[0].ndim + 1)), *tensors)
    return _joined_like(np.stack, stacked, tensors, axis)


def unstack(x: TensorLike, /, *, axis: int = 0) -> tuple[Tensor, ...]:
    """Splits `x` into views of its slices along an axis."""
    x = viewable(x)
    axis = one_axis(axis, x.ndim)
    return tuple(x[(*[slice(None)] * axis, i)] for i in range(known_size(x, axis)))


def expand_dims(x: TensorLike, /, axis: int | tuple[int, ...] = 0) -> Tensor:
    """Returns a view with axes of size 1 at the given positions of the result."""
    x, given = viewable(x), integers(axis, "an axis")
    rank = x.ndim + len(given)
    axes = distinct_axes(given, rank)
    key = (*[None if i in axes else slice(None) for i in range(rank)], ...)

    def expanded(source: Tensor) -> Tensor:
        for position in sorted(axes):
            source = apply_here(_EXPAND_DIMS, source, scalar(position, int64))
        return source._value()

    return view(x, lambda layout: layout[key], expanded, contiguous=True)


def squeeze(x: TensorLike, /, axis: int | tuple[int, ...]) -> Tensor:
    """Returns a view without the given axes, which must have size 1."""
    if isinstance(x, Tensor) and x._is_scalar and axis in (None, ()):
        return apply(IDENTITY, x)
    x = viewable(x)
    if axis is None:  # NumPy's habit: every axis of size 1
        axis = tuple(i for i, size in enumerate(known_shape(x)) if size == 1)
    axes = distinct_axes(axis, x.ndim)
    return view(
        x,
        lambda layout: layout.squeeze(axes),
        lambda source: apply_here(op("Squeeze", squeeze_dims=axes) if axes else IDENTITY, source),
        contiguous=True,
    )


def flip(x: TensorLike, /, *, axis: int | tuple[int, ...] | None = None) -> Tensor:
    """Returns a view with the elements in reverse order along the given axes, by default all."""
    x = viewable(x)
    axes = tuple(range(x.ndim)) if axis is None else distinct_axes(axis, x.ndim)
    if not x.ndim:
        return x[()]
    key = tuple(slice(None, None, -1 if i in axes else 1) for i in range(x.ndim))
    return view(x, lambda layout: layout[key], lambda s: apply_here(_REVERSE, s, ints(axes)))


def permute_dims(x: TensorLike, /, axes: tuple[int, ...]) -> Tensor:
    """Returns a view whose axis `i` is axis `axes[i]` of `x`."""
    if isinstance(x, Tensor) and x._is_scalar and axes == ():
        return apply(IDENTITY, x)
    x = viewable(x)
    order = distinct_axes(axes, x.ndim)
    return view(
        x,
        lambda layout: layout.transpose(order),
        lambda source: apply_here(_TRANSPOSE, source, ints(order)),
        contiguous=order == tuple(range(x.ndim)),
    )


def moveaxis(
    x: TensorLike, source: int | tuple[int, ...], destination: int | tuple[int, ...], /
) -> Tensor:
    """Returns a view with axes in new positions; the others keep their order."""
    x = viewable(x)
    sources, destinations = distinct_axes(source, x.ndim), distinct_axes(destination, x.ndim)
    if len(sources) != len(destinations):
        raise InvalidArgumentError(f"cannot move axes {source} to positions {destination}")
    order = [axis for axis in range(x.ndim) if axis not in sources]
    for position, axis in sorted(zip(destinations, sources, strict=True)):
        order.insert(position, axis)
    return permute_dims(x, tuple(order))


def reshape(x: TensorLike, /, shape: tuple[int, ...], *, copy: bool | None = None) -> Tensor:
    """Gives the elements a new shape, in which one size may be -1.

    The result is a view wherever NumPy's is, unless `copy` is true. `copy=False` raises otherwise.
    """
    if type(x) is Tensor and not (copy or x._order) and (layout := quick_layout(x)) is not None:
        try:
            return window(x, layout.reshape(shape))
        except (TypeError, ValueError, OverflowError):
            pass  # and raise it in our words
    sizes = integers(shape, "a size")
    if isinstance(x, Tensor) and x._is_scalar and not sizes:
        return apply(IDENTITY, x)
    x = viewable(x)
    if not copy and getattr(x, "_sizes", ()) is None:  # even its rank is unknown
        return Computed(x, _with(RESHAPE, ints(sizes)), contiguous=True)
    as_view = not copy and reshapes_as_view(x, sizes)
    if as_view:
        return view(
            x,
            lambda layout: layouts.reshaped(layout, sizes),
            lambda source: apply_here(RESHAPE, source, ints(sizes)),
            contiguous=True,
        )
    if copy is False:
        raise InvalidArgumentError(f"cannot give this view shape {sizes} without a copy")
    if as_view is None:
        return Undecided(x, _with(RESHAPE, ints(sizes)))
    result = apply_here(RESHAPE, x, ints(sizes))
    result._zero_d = True
    return result


def repeat(x: TensorLike, repeats: int | TensorLike, /, *, axis: int | None = None) -> Tensor:
    """Repeats each slice along an axis, or each element of the flattened `x` if `axis` is None."""
    x = as_tensor(x)
    if axis is None:
        x, axis = reshape(x, (-1,)), 0
    axis = one_axis(axis, x.ndim)
    if type(repeats) is int and 0 <= repeats < HUGE:
        return _repeat_evenly(x, repeats, axis)
    counts = repeats if isinstance(repeats, Tensor) else np.asarray(repeats)
    if kind(counts.dtype) not in "iu" and counts.shape != (0,):
        raise DTypeError(f"repeats must be integers, not {counts.dtype}")
    if counts.ndim > 1:
        raise InvalidArgumentError(f"repeats must be a number or a vector, not {counts.shape}")
    size = x._static_shape[axis]
    if isinstance(counts, np.ndarray):
        if (counts < 0).any():
            raise InvalidArgumentError(f"cannot repeat an element {counts.min()} times")
        if counts.size == 1:
            return _repeat_evenly(x, integers(counts.item(), "repeats")[0], axis)
        if counts.size == size:  # worked out here, so that the result's size is known at once
            indices = as_tensor(np.repeat(np.arange(counts.size), counts.astype(int64)))
            return apply(_GATHER, x, indices, scalar(axis, int64))
    length = vector(sizes_of(x)[axis : axis + 1])
    each = apply(BROADCAST_TO, cast(as_tensor(counts), int64), length, device=home(x))
    return apply(_GATHER, x, apply(_REPEAT_INDICES, each), scalar(axis, int64))


def _repeat_evenly(x: Tensor, times: int, axis: int) -> Tensor:
    sizes = list(sizes_of(x))
    size = sizes[axis]
    multiples = tuple(times if i == axis + 1 else 1 for i in range(x.ndim + 1))
    copies = apply(_TILE, apply(_EXPAND_DIMS, x, scalar(axis + 1, int64)), ints(multiples))
    if isinstance(size, int):
        sizes[axis] = size * times
    elif all(isinstance(n, int) and n > 0 for i, n in enumerate(sizes) if i != axis):
        sizes[axis] = -1  # which keeps the other sizes known
    else:
        sizes[axis] = apply(op("Mul"), size, size_tensor(times))
    return apply(RESHAPE, copies, vector(sizes))


def roll(
    x: TensorLike, /, shift: int | tuple[int, ...], *, axis: int | tuple[int, ...] | None = None
) -> Tensor:
    """Shifts elements along axes, or along the flattened `x`; those pushed off come round again."""
    x, shifts = as_tensor(x), integers(shift, "a shift")
    if axis is None:
        flat = roll(reshape(x, (-1,)), sum(shifts), axis=0)
        return apply(RESHAPE, flat, shape_vector(x))
    axes = tuple(one_axis(each, x.ndim) for each in integers(axis, "an axis"))
    if len(shifts) == 1:
        shifts *= len(axes)
    elif len(axes) == 1:
        axes *= len(shifts)
    return like(apply(_ROLL, x, ints(shifts), ints(axes)), x)


def tile(x: TensorLike, repetitions: tuple[int, ...], /) -> Tensor:
    """Repeats the whole of `x` along each axis."""
    x, times = as_tensor(x), integers(repetitions, "a number of repetitions")
    if len(times) > x.ndim:
        x = expand_dims(x, tuple(range(len(times) - x.ndim)))
    return apply(_TILE, x, ints((1,) * (x.ndim - len(times)) + times))
