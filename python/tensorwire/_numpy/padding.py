"""`np.pad`. The axes are padded in turn, so a corner comes from the padding of earlier axes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _namespace as tw
from .._core.convert import cast
from .._core.dtypes import kind
from .._core.sizes import home, one_axis
from .._core.tensor import Tensor, known_shape
from ..errors import DTypeError, InvalidArgumentError
from .arrays import linspace
from .operands import along, array
from .table import UnsupportedError, implements

_STATISTICS: dict[str, Callable[..., Any]] = {
    "maximum": np.max,
    "mean": np.mean,
    "median": np.median,
    "minimum": np.min,
}
#: The option that each mode takes, and its default.
_OPTIONS: dict[str, tuple[str | None, Any]] = {
    "constant": ("constant_values", 0),
    "edge": (None, None),
    "empty": (None, 0),
    "linear_ramp": ("end_values", 0),
    "reflect": ("reflect_type", "even"),
    "symmetric": ("reflect_type", "even"),
    "wrap": (None, None),
    **dict.fromkeys(_STATISTICS, ("stat_length", None)),
}


@implements(np.pad)
def _pad(a: Any, pad_width: Any, mode: Any = "constant", **options: Any) -> Tensor:
    if callable(mode):
        raise UnsupportedError
    if mode not in _OPTIONS:
        raise InvalidArgumentError(f"mode must be one of {', '.join(_OPTIONS)}, not {mode!r}")
    name, default = _OPTIONS[mode]
    if others := options.keys() - {name}:
        raise InvalidArgumentError(f"mode {mode!r} does not take {', '.join(sorted(others))}")
    x, setting = array(a), options.get(name or "", default)
    widths = _widths(pad_width, x.ndim)
    if mode in ("constant", "empty") and np.ndim(setting) == 0:
        # A Python float must fit an integer dtype, but an int wraps around, as in NumPy.
        value = array(setting, x.dtype if type(setting) is float else None)
        return tw.raw_op("PadV2", x, widths, cast(value, x.dtype))  # type: ignore[return-value]
    if not widths.any():
        return x.copy()
    settings: Any = [(setting, setting)] * x.ndim
    if mode in ("constant", "linear_ramp"):
        settings = tw.broadcast_to(array(setting), (x.ndim, 2))
    elif mode in _STATISTICS and setting is not None:
        settings = _pairs(np.round(np.asarray(setting)).astype(np.int64), x.ndim).tolist()
    for axis, (before, after) in enumerate(widths.tolist()):
        parts = [x]
        if (before or after) and mode != "constant" and known_shape(x)[axis] == 0:
            raise InvalidArgumentError(f"mode {mode!r} cannot pad axis {axis}, which is empty")
        if before:
            parts.insert(0, _margin(x, axis, before, mode, settings[axis][0], first=True))
        if after:
            parts.append(_margin(x, axis, after, mode, settings[axis][1], first=False))
        x = tw.concat(parts, axis=axis)
    return x


def _widths(pad_width: Any, ndim: int) -> np.ndarray[Any, Any]:
    if isinstance(pad_width, dict):
        given, pad_width = pad_width, np.zeros((ndim, 2), np.int64)
        for axis, width in given.items():
            pad_width[one_axis(axis, ndim)] = _widths(width, 1)
    widths = np.asarray(pad_width)
    if widths.dtype.kind not in "iu":
        raise DTypeError(f"pad_width must hold integers, not {widths.dtype}")
    return _pairs(widths.astype(np.int64), ndim)


def _pairs(lengths: np.ndarray[Any, Any], ndim: int) -> np.ndarray[Any, Any]:
    """Returns a length for each end of each axis."""
    if (lengths < 0).any():
        raise InvalidArgumentError(f"pad takes no negative length, but got {lengths.min()}")
    return np.broadcast_to(lengths, (ndim, 2))


def _margin(x: Tensor, axis: int, width: int, mode: str, setting: Any, *, first: bool) -> Tensor:
    """Returns what goes before or after `x` along an axis."""
    shape = known_shape(x)
    size = shape[axis]

    def inward(count: int) -> Tensor:
        """The slices nearest to the margin, from the edge inwards."""
        return x[along(axis, slice(count) if first else slice(-1, -count - 1, -1))]

    if mode == "wrap":
        start = -width if first else 0
        return tw.take(x, tw.arange(start, start + width, device=home(x)) % size, axis=axis)
    if mode == "linear_ramp":
        ramp = linspace(setting, x[along(axis, 0 if first else -1)], width, False, False, x.dtype)
        backwards: Tensor = tw.moveaxis(ramp, 0, axis)
    elif mode in ("reflect", "symmetric") and size > 1:
        mirror = _mirrored(inward(width + 1), axis, width, int(mode == "reflect"), setting == "odd")
        backwards = tw.flip(mirror, axis=axis)
    else:
        if mode in _STATISTICS:
            count = size if setting is None else min(setting, size)
            nearest = x[along(axis, slice(count) if first else slice(size - count, None))]
            value = _statistic(mode, nearest, axis)
        else:
            value = setting if mode == "constant" else inward(1)
        return tw.broadcast_to(cast(value, x.dtype), (*shape[:axis], width, *shape[axis + 1 :]))
    return backwards if first else tw.flip(backwards, axis=axis)


def _statistic(mode: str, x: Tensor, axis: int) -> Tensor:
    value: Tensor = _STATISTICS[mode](x, axis=axis, keepdims=True)
    return tw.round(value) if kind(x.dtype) in "iu" else value


def _mirrored(inward: Tensor, axis: int, width: int, skipped: int, odd: bool) -> Tensor:
    """Returns the mirror image, from the edge outwards, without the `skipped` slices at the edge.

    An image that is too short is mirrored in its turn, together with the original.
    """
    images, dtype = [], inward.dtype
    while width > 0:
        image = inward[along(axis, slice(skipped, skipped + width))]
        if odd:
            image = cast(2 * inward[along(axis, slice(1))] - image, dtype)
        images.append(image)
        if (width := width - image.shape[axis]) > 0:
            inward = tw.concat([tw.flip(image, axis=axis), inward], axis=axis)
    return tw.concat(images, axis=axis)
