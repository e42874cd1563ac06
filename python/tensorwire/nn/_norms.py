"""Normalisation over the last axes."""

from __future__ import annotations

import math
from collections.abc import Sequence

from .._array.reducing import inexact
from .._core.convert import TensorLike, as_tensor, scalar
from .._core.dispatch import apply, op
from .._core.dtypes import float32, float64
from .._core.sizes import integers, sizes_of
from .._core.tensor import Tensor
from ..errors import InvalidArgumentError
from ._arguments import agree, fits, real, reshaped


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
    x, sizes = inexact(as_tensor(x)), integers(shape, "a size")
    if not sizes or not fits(x._static_shape[-len(sizes) :], sizes):
        raise InvalidArgumentError(
            f"normalized_shape {sizes} is not the end of the shape {x._static_shape}"
        )
    if eps is None:
        eps = 2.0**-52 if x.dtype == float64 else 2.0**-23
    norm = op("TwNorm", epsilon=real(eps, "eps"), centred=centred)
    affine = _row("weight", weight, sizes, 1), _row("bias", bias, sizes, 0)
    if len(sizes) == 1:
        return apply(norm, _ending_in(x, sizes), *affine)
    whole = sizes_of(x)
    rows = reshaped(_ending_in(x, sizes), [*whole[: -len(sizes)], math.prod(sizes)])
    return reshaped(apply(norm, rows, *affine), whole)


def _ending_in(x: Tensor, sizes: tuple[int, ...]) -> Tensor:
    """Has the device check the sizes that only it knows."""
    if None not in x._static_shape[-len(sizes) :]:
        return x
    return apply(op("EnsureShape", shape=(None,) * (x.ndim - len(sizes)) + sizes), x)


def _row(what: str, given: TensorLike | None, sizes: tuple[int, ...], default: int) -> Tensor:
    if given is None:
        return scalar(default, float32)
    row = inexact(as_tensor(given))
    agree(what, row, sizes)
    return row if len(sizes) == 1 else reshaped(row, [math.prod(sizes)])
