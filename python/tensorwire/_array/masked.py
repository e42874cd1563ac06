"""Reductions with the options that NumPy has beyond the standard: `where`, `initial` and `mean`."""

from __future__ import annotations

import math
from typing import Any

from .._core.convert import as_tensor, cast
from .._core.dispatch import apply, op
from .._core.dtypes import DType, as_dtype, float64, kind
from .._core.sizes import Size
from .._core.tensor import Tensor
from ..errors import DTypeError, InvalidArgumentError
from . import elementwise, statistics
from .manipulation import broadcast_arrays
from .reducing import COUNT, MAX, MIN, Axes, count_along, inexact, root, widened

_EXTREMES = {"max": (MAX, elementwise.maximum), "min": (MIN, elementwise.minimum)}


def mask_for(x: Tensor, where: Any) -> Tensor:
    """Reads a `where`, which must be bools that broadcast to the shape of `x`."""
    mask = as_tensor(where)
    if kind(mask.dtype) != "b" and hasattr(where, "dtype"):
        raise DTypeError(f"where must hold bools, not {mask.dtype}")
    given, own = mask._static_shape, x._static_shape
    pairs = zip(reversed(given), reversed(own), strict=False)
    if len(given) > len(own) or any(n is not None and m not in (1, n, None) for m, n in pairs):
        raise InvalidArgumentError(f"a where of shape {given} does not broadcast to shape {own}")
    return cast(mask, as_dtype(bool))


def among(x: Tensor, where: Any, neutral: Any) -> Tensor:
    """Replaces the elements that `where` leaves out."""
    return x if where is True else elementwise.where(mask_for(x, where), x, neutral)


def start(initial: Any, dtype: DType) -> Tensor:
    """Reads an `initial`."""
    value = as_tensor(initial, dtype)
    if value.ndim:
        raise InvalidArgumentError(f"initial must be a scalar, not of shape {value.shape}")
    return value


def extreme(name: str, x: Tensor, axis: Axes, keepdims: bool, initial: Any, where: Any) -> Tensor:
    """The "max" or the "min" of `initial` and the elements in `where`, which may be none."""
    if initial is None and where is True:
        return _complex_extreme(name, x, axis, keepdims)  # the standard's take the other dtypes
    if initial is None:
        raise InvalidArgumentError(f"{name} with `where` needs an `initial` value")
    (reduce, combine), initial = _EXTREMES[name], start(initial, x.dtype)
    return combine(reduce(among(x, where, initial), axis, keepdims), initial)


def counted(x: Tensor, axis: Axes, keepdims: bool, where: Any) -> Size:
    """The number of elements in `where` that a reduction folds into each result."""
    if where is True:
        return count_along(x, axis)
    mask = mask_for(x, where)
    if mask._static_shape != x._static_shape or None in x._static_shape:
        mask = broadcast_arrays(mask, x)[0]
    return COUNT(mask, axis, keepdims)


def _share(total: Tensor, count: Any) -> Tensor:
    """Divides, and keeps the dtype even if it is an integer."""
    exact = widened(total)
    return cast(exact / as_tensor(count, exact.dtype), total.dtype)


def mean(x: Tensor, axis: Axes, dtype: Any, keepdims: bool, where: Any) -> Tensor:
    """NumPy's mean. 16-bit floats are added in float32."""
    own = x.dtype if kind(x.dtype) in "fc" else float64
    dtype = own if dtype is None else as_dtype(dtype)
    terms = among(x, where, False)
    adding = as_dtype("float32") if kind(dtype) == "f" and dtype.itemsize == 2 else dtype
    total = statistics.sum(terms, axis=axis, dtype=adding, keepdims=keepdims)
    return cast(_share(total, counted(x, axis, keepdims, where)), dtype)


def spread(
    x: Tensor,
    axis: Axes,
    dtype: Any,
    ddof: Any,
    keepdims: bool,
    where: Any,
    centre: Any,
    *,
    rooted: bool,
) -> Tensor:
    """NumPy's variance about `centre`, or its root. With no degrees of freedom it divides by 0."""
    if dtype is None and centre is None and where is True and type(ddof) is int and not ddof:
        return (statistics.std if rooted else statistics.var)(x, axis=axis, keepdims=keepdims)
    wide = widened(x) if kind(x.dtype) == "f" else x
    plain = centre is None and where is True and (dtype is None or wide.dtype == dtype)
    if plain and kind(x.dtype) == "f":
        total = statistics.squared_deviations(wide, axis, keepdims)
    else:
        if centre is None:
            centre = mean(wide, axis, dtype, True, where)
        squares = statistics.squared_size(among(wide - centre, where, False))
        total = statistics.sum(squares, axis=axis, dtype=dtype, keepdims=keepdims)
    freedom = counted(x, axis, keepdims, where) - ddof
    freedom = elementwise.maximum(freedom, 0) if isinstance(freedom, Tensor) else max(freedom, 0)
    result = _share(total, freedom)
    if rooted:
        result = cast(root(inexact(result)), result.dtype)
    return cast(result, x.dtype) if dtype is None and wide is not x else result


def _complex_extreme(name: str, x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    """NumPy's "max" or "min" of complex numbers: by real part, and then by imaginary part."""
    reduce, (real, imag) = getattr(statistics, name), _finalists(name, x, axis)
    real = real if keepdims else reduce(real, axis=axis)
    return apply(op("Complex", Tout=x.dtype), real, reduce(imag, axis=axis, keepdims=keepdims))


def complex_keys(name: str, x: Tensor, axis: Axes) -> Tensor:
    """Real numbers whose first "max" or "min" is where that of complex `x` is."""
    return elementwise.where(elementwise.isnan(x), math.nan, _finalists(name, x, axis)[1])


def _finalists(name: str, x: Tensor, axis: Axes) -> tuple[Tensor, Tensor]:
    """The extreme real parts, and the imaginary parts, of which those that lose are infinite."""
    real, imag = elementwise.real(x), elementwise.imag(x)
    best = getattr(statistics, name)(real, axis=axis, keepdims=True)
    winning = (real == best) | elementwise.isnan(x)
    return best, elementwise.where(winning, imag, -math.inf if name == "max" else math.inf)
