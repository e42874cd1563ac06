"""For functions that need sizes in Python, which may differ among a packed value's members."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from .._core.scope import current_scope
from .._core.tensor import Tensor
from .._values.packed import call_on_members

_Function = TypeVar("_Function", bound=Callable[..., Any])


def by_member(function: _Function) -> _Function:
    """Makes a function run once for each member if a positional argument is packed."""

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        for x in args:
            if isinstance(x, Tensor) and x._packed and current_scope().device is None:
                return call_on_members(function, args, kwargs)
        return function(*args, **kwargs)

    return wrapper  # type: ignore[return-value]
