"""Data variables, which the workers read and decode when they are first used."""

from __future__ import annotations

import copy
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from xarray import Variable
from xarray.core import indexing

import tensorwire as tw
from tensorwire._core.device import Device


class Stored(indexing.ExplicitlyIndexedNDArrayMixin):
    """Some rows of an array. A slice of them is still unread; any other use reads them all, once.

    xarray's own lazy arrays would read again for each group of a `groupby`, and would turn a
    transpose into arrays of indices.
    """

    def __init__(self, path: str, device: Device, decoded: Variable) -> None:
        self._path, self._device, self._encoding = path, device, dict(decoded.encoding)
        self._dtype: np.dtype[Any] = decoded.dtype
        self._stored_shape = decoded.shape
        self._rows = range(decoded.shape[0]) if decoded.shape else None
        self._tensor: tw.Tensor | None = None

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return () if self._rows is None else (len(self._rows), *self._stored_shape[1:])

    def get_duck_array(self) -> tw.Tensor:
        if self._tensor is None:
            rows = None if self._rows is None else _as_slice(self._rows)
            stored = tw.read(self._path, device=self._device, rows=rows)
            if stored.shape != self.shape:
                raise tw.errors.FailedPreconditionError(
                    f"{self._path!r} has changed since it was opened"
                )
            self._tensor = _decoded(stored, self._encoding, self._dtype)
        # A deep copy of a dataset shares this object, and must not see writes to the other.
        return self._tensor.copy()

    def _loaded(self) -> Any:
        return indexing.as_indexable(self.get_duck_array())  # type: ignore[no-untyped-call]

    def __getitem__(self, key: Any) -> Any:
        if self._tensor is not None or self._rows is None:
            return self._loaded()[key]
        first, *rest = key.tuple
        part = copy.copy(self)
        if isinstance(first, slice):
            part._rows, first = self._rows[first], slice(None)
            whole = zip(rest, self.shape[1:], strict=True)
            if all(isinstance(k, slice) and range(n)[k] == range(n) for k, n in whole):
                return part
        else:
            part._rows, first = range(self._rows[first], self._rows[first] + 1), 0
        source = self if part._rows == self._rows else part
        return source._loaded()[indexing.BasicIndexer((first, *rest))]

    def _oindex_get(self, key: Any) -> Any:
        return self._loaded().oindex[key]

    def _vindex_get(self, key: Any) -> Any:
        return self._loaded().vindex[key]

    def transpose(self, order: Any) -> Any:
        return self._loaded().transpose(order)

    def __repr__(self) -> str:
        return f"<{self._path!r} on {self._device}>"


def _as_slice(rows: range) -> slice:
    return slice(rows.start, None if rows.stop < 0 else rows.stop, rows.step) if rows else slice(0)


def _decoded(x: tw.Tensor, encoding: Mapping[Any, Any], dtype: np.dtype[Any]) -> tw.Tensor:
    """Applies the CF attributes that xarray has moved to the encoding, with xarray's results."""
    fills = {key: np.ravel(encoding.get(key, ())) for key in ("_FillValue", "missing_value")}
    if (x.dtype.kind, encoding.get("_Unsigned")) in (("i", "true"), ("u", "false")):
        meant = np.dtype(f"{'u' if x.dtype.kind == 'i' else 'i'}{x.itemsize}")
        fills["_FillValue"] = fills["_FillValue"].astype(x.dtype).view(meant)
        x = tw.astype(x, meant)
    markers = {fill for each in fills.values() for fill in each if fill == fill}
    x = tw.astype(x, dtype, copy=False)
    if dtype.kind == "b":
        return x
    with np.errstate(over="ignore", invalid="ignore"):
        markers = {marker.astype(dtype) for marker in markers if marker.astype(dtype) == marker}
    if markers:
        missing = functools.reduce(tw.logical_or, [x == marker for marker in markers])
        x[missing] = np.nan if dtype.kind in "fc" else np.iinfo(dtype).min  # which means no time
    if (scale := encoding.get("scale_factor")) is not None:
        x *= np.asarray(scale).item()
    if (offset := encoding.get("add_offset")) is not None:
        x += np.asarray(offset).item()
    return x
