"""Functions whose gradient computes their values again."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..errors import DTypeError
from .feeds import Feeds
from .function import Function
from .signature import Arguments
from .traced import Traced


class Recomputed(Function):
    """A traced function that a tape always takes as one step."""

    def _trace(self, arguments: Arguments, feeds: Feeds) -> Traced:
        traced = super()._trace(arguments, feeds)
        traced.graph.recomputed = True
        return traced


def remat(f: Callable[..., Any]) -> Function:
    """Makes a function like `f` of which a gradient keeps only the inputs, to save memory.

    The gradient computes the rest again when it gets there, with the same random draws and without
    the writes to variables. `f` is traced, as by `tw.function`.
    """
    if not callable(f):
        raise DTypeError(f"remat takes a function, not {type(f).__name__}")
    return Recomputed(f, None, False)
