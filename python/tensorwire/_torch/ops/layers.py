"""Norms, attention, softmax and losses."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from ... import _namespace as tw
from ... import nn
from ..._core.tensor import Tensor
from ..steps import Step
from .indexing import writable
from .promotion import to, wide
from .table import Rule, rule, rules

_REDUCTIONS: Any = ["none", "mean", "sum"]


def _along(function: Callable[..., Any]) -> Rule:
    def normalised(r: Step, x: Tensor, dim: int, _: Any = None) -> Any:
        x = to(x, r.dtype)
        return function(x, dim) if x.ndim else function(x[None])[0]

    return normalised


rules(
    {
        "_softmax softmax special_softmax": _along(nn.softmax),
        "_log_softmax log_softmax special_log_softmax": _along(nn.log_softmax),
        "_safe_softmax": _along(lambda x, dim=0: nn.softmax(x, dim, where=x != -math.inf)),
        "layer_norm": lambda r, x, shape, weight, bias, eps, _: nn.layer_norm(
            x, shape, weight, bias, eps
        ),
        "rms_norm": lambda r, x, shape, weight, eps: nn.rms_norm(x, shape, weight, eps),
    }
)


def _moments(x: Tensor, axes: Sequence[int], eps: float, shape: Any) -> list[Tensor]:
    """Returns the mean and the inverse deviation, which a native norm gives beside its result."""
    if 0 in shape:
        return [tw.zeros(shape)] * 2
    x = to(tw.stop_gradient(x), wide(x.dtype))
    moments = tw.mean(x, axis=tuple(axes)), 1 / tw.sqrt(tw.var(x, axis=tuple(axes)) + eps)
    return [tw.reshape(each, shape) for each in moments]


@rule("native_layer_norm")
def _layer_norm(r: Step, x: Tensor, shape: Any, weight: Any, bias: Any, eps: float) -> list[Tensor]:
    moments = _moments(x, range(-len(shape), 0), eps, r.results[1].shape)
    return [nn.layer_norm(x, shape, weight, bias, eps), *moments]


@rule("group_norm")
def _group_norm(r: Step, x: Tensor, groups: int, weight: Any, bias: Any, eps: float, _: Any) -> Any:
    size = math.prod(x.shape[1:]) // groups
    rows = tw.reshape(to(x, wide(x.dtype)), (x.shape[0], groups, size))
    y, channels = (
        tw.reshape(nn.layer_norm(rows, size, eps=eps), x.shape),
        (-1,) + (1,) * (x.ndim - 2),
    )
    if weight is not None:
        y = y * tw.reshape(to(weight, y.dtype), channels)
    return y if bias is None else y + tw.reshape(to(bias, y.dtype), channels)


@rule("native_group_norm")
def _native_group_norm(r: Step, x: Tensor, weight: Any, bias: Any, *sizes: Any) -> list[Tensor]:
    count, _, _, groups, eps = sizes
    moments = _moments(tw.reshape(x, (count, groups, -1)), [2], eps, r.results[1].shape)
    return [_group_norm(r, x, groups, weight, bias, eps, None), *moments]


@rule("batch_norm")
def _batch_norm(
    r: Step,
    x: Tensor,
    weight: Any,
    bias: Any,
    mean: Any,
    variance: Any,
    training: bool,
    momentum: float,
    eps: float,
    _: Any = None,
) -> list[Any]:
    """The running statistics follow the result."""
    if training and mean is not None:
        mean, variance = writable(mean), writable(variance)
    return [nn.batch_norm(x, mean, variance, weight, bias, training, momentum, eps), mean, variance]


@rule("_native_batch_norm_legit.default native_batch_norm")
def _native_batch_norm(r: Step, x: Tensor, *args: Any) -> list[Any]:
    y, *running = _batch_norm(r, x, *args)
    return [y, *_moments(x, [0, *range(2, x.ndim)], args[-1], r.results[1].shape), *running]


rules(
    {
        "_native_batch_norm_legit.no_stats": lambda r, x, weight, bias, *options: (
            _native_batch_norm(r, x, weight, bias, None, None, *options)
        ),
        "_native_batch_norm_legit_no_training": lambda r, x, *args: _native_batch_norm(
            r, x, *args[:4], False, *args[4:]
        ),
    }
)


@rule("_weight_norm")
def _weight_norm(r: Step, direction: Tensor, size: Tensor, dim: int) -> Tensor:
    x = to(direction, wide(r.dtype))
    axes = tuple([axis for axis in range(x.ndim) if axis != dim])
    return x * (size / tw.sqrt(tw.sum(x * x, axis=axes, keepdims=True)))


@rule("scaled_dot_product_attention", random=True)
def _attention(
    r: Step, q: Tensor, k: Tensor, v: Tensor, mask: Any, rate: float, causal: bool, **options: Any
) -> Tensor:
    q, k, v = (to(x, r.dtype) for x in (q, k, v))
    return nn.attention(q, k, v, mask, causal=causal, scale=options.get("scale"), dropout=rate)


@rule("cross_entropy_loss")
def _cross_entropy(
    r: Step, x: Tensor, target: Tensor, weight: Any, reduction: int, ignored: int, smoothing: float
) -> Tensor:
    return nn.cross_entropy(
        to(x, r.dtype),
        target,
        weight,
        ignore_index=ignored,
        reduction=_REDUCTIONS[reduction],
        label_smoothing=smoothing,
    )
