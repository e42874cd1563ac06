"""Pooling over 1 to 3 axes of space."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Literal, overload

import numpy as np

from .. import _namespace as tw
from .._array.reducing import widened
from .._core.convert import TensorLike, as_tensor, cast
from .._core.dispatch import apply, op
from .._core.sizes import home, integer, integers, known_size
from .._core.tensor import Tensor
from ..errors import InvalidArgumentError
from ._windows import PerAxis, Sliding, batched, per_axis, ranked_like, real_floats


@overload
def max_pool(
    x: TensorLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    return_indices: Literal[False] = False,
) -> Tensor: ...


@overload
def max_pool(
    x: TensorLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    *,
    return_indices: Literal[True],
) -> tuple[Tensor, Tensor]: ...


def max_pool(
    x: TensorLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """The maximum of each window over `x`, of shape `(batch, channels, *space)`.

    If `kernel_size` has an entry for each axis of space, `x` may lack the batch. The stride is
    `kernel_size` by default. With `ceil_mode`, a last window may overhang. The indices count the
    elements of one channel, and name the first of equal maxima, which gets all of the gradient.
    """
    x = real_floats(as_tensor(x), "max_pool")
    images, window, sliding = _slide("max_pool", x, kernel_size, stride, padding, dilation)
    if ceil_mode:
        sliding = _overhanging(images, window, sliding)
    attrs = {"window": window, **sliding._asdict()}
    y = ranked_like(cast(apply(op("TwMaxPool", **attrs), images), x.dtype), x)
    if return_indices:
        return y, ranked_like(apply(op("TwMaxPoolIndices", **attrs), images), x)
    return y


def avg_pool(
    x: TensorLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window, which slides as in `max_pool`.

    The padding counts as zeros, unless `count_include_pad` is false. What overhangs it never
    counts. `divisor_override` divides each sum in place of its count.
    """
    x = real_floats(as_tensor(x), "avg_pool")
    images, window, padded = _slide("avg_pool", x, kernel_size, stride, padding, 1)
    if divisor_override is not None and integer(divisor_override, "divisor_override") == 0:
        raise InvalidArgumentError("divisor_override must not be 0")
    sliding = _overhanging(images, window, padded) if ceil_mode else padded
    channels = known_size(images, 1)
    if images._static_shape[2:] == window and not any(padded.before) and divisor_override is None:
        means = tw.mean(images, axis=tuple(range(2, images.ndim)), keepdims=True)
        return ranked_like(cast(means, x.dtype), x)
    ones = tw.ones((channels, min(channels, 1), *window), dtype=images.dtype, device=home(images))
    sums = apply(op("TwConv", **sliding._asdict(), groups=max(channels, 1)), images, ones)
    if divisor_override is not None:
        means = sums / divisor_override
    elif sliding == padded and (count_include_pad or not any(padded.before)):
        means = sums / math.prod(window)
    else:
        means = sums / _counts(images, window, sliding, count_include_pad)
    return ranked_like(cast(means, x.dtype), x)


def _slide(
    name: str,
    x: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None,
    padding: PerAxis,
    dilation: PerAxis,
) -> tuple[Tensor, tuple[int, ...], Sliding]:
    """Checks a pool's options, and returns its op's input, the window's sizes and how it slides."""
    given = integers(kernel_size, "kernel_size")
    rank = x.ndim - 2 if np.ndim(kernel_size) == 0 or (len(given) == 1 < x.ndim - 2) else len(given)
    images = batched(widened(x), rank, name)
    window = per_axis(given, rank, "kernel_size", 1)
    unset = stride is None or (isinstance(stride, Sequence) and not stride)
    strides = window if stride is None or unset else per_axis(stride, rank, "stride", 1)
    dilations, pads = per_axis(dilation, rank, "dilation", 1), per_axis(padding, rank, "padding", 0)
    if any(2 * p > n for p, n in zip(pads, window, strict=True)):
        raise InvalidArgumentError(
            f"padding must be at most half of kernel_size {kernel_size}, not {padding}"
        )
    return images, window, Sliding(strides, dilations, pads, pads)


def _overhanging(images: Tensor, window: tuple[int, ...], sliding: Sliding) -> Sliding:
    """Pads each axis for one more window, where that would reach elements that the others miss."""
    after = []
    for i, (stride, dilation, pad, _) in enumerate(zip(*sliding, strict=True)):
        size = known_size(images, i + 2)
        room = size + 2 * pad - (window[i] - 1) * dilation - 1
        more = -room % stride
        after.append(pad + more if 0 <= room + more < size + pad else pad)
    return sliding._replace(after=tuple(after))


def _counts(
    images: Tensor, window: tuple[int, ...], sliding: Sliding, with_padding: bool
) -> Tensor:
    """How many elements each window has, in an array with the axes of space."""
    counts = []
    for i, (stride, _, before, after) in enumerate(zip(*sliding, strict=True)):
        size, margin = known_size(images, i + 2), before if with_padding else 0
        starts = np.arange(-before, size + after - window[i] + 1, stride)
        counts.append(np.minimum(starts + window[i], size + margin) - np.maximum(starts, -margin))
    return as_tensor(functools.reduce(np.multiply.outer, counts).astype(images.dtype))
