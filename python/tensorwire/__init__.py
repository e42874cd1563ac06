"""Use other machines' devices as if they were your own."""

# ruff: noqa: F403

import importlib as _importlib
import typing as _typing

from ._core import python_build as _python_build  # noqa: F401 - it checks before loading

# isort: split
from . import errors as errors
from ._core import dtypes as _dtypes

# isort: split
from . import _methods as _methods
from . import nn as nn
from . import optim as optim
from . import testing as testing
from . import tree as tree
from ._array.constants import __array_api_version__ as __array_api_version__
from ._array.inspection import __array_namespace_info__ as __array_namespace_info__
from ._array.sharding import persist as persist
from ._array.sharding import shard as shard
from ._autodiff import grad as grad
from ._autodiff import value_and_grad as value_and_grad
from ._batching import vmap as vmap
from ._clusters.cluster import Cluster as Cluster
from ._clusters.cluster import connect as connect
from ._clusters.hosted.dask import DaskCluster as DaskCluster
from ._clusters.hosted.ray import RayCluster as RayCluster
from ._clusters.local import LocalCluster as LocalCluster
from ._clusters.slurm import SlurmCluster as SlurmCluster
from ._clusters.ssh.cluster import SSHCluster as SSHCluster
from ._core import progress as _progress  # noqa: F401 - it reports long waits
from ._core.device import Device as Device
from ._core.downloads import no_downloads as no_downloads
from ._core.mesh import Mesh as Mesh
from ._core.scope import sync as sync
from ._core.scope import synchronous as synchronous
from ._display.profile import profile as profile
from ._files.client import load as load
from ._files.client import save as save
from ._files.worker import read as read
from ._files.worker import write as write
from ._function.collectives import all_gather as all_gather
from ._function.collectives import all_reduce as all_reduce
from ._function.control import cond as cond
from ._function.control import while_loop as while_loop
from ._function.custom import custom_vjp as custom_vjp
from ._function.function import function as function
from ._function.remat import remat as remat
from ._function.scan import scan as scan
from ._methods import einops as _einops  # noqa: F401 - it makes tensors known to einops
from ._methods.functions import bincount as bincount
from ._methods.functions import median as median
from ._namespace import *
from ._torch import from_torch as from_torch
from ._values.packed import pack as pack
from ._values.packed import replicate as replicate
from ._values.packed import scatter as scatter
from ._values.packed import unpack as unpack
from ._values.variable import Variable as Variable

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
