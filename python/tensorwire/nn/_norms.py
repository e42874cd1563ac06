"""Normalisation over the last axes."""

from __future__ import annotations

from collections.abc import Sequence

from .. import _namespace as tw
from .._array.reducing import inexact, widened
from .._core.convert import TensorLike, as_tensor, cast
from .._core.sizes import integers
from .._core.tensor import Tensor


def layer_norm(
    x: TensorLike,
    normalized_shape: int | Sequence[int],
    weight: TensorLike | None = None,
    bias: TensorLike | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """`(x - mean) / sqrt(variance + eps) * weight + bias`, over last axes of `normalized_shape`."""
    return _normalised(x, normalized_shape, weight, bias, eps, True)


def rms_norm(
    x: TensorLike,
    normalized_shape: int | Sequence[int],
    weight: TensorLike | None = None,
    eps: float | None = None,
) -> Tensor:
    """`x / sqrt(mean(x**2) + eps) * weight`, over last axes of `normalized_shape`.

    `eps` is by default that of float32, or for float64 its own.
    """
    return _normalised(x, normalized_shape, weight, None, eps, False)


def _normalised(
    x: TensorLike,
    shape: int | Sequence[int],
    weight: TensorLike | None,
    bias: TensorLike | None,
    eps: float | None,
    centred: bool,
) -> Tensor:
    x = inexact(as_tensor(x))
    y, axes = widened(x), tuple(range(-len(integers(shape, "a size")), 0))
    if centred:
        y = y - tw.mean(y, axis=axes, keepdims=True)
    eps = float(tw.finfo(y.dtype).eps) if eps is None else eps
    y = y / tw.sqrt(tw.mean(y * y, axis=axes, keepdims=True) + eps)
    if weight is not None:
        y = y * cast(as_tensor(weight), y.dtype)
    if bias is not None:
        y = y + cast(as_tensor(bias), y.dtype)
    return cast(y, x.dtype)
