"""Convolutions and pools."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from ... import _namespace as tw
from ... import nn
from ..._core.tensor import Tensor
from ..steps import Step
from .layout import along
from .promotion import to, wide
from .table import Rule, rule


def _each(sizes: Any, rank: int) -> Any:
    """Returns an option for each spatial axis, of which ATen may list one for all."""
    if isinstance(sizes, str):
        return sizes
    sizes = [sizes] if isinstance(sizes, int) else list(sizes)
    return tuple(sizes * rank if len(sizes) == 1 else sizes)


def _batched(function: Callable[..., Any], x: Tensor, rank: int, *args: Any) -> Any:
    """Calls a function of batches on `x`, which may be a single sample."""
    if x.ndim == rank + 2:
        return function(x, *args)
    results = function(x[None], *args)
    return [each[0] for each in results] if isinstance(results, tuple) else results[0]


def _convolve(function: Any, r: Step, x: Tensor, weight: Tensor, bias: Any, *options: Any) -> Any:
    rank, bias = weight.ndim - 2, None if bias is None else to(bias, r.dtype)
    options = tuple([each if isinstance(each, int) else _each(each, rank) for each in options])
    return _batched(function, to(x, r.dtype), rank, to(weight, r.dtype), bias, *options)


@rule("conv1d conv2d conv3d")
def _conv(r: Step, *args: Any) -> Any:
    return _convolve(nn.conv, r, *args)


@rule("conv_transpose1d conv_transpose2d conv_transpose3d")
def _conv_transpose(r: Step, *args: Any) -> Any:
    return _convolve(nn.conv_transpose, r, *args)


@rule("convolution _convolution")
def _convolution(r: Step, x: Tensor, weight: Tensor, bias: Any, *options: Any) -> Any:
    stride, padding, dilation, transposed, extra, groups = options[:6]
    if transposed:
        return _conv_transpose(r, x, weight, bias, stride, padding, extra, groups, dilation)
    return _conv(r, x, weight, bias, stride, padding, dilation, groups)


def _max_pool(rank: int, r: Step, x: Tensor, size: Any, stride: Any, *options: Any) -> Any:
    padding, dilation, ceil = options
    window = [_each(each, rank) for each in (size, stride or size, padding, dilation)]
    return _batched(nn.max_pool, x, rank, *window, ceil, len(r.results) > 1)


def _avg_pool(rank: int, r: Step, x: Tensor, size: Any, stride: Any, pad: Any, *rest: Any) -> Any:
    window = [_each(each, rank) for each in (size, stride or size, pad)]
    return _batched(nn.avg_pool, x, rank, *window, *rest)


def _bins(x: Tensor, axis: int, count: int) -> list[tuple[int, int]]:
    size = x.shape[axis]
    return [(i * size // count, -(-(i + 1) * size // count)) for i in range(count)]


def _even_window(x: Tensor, counts: Sequence[int]) -> tuple[int, ...] | None:
    pairs = list(zip(x.shape[-len(counts) :], counts, strict=True))
    if any(not count or size % count for size, count in pairs):
        return None
    return tuple([size // count for size, count in pairs])


def _adaptive_avg_pool(rank: int, r: Step, x: Tensor, _: Any) -> Any:
    counts, axes = r.shape[-rank:], tuple(range(-rank, 0))
    if set(counts) == {1}:
        return tw.mean(x, axis=axes, keepdims=True)
    if window := _even_window(x, counts):
        return _batched(nn.avg_pool, x, rank, window)
    x = to(x, wide(x.dtype))
    for axis in axes:
        pieces = [x[along(x, axis, slice(*bounds))] for bounds in _bins(x, axis, counts[axis])]
        x = tw.stack([tw.mean(piece, axis=axis) for piece in pieces], axis=axis)
    return x


def _adaptive_max_pool(rank: int, r: Step, x: Tensor, _: Any) -> Any:
    counts = r.shape[-rank:]
    if window := _even_window(x, counts):
        return _batched(nn.max_pool, x, rank, window, window, 0, 1, False, True)
    sizes = x.shape[-rank:]
    places = tw.broadcast_to(tw.reshape(tw.arange(math.prod(sizes)), sizes), x.shape)
    for axis in range(-1, -rank - 1, -1):  # the last first, so that ties go to the first element
        found = [
            tw.argmax(x[along(x, axis, slice(start, end))], axis=axis) + start
            for start, end in _bins(x, axis, counts[axis])
        ]
        best = tw.stack(found, axis=axis)
        x, places = (tw.take_along_axis(each, best, axis=axis) for each in (x, places))
    return x, places


_POOLS: dict[str, Rule] = {
    "max_pool{0}d max_pool{0}d_with_indices": _max_pool,
    "avg_pool{0}d": _avg_pool,
    "adaptive_avg_pool{0}d _adaptive_avg_pool{0}d": _adaptive_avg_pool,
    "adaptive_max_pool{0}d": _adaptive_max_pool,
}
for _rank in 1, 2, 3:
    for _names, _pool in _POOLS.items():
        rule(_names.format(_rank))(functools.partial(_pool, _rank))
