"""NumPy's classes and settings that would treat a tensor otherwise than an array."""

from __future__ import annotations

from types import GenericAlias
from typing import Any

import numpy as np

from .._core.tensor import Tensor
from ..errors import UnimplementedError
from ._calls import UFunc, as_tensors
from ._creation import empty

__all__ = ["errstate", "isscalar", "ndarray", "seterr", "ufunc", "vectorize"]


isscalar = np.isscalar


class _ArrayClass(type):
    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, Tensor | np.ndarray) and not isscalar(value)

    def __subclasscheck__(cls, other: type) -> bool:
        return other is cls or issubclass(other, Tensor | np.ndarray)

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(Tensor, name)


class ndarray(metaclass=_ArrayClass):
    """To `isinstance`, the class of tensors and of NumPy's arrays. Calling it is `empty`."""

    def __new__(
        cls,
        shape: Any,
        dtype: Any = float,
        buffer: Any = None,
        offset: int = 0,
        strides: Any = None,
        order: Any = None,
    ) -> Any:
        if buffer is not None or strides is not None:
            raise UnimplementedError("a tensor cannot be laid over a buffer; use np.frombuffer")
        return empty(shape, dtype, order or "C")

    def __init_subclass__(cls) -> None:
        raise UnimplementedError("a tensor cannot be of a subclass; derive from numpy.ndarray")

    def __class_getitem__(cls, parameters: Any) -> GenericAlias:
        return GenericAlias(cls, parameters)


class _UFuncClass(type):
    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, UFunc | np.ufunc)


class ufunc(metaclass=_UFuncClass):
    """To `isinstance`, the class of this namespace's ufuncs and of NumPy's."""


class vectorize(np.vectorize):
    """Calls a Python function on each element, in this process, and gives tensors."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Downloads the arguments, and uploads the result."""
        return as_tensors(super().__call__(*args, **kwargs), (*args, *kwargs.values()))


def _check_unnoticed(*actions: Any) -> None:
    for action in actions:
        if action in ("raise", "call", "log"):
            raise UnimplementedError(
                f"ops do not report floating-point errors, so {action!r} would never happen; "
                "test the result with np.isfinite"
            )


class errstate(np.errstate):
    """NumPy's, but it refuses to promise an exception or a call, since no op would give one."""

    def __init__(self, **actions: Any) -> None:
        _check_unnoticed(*actions.values())
        super().__init__(**actions)


def seterr(
    all: Any = None, divide: Any = None, over: Any = None, under: Any = None, invalid: Any = None
) -> Any:
    """NumPy's, with the refusal of `errstate`."""
    _check_unnoticed(all, divide, over, under, invalid)
    return np.seterr(all, divide, over, under, invalid)
