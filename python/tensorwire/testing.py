"""Assertions that take tensors, wherever they are, as well as arrays, lists and scalars."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._core.downloads import inspected
from ._core.dtypes import is_bfloat16
from ._core.tensor import Tensor

__all__ = ["assert_allclose", "assert_array_equal"]


def _to_array(value: object) -> NDArray[Any]:
    array = inspected(value) if isinstance(value, Tensor) else np.asarray(value)
    return array.astype(np.float32) if is_bfloat16(array.dtype) else array


def _check_shapes(actual: NDArray[Any], desired: NDArray[Any], err_msg: str) -> None:
    __tracebackhide__ = True
    if desired.ndim and actual.shape != desired.shape:
        message = f"shape {actual.shape} is not the desired {desired.shape}\n{err_msg}"
        raise AssertionError(message.strip())


def assert_allclose(
    actual: object,
    desired: object,
    rtol: float = 1e-7,
    atol: float = 0,
    equal_nan: bool = True,
    err_msg: str = "",
) -> None:
    """Raises `AssertionError` unless `|actual - desired| <= atol + rtol * |desired|` everywhere.

    It is NumPy's `assert_allclose`, but the shapes must be equal unless `desired` is a scalar.
    Tensors are downloaded, and one that failed raises its own error.
    """
    __tracebackhide__ = True
    got, wanted = _to_array(actual), _to_array(desired)
    _check_shapes(got, wanted, err_msg)
    np.testing.assert_allclose(got, wanted, rtol, atol, equal_nan, err_msg)


def assert_array_equal(actual: object, desired: object, err_msg: str = "") -> None:
    """Is `assert_allclose` with no tolerance, so it is exact for large integers too."""
    __tracebackhide__ = True
    got, wanted = _to_array(actual), _to_array(desired)
    _check_shapes(got, wanted, err_msg)
    np.testing.assert_array_equal(got, wanted, err_msg)


def __dir__() -> list[str]:
    return __all__
