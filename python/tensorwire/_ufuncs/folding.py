"""A ufunc's `reduce`, `accumulate` and `reduceat`, which apply it along an axis.

Where the order of the operands does not matter, the number of ops grows with the logarithm of the
axis's length. Other ufuncs, such as `power`, take an op for each slice.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .. import _namespace as tw
from .._array import keys
from .._array.indexing import run_members
from .._core.convert import as_tensor, cast
from .._core.dispatch import Op, apply, op
from .._core.dtypes import as_dtype
from .._core.sizes import distinct_axes, known_size
from .._core.tensor import Tensor, known_shape
from ..errors import InvalidArgumentError, OutOfRangeError
from .at import apply_at, is_associative
from .functions import NUMPYS, Function

_NO_VALUE: Any = np._NoValue
_RUNS: dict[np.ufunc, Op] = {
    np.add: op("TwSumRuns"),
    np.maximum: op("TwMaxRuns"),
    np.minimum: op("TwMinRuns"),
}
#: The methods that reduce as these ufuncs do.
_METHODS: dict[np.ufunc, str] = {
    np.add: "sum",
    np.multiply: "prod",
    np.maximum: "max",
    np.minimum: "min",
}
_ON_BOOLS: dict[np.ufunc, str] = {
    **dict.fromkeys([np.add, np.bitwise_or, np.fmax, np.logical_or], "any"),
    **dict.fromkeys([np.multiply, np.bitwise_and, np.fmin, np.logical_and], "all"),
}


def _operand(method: Any, a: Any, dtype: Any, out: Any, *args: Any, **options: Any) -> Tensor:
    """Casts to the result's dtype. NumPy finds that, and any mistake, from a single element."""
    x = as_tensor(a)
    sample = np.ones((1,) * x.ndim, x.dtype)
    if dtype is None and out is not None:
        method(sample, *args, **options)
        found = method.__self__.resolve_dtypes(
            (out.dtype, x.dtype, None), reduction=True, casting="unsafe"
        )
        return cast(x, as_dtype(found[0]))
    return cast(x, as_dtype(method(sample, *args, dtype=dtype, **options).dtype))


def reduce(
    ufunc: np.ufunc,
    a: Any,
    *,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = _NO_VALUE,
    where: Any = True,
) -> Tensor:
    """Is `ufunc.reduce`, except that it leaves `out` as it is."""
    x = _operand(ufunc.reduce, a, dtype, out, axis=axis)
    axes = tuple(range(x.ndim)) if axis is None or not x.ndim else distinct_axes(axis, x.ndim)
    given = initial is not _NO_VALUE and initial is not None
    if initial is _NO_VALUE:
        initial = None if ufunc.identity is None else np.array(ufunc.identity).astype(x.dtype)
    if initial is None and where is not True:
        raise InvalidArgumentError(f"{ufunc.__name__}.reduce with `where` needs an `initial` value")
    start = None if initial is None else as_tensor(initial, x.dtype)
    if x.dtype == tw.bool and ufunc in _ON_BOOLS and start is not None:
        truth = getattr(x, _ON_BOOLS[ufunc])(axis=axes, keepdims=keepdims, where=where)
        return as_tensor(NUMPYS[ufunc](truth, start) if given else truth)
    if ufunc in _METHODS and (given or start is not None or ufunc.identity is None):
        options: dict[str, Any] = {"dtype": x.dtype} if ufunc.identity is not None else {}
        if given:
            options["initial"] = start
        result: Tensor = getattr(x, _METHODS[ufunc])(
            axis=axes, keepdims=keepdims, where=where, **options
        )
        return result
    mask = None if where is True else tw.broadcast_to(as_tensor(where), known_shape(x))
    result = _folded(ufunc, _slices(x, axes), start, None if mask is None else _slices(mask, axes))
    return tw.expand_dims(result, axis=axes).copy() if keepdims else result


def _slices(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    """Returns `x` with these axes made into one, which comes first."""
    moved = tw.moveaxis(x, axes, tuple(range(len(axes))))
    shape = known_shape(moved)
    return tw.reshape(moved, (math.prod(shape[: len(axes)]), *shape[len(axes) :]))


def _folded(ufunc: np.ufunc, x: Tensor, start: Tensor | None, mask: Tensor | None) -> Tensor:
    """Reduces the first axis."""
    function = NUMPYS[ufunc]
    if start is None and len(x) == 0:
        raise InvalidArgumentError(f"{ufunc.__name__}.reduce of nothing needs an `initial` value")
    if is_associative(ufunc, x.dtype):
        while (count := len(x)) > 1:
            half = count // 2
            left, right = x[:half], x[half : 2 * half]
            merged = function(left, right)
            if mask is not None:
                has_left, has_right = mask[:half], mask[half : 2 * half]
                merged = tw.where(has_left, tw.where(has_right, merged, left), right)
                mask = tw.concat([has_left | has_right, mask[2 * half :]])
            x = tw.concat([merged, x[-1:]]) if count % 2 else merged
    total = x[0] if start is None else tw.full_like(tw.any(x[:0], axis=0), start, dtype=x.dtype)
    for i in range(start is None, len(x)):
        step = function(total, x[i])
        total = step if mask is None else tw.where(mask[i], step, total)
    return tw.positive(total)


def accumulate(
    ufunc: np.ufunc, a: Any, *, axis: Any = 0, dtype: Any = None, out: Any = None
) -> Tensor:
    """Is `ufunc.accumulate`, except that it leaves `out` as it is."""
    x = _operand(ufunc.accumulate, a, dtype, out, axis=axis)
    (axis,) = distinct_axes(axis or 0, x.ndim)
    if x.dtype != tw.bool and ufunc in (np.add, np.multiply):
        run = tw.cumulative_sum if ufunc is np.add else tw.cumulative_prod
        return run(x, axis=axis, dtype=x.dtype)
    function, slices = NUMPYS[ufunc], tw.moveaxis(x, axis, 0)
    if known_size(x, axis) < 2:
        return x.copy()
    if ufunc is np.subtract:
        totals = tw.cumulative_sum(tw.concat([slices[:1], -slices[1:]]), axis=0, dtype=x.dtype)
    elif is_associative(ufunc, x.dtype):
        totals = _running(function, slices)
    else:
        steps = [slices[0]]
        for each in slices[1:]:
            steps.append(function(steps[-1], each))
        totals = tw.stack(steps)
    return tw.moveaxis(totals, 0, axis)


def _running(function: Function, x: Tensor) -> Tensor:
    """Accumulates the first axis: the pairs give every other total, and those give the rest."""
    count = len(x)
    if count < 2:
        return x
    odd = _running(function, function(x[: count - 1 : 2], x[1::2]))
    totals = x.copy()
    totals[1::2] = odd
    totals[2::2] = function(odd[: (count - 1) // 2], x[2::2])
    return totals


def reduceat(
    ufunc: np.ufunc, a: Any, indices: Any, *, axis: Any = 0, dtype: Any = None, out: Any = None
) -> Tensor:
    """Is `ufunc.reduceat`, except that it leaves `out` as it is."""
    x, starts = _operand(ufunc.reduceat, a, dtype, out, [0], axis=axis), keys.as_array(indices)
    (axis,) = distinct_axes(axis or 0, x.ndim)
    if starts.ndim != 1 or starts.dtype.kind not in "biu":
        raise InvalidArgumentError("the indices of reduceat must be a vector of integers")
    starts, size = starts.astype(np.int64), x._static_shape[axis]
    known = isinstance(starts, np.ndarray)
    if known and size is not None and not ((starts >= 0) & (starts < size)).all():
        raise OutOfRangeError(f"an index of reduceat is not between 0 and {size - 1}")
    slices = tw.moveaxis(x, axis, 0)
    if ufunc in _RUNS:
        ufunc = np.maximum if x.dtype == tw.bool and ufunc is np.add else ufunc
        return tw.moveaxis(apply(_RUNS[ufunc], slices, as_tensor(starts)), 0, axis)
    # Each run starts from one slice, and takes in as many more as lie before the next run.
    size = known_size(x, axis)
    totals = tw.take(slices, np.where(starts < 0, size, starts), axis=0)
    further = np.maximum(np.append(starts, size)[1:] - starts - 1, 0)
    runs, places = run_members(starts + 1, further, x)
    most = int(further.max(initial=0)) if known else None
    apply_at(ufunc, totals, runs, tw.take(slices, places, axis=0), repeats=most)
    return tw.moveaxis(totals, 0, axis)
