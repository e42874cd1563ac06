"""Sums, extremes, moments, scans and sorts."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ... import _namespace as tw
from ... import nn
from ..._core.dtypes import kind
from ..._core.tensor import Tensor
from ..steps import Step
from .promotion import to, wide
from .table import Rule, rule, rules


def _axes(x: Tensor, dims: Any) -> tuple[int, ...] | None:
    """No axes mean all of them, and a scalar has an axis 0."""
    dims = [dims] if isinstance(dims, int) else dims
    return tuple(dims) if dims and x.ndim else None


def _reducing(function: Callable[..., Any]) -> Rule:
    def reduced(r: Step, x: Tensor, dims: Any = None, keepdim: bool = False) -> Any:
        return function(to(x, r.dtype), axis=_axes(x, dims), keepdims=keepdim)

    return reduced


def _testing(function: Callable[..., Any]) -> Rule:
    def tested(r: Step, x: Tensor, dims: Any = None, keepdim: bool = False) -> Any:
        return function(x, axis=() if dims == [] else _axes(x, dims), keepdims=keepdim)

    return tested


def _place(function: Callable[..., Any]) -> Rule:
    return lambda r, x, dim, keepdim: function(x, axis=dim if x.ndim else None, keepdims=keepdim)


def _extreme(find: Callable[..., Any]) -> Rule:
    """The gradient goes to the element whose index is given, and is not shared among ties."""

    def extreme(r: Step, x: Tensor, dim: int, keepdim: bool) -> list[Tensor]:
        x = x if x.ndim else x[None]
        places = find(x, axis=dim, keepdims=True)
        found = tw.take_along_axis(x, places, axis=dim), places
        return [each if keepdim and r.shape else tw.squeeze(each, dim) for each in found]

    return extreme


def _scanning(function: Callable[..., Any]) -> Rule:
    def scanned(r: Step, x: Tensor, dim: int) -> Any:
        return function(to(x, wide(r.dtype)), axis=dim) if x.ndim else x

    return scanned


rules(
    {
        "sum": _reducing(tw.sum),
        "mean": _reducing(tw.mean),
        "prod": _reducing(tw.prod),
        "amax max.default": _reducing(tw.max),
        "amin min.default": _reducing(tw.min),
        "logsumexp": _reducing(nn.logsumexp),
        "any": _testing(tw.any),
        "all": _testing(tw.all),
        "count_nonzero": _testing(tw.count_nonzero),
        "argmax": _place(tw.argmax),
        "argmin": _place(tw.argmin),
        "max.dim": _extreme(tw.argmax),
        "min.dim": _extreme(tw.argmin),
        "aminmax": lambda r, x, dim, keepdim: [
            _reducing(function)(r, x, dim, keepdim) for function in (tw.min, tw.max)
        ],
        "cumsum": _scanning(tw.cumulative_sum),
        "cumprod": _scanning(tw.cumulative_prod),
    }
)


def _moment(name: str, function: Callable[..., Any]) -> None:
    def corrected(r: Step, x: Tensor, dims: Any, correction: Any, keepdim: bool) -> Any:
        x, axes = to(x, wide(x.dtype)), _axes(x, dims)
        correction = 1 if correction is None else float(correction)
        spread = function(x, axis=axes, correction=correction, keepdims=keepdim)
        return [spread, tw.mean(x, axis=axes, keepdims=keepdim)][: len(r.results)]

    for each in name, f"{name}_mean":
        rule(f"{each}.correction {each}.dim")(corrected)
        rule(f"{each}.default")(lambda r, x, unbiased: corrected(r, x, None, unbiased, False))


_moment("var", tw.var)
_moment("std", tw.std)


@rule("linalg_vector_norm")
def _norm(r: Step, x: Tensor, order: float, dims: Any, keepdim: bool) -> Tensor:
    x = x if kind(x.dtype) == "c" else to(x, wide(r.dtype))
    return tw.linalg.vector_norm(x, axis=_axes(x, dims), keepdims=keepdim, ord=order)


def _sort(x: Tensor, dim: int, descending: bool) -> tuple[Tensor, Tensor]:
    if not x.ndim:
        return x, tw.asarray(0)
    order = tw.argsort(x, axis=dim, descending=descending, stable=True)
    return tw.take_along_axis(x, order, axis=dim), order


rules(
    {
        "sort": lambda r, x, dim, descending, stable=None: _sort(x, dim, descending),
        "argsort": lambda r, x, dim, descending, stable=None: _sort(x, dim, descending)[1],
        "topk": lambda r, x, k, dim, largest, _: tw.top_k(x, k, axis=dim, largest=largest),
    }
)


@rule("histc")
def _histogram(r: Step, x: Tensor, count: int, low: Any, high: Any) -> Tensor:
    x = tw.reshape(
        to(tw.stop_gradient(x), wide(x.dtype) if kind(x.dtype) == "f" else tw.float64), (-1,)
    )
    if low == high:
        low, high = tw.min(x), tw.max(x)
        low, high = low - to(low == high, x.dtype), high + to(low == high, x.dtype)
    bins = tw.minimum(tw.floor((x - low) * count / (high - low)), count - 1)
    counts: Any = tw.zeros(count + 1, dtype=tw.int64)
    np.add.at(counts, to(tw.where((x >= low) & (x <= high), bins, count), tw.int64), 1)
    return counts[:count]  # type: ignore[no-any-return]


def _distances(differences: Tensor, p: float) -> Tensor:
    return tw.linalg.vector_norm(differences, axis=-1, ord=p)


@rule("_cdist_forward cdist")
def _cdist(r: Step, x: Tensor, y: Tensor, p: float, mode: Any) -> Tensor:
    return _distances(x[..., :, None, :] - y[..., None, :, :], p)


@rule("_pdist_forward pdist")
def _pdist(r: Step, x: Tensor, p: float) -> Tensor:
    first, second = np.triu_indices(x.shape[0], 1)
    return _distances(x[first] - x[second], p)
