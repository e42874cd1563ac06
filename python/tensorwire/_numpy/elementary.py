"""NumPy's functions of elements and their neighbours that are not ufuncs."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _namespace as tw
from .._array._rules import is_weak
from .._core.convert import as_tensor, cast
from .._core.dispatch import apply, op
from .._core.dtypes import kind
from .._core.sizes import integer, one_axis
from .._core.tensor import Tensor, known_shape
from .._core.updates import writing
from .._ufuncs.functions import CLIP, clip
from .._ufuncs.outputs import check_cast, store
from ..errors import DTypeError, InvalidArgumentError
from .operands import along, array, at_least, flat, promoted, with_axis
from .table import implement_all, implements

#: Below this the power series of I0 is used, and above it the asymptotic one.
_I0_SWITCH = 20


@implements(np.clip)
def _clip(a: Any, a_min: Any = ..., a_max: Any = ..., out: Any = None, **options: Any) -> Any:
    if a_min is ... and a_max is ...:
        low, high = options.pop("min", None), options.pop("max", None)
    elif a_min is ... or a_max is ...:
        raise DTypeError("clip takes both a_min and a_max, or neither")
    elif options.keys() & {"min", "max"}:
        raise InvalidArgumentError("clip takes a_min and a_max, or min and max, but not both")
    else:
        low, high = a_min, a_max
    x = array(a)
    if not options:
        return clip(x, low, high) if out is None else store(clip(x, low, high), out)
    if low is None and high is None:
        return np.positive(x, out=out, **options)
    ufunc = np.minimum if low is None else np.maximum if high is None else CLIP
    return ufunc(x, *(bound for bound in (low, high) if bound is not None), out=out, **options)


@implements(np.round, np.around)
def _round(a: Any, decimals: int = 0) -> Tensor:
    x, decimals = array(a), integer(decimals, "decimals")
    if decimals == 0 or (decimals > 0 and kind(x.dtype) in "iu"):
        return tw.round(cast(x, tw.float16) if x.dtype == tw.bool else x)
    if x.dtype == tw.bool:
        raise DTypeError("bools cannot be rounded to decimals")
    scale = 10.0 ** abs(decimals) if abs(decimals) <= sys.float_info.max_10_exp else math.inf
    rounded = tw.round(x * scale) / scale if decimals > 0 else tw.round(x / scale) * scale
    return cast(rounded, x.dtype)


@implements(np.isclose)
def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Tensor:
    x, y = promoted(a, b * 1.0 if is_weak(b) else promoted(b, 1.0)[0])
    close: Tensor = ((abs(x - y) <= atol + rtol * abs(y)) & tw.isfinite(y)) | (x == y)
    return close | (tw.isnan(x) & tw.isnan(y)) if equal_nan else close


@implements(np.allclose)
def _allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> bool:
    return bool(tw.all(_isclose(a, b, rtol, atol, equal_nan)))


@implements(np.array_equal)
def _array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> bool:
    try:
        x, y = array(a1), array(a2)
    except InvalidArgumentError:  # ragged lists
        return False
    if x.shape != y.shape:
        return False
    return bool(tw.all((x == y) | (tw.isnan(x) & tw.isnan(y)) if equal_nan else x == y))


@implements(np.array_equiv)
def _array_equiv(a1: Any, a2: Any) -> bool:
    try:
        x, y = array(a1), array(a2)
        tw.broadcast_shapes(x.shape, y.shape)
    except InvalidArgumentError:
        return False
    return bool(tw.all(x == y))


@implements(np.nan_to_num)
def _nan_to_num(
    x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Tensor:
    def finite(part: Tensor) -> Tensor:
        limits, result = tw.finfo(part.dtype), part
        for found, value in (
            (tw.isnan(part), nan),
            (part == math.inf, limits.max if posinf is None else posinf),
            (part == -math.inf, limits.min if neginf is None else neginf),
        ):
            result = tw.where(found, as_tensor(value, part.dtype), result)
        return result

    given = array(x)
    if kind(given.dtype) not in "fc":
        return given.copy() if copy else given

    def replaced() -> Tensor:
        if kind(given.dtype) == "f":
            return finite(given)
        return apply(op("Complex", Tout=given.dtype), finite(given.real), finite(given.imag))

    if copy or given is not x or given.ndim == 0:
        return replaced()
    writing(given, [given], lambda: given.__setitem__(..., replaced()))
    return array(given)


@implements(np.angle)
def _angle(z: Any, deg: bool = False) -> Tensor:
    x = array(z)
    angle = tw.atan2(x.imag, x.real) if kind(x.dtype) == "c" else tw.atan2(0, x)
    return angle * (180 / math.pi) if deg else angle


@implements(np.unwrap)
def _unwrap(p: Any, discont: Any = None, axis: int = -1, *, period: Any = 2 * math.pi) -> Tensor:
    x = array(p)
    axis = one_axis(axis, x.ndim)
    steps = tw.diff(x, axis=axis)
    dtype = promoted(steps, period)[0].dtype
    half = period // 2 if kind(dtype) in "iu" else period / 2
    wrapped = (steps + half) % period - half
    # A step of exactly half a period keeps its direction.
    wrapped = tw.where((wrapped == -half) & (steps > 0) & (2 * half == period), half, wrapped)
    small = abs(steps) < (period / 2 if discont is None else discont)
    shifts = tw.cumulative_sum(tw.where(small, 0, wrapped - steps), axis=axis)
    parts = x[along(axis, slice(1))], x[along(axis, slice(1, None))] + shifts
    return tw.concat([cast(part, dtype) for part in parts], axis=axis)


@implements(np.sinc)
def _sinc(x: Any) -> Tensor:
    angle = math.pi * array(x)
    zero = angle == 0
    divisor = tw.where(zero, 1, angle)
    return tw.where(zero, 1, tw.sin(divisor) / divisor)


@implements(np.i0)
def _i0(x: Any) -> Tensor:
    given = promoted(array(x), 1.0)[0]
    if kind(given.dtype) == "c":
        raise DTypeError("i0 takes real numbers")
    size = abs(cast(given, tw.float64))
    near = size < _I0_SWITCH
    square, far = tw.where(near, size, 0) ** 2 / 4, tw.where(near, _I0_SWITCH, size)
    series: Any = 1.0
    tail: Any = 1.0
    for k in range(36, 0, -1):
        series = 1 + series * square / k**2
    for k in range(24, 0, -1):
        tail = 1 + tail * ((2 * k - 1) ** 2 / (8 * k)) / far
    grown = tw.exp(far) / tw.sqrt(2 * math.pi * far) * tail
    return cast(tw.where(near, series, grown), given.dtype)


@implements(np.diff)
def _diff(a: Any, n: int = 1, axis: int = -1, **ends: Any) -> Tensor:
    if n == 0:
        return array(a)
    x = array(a)
    if x.ndim == 0:
        raise InvalidArgumentError("diff needs at least one axis")
    return tw.diff(x, n, axis, **{name: array(end) for name, end in ends.items()})


@implements(np.ediff1d)
def _ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Tensor:
    x = flat(ary)
    parts = [flat(part) for part in (to_begin, x[1:] - x[:-1], to_end) if part is not None]
    for part in parts:
        check_cast(part.dtype, x.dtype, "same_kind")
    return tw.concat([cast(part, x.dtype) for part in parts])


@implements(np.real_if_close)
def _real_if_close(a: Any, tol: float = 100) -> Tensor:
    x = array(a)
    if kind(x.dtype) != "c":
        return x
    limit = tol * tw.finfo(x.dtype).eps if tol > 1 else tol
    return x.real if tw.all(abs(x.imag) < limit) else x


def _infinite(a: Any, sign: int) -> Tensor:
    x = array(a)
    if kind(x.dtype) == "c":
        raise DTypeError("a complex infinity has no sign")
    return tw.equal(x, sign * math.inf)


def _bit_places(bitorder: str) -> np.ndarray[Any, Any]:
    if bitorder not in ("big", "little"):
        raise InvalidArgumentError(f"bitorder must be 'big' or 'little', not {bitorder!r}")
    return np.arange(8, dtype=np.uint8)[:: -1 if bitorder == "big" else 1]


@implements(np.packbits)
def _packbits(a: Any, /, axis: Any = None, bitorder: str = "big") -> Tensor:
    x, axis = with_axis(at_least(1, a), axis)
    if kind(x.dtype) not in "biu":
        raise DTypeError(f"packbits takes integers or bools, not {x.dtype}")
    bits: Any = cast(tw.moveaxis(x, axis, -1) != 0, tw.uint8)
    *outer, count = known_shape(bits)
    bits = np.pad(bits, [(0, 0)] * len(outer) + [(0, -count % 8)])
    octets = tw.reshape(bits, (*outer, -(-count // 8), 8)) << _bit_places(bitorder)
    return tw.moveaxis(tw.sum(octets, axis=-1, dtype=tw.uint8), -1, axis)


@implements(np.unpackbits)
def _unpackbits(a: Any, /, axis: Any = None, count: Any = None, bitorder: str = "big") -> Tensor:
    x, axis = with_axis(at_least(1, a), axis)
    if x.dtype != tw.uint8:
        raise DTypeError(f"unpackbits takes uint8, not {x.dtype}")
    octets = tw.moveaxis(x, axis, -1)
    *outer, size = known_shape(octets)
    table = (np.arange(256, dtype=np.uint8)[:, None] >> _bit_places(bitorder)) & 1
    bits: Any = tw.reshape(tw.take(table, octets, axis=0), (*outer, 8 * size))
    if count is not None:
        if (count := integer(count, "count")) < -8 * size:
            raise InvalidArgumentError(f"cannot drop {-count} of {8 * size} bits")
        bits = np.pad(bits, [(0, 0)] * len(outer) + [(0, max(count - 8 * size, 0))])[..., :count]
    return tw.moveaxis(bits, -1, axis)


def _widened(a: Any, outside: Callable[[Tensor], Tensor] = lambda x: x < 0) -> Tensor:
    """Makes an operand of `np.emath` complex if an element is outside the real domain."""
    x = array(a)
    if kind(x.dtype) == "c" or not tw.any(outside(x)):
        return x
    narrow = x.dtype == tw.float32 or (kind(x.dtype) in "iu" and x.itemsize <= 2)
    return cast(x, tw.complex64 if narrow else tw.complex128)


def _beyond_one(x: Tensor) -> Tensor:
    return tw.abs(x) > 1


@implements(np.emath.power)
def _any_power(x: Any, p: Any) -> Tensor:
    exponent = array(p)
    whole = kind(exponent.dtype) == "i" and tw.any(exponent < 0)
    return tw.pow(_widened(x), exponent * 1.0 if whole else exponent)


implement_all(
    {
        np.emath.arccos: lambda x: tw.acos(_widened(x, _beyond_one)),
        np.emath.arcsin: lambda x: tw.asin(_widened(x, _beyond_one)),
        np.emath.arctanh: lambda x: tw.atanh(_widened(x, _beyond_one)),
        np.emath.log: lambda x: tw.log(_widened(x)),
        np.emath.log10: lambda x: tw.log10(_widened(x)),
        np.emath.log2: lambda x: tw.log2(_widened(x)),
        np.emath.logn: lambda n, x: tw.log(_widened(x)) / tw.log(_widened(n)),
        np.emath.sqrt: lambda x: tw.sqrt(_widened(x)),
        np.fix: lambda x: tw.trunc(array(x)),
        np.iscomplex: lambda x: tw.imag(array(x)) != 0,
        np.isneginf: lambda x: _infinite(x, -1),
        np.isposinf: lambda x: _infinite(x, 1),
        np.isreal: lambda x: tw.imag(array(x)) == 0,
    }
)
