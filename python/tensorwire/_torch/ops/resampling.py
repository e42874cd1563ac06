"""Interpolation, one axis at a time, with taps that are worked out here once."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ... import _namespace as tw
from ..._core.dtypes import kind
from ..._core.tensor import Tensor
from ..steps import Step
from .promotion import to, wide
from .table import rule

#: From the sizes before and after, the distance between samples and whether corners are aligned,
#: to each sample's source indices and their weights.
Taps = Callable[[int, int, Any, bool], tuple[Any, Any]]


def _nearest(shift: float, old: int, new: int, step: Any, aligned: bool) -> tuple[Any, None]:
    places = np.floor((np.arange(new, dtype=np.float32) + np.float32(shift)) * np.float32(step))
    return np.minimum(places.astype(int), old - 1)[:, None], None


def _triangle(distance: Any) -> Any:
    return np.maximum(1 - abs(distance), 0)


def _cubic(a: float, distance: Any) -> Any:
    d = abs(distance)
    near, far = ((a + 2) * d - (a + 3)) * d * d + 1, (((d - 5) * d + 8) * d - 4) * a
    return np.where(d < 1, near, np.where(d < 2, far, 0))


def _interpolating(
    weigh: Any, reach: int, old: int, new: int, step: Any, aligned: bool
) -> tuple[Any, Any]:
    centres = np.arange(new) * step if aligned else (np.arange(new) + 0.5) * step - 0.5
    places = np.floor(centres).astype(int)[:, None] + np.arange(1 - reach, 1 + reach)
    return places.clip(0, old - 1), weigh(places - centres[:, None])


def _smoothing(
    weigh: Any, reach: int, old: int, new: int, step: Any, aligned: bool
) -> tuple[Any, Any]:
    """With antialiasing the filter widens as the image shrinks, and ends at its edges."""
    centres, width = (np.arange(new) + 0.5) * step - 0.5, max(step, 1)
    count = int(np.ceil(reach * width))
    places = np.floor(centres).astype(int)[:, None] + np.arange(1 - count, 1 + count)
    weights = weigh((places - centres[:, None]) / width) * (places >= 0) * (places < old)
    return places.clip(0, old - 1), weights / weights.sum(1, keepdims=True)


def _resample(taps: Taps, skips: bool, r: Step, x: Tensor, _: Any, *options: Any) -> Tensor:
    """With `skips`, an axis that keeps its size is left alone, whatever its scale."""
    aligned = bool(options) and options[0] is True
    scales = [each for each in options if not isinstance(each, bool)]
    if len(scales) == 1 and not isinstance(scales[0], float):
        scales = scales[0] or [None] * (x.ndim - 2)
    for axis, scale in enumerate(scales, 2):
        old, new = x.shape[axis], r.shape[axis]
        step = 1 / scale if scale else old / new
        if aligned:
            step = (old - 1) / (new - 1) if new > 1 else 0
        if old == new and skips:
            continue
        places, weights = taps(old, new, step, aligned)
        if weights is None:
            x = tw.take(x, places[:, 0], axis=axis)
        else:
            x = to(x, wide(x.dtype))
            weights = weights.astype(x.dtype).reshape(weights.shape + (1,) * (x.ndim - axis - 1))
            terms = [
                tw.take(x, places[:, i], axis=axis) * weights[:, i] for i in range(places.shape[1])
            ]
            x = functools.reduce(tw.add, terms)
    return x


def _of_integers(x: Any, *_: Any) -> str | None:
    return None if kind(x.dtype) == "f" else "of integers"


_MODES: dict[str, Taps] = {
    "upsample_linear1d upsample_bilinear2d upsample_trilinear3d": functools.partial(
        _interpolating, _triangle, 1
    ),
    "upsample_bicubic2d": functools.partial(_interpolating, functools.partial(_cubic, -0.75), 2),
    "_upsample_bilinear2d_aa": functools.partial(_smoothing, _triangle, 1),
    "_upsample_bicubic2d_aa": functools.partial(_smoothing, functools.partial(_cubic, -0.5), 2),
}
for _names, _taps in _MODES.items():
    rule(_names, unless=_of_integers)(
        functools.partial(_resample, _taps, _names != "upsample_bicubic2d")
    )
for _rank in 1, 2, 3:
    for _name, _shift in ("upsample_nearest", 0.0), ("_upsample_nearest_exact", 0.5):
        rule(f"{_name}{_rank}d")(
            functools.partial(_resample, functools.partial(_nearest, _shift), False)
        )
