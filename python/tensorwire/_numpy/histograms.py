"""NumPy's histograms, and its other functions that sort values into bins."""

from __future__ import annotations

import builtins
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import _namespace as tw
from .._array._rules import is_weak
from .._array.linear_algebra import differ
from .._core.convert import as_tensor, cast
from .._core.dispatch import apply, op
from .._core.dtypes import kind, result_dtype
from .._core.scope import current_scope
from .._core.sizes import Size, integer, size_tensor, sizes_of, vector
from .._core.tensor import Tensor, known_shape
from ..errors import DTypeError, InvalidArgumentError
from .operands import array, beside, copy_near, flat, require, setting
from .table import UnsupportedError, implements

_HISTOGRAM = op("TwHistogram")
_SEGMENT_SUM = op("UnsortedSegmentSum")


def _tally(bins: Tensor, weights: Tensor | None, length: Size) -> Tensor:
    """Adds up the weights, or counts, in each of `length` bins. A negative bin is left out."""
    if weights is None:
        weights = tw.ones_like(bins, dtype=tw.int64)
    return apply(_SEGMENT_SUM, weights, bins, size_tensor(length))


def _weights(given: Any, shape: tuple[Any, ...]) -> Tensor:
    weights = array(given)
    if weights.ndim != len(shape) or any(map(differ, weights.shape, shape)):
        raise InvalidArgumentError(f"the weights have shape {weights.shape}, not {shape}")
    return weights


@implements(np.bincount)
def _bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Tensor:
    bins, minlength = array(x), integer(minlength, "minlength")
    if kind(bins.dtype) not in "biu":
        raise DTypeError(f"bincount counts integers, not {bins.dtype}")
    if bins.ndim != 1 or minlength < 0:
        raise InvalidArgumentError("bincount takes a vector, and a minlength that is not negative")
    if weights is not None:
        weights = _weights(weights, bins.shape)
        if kind(weights.dtype) == "c":
            raise DTypeError(f"bincount takes real weights, not {weights.dtype}")
        weights = cast(weights, tw.float64)
    bins = cast(bins, tw.int64)
    require(bins.min(initial=0) >= 0, "bincount cannot count negative numbers")
    return _tally(bins, weights, bins.max(initial=minlength - 1) + 1)


@implements(np.digitize)
def _digitize(x: Any, bins: Any, right: bool = False) -> Tensor:
    values, edges = array(x), setting(bins)
    if kind(values.dtype) == "c" or kind(edges.dtype) == "c":
        raise DTypeError("digitize takes real numbers")
    if edges.ndim != 1:
        raise InvalidArgumentError(f"the bins must be a vector, not of shape {edges.shape}")
    falls, rises = (edges[1:] < edges[:-1]).any(), (edges[1:] > edges[:-1]).any()
    require(~(falls & rises), "the bins must either rise or fall")
    rising = as_tensor(np.where(falls, edges[::-1], edges))
    found = tw.searchsorted(rising, values, side="left" if right else "right")
    if not isinstance(falls, Tensor) and not falls:
        return found
    return tw.where(falls, sizes_of(rising)[0] - found, found)


def _limits(x: Tensor, range: Any) -> tuple[Any, Any]:
    """The outer edges, as floats. Python's numbers stay weakly typed."""
    if range is None:
        values = x
        if x.size == 0:
            return 0.0, 1.0
        if x.size is None:  # the values may turn out to be none
            some = tw.any(tw.ones_like(x, dtype=tw.bool))
            values = tw.concat([values, tw.asarray([0, 1], dtype=x.dtype)[~tw.stack([some] * 2)]])
        range = values.min(), values.max()
    low, high = (end * 1.0 for end in range)
    require(
        np.isfinite(low) & np.isfinite(high) & (low <= high),
        "the range of a histogram must be finite, and must not fall",
    )
    margin = (low == high) * 0.5
    if not is_weak(margin):
        margin = margin.astype(np.result_type(low, high))
    return low - margin, high + margin


def _even_edges(low: Any, high: Any, count: int, dtype: Any) -> Any:
    if count < 1:
        raise InvalidArgumentError(f"a histogram needs at least one bin, not {count}")
    return np.linspace(low, high, count + 1, dtype=dtype)


def _given_edges(bins: Any) -> Any:
    edges = setting(bins)
    if edges.ndim != 1:
        raise InvalidArgumentError(f"the edges must be a vector, not of shape {edges.shape}")
    require(~(edges[:-1] > edges[1:]), "the edges of a histogram must not fall")
    return edges


def _span(x: Tensor) -> float:
    return float(x.max()) - float(x.min())


def _doane(x: Tensor, n: int) -> float:
    if n <= 2 or not float(x.std()) > 0:
        return 0
    skew = float((((x - x.mean()) / x.std()) ** 3).mean())
    usual = math.sqrt(6 * (n - 2) / ((n + 1) * (n + 3)))
    return _span(x) / (1 + math.log2(n) + math.log2(1 + abs(skew) / usual))


def _auto(x: Tensor, n: int) -> float:
    robust, plain = _WIDTHS["fd"](x, n), _WIDTHS["sturges"](x, n)
    if np.lib.NumpyVersion(np.__version__) >= "2.3.0":
        robust = max(robust, _WIDTHS["sqrt"](x, n) / 2)
    return min(robust or plain, plain)


#: The rules for the width of a bin, given the values and their number. They read a few scalars.
_WIDTHS: dict[str, Callable[[Tensor, int], float]] = {
    "auto": _auto,
    "doane": _doane,
    "fd": lambda x, n: 2 * float(np.subtract(*np.percentile(x, [75, 25]))) * n ** (-1 / 3),
    "rice": lambda x, n: _span(x) / (2 * n ** (1 / 3)),
    "scott": lambda x, n: (24 * math.pi**0.5 / n) ** (1 / 3) * float(x.std()),
    "sqrt": lambda x, n: _span(x) / math.sqrt(n),
    "sturges": lambda x, n: _span(x) / (math.log2(n) + 1),
}


def _stone(x: Tensor, n: int, low: Any, high: Any) -> float:
    """Tries each number of bins, and takes that with the least cross-validated squared error."""
    if n <= 1 or not (span := _span(x)):
        return 0
    errors = []
    for count in builtins.range(1, max(100, math.isqrt(n)) + 1):
        shares = _histogram(x, count, (low, high))[0] / n
        errors.append((2 - (n + 1) * (shares @ shares)) / (span / count))
    return span / (int(tw.argmin(tw.stack(errors))) + 1)


def _estimated_count(x: Tensor, rule: str, low: Any, high: Any) -> int:
    if x._packed or current_scope().trace is not None:
        raise InvalidArgumentError(
            f"the number of bins that the rule {rule!r} chooses depends on the values, which are "
            "unknown in a trace or a packed value; pass a number"
        )
    values = tw.stop_gradient(x)
    values = values[(values >= low) & (values <= high)]
    (n,) = known_shape(values)
    if not n:
        return 1
    width = _stone(values, n, low, high) if rule == "stone" else _WIDTHS[rule](values, n)
    if not width:
        return 1
    span = float(tw.stop_gradient(as_tensor(high - low)))
    return math.ceil(span / (max(width, 1) if kind(x.dtype) in "iu" else width))


def _edges(x: Tensor, bins: Any, range: Any, weighted: bool) -> Any:
    if isinstance(bins, str):
        if bins not in (rules := [*_WIDTHS, "stone"]):
            raise InvalidArgumentError(f"bins is {bins!r}, not one of {rules}")
        if weighted:
            raise DTypeError(f"the rule {bins!r} cannot choose the bins for weighted values")
    elif setting(bins).ndim:
        return _given_edges(bins)
    low, high = _limits(x, range)
    count = _estimated_count(x, bins, low, high) if isinstance(bins, str) else integer(bins, "bins")
    ends = [] if range is None else [end.dtype for end in range if not is_weak(end)]
    edges = _even_edges(low, high, count, result_dtype(x.dtype, *ends, 1.0))
    require(edges[:-1] < edges[1:], f"the range is too narrow for {count} bins")
    return edges


def _bins_of(x: Tensor, edges: Any) -> Tensor:
    """The bin of each value, or -1. The last bin includes its upper edge."""
    edges = as_tensor(edges)
    return tw.where(x <= edges[-1], tw.searchsorted(edges[:-1], x, side="right") - 1, -1)


def _values(a: Any, weights: Any, bins: Any) -> tuple[Tensor, Tensor | None]:
    x = beside(array(a), weights, bins)
    if kind(x.dtype) == "c":
        raise UnsupportedError
    values = flat(cast(x, tw.uint8) if kind(x.dtype) == "b" else x)
    return values, None if weights is None else flat(_weights(weights, x.shape))


@implements(np.histogram_bin_edges)
def _histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Tensor:
    x, w = _values(a, weights, bins)
    return copy_near(x, _edges(x, bins, range, w is not None))


@implements(np.histogram)
def _histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Tensor, Tensor]:
    x, w = _values(a, weights, bins)
    edges = copy_near(x, _edges(x, bins, range, w is not None))
    if w is None:
        counts = apply(_HISTOGRAM, x, cast(edges, tw.result_type(x.dtype, edges.dtype)))
    else:
        places, length = _bins_of(x, edges), sizes_of(edges)[0] - 1
        wide = tw.result_type(w.dtype, tw.float64) if kind(w.dtype) not in "iu" else w.dtype
        counts = cast(_tally(places, cast(w, wide), length), w.dtype)
    if density:
        counts = counts / cast(tw.diff(edges), tw.float64) / counts.sum()
    return counts, edges


def _per_axis(value: Any, count: int, what: str) -> Sequence[Any]:
    if not hasattr(value, "__len__") or getattr(value, "ndim", 1) == 0:
        return [value] * count
    if len(value) != count:
        raise InvalidArgumentError(f"{what} has {len(value)} entries for {count} dimensions")
    return list(value)


@implements(np.histogramdd)
def _histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Tensor, list[Tensor]]:
    points = array(sample)
    if points.ndim > 2:
        raise InvalidArgumentError(f"the sample must be a matrix, not of shape {points.shape}")
    if points.ndim < 2:
        columns = [flat(points)]
    else:  # an array lists points, and any other sequence lists coordinates
        columns = list(tw.unstack(points, axis=int(hasattr(sample, "shape"))))
    edges, rank = [], len(columns)
    for x, each, ends in zip(
        columns, _per_axis(bins, rank, "bins"), _per_axis(range, rank, "range"), strict=True
    ):
        if setting(each).ndim:
            edges.append(copy_near(x, _given_edges(each)))
        else:
            edges.append(copy_near(x, _even_edges(*_limits(x, ends), integer(each, "bins"), None)))
    lengths = [sizes_of(each)[0] - 1 for each in edges]
    cells, size = _bins_of(columns[0], edges[0]), lengths[0]
    for x, each, length in zip(columns[1:], edges[1:], lengths[1:], strict=True):
        places = _bins_of(x, each)  # a negative cell stays so
        cells, size = tw.where(places < 0, -1, cells * length + places), size * length
    if weights is not None:
        weights = cast(_weights(weights, cells.shape), tw.float64)
    counts = apply(op("Reshape"), cast(_tally(cells, weights, size), tw.float64), vector(lengths))
    if density:
        total = counts.sum()
        for axis in builtins.range(rank):
            counts = counts / tw.diff(edges[axis])[(..., *[None] * (rank - 1 - axis))]
        counts = counts / total
    return counts, edges


@implements(np.histogram2d)
def _histogram2d(
    x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Tensor, ...]:
    if hasattr(bins, "__len__") and getattr(bins, "ndim", 1) != 0 and len(bins) not in (1, 2):
        bins = [bins, bins]
    counts, edges = _histogramdd([array(x), array(y)], bins, range, density, weights)
    return counts, *edges
