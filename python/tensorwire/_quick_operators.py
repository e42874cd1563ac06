"""Gives the commonest operators a path with no Python frame, for two tensors of one dtype."""

from . import _bridge
from ._array import elementwise, indexing
from ._tensor import Tensor

_FUNCTIONS = {
    "__add__": "ADD",
    "__sub__": "SUBTRACT",
    "__mul__": "MULTIPLY",
    "__truediv__": "DIVIDE",
    "__lt__": "LESS",
    "__gt__": "GREATER",
}

_bridge.bind_indexing(indexing.getitem, indexing.setitem)

for _name, _constant in _FUNCTIONS.items():
    _binary = getattr(elementwise, _constant)
    _dtypes = sum(1 << code for code in _binary._direct)
    setattr(Tensor, _name, _bridge.Operator(_binary.op.id, _dtypes, getattr(Tensor, _name)))
