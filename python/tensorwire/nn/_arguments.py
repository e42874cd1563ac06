"""Checks of the arguments that several functions take."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence

from .._core.dispatch import apply, op
from .._core.op import RESHAPE
from .._core.sizes import Size, vector
from .._core.tensor import Tensor
from ..errors import DTypeError, InvalidArgumentError


def real(value: object, what: str, low: float = -math.inf, high: float = math.inf) -> float:
    """Returns an option that is a number from `low` to `high`, or raises."""
    if not isinstance(value, numbers.Real):
        raise DTypeError(f"{what} must be a real number, not {type(value).__name__}")
    if not low <= float(value) <= high:
        raise InvalidArgumentError(f"{what} must be from {low} to {high}, not {value}")
    return float(value)


def fits(have: Sequence[int | None], want: Sequence[int | None]) -> bool:
    """Whether two shapes are equal, as far as they are known."""
    return len(have) == len(want) and all(
        a == b or a is None or b is None for a, b in zip(have, want, strict=True)
    )


def agree(what: str, x: Tensor, shape: Sequence[int | None]) -> None:
    """Raises unless `x` has the shape."""
    if not fits(x._static_shape, shape):
        raise InvalidArgumentError(f"{what} must have shape {tuple(shape)}, not {x._static_shape}")


def reshaped(x: Tensor, sizes: Sequence[Size]) -> Tensor:
    """Reshapes to sizes of which a trace may know only some, and goes on knowing those."""
    x, known = apply(RESHAPE, x, vector(sizes)), [n if isinstance(n, int) else None for n in sizes]
    return apply(op("EnsureShape", shape=tuple(known)), x) if None in known else x
