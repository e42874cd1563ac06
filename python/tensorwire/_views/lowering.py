"""The ops that read and write a window.

Slices and transposes serve wherever they can, since the optimiser and stock workers know them.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

from .._core.convert import as_tensor, ints, scalar
from .._core.dispatch import Op, apply_here, apply_in_place, op
from .._core.dtypes import int64
from .._core.layouts import Layout, dense_strides, may_overlap, offset_of
from .._core.op import BROADCAST_TO, RESHAPE
from .._core.parts import GATHER, Part, overwrite
from .._core.slicing import slice_part, slicing
from .._core.tensor import Tensor

Shape = tuple[int, ...]
#: An op, and its inputs after the first.
Step = tuple[Op, tuple[Tensor, ...]]

_COORDINATES = op("TwWindowCoordinates")
_SCATTER = op("TwWindowScatter")
_TRANSPOSE = op("Transpose")


def read(source: Tensor, layout: Layout) -> Tensor:
    """Returns a window's elements, which may be `source` itself."""
    steps = _reading(source._static_shape, offset_of(layout), layout.shape, layout.strides)
    for operation, inputs in steps:
        source = apply_here(operation, source, *inputs)
    return source


def read_element(source: Tensor, offset: int) -> Tensor:
    """Returns one element of a plain tensor. The bridge calls this for an index of integers."""
    return apply_here(GATHER, source, _position(source._known_shape, offset))


@functools.lru_cache(maxsize=4096)
def _position(frame: Shape, offset: int) -> Tensor:
    return ints([offset // step % n for step, n in zip(dense_strides(frame), frame, strict=True)])


def write(source: Tensor, offset: int, shape: Shape, strides: Shape, value: Any) -> bool:
    """Stores a value in a usual window of a plain tensor, and returns whether it was one.

    The bridge calls this for a basic index.
    """
    frame = source._known_shape
    alike = type(value) is Tensor and value is not source and value._known_shape == shape == frame
    if alike and value.dtype is source.dtype and not offset and strides == dense_strides(frame):
        overwrite(source, value)
        return True
    target = None if shape == frame else _part(frame, offset, shape, strides)
    if target is not None:
        apply_in_place(target.write, source, *target.indices, as_tensor(value, source.dtype))
    return target is not None


def part(source: Tensor, layout: Layout) -> Part | None:
    """Returns a window as a part of its source, or None if it may pick an element twice."""
    return _part(source._static_shape, offset_of(layout), layout.shape, layout.strides)


def coordinates(source: Tensor, layout: Layout, picks: Tensor) -> Tensor:
    """Turns coordinates in a window into those of each picked element in its source."""
    window = _window(offset_of(layout), layout.shape, layout.strides)
    return apply_here(_COORDINATES, picks, *window, ints(source._static_shape))


def _window(offset: int, shape: Shape, strides: Shape) -> tuple[Tensor, ...]:
    return scalar(offset, int64), ints(shape), ints(strides)


@functools.lru_cache(maxsize=4096)
def _part(frame: Shape, offset: int, shape: Shape, strides: Shape) -> Part | None:
    if may_overlap(shape, strides):
        return None
    found = _sliced_axes(frame, offset, shape, strides)
    if found is None or found[1] != sorted(found[1]):
        return Part(op("TwWindowGather", overlaps=False), _SCATTER, _window(offset, shape, strides))
    return slice_part(_with_new_axes(found[0], shape))


@functools.lru_cache(maxsize=4096)
def _reading(frame: Shape, offset: int, shape: Shape, strides: Shape) -> Sequence[Step]:
    single = tuple(1 if n and not stride else n for n, stride in zip(shape, strides, strict=True))
    if single != shape and 0 not in shape:
        first = next((axis for axis, n in enumerate(single) if n != 1), len(single))
        once = _reading(frame, offset, single[first:], strides[first:])
        return [*once, (BROADCAST_TO, (ints(shape),))]
    moving = [(n, stride) for n, stride in zip(shape, strides, strict=True) if n != 1]
    sizes = tuple(n for n, _ in moving)
    whole = math.prod(shape) == math.prod(frame)
    if whole and (0 in shape or tuple(stride for _, stride in moving) == dense_strides(sizes)):
        return _reshaping(frame, shape)
    for own in frame, _frame_for(math.prod(frame), [stride for _, stride in moving]):
        if (found := _sliced_axes(own, offset, shape, strides)) is not None:
            return [*_reshaping(frame, own), *_picking(own, *found, shape)]
    gather = op("TwWindowGather", overlaps=may_overlap(shape, strides))
    return [(gather, _window(offset, shape, strides))]


def _reshaping(old: Shape, new: Shape) -> list[Step]:
    return [] if old == new else [(RESHAPE, (ints(new),))]


def _picking(frame: Shape, entries: list[Any], order: list[int], shape: Shape) -> list[Step]:
    depth = len(frame) - len(shape)
    if order == sorted(order):
        rows = depth > 0 and shape == frame[depth:]
        if rows and entries[depth:] == [slice(0, n, 1) for n in shape]:
            return [(GATHER, (ints(entries[:depth]),))]
        operation, *index = slicing("StridedSlice", _with_new_axes(entries, shape))
        return [(operation, tuple(index))]
    steps: list[Step] = []
    if any(entry != slice(0, n, 1) for entry, n in zip(entries, frame, strict=True)):
        operation, *index = slicing("StridedSlice", entries)
        steps.append((operation, tuple(index)))
    steps.append((_TRANSPOSE, (ints([sorted(order).index(axis) for axis in order]),)))
    return steps + _reshaping(tuple(n for n in shape if n != 1), shape)


def _frame_for(size: int, strides: Sequence[int]) -> Shape:
    """Returns a shape of so many elements that has an axis for each stride, as far as one can."""
    frame = []
    for stride in sorted(map(abs, strides), reverse=True):
        if 1 < stride < size and size % stride == 0:
            frame.append(size // stride)
            size = stride
    return (*frame, size)


def _sliced_axes(
    frame: Shape, offset: int, shape: Shape, strides: Shape
) -> tuple[list[Any], list[int]] | None:
    """Describes a window as a slice of `frame`, if it is one, whose axes may then be reordered.

    It gives an int or a slice for each axis of the frame, and the frame's axis for each of the
    window's that is longer than 1.
    """
    if 0 in shape:
        return None
    steps, order = dense_strides(frame), []
    entries: list[Any] = [offset // step % n for step, n in zip(steps, frame, strict=True)]
    for count, stride in zip(shape, strides, strict=True):
        if count == 1:
            continue
        axis = next((a for a, step in enumerate(steps) if step <= abs(stride)), None)
        if axis is None or axis in order or stride % steps[axis]:
            return None
        start, step = entries[axis], stride // steps[axis]
        last = start + (count - 1) * step
        if not 0 <= last < frame[axis]:
            return None
        entries[axis] = slice(start, last + 1 if step > 0 else last - 1 if last else None, step)
        order.append(axis)
    return entries, order


def _with_new_axes(entries: list[Any], shape: Shape) -> list[Any]:
    """Makes the entries give `shape`, whose other sizes than 1 they give in order."""
    spread: list[Any] = []
    sizes = list(reversed(shape))
    for entry in entries:
        if isinstance(entry, slice):
            while sizes.pop() == 1:
                spread.append(None)
        elif sizes and sizes[-1] == 1:
            sizes.pop()
            entry = slice(entry, entry + 1)
        spread.append(entry)
    return spread + [None] * len(sizes)
