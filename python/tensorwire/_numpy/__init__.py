"""Runs NumPy's everyday functions on the devices of the tensors that they are given.

A function that is missing here, or is given an option that ours lacks, runs as NumPy wrote it:
that calls the tensor's methods, or else converts it as `np.asarray` does.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._convert import asarray
from .._tensor import Tensor
from . import algebra, arrays, statistics, views  # noqa: F401 - they fill the table
from .table import VERSIONS, UnsupportedError

_PLAIN = np.empty(0)


def call(
    function: Callable[..., Any], x: Tensor, args: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    """Implements `__array_function__` for the tensor `x`."""
    version = VERSIONS.get(function)
    if version is not None and version.accepts(args, options):
        try:
            return version.run(*args, **options)
        except UnsupportedError:
            pass
    if not hasattr(function, "__wrapped__"):  # a creation function that was given `like=x`
        return asarray(function(*args, **options), device=x.device)
    return _PLAIN.__array_function__(function, (np.ndarray,), args, options)
