"""NumPy's functions that sort, search and treat arrays as sets."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from .. import _namespace as tw
from .._core.convert import cast, promote
from .._core.dispatch import apply, op
from .._core.dtypes import kind
from .._core.sizes import home, integers, one_axis
from .._core.tensor import Tensor, known_shape
from ..errors import DTypeError, InvalidArgumentError
from .operands import array, flat, promoted, with_axis
from .table import implement_all, implements

#: Whether NumPy, comparing rows of float16, takes NaN for the least value and not the greatest.
_HALF_NANS_FIRST = bool(np.isnan(np.unique(np.array([[0], [np.nan]], "f2"), axis=0)[0, 0]))


def _distinct(x: Tensor, equal_nan: bool = True, *, places: bool = True) -> list[Any]:
    """Is `unique_all`, where all NaNs may count as one value. Without `places`, no indices."""
    indices = inverse = None
    if places:
        values, indices, inverse, counts = tw.unique_all(x)
    else:
        values, counts = tw.unique_counts(x)
    if not equal_nan or kind(x.dtype) not in "fc":
        return [values, indices, inverse, counts]
    nan = tw.isnan(values)
    kept = tw.cumulative_sum(nan) <= 1
    if indices is not None and inverse is not None:
        indices, inverse = indices[kept], tw.minimum(inverse, tw.count_nonzero(~nan))
    return [values[kept], indices, inverse, tw.where(nan, tw.count_nonzero(nan), counts)[kept]]


def _values(a: Any, equal_nan: bool = True) -> Tensor:
    return apply(op("TwUniqueValues", equal_nan=bool(equal_nan)), array(a))


def _row_ranks(rows: Tensor) -> Tensor:
    """Returns integers that are ordered as the rows are. Rows that hold a NaN all differ.

    Neighbouring columns of ranks are merged and ranked again, so many columns take few ops.
    """
    count = known_shape(rows)[0]
    last = tw.where(tw.any(tw.isnan(rows), axis=1), tw.arange(1, count + 1, device=home(rows)), 0)
    ranks: Any = _distinct(rows)[2]
    if rows.dtype == tw.float16 and _HALF_NANS_FIRST:
        ranks = tw.where(tw.isnan(rows), 0, ranks + 1)
    if kind(rows.dtype) in "fc" or not rows.size:
        ranks = tw.concat([ranks, last[:, None]], axis=1)
    while (columns := known_shape(ranks)[1]) > 1:
        ranks = np.pad(ranks, ((0, 0), (0, columns % 2)))
        ranks = tw.unique_inverse(ranks[:, ::2] * (ranks.size + 1) + ranks[:, 1::2])[1]
    return array(ranks[:, 0])


@implements(np.unique)
def _unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: Any = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Tensor | tuple[Tensor, ...]:
    x, wanted = array(ar), (True, return_index, return_inverse, return_counts)
    axis = None if axis is None else one_axis(axis, x.ndim)
    if axis is None or x.ndim == 1:
        if not any(wanted[1:]):
            return _values(x, equal_nan)
        parts = _distinct(x, equal_nan, places=return_index or return_inverse)
    else:
        slices = tw.moveaxis(x, axis, 0)
        count, *rest = known_shape(slices)
        parts = _distinct(_row_ranks(tw.reshape(slices, (count, math.prod(rest)))))
        parts[0] = tw.take(x, parts[1], axis=axis)
    return tuple(itertools.compress(parts, wanted)) if any(wanted[1:]) else parts[0]


@implements(np.isin)
def _isin(
    element: Any,
    test_elements: Any,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: Any = None,
) -> Tensor:
    x, among = array(element), array(test_elements)
    kinds = x.dtype.kind + among.dtype.kind
    if kinds not in ("iu", "ui") or tw.result_type(x, among) != tw.float64:
        return tw.isin(x, among, invert=invert)
    # No dtype holds both, but what is negative matches nothing.
    found = tw.isin(cast(x, tw.uint64), cast(among[among >= 0], tw.uint64)) & (x >= 0)
    return ~found if invert else found


@implements(np.intersect1d)
def _intersect1d(
    ar1: Any, ar2: Any, assume_unique: bool = False, return_indices: bool = False
) -> Any:
    x, y = promote(array(ar1), array(ar2))
    if not return_indices:
        values = _values(x)
        return values[tw.isin(values, y)]
    (values, in_x, *_), (others, in_y, *_) = tw.unique_all(x), tw.unique_all(y)
    shared = tw.isin(values, others)
    return values[shared], in_x[shared], in_y[tw.isin(others, values)]


@implements(np.setdiff1d)
def _setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Tensor:
    values = flat(ar1) if assume_unique else _values(ar1)
    return values[_isin(values, ar2, invert=True)]


@implements(np.setxor1d)
def _setxor1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Tensor:
    return tw.sort(tw.concat([_setdiff1d(ar1, ar2), _setdiff1d(ar2, ar1)]))


@implements(np.sort)
def _sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Tensor:
    x, axis = with_axis(a, axis)
    return tw.sort(x, axis=axis)


@implements(np.sort_complex)
def _sort_complex(a: Any) -> Tensor:
    x = tw.sort(array(a))
    narrow = x.dtype == tw.complex64 or (kind(x.dtype) in "iu" and x.dtype.itemsize <= 2)
    return cast(x, tw.complex64 if narrow else tw.complex128)


def _to_partition(a: Any, kth: Any, axis: Any) -> tuple[Tensor, int]:
    """Checks the arguments of a partition. A sorted line is partitioned at every place."""
    x, axis = with_axis(a, axis)
    size = x.shape[axis]
    for place in integers(kth, "kth"):
        if size and not -size <= place < size:
            raise InvalidArgumentError(f"kth {place} is out of range for an axis of size {size}")
    return x, axis


@implements(np.partition)
def _partition(a: Any, kth: Any, axis: Any = -1) -> Tensor:
    return _sort(*_to_partition(a, kth, axis))


@implements(np.argpartition)
def _argpartition(a: Any, kth: Any, axis: Any = -1) -> Tensor:
    x, axis = _to_partition(a, kth, axis)
    return tw.argsort(x, axis=axis)


@implements(np.lexsort)
def _lexsort(keys: Any, axis: int = -1) -> Tensor:
    columns = [array(key) for key in keys]
    if not columns:
        raise DTypeError("lexsort needs at least one key")
    if any(key.shape != columns[0].shape for key in columns):
        raise InvalidArgumentError("the keys of lexsort must have one shape")
    if columns[0].ndim == 0:
        return tw.zeros_like(columns[0], dtype=tw.int64)
    order = tw.argsort(columns[0], axis=axis)
    for key in columns[1:]:  # each sort is stable, so earlier keys break the ties of later ones
        within = tw.argsort(tw.take_along_axis(key, order, axis=axis), axis=axis)
        order = tw.take_along_axis(order, within, axis=axis)
    return order


implement_all(
    {
        np.searchsorted: lambda a, v, side="left", sorter=None: tw.searchsorted(
            array(a), array(v), side=side, sorter=sorter
        ),
        np.union1d: lambda ar1, ar2: _values(tw.concat(promoted(ar1, ar2), axis=None)),
        np.unique_all: tw.unique_all,
        np.unique_counts: tw.unique_counts,
        np.unique_inverse: tw.unique_inverse,
        np.unique_values: tw.unique_values,
    }
)
