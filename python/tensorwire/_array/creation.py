"""The standard's creation functions. Each makes its result on the device, from a few numbers."""

from __future__ import annotations

import math
from typing import Any, Literal

import numpy as np

from .._bridge import try_zeros
from .._core.convert import TensorLike, as_tensor, ints, scalar
from .._core.device import DeviceLike
from .._core.dispatch import HERE, apply, apply_here, op
from .._core.dtypes import CODES, DType, as_dtype, complex128, float64, int32, int64, kind, uint64
from .._core.mesh import Mesh
from .._core.op import ADD, BROADCAST_TO, SCATTER, SELECT
from .._core.parts import cast_here
from .._core.scope import current_scope
from .._core.sizes import HUGE, home, integer, integers, mesh_of, positions, size_vector, sizes_of
from .._core.tensor import Tensor
from ..errors import DTypeError, InvalidArgumentError, ResourceExhaustedError
from ._rules import copied
from .manipulation import broadcast_arrays, expand_dims, reshape

__all__ = [
    "arange",
    "empty",
    "empty_like",
    "eye",
    "full",
    "full_like",
    "linspace",
    "meshgrid",
    "ones",
    "ones_like",
    "tril",
    "triu",
    "zeros",
    "zeros_like",
]

_BAND = op("MatrixBandPart")
_FILL = op("Fill")
_FILL_LIKE = op("TwFillLike")
_FLOOR = op("Floor")
_ONE_HOT = op("OneHot")
_RANGE = op("Range")
_SHAPE = op("Shape", out_type=int64)


def _dtype(given: Any, default: DType) -> DType:
    return default if given is None else as_dtype(given)


def _fill(shape: Tensor, value: Any, dtype: DType | None, device: DeviceLike | None) -> Tensor:
    filler = as_tensor(value, dtype)
    if filler.ndim:
        return apply(BROADCAST_TO, filler, shape, device=None if device is HERE else device)
    filled = apply(_FILL, shape, filler, device=device)
    filled._zero_d = True
    return filled


def full(
    shape: int | tuple[int, ...],
    fill_value: complex | TensorLike,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
) -> Tensor:
    """Returns a tensor filled with one value, by default of that value's dtype."""
    dtype = None if dtype is None else as_dtype(dtype)
    return _fill(size_vector(shape), fill_value, dtype, device)


def zeros(
    shape: int | tuple[int, ...], *, dtype: DType | None = None, device: DeviceLike | None = None
) -> Tensor:
    """Returns a tensor of zeros, by default float64."""
    dtype = float64 if dtype is None else as_dtype(dtype)
    if device is None and (result := try_zeros(shape, CODES[dtype])) is not None:
        return result
    return _fill(size_vector(shape), 0, dtype, device)


def ones(
    shape: int | tuple[int, ...], *, dtype: DType | None = None, device: DeviceLike | None = None
) -> Tensor:
    """Returns a tensor of ones, by default float64."""
    return _fill(size_vector(shape), 1, _dtype(dtype, float64), device)


def empty(
    shape: int | tuple[int, ...], *, dtype: DType | None = None, device: DeviceLike | None = None
) -> Tensor:
    """Returns a tensor whose values are unspecified. It never shows what the memory held before."""
    return zeros(shape, dtype=dtype, device=device)


def full_like(
    x: TensorLike,
    /,
    fill_value: complex | TensorLike,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
) -> Tensor:
    """Returns a tensor filled with one value, with the shape, dtype and device of `x`."""
    if device is None and isinstance(x, Tensor):
        device = home(x) or HERE
    x = as_tensor(x)
    if (mesh := mesh_of(x)) and (device is HERE or device == mesh):
        fill_value = as_tensor(fill_value, _dtype(dtype, x.dtype))
        if not fill_value.ndim and x.ndim:
            return apply_here(_FILL_LIKE, x, fill_value)
    sizes: tuple[Any, ...] = x._static_shape
    # The shape of a packed value is packed, and so makes the result packed.
    plain = type(x._root) is Tensor and None not in sizes
    shape = ints(sizes) if plain else apply_here(_SHAPE, x)
    filled = _fill(shape, fill_value, _dtype(dtype, x.dtype), device)
    if None in sizes and any(sizes):  # Fill cannot tell that some of the sizes are known
        filled = apply_here(op("EnsureShape", shape=sizes), filled)
    filled._order = x._copy_order
    return filled


def zeros_like(
    x: TensorLike, /, *, dtype: DType | None = None, device: DeviceLike | None = None
) -> Tensor:
    """Returns zeros with the shape, dtype and device of `x`."""
    return full_like(x, 0, dtype=dtype, device=device)


def ones_like(
    x: TensorLike, /, *, dtype: DType | None = None, device: DeviceLike | None = None
) -> Tensor:
    """Returns ones with the shape, dtype and device of `x`."""
    return full_like(x, 1, dtype=dtype, device=device)


def empty_like(
    x: TensorLike, /, *, dtype: DType | None = None, device: DeviceLike | None = None
) -> Tensor:
    """Returns unspecified values with the shape, dtype and device of `x`."""
    return full_like(x, 0, dtype=dtype, device=device)


def _number(value: Any, what: str) -> Any:
    """Returns a Python number for one of any kind. A tensor is read, since it decides a size."""
    if getattr(value, "ndim", None) == 0:
        value = value.item()
    if not isinstance(value, int | float | complex):
        raise DTypeError(f"{what} must be a number, not {type(value).__name__}")
    return value


def _with(name: str, x: Tensor, value: complex) -> Tensor:
    """Applies a binary op to `x` and a number, on the device of `x`."""
    return apply_here(op(name), x, scalar(value, x.dtype))


def _counting(count: int, dtype: DType, device: DeviceLike | None) -> Tensor:
    if count >= HUGE:
        raise ResourceExhaustedError(f"a tensor of {count} elements is too large")
    # A mesh shares out only a range of integers, whose length it can tell.
    if dtype != float64 or isinstance(device or current_scope().device, Mesh):
        return cast_here(positions(count, device), dtype)
    return apply(_RANGE, scalar(0, dtype), scalar(count, dtype), scalar(1, dtype), device=device)


def arange(
    start: float,
    /,
    stop: float | None = None,
    step: float = 1,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
) -> Tensor:
    """Returns evenly spaced values in `[start, stop)`, or in `[0, start)` without `stop`."""
    if stop is None:
        if type(start) is type(step) is int and step == 1 and dtype is None and 0 <= start < HUGE:
            return positions(start, device)
        start, stop = 0, start
    given = start, stop, step = (
        _number(start, "start"),
        _number(stop, "stop"),
        _number(step, "step"),
    )
    if any(isinstance(value, complex) for value in given):
        raise DTypeError("arange takes real numbers")
    whole = all(isinstance(value, int) for value in given)
    if step == 0 or not (whole or (math.isfinite(stop - start) and not math.isnan(step))):
        raise InvalidArgumentError(f"cannot count from {start} to {stop} in steps of {step}")
    dtype = _dtype(dtype, int64 if whole else float64)
    steps = -((start - stop) // step) if whole else (stop - start) / step
    count = math.ceil(min(max(steps, 0), HUGE))
    if count == 0 and start != stop and (stop > start) == (step > 0):
        count = 1  # the quotient underflowed
    if count <= 1:
        return full(count, start if count else 0, dtype=dtype, device=device)
    # As in NumPy, the spacing is that between the first two elements.
    if kind(dtype) in "iu":
        return _integer_range(int(start), int(start + step) - int(start), count, dtype, device)
    if kind(dtype) == "b" and count > 2:
        raise DTypeError("a range of bools has at most two elements")
    values, spacing = _counting(count, float64, device), float(start + step - start)
    if spacing != 1:
        values = _with("Mul", values, spacing)
    return cast_here(_with("AddV2", values, float(start)) if start else values, dtype)


def _integer_range(
    start: int, step: int, count: int, dtype: DType, device: DeviceLike | None
) -> Tensor:
    limits, last = np.iinfo(dtype), start + (count - 1) * step
    if count < HUGE and not limits.min <= min(start, last) <= max(start, last) <= limits.max:
        raise InvalidArgumentError(f"a range from {start} to {last} does not fit in {dtype}")
    if step != 0 and max(abs(start), abs(last)) < HUGE // 2 and count < HUGE:
        bounds = (scalar(value, int64) for value in (start, start + count * step, step))
        return cast_here(apply(_RANGE, *bounds, device=device), dtype)
    # Arithmetic modulo 2**64 is exact for whatever fits in the result.
    offsets = _with("Mul", _counting(count, uint64, device), step % 2**64)
    return cast_here(_with("AddV2", offsets, start % 2**64), dtype)


def linspace(
    start: complex,
    stop: complex,
    /,
    num: int,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    endpoint: bool = True,
) -> Tensor:
    """Returns `num` evenly spaced values from `start` to `stop`, which `endpoint` includes."""
    start, stop, num = _number(start, "start"), _number(stop, "stop"), integer(num, "num")
    if num < 0:
        raise InvalidArgumentError(f"num cannot be negative, but is {num}")
    wide = complex128 if isinstance(start + stop, complex) else float64
    dtype, intervals = _dtype(dtype, wide), max(num - 1 if endpoint else num, 1)
    values, step = _counting(num, wide, device), (stop - start) / intervals
    if not np.isfinite(step):  # the span overflows, though each half of it may not
        half = _with("Mul", values, (stop / 2 - start / 2) / intervals)
        values = apply_here(ADD, _with("AddV2", half, start), half)
    elif step == 0:  # the step may have underflowed
        values = _with(
            "AddV2", _with("Mul", _with("RealDiv", values, intervals), stop - start), start
        )
    else:
        values = _with("AddV2", _with("Mul", values, step), start)
    if endpoint and num > 1:
        values = apply_here(SCATTER, values, ints((num - 1,)), scalar(stop, wide))
    if kind(dtype) in "iu" and wide == float64:
        values = apply_here(_FLOOR, values)
    return cast_here(values, dtype)


def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    *,
    k: int = 0,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
) -> Tensor:
    """Returns a matrix with ones on diagonal `k` and zeros elsewhere."""
    rows, cols = integers((n_rows, n_rows if n_cols is None else n_cols), "a size")
    dtype, k = _dtype(dtype, float64), integer(k, "k")
    if rows <= 0 or not 0 < cols < 2**31 or not -rows < k < cols:
        if cols >= 2**31 and rows > 0:
            raise ResourceExhaustedError(f"an identity matrix of {cols} columns is too large")
        return zeros((rows, cols), dtype=dtype, device=device)
    hot = arange(k, k + rows, device=device) if k else arange(rows, device=device)
    return apply_here(_ONE_HOT, hot, scalar(cols, int32), scalar(1, dtype), scalar(0, dtype))


def meshgrid(*arrays: TensorLike, indexing: Literal["xy", "ij"] = "xy") -> tuple[Tensor, ...]:
    """Returns coordinate grids for coordinate vectors; "xy" swaps the first two axes."""
    if indexing not in ("xy", "ij"):
        raise InvalidArgumentError(f"indexing must be 'xy' or 'ij', not {indexing!r}")
    axes = list(range(len(arrays)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    lines = (
        reshape(x, tuple(-1 if i == axis else 1 for i in range(len(arrays))))
        for x, axis in zip(arrays, axes, strict=True)
    )
    return tuple(map(copied, broadcast_arrays(*lines)))


def _triangle(x: TensorLike, k: int, *, lower: bool) -> Tensor:
    x, k = as_tensor(x), min(max(integer(k, "k"), -HUGE), HUGE)
    if x.ndim < 2:
        raise InvalidArgumentError(f"expected a matrix or a stack of them, not shape {x.shape}")
    if k == 0:
        below, above = (-1, 0) if lower else (0, -1)
        return apply(_BAND, x, scalar(below, int64), scalar(above, int64))
    rows, cols = (positions(size, home(x)) for size in sizes_of(x)[-2:])
    edge = expand_dims(_with("AddV2", rows, k), 1)
    keep = apply(op("LessEqual" if lower else "GreaterEqual"), cols, edge)
    return apply(SELECT, keep, x, scalar(0, x.dtype))


def tril(x: TensorLike, /, *, k: int = 0) -> Tensor:
    """Zeroes the elements above diagonal `k` of each matrix."""
    return _triangle(x, k, lower=True)


def triu(x: TensorLike, /, *, k: int = 0) -> Tensor:
    """Zeroes the elements below diagonal `k` of each matrix."""
    return _triangle(x, k, lower=False)
