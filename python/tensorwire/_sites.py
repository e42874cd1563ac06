"""Numbers that stand for the user's source lines, so that a late error can name one.

A site is a code object's place in a list, shifted, plus an instruction's offset. Working out the
line is slow, so it waits until there is an error.
"""

import os
import sys
import threading
from types import CodeType

_PACKAGE = os.path.dirname(__file__) + os.sep
_OFFSET_BITS = 24

# Holding the code objects keeps their ids from being reused.
_codes: list[CodeType] = []
# By the id of a code object: its shifted place, or 0 if it is ours.
_bases: dict[int, int] = {}
_lock = threading.RLock()


def _learn(code: CodeType) -> int:
    with _lock:
        _codes.append(code)
        base = 0 if code.co_filename.startswith(_PACKAGE) else len(_codes) << _OFFSET_BITS
        _bases[id(code)] = base
    return base


def site() -> int:
    """Returns the site of the nearest caller outside this package, or 0."""
    frame = sys._getframe(1).f_back
    while frame is not None:
        base = _bases.get(id(frame.f_code))
        if base is None:
            base = _learn(frame.f_code)
        if base:
            return base + frame.f_lasti
        frame = frame.f_back
    return 0


def locate(number: int) -> tuple[str, int] | None:
    """Returns a site's file and line."""
    place, offset = divmod(number, 1 << _OFFSET_BITS)
    if not 0 < place <= len(_codes):
        return None
    code = _codes[place - 1]
    lines = (line for start, end, line in code.co_lines() if start <= offset < end)
    return code.co_filename, next(lines, None) or code.co_firstlineno
