"""The standard's functions on dtypes."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._core.convert import TensorLike, asarray, cast, promotes_as
from .._core.device import DeviceLike
from .._core.dtypes import DType, as_dtype, is_bfloat16, native, result_dtype
from .._core.dtypes import kind as kind_of
from .._core.tensor import Tensor
from ..errors import DTypeError, InvalidArgumentError
from ._rules import copied, is_weak

__all__ = ["astype", "can_cast", "finfo", "iinfo", "isdtype", "result_type"]

_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}


class FloatInfo(NamedTuple):
    """The limits of a floating-point dtype, or of a complex one's parts."""

    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType

    @property
    def tiny(self) -> float:
        """NumPy's name for `smallest_normal`."""
        return self.smallest_normal


class IntInfo(NamedTuple):
    """The limits of an integer dtype."""

    bits: int
    max: int
    min: int
    dtype: DType


def _dtype_of(value: Any) -> DType:
    given = value.dtype if isinstance(value, Tensor | np.ndarray | np.generic) else value
    return as_dtype(native(given) if isinstance(given, np.dtype) else given)


def astype(
    x: TensorLike, dtype: Any, /, *, copy: bool = True, device: DeviceLike | None = None
) -> Tensor:
    """Converts `x` to `dtype`. With `copy=False`, returns `x` itself if nothing changes."""
    x, dtype = x if isinstance(x, Tensor) else asarray(x), as_dtype(dtype)
    result = cast(x, dtype) if device is None else asarray(x, dtype=dtype, device=device)
    if copy and result is x:
        result = copied(x)
    if result is not x:
        result._zero_d, result._order = not x._is_scalar, x._copy_order
    return result


def can_cast(from_: Any, to: Any, /) -> bool:
    """Whether promotion takes the dtype or tensor `from_` to the dtype `to`."""
    to = as_dtype(to)
    return bool(result_dtype(_dtype_of(from_), to) == to)


def finfo(type: Any, /) -> FloatInfo:
    """Returns the limits of a floating-point or complex dtype or tensor."""
    dtype = _dtype_of(type)
    if kind_of(dtype) not in "fc":
        raise DTypeError(f"finfo needs a floating-point dtype, not {dtype}")
    info: Any
    if is_bfloat16(dtype):
        import ml_dtypes

        info = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    else:
        info = np.finfo(dtype)
    limits = (info.eps, info.max, info.min, info.smallest_normal)
    eps, largest, least, smallest_normal = map(float, limits)
    return FloatInfo(info.bits, eps, largest, least, smallest_normal, as_dtype(info.dtype))


def iinfo(type: Any, /) -> IntInfo:
    """Returns the limits of an integer dtype or tensor."""
    dtype = _dtype_of(type)
    if kind_of(dtype) not in "iu":
        raise DTypeError(f"iinfo needs an integer dtype, not {dtype}")
    info = np.iinfo(dtype)
    return IntInfo(info.bits, info.max, info.min, dtype)


def isdtype(dtype: Any, kind: Any) -> bool:
    """Whether `dtype` is of `kind`: a dtype, a name such as "integral", or a tuple of those."""
    dtype = as_dtype(dtype)
    if isinstance(kind, tuple):
        return any(isdtype(dtype, one) for one in kind)
    if not isinstance(kind, str):
        return bool(dtype == as_dtype(kind))
    if kind not in _KINDS:
        raise InvalidArgumentError(f"{kind!r} is not among the kinds {', '.join(_KINDS)}")
    return kind_of(dtype) in _KINDS[kind]


def result_type(*arrays_and_dtypes: Any) -> DType:
    """Returns the dtype that tensors, dtypes and Python numbers promote to."""
    if not arrays_and_dtypes:
        raise InvalidArgumentError("result_type needs at least one tensor or dtype")
    return result_dtype(
        *(promotes_as(v) if is_weak(v) else _dtype_of(v) for v in arrays_and_dtypes)
    )
