"""The array functions: the layers above are written in them, and the package exports them."""

# ruff: noqa: F403

from . import fft as fft
from . import linalg as linalg
from . import random as random
from ._array.constants import *
from ._array.creation import *
from ._array.data_types import *
from ._array.elementwise import *
from ._array.indexing import *
from ._array.inspection import *
from ._array.linear_algebra import *
from ._array.manipulation import *
from ._array.searching import *
from ._array.sets import *
from ._array.sorting import *
from ._array.statistics import *
from ._array.utility import *
from ._autodiff import stop_gradient as stop_gradient
from ._core.convert import asarray as asarray
from ._core.convert import raw_op as raw_op
from ._core.dtypes import bool as bool
from ._core.dtypes import complex64 as complex64
from ._core.dtypes import complex128 as complex128
from ._core.dtypes import float16 as float16
from ._core.dtypes import float32 as float32
from ._core.dtypes import float64 as float64
from ._core.dtypes import int8 as int8
from ._core.dtypes import int16 as int16
from ._core.dtypes import int32 as int32
from ._core.dtypes import int64 as int64
from ._core.dtypes import uint8 as uint8
from ._core.dtypes import uint16 as uint16
from ._core.dtypes import uint32 as uint32
from ._core.dtypes import uint64 as uint64
from ._core.scope import device as device
from ._core.tensor import Tensor as Tensor
from ._linalg.einsum import einsum as einsum
from ._views.dlpack import from_dlpack as from_dlpack
