"""`numpy.random`, making tensors.

A seed must give NumPy's numbers, so they are drawn in this process and uploaded. `tw.random` draws
on the device.
"""

import numpy.random as _theirs

from . import _draws, _names
from ._draws import Generator as Generator
from ._draws import RandomState as RandomState
from ._draws import default_rng as default_rng

globals().update(_draws.functions())
__all__, __getattr__, __dir__ = _names.mirror(globals(), _theirs)
