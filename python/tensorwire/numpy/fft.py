"""`numpy.fft`, making tensors."""

import numpy.fft as _theirs

from . import _names

__all__, __getattr__, __dir__ = _names.mirror(globals(), _theirs)
