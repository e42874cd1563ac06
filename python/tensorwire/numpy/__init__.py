"""NumPy's names and signatures, making tensors: `import tensorwire.numpy as np`.

Inside `tw.device(d)` new arrays are made on `d`, and so a NumPy script runs there. What a tensor
cannot hold, such as text or dates, stays in NumPy's arrays.
"""

import numpy as _numpy

from . import _names
from . import fft as fft
from . import lib as lib
from . import linalg as linalg
from . import random as random
from ._creation import *  # noqa: F403
from ._grids import *  # noqa: F403
from ._kinds import *  # noqa: F403

__version__ = _numpy.__version__

# These alias an array's memory, or are kinds of array that a tensor cannot be.
_LACKING = """
    asmatrix bmat core ctypeslib f2py flatiter ma matlib matrix memmap nditer nested_iters test
"""
# These give no array, so their arguments need not become tensors.
_UNCHANGED = """
    array2string array_repr array_str broadcast_shapes can_cast common_type einsum_path frompyfunc
    get_printoptions geterr info iscomplexobj isdtype isrealobj issubdtype iterable min_scalar_type
    ndim printoptions promote_types result_type save savetxt savez savez_compressed
    set_printoptions shape size
"""

__all__, __getattr__, __dir__ = _names.mirror(globals(), _numpy, _LACKING, _UNCHANGED)
