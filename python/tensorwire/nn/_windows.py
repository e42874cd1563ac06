"""What convolutions and pools share: their operands, and how a window slides over space."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from .. import _namespace as tw
from .._array.reducing import inexact
from .._core.dtypes import kind
from .._core.sizes import integers
from .._core.tensor import Tensor
from ..errors import DTypeError, InvalidArgumentError

#: One number for all the axes of space, or one for each.
PerAxis: TypeAlias = int | Sequence[int]


class Sliding(NamedTuple):
    """The attributes of an op with a window. `before` and `after` are the padding."""

    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    before: tuple[int, ...]
    after: tuple[int, ...]


def per_axis(value: PerAxis, rank: int, what: str, least: int) -> tuple[int, ...]:
    """Returns an option's number for each of `rank` axes, or raises."""
    values = integers(value, what)
    if len(values) not in (1, rank):
        raise InvalidArgumentError(f"{what} must be one number or {rank}, not {value}")
    if min(values) < least:
        raise InvalidArgumentError(f"{what} must be at least {least}, not {value}")
    return values * (rank // len(values))


def real_floats(x: Tensor, name: str) -> Tensor:
    """Is `inexact`, but refuses complex numbers."""
    if kind(x.dtype) == "c":
        raise DTypeError(f"{name} takes real numbers, not {x.dtype}")
    return inexact(x)


def batched(x: Tensor, rank: int, name: str) -> Tensor:
    """Returns `x` with an axis for the batch, one for the channels, and `rank` more."""
    if not 1 <= rank <= 3:
        raise InvalidArgumentError(f"{name} works over 1 to 3 axes of space, not {max(rank, 0)}")
    if x.ndim not in (rank + 1, rank + 2):
        raise InvalidArgumentError(
            f"{name} over {rank} axes of space needs an input of shape (batch, channels, *space) "
            f"or (channels, *space), not {x._static_shape}"
        )
    return x if x.ndim == rank + 2 else tw.expand_dims(x, axis=0)


def ranked_like(y: Tensor, x: Tensor) -> Tensor:
    """Drops the axis that `batched` added to `x`, if it did."""
    return y if y.ndim == x.ndim else tw.squeeze(y, axis=0)
