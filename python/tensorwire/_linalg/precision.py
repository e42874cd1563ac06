"""The dtypes that factorisations, norms and transforms compute in."""

from __future__ import annotations

from .. import _array as xp
from .._core.convert import cast
from .._core.dtypes import DType, complex64, complex128, float32, float64, kind
from .._core.tensor import Tensor


def narrowed(result: Tensor, like: Tensor) -> Tensor:
    """Rounds a result back, if `like` was widened from a 16-bit float."""
    is_half = like.dtype.itemsize == 2 and kind(like.dtype) == "f"
    return cast(result, like.dtype) if is_half else result


def complex_dtype(dtype: DType) -> DType:
    """The complex dtype with the precision of a widened one."""
    single = dtype in (float32, complex64)
    return complex64 if single else complex128


def real_dtype(dtype: DType) -> DType:
    """The real dtype with the precision of a widened one."""
    single = dtype in (float32, complex64)
    return float32 if single else float64


def conjugated(x: Tensor) -> Tensor:
    """`conj`, without an op for real input."""
    return xp.conj(x) if kind(x.dtype) == "c" else x
