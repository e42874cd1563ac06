"""A part of a tensor, as the ops that read and replace it, and the plain way to write to one."""

from __future__ import annotations

from typing import NamedTuple

from ._dispatch import Op, apply_here, apply_in_place, op, overwrite
from ._dtypes import DType
from ._tensor import Tensor


class Part(NamedTuple):
    """`read(x, *indices)` gives it, and `write(x, *indices, value)` gives `x` with another."""

    read: Op
    write: Op
    indices: tuple[Tensor, ...]


#: All of a tensor. Unlike a slice, it takes only a value of its very shape, unless it combines.
WHOLE = Part(op("Identity"), op("TwAssign"), ())
#: What reads the elements at some coordinates.
GATHER = op("GatherNd")


def update_in_steps(x: Tensor, part: Part, value: Tensor, combine: Op | None) -> None:
    """Does what `Tensor._update` does, with an op for each step."""
    if combine is not None:
        if part is WHOLE and value.dtype == x.dtype:
            return apply_in_place(combine, x, value)
        old = x if part is WHOLE else apply_here(part.read, x, *part.indices)
        value = cast_here(apply_here(combine, cast_here(old, value.dtype), value), x.dtype)
        del old  # it may share the memory that is about to be written
    if part is WHOLE:
        return overwrite(x, value)
    return apply_in_place(part.write, x, *part.indices, value)


def cast_here(x: Tensor, dtype: DType) -> Tensor:
    """Returns `x` in a dtype, on its own device even inside a scope."""
    return x if x.dtype == dtype else apply_here(op("Cast", DstT=dtype), x)
