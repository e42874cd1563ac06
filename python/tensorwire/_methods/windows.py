"""The reductions of a window, which need not read all of it if it shows elements many times."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from .._core.tensor import Tensor
from .._views.kinds import READ_AT_ONCE, Window

_REDUCTIONS = "all any argmax argmin max mean min prod std sum var"


def _method(name: str, plain: Callable[..., Tensor]) -> Callable[..., Any]:
    @functools.wraps(plain)
    def method(self: Window, *args: Any, **options: Any) -> Any:
        if self._layout.size > READ_AT_ONCE and len(args) <= 1:
            from .._numpy import sliding

            if sliding.repeats(self):
                named = dict(axis=args[0], **options) if args else options
                return sliding.reduced(name, plain, self, named)
        return plain(self, *args, **options)

    return method


def add_reductions() -> None:
    """Puts them in front of the methods that it inherits, which must be there."""
    for name in _REDUCTIONS.split():
        setattr(Window, name, _method(name, getattr(Window, name)))
