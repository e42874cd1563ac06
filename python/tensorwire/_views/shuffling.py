"""Keeps NumPy's `shuffle` from duplicating the rows of a tensor.

It cannot be overridden, and swaps the items of anything but an ndarray by
`x[i], x[j] = x[j], x[i]`, which loses a row if those are views. So while it runs, rows are copies.
It is compiled, and so takes the length, asks whether the tensor is a `Sequence` and reads the rows
all within one instruction of whichever frame is running. Python code takes several for that.
"""

from __future__ import annotations

import threading
from collections.abc import Sequence
from types import FrameType

from .._core.tensor import Tensor


class _Shuffle(threading.local):
    """The instruction that may be shuffling on this thread, and the rows it has yet to read."""

    place: tuple[int, int] | None = None
    reads = 0


_latest = _Shuffle()


def _place(frame: FrameType | None) -> tuple[int, int] | None:
    return None if frame is None else (id(frame), frame.f_lasti)


def note_class_check(x: Tensor, check: FrameType) -> None:
    """Is given the frame in which an abstract class checks `x`, whose length has been taken."""
    if check.f_locals["cls"] is Sequence:
        rows = x._static_shape[0] or 0
        _latest.place, _latest.reads = _place(check.f_back), 2 * (rows - 1)
        x._copies_rows = x.ndim > 1 and rows > 1


def is_shuffled(x: Tensor, reader: FrameType | None) -> bool:
    """Whether the row of `x` that a frame is reading is one that `shuffle` swaps."""
    shuffled = _latest.place == _place(reader)
    _latest.reads -= shuffled
    x._copies_rows = shuffled and _latest.reads > 0
    return shuffled
