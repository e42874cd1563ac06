"""NumPy's medians, quantiles and percentiles, with and without NaNs.

Counts and shares are numbers and arrays where this process knows them, and tensors elsewhere.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _namespace as tw
from .._array._rules import is_weak
from .._array.linear_algebra import permuted
from .._array.reducing import count_along, inexact
from .._core.convert import as_tensor, cast
from .._core.dispatch import apply, op
from .._core.dtypes import kind
from .._core.scope import current_scope
from .._core.sizes import distinct_axes, mesh_of, sizes_of, vector
from .._core.tensor import Tensor
from .._values.batched import of_all_examples
from ..errors import DTypeError, InvalidArgumentError, OutOfRangeError
from .operands import array, require, setting
from .statistics import spread_over
from .table import UnsupportedError, implement_all

#: For `n` sorted values, where the quantile `q` is.
_Place = Callable[[Any, Any], Any]


def _plotted(alpha: float, beta: float) -> _Place:
    """Hyndman and Fan's continuous family."""
    return lambda n, q: n * q + (alpha + q * (1 - alpha - beta)) - 1


#: The methods that pick one of the values.
_PICKING: dict[str, _Place] = {
    "inverted_cdf": lambda n, q: np.ceil(n * q - 1),
    "closest_observation": lambda n, q: np.rint(n * q) - 1,
    "lower": lambda n, q: np.floor((n - 1) * q),
    "higher": lambda n, q: np.ceil((n - 1) * q),
    "nearest": lambda n, q: np.rint((n - 1) * q),
}
#: The methods that interpolate between two.
_BLENDING: dict[str, _Place] = {
    "linear": lambda n, q: (n - 1) * q,
    "midpoint": lambda n, q: (np.floor((n - 1) * q) + np.ceil((n - 1) * q)) / 2,
    "averaged_inverted_cdf": lambda n, q: (np.floor(n * q) + np.ceil(n * q - 1)) / 2,
    "interpolated_inverted_cdf": _plotted(0, 1),
    "hazen": _plotted(0.5, 0.5),
    "weibull": _plotted(0, 0),
    "median_unbiased": _plotted(1 / 3, 1 / 3),
    "normal_unbiased": _plotted(3 / 8, 3 / 8),
}


def _lines(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    """Merges the axes into a last one."""
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    moved = permuted(x, [*kept, *axes])
    if len(axes) == 1:
        return moved
    sizes = sizes_of(x)
    return apply(op("Reshape"), moved, vector([*[sizes[i] for i in kept], count_along(x, axes)]))


class _Sample:
    """Sorted lines, and how many of each one's first values count."""

    def __init__(self, x: Tensor, axis: Any, *, skipping: bool, weighted: bool = False) -> None:
        self.axes = distinct_axes(range(len(x.shape)) if axis is None else axis, x.ndim)
        # A transposed copy sorts faster, but a mesh may have no room for it.
        stays = len(self.axes) == 1 and not weighted and mesh_of(x) is not None
        self.lines = x if stays else _lines(x, self.axes)
        self.axis = self.axes[0] if stays else self.lines.ndim - 1
        self.count: Any = count_along(self.lines, self.axis)
        self.floats, self.skipping = kind(x.dtype) in "fc", skipping
        if self.floats and skipping:
            count = tw.count_nonzero(self.lines == self.lines, axis=self.axis)
            self.count = tw.expand_dims(count, axis=-1)

    @functools.cached_property
    def ordered(self) -> Tensor:
        """NaNs come last. Lines of floats that may be empty get one more."""
        lines = tw.sort(self.lines, axis=self.axis)
        del self.lines  # often a copy, for which there may be no room beside the sort's own
        if not self.floats or lines._static_shape[self.axis]:
            return lines
        widths = as_tensor([[0, int(axis == self.axis)] for axis in range(lines.ndim)])
        return apply(op("PadV2"), lines, widths, as_tensor(math.nan, lines.dtype))

    def at(self, places: Any) -> Tensor:
        """The values, along a last axis, at whole places: a vector, or one for each line."""
        places = np.maximum(np.minimum(places, self.count - 1), 0).astype(np.int64)
        ordered, axis = self.ordered, self.axis
        if places.ndim == 1:
            picked = tw.take(ordered, places, axis=axis)
        else:
            picked = tw.take_along_axis(ordered, np.moveaxis(places, -1, axis), axis=axis)
        return picked if axis == picked.ndim - 1 else tw.moveaxis(picked, axis, -1)

    def finished(self, result: Tensor, shape: tuple[Any, ...], keepdims: bool) -> Tensor:
        """Lets NaNs that are not skipped through, and turns the last axis into first ones."""
        if self.floats and not self.skipping:
            last = self.at(np.zeros(1) + self.count)
            result = tw.where(tw.isnan(last), math.nan, result)
        if keepdims:
            result = tw.expand_dims(result, axis=self.axes)
        if not shape:
            return tw.squeeze(result, axis=-1)
        result = tw.moveaxis(result, -1, 0)
        return result if len(shape) == 1 else tw.reshape(result, (*shape, *result.shape[1:]))


def _median(a: Any, axis: Any = None, keepdims: bool = False, *, skipping: bool) -> Tensor:
    sample = _Sample(inexact(array(a)), axis, skipping=skipping)
    middle = sample.at((sample.count - np.array([1, 0])) // 2)
    mean = tw.mean(middle, axis=-1, keepdims=True)
    # Adding a value to itself could overflow.
    return sample.finished(tw.where(sample.count % 2 == 1, middle[..., :1], mean), (), keepdims)


def _blended(sample: _Sample, places: Any, dtype: Any) -> Tensor:
    """Measures from the nearer value, so that each is met exactly."""
    whole = np.floor(places)
    below, above = cast(sample.at(whole), dtype), cast(sample.at(whole + 1), dtype)
    share = places - whole
    late = share >= 0.5
    return tw.where(late, above, below) + (above - below) * as_tensor(share - late, dtype)


def _weighted(sample: _Sample, weights: Tensor, shares: Any) -> Tensor:
    """The first value at which the weights so far reach each share of their total."""
    if sample.floats and sample.skipping:
        weights = tw.where(tw.isnan(sample.lines), 0, weights)
    reached = tw.cumulative_sum(tw.take_along_axis(weights, tw.argsort(sample.lines)), axis=-1)
    total = reached[..., -1:]
    usable = (tw.isfinite(total) & (total > 0)) | (sample.count == 0)
    require(usable, "the weights must have a finite sum that is not zero")
    dtype = shares.dtype if kind(shares.dtype) == "f" else tw.float64
    reached = tw.where(reached == 0, -1, cast(reached / total, dtype))
    *outer, length = sizes_of(reached)
    rows, wanted = count_along(total, None), as_tensor(shares, dtype)
    found = apply(
        op("LowerBound", out_type=tw.int64),
        apply(op("Reshape"), reached, vector([rows, length])),
        apply(op("BroadcastTo"), wanted, vector([rows, *sizes_of(wanted)])),
    )
    return sample.at(apply(op("Reshape"), found, vector([*outer, *sizes_of(wanted)])))


def _quantile(
    a: Any,
    q: Any,
    axis: Any = None,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: Any = None,
    skipping: bool,
    percent: bool,
) -> Tensor:
    x, given = array(a), setting(q) / 100 if percent else setting(q)
    if kind(x.dtype) == "c":
        raise DTypeError(f"{x.dtype} has no order, and so no quantiles")
    if method not in _PICKING and method not in _BLENDING:
        raise InvalidArgumentError(f"method is {method!r}, not one of {[*_BLENDING, *_PICKING]}")
    if weights is not None and method != "inverted_cdf":
        raise InvalidArgumentError(f"weights need the method 'inverted_cdf', not {method!r}")
    if given.dtype == object:
        raise UnsupportedError
    shares = given.reshape(-1)
    require((shares >= 0) & (shares <= 1), f"q must be from 0 to {100 if percent else 1}")
    whole = (
        method in ("linear", "weibull", "interpolated_inverted_cdf") and kind(shares.dtype) != "f"
    )
    blends = method in _BLENDING and not whole
    sample = _Sample(
        inexact(x) if blends else x, axis, skipping=skipping, weighted=weights is not None
    )
    if isinstance(sample.count, int) and sample.count == 0 and not skipping:
        raise OutOfRangeError("there are no values to take a quantile of")
    if weights is not None:
        w = spread_over(x, weights, axis)
        require(~(w < 0), "weights cannot be negative")
        w = tw.broadcast_arrays(as_tensor(w, tw.float64), x)[0]
        return sample.finished(
            _weighted(sample, _lines(w, sample.axes), shares), given.shape, keepdims
        )
    shares = shares if kind(shares.dtype) == "f" else shares.astype(np.float64)
    # A count that is a tensor promotes as the number would.
    count = cast(sample.count, shares.dtype) if isinstance(sample.count, Tensor) else sample.count
    places = (_PICKING | _BLENDING)[method](count, shares)
    if not blends:
        return sample.finished(sample.at(places), given.shape, keepdims)
    dtype = tw.result_type(x.dtype, 1.0 if is_weak(q) else shares.dtype)
    result = sample.finished(_blended(sample, places, dtype), given.shape, keepdims)
    narrower = skipping and kind(x.dtype) == "f" and dtype != x.dtype
    return cast(result, x.dtype) if narrower and _starts_empty(sample) else result


def _starts_empty(sample: _Sample) -> bool:
    """Whether the first line is all NaNs, for which NumPy gives all results the input's dtype."""
    empty = tw.any(tw.reshape(sample.count, (-1,))[:1] == 0)
    if empty._packed or current_scope().trace is not None or of_all_examples(empty).ndim:
        require(~empty, "a first slice of only NaNs changes the dtype; give q the dtype of a")
        return False
    return bool(empty)


implement_all(
    {
        np.median: functools.partial(_median, skipping=False),
        np.nanmedian: functools.partial(_median, skipping=True),
        np.nanpercentile: functools.partial(_quantile, skipping=True, percent=True),
        np.nanquantile: functools.partial(_quantile, skipping=True, percent=False),
        np.percentile: functools.partial(_quantile, skipping=False, percent=True),
        np.quantile: functools.partial(_quantile, skipping=False, percent=False),
    }
)
