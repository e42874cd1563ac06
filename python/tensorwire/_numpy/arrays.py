"""NumPy's functions that make, join and repeat arrays."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import _namespace as tw
from .._core.convert import cast
from .._core.device import CPU
from .._core.dtypes import kind
from .._core.sizes import home, integer, integers, one_axis
from .._core.tensor import Tensor, known_shape
from .._ufuncs.outputs import check_cast, delivered
from ..errors import DTypeError, InvalidArgumentError
from .operands import array, at_least, beside, flat, promoted, require, supported
from .table import implement_all, implements


@implements(np.full_like)
def _full_like(
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: Any = "K",
    subok: bool = True,
    shape: Any = None,
    device: Any = None,
) -> Tensor:
    x = array(a)
    dtype = x.dtype if dtype is None else supported(dtype)
    if shape is None:
        return tw.full_like(x, fill_value, dtype=dtype, device=device)
    return tw.full(shape, fill_value, dtype=dtype, device=home(x) if device is None else device)


def _joined(
    join: Callable[..., Tensor],
    parts: Sequence[Tensor],
    axis: Any,
    dtype: Any,
    casting: Any,
    out: Any = None,
) -> Any:
    if out is not None:
        if dtype is not None:
            raise DTypeError("give either out or dtype, not both")
        return delivered(_joined(join, parts, axis, getattr(out, "dtype", None), casting), out)
    if dtype is not None or casting != "same_kind":
        dtype = tw.result_type(*parts) if dtype is None else supported(dtype)
        for part in parts:
            check_cast(part.dtype, dtype, casting)
        parts = [cast(part, dtype) for part in parts]
    return join(parts, axis=axis)


@implements(np.concatenate)
def _concatenate(
    arrays: Any, /, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    weak = axis is None and dtype is None and out is None
    parts = promoted(*arrays) if weak else [array(a) for a in arrays]
    return _joined(tw.concat, parts, axis, dtype, casting, out)


@implements(np.stack)
def _stack(
    arrays: Any, axis: int = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    return _joined(tw.stack, [array(a) for a in arrays], axis, dtype, casting, out)


@implements(np.vstack)
def _vstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    return _joined(tw.concat, [at_least(2, a) for a in tup], 0, dtype, casting)


@implements(np.hstack)
def _hstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    parts = [at_least(1, a) for a in tup]
    return _joined(tw.concat, parts, int(bool(parts) and parts[0].ndim > 1), dtype, casting)


@implements(np.dstack)
def _dstack(tup: Any) -> Tensor:
    parts = [at_least(2, a) for a in tup]
    return tw.concat([x[..., None] if x.ndim == 2 else x for x in parts], axis=2)


@implements(np.column_stack)
def _column_stack(tup: Any) -> Tensor:
    parts = map(array, tup)
    return tw.concat([tw.reshape(x, (-1, 1)) if x.ndim < 2 else x for x in parts], axis=1)


def _nesting(blocks: Any) -> tuple[int, int]:
    """Returns how deep the lists are, and the highest rank of the arrays in them."""
    if isinstance(blocks, tuple):
        raise DTypeError("block takes nested lists, not tuples")
    if not isinstance(blocks, list):
        return 0, np.ndim(blocks)
    found = [_nesting(block) for block in blocks]
    if len({depth for depth, _ in found}) != 1:
        raise InvalidArgumentError("block takes lists that are not empty, and nested equally deep")
    return found[0][0] + 1, max(ndim for _, ndim in found)


@implements(np.block)
def _block(arrays: Any) -> Tensor:
    depth, ndim = _nesting(arrays)

    def joined(blocks: Any, level: int) -> Tensor:
        if level == 0:
            return at_least(max(depth, ndim), blocks)
        return tw.concat([joined(block, level - 1) for block in blocks], axis=-level)

    return joined(arrays, depth) if depth else array(arrays).copy()


@implements(np.resize)
def resize(a: Any, new_shape: Any) -> Tensor:
    """Returns the elements, repeated or cut off to fill a shape. With none it gives zeros."""
    x, shape = flat(a), integers(new_shape, "a size")
    if min(shape, default=0) < 0:
        raise InvalidArgumentError(f"shape {shape} has a negative size")
    (size,), wanted = known_shape(x), math.prod(shape)
    if size == 0:
        return tw.zeros(shape, dtype=x.dtype, device=home(x))
    return tw.reshape(tw.tile(x[:wanted], (-(-wanted // size),))[:wanted], shape)


@implements(np.repeat)
def _repeat(a: Any, repeats: Any, axis: Any = None) -> Tensor:
    if not isinstance(repeats, Tensor | np.ndarray):  # NumPy truncates Python's floats
        repeats = np.asarray(repeats, np.int64)
    counts = repeats.astype(np.int64) if repeats.dtype == tw.bool else repeats
    return tw.repeat(beside(at_least(1, a), counts), counts, axis=axis)


@implements(np.diagflat)
def _diagflat(v: Any, k: int = 0) -> Tensor:
    x = flat(v)
    side = known_shape(x)[0] + abs(k)
    row = np.pad(x, (max(k, 0), max(-k, 0)))
    return tw.where(tw.eye(side, k=k, dtype=tw.bool, device=home(x)), row, False)


@implements(np.diag)
def _diag(v: Any, k: int = 0) -> Tensor:
    x = array(v)
    if x.ndim not in (1, 2):
        raise InvalidArgumentError(f"diag takes a vector or a matrix, not shape {x.shape}")
    return x.diagonal(k) if x.ndim == 2 else _diagflat(x, k)


def _matrix(m: Any) -> Tensor:
    """To `tril` and `triu`, a vector stands for a square of such rows."""
    x = array(m)
    return tw.broadcast_to(x, known_shape(x) * 2) if x.ndim == 1 else x


@implements(np.vander)
def _vander(x: Any, N: Any = None, increasing: bool = False) -> Tensor:
    x = array(x)
    if x.ndim != 1:
        raise InvalidArgumentError(f"vander takes a vector, not shape {x.shape}")
    count = known_shape(x)[0] if N is None else integer(N, "N")
    if count < 0:
        raise InvalidArgumentError(f"N cannot be negative, but is {count}")
    factors = tw.tile(cast(x, tw.result_type(x, tw.int64))[:, None], (1, max(count - 1, 0)))
    powers = tw.cumulative_prod(factors, axis=1, include_initial=True)[:, :count]
    return powers if increasing else tw.flip(powers, axis=1)


@implements(np.kron)
def _kron(a: Any, b: Any) -> Tensor:
    ndim = max(np.ndim(a), np.ndim(b))
    x, y = at_least(ndim, a), at_least(ndim, b)
    shape = tuple(m * n for m, n in zip(known_shape(x), known_shape(y), strict=True))
    whole = slice(None)
    return tw.reshape(x[(whole, None) * ndim] * y[(None, whole) * ndim], shape)


@implements(np.meshgrid)
def _meshgrid(
    *xi: Any, copy: bool = True, sparse: bool = False, indexing: Any = "xy"
) -> tuple[Tensor, ...]:
    if indexing not in ("xy", "ij"):
        raise InvalidArgumentError(f"indexing must be 'xy' or 'ij', not {indexing!r}")
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    lines = [beside(array(a), *xi) for a in xi]
    grids = tuple(_on_axis(x, axis, len(xi)) for x, axis in zip(lines, axes, strict=True))
    if not sparse:
        grids = tw.broadcast_arrays(*grids)
    return tuple(grid.copy() for grid in grids) if copy else grids


def _on_axis(a: Any, axis: int, ndim: int) -> Tensor:
    return tw.reshape(array(a), tuple(-1 if i == axis else 1 for i in range(ndim)))


@implements(np.ix_)
def _ix(*args: Any) -> tuple[Tensor, ...]:
    lines = [array(a if isinstance(a, Tensor) or np.size(a) else np.zeros(0, int)) for a in args]
    if any(x.ndim != 1 for x in lines):
        raise InvalidArgumentError("ix_ takes vectors")
    lines = [tw.nonzero(x)[0] if x.dtype == tw.bool else x for x in lines]
    return tuple(_on_axis(x, axis, len(lines)) for axis, x in enumerate(lines))


def _ends(start: Any, stop: Any) -> tuple[Tensor, ...]:
    """Returns the ends of a range as inexact tensors of one shape."""
    return tw.broadcast_arrays(*promoted(start, stop, 1.0)[:2])


def _stepped(
    first: Tensor, last: Tensor, num: Any, endpoint: bool, device: Any = None
) -> tuple[Tensor, Any]:
    """Returns evenly spaced values along a new first axis, and their spacing."""
    count = integer(num, "num")
    if count < 0:
        raise InvalidArgumentError(f"num cannot be negative, but is {count}")
    span = last - first
    if device is None and home(span) != CPU:
        device = home(span)
    intervals = count - 1 if endpoint else count
    places = cast(tw.arange(count, device=device), first.dtype)[(..., *[None] * first.ndim)]
    if intervals <= 0:
        return places * span + first, math.nan
    step = span / intervals
    # A step may be zero only because it underflowed.
    values = tw.where(tw.any(step == 0), places / intervals * span, places * step) + first
    return tw.concat([values[:-1], last[None]]) if endpoint else values, step


def _finished(values: Tensor, dtype: Any, axis: int) -> Tensor:
    values = tw.moveaxis(values, 0, axis) if one_axis(axis, values.ndim) else values
    return values if dtype is None else cast(values, supported(dtype))


@implements(np.linspace)
def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> Any:
    """Is `tw.linspace` for ends that may be arrays, which are not read."""
    first, last = _ends(start, stop)
    values, step = _stepped(first, last, num, endpoint, device)
    if dtype is not None and kind(supported(dtype)) in "iu":
        values = tw.floor(values)
    values = _finished(values, dtype, axis)
    return (values, step) if retstep else values


@implements(np.logspace)
def _logspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    base: Any = 10.0,
    dtype: Any = None,
    axis: int = 0,
) -> Tensor:
    first, last = (at_least(np.ndim(base), end) for end in _ends(start, stop))
    return _finished(tw.pow(base, _stepped(first, last, num, endpoint)[0]), dtype, axis)


@implements(np.geomspace)
def _geomspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, dtype: Any = None, axis: int = 0
) -> Tensor:
    wide = tw.result_type(array(start), array(stop), tw.float64 if dtype is None else dtype, 1.0)
    first, last = _ends(array(start, wide), array(stop, wide))
    require((first != 0) & (last != 0), "a geometric sequence cannot hold zero")
    turn = tw.sign(first)
    exponents, _ = _stepped(tw.log10(first / turn), tw.log10(last / turn), num, endpoint)
    values = 10**exponents * turn
    if num > 0:
        values[0] = first
    if num > 1 and endpoint:
        values[-1] = last
    return _finished(values, dtype, axis)


implement_all(
    {
        np.append: lambda arr, values, axis=None: tw.concat([array(arr), array(values)], axis=axis),
        np.empty_like: lambda a, /, **options: _full_like(a, 0, **options),
        np.ones_like: lambda a, **options: _full_like(a, 1, **options),
        np.roll: lambda a, shift, axis=None: tw.roll(array(a), shift, axis=axis),
        np.tile: lambda A, reps: tw.tile(array(A), reps),
        np.tril: lambda m, k=0: tw.tril(_matrix(m), k=k),
        np.triu: lambda m, k=0: tw.triu(_matrix(m), k=k),
        np.zeros_like: lambda a, **options: _full_like(a, 0, **options),
    }
)
