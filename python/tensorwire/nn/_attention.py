"""Scaled dot-product attention."""

from __future__ import annotations

import math

from .. import _namespace as tw
from .._array.reducing import inexact
from .._core.convert import TensorLike, as_tensor, cast, promote, scalar
from .._core.dispatch import apply, apply_many, op
from .._core.dtypes import bool as bool_
from .._core.dtypes import float32, float64, int64, kind
from .._core.sizes import known_size, sizes_of, vector
from .._core.tensor import Tensor
from ..errors import InvalidArgumentError
from ..random import _uniform_like
from ._arguments import real, reshaped

#: A float32 that `tw.random` draws is a multiple of one over this.
_DRAWS = 2**23


def attention(
    q: TensorLike,
    k: TensorLike,
    v: TensorLike,
    mask: TensorLike | None = None,
    *,
    causal: bool = False,
    scale: float | None = None,
    dropout: float = 0.0,
    key: TensorLike | None = None,
) -> Tensor:
    """`softmax(q @ k.mT * scale + mask) @ v`, for operands of shape `(..., heads, length, width)`.

    A bool `mask` is true where a query may look, and a float one is added. With `causal`, query `i`
    sees the keys up to `i`. A query that sees no key gives zeros. `k` and `v` may have fewer heads
    than `q`, each of which then serves a run of its heads. `scale` is `1 / sqrt(width)` by default.
    `dropout` is the rate at which weights are dropped, by `key` as in `tw.random`.
    """
    q, k, v = (inexact(x) for x in promote(q, k, v))
    if min(q.ndim, k.ndim, v.ndim) < 2:
        raise InvalidArgumentError(
            f"attention needs at least two axes, not {q.ndim}, {k.ndim} and {v.ndim}"
        )
    mask = scalar(True, bool_) if mask is None else as_tensor(mask)
    if kind(mask.dtype) in "iu":
        mask = cast(mask, q.dtype)
    scale = 1 / math.sqrt(known_size(q, -1) or 1) if scale is None else real(scale, "scale")
    rate, heads, shared = real(dropout, "dropout", 0, 1), _heads(q), _heads(k)
    if _heads(v) != shared:
        k, v, shared = _repeated(k, heads), _repeated(v, heads), heads
    splits = 1 < shared < heads
    if splits and (heads % shared or _heads(mask) not in (1, heads)):
        raise InvalidArgumentError(
            f"{heads} heads of queries do not fit {shared} of keys and {_heads(mask)} of the mask"
        )
    seeds = _seeds(q, [k, v, mask], key) if rate else scalar(0, int64)
    if splits:
        q, k, v, mask, seeds = (_split_heads(x, shared) for x in (q, k, v, mask, seeds))
    attend = op(
        "TwAttention",
        scale=scale,
        causal=bool(causal),
        dropout=rate,
        grouped=heads > 1 and _heads(k) == _heads(v) == 1 and min(k.ndim, v.ndim) > 2,
        U=float64 if q.dtype == float64 else float32,
    )
    mixed = apply_many(attend, q, k, v, mask, seeds)[0]
    if not splits:
        return mixed
    sizes = sizes_of(mixed)
    return reshaped(mixed, [*sizes[:-4], heads, *sizes[-2:]])


def _heads(x: Tensor) -> int:
    """The size of the axis of heads. One that is not known counts as 0, and so is not grouped."""
    return (x._static_shape[-3] or 0) if x.ndim > 2 else 1


def _repeated(x: Tensor, heads: int) -> Tensor:
    own = _heads(x)
    return tw.repeat(x, heads // own, axis=-3) if 1 < own < heads else x


def _split_heads(x: Tensor, groups: int) -> Tensor:
    """Makes the axis of heads two: the groups, and the heads in each."""
    if x.ndim < 3:
        return x
    sizes, groups = sizes_of(x), min(groups, _heads(x))
    return reshaped(x, [*sizes[:-3], groups, _heads(x) // groups, *sizes[-2:]])


def _seeds(q: Tensor, others: list[Tensor], key: TensorLike | None) -> Tensor:
    """Draws 46 bits for each query of each head, from which the op decides what to drop."""
    sizes = [*sizes_of(q)[:-1], 2]
    for x in others:
        sizes[:0] = [1] * (x.ndim - len(sizes))
        for axis, size in enumerate(sizes_of(x)[:-2], len(sizes) - x.ndim):
            if isinstance(sizes[axis], int) and sizes[axis] == 1:
                sizes[axis] = size
    like = apply(op("BroadcastTo"), tw.any(q[..., :0], axis=-1, keepdims=True), vector(sizes))
    draws = cast(_uniform_like(like, key) * _DRAWS, int64)
    return reshaped(draws[..., 0] * _DRAWS + draws[..., 1], [*sizes[:-1], 1])
