"""Sizes and axes: checking those that users give, and computing with those not yet known.

In a trace, in a packed value or after an op such as `nonzero`, a size may be known only to the
device. Such a size is an int64 scalar tensor, so that nobody has to wait for it.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from ..errors import DTypeError, InvalidArgumentError, _AxisError
from .convert import ints, scalar
from .device import Device, DeviceLike
from .dispatch import apply, apply_here, op
from .dtypes import int64
from .mesh import Mesh
from .tensor import Tensor, known_shape

Size: TypeAlias = int | Tensor

#: Above any size that a tensor can have, and safely within int64.
HUGE = 1 << 62

_SHAPE = op("Shape", out_type=int64)
_PACK = op("Pack", axis=0)
_PICK = op("GatherV2")
_RANGE = op("Range")


def integer(value: Any, what: str) -> int:
    """Returns `value` as an int, or raises an error that says `what` it was meant to be."""
    try:
        return operator.index(value)
    except TypeError:
        if isinstance(value, Tensor):
            raise
        raise DTypeError(f"{what} must be an integer, not {type(value).__name__}") from None


def count_option(name: str, value: int, most: int) -> int:
    """Returns an option that is a number of things, from 1 to `most`, or raises."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or not 0 < value <= most:
        raise InvalidArgumentError(f"{name} must be an int from 1 to {most}, not {value!r}")
    return operator.index(value)


def integers(values: Any, what: str) -> tuple[int, ...]:
    """Returns one integer, or a sequence of them, as a tuple of ints that fit in int64."""
    if type(values) is int:
        values = (values,)
    elif type(values) is not tuple:
        several = isinstance(values, Iterable) and getattr(values, "ndim", 1) > 0
        values = tuple(values) if several else (values,)
    for value in values:
        if type(value) is not int or not -HUGE < value < HUGE:
            break
    else:
        return values  # type: ignore[no-any-return]
    converted = tuple(integer(value, what) for value in values)
    if any(abs(value) >= HUGE for value in converted):
        raise InvalidArgumentError(f"{what} is too large: {converted}")
    return converted


def size_vector(shape: Any) -> Tensor:
    """Returns the shape that a user gave as an int64 vector."""
    if type(shape) is tuple:
        for size in shape:
            if type(size) is not int:
                break
        else:
            return _size_vector(shape)
    return _size_vector(integers(shape, "a size"))


@functools.lru_cache(maxsize=1024)
def _size_vector(shape: tuple[int, ...]) -> Tensor:
    return ints(integers(shape, "a size"))


def one_axis(axis: Any, ndim: int) -> int:
    """Counts an axis from the front."""
    index = axis if type(axis) is int else integer(axis, "an axis")
    if not -ndim <= index < ndim:
        raise _AxisError(f"axis {index} is out of range for rank {ndim}")
    return index % ndim


def distinct_axes(axes: Any, ndim: int) -> tuple[int, ...]:
    """Counts one axis or several from the front, and refuses repeats."""
    return _distinct_axes(integers(axes, "an axis"), ndim)


@functools.lru_cache(maxsize=1024)
def _distinct_axes(axes: tuple[int, ...], ndim: int) -> tuple[int, ...]:
    counted = tuple(one_axis(axis, ndim) for axis in axes)
    if len(set(counted)) < len(counted):
        raise InvalidArgumentError(f"an axis is repeated in {axes}")
    return counted


def home(x: Tensor) -> Device | None:
    """Where to make a helper for an op on `x`, or None to leave that to placement."""
    return x.device if type(x._root) is Tensor else None


def mesh_of(x: Tensor) -> Mesh | None:
    """The mesh that `x` is on, or in a trace will be on, if any."""
    device = None if x._packed else x.device
    return device if isinstance(device, Mesh) else None


def known_size(x: Tensor, axis: int) -> int:
    """Returns the size of one axis, or raises if a trace or a packed value does not know it."""
    size = x._static_shape[axis]
    if size is None:
        size = x.shape[axis]
    return known_shape(x)[axis] if size is None else size


def shape_vector(x: Tensor) -> Tensor:
    """The shape of `x` as an int64 vector."""
    shape: tuple[Any, ...] = x._static_shape
    return apply_here(_SHAPE, x) if None in shape else ints(shape)


def sizes_of(x: Tensor) -> tuple[Size, ...]:
    """The shape of `x`, with a tensor for each size that is not known yet."""
    shape: tuple[Any, ...] = x._static_shape
    if None not in shape:
        return shape
    whole, first = apply_here(_SHAPE, x), scalar(0, int64)
    return tuple(
        apply_here(_PICK, whole, scalar(axis, int64), first) if size is None else size
        for axis, size in enumerate(shape)
    )


def size_tensor(size: Size) -> Tensor:
    """A size as an int64 scalar."""
    return size if isinstance(size, Tensor) else scalar(size, int64)


def vector(sizes: Sequence[Size]) -> Tensor:
    """Sizes as an int64 vector."""
    known = tuple(size for size in sizes if isinstance(size, int))
    return ints(known) if len(known) == len(sizes) else apply(_PACK, *map(size_tensor, sizes))


def positions(size: Size, device: DeviceLike | None) -> Tensor:
    """The int64 vector of 0 to `size` - 1."""
    return apply(_RANGE, scalar(0, int64), size_tensor(size), scalar(1, int64), device=device)


def flat_positions(x: Tensor) -> Tensor:
    """The row-major position of each element, in the shape of `x` and beside it."""
    count = apply_here(op("Size", out_type=int64), x)
    numbers = apply(_RANGE, scalar(0, int64), count, scalar(1, int64), device=home(x))
    shaped = apply_here(op("Reshape"), numbers, apply_here(_SHAPE, x))
    return apply_here(op("EnsureShape", shape=x._static_shape), shaped)
