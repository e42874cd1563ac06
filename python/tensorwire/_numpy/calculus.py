"""NumPy's functions of sampled signals: interpolation, differences, integrals and convolution."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import _namespace as tw
from .._array.linear_algebra import differ
from .._array.reducing import inexact
from .._core.convert import as_tensor, cast, promote
from .._core.dispatch import apply, op
from .._core.dtypes import kind
from .._core.sizes import distinct_axes, one_axis, size_tensor, sizes_of
from .._core.tensor import Tensor
from .._linalg.precision import conjugated
from ..errors import DTypeError, InvalidArgumentError
from .operands import along, array, at_least, require, setting
from .table import implements


def _real_doubles(a: Any) -> Tensor:
    x = array(a)
    if kind(x.dtype) == "c":
        raise DTypeError(f"interp takes real positions, not {x.dtype}")
    return cast(x, tw.float64)


@implements(np.interp)
def _interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Tensor:
    at, knots, values = _real_doubles(x), _real_doubles(xp), array(fp)
    values = cast(values, tw.result_type(values, tw.float64))
    if (
        knots.ndim != 1
        or values.ndim != 1
        or differ(*knots.shape, *values.shape)
        or knots.size == 0
    ):
        raise InvalidArgumentError(
            f"interp cannot use knots of shape {knots.shape} with values of shape {values.shape}"
        )
    if period is not None:
        require(period != 0, "the period cannot be 0")
        period, left, right = abs(period), None, None
        order = tw.argsort(knots % period)
        at, knots, values = at % period, (knots % period)[order], values[order]
        knots = tw.concat([knots[-1:] - period, knots, knots[:1] + period])
        values = tw.concat([values[-1:], values, values[:1]])
    if kind(values.dtype) == "c":
        parts = (apply(op("TwInterp"), at, knots, part(values)) for part in (tw.real, tw.imag))
        result = apply(op("Complex", Tout=values.dtype), *parts)
    else:
        result = apply(op("TwInterp"), at, knots, values)
    if left is not None:
        result = tw.where(at < knots[0], as_tensor(left, result.dtype), result)
    if right is not None:
        result = tw.where(at > knots[-1], as_tensor(right, result.dtype), result)
    return result


def _steps(spacing: Any, x: Tensor, axis: int) -> Any:
    """One step for all, or the steps between coordinates, which then lie along `axis`."""
    given = setting(spacing)
    if given.ndim == 0:
        return spacing
    if given.ndim != 1 or differ(given.shape[0], x.shape[axis]):
        raise InvalidArgumentError(
            f"coordinates of shape {given.shape} do not fit axis {axis} of shape {x.shape}"
        )
    steps = np.diff(given if kind(given.dtype) in "fc" else given.astype(np.float64))
    if not isinstance(steps, Tensor) and (steps == steps[0]).all():
        return steps[0]
    return steps[(..., *[None] * (x.ndim - 1 - axis))]


def _derivative(x: Tensor, axis: int, steps: Any, edge_order: int) -> Tensor:
    """The slope of the parabola through each point and its neighbours, or of a line at the ends."""

    def part(start: int, stop: int | None) -> Tensor:
        return x[along(axis, slice(start, stop))]

    def parabola(start: int, stop: int, h: Any, k: Any, t: Any) -> Tensor:
        """Its points are `h` before and `k` after the middle, and its slope is taken `t` after.

        They are taken from `start` to `stop`, where 0 is the end.
        """
        before, middle, after = (part(start + i, stop + i - 2 or None) for i in range(3))
        own = (k - h - 2 * t) / (h * k)
        middle = tw.where((own == 0) & ~tw.isfinite(middle), 0, middle)
        early, late = (2 * t - k) / (h * (h + k)), (2 * t + h) / (k * (h + k))
        return tw.add(before * early + middle * own, after * late)

    if np.ndim(steps) == 0:
        first = second = last_but_one = last = steps
        inner = (part(2, None) - part(0, -2)) / (2.0 * steps)
    else:
        first, second, last_but_one, last = steps[:1], steps[1:2], steps[-2:-1], steps[-1:]
        inner = parabola(0, 0, steps[:-1], steps[1:], 0)
    if edge_order == 1:
        head, tail = (part(1, 2) - part(0, 1)) / first, (part(-1, None) - part(-2, -1)) / last
    else:
        head = parabola(0, 3, first, second, -first)
        tail = parabola(-3, 0, last_but_one, last, last)
    return tw.concat([cast(each, x.dtype) for each in (head, inner, tail)], axis=axis)


@implements(np.gradient)
def _gradient(
    f: Any, *spacings: Any, axis: Any = None, edge_order: int = 1
) -> Tensor | tuple[Tensor, ...]:
    x = array(f)
    if kind(x.dtype) == "b":
        raise DTypeError("bools have no differences")
    axes = distinct_axes(range(x.ndim) if axis is None else axis, x.ndim)
    if not spacings or (len(spacings) == 1 and setting(spacings[0]).ndim == 0):
        spacings = (spacings or (1.0,)) * len(axes)
    if len(spacings) != len(axes):
        raise DTypeError(f"gradient got {len(spacings)} spacings for {len(axes)} axes")
    if edge_order not in (1, 2):
        raise InvalidArgumentError(f"edge_order is {edge_order}, not 1 or 2")
    x, results = inexact(x), []
    for i, spacing in zip(axes, spacings, strict=True):
        require(
            sizes_of(x)[i] > edge_order, f"gradient needs {edge_order + 1} values along axis {i}"
        )
        results.append(_derivative(x, i, _steps(spacing, x, i), edge_order))
    return results[0] if len(results) == 1 else tuple(results)


@implements(np.trapezoid)
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Tensor:
    values = array(y)
    own = one_axis(axis, values.ndim)
    if x is not None:
        places = array(x)
        lone = places.ndim == 1
        dx = tw.diff(places, axis=0 if lone else axis)
        dx = dx[(..., *[None] * (values.ndim - 1 - own))] if lone else dx
    sums = values[along(own, slice(1, None))] + values[along(own, slice(None, -1))]
    return tw.sum(tw.multiply(dx, sums) / 2.0, axis=axis)


#: The dtype that sums of products are computed in, by kind. Integers wrap around alike in any.
_SUMMED_IN = {"b": tw.int64, "i": tw.int64, "u": tw.int64, "f": tw.float64, "c": tw.complex128}
_MODES = {0: "valid", 1: "same", 2: "full"}


def _slide(signal: Tensor, weights: Tensor, mode: Any, *, mirrored: bool) -> Tensor:
    """Correlates, without conjugating.

    If the weights are longer and "same" cannot be centred, `mirrored` says which way it leans.
    """
    if signal.ndim != 1 or weights.ndim != 1 or 0 in (signal.size, weights.size):
        raise InvalidArgumentError(
            f"needs two vectors that are not empty, not shapes {signal.shape} and {weights.shape}"
        )
    mode, (signal, weights) = _MODES.get(mode, mode), promote(signal, weights)
    (n,), (m,) = sizes_of(signal), sizes_of(weights)
    known = isinstance(n, int) and isinstance(m, int)
    short: Any = min(n, m) if known else tw.minimum(n, m)
    if mode == "full":
        skipped, count = 0, n + m - 1
    elif mode == "valid":
        skipped, count = short - 1, n + m + 1 - 2 * short
    elif mode == "same":
        skipped, count = (short - 1 + (m > n) * int(mirrored)) // 2, n + m - short
    else:
        raise InvalidArgumentError(f"mode is {mode!r}, not 'full', 'same' or 'valid'")
    wide = _SUMMED_IN[kind(signal.dtype)]
    bounds = size_tensor(skipped + 1 - m), size_tensor(count)
    sums = apply(op("TwCorrelate"), cast(signal, wide), cast(weights, wide), *bounds)
    return cast(sums, signal.dtype)


@implements(np.correlate)
def _correlate(a: Any, v: Any, mode: Any = "valid") -> Tensor:
    return _slide(array(a), conjugated(array(v)), mode, mirrored=True)


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: Any = "full") -> Tensor:
    """Is `np.convolve`."""
    return _slide(at_least(1, a), tw.flip(at_least(1, v)), mode, mirrored=False)
