"""Raising `LinAlgError` where NumPy does: at the call, so that a `try` around it works."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from .._array.linear_algebra import matrices
from .._core.convert import TensorLike
from .._core.scope import current_scope
from .._core.tensor import Tensor
from ..errors import Error, LinAlgError

_Function = TypeVar("_Function", bound=Callable[..., Any])


def factorable(name: str, x: TensorLike) -> Tensor:
    """Is `matrices` with the error that NumPy's factorisations raise."""
    return matrices(name, x, LinAlgError)


def settled(x: Tensor) -> Tensor:
    """Outside a trace, waits for `x` and raises its error. Nothing is downloaded."""
    if current_scope().trace is not None:
        return x
    if not x._packed:
        return x.wait()
    # Whoever catches one member's error has dealt with all, so `sync` must not raise the others.
    failures = []
    for member in x._to_members()[0]:
        try:
            member.wait()
        except Error as error:
            failures.append(error)
    if failures:
        raise failures[0]
    return x


def may_fail(function: _Function) -> _Function:
    """Makes a function's result `settled`. Of a tuple, the first item stands for all."""

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        settled(result[0] if isinstance(result, tuple) else result)
        return result

    return wrapper  # type: ignore[return-value]
