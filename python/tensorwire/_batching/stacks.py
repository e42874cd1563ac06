"""Rearranging stacks, which have the examples along their first axis. Each stays on its device."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._core.convert import ints, scalar
from .._core.device import Device
from .._core.dispatch import HERE, apply, apply_here, op
from .._core.dtypes import int64
from .._core.op import BROADCAST_TO, RESHAPE
from .._core.sizes import Size, sizes_of, vector
from .._core.tensor import Tensor

_TRANSPOSE, _EXPAND = op("Transpose"), op("ExpandDims")


def moved(x: Tensor, source: int, target: int) -> Tensor:
    """Moves an axis. Both places count from the front."""
    if source == target:
        return x
    order = [axis for axis in range(x.ndim) if axis != source]
    order.insert(target, source)
    return apply_here(_TRANSPOSE, x, ints(order))


def reshaped(x: Tensor, sizes: Sequence[Size]) -> Tensor:
    """Reshapes, unless it is known to have that shape."""
    known = all(type(size) is int for size in sizes)
    return x if known and tuple(sizes) == x._static_shape else apply_here(RESHAPE, x, vector(sizes))


def _place(sizes: Sequence[Size], axis: int) -> int:
    """Where the batch stands when it joins an axis. Before axes of size 1 no element need move."""
    return 0 if all(type(size) is int and size == 1 for size in sizes[:axis]) else axis


def folded(stack: Tensor, axis: int) -> Tensor:
    """Joins the examples along one of their axes."""
    count, *sizes = sizes_of(stack)
    sizes[axis] = sizes[axis] * count
    return _sized(moved(stack, 0, _place(sizes, axis)), sizes)


def unfolded(x: Tensor, axis: int, count: int, length: Size | None) -> Tensor:
    """Undoes `folded` for `count` examples, each of which has that `length` if it is known."""
    sizes = list(sizes_of(x))
    sizes[axis] = sizes[axis] // max(count, 1) if length is None else length
    at = _place(sizes, axis)
    return moved(_sized(x, [*sizes[:at], count, *sizes[at:]]), at, 0)


def _sized(x: Tensor, sizes: Sequence[Size]) -> Tensor:
    return described(reshaped(x, sizes), tuple([n if type(n) is int else None for n in sizes]))


def aligned(stack: Tensor, rank: int) -> Tensor:
    """Gives each example a rank, by axes of size 1 in front, so that it broadcasts as it would."""
    extra = rank + 1 - stack.ndim
    for _ in range(extra):
        stack = apply_here(_EXPAND, stack, scalar(1, int64))
    if extra < 0:
        sizes = sizes_of(stack)
        stack = reshaped(stack, (sizes[0], *sizes[1 - extra :]))
    return stack


def repeated(x: Tensor, count: int, where: Device | None = HERE) -> Tensor:
    """Returns the stack of so many examples that are all `x`."""
    stack = apply(BROADCAST_TO, x, vector((count, *sizes_of(x))), device=where)
    return described(stack, (count, *x._static_shape))


def described(x: Tensor, shape: tuple[Any, ...]) -> Tensor:
    """Returns `x` with the sizes of a shape that it has, which ops on sizes may have hidden."""
    if (own := x._static_shape) == shape or None not in own:
        return x
    return apply_here(op("EnsureShape", shape=shape), x)
