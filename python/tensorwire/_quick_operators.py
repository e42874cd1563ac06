"""Gives the commonest operators a path with no Python frame, for two tensors of one dtype."""

from . import _bridge
from ._array import elementwise
from ._tensor import Tensor

for _name, _binary in {
    "__add__": elementwise.ADD,
    "__sub__": elementwise.SUBTRACT,
    "__mul__": elementwise.MULTIPLY,
    "__truediv__": elementwise.DIVIDE,
    "__lt__": elementwise.LESS,
    "__gt__": elementwise.GREATER,
}.items():
    _dtypes = sum(1 << code for code in _binary._direct)
    setattr(Tensor, _name, _bridge.Operator(_binary.op.id, _dtypes, getattr(Tensor, _name)))
