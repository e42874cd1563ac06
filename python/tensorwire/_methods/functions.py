"""Functions of NumPy's that libraries look for beside the standard's, and download without."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._array.reducing import Axes
from .._core.convert import TensorLike, as_tensor
from .._core.tensor import Tensor


def bincount(x: TensorLike, /, weights: TensorLike | None = None, minlength: int = 0) -> Tensor:
    """How often each of 0, 1, 2, ... is in a vector of integers, or the sums of their weights."""
    others: Any = weights
    counts: Any = np.bincount(as_tensor(x), others, minlength)
    return as_tensor(counts)


def median(x: TensorLike, /, *, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """The middle element along the axes, or the mean of the middle two; NaN if there is one."""
    return as_tensor(np.median(as_tensor(x), axis=axis, keepdims=keepdims))
