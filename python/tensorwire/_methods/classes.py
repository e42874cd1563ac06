"""What a tensor gives as its `__class__` when an abstract class, such as `Number`, checks it.

A scalar gives one of these classes, which have no instances. So it is a `numbers.Number` as
NumPy's are, and that is what `numpy.isscalar` looks for.
"""

from __future__ import annotations

import abc
import numbers
from types import FrameType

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


def _class_of(x: Tensor, check: FrameType) -> type:
    if x._measured:
        x._measured = False
        shuffling.note_class_check(x, check)
    try:
        return _BY_KIND.get(kind(x.dtype), type(x)) if x._is_scalar else type(x)
    except Error:  # it has failed, and has no rank
        return type(x)


def add_classes() -> None:
    """Has the bridge ask here whenever `isinstance` is given a tensor and an abstract class."""
    _bridge.bind_classes(abc.ABCMeta.__instancecheck__.__code__, _class_of)
