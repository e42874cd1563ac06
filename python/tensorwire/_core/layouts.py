"""Where the elements of a view lie among those of its source.

A layout is a NumPy array whose elements take no bytes, so that its strides and its address count
elements and nothing is ever read from it. NumPy's own functions work out each view of a view.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .._bridge import offset_of as offset_of

Layout: TypeAlias = "np.ndarray[Any, Any]"
#: Axes from slowest to fastest, or None for row-major order.
Order: TypeAlias = tuple[int, ...] | None

#: Offsets count from here.
ORIGIN = np.empty(1, "V0")


@functools.lru_cache(maxsize=1024)
def dense_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Returns the strides of a row-major shape."""
    return tuple([math.prod(shape[axis + 1 :]) for axis in range(len(shape))])


@functools.lru_cache(maxsize=1024)
def dense(shape: tuple[int, ...]) -> Layout:
    """Returns the layout of a tensor that is no view. It is shared, so do not change it."""
    return as_strided(ORIGIN, shape, dense_strides(shape))


@functools.lru_cache(maxsize=1024)
def ordered(shape: tuple[int, ...], order: Order) -> Layout:
    """Is `dense` for axes in any order."""
    if order is None:
        return dense(shape)
    return dense(tuple([shape[axis] for axis in order])).transpose(np.argsort(order))


def order_of(array: np.ndarray[Any, Any]) -> Order:
    """Returns the order of an array or a layout, which is None if it is row-major but for gaps."""
    shape, strides = array.shape, array.strides
    order = sorted(range(array.ndim), key=lambda axis: -abs(strides[axis]))
    moving = [axis for axis in order if shape[axis] > 1]
    return None if 0 in shape or moving == sorted(moving) else tuple(order)


def through(window: Layout, source: Layout) -> Layout:
    """Returns where a window's elements lie, if those that it counts lie as `source` says."""
    if not window.size:
        return window

    def place(position: int) -> int:
        axes = zip(dense_strides(source.shape), source.shape, source.strides, strict=True)
        return sum(position // step % size * stride for step, size, stride in axes)

    start = offset_of(window)
    steps = zip(window.shape, window.strides, strict=True)
    strides = [place(start + step) - place(start) if size > 1 else step for size, step in steps]
    return at(offset_of(source) + place(start), window.shape, strides)


def at(offset: int, shape: Sequence[int], strides: Sequence[int]) -> Layout:
    """Returns the layout with these numbers."""
    return as_strided(ORIGIN, (2, *shape), (offset, *strides))[1, ...]


def runs(layout: Layout) -> list[tuple[int, int]]:
    """Returns the sizes and strides that are left once adjacent axes have merged where they can."""
    merged: list[tuple[int, int]] = []
    for size, stride in zip(layout.shape, layout.strides, strict=True):
        if size != 1 and merged and merged[-1][1] == size * stride:
            merged[-1] = merged[-1][0] * size, stride
        elif size != 1:
            merged.append((size, stride))
    return merged


def is_contiguous(layout: Layout) -> bool:
    """Whether the elements follow one another in row-major order."""
    return layout.size <= 1 or runs(layout) == [(layout.size, 1)]


def can_reshape(layout: Layout, shape: Sequence[int]) -> bool:
    """Whether a view can have the shape, in which one size may be -1, or it does not fit at all."""
    sizes = [size for size, _ in runs(layout)]
    if len(sizes) <= 1 or not layout.size or not (given := abs(math.prod(shape))):
        return True
    wanted = [layout.size // given if size < 0 else size for size in shape]
    if math.prod(wanted) != layout.size:
        return True
    bounds = set(itertools.accumulate(wanted, operator.mul))
    return bounds.issuperset(itertools.accumulate(sizes, operator.mul))


def reshaped(layout: Layout, shape: Sequence[int]) -> Layout:
    """Is `layout.reshape`, but raises where that would copy."""
    if not can_reshape(layout, shape):
        raise ValueError(f"no view of this has shape {shape}")
    return layout.reshape(shape)


def extent(offset: int, shape: Sequence[int], strides: Sequence[int]) -> range:
    """Returns the positions from the first that a view reaches to the last."""
    if 0 in shape:
        return range(0)
    reaches = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
    below, above = sum(min(r, 0) for r in reaches), sum(max(r, 0) for r in reaches)
    return range(offset + below, offset + above + 1)


def may_overlap(shape: Sequence[int], strides: Sequence[int]) -> bool:
    """Returns False only if a view picks no element twice."""
    reach = 0
    for stride, size in sorted(zip(map(abs, strides), shape, strict=True)):
        if size > 1 and stride <= reach:
            return 0 not in shape
        reach += max(size - 1, 0) * stride
    return False


def same(a: Layout, b: Layout) -> bool:
    """Whether two layouts are known to pick the same elements in the same order."""
    return a.shape == b.shape and a.strides == b.strides and offset_of(a) == offset_of(b)
