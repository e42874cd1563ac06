"""Encodes a basic index as TensorFlow's slicing ops take it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from ..errors import OutOfRangeError
from .convert import cast, ints, scalar
from .dispatch import Op, apply, op
from .dtypes import int64, uint64
from .parts import Part
from .sizes import HUGE, Size, integer, vector
from .tensor import Tensor


@functools.cache
def _slicing_op(name: str, begin: int, end: int, ellipsis: int, new: int, shrink: int) -> Op:
    return op(
        name,
        begin_mask=begin,
        end_mask=end,
        ellipsis_mask=ellipsis,
        new_axis_mask=new,
        shrink_axis_mask=shrink,
    )


def bound(value: Any) -> Size:
    """Reads a bound of a slice, which may be a scalar on a device."""
    if isinstance(value, Tensor) and value.ndim == 0 and value.dtype.kind in "iu":
        if value.dtype == uint64:  # or else a huge one would become a negative one
            value = apply(op("Minimum"), value, scalar(HUGE, uint64))
        return cast(value, int64)
    return min(max(integer(value, "a slice's bound"), -HUGE), HUGE)


def slicing(name: str, entries: Sequence[Any]) -> tuple[Op, Tensor, Tensor, Tensor]:
    """Encodes basic entries as the op `name` and its inputs begin, end and strides."""
    if len(entries) > 63:
        raise OutOfRangeError(f"an index of {len(entries)} entries is too long")
    count = len(entries) or 1
    begin: list[Any] = [0] * count
    end: list[Any] = [0] * count
    steps: list[Any] = [1] * count
    encode: Callable[[list[Any]], Tensor] = ints
    no_begin = no_end = ellipsis = new = shrink = 0
    for i, entry in enumerate(entries or [...]):
        if type(entry) is slice:
            no_begin |= (entry.start is None) << i
            no_end |= (entry.stop is None) << i
            for bounds, value in (begin, entry.start), (end, entry.stop), (steps, entry.step):
                if type(value) is int and -HUGE < value < HUGE:
                    bounds[i] = value
                elif value is not None:
                    bounds[i], encode = bound(value), vector
        elif type(entry) is int:
            if not -HUGE < entry < HUGE:
                raise OutOfRangeError(f"index {entry} is out of range")
            begin[i] = entry
            shrink |= 1 << i
        elif entry is None:
            new |= 1 << i
        else:
            ellipsis |= 1 << i
    operation = _slicing_op(name, no_begin, no_end, ellipsis, new, shrink)
    return operation, encode(begin), encode(end), encode(steps)


def slice_part(entries: Sequence[Any]) -> Part:
    """Returns what basic entries pick, as a part to read or write."""
    reading, *index = slicing("StridedSlice", entries)
    return Part(reading, op("TensorStridedSliceUpdate", **reading.attrs), tuple(index))
