"""NumPy's functions that make, join, cut, select from and compare arrays."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import tensorwire as tw

from .._array.sizes import home
from .._convert import as_tensor, promote
from .._dtypes import kind
from .._tensor import Tensor, known_shape
from ..errors import InvalidArgumentError
from .table import UnsupportedError, implement_all, implements


def flat(a: Any) -> Tensor:
    """Returns the elements of an operand as a vector."""
    return tw.reshape(a, (-1,))


def at_least(ndim: int, a: Any) -> Tensor:
    """Returns an operand with leading axes of size 1, so that it has `ndim` or more."""
    x = as_tensor(a)
    return x if x.ndim >= ndim else tw.expand_dims(x, axis=tuple(range(ndim - x.ndim)))


def _filled_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Tensor:
    if shape is None:
        return tw.full_like(a, fill_value, dtype=dtype)
    x = as_tensor(a)
    return tw.full(shape, fill_value, dtype=x.dtype if dtype is None else dtype, device=home(x))


@implements(np.hstack)
def _hstack(tup: Sequence[Any]) -> Tensor:
    parts = [at_least(1, a) for a in tup]
    return tw.concat(parts, axis=min(parts[0].ndim - 1, 1))


@implements(np.column_stack)
def _column_stack(tup: Sequence[Any]) -> Tensor:
    parts = map(as_tensor, tup)
    return tw.concat([tw.reshape(x, (-1, 1)) if x.ndim < 2 else x for x in parts], axis=1)


@implements(np.diag)
def _diag(v: Any, k: int = 0) -> Tensor:
    x = as_tensor(v)
    if x.ndim == 2:
        return x.diagonal(k)
    if x.ndim != 1:
        raise InvalidArgumentError(f"diag takes a vector or a matrix, not shape {x.shape}")
    side = known_shape(x)[0] + abs(k)
    row = _pad(x, (max(k, 0), max(-k, 0)))
    return tw.where(tw.eye(side, k=k, dtype=tw.bool, device=home(x)), row, False)


@implements(np.pad)
def _pad(array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0) -> Any:
    x = as_tensor(array)
    if mode != "constant" or np.ndim(constant_values) or np.asarray(pad_width).dtype.kind != "i":
        raise UnsupportedError
    widths = np.broadcast_to(pad_width, (x.ndim, 2)).astype(np.int64)
    return tw.raw_op("PadV2", x, widths, as_tensor(constant_values, x.dtype))


@implements(np.unique)
def _unique(
    ar: Any, return_index: bool = False, return_inverse: bool = False, return_counts: bool = False
) -> Tensor | tuple[Tensor, ...]:
    x = as_tensor(ar)
    if kind(x.dtype) == "c":
        raise UnsupportedError
    wanted = (True, return_index, return_inverse, return_counts)
    parts = list(tw.unique_all(x)) if any(wanted[1:]) else [tw.unique_values(x)]
    if kind(x.dtype) == "f":  # NumPy counts all NaNs as one value
        nan = tw.isnan(parts[0])
        kept = ~nan | (tw.cumulative_sum(nan) == 1)
        parts[0] = parts[0][kept]
        if len(parts) > 1:
            parts[1] = parts[1][kept]
            parts[2] = tw.minimum(parts[2], tw.sum(~nan))
            parts[3] = tw.where(nan, tw.sum(nan), parts[3])[kept]
    return tuple(itertools.compress(parts, wanted)) if len(parts) > 1 else parts[0]


@implements(np.isclose)
def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Tensor:
    x, y, _ = promote(a, b, 1.0)
    close: Tensor = ((abs(x - y) <= atol + rtol * abs(y)) & tw.isfinite(y)) | (x == y)
    return close | (tw.isnan(x) & tw.isnan(y)) if equal_nan else close


@implements(np.allclose)
def _allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> bool:
    return bool(tw.all(_isclose(a, b, rtol, atol, equal_nan)))


@implements(np.array_equal)
def _array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> bool:
    try:
        x, y = as_tensor(a1), as_tensor(a2)
    except (TypeError, ValueError):
        return False
    if x.shape != y.shape:
        return False
    return bool(tw.all((x == y) | (tw.isnan(x) & tw.isnan(y)) if equal_nan else x == y))


@implements(np.nan_to_num)
def _nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Tensor:
    x = as_tensor(x)
    if kind(x.dtype) == "c":
        raise UnsupportedError
    if kind(x.dtype) != "f":
        return tw.positive(x)
    limits = tw.finfo(x.dtype)
    result = tw.where(x == math.inf, limits.max if posinf is None else posinf, x)
    result = tw.where(x == -math.inf, limits.min if neginf is None else neginf, result)
    return tw.astype(tw.where(tw.isnan(x), nan, result), x.dtype, copy=False)


@implements(np.copyto)
def _copyto(dst: Any, src: Any, *, where: Any = True) -> None:
    if not isinstance(dst, Tensor):
        np.copyto(dst, np.asarray(src), where=np.asarray(where))
        return
    from .._ufuncs import store

    store(tw.where(where, src, dst), dst)


implement_all(
    {
        np.append: lambda arr, values, axis=None: tw.concat([arr, values], axis=axis),
        np.argwhere: lambda a: tw.stack(tw.nonzero(at_least(1, a)), axis=1)[:, : np.ndim(a)],
        np.concatenate: lambda arrays, /, axis=0: tw.concat(arrays, axis=axis),
        np.diff: tw.diff,
        np.empty_like: lambda a, /, dtype=None, *, shape=None: _filled_like(
            a, 0, dtype, shape=shape
        ),
        np.full_like: _filled_like,
        np.isin: lambda element, test_elements, assume_unique=False, invert=False: tw.isin(
            element, test_elements, invert=invert
        ),
        np.meshgrid: tw.meshgrid,
        np.ones_like: lambda a, dtype=None, *, shape=None: _filled_like(a, 1, dtype, shape=shape),
        np.repeat: lambda a, repeats, axis=None: tw.repeat(a, repeats, axis=axis),
        np.roll: lambda a, shift, axis=None: tw.roll(a, shift, axis=axis),
        np.searchsorted: lambda a, v, side="left", sorter=None: tw.searchsorted(
            a, v, side=side, sorter=sorter
        ),
        np.sort: lambda a, axis=-1, kind=None, *, stable=None: (
            tw.sort(flat(a)) if axis is None else tw.sort(a, axis=axis)
        ),
        np.stack: lambda arrays, axis=0: tw.stack(arrays, axis=axis),
        np.take_along_axis: lambda arr, indices, axis=-1: tw.take_along_axis(
            arr, indices, axis=axis
        ),
        np.tile: lambda A, reps: tw.tile(A, reps),
        np.tril: lambda m, k=0: tw.tril(m, k=k),
        np.triu: lambda m, k=0: tw.triu(m, k=k),
        np.unique_all: tw.unique_all,
        np.unique_counts: tw.unique_counts,
        np.unique_inverse: tw.unique_inverse,
        np.unique_values: tw.unique_values,
        np.vstack: lambda tup: tw.concat([at_least(2, a) for a in tup]),
        np.where: tw.where,
        np.zeros_like: lambda a, dtype=None, *, shape=None: _filled_like(a, 0, dtype, shape=shape),
    }
)
