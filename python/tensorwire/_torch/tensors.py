"""PyTorch's tensors and dtypes as ours, and back."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import torch

from .._core.convert import as_tensor
from .._core.dtypes import DType, as_dtype, is_bfloat16, load_bfloat16
from .._core.tensor import Tensor
from ..errors import DTypeError, InvalidArgumentError


@functools.cache
def our_dtype(dtype: Any) -> DType:
    """Returns the dtype that one of PyTorch's stands for."""
    name = str(dtype).removeprefix("torch.")
    if name == "bfloat16":
        return load_bfloat16()
    try:
        return as_dtype(name)
    except TypeError:
        raise DTypeError(f"Tensorwire has no dtype for {dtype}") from None


def their_dtype(dtype: DType) -> Any:
    """Is the inverse of `our_dtype`."""
    return getattr(torch, dtype.name)


def ours(x: Any) -> Tensor:
    """Returns a torch tensor, an array or a tensor as a tensor, which may share its memory."""
    if not isinstance(x, torch.Tensor):
        return x if isinstance(x, Tensor) else as_tensor(x)
    if x.is_meta:
        raise InvalidArgumentError("a tensor on PyTorch's meta device has no elements to send")
    if x.layout != torch.strided or x.is_nested:
        raise DTypeError("Tensorwire takes dense tensors, not sparse or nested ones")
    dtype = our_dtype(x.dtype)
    if is_bfloat16(dtype):
        return as_tensor(x.detach().cpu().view(torch.int16).numpy().view(dtype))
    return as_tensor(x.numpy(force=True))


def write_back(x: Any, value: Tensor) -> None:
    """Overwrites a torch tensor, an array or a tensor."""
    if isinstance(x, torch.Tensor):
        bits = torch.from_numpy(np.array(value).reshape(-1).view(np.uint8))
        x.detach().copy_(bits.view(x.dtype).reshape(x.shape))
    else:
        x[...] = value
