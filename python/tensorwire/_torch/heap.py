"""Giving back the memory that an export is done with."""

from __future__ import annotations

import contextlib
import ctypes
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def freeing() -> Iterator[None]:
    """Collects the garbage of a block at its end, and only then.

    An exported program is full of cycles, and holds the module's weights. While the collector is
    off all of it stays young, so freeing it takes no look at the rest of a large heap.
    """
    _trim()  # the weights may have been freed just now
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.collect(0)
            gc.enable()
        _trim()


def _trim() -> None:
    """glibc keeps freed blocks of up to 32 MiB, which Python's own objects cannot use."""
    with contextlib.suppress(AttributeError):  # other C libraries lack it
        ctypes.CDLL(None).malloc_trim(0)
