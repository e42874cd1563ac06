"""The order of a result's axes, for those of NumPy's functions where our ops give another.

A rule takes the rank of a result, and then the function's own arguments. It gives that
result's order, or a list with the order of each.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._bridge import any_turned
from .._core.layouts import Order
from .._core.tensor import Tensor
from .._views.ordering import (
    copy_order,
    elementwise_order,
    named_order,
    order_from,
    pattern_of,
    stack_order,
)
from .table import ORDERS


def _row_major(ndim: int, *_: Any, **__: Any) -> Order:
    return None


def _column_major(ndim: int, *_: Any, **__: Any) -> Order:
    return tuple(reversed(range(ndim)))


def _first(args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    return args[0] if args else next(iter(options.values()))


def _as_copy(ndim: int, *args: Any, **options: Any) -> Order:
    return copy_order(_first(args, options))


def _fortran_if_first_is(ndim: int, *args: Any, **options: Any) -> Order:
    a = _first(args, options)
    return named_order(a, "A") if isinstance(a, Tensor | np.ndarray) else None


def _moved_first(ndim: int, axis: int, rest: Order = None) -> Order:
    """The order of an array whose first axis has been moved to `axis`."""
    places = [axis % ndim, *(each for each in range(ndim) if each != axis % ndim)]
    return tuple(places[each] for each in rest or range(ndim))


def _like(ndim: int, a: Any, dtype: Any = None, order: Any = "K", *_: Any, **__: Any) -> Order:
    if order in ("K", None):
        return copy_order(a)
    fortran = order in ("F", "f") or named_order(a, order) is not None
    return _column_major(ndim) if fortran else None


def _full_like(ndim: int, a: Any, fill_value: Any, *args: Any, **options: Any) -> Order:
    return _like(ndim, a, *args, **options)


def _stacked(ndim: int, *args: Any, **options: Any) -> Order:
    return stack_order(ndim, [_first(args, options)], 2)


def _qr(ndim: int, a: Any, mode: str = "reduced") -> Order | list[Order]:
    upper = order_from(np.triu, (pattern_of(a),)) if any_turned(a) else None
    return upper if mode == "r" else [_stacked(ndim, a), upper]


def _svd(
    ndim: int, a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Order | list[Order]:
    if not (hermitian and compute_uv):
        return _stacked(ndim, a)
    return [order_from(_hermitian_factor, (pattern_of(a),), which) for which in range(3)]


def _hermitian_factor(a: Any, which: int) -> Any:
    return np.linalg.svd(a, hermitian=True)[which]


def _rank(ndim: int, A: Any, tol: Any = None, hermitian: bool = False, rtol: Any = None) -> Order:
    if not all(isinstance(x, Tensor | np.ndarray) for x in (A, tol)):
        return _stacked(ndim, A)
    return order_from(np.linalg.matrix_rank, (pattern_of(A), pattern_of(tol)))


def _solve(ndim: int, a: Any, b: Any) -> Order:
    return stack_order(ndim, [a, b], 2)


def _spaced(ndim: int, start: Any, stop: Any, *args: Any, axis: int = 0, **_: Any) -> Order:
    ends = elementwise_order(start, stop)
    rest = ends and (0, *(each + 1 for each in ends))
    return _moved_first(ndim, args[4] if len(args) > 4 else axis, rest)


def _geomspace(ndim: int, start: Any, stop: Any, *args: Any, axis: int = 0, **_: Any) -> Order:
    return _spaced(ndim, start, stop, axis=args[3] if len(args) > 3 else axis)


def _round(ndim: int, a: Any, decimals: int = 0, out: Any = None) -> Order:
    plain = decimals == 0 or a.dtype.kind == "c" or (decimals > 0 and a.dtype.kind != "f")
    return copy_order(a) if plain else named_order(a, "A")


def _delete(ndim: int, arr: Any, obj: Any, axis: Any = None) -> Order:
    picks = obj if isinstance(obj, slice | Tensor) else np.asarray(obj)
    if isinstance(picks, slice) or (picks.size == 1 and picks.dtype.kind != "b"):
        return _fortran_if_first_is(ndim, arr)
    return order_from(_picked, (pattern_of(arr),), int(axis) % ndim)


def _picked(x: Any, axis: int) -> Any:
    return x[(*[slice(None)] * axis, [0, 0])]


def _median(ndim: int, a: Any, axis: Any = None, *_: Any, **__: Any) -> Order:
    if axis is None or not any_turned(a):
        return None
    axes = tuple(np.ravel(axis).tolist())
    return order_from(np.median, (pattern_of(a),), axes, None, False, a.ndim == ndim)


def _quantile(ndim: int, a: Any, q: Any, axis: Any = None, *_: Any, **__: Any) -> Order:
    if not all(isinstance(x, Tensor | np.ndarray) for x in (a, q)) or q.ndim < 2:
        return None
    axes = None if axis is None else tuple(np.ravel(axis).tolist())
    patterns, keepdims = (pattern_of(a), pattern_of(q)), ndim == a.ndim + q.ndim
    return order_from(_interpolated, patterns, axes, keepdims)


def _interpolated(a: Any, q: Any, axes: Any, keepdims: bool) -> Any:
    return np.quantile(a, q + 0.5, axes, keepdims=keepdims)


def _nanquantile(ndim: int, a: Any, q: Any, axis: Any = None, *_: Any, **__: Any) -> Order:
    if np.ndim(q) != 1 or not isinstance(axis, int | np.integer) or np.ndim(a) != ndim:
        return None
    return (*range(1, ndim), 0)


def _unique(ndim: int, ar: Any, *args: Any, axis: Any = None, **_: Any) -> Order:
    axis = args[3] if len(args) > 3 else axis
    return None if axis is None else _moved_first(ndim, axis)


def _along_axis(ndim: int, func1d: Any, axis: int, arr: Any, *_: Any, **__: Any) -> Order:
    start = axis % np.ndim(arr)
    own = range(start, start + ndim - np.ndim(arr) + 1)
    return (*(each for each in range(ndim) if each not in own), *own)


def _einsum(ndim: int, *args: Any, order: Any = "K", **_: Any) -> Order:
    text = isinstance(args[0], str)
    given = args[1:] if text else args[:-1:2]
    labels = args[:1] if text else tuple(map(tuple, (*args[1::2], *args[len(given) * 2 :])))
    patterns = tuple(pattern_of(x if isinstance(x, Tensor) else np.asarray(x)) for x in given)
    return order_from(_contracted, patterns, labels, order)


def _contracted(*args: Any) -> Any:
    *arrays, labels, order = args
    if isinstance(labels[0], str):
        return np.einsum(labels[0], *arrays, order=order)
    pairs = [each for pair in zip(arrays, labels, strict=False) for each in pair]
    return np.einsum(*pairs, *labels[len(arrays) :], order=order)


def _by_miniatures(function: Callable[..., Any]) -> Callable[..., Order]:
    """Makes the rule for a function of one array that NumPy can run on any."""

    def rule(ndim: int, *args: Any, **options: Any) -> Order:
        a = _first(args, options)
        return order_from(function, (pattern_of(a),)) if any_turned(a) else None

    return rule


def _iscomplex(ndim: int, x: Any) -> Order:
    return elementwise_order(x) if x.dtype.kind == "c" else None


def _dot(ndim: int, a: Any, b: Any, out: Any = None) -> Order:
    return None if ndim < 3 else _kron(ndim, a, b)


def _tile(ndim: int, A: Any, reps: Any) -> Order:
    return copy_order(A) if np.all(np.equal(reps, 1)) else None


def _kron(ndim: int, a: Any, b: Any) -> Order:
    return None if np.ndim(a) and np.ndim(b) else elementwise_order(a, b)


def _vecdot(ndim: int, x1: Any, x2: Any, /, *, axis: int = -1) -> Order:
    return stack_order(ndim, [np.moveaxis(x, axis, -1) for x in (x1, x2)], 1)


_LINALG = "cholesky cond det eig eigh eigvals eigvalsh inv pinv slogdet svdvals"
_FFT = "fft fft2 fftn hfft ifft ifft2 ifftn ihfft irfft irfft2 irfftn rfft rfft2 rfftn"

ORDERS.update(
    {
        **dict.fromkeys([getattr(np.linalg, name) for name in _LINALG.split()], _stacked),
        **dict.fromkeys([getattr(np.fft, name) for name in _FFT.split()], _as_copy),
        **dict.fromkeys([np.gradient, np.unravel_index], _as_copy),
        np.empty_like: _like,
        np.ones_like: _like,
        np.zeros_like: _like,
        **dict.fromkeys([np.cross, np.linalg.cross, np.select], _row_major),
        **dict.fromkeys([np.insert, np.packbits, np.pad, np.unpackbits], _fortran_if_first_is),
        **dict.fromkeys([np.around, np.round], _round),
        **dict.fromkeys([np.dot, np.inner], _dot),
        **dict.fromkeys([np.linspace, np.logspace], _spaced),
        **dict.fromkeys([np.median, np.nanmedian], _median),
        **dict.fromkeys([np.nanpercentile, np.nanquantile], _nanquantile),
        **dict.fromkeys([np.percentile, np.quantile], _quantile),
        **dict.fromkeys([np.tril, np.triu], _by_miniatures(np.tril)),
        np.apply_along_axis: _along_axis,
        np.argwhere: _column_major,
        np.delete: _delete,
        np.einsum: _einsum,
        np.full_like: _full_like,
        np.geomspace: _geomspace,
        np.iscomplex: _iscomplex,
        np.kron: _kron,
        np.linalg.matrix_rank: _rank,
        np.linalg.qr: _qr,
        np.linalg.solve: _solve,
        np.linalg.svd: _svd,
        np.linalg.vecdot: _vecdot,
        np.tile: _tile,
        np.unique: _unique,
    }
)
