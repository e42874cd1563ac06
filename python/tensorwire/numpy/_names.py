"""Fills a module with the names of one of NumPy's, as they are first asked for.

They follow the NumPy that is installed, so no list of them could be written down here.
"""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from ._calls import UFunc, making_tensors


def mirror(
    ours: dict[str, Any], theirs: ModuleType, lacking: str = "", unchanged: str = ""
) -> tuple[list[str], Callable[[str], Any], Callable[[], list[str]]]:
    """Returns `__all__`, `__getattr__` and `__dir__` for the module whose globals are `ours`."""
    module, absent, same = ours["__name__"], set(lacking.split()), set(unchanged.split())
    public = getattr(theirs, "__all__", None) or dir(theirs)
    names = sorted(name for name in public if not name.startswith("_") and name not in absent)

    def find(name: str) -> Any:
        if name in absent:
            raise AttributeError(
                f"{module} lacks {name}, which cannot work on tensors; "
                f"use {theirs.__name__}.{name} on x.numpy()"
            )
        if name not in names:
            raise AttributeError(f"{module} has no {name!r}, nor has NumPy {np.__version__}")
        value = getattr(theirs, name)
        if isinstance(value, np.ufunc):
            value = UFunc.of(value)
        elif callable(value) and not isinstance(value, type) and name not in same:
            value = making_tensors(value)
            value.__module__, value.__qualname__ = module, name  # by which it is pickled
        return ours.setdefault(name, value)

    return names, find, lambda: names
