"""Interpolation, one axis at a time, with taps that are worked out here once."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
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


def _steps(x: Any, shape: Sequence[int], options: Sequence[Any]) -> list[tuple[int, int, float]]:
    """Returns for each axis its sizes before and after, and the distance between samples."""
    scales = [each for each in options if not isinstance(each, bool)]
    if len(scales) == 1 and not isinstance(scales[0], float):
        scales = scales[0] or [None] * len(shape[2:])
    return [
        (old, new, 1 / scale if scale else old / new)
        for old, new, scale in zip(x.shape[2:], shape[2:], scales, strict=True)
    ]


def _nearest_places(
    shift: float, x: Any, shape: Sequence[int], options: Sequence[Any], *, by_pixel: bool
) -> list[Any]:
    """PyTorch has a kernel that copies a pixel's channels at once, and another that differs.

    The first ignores the scale of an axis that keeps or doubles its size, unless it is the exact
    mode's. Only the second works out the places of float64s in that precision.
    """
    dtype: Any = np.float64 if x.dtype == np.float64 and not by_pixel else np.float32
    found = []
    for old, new, step in _steps(x, shape, options):
        distance = old / new if by_pixel and not shift and new in (old, 2 * old) else step
        places = ((np.arange(new, dtype=dtype) + shift) * dtype(distance)).astype(np.float32)
        found.append(np.minimum(places.astype(int), old - 1))
    return found


def _is_small(shape: Sequence[int]) -> bool:
    """Whether PyTorch goes by pixel whatever the memory format."""
    return len(shape) == 4 and shape[2] + shape[3] <= 128


def _nearest(shift: float, r: Step, x: Tensor, _: Any, *options: Any) -> Tensor:
    all_places = _nearest_places(shift, x, r.shape, options, by_pixel=_is_small(r.shape))
    for axis, places in enumerate(all_places, 2):
        x = tw.take(x, places, axis=axis)
    return x


def _depends_on_format(shift: float, x: Any, size: Any, *options: Any) -> str | None:
    """With over three channels last, it goes by pixel too, and our tensors have no such format."""
    if None in x.shape:
        return "with sizes that depend on data"
    sizes = size or [int(old * scale) for old, scale in zip(x.shape[2:], options[0], strict=True)]
    shape = (*x.shape[:2], *sizes)
    if len(shape) == 3 or shape[1] <= 3 or _is_small(shape):
        return None
    ways = [_nearest_places(shift, x, shape, options, by_pixel=each) for each in (False, True)]
    if all(map(np.array_equal, *ways)):
        return None
    return "at a scale for which PyTorch's result depends on the memory format"


def _resample(taps: Taps, skips: bool, r: Step, x: Tensor, _: Any, *options: Any) -> Tensor:
    """With `skips`, an axis that keeps its size is left alone, whatever its scale."""
    aligned = bool(options) and options[0] is True
    for axis, (old, new, distance) in enumerate(_steps(x, r.shape, options), 2):
        step = distance
        if aligned:
            step = (old - 1) / (new - 1) if new > 1 else 0
        if old == new and skips:
            continue
        places, weights = taps(old, new, step, aligned)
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
        rule(f"{_name}{_rank}d", unless=functools.partial(_depends_on_format, _shift))(
            functools.partial(_nearest, _shift)
        )
