"""What the versions of NumPy's functions share: how they read and check their arguments."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import _namespace as tw
from .._core.convert import as_tensor, holds_tensors, promote
from .._core.device import CPU
from .._core.dispatch import apply
from .._core.dtypes import WEAK, DType, as_dtype
from .._core.op import COPY
from .._core.scope import current_scope
from .._core.sizes import home, one_axis
from .._core.tensor import Tensor
from .._values.batched import Batched, of_all_examples
from ..errors import DTypeError, Error, InvalidArgumentError
from .table import UnsupportedError


def array(a: Any, dtype: DType | None = None) -> Tensor:
    """Reads an argument as `np.asarray` does: a Python number has a dtype of its own.

    What no tensor can hold, such as text, leaves the call to NumPy.
    """
    try:
        x = as_tensor(a, dtype)
    except DTypeError:
        raise UnsupportedError from None
    return tw.asarray(x) if x._weak else x


def promoted(*values: Any) -> tuple[Tensor, ...]:
    """Reads arguments as a ufunc does: in their common dtype, to which Python numbers give way."""
    return promote(*(a if type(a) in WEAK or isinstance(a, Tensor) else array(a) for a in values))


def beside(x: Tensor, *others: Any) -> Tensor:
    """Sends a local tensor to the worker that holds one of the others, so that work stays there."""
    if home(x) == CPU:
        for other in others:
            if isinstance(other, Tensor) and (device := home(other)) not in (None, CPU):
                return tw.asarray(x, device=device)
    return x


def supported(dtype: Any) -> DType:
    """Reads a dtype. One that no tensor can have leaves the call to NumPy."""
    try:
        return as_dtype(dtype)
    except DTypeError:
        raise UnsupportedError from None


def flat(a: Any) -> Tensor:
    """Returns the elements of an operand as a vector."""
    return tw.reshape(array(a), (-1,))


def at_least(ndim: int, a: Any) -> Tensor:
    """Returns an operand with leading axes of size 1, so that it has `ndim` or more."""
    x = array(a)
    return x if x.ndim >= ndim else tw.expand_dims(x, axis=tuple(range(ndim - x.ndim)))


def with_axis(a: Any, axis: Any) -> tuple[Tensor, int]:
    """Returns an operand and an axis counted from the front. `None` flattens the operand."""
    x = array(a)
    return (flat(x), 0) if axis is None else (x, one_axis(axis, x.ndim))


def along(axis: int, key: Any) -> tuple[Any, ...]:
    """Returns the index that applies `key` to an axis, counted from the front."""
    return (*[slice(None)] * axis, key)


def require(holds: Any, message: str, error: type[Error] = InvalidArgumentError) -> None:
    """Raises unless every element of `holds` is true, for which it waits.

    A trace or a packed value has no one answer to wait for, so there the device checks.
    """
    holds = np.all(holds)
    if isinstance(holds, Batched):
        holds = np.all(of_all_examples(holds))
    if isinstance(holds, Tensor) and (holds._packed or current_scope().trace is not None):
        tw.raw_op("Assert", holds, holds, _message=message)
    elif not holds:
        raise error(message)


def setting(a: Any) -> Any:
    """Reads an argument that steers a function: as an array, unless it holds a tensor.

    NumPy's functions then work on it where it is, so checking a list of bins waits for nothing.
    """
    return array(a) if holds_tensors(a) else np.asarray(a)


def copy_near(x: Tensor, value: Any) -> Tensor:
    """Returns a copy of `value` where an op on `x` would run, for a result that no such op made."""
    device = current_scope().device
    if device is None and not x._packed:
        device = x.device
    return apply(COPY, array(value), device=device)
