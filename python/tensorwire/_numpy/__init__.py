"""Runs NumPy's everyday functions on the devices of the tensors that they are given.

A function that is missing here, or is given an option that ours lacks, runs as NumPy wrote it:
that calls the tensor's methods, or else converts it as `np.asarray` does.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._core.convert import asarray
from .._core.tensor import Tensor
from . import (  # noqa: F401 - they fill the table
    algebra,
    arrays,
    calculus,
    editing,
    elementary,
    histograms,
    missing,
    orders,
    padding,
    polynomials,
    products,
    quantiles,
    selecting,
    sets,
    sliding,
    statistics,
    text,
    views,
)
from .table import VERSIONS, UnsupportedError

_PLAIN = np.empty(0)
#: NumPy's own code for these calls a method, and takes longer to get there than a small op does.
_METHODS: dict[Callable[..., Any], str] = {np.sum: "sum", np.max: "max", np.min: "min"}
_AXIS = {"axis"}

sliding.add_to_table()


def call(
    function: Callable[..., Any], x: Tensor, args: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    """Implements `__array_function__` for the tensor `x`."""
    method = _METHODS.get(function)
    if method and len(args) == 1 and args[0] is x and options.keys() <= _AXIS:
        return getattr(x, method)(**options)
    version = VERSIONS.get(function)
    if version is None and not hasattr(function, "__wrapped__"):
        return asarray(function(*args, **options), device=x.device)  # it was given `like=x`
    if version is not None:
        try:
            return version(*args, **options)
        except UnsupportedError:
            pass
    return _PLAIN.__array_function__(function, (np.ndarray,), args, options)
