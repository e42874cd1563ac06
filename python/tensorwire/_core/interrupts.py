"""`with` blocks and finalizers that Ctrl-C cannot break.

Python may raise `KeyboardInterrupt` after any call and at the start of any function. So an
`__exit__` written in Python may never run, and a finalizer written in Python swallows the
interrupt. These run no Python code at those moments.
"""

from __future__ import annotations

import atexit
import functools
import itertools
import os
import weakref
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeAlias, TypeVar

from .. import _bridge

_P = ParamSpec("_P")
_R = TypeVar("_R")

#: The values of context variables inside a block, and what `with ... as` gives.
Choice: TypeAlias = tuple[dict[ContextVar[Any], Any], Any]


class Block(_bridge.Setting):
    """A `with` block that sets what `choose` returns on entry. It can also decorate a function."""

    __slots__ = ("choose",)

    def __init__(self, choose: Callable[[], Choice]) -> None:
        self.choose = choose

    def __call__(self, function: Callable[_P, _R]) -> Callable[_P, _R]:
        """Returns a function that runs in such a block."""

        @functools.wraps(function)
        def enclosed(*args: _P.args, **kwargs: _P.kwargs) -> _R:
            with Block(self.choose):
                return function(*args, **kwargs)

        return enclosed


_watches: dict[object, tuple[weakref.ref[Any], ...]] = {}
atexit.register(_watches.clear)
os.register_at_fork(after_in_child=_watches.clear)


def finalize(owner: object, function: Callable[..., object], *args: object) -> Callable[[], object]:
    """Calls `function(*args)` once `owner` is gone, and returns what cancels that.

    The function must be a built-in one. Nothing is called at exit, or in a forked child.
    """
    key = object()
    # A callback is passed the dead reference, which `next` and `pop` take as their default.
    run = functools.partial(next, itertools.starmap(function, [args]))
    forget = functools.partial(_watches.pop, key)
    _watches[key] = weakref.ref(owner, run), weakref.ref(owner, forget)
    return functools.partial(forget, None)
