"""`numpy.linalg`, making tensors."""

import numpy.linalg as _theirs

from . import _names

__all__, __getattr__, __dir__ = _names.mirror(globals(), _theirs)
