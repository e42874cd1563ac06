"""Batching rules of the draws from a key. Each example gets the bits that it would get alone."""

from __future__ import annotations

from .._core.convert import cast, ints, scalar
from .._core.dispatch import apply, apply_here, op
from .._core.dtypes import int64
from .._core.sizes import positions, size_tensor, sizes_of
from .._core.tensor import Tensor
from .rules import Stacks, rule
from .use import Use

_PERMUTATIONS, _GATHER = op("TwPermutations"), op("GatherV2")


def _keyed(use: Use) -> list[Tensor]:
    """Returns the inputs after the first, with a key and bounds for each example."""
    return [x if i == 3 else use.stack(i) for i, x in enumerate(use.inputs) if i]


@rule("StatelessRandomGetKeyCounter")
def _key_counter(use: Use) -> Stacks:
    return use.issue(op("TwKeyCounters"), *use.inputs)


@rule("StatelessRandomUniformV2", "StatelessRandomNormalV2", "StatelessTruncatedNormalV2")
@rule("StatelessRandomUniformIntV2", "StatelessRandomUniformFullIntV2", "TwDraws")
def _draw(use: Use) -> Stacks:
    if use.marked[0] or use.marked[3]:
        return None
    name, dtype = use.attr("draw", use.op.name), use.operands.outputs[0].dtype
    shape = cast(use.inputs[0], int64)
    return use.issue(op("TwDraws", draw=name, dtype=dtype), shape, *_keyed(use))


@rule("StatelessShuffle")
def _shuffle(use: Use) -> Stacks:
    if use.marked[3]:
        return None
    if not use.specs[0].shape:
        return [use.stack(0)]
    x, axis = use.inputs[0], int(use.marked[0])
    count, where = sizes_of(x)[axis], x.device if x.device._id else None
    if use.only(0):
        order = apply(use.op, positions(count, where), *use.inputs[1:])
        return use.issue(_GATHER, x, order, scalar(1, int64))
    orders = apply(_PERMUTATIONS, size_tensor(count), *_keyed(use), device=where)
    return use.issue(op("GatherV2", batch_dims=axis), x, orders, scalar(axis, int64))


@rule("TwShuffledRange")
def _shuffled_range(use: Use) -> Stacks:
    if use.marked[3] or (given := use.specs[0].values) is None:
        return None
    count, lo, hi = given
    (orders,) = use.issue(_PERMUTATIONS, scalar(count, int64), *_keyed(use))
    part = apply_here(op("Slice"), orders, ints((0, lo)), ints((use.size, hi - lo)))
    return [cast(part, use.operands.outputs[0].dtype)]
