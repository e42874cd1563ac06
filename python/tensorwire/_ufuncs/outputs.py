"""Storing a result in the `out` that a caller gave."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import _namespace as tw
from .._core.convert import as_tensor, cast
from .._core.dtypes import DType, is_bfloat16
from .._core.parts import check_fits
from .._core.picking import store_where
from .._core.tensor import Tensor
from ..errors import DTypeError, InvalidArgumentError


def check_cast(source: DType, target: DType, casting: Any) -> None:
    """Refuses a conversion that NumPy's rule `casting` does not allow."""
    if source == target and casting == "same_kind":
        return
    if casting == "same_kind":  # NumPy does not know that bfloat16 is a kind of float
        source, target = (tw.float16 if is_bfloat16(d) else d for d in (source, target))
    if not np.can_cast(source, target, casting):
        raise DTypeError(f"cannot cast {source} to {target} by the rule {casting!r}")


def store(result: Tensor, out: Any, casting: Any = "same_kind", where: Any = True) -> Any:
    """Writes `result` to a tensor, or downloads it into a NumPy array, and returns that."""
    if not isinstance(out, Tensor):
        if not isinstance(out, np.ndarray):
            raise DTypeError(f"out must be a tensor or an array, not {type(out).__name__}")
        np.copyto(out, np.asarray(result), casting, where is True or np.asarray(where))
        return out
    check_cast(result.dtype, out.dtype, casting)
    if where is not True:
        store_where(out, as_tensor(where, tw.bool), cast(result, out.dtype))
        return out
    check_fits(out, result._static_shape, out.dtype)
    out[...] = result
    return out


def delivered(result: Tensor, out: Any, casting: Any = "same_kind") -> Tensor:
    """Is `store` for a function or a reduction, which unlike a ufunc does not broadcast."""
    given, needed = getattr(out, "shape", result.shape), result.shape
    if len(given) != len(needed) or (given != needed and None not in given + needed):
        raise InvalidArgumentError(f"out has shape {given}, but the result has shape {needed}")
    return store(result, out, casting)  # type: ignore[no-any-return]
