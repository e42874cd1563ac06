"""What a tensor gives as its `__class__` when an abstract class, such as `Number`, checks it.

A scalar gives one of these classes, which have no instances. So it is a `numbers.Number` as
NumPy's are, and that is what `numpy.isscalar` looks for.
"""

from __future__ import annotations

import abc
import numbers
from types import CodeType, FrameType

import numpy as np

from .. import _bridge
from .._core.dtypes import kind
from .._core.tensor import Tensor
from .._views import shuffling
from ..errors import Error


def _scalar_class(abstract: abc.ABCMeta) -> type:
    made = type("Tensor", (Tensor,), {"__slots__": (), "__module__": Tensor.__module__})
    return abstract.register(made)


_INTEGER, _REAL = _scalar_class(numbers.Integral), _scalar_class(numbers.Real)
_BY_KIND = {
    "b": _scalar_class(numbers.Number),
    "i": _INTEGER,
    "u": _INTEGER,
    "f": _REAL,
    "c": _scalar_class(numbers.Complex),
}
_ASKERS = [abc.ABCMeta.__instancecheck__.__code__]


def _class_of(x: Tensor, check: FrameType) -> type:
    if check.f_code is not _ASKERS[0]:
        return type(x) if x.ndim else np.ndarray
    if x._measured:
        x._measured = False
        shuffling.note_class_check(x, check)
    try:
        return _BY_KIND.get(kind(x.dtype), type(x)) if x._is_scalar else type(x)
    except Error:  # it has failed, and has no rank
        return type(x)


def add_classes() -> None:
    """Has the bridge ask here whenever `isinstance` is given a tensor and an abstract class."""
    _bridge.bind_classes(_ASKERS, _class_of)


def pass_as_array(code: CodeType) -> None:
    """Makes a tensor of rank 0 a `numpy.ndarray` to the `isinstance` calls in some code."""
    if code not in _ASKERS:
        _ASKERS.append(code)
