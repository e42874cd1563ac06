"""Gives indexing and the commonest operators on tensors of one dtype a path in C."""

import numpy as np

from . import _bridge
from ._array import elementwise, indexing
from ._convert import COPIED_BYTES
from ._dtypes import CODES, bool
from ._op import op
from ._tensor import Tensor
from ._views import lowering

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

_bridge.bind_shortcuts(indexing.getitem, indexing.setitem, lowering.read_element, lowering.write)
_bridge.bind_arrays(np.ndarray, CODES, COPIED_BYTES)
for _name, _constant in _FUNCTIONS.items():
    _binary = getattr(elementwise, _constant)
    _dtypes = sum(1 << code for code in _binary._direct)
    setattr(Tensor, _name, _bridge.Operator(_binary.op.id, _dtypes, getattr(Tensor, _name)))
for _name, _op in ("__and__", op("LogicalAnd")), ("__or__", op("LogicalOr")):
    setattr(Tensor, _name, _bridge.Operator(_op.id, 1 << CODES[bool], getattr(Tensor, _name)))
