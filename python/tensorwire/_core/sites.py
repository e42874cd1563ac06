"""Numbers that stand for the user's source lines, so that a late error can name one.

A site is a code object's place in a list, shifted, plus an instruction's offset. Working out the
line is slow, so it waits until there is an error.
"""

import os
import sys
import threading
import warnings
from types import CodeType

from .._bridge import site as site

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_PYTHON = (os.path.dirname(os.__file__) + os.sep, "<frozen ")
#: The user's line is the one that called these. They are listed, since the user's own code may be
#: installed beside them.
_LIBRARIES = """
    array_api_compat array_api_extra einops joblib matplotlib numpy opt_einsum pandas pyarrow scipy
    seaborn skimage sklearn statsmodels torch xarray
"""
_OFFSET_BITS = 24

# Holding the code objects keeps their ids from being reused.
_codes: list[CodeType] = []
_bases: dict[int, int] = {}
_lock = threading.RLock()


def library_of(code: CodeType) -> str | None:
    """Returns the well-known array library that the code belongs to."""
    return _library_at(code.co_filename)


def _library_at(file: str) -> str | None:
    for name in _LIBRARIES.split():
        folders = getattr(sys.modules.get(name), "__path__", ())
        if any(file.startswith(folder + os.sep) for folder in folders):
            return name
    return None


def is_users(code: CodeType) -> bool:
    """Returns whether the code is neither ours, nor Python's, nor an array library's."""
    return base_of(code) != 0


def warn(message: str, category: type[Warning]) -> None:
    """Issues a warning at the innermost line outside this package."""
    level, frame = 1, sys._getframe()
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)


def is_users_file(file: str) -> bool:
    """Is `is_users` for the code in a file."""
    pythons = file.startswith(_PYTHON) and f"-packages{os.sep}" not in file
    return not (pythons or file.startswith(_PACKAGE) or _library_at(file))


def base_of(code: CodeType) -> int:
    """Returns the site of a code object's start, or 0 if the code is not the user's."""
    with _lock:
        if id(code) not in _bases:
            _codes.append(code)
            _bases[id(code)] = len(_codes) << _OFFSET_BITS if is_users_file(code.co_filename) else 0
        return _bases[id(code)]


def locate(number: int) -> tuple[str, int] | None:
    """Returns a site's file and line."""
    place, offset = divmod(number, 1 << _OFFSET_BITS)
    if not 0 < place <= len(_codes):
        return None
    code = _codes[place - 1]
    lines = (line for start, end, line in code.co_lines() if start <= offset < end)
    return _cell(code.co_filename) or code.co_filename, next(lines, None) or code.co_firstlineno


def _cell(file: str) -> str | None:
    """Returns a name such as `In[3]` for a file that IPython made up for a cell."""
    try:
        return str(sys.modules["IPython"].get_ipython().compile.format_code_name(file)[1])
    except (KeyError, AttributeError, TypeError):  # there is no shell, or it is not a cell
        return None
