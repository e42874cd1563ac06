"""Which of our functions stands for which of NumPy's."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

_F = TypeVar("_F", bound=Callable[..., Any])


class UnsupportedError(Exception):
    """Raised by a version, before it has had any effect, to leave the call to NumPy."""


class Version:
    """Our version of a function. It names and orders the parameters that it has as NumPy does."""

    def __init__(self, run: Callable[..., Any]) -> None:
        self.run = run

    def accepts(self, args: tuple[Any, ...], options: Mapping[str, Any]) -> bool:
        """Returns whether it has parameters for these arguments."""
        return _binds(self.run, len(args), tuple(options))


@functools.lru_cache(maxsize=1024)
def _binds(function: Callable[..., Any], count: int, names: tuple[str, ...]) -> bool:
    try:
        inspect.signature(function).bind(*range(count), **dict.fromkeys(names))
    except TypeError:
        return False
    return True


VERSIONS: dict[Callable[..., Any], Version] = {}


def implements(*functions: Callable[..., Any]) -> Callable[[_F], _F]:
    """Makes the decorated function our version of NumPy's `functions`."""

    def register(run: _F) -> _F:
        VERSIONS.update(dict.fromkeys(functions, Version(run)))
        return run

    return register


def implement_all(versions: Mapping[Callable[..., Any], Callable[..., Any]]) -> None:
    """Is `implements` for versions that are short enough to list."""
    VERSIONS.update({function: Version(run) for function, run in versions.items()})
