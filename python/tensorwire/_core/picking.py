"""Writes that name the elements which they change.

Reading more of a variable and writing it back would undo what others wrote to the rest meanwhile.
"""

from __future__ import annotations

from .convert import scalar
from .dispatch import Op, apply, apply_here, op
from .dtypes import int64
from .op import BROADCAST_TO, SCATTER
from .parts import GATHER, WHOLE, Part, check_fits
from .sizes import Size, shape_vector, sizes_of, vector
from .tensor import Tensor


def without_extra_axes(value: Tensor, rank: int) -> Tensor:
    """Drops leading axes of size 1 down to a rank, as an assignment does."""
    extra = value.ndim - rank
    if extra > 0 and set(value._static_shape[:extra]) == {1}:
        return apply_here(op("Squeeze", squeeze_dims=tuple(range(extra))), value)
    return value


def within(places: Tensor, part: Part) -> tuple[Tensor, Op]:
    """Returns a part of some flat positions, and the scatter that writes as the part does."""
    picked = places if part is WHOLE else apply_here(part.read, places, *part.indices)
    return picked, part.write if part.read is GATHER else SCATTER


def update_places(
    x: Tensor, places: Tensor, write: Op, value: Tensor, combine: Op | None = None
) -> None:
    """Does `x._update` for the elements at row-major positions, to which the value broadcasts."""
    sizes = sizes_of(x)
    steps: list[Size] = [1] * len(sizes)
    for axis in reversed(range(len(sizes) - 1)):
        steps[axis] = steps[axis + 1] * sizes[axis + 1]
    column = apply_here(op("ExpandDims"), places, scalar(-1, int64))
    counts = apply_here(op("FloorDiv"), column, vector(steps))
    picks = apply_here(op("FloorMod"), counts, vector(sizes))
    value = apply(BROADCAST_TO, without_extra_axes(value, places.ndim), shape_vector(places))
    x._update(Part(GATHER, write, (picks,)), value, combine)


def store_where(x: Tensor, mask: Tensor, value: Tensor) -> None:
    """Does `x[...] = where(mask, value, x)`, for a value of the dtype of `x`."""
    check_fits(x, mask._static_shape, x.dtype)
    check_fits(x, value._static_shape, x.dtype)
    if not x._root._is_variable:
        x[...] = apply(op("SelectV2"), mask, value, x)
        return
    shape = shape_vector(x)
    mask = apply(BROADCAST_TO, mask, shape)
    x[mask] = apply(BROADCAST_TO, value, shape)[mask] if value.ndim else value
