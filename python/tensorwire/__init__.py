"""Use other machines' devices as if they were your own."""

# ruff: noqa: F403

import importlib as _importlib
import typing as _typing

from . import _python_build as _python_build

# isort: split
from . import _dtypes
from . import errors as errors
from ._tensor import Tensor as Tensor

# isort: split
from . import _einops  # noqa: F401 - it makes tensors known to einops
from . import _progress as _progress
from . import _quick_operators as _quick_operators
from . import fft as fft
from . import linalg as linalg
from . import nn as nn
from . import random as random
from . import testing as testing
from ._array.constants import *
from ._array.constants import __array_api_version__ as __array_api_version__
from ._array.creation import *
from ._array.data_types import *
from ._array.elementwise import *
from ._array.indexing import *
from ._array.inspection import *
from ._array.inspection import __array_namespace_info__ as __array_namespace_info__
from ._array.linear_algebra import *
from ._array.manipulation import *
from ._array.searching import *
from ._array.sets import *
from ._array.sorting import *
from ._array.statistics import *
from ._array.utility import *
from ._autodiff import grad as grad
from ._autodiff import stop_gradient as stop_gradient
from ._autodiff import value_and_grad as value_and_grad
from ._cluster import Cluster as Cluster
from ._cluster import connect as connect
from ._collectives import all_gather as all_gather
from ._collectives import all_reduce as all_reduce
from ._convert import asarray as asarray
from ._convert import raw_op as raw_op
from ._device import Device as Device
from ._dlpack import from_dlpack as from_dlpack
from ._downloads import no_downloads as no_downloads
from ._dtypes import bool as bool
from ._dtypes import complex64 as complex64
from ._dtypes import complex128 as complex128
from ._dtypes import float16 as float16
from ._dtypes import float32 as float32
from ._dtypes import float64 as float64
from ._dtypes import int8 as int8
from ._dtypes import int16 as int16
from ._dtypes import int32 as int32
from ._dtypes import int64 as int64
from ._dtypes import uint8 as uint8
from ._dtypes import uint16 as uint16
from ._dtypes import uint32 as uint32
from ._dtypes import uint64 as uint64
from ._einsum import einsum as einsum
from ._files import load as load
from ._files import read as read
from ._files import save as save
from ._files import write as write
from ._function.control import cond as cond
from ._function.control import while_loop as while_loop
from ._function.function import function as function
from ._local import LocalCluster as LocalCluster
from ._packed import pack as pack
from ._packed import replicate as replicate
from ._packed import scatter as scatter
from ._packed import unpack as unpack
from ._profile import profile as profile
from ._scope import device as device
from ._scope import sync as sync
from ._scope import synchronous as synchronous
from ._slurm import SlurmCluster as SlurmCluster
from ._ssh.cluster import SSHCluster as SSHCluster
from ._variable import Variable as Variable

__version__ = "0.1.0"

bfloat16: _dtypes.DType
if _typing.TYPE_CHECKING:
    from . import numpy as numpy
else:

    def __getattr__(name):
        if name == "bfloat16":
            return _dtypes.load_bfloat16()
        if name == "numpy":
            return _importlib.import_module(".numpy", __name__)
        if name == "__all__":
            return [name for name in __dir__() if not name.startswith("_")]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        # `numpy` is left out, so that `import *` does not hide NumPy itself.
        return [*(name for name in globals() if name != "numpy"), "bfloat16"]
