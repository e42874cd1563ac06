"""Keeps NumPy's `shuffle` from duplicating the rows of a tensor.

It cannot be overridden, and swaps the items of anything but an ndarray by
`x[i], x[j] = x[j], x[i]`, which loses a row if those are views. So while it runs, rows are copies.
It is compiled and has no frame, but it starts by asking for the length, from its caller's frame.
"""

from __future__ import annotations

import dis
import functools
from types import CodeType, FrameType


def is_shuffling(frame: FrameType) -> bool:
    """Whether a frame is in the middle of a call of something named `shuffle`."""
    return "shuffle" in frame.f_code.co_names and frame.f_lasti in _calls(frame.f_code)


@functools.lru_cache(maxsize=256)
def _calls(code: CodeType) -> frozenset[int]:
    """Returns the offsets of the calls whose text starts where that of a `shuffle` does."""
    starts, offsets = set(), set()
    for each in dis.get_instructions(code):
        start = each.positions and (each.positions.lineno, each.positions.col_offset)
        if each.argval == "shuffle":
            starts.add(start)
        elif "CALL" in each.opname and start in starts:
            offsets.add(each.offset)
    return frozenset(offsets)
