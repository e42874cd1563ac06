"""Ops that have no room for a batch, written for one example in terms of others that have.

An op that has no entry here is rewritten by its decomposition.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from .._core.convert import cast, ints, scalar
from .._core.decompose import decomposed
from .._core.dispatch import apply, op
from .._core.dtypes import bool as bool_
from .._core.dtypes import int64, kind
from .._core.op import BROADCAST_TO, SELECT, bind
from .._core.sizes import positions, shape_vector, size_tensor, sizes_of
from .._core.tensor import Tensor
from ..errors import UnimplementedError
from .stacks import reshaped
from .use import Use

Rewritten: TypeAlias = Callable[[Sequence[Tensor]], Sequence[Tensor]]
_Rewrite: TypeAlias = Callable[..., Tensor]

#: For each op, which uses its rewrite serves, and that rewrite.
_REWRITES: dict[str, tuple[Callable[[Use], bool], _Rewrite]] = {}


def rewritten(use: Use) -> Rewritten | None:
    """Returns the op as a function of one example's inputs, if that is possible."""
    if use.op.name in _REWRITES:
        serves, rewrite = _REWRITES[use.op.name]
        if serves(use):
            return lambda inputs: [rewrite(use, *inputs)]
    try:
        return decomposed(use.op, [(spec.dtype, len(spec.shape)) for spec in use.specs])
    except UnimplementedError:
        return None


def _rewrite(name: str, serves: Callable[[Use], bool]) -> Callable[[_Rewrite], _Rewrite]:
    def register(rewrite: _Rewrite) -> _Rewrite:
        _REWRITES[name] = serves, rewrite
        return rewrite

    return register


def _leading(condition: Tensor, rank: int) -> Tensor:
    """Makes a condition on the first axes broadcast over the others."""
    return reshaped(condition, (*sizes_of(condition), *[1] * (rank - condition.ndim)))


@_rewrite("Select", lambda _: True)
def _select(_: Use, condition: Tensor, yes: Tensor, no: Tensor) -> Tensor:
    return apply(SELECT, _leading(condition, yes.ndim), yes, no)


@_rewrite("OneHot", lambda use: any(use.marked[2:]))
def _one_hot(use: Use, indices: Tensor, depth: Tensor, on: Tensor, off: Tensor) -> Tensor:
    hot = apply(use.op, indices, depth, scalar(True, bool_), scalar(False, bool_))
    return apply(SELECT, hot, on, off)


@_rewrite("PadV2", lambda use: use.only(0, 2))
def _pad(_: Use, x: Tensor, widths: Tensor, value: Tensor) -> Tensor:
    everywhere = apply(BROADCAST_TO, scalar(True, bool_), shape_vector(x))
    inside, padded = (apply(op("Pad"), each, widths) for each in (everywhere, x))
    return apply(SELECT, inside, padded, value)


@_rewrite("Slice", lambda use: use.only(0, 1) and min(use.specs[2].values or [-1]) >= 0)
def _block(use: Use, x: Tensor, begin: Tensor, _: Tensor) -> Tensor:
    begin, lengths = cast(begin, int64), sizes_of(x)
    for axis, size in enumerate(use.specs[2].values or ()):
        # A start before the axis is put after it, where it is out of range.
        start = apply(SELECT, begin[axis] < 0, size_tensor(lengths[axis]), begin[axis])
        x = apply(op("GatherV2"), x, start + positions(size, None), scalar(axis, int64))
    return x


@_rewrite("TwMaskUpdate", lambda use: use.specs[2].shape[0] == 1)
def _update_masked(_: Use, x: Tensor, mask: Tensor, row: Tensor) -> Tensor:
    return apply(SELECT, _leading(mask, x.ndim), row, x)


@_rewrite("TwIsIn", lambda use: kind(use.specs[0].dtype) == "c")
def _is_in(_: Use, elements: Tensor, members: Tensor) -> Tensor:
    """The decomposition sorts, which it cannot do to complex numbers."""
    equal = apply(op("Equal"), _leading(elements, elements.ndim + members.ndim), members)
    return apply(op("Any"), equal, ints(range(elements.ndim, equal.ndim)))


@_rewrite("TwConv", lambda use: any(use.marked[2:]))
def _convolve(use: Use, x: Tensor, weight: Tensor, *operands: Tensor) -> Tensor:
    plain = apply(bind("TwConv", {**use.op.attrs, "steps": ()}), x, weight)
    return apply(op("TwScaleChannels", steps=tuple(use.attr("steps"))), plain, *operands)
