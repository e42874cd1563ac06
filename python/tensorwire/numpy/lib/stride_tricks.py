"""`numpy.lib.stride_tricks`, making tensors."""

from typing import Any as _Any

import numpy.lib.stride_tricks as _theirs

from ..._numpy.table import VERSIONS as _VERSIONS
from .. import _names

__all__, __getattr__, __dir__ = _names.mirror(globals(), _theirs)


def as_strided(
    x: _Any, shape: _Any = None, strides: _Any = None, subok: bool = False, writeable: bool = True
) -> _Any:
    """Returns a view with any strides of whole elements. It raises if that leaves the base."""
    return _VERSIONS[_theirs.as_strided].run(x, shape, strides, writeable)
