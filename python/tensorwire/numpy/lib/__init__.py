"""`numpy.lib`, whose `stride_tricks` make tensors."""

import numpy.lib as _theirs

from .. import _names
from . import stride_tricks as stride_tricks

__all__, __getattr__, __dir__ = _names.mirror(globals(), _theirs)
