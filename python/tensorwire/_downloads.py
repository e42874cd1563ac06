"""Conversions to NumPy that the user's code did not spell out."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .errors import InvalidArgumentError

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from ._tensor import Tensor


def to_array(x: Tensor, dtype: Any, copy: bool | None) -> NDArray[Any]:
    """Implements `__array__`."""
    if copy is False and x.device._id:
        raise InvalidArgumentError(f"a tensor on {x.device} cannot be read without a copy")
    return np.array(x.numpy(), dtype=dtype, copy=copy)
