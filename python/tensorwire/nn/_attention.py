"""Scaled dot-product attention."""

from __future__ import annotations

import math

from .. import _namespace as tw
from .._array.reducing import inexact, widened
from .._core.convert import TensorLike, as_tensor, cast, promote
from .._core.dtypes import kind
from .._core.sizes import known_size
from .._core.tensor import Tensor
from . import _activations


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
    dtype = q.dtype
    q, k, v = widened(q), widened(k), widened(v)
    if min(q.ndim, k.ndim) > 2 and 1 < known_size(k, -3) < known_size(q, -3):
        group = known_size(q, -3) // known_size(k, -3)
        k, v = tw.repeat(k, group, axis=-3), tw.repeat(v, group, axis=-3)
    scores = q @ k.mT * (1 / math.sqrt(known_size(q, -1)) if scale is None else scale)
    if mask is not None and kind((mask := as_tensor(mask)).dtype) == "b":
        scores = tw.where(mask, scores, -math.inf)
    elif mask is not None:
        scores = scores + cast(mask, scores.dtype)
    if causal:
        seen = tw.arange(known_size(q, -2))[:, None] >= tw.arange(known_size(k, -2))
        scores = tw.where(seen, scores, -math.inf)
    weights = _activations.softmax(scores, where=scores != -math.inf)
    if dropout:
        weights = _activations.dropout(weights, dropout, key=key)
    return cast(weights @ v, dtype)
