"""PyTorch's type promotion, where the dtype of the result does not show it."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ... import _namespace as tw
from ..._core.convert import cast, scalar
from ..._core.dtypes import DType, kind
from ..._core.tensor import Tensor

_CATEGORY = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}
_OF_NUMBERS = {bool: tw.bool, int: tw.int64, float: tw.float32, complex: tw.complex64}


def to(x: Any, dtype: DType) -> Tensor:
    """Returns a tensor or a number in a dtype. A number that does not fit wraps or overflows."""
    if isinstance(x, Tensor):
        return cast(x, dtype)
    with np.errstate(all="ignore"):
        return scalar(np.asarray(x).astype(dtype).item(), dtype)


def is_half(dtype: DType) -> bool:
    """Whether a dtype is one of the 16-bit floats."""
    return kind(dtype) == "f" and dtype.itemsize == 2


def wide(dtype: DType) -> DType:
    """Returns the dtype in which PyTorch computes results of a dtype."""
    return tw.float32 if is_half(dtype) else dtype


def _join(a: DType, b: DType) -> DType:
    low, high = sorted([a, b], key=lambda dtype: _CATEGORY[kind(dtype)])
    if a == b or (kind(low) in "biu" and kind(high) in "fc"):
        return high
    return np.promote_types(wide(a), wide(b))


def common(*operands: Any) -> list[Tensor]:
    """Returns the operands in one dtype.

    Tensors of rank 0, and after them numbers, count only if they are of a higher category.
    """
    tensors = [x for x in operands if isinstance(x, Tensor)]
    groups = [
        [x.dtype for x in tensors if x.ndim],
        [x.dtype for x in tensors if not x.ndim],
        [_OF_NUMBERS[type(x)] for x in operands if not isinstance(x, Tensor)],
    ]
    dtypes = [functools.reduce(_join, group) for group in groups if group]
    dtype = max(dtypes, key=lambda dtype: _CATEGORY[kind(dtype)])
    return [to(x, dtype) for x in operands]
