"""NumPy's statistics that the array API standard leaves out."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import tensorwire as tw

from .._array.reducing import inexact
from .._array.sizes import distinct_axes, home
from .._convert import as_tensor, cast
from .._dtypes import kind
from .._tensor import Tensor, known_shape
from ..errors import DTypeError, InvalidArgumentError
from .arrays import at_least
from .table import UnsupportedError, implement_all, implements


def _sorted_lines(a: Any, axis: Any, keepdims: bool) -> Tensor:
    """Returns the result's axes, and after them the elements of the reduced ones in order."""
    x = inexact(as_tensor(a))
    shape = known_shape(x)
    axes = tuple(range(x.ndim)) if axis is None else distinct_axes(axis, x.ndim)
    if 0 in shape or kind(x.dtype) == "c":
        raise UnsupportedError
    outer = [1 if i in axes else n for i, n in enumerate(shape) if keepdims or i not in axes]
    lines = tw.moveaxis(x, axes, tuple(range(-len(axes), 0)))
    return tw.sort(tw.reshape(lines, (*outer, -1)))


def _nan_if_any(lines: Tensor, result: Tensor) -> Tensor:
    return tw.where(tw.isnan(lines[..., -1]), math.nan, result)


@implements(np.median)
def _median(a: Any, axis: Any = None, *, keepdims: bool = False) -> Tensor:
    lines = _sorted_lines(a, axis, keepdims)
    count = lines.shape[-1]
    return _nan_if_any(lines, tw.mean(lines[..., (count - 1) // 2 : count // 2 + 1], axis=-1))


@implements(np.quantile)
def _quantile(a: Any, q: Any, axis: Any = None, *, keepdims: bool = False) -> Tensor:
    shares = np.asarray(q, np.float64)
    if not ((shares >= 0) & (shares <= 1)).all():
        raise InvalidArgumentError("quantiles must be within [0, 1], and percentiles [0, 100]")
    lines = _sorted_lines(a, axis, keepdims)
    places = shares * (lines.shape[-1] - 1)
    by_rank = tw.moveaxis(lines, -1, 0)
    below, above = (by_rank[side(places).astype(np.int64)] for side in (np.floor, np.ceil))
    weights = np.reshape(places % 1, shares.shape + (1,) * (lines.ndim - 1))
    between = below + (above - below) * (weights.item() if type(q) in (int, float) else weights)
    return _nan_if_any(lines, between)


@implements(np.percentile)
def _percentile(a: Any, q: Any, axis: Any = None, *, keepdims: bool = False) -> Tensor:
    shares = q / 100 if type(q) in (int, float) else np.asarray(q) / 100
    return _quantile(a, shares, axis, keepdims=keepdims)


@implements(np.average)
def _average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Tensor:
    if weights is None:
        return tw.mean(a, axis=axis, keepdims=keepdims)
    x, w = inexact(as_tensor(a)), as_tensor(weights)
    if w.shape != x.shape:
        if type(axis) is not int or w.shape != (x.shape[axis],):
            raise UnsupportedError
        w = tw.moveaxis(at_least(x.ndim, w), -1, axis)
    total = tw.sum(x * w, axis=axis, keepdims=keepdims)
    return total / tw.sum(w, axis=axis, dtype=total.dtype, keepdims=keepdims)


@implements(np.cov)
def _cov(
    m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: int | None = None
) -> Tensor:
    given = [as_tensor(part) for part in (m, y) if part is not None]
    if any(part.ndim > 2 for part in given):
        raise InvalidArgumentError("cov takes vectors and matrices")
    rows = tw.concat([at_least(2, part if rowvar else part.T) for part in given])
    rows = cast(rows, tw.result_type(rows, tw.float64))
    rows = rows - tw.mean(rows, axis=1, keepdims=True)
    freedom = known_shape(rows)[1] - ((0 if bias else 1) if ddof is None else ddof)
    return (rows @ rows.T.conj() / max(freedom, 0)).squeeze()


@implements(np.corrcoef)
def _corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Tensor:
    covariance = _cov(x, y, rowvar)
    if covariance.ndim == 0:
        return covariance / covariance
    spread = tw.sqrt(covariance.diagonal().real)
    ratios = covariance / spread[:, None] / spread
    return ratios if kind(ratios.dtype) == "c" else tw.clip(ratios, -1, 1)


@implements(np.bincount)
def _bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Tensor:
    bins = as_tensor(x)
    if kind(bins.dtype) not in "biu":
        raise DTypeError(f"bincount counts integers, not {bins.dtype}")
    bins = cast(bins, tw.int64)
    if bins.ndim != 1 or minlength < 0 or bins.min(initial=0) < 0:
        raise InvalidArgumentError("bincount takes a vector of integers that are not negative")
    amounts = tw.ones_like(bins) if weights is None else as_tensor(weights, tw.float64)
    length = max(int(bins.max(initial=-1)) + 1, minlength)
    counts = tw.zeros(length, dtype=amounts.dtype, device=home(bins))
    np.add.at(counts, bins, amounts)
    return counts


def _without_nan(a: Any, stand_in: float) -> Tensor:
    x = as_tensor(a)
    return tw.where(tw.isnan(x), stand_in, x) if kind(x.dtype) in "fc" else x


@implements(np.nanmean)
def _nanmean(a: Any, axis: Any = None, *, keepdims: bool = False) -> Tensor:
    return as_tensor(a).mean(axis, keepdims=keepdims, where=~tw.isnan(a))


@implements(np.nanvar)
def _nanvar(a: Any, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
    known = ~tw.isnan(a)
    squares = tw.square(abs(a - _nanmean(a, axis, keepdims=True)))
    freedom = known.sum(axis, squares.dtype, keepdims=keepdims) - ddof
    total = squares.sum(axis, keepdims=keepdims, where=known)
    return tw.where(freedom > 0, total / freedom, math.nan)


def _nan_extreme(reduce: Callable[..., Tensor], stand_in: float) -> Callable[..., Tensor]:
    def version(a: Any, axis: Any = None, *, keepdims: bool = False) -> Tensor:
        result = reduce(_without_nan(a, stand_in), axis=axis, keepdims=keepdims)
        if kind(result.dtype) != "f":
            return result
        return tw.where(tw.all(tw.isnan(a), axis=axis, keepdims=keepdims), math.nan, result)

    return version


implement_all(
    {
        np.count_nonzero: lambda a, axis=None, *, keepdims=False: tw.count_nonzero(
            a, axis=axis, keepdims=keepdims
        ),
        np.nanmax: _nan_extreme(tw.max, -math.inf),
        np.nanmin: _nan_extreme(tw.min, math.inf),
        np.nanstd: lambda a, axis=None, *, ddof=0, keepdims=False: tw.sqrt(
            _nanvar(a, axis, ddof=ddof, keepdims=keepdims)
        ),
        np.nansum: lambda a, axis=None, dtype=None, *, keepdims=False: tw.sum(
            _without_nan(a, 0), axis=axis, dtype=dtype, keepdims=keepdims
        ),
        np.ptp: lambda a, axis=None, *, keepdims=False: (
            tw.max(a, axis=axis, keepdims=keepdims) - tw.min(a, axis=axis, keepdims=keepdims)
        ),
    }
)
if hasattr(np, "cumulative_sum") and hasattr(np, "cumulative_prod"):  # from NumPy 2.1 on
    implement_all({np.cumulative_prod: tw.cumulative_prod, np.cumulative_sum: tw.cumulative_sum})
