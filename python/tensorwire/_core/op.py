"""Ops bound to attributes. The core and each worker learn one once, and then know it by number."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import _bridge
from ..errors import DTypeError, InvalidArgumentError
from .dtypes import CODES, DType, as_dtype

# TensorFlow types these attributes as shapes, which Python writes like lists of ints.
_SHAPE_ATTRS = frozenset({"shape", "element_shape"})


class TensorAttr(NamedTuple):
    """An attribute whose value is the local tensor with this number."""

    number: int


class Op:
    """An op's name and attributes."""

    __slots__ = ("attrs", "id", "name")

    def __init__(self, name: str, attrs: Mapping[str, Any], number: int) -> None:
        self.name = name
        self.attrs = attrs
        self.id = number

    @property
    def stateful(self) -> bool:
        """Whether it has effects, reads what may change, or draws, so that each run matters."""
        return self is not COPY and _bridge.op_is_stateful(self.id)

    @property
    def draws(self) -> bool:
        """Whether each run may give other random numbers, as an op that we do not define may."""
        return self is not COPY and _bridge.op_draws(self.id)

    def __repr__(self) -> str:
        return f"Op({self.name!r}, {self.attrs!r})"


#: Not a kernel, but a copy of its one input to the given device, or else to the input's own.
COPY = Op("Copy", {}, -1)

_known: dict[object, Op] = {}
BY_NUMBER: dict[int, Op] = {}


def op(name: str, /, **attrs: object) -> Op:
    """Returns the op with these attributes, which are kept for good: pass few distinct values."""
    key = (name, *attrs.items())
    found = _known.get(key)
    if found is None:
        found = _known[key] = bind(name, attrs)
    return found


def bind(name: str, attrs: Mapping[str, Any], results: Sequence[DType] | None = None) -> Op:
    """Is `op` for any attributes, and for ops that only a worker defines."""
    if not isinstance(name, str) or not name.isprintable():
        raise InvalidArgumentError(f"{name!r} is not the name of an op")
    encoded = tuple([_encode(key, attrs[key]) for key in sorted(attrs)])
    codes = [CODES[dtype] for dtype in results or ()]
    # By their text, 0.0 and -0.0 differ, and all NaNs are one.
    key = name, repr(encoded), results is None, *codes
    if key not in _known:
        number = _bridge.signature(name, encoded, results is not None, codes)
        _known[key] = BY_NUMBER[number] = Op(name, attrs, number)
    return _known[key]


def _encode(name: str, value: object) -> tuple[str, str, bool, Any, Any, Any, Any]:
    """Returns the fields of the bridge's `Attr`."""
    if (
        isinstance(value, list | tuple)
        and not isinstance(value, TensorAttr)
        and name.rpartition(".")[2] not in _SHAPE_ATTRS
    ):
        listed, items = True, [_encode_one(name, item) for item in value]
    else:
        listed, items = False, [_encode_one(name, value)]
    kinds = {kind for kind, _ in items} or {"int"}
    if kinds == {"int", "float"}:
        kinds = {"float"}
    if len(kinds) > 1:
        raise DTypeError(f"attribute {name} mixes values of several types: {value!r}")
    kind = kinds.pop()
    columns: list[object] = [(), (), (), ()]
    columns[{"float": 1, "bytes": 2, "shape": 3}.get(kind, 0)] = [item for _, item in items]
    ints, floats, strings, shapes = columns
    return name, kind, listed, ints, floats, strings, shapes


def _encode_one(name: str, value: object) -> tuple[str, object]:
    match value:
        case TensorAttr(number):
            return "tensor", number
        case bool() | np.bool_():
            return "bool", int(value)
        case int() | np.integer():
            return "int", _int64(name, value)
        case float() | np.floating():
            return "float", float(value)
        case str():
            return "bytes", value.encode(errors="surrogateescape")
        case bytes():
            return "bytes", value
        case np.dtype() | type():
            return "dtype", CODES[as_dtype(value)]
        case list() | tuple():
            return "shape", [None if size is None else _int64(name, size) for size in value]
    raise DTypeError(f"attribute {name} cannot be {value!r}")


def _int64(name: str, value: object) -> int:
    if not isinstance(value, int | np.integer) or not -(2**63) <= int(value) < 2**63:
        raise InvalidArgumentError(f"attribute {name}: {value!r} is not a 64-bit integer")
    return int(value)


# The ops that many modules issue.
ADD = op("AddV2")
BROADCAST_TO = op("BroadcastTo")
IDENTITY = op("Identity")
RESHAPE = op("Reshape")
SCATTER = op("TensorScatterUpdate")
SELECT = op("SelectV2")
