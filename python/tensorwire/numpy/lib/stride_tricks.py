"""`numpy.lib.stride_tricks`, making tensors."""

import numpy.lib.stride_tricks as _theirs

from .. import _names

__all__, __getattr__, __dir__ = _names.mirror(globals(), _theirs, lacking="as_strided")
