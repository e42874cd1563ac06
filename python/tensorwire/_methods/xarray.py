"""Shows xarray a tensor as it shows NumPy's arrays, so that all of it runs on the device.

xarray has no hook for this, and we leave its code alone. It decides by the attributes that it
finds, so these depend on who asks. Should its code move, it sees what everyone else does.
"""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Callable
from types import CodeType, FrameType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from .._array.elementwise import isnan
from .._core.tensor import Tensor
from .classes import pass_as_array
from .loading import when_loaded


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _astype(x: Any, dtype: Any, **options: Any) -> Any:
    """Takes the method's options, and leaves to NumPy the objects that hold NaNs among bools."""
    if isinstance(x, Tensor) and np.dtype(dtype).kind in "OSUTMm":
        x = np.asarray(x)
    return x.astype(dtype, **options)


@functools.cache
def _names() -> ModuleType:
    ours, names = importlib.import_module("tensorwire.numpy"), ModuleType("tensorwire.numpy")
    vars(names).update(astype=_astype, __getattr__=functools.partial(getattr, ours))
    return names


def _numpy_names(*, api_version: str | None = None) -> ModuleType:
    return _names()


class _Namespace:
    """`__array_namespace__`, in which xarray looks for NumPy's names, such as `pad`."""

    def __init__(self, standard: Callable[..., ModuleType]) -> None:
        self._standard = standard

    def __get__(self, x: Tensor | None, owner: type | None = None) -> Any:
        asker = "" if x is None else _module(sys._getframe(1))
        if asker == "xarray.core.indexing":
            # Given a namespace, it refuses to pick points, and writes to points for a block.
            raise AttributeError("__array_namespace__")
        return _numpy_names if asker.startswith("xarray.") else self._standard.__get__(x, owner)


class _InIsNull:
    """An attribute that exists only for the `pandas.isnull` of xarray's `first` and `last`.

    That downloads an array, but asks the values of one of pandas' indexes for their NaNs.
    """

    def __init__(self, name: str, value: Callable[[Tensor], Any]) -> None:
        self._name, self._value = name, value

    def __get__(self, x: Tensor | None, owner: type | None = None) -> Any:
        if x is None:
            return self
        frame: FrameType | None = sys._getframe(1)
        while frame is not None and _module(frame).startswith("pandas.core.dtypes."):
            frame = frame.f_back
        if frame is None or _module(frame) != "xarray.core.nputils":
            raise AttributeError(f"a tensor has no attribute {self._name!r}")
        return self._value(x)


def _allow_scalar_keys() -> bool:
    """Has xarray read a key of rank 0 as a number, which it does only for NumPy's arrays."""
    variable = getattr(sys.modules.get("xarray.core.variable"), "Variable", None)
    if code := getattr(getattr(variable, "_broadcast_indexes", None), "__code__", None):
        for inner in code.co_consts:
            if isinstance(inner, CodeType) and "ndarray" in inner.co_names:
                pass_as_array(inner)
    return variable is not None


def add_attributes() -> None:
    """Gives them to `Tensor`, which must have its methods."""
    attributes = {
        "__array_namespace__": _Namespace(Tensor.__array_namespace__),
        "_typ": _InIsNull("_typ", lambda x: "index"),
        "_can_hold_na": _InIsNull("_can_hold_na", lambda x: True),
        "_values": _InIsNull(
            "_values", lambda x: SimpleNamespace(dtype=x.dtype, isna=lambda: isnan(x))
        ),
    }
    for name, attribute in attributes.items():
        setattr(Tensor, name, attribute)
    when_loaded("xarray", _allow_scalar_keys)
