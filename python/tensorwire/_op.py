"""Ops bound to attributes. The core and each worker learn one once, and then know it by number."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _bridge
from ._dtypes import CODES, DType, as_dtype
from ._native import checked
from .errors import DTypeError, InvalidArgumentError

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
    encoded = json.dumps({key: _encode(key, value) for key, value in attrs.items()}, sort_keys=True)
    codes = "?" if results is None else ",".join(str(CODES[dtype]) for dtype in results)
    key = (name, encoded, codes)
    if key not in _known:
        _known[key] = Op(name, attrs, checked(_bridge.signature(*key)))
    return _known[key]


def _encode(name: str, value: object) -> dict[str, object]:
    if not isinstance(value, list | tuple) or isinstance(value, TensorAttr):
        kind, text = _encode_one(name, value)
        return {"Kind": kind, "Values": [text]}
    if name in _SHAPE_ATTRS:
        return {"Kind": "shape", "Values": [_encode_shape(value)]}
    items = [_encode_one(name, item) for item in value]
    kinds = {kind for kind, _ in items} or {"int"}
    if kinds == {"int", "float"}:
        kinds = {"float"}
    if len(kinds) > 1:
        raise DTypeError(f"attribute {name} mixes values of several types: {value!r}")
    return {"Kind": kinds.pop(), "List": True, "Values": [text for _, text in items]}


def _encode_shape(sizes: Sequence[object]) -> str:
    return ",".join("-1" if size is None else str(size) for size in sizes)


def _encode_one(name: str, value: object) -> tuple[str, str]:
    match value:
        case TensorAttr(number):
            return "tensor", str(number)
        case bool() | np.bool_():
            return "bool", str(value)
        case int() | np.integer():
            return "int", str(value)
        case float() | np.floating():
            return "float", repr(float(value))
        case str():
            return "str", value
        case bytes():
            return "str", value.decode(errors="replace")
        case np.dtype() | type():
            return "dtype", str(CODES[as_dtype(value)])
        case list() | tuple():
            return "shape", _encode_shape(value)
    raise DTypeError(f"attribute {name} cannot be {value!r}")
