"""The array API standard's discrete Fourier transforms. Every length takes O(n log n).

`n`, or `s` for several axes, is the length of the signal: the input is cropped, or padded with
zeros, to suit it. `norm` says which direction divides by that length: "backward" (the inverse),
"forward", or "ortho" for the square root in both. Results keep the input's precision.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Literal

from . import _array as xp
from ._array.linear_algebra import moved_last, permuted
from ._array.reducing import widened
from ._core.convert import TensorLike, as_tensor, cast, ints
from ._core.device import DeviceLike
from ._core.dispatch import apply, op
from ._core.dtypes import DType, as_dtype, float64, int32, kind
from ._core.mesh import Mesh
from ._core.scope import current_scope
from ._core.scope import device as device_scope
from ._core.sizes import distinct_axes, integer, one_axis
from ._core.tensor import Tensor
from ._linalg.precision import complex_dtype, conjugated, real_dtype
from ._values.packed import by_member
from .errors import DTypeError, InvalidArgumentError

__all__ = [
    "fft",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "ifft",
    "ifftn",
    "ifftshift",
    "ihfft",
    "irfft",
    "irfftn",
    "rfft",
    "rfftfreq",
    "rfftn",
]

_Norm = Literal["backward", "ortho", "forward"]
_Ints = Sequence[int] | None

#: The power of the length that a forward transform is divided by.
_FORWARD_POWER = {"backward": 0.0, None: 0.0, "ortho": 0.5, "forward": 1.0}


def fft(
    x: TensorLike, /, *, n: int | None = None, axis: int = -1, norm: _Norm = "backward"
) -> Tensor:
    """Returns the transform along one axis."""
    return _transform("FFT", x, n, axis, _power(norm))


def ifft(
    x: TensorLike, /, *, n: int | None = None, axis: int = -1, norm: _Norm = "backward"
) -> Tensor:
    """Undoes `fft`."""
    return _transform("IFFT", x, n, axis, -_power(norm))


def rfft(
    x: TensorLike, /, *, n: int | None = None, axis: int = -1, norm: _Norm = "backward"
) -> Tensor:
    """Returns the `n // 2 + 1` non-negative frequencies of a real signal."""
    return _transform("RFFT", x, n, axis, _power(norm))


def irfft(
    x: TensorLike, /, *, n: int | None = None, axis: int = -1, norm: _Norm = "backward"
) -> Tensor:
    """Undoes `rfft`. Without `n`, the signal's length is taken to be even."""
    return _transform("IRFFT", x, n, axis, -_power(norm))


def hfft(
    x: TensorLike, /, *, n: int | None = None, axis: int = -1, norm: _Norm = "backward"
) -> Tensor:
    """Returns the real spectrum of a Hermitian signal, given its first half."""
    return _transform("IRFFT", conjugated(as_tensor(x)), n, axis, _power(norm) - 1)


def ihfft(
    x: TensorLike, /, *, n: int | None = None, axis: int = -1, norm: _Norm = "backward"
) -> Tensor:
    """Undoes `hfft`."""
    return conjugated(_transform("RFFT", x, n, axis, 1 - _power(norm)))


@by_member
def fftn(
    x: TensorLike, /, *, s: _Ints = None, axes: _Ints = None, norm: _Norm = "backward"
) -> Tensor:
    """Returns the transform along several axes, by default all."""
    x = as_tensor(x)
    return _transform_each("FFT", x, _lengths(x, s, axes), _power(norm))


@by_member
def ifftn(
    x: TensorLike, /, *, s: _Ints = None, axes: _Ints = None, norm: _Norm = "backward"
) -> Tensor:
    """Undoes `fftn`."""
    x = as_tensor(x)
    return _transform_each("IFFT", x, _lengths(x, s, axes), -_power(norm))


@by_member
def rfftn(
    x: TensorLike, /, *, s: _Ints = None, axes: _Ints = None, norm: _Norm = "backward"
) -> Tensor:
    """Returns `fftn` of a real signal, with the non-negative frequencies of the last of `axes`."""
    x = as_tensor(x)
    *others, (axis, n) = _lengths(x, s, axes, least=1)
    return _transform_each("FFT", rfft(x, n=n, axis=axis, norm=norm), others, _power(norm))


@by_member
def irfftn(
    x: TensorLike, /, *, s: _Ints = None, axes: _Ints = None, norm: _Norm = "backward"
) -> Tensor:
    """Undoes `rfftn`. Without `s`, the signal's last length is taken to be even."""
    x = as_tensor(x)
    *others, (axis, n) = _lengths(x, s, axes, least=1)
    return irfft(_transform_each("IFFT", x, others, -_power(norm)), n=n, axis=axis, norm=norm)


def fftfreq(
    n: int, /, *, d: float = 1.0, dtype: DType | None = None, device: DeviceLike | None = None
) -> Tensor:
    """Returns the frequencies of `fft`'s result, for `n` samples that are `d` apart."""
    n = _checked_length(n)
    with _on(device):
        return ifftshift(_frequencies(-(n // 2), (n + 1) // 2, n * d, dtype))


def rfftfreq(
    n: int, /, *, d: float = 1.0, dtype: DType | None = None, device: DeviceLike | None = None
) -> Tensor:
    """Returns the frequencies of `rfft`'s result, for `n` samples that are `d` apart."""
    n = _checked_length(n)
    with _on(device):
        return _frequencies(0, n // 2 + 1, n * d, dtype)


def fftshift(x: TensorLike, /, *, axes: int | _Ints = None) -> Tensor:
    """Moves frequency zero to the middle of the axes, by default all."""
    return _shifted(as_tensor(x), axes, 1)


def ifftshift(x: TensorLike, /, *, axes: int | _Ints = None) -> Tensor:
    """Undoes `fftshift`."""
    return _shifted(as_tensor(x), axes, -1)


def _power(norm: str | None) -> float:
    if norm not in _FORWARD_POWER:
        raise InvalidArgumentError(f"fft: norm is {norm!r}, not 'backward', 'ortho' or 'forward'")
    return _FORWARD_POWER[norm]


def _checked_length(n: int) -> int:
    n = integer(n, "n")
    if not 0 < n < 2**31:
        raise InvalidArgumentError(f"fft: the signal's length is {n}, not from 1 to 2**31 - 1")
    return n


def _size(x: Tensor, axis: int) -> int:
    size: int | None = x.shape[axis]
    if size is None:
        raise InvalidArgumentError(f"fft: needs the size of axis {axis} of shape {x.shape}")
    return size


@by_member
def _transform(name: str, x: TensorLike, n: int | None, axis: int, power: float) -> Tensor:
    """Runs an op along an axis, and divides its result by `n ** power`."""
    x = widened(as_tensor(x))
    axis = one_axis(axis, x.ndim)
    dtype, size = complex_dtype(x.dtype), _size(x, axis)
    if name != "RFFT":
        x = cast(x, dtype)
    elif kind(x.dtype) == "c":
        raise DTypeError(f"fft: a transform of a real signal cannot take {x.dtype}")
    if n is None:
        n = 2 * (size - 1) if name == "IRFFT" else size
    n = _checked_length(n)
    last = x.ndim - 1
    if name in ("FFT", "IFFT"):
        transform = (
            op(name) if axis == last else op("TwColumnFFT", axis=axis, inverse=name != "FFT")
        )
        x = apply(transform, _resized(x, size, n, axis))
        return xp.multiply(x, n**-power) if power else x
    x = _resized(moved_last(x, axis), size, n // 2 + 1 if name == "IRFFT" else n)
    x = apply(op(name, Treal=real_dtype(dtype), Tcomplex=dtype), x, ints((n,), int32))
    if power:
        x = xp.multiply(x, n**-power)
    return permuted(x, [*range(axis), last, *range(axis, last)])


def _resized(x: Tensor, size: int, wanted: int, axis: int = -1) -> Tensor:
    if wanted == size:
        return x
    axis %= x.ndim
    if wanted < size:
        return x[(slice(None),) * axis + (slice(wanted),)]
    paddings = [[0, (wanted - size) * (i == axis)] for i in range(x.ndim)]
    return apply(op("Pad"), x, as_tensor(paddings))


def _lengths(x: Tensor, s: _Ints, axes: _Ints, least: int = 0) -> list[tuple[int, int | None]]:
    """Pairs each axis with its length, if one is given."""
    if axes is None:
        axes = range(x.ndim) if s is None else range(-len(s), 0)
    axes = distinct_axes(axes, x.ndim)
    if len(axes) < least:
        raise InvalidArgumentError("fft: a transform of a real signal needs an axis")
    if s is None:
        return [(axis, None) for axis in axes]
    if len(s) != len(axes):
        raise InvalidArgumentError(f"fft: s has {len(s)} lengths for {len(axes)} axes")
    return [(axis, _size(x, axis) if n == -1 else n) for axis, n in zip(axes, s, strict=True)]


def _transform_each(
    name: str, x: Tensor, lengths: Sequence[tuple[int, int | None]], power: float
) -> Tensor:
    if not lengths:
        x = widened(x)
        return xp.astype(x, complex_dtype(x.dtype))
    order = list(reversed(lengths))
    if current_scope().trace is None and isinstance(x.device, Mesh):
        # The axes that are split come last, so that the layout changes once.
        sharding = x.sharding
        order.sort(key=lambda each: sharding[each[0]] is not None)
    for axis, n in order:
        x = _transform(name, x, n, axis, power)
    return x


def _on(device: DeviceLike | None) -> AbstractContextManager[object]:
    """Returns a scope in which a device that was given outranks the enclosing one."""
    return nullcontext() if device is None else device_scope(device)


def _frequencies(start: int, stop: int, duration: float, dtype: DType | None) -> Tensor:
    dtype = float64 if dtype is None else as_dtype(dtype)
    if kind(dtype) != "f":
        raise DTypeError(f"fft: frequencies are real floats, not {dtype}")
    steps = xp.arange(start, stop, dtype=float64)
    return cast(xp.divide(steps, duration), dtype)


@by_member
def _shifted(x: Tensor, axes: int | _Ints, direction: int) -> Tensor:
    axes = distinct_axes(range(x.ndim) if axes is None else axes, x.ndim)
    return xp.roll(x, tuple(direction * (_size(x, axis) // 2) for axis in axes), axis=axes)


def __dir__() -> list[str]:
    return __all__
