"""Collectives: graphs of copies and arithmetic among a packed value's devices.

As graphs they need no machinery of their own. They run on the workers, stock TensorFlow's too,
fail everywhere when one member does, and are differentiated like any other ops.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from .. import _array as xp
from .._array.reducing import inexact, widened
from .._core import tree
from .._core.convert import as_tensor, cast, scalar
from .._core.device import Device
from .._core.dispatch import apply, apply_many, op
from .._core.dtypes import int32, int64, kind
from .._core.op import COPY
from .._core.scope import current_scope, device
from .._core.sizes import integer, one_axis, shape_vector
from .._core.tensor import Tensor
from .._values.packed import Packed
from .._values.variable import read_variables
from ..errors import DTypeError, InvalidArgumentError
from .function import Function

#: Up to this size a message costs more than its bytes, so a tensor is not cut into pieces.
_SMALL_BYTES = 32 << 10
#: Up to this many members, each sends a small tensor straight to all the others.
_FEW_MEMBERS = 4

_REDUCTIONS = ("sum", "mean", "max", "min")


def all_reduce(p: Any, op: Literal["sum", "mean", "max", "min"] = "sum") -> Any:
    """Combines the members of each packed value in `p`, which may be nested, element by element.

    The results are packed, with bit-identical members. In a "mean" all members weigh the same. The
    dtype stays, except that bools are summed as int64 and a mean of integers is a float64.
    """
    if not isinstance(op, str) or op not in _REDUCTIONS:
        raise InvalidArgumentError(f"all_reduce: op is {op!r}, not one of {_REDUCTIONS}")
    return _collective(_ALL_REDUCE, p, op)


def all_gather(p: Any, axis: int = 0) -> Any:
    """Gives every member of each packed value in `p` all the members, joined along an axis.

    `p` may be nested. The members' sizes may differ along the axis; scalars make a vector.
    """
    return _collective(_ALL_GATHER, p, integer(axis, "an axis"))


class _Collective(Function):
    """Sizes vary by right here, so it does not warn of new traces."""

    _warns = False

    def __init__(self, name: str, each: Callable[[Sequence[Tensor], Any], list[Tensor]]) -> None:
        def whole(packs: list[Tensor], option: Any) -> list[Tensor]:
            reads: list[Any] = read_variables(packs)
            return [Packed(each(p._members, option), replicated=True) for p in reads]

        super().__init__(whole, None, False, name)


def _collective(function: _Collective, p: Any, option: object) -> Any:
    packs, structure = tree.flatten(p)
    for x in packs:
        if not (isinstance(x, Tensor) and x._packed):
            raise DTypeError(
                f"{function._name} takes packed values, not {type(x).__name__}; "
                "make one with tw.pack, tw.scatter or tw.replicate"
            )
    if not packs:
        return p
    run = function if current_scope().trace is None else function._function
    if current_scope().device is None:
        return tree.unflatten(structure, run(packs, option))
    with device(None):
        return tree.unflatten(structure, run(packs, option))


def _combined(parts: Sequence[Tensor], how: str, where: Device) -> Tensor:
    """Reduces in the members' order, so that any device gets the same bits."""
    with device(where):
        if how in ("max", "min"):
            return (xp.max if how == "max" else xp.min)(xp.stack(parts), axis=0)
        parts = [cast(x, int64) if kind(x.dtype) == "b" else x for x in parts]
        if how == "mean":
            parts = [inexact(x) for x in parts]
        dtype = parts[0].dtype
        if kind(dtype) == "f":
            parts = [widened(x) for x in parts]
        if None in parts[0]._static_shape + parts[-1]._static_shape or len(parts) != 2:
            total = apply(op("AddN"), *parts)  # which, unlike AddV2, checks the sizes
        else:
            total = apply(op("AddV2"), *parts)  # which can overwrite either and be fused
        return cast(total / len(parts) if how == "mean" else total, dtype)


def _reduce(members: Sequence[Tensor], how: str) -> list[Tensor]:
    shapes: list[Any] = [x._static_shape for x in members]
    if any(len(set(sizes) - {None}) > 1 for sizes in zip(*shapes, strict=True)):
        raise InvalidArgumentError(
            f"all_reduce needs members of one shape, not {', '.join(map(str, shapes))}"
        )
    devices, count = [x.device for x in members], len(members)
    known = all(None not in shape for shape in shapes)
    small = known and math.prod(shapes[0]) * members[0].itemsize <= _SMALL_BYTES
    # Two members that swap whole tensors send no more than they would in pieces.
    if count <= 2 or (small and count <= _FEW_MEMBERS):
        return [_combined(members, how, d) for d in devices]
    if small:
        total = _combined(members, how, devices[0])
        return [apply(COPY, total, device=d) for d in devices]

    # Each member reduces one piece and hands it out, so it sends 2 (n - 1) / n of the tensor.
    columns = zip(*[_pieces(x, count) for x in members], strict=True)
    totals = [_combined(parts, how, d) for parts, d in zip(columns, devices, strict=True)]
    results = []
    for x in members:
        with device(x.device):
            results.append(apply(op("Reshape"), xp.concat(totals), shape_vector(x)))
    return results


def _pieces(x: Tensor, count: int) -> Sequence[Tensor]:
    with device(x.device):
        flat = xp.reshape(x, (-1,))
        size = shape_vector(flat) if flat.size is None else flat.size
        sizes = (size + np.arange(count)) // count
        return apply_many(op("SplitV", num_split=count), flat, as_tensor(sizes), scalar(0, int32))


def _gather(members: Sequence[Tensor], axis: int) -> list[Tensor]:
    """Each member sends its piece to every other, which is less than the result in all."""
    axis, results = one_axis(axis, members[0].ndim or 1), []
    for x in members:
        with device(x.device):
            results.append(xp.concat(members, axis=axis) if x.ndim else xp.stack(members))
    return results


_ALL_REDUCE = _Collective("all_reduce", _reduce)
_ALL_GATHER = _Collective("all_gather", _gather)
