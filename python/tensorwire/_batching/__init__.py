"""`tw.vmap`. The interpreter and its rules are imported when first needed."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from ..errors import DTypeError


def vmap(
    f: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0, *, axis_size: int | None = None
) -> Callable[..., Any]:
    """Makes a function that does for a batch what `f` does for one example, by ops on the batch.

    `in_axes` says which axis of the arguments runs over the examples, or with `None` that all
    share the argument. It is one of those, or a tuple with an entry for each argument, which may
    be nested as that is. Keyword arguments are mapped along their first axis. `out_axes` says in
    the same way where the results get the axis. `axis_size` is needed if nothing is mapped.
    """
    if not callable(f):
        raise DTypeError(f"vmap takes a function, not {type(f).__name__}")

    @functools.wraps(f, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        from .mapping import map_over

        return map_over(f, args, kwargs, in_axes, out_axes, axis_size)

    return mapped
