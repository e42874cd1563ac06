"""Reductions of sliding windows, in memory that does not grow with the windows' length.

An op would be given each element as often as the view shows it. So sums and extremes are folded
from shifted slices, and any other reduction takes a block of the windows at a time.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _namespace as tw
from .._array.statistics import sum_dtype
from .._bridge import window
from .._core import layouts
from .._core.convert import cast
from .._core.dtypes import kind
from .._core.sizes import distinct_axes
from .._core.tensor import Tensor
from .._views import Window, own
from .._views.kinds import READ_AT_ONCE
from .._views.ordering import laid_out, with_order
from .operands import along
from .table import VERSIONS

_Reduce = Callable[..., Any]

_FOLDS = {"max": tw.maximum, "mean": tw.add, "min": tw.minimum, "sum": tw.add}
#: With one of these, a block would need its own part of another array.
_PER_ELEMENT = ("mean", "out", "weights", "where")
_FUNCTIONS = """
    count_nonzero median nanargmax nanargmin nanmax nanmean nanmedian nanmin nanpercentile nanprod
    nanquantile nanstd nansum nanvar percentile ptp quantile
"""


def repeats(x: Any) -> bool:
    """Whether `x` is a large view that shows its elements many times, other than by broadcast."""
    if type(x) is not Window or x._layout.size <= READ_AT_ONCE or x._packed or x._root._is_variable:
        return False
    shown = math.prod(n for n, step in zip(x.shape, x._layout.strides, strict=True) if step)
    return bool(shown > 2 * x._source.size)


def _running(combine: _Reduce, x: Tensor, axis: int, length: int) -> Tensor:
    """Combines each run of `length` neighbours, by joining runs of powers of two."""
    count, start, span = x.shape[axis] - length + 1, 0, 1
    total = None
    while True:
        if length & span:
            part = x[along(axis, slice(start, start + count))]
            total, start = part if total is None else combine(total, part), start + span
        if total is not None and start == length:
            return total
        x = combine(x[along(axis, slice(-span))], x[along(axis, slice(span, None))])
        span *= 2


def _folded(name: str, x: Tensor, axes: tuple[int, ...]) -> Tensor | None:
    """Reduces axes that each slide along one that is kept, or else returns None."""
    if name not in _FOLDS or kind(x.dtype) == "c" or (kind(x.dtype) == "f" and x.itemsize == 2):
        return None
    steps, lengths = x._layout.strides, x.shape
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    places = {steps[axis]: place for place, axis in enumerate(kept) if lengths[axis] > 1}
    runs = [(places.get(steps[axis], -1), lengths[axis]) for axis in axes if lengths[axis] > 1]
    if not runs or any(place < 0 for place, _ in runs):
        return None
    shape = [lengths[axis] for axis in kept]
    for place, length in runs:
        shape[place] += length - 1
    layout = layouts.at(layouts.offset_of(x._layout), shape, [steps[axis] for axis in kept])
    result, count = window(x, layout), math.prod(length for _, length in runs)
    dtype = sum_dtype(x.dtype) if name == "sum" else x.dtype
    if name == "mean" and kind(dtype) != "f":
        dtype = tw.float64
    # Counts are added in as few bytes as they need.
    counting = kind(x.dtype) == "b" and name in ("mean", "sum")
    result = cast(result, np.min_scalar_type(count) if counting else dtype)
    for place, length in runs:
        result = _running(_FOLDS[name], result, place, length)
    return cast(result, dtype) / count if name == "mean" else cast(result, dtype)


def _is_split(x: Tensor, axis: int) -> bool:
    """Whether a window's axis runs along one of its source's that a mesh splits."""
    source = x._source
    if type(source) is not Tensor:
        return False
    steps = zip(layouts.dense_strides(source.shape), source.sharding, strict=True)
    return any(name for step, name in steps if step == abs(x._layout.strides[axis]))


def _in_blocks(reduce: _Reduce, x: Tensor, axes: tuple[int, ...], keepdims: bool) -> Tensor:
    """Reduces a few windows at a time. On a mesh, every device has a part of each block."""
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    most = max(x._source.size // 2, READ_AT_ONCE)
    choices = [axis for axis in kept if x.shape[axis] > 1]
    if x.size <= most or not choices:
        return reduce(x)  # type: ignore[no-any-return]
    axis = min(choices, key=lambda a: (_is_split(x, a), -abs(x._layout.strides[a])))
    size = x.shape[axis]
    step = max(size * most // x.size, 1)
    blocks = (x[along(axis, slice(start, start + step))] for start in range(0, size, step))
    parts = [_in_blocks(reduce, block, axes, keepdims) for block in blocks]
    # It is counted from the end, since quantiles put their own axes in front.
    return tw.concat(parts, axis=axis - x.ndim if keepdims else kept.index(axis) - len(kept))


def reduced(name: str, reduce: _Reduce, x: Tensor, options: dict[str, Any]) -> Any:
    """Returns `reduce(x, **options)` for a view that `repeats`. `name` is the function's."""
    whole = functools.partial(reduce, **options)
    given = {key for key, value in options.items() if value is not None}
    if "axis" not in given or given.intersection(_PER_ELEMENT):
        return whole(x)
    axes, keepdims = distinct_axes(options["axis"], x.ndim), bool(options.get("keepdims"))
    if given <= {"axis", "keepdims"} and (result := _folded(name, x, axes)) is not None:
        result = own(tw.expand_dims(result, axis=axes) if keepdims else result)
    else:
        result = _in_blocks(whole, x, axes, keepdims)
    if "arg" in name:  # NumPy's positions are in row-major order
        return with_order(result, None)
    return laid_out(result, np.add.reduce, [x], axes, None, None, keepdims)


def _function(name: str, run: _Reduce) -> _Reduce:
    @functools.wraps(run)
    def version(a: Any, *args: Any, **options: Any) -> Any:
        if not repeats(a):
            return run(a, *args, **options)
        return reduced(name, lambda x, **rest: run(x, *args, **rest), a, options)

    return version


def add_to_table() -> None:
    """Extends our versions of NumPy's functions, which must be in the table."""
    for name in _FUNCTIONS.split():
        version = VERSIONS[getattr(np, name)]
        version.run = _function(name, version.run)
