"""Gives indexing and the commonest operators on tensors of one dtype a path in C."""

from collections.abc import Iterable

import numpy as np

from .. import _bridge
from .._array import elementwise, indexing
from .._core.convert import COPIED_BYTES, scalar
from .._core.dtypes import BY_CODE, CODES, bool, float64
from .._core.op import op
from .._core.tensor import Tensor
from .._views import lowering

_FORWARD, _REFLECTED, _IN_PLACE, _PRODUCT = range(4)
_ARITHMETIC = {"add": "ADD", "sub": "SUBTRACT", "mul": "MULTIPLY", "truediv": "DIVIDE"}
_COMPARISONS = {"lt": "LESS", "gt": "GREATER", "le": "LESS_EQUAL", "ge": "GREATER_EQUAL"}


def _constant(value: float, code: int) -> Tensor:
    return scalar(value, BY_CODE[code])


def _put_in_front(name: str, form: int, number: int, *codes: Iterable[int]) -> None:
    alike, with_int, with_float = (sum(1 << code for code in each) for each in codes)
    method = getattr(Tensor, name)
    setattr(Tensor, name, _bridge.Operator(form, number, (alike, with_int, with_float), method))


def add_shortcuts() -> None:
    """Puts C in front of the Python methods, which must be there."""
    _bridge.bind_shortcuts(
        indexing.getitem, indexing.setitem, lowering.read_element, lowering.write
    )
    _bridge.bind_operands(np.ndarray, np.float64, CODES[float64], CODES, COPIED_BYTES, _constant)
    for name, constant in (_ARITHMETIC | _COMPARISONS).items():
        binary = getattr(elementwise, constant)
        codes = binary._direct, binary._direct_with[int], binary._direct_with[float]
        _put_in_front(f"__{name}__", _FORWARD, binary.op.id, *codes)
        if name in _ARITHMETIC:
            _put_in_front(f"__r{name}__", _REFLECTED, binary.op.id, *codes)
            _put_in_front(f"__i{name}__", _IN_PLACE, binary.op.id, *codes)
    for name, operation in ("__and__", op("LogicalAnd")), ("__or__", op("LogicalOr")):
        _put_in_front(name, _FORWARD, operation.id, [CODES[bool]], (), ())
    _put_in_front("__matmul__", _PRODUCT, -1, set(CODES.values()), (), ())
