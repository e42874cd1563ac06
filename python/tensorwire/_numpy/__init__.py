"""Runs NumPy's everyday functions on the devices of the tensors that they are given.

A function that is missing here, or is given an option that ours lacks, runs as NumPy wrote it:
that calls the tensor's methods, or else converts it as `np.asarray` does.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from .._convert import asarray
from .._dtypes import CODES
from .._scope import current_scope
from .._tensor import Tensor
from . import (  # noqa: F401 - they fill the table
    algebra,
    arrays,
    editing,
    elementary,
    padding,
    selecting,
    sets,
    statistics,
    views,
)
from .table import VERSIONS, UnsupportedError, signature

_PLAIN = np.empty(0)
#: These write into their first argument.
_WRITERS = (np.copyto, np.fill_diagonal, np.place, np.put, np.put_along_axis, np.putmask)
#: The first argument of these is a sequence of arrays, which need not make up one.
_OF_SEVERAL = (
    *(np.block, np.column_stack, np.concatenate, np.dstack, np.hstack, np.lexsort),
    *(np.linalg.multi_dot, np.ravel_multi_index, np.select, np.stack, np.vstack),
)


def call(
    function: Callable[..., Any], x: Tensor, args: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    """Implements `__array_function__` for the tensor `x`."""
    if function not in VERSIONS and not hasattr(function, "__wrapped__"):
        return asarray(function(*args, **options), device=x.device)  # it was given `like=x`
    return _run(function, args, options)


def _run(function: Callable[..., Any], args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    version = VERSIONS.get(function)
    if version is not None:
        try:
            return version(*args, **options)
        except UnsupportedError:
            pass
    return _PLAIN.__array_function__(function, (np.ndarray,), args, options)


def making_tensors(function: Callable[..., Any]) -> Callable[..., Any]:
    """Returns a function of NumPy's that takes arrays, changed to give tensors whatever it takes.

    With no tensor among its arguments, it works on the scope's device.
    """

    @functools.wraps(function)
    def wrapper(*args: Any, **options: Any) -> Any:
        if not args and (parameters := signature(function)):
            first = next(iter(parameters.parameters))
            args = (options.pop(first),) if first in options else ()
        if function in _WRITERS or not args:
            return function(*args, **options)
        given = _first_tensor((args, tuple(options.values())))
        if function not in _OF_SEVERAL and _is_array(args[0], scalars=given is None):
            args = (asarray(args[0]), *args[1:])
        result = _run(function, args, options)
        if result is options.get("out"):
            return result
        return _as_tensors(result, given)

    return wrapper


def _first_tensor(value: Any) -> Tensor | None:
    if isinstance(value, list | tuple):
        return next((x for x in map(_first_tensor, value) if x is not None), None)
    return value if isinstance(value, Tensor) else None


def _is_array(value: Any, *, scalars: bool) -> bool:
    """Whether to make a tensor of it. Beside a tensor, a Python number stays weakly typed."""
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype in CODES
    return isinstance(value, list | tuple | range) or (
        scalars and isinstance(value, int | float | complex)
    )


def _as_tensors(result: Any, given: Tensor | None) -> Any:
    """Puts a result's NumPy arrays on the scope's device, or beside the given tensor."""
    device = current_scope().device
    if isinstance(result, list | tuple):
        parts = [_as_tensors(part, given) for part in result]
        return getattr(type(result), "_make", type(result))(parts)
    if isinstance(result, np.ndarray | np.generic) and result.dtype in CODES:
        return asarray(
            result, device=given.device if type(given) is Tensor and not device else None
        )
    if isinstance(result, Tensor) and given is None:
        return asarray(result, device=device)
    return result
