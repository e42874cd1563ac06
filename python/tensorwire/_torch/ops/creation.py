"""New tensors, random ones, copies and casts."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ... import _namespace as tw
from ... import nn
from ..._core.dtypes import kind
from ..._core.tensor import Tensor
from ..steps import Step
from .promotion import to, wide
from .table import rule, rules


def _full(r: Step, value: Any, like: Tensor | None = None) -> Tensor:
    if like is not None and None in r.shape:
        return tw.zeros_like(like, dtype=r.dtype) + to(value, r.dtype)
    if isinstance(value, Tensor):
        return tw.broadcast_to(to(value, r.dtype), r.shape)
    with np.errstate(all="ignore"):
        return tw.full(r.shape, np.asarray(value).astype(r.dtype).item(), dtype=r.dtype)


def _steps(r: Step, start: Any, step: Any) -> Tensor:
    counts = tw.arange(r.shape[0], dtype=tw.float64 if kind(r.dtype) == "f" else tw.int64)
    return counts if (start, step) == (0, 1) else counts * step + start


def _is_dynamic(*args: Any) -> str | None:
    return "with bounds that depend on data" if any(hasattr(x, "shape") for x in args) else None


rule("arange.default", unless=_is_dynamic)(lambda r, end: _steps(r, 0, 1))
rule("arange.start arange.start_step", unless=_is_dynamic)(
    lambda r, start, end, step=1: _steps(r, start, step)
)
rules(
    {
        "empty empty_strided empty_permuted new_empty new_empty_strided zeros new_zeros": (
            lambda r, *_: _full(r, 0)
        ),
        "ones new_ones": lambda r, *_: _full(r, 1),
        "empty_like zeros_like zero": lambda r, x: _full(r, 0, x),
        "ones_like": lambda r, x: _full(r, 1, x),
        "full new_full scalar_tensor": lambda r, *args: _full(r, args[-1]),
        "full_like fill": lambda r, x, value: _full(r, value, x),
        "eye": lambda r, *_: tw.eye(*r.shape, dtype=r.dtype),
        "linspace.default": lambda r, start, end, count: tw.linspace(start, end, count),
        "copy": lambda r, x, source: _broadcast(to(source, r.dtype), r.shape),
        "detach": lambda r, x: tw.stop_gradient(x),
    }
)


def _broadcast(x: Tensor, shape: tuple[int, ...]) -> Tensor:
    return x if x.shape == shape else tw.broadcast_to(x, shape)


@rule(
    "_to_copy alias clone contiguous lift_fresh lift_fresh_copy positive "
    "prims::convert_element_type resolve_conj resolve_neg to type_as"
)
def _same(r: Step, x: Tensor, *_: Any) -> Tensor:
    return tw.real(x) if kind(x.dtype) == "c" and kind(r.dtype) in "iuf" else x


def _uniform(r: Step) -> Tensor:
    return tw.random.uniform(r.shape, dtype=r.dtype)


def _normal(r: Step, mean: Any = 0, std: Any = 1) -> Any:
    return tw.random.normal(r.shape, dtype=wide(r.dtype)) * std + mean


def _coins(shape: tuple[int, ...], p: Any) -> Any:
    return tw.random.uniform(shape, dtype=tw.float32) < p


def _native_dropout(r: Step, x: Tensor, rate: float, train: bool | None) -> tuple[Any, Any]:
    rate = 0 if train is False else rate
    kept = _coins(r.shape, 1 - rate)
    return to(x, wide(r.dtype)) * kept * (1 / (1 - rate) if rate < 1 else 0), kept


def _feature_dropout(r: Step, x: Tensor, rate: float, train: bool) -> Any:
    if not train:
        return x
    return x * nn.dropout(tw.ones(x.shape[:2] + (1,) * (x.ndim - 2), dtype=x.dtype), rate)


rules(
    {
        "rand rand_like": lambda r, _: _uniform(r),
        "randn randn_like": lambda r, _: _normal(r),
        "uniform": lambda r, x, low, high: _uniform(r) * (high - low) + low,
        "normal.default normal_functional": lambda r, x, mean, std: _normal(r, mean, std),
        "normal.Tensor_float normal.float_Tensor normal.Tensor_Tensor normal.float_float": (
            lambda r, mean, std, size=None: _normal(r, mean, std)
        ),
        "exponential": lambda r, x, rate: tw.log1p(-_uniform(r)) / -rate,
        "bernoulli": lambda r, x, p=None: _coins(r.shape, x if p is None else p),
        "randint.default": lambda r, high, size: tw.random.integers(r.shape, high=high),
        "randint.low": lambda r, low, high, size: tw.random.integers(r.shape, low=low, high=high),
        "randperm": lambda r, n: tw.random.permutation(n),
        "dropout": lambda r, x, rate, train: nn.dropout(x, rate) if train and rate else x,
        "native_dropout": _native_dropout,
        "feature_dropout": _feature_dropout,
    },
    random=True,
)


def _window(r: Step, size: int, periodic: bool, a: float, b: float) -> Tensor:
    if size <= 1:
        return tw.ones(size)
    return a - b * tw.cos(tw.arange(size) * (2 * math.pi / (size - (not periodic))))


rules(
    {
        "hann_window": lambda r, size, periodic=True: _window(r, size, periodic, 0.5, 0.5),
        "hamming_window": lambda r, size, periodic=True, a=0.54, b=0.46: _window(
            r, size, periodic, a, b
        ),
    }
)
