"""NumPy's reductions that skip NaNs. A NaN gets a gradient of 0."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _namespace as tw
from .._array import masked
from .._core.dtypes import as_dtype, kind
from .._core.tensor import Tensor
from ..errors import DTypeError, InvalidArgumentError
from .operands import array, require
from .table import implement_all, implements


def _replaced(a: Any, stand_in: Any) -> Tensor:
    x = array(a)
    return tw.where(tw.isnan(x), stand_in, x) if kind(x.dtype) in "fc" else x


def _known(x: Tensor, where: Any, dtype: Any = None) -> Any:
    """Narrows a `where` to the elements that are numbers."""
    if kind(x.dtype) not in "fc":
        return where
    if dtype is not None and kind(as_dtype(dtype)) not in "fc":
        raise DTypeError(f"a mean of {x.dtype} that skips NaNs cannot be computed in {dtype}")
    return x == x if where is True else (x == x) & masked.mask_for(x, where)


@implements(np.nanmean)
def _nanmean(
    a: Any, axis: Any = None, dtype: Any = None, keepdims: bool = False, *, where: Any = True
) -> Tensor:
    x = array(a)
    return x.mean(axis, dtype, keepdims=keepdims, where=_known(x, where, dtype))


def _spread(*, rooted: bool) -> Callable[..., Tensor]:
    def version(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        where: Any = True,
        mean: Any = None,
        correction: float | None = None,
    ) -> Tensor:
        if correction is not None and ddof != 0:
            raise InvalidArgumentError("ddof and correction are one option, so give only one")
        x, ddof = array(a), ddof if correction is None else correction
        where = _known(x, where, dtype)
        result = masked.spread(x, axis, dtype, ddof, keepdims, where, mean, rooted=rooted)
        if kind(x.dtype) not in "fc":
            return result
        return tw.where(masked.counted(x, axis, keepdims, where) > ddof, result, math.nan)

    return version


def _extreme(name: str, stand_in: float) -> Callable[..., Tensor]:
    def version(
        a: Any, axis: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True
    ) -> Tensor:
        x = array(a)
        if kind(x.dtype) != "f":
            return getattr(x, name)(axis, None, keepdims, initial, where)  # type: ignore[no-any-return]
        start = None if initial is None else _replaced(masked.start(initial, x.dtype), stand_in)
        result = getattr(_replaced(x, stand_in), name)(axis, None, keepdims, start, where)
        found = (x == x).any(axis, keepdims=keepdims, where=where)
        return tw.where(
            found if initial is None else found | (initial == initial), result, math.nan
        )

    return version


def _position(find: Callable[..., Tensor], stand_in: float) -> Callable[..., Tensor]:
    def version(a: Any, axis: Any = None, *, keepdims: bool = False) -> Tensor:
        x = array(a)
        found = find(_replaced(x, stand_in), axis=axis, keepdims=keepdims)
        if kind(x.dtype) == "f":
            require(tw.any(x == x, axis=axis), "a slice of only NaNs has no extreme")
        return found

    return version


def _folding(name: str, neutral: int) -> Callable[..., Tensor]:
    """Leaves the options, `out` too, to the method."""
    return lambda a, out=None, **options: getattr(_replaced(a, neutral), name)(out=out, **options)


implement_all(
    {
        np.nanargmax: _position(tw.argmax, -math.inf),
        np.nanargmin: _position(tw.argmin, math.inf),
        np.nancumprod: _folding("cumprod", 1),
        np.nancumsum: _folding("cumsum", 0),
        np.nanmax: _extreme("max", -math.inf),
        np.nanmin: _extreme("min", math.inf),
        np.nanprod: _folding("prod", 1),
        np.nanstd: _spread(rooted=True),
        np.nansum: _folding("sum", 0),
        np.nanvar: _spread(rooted=False),
    }
)
