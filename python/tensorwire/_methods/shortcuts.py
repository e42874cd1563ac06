"""Gives indexing and the commonest operators on tensors of one dtype a path in C."""

import numpy as np

from .. import _bridge
from .._array import elementwise, indexing
from .._core.convert import COPIED_BYTES
from .._core.dtypes import CODES, bool
from .._core.op import op
from .._core.tensor import Tensor
from .._views import lowering

_FUNCTIONS = {
    "__add__": "ADD",
    "__sub__": "SUBTRACT",
    "__mul__": "MULTIPLY",
    "__truediv__": "DIVIDE",
    "__lt__": "LESS",
    "__gt__": "GREATER",
    "__le__": "LESS_EQUAL",
    "__ge__": "GREATER_EQUAL",
}


def add_shortcuts() -> None:
    """Puts C in front of the Python methods, which must be there."""
    _bridge.bind_shortcuts(
        indexing.getitem, indexing.setitem, lowering.read_element, lowering.write
    )
    _bridge.bind_arrays(np.ndarray, CODES, COPIED_BYTES)
    for name, constant in _FUNCTIONS.items():
        binary = getattr(elementwise, constant)
        dtypes = sum(1 << code for code in binary._direct)
        setattr(Tensor, name, _bridge.Operator(binary.op.id, dtypes, getattr(Tensor, name)))
    for name, operation in ("__and__", op("LogicalAnd")), ("__or__", op("LogicalOr")):
        setattr(
            Tensor, name, _bridge.Operator(operation.id, 1 << CODES[bool], getattr(Tensor, name))
        )
