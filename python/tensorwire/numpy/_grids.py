"""The objects that make an array when they are indexed: `mgrid`, `ogrid`, `r_` and `c_`."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import _namespace as tw
from .._core.convert import holds_tensors
from .._core.dtypes import WEAK
from ..errors import InvalidArgumentError, UnimplementedError
from ._calls import as_tensors
from ._creation import _read, array

__all__ = ["c_", "mgrid", "ogrid", "r_"]


def _of_numbers(key: Any) -> Any:
    if isinstance(key, slice):
        return slice(_read(key.start), _read(key.stop), _read(key.step))
    return tuple(map(_of_numbers, key)) if isinstance(key, tuple) else key


class _Grid:
    """Gives the coordinates of a grid with one slice an axis. A complex step is a count."""

    def __init__(self, sparse: bool) -> None:
        self.sparse = sparse

    def __getitem__(self, key: Any) -> Any:
        lines = as_tensors(np.ogrid[_of_numbers(key)])
        if self.sparse or isinstance(key, slice):
            return lines
        return tw.stack(tw.broadcast_arrays(*lines))


class _Joiner:
    """Joins arrays, numbers and ranges. Text in front may give "axis, least rank, place"."""

    def __init__(self, theirs: Any, *defaults: int) -> None:
        self._theirs, self._defaults = theirs, defaults

    def __getitem__(self, key: Any) -> Any:
        keys = key if isinstance(key, tuple) else (key,)
        items = [_of_numbers(item) if isinstance(item, slice) else item for item in keys]
        settings = self._defaults
        if items and isinstance(items[0], str):
            if items[0] in ("r", "c"):
                raise UnimplementedError("a tensor cannot be a matrix; use reshape")
            given = tuple(map(int, items[0].split(",")))
            settings = (*given, *settings[len(given) :])
        if not holds_tensors(items):
            return as_tensors(self._theirs[tuple(items)])
        axis, rank, place = settings
        items = items[isinstance(items[0], str) :]
        if any(isinstance(item, str) for item in items):
            raise InvalidArgumentError("text must come first among the items to join")
        parts = [_part(item, rank, place) for item in items]
        # Python's numbers give way to the dtype of the arrays.
        kinds = [i if type(i) in WEAK else x.dtype for i, x in zip(items, parts, strict=True)]
        dtype = tw.result_type(*kinds)
        parts = [
            _part(array(item, dtype), rank, place) if type(item) in WEAK else x
            for item, x in zip(items, parts, strict=True)
        ]
        return tw.concat(parts, axis=axis)


def _part(item: Any, rank: int, place: int) -> Any:
    """Gives an item at least `rank` axes, among which its own start, or end, at `place`."""
    x = array(np.r_[item] if isinstance(item, slice) else item, copy=None)
    added = max(rank - x.ndim, 0)
    before = added if not x.ndim else place + added + 1 if place < 0 else min(place, added)
    new = (*range(before), *range(before + x.ndim, added + x.ndim))
    return tw.expand_dims(x, axis=new) if added else x


mgrid, ogrid = _Grid(sparse=False), _Grid(sparse=True)
r_, c_ = _Joiner(np.r_, 0, 1, -1), _Joiner(np.c_, -1, 2, 0)
