"""Random numbers, made on the device.

With `key=`, which is integers or integer tensors such as `(seed, step)`, a draw depends on its
arguments alone: not on the device, its threads or earlier draws. Without one, each draw advances
this process's stream, which `seed` resets; so does each call of a traced function that draws.

With a list of devices, such as `p.devices`, the result is packed, and each member is drawn
independently on its device. With a key too, a member's draw depends on its place in the list.
"""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from ._array.creation import arange
from ._array.manipulation import reshape, unstack
from ._core import sizes
from ._core.convert import TensorLike, as_tensor, cast, ints, scalar
from ._core.device import CPU, DeviceLike
from ._core.dispatch import apply, apply_here, apply_many, op, per_call
from ._core.dtypes import DType, as_dtype, float32, float64, int32, int64, kind
from ._core.mesh import Mesh
from ._core.op import COPY
from ._core.scope import current_scope
from ._core.scope import device as on_device
from ._core.tensor import Tensor
from ._values.packed import Packed, distinct
from .errors import DTypeError, InvalidArgumentError

__all__ = ["integers", "normal", "permutation", "seed", "uniform"]

_KEY_COUNTER = op("StatelessRandomGetKeyCounter")
_INTEGERS = op("StatelessRandomUniformIntV2")
_FRACTIONS = op("StatelessRandomUniformV2", dtype=float32)
_SHUFFLE = op("StatelessShuffle")
_PHILOX = 1

#: Completes a key of one integer, so that `key=n` differs from `key=(n, step)`.
_NO_STEP = -(2**63)
#: Keeps the stream of `seed(n)` apart from the draws of `key=(n, step)`.
_STREAM_STEPS = -(2**62)

#: Keeps the draws of a packed value's members apart from both.
_MEMBER_STEPS = -(2**61)

_Devices: TypeAlias = DeviceLike | list[Any] | tuple[DeviceLike, ...] | None


def _signed(value: int) -> int:
    return (value + 2**63) % 2**64 - 2**63


def _new_stream(n: int) -> zip[tuple[int, int]]:
    """The seeds of successive draws. `next` of it is one step in C, and so atomic."""
    return zip(itertools.repeat(_signed(n)), itertools.count(_STREAM_STEPS), strict=False)


_stream = _new_stream(int.from_bytes(os.urandom(8)))


def seed(n: int) -> None:
    """Restarts this process's stream, so that the draws without a key that follow repeat."""
    global _stream
    _stream = _new_stream(sizes.integer(n, "the seed"))


def _next_seed() -> Tensor:
    return as_tensor(np.array(next(_stream), int64))


def _key_words(key: Any) -> list[sizes.Size]:
    """Flattens a key into int64 values."""
    if isinstance(key, tuple | list):
        return [word for part in key for word in _key_words(part)]
    if isinstance(key, np.ndarray):
        return _key_words(key.tolist())
    if not isinstance(key, Tensor):
        return [_signed(sizes.integer(key, "a key"))]
    if kind(key.dtype) not in "iu":
        raise DTypeError(f"a key must be integers, not {key.dtype}")
    key = cast(key, int64)
    return list(unstack(reshape(key, (-1,)))) if key.ndim else [key]


def _checked_words(key: Any) -> list[sizes.Size]:
    if not (words := _key_words(key)):
        raise InvalidArgumentError("a key needs at least one integer")
    return words


def _generator(key: TensorLike | None) -> tuple[Tensor, ...]:
    """The inputs key, counter and alg of the stateless ops."""
    if key is None:
        pair = per_call(_next_seed)
    else:
        words = _checked_words(key)
        pair = sizes.vector([*words, _NO_STEP][:2])
        for word in words[2:]:
            digest = cast(reshape(apply_many(_KEY_COUNTER, pair)[0], ()), int64)
            pair = sizes.vector([digest, word])
    return *apply_many(_KEY_COUNTER, pair), scalar(_PHILOX, int32)


def _member_key(key: Any, place: int) -> Any:
    """Returns the key of one member of a packed draw."""
    return None if key is None else (_checked_words(key), _MEMBER_STEPS + place)


def _on_each(
    devices: Sequence[DeviceLike], key: Any, draw: Callable[..., Tensor], *args: Any, **options: Any
) -> Tensor:
    """Packs a draw on each device, for which a packed parameter or key means its member there."""
    members = []
    for place, device in enumerate(distinct(devices)):
        with on_device(device):
            member = draw(*args, **options, device=device, key=_member_key(key, place))
            members.append(apply(COPY, member))
    return Packed(members)


def _shape(shape: int | Sequence[int]) -> Tensor:
    checked = sizes.integers(shape, "a size")
    if any(size < 0 for size in checked):
        raise InvalidArgumentError(f"shape {checked} has a negative size")
    return ints(checked)


def _floating(dtype: DType | None) -> DType:
    dtype = float64 if dtype is None else as_dtype(dtype)
    if kind(dtype) != "f":
        raise DTypeError(f"the dtype must be a real floating one, not {dtype}")
    return dtype


def _with(name: str, x: Tensor, other: Any) -> Tensor:
    """Applies a binary op that keeps the shape, dtype and device of `x`."""
    other = as_tensor(other, x.dtype)
    result = apply_here(op(name), x, other)
    if result._static_shape != x._static_shape:
        raise InvalidArgumentError(f"cannot broadcast shape {other.shape} to {x.shape}")
    return result


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.number)


def _scaled(x: Tensor, scale: Any, shift: Any) -> Tensor:
    if not (_is_number(scale) and scale == 1):
        x = _with("Mul", x, scale)
    return x if _is_number(shift) and shift == 0 else _with("AddV2", x, shift)


def uniform(
    shape: int | Sequence[int],
    *,
    low: float | TensorLike = 0,
    high: float | TensorLike = 1,
    dtype: DType | None = None,
    device: _Devices = None,
    key: TensorLike | None = None,
) -> Tensor:
    """Draws uniformly from `[low, high)`, by default in float64. Bounds broadcast to `shape`."""
    if isinstance(device, list | tuple):
        return _on_each(device, key, uniform, shape, low=low, high=high, dtype=dtype)
    dtype, dims = _floating(dtype), _shape(shape)
    bounds: tuple[Any, Any] = low, high
    if numbers := all(map(_is_number, bounds)):
        start, stop = (float(dtype.type(bound)) for bound in bounds)
        if not (start <= stop and np.isfinite(dtype.type(stop - start))):
            raise InvalidArgumentError(f"cannot draw {dtype} uniformly from [{low}, {high})")
    draw = apply(op("StatelessRandomUniformV2", dtype=dtype), dims, *_generator(key), device=device)
    if numbers and (start, stop) == (0, 1):
        return draw
    first, end = (as_tensor(bound, dtype) for bound in bounds)
    values = _scaled(draw, apply(op("Sub"), end, first), first)
    # Rounding may carry a value up to the excluded bound.
    return _with("Minimum", values, apply(op("NextAfter"), end, first))


def normal(
    shape: int | Sequence[int],
    *,
    mean: float | TensorLike = 0,
    std: float | TensorLike = 1,
    dtype: DType | None = None,
    device: _Devices = None,
    key: TensorLike | None = None,
) -> Tensor:
    """Draws from a normal distribution, by default in float64. Parameters broadcast to `shape`."""
    if isinstance(device, list | tuple):
        return _on_each(device, key, normal, shape, mean=mean, std=std, dtype=dtype)
    operation, dims = op("StatelessRandomNormalV2", dtype=_floating(dtype)), _shape(shape)
    if isinstance(std, int | float | np.floating | np.integer) and std < 0:
        raise InvalidArgumentError(f"std cannot be negative, but is {std}")
    return _scaled(apply(operation, dims, *_generator(key), device=device), std, mean)


def integers(
    shape: int | Sequence[int],
    *,
    low: int | TensorLike = 0,
    high: int | TensorLike,
    dtype: DType | None = None,
    device: _Devices = None,
    key: TensorLike | None = None,
) -> Tensor:
    """Draws integers uniformly from `[low, high)`, by default as int64. The bounds are scalars."""
    if isinstance(device, list | tuple):
        return _on_each(device, key, integers, shape, low=low, high=high, dtype=dtype)
    dtype, dims = int64 if dtype is None else as_dtype(dtype), _shape(shape)
    if kind(dtype) not in "iu":
        raise DTypeError(f"the dtype must be an integer one, not {dtype}")
    limits = np.iinfo(dtype)
    start, stop = _integer_bound(low, "low"), _integer_bound(high, "high")
    for bound in start, stop:
        if isinstance(bound, int) and not limits.min <= bound <= limits.max + 1:
            raise InvalidArgumentError(f"the bound {bound} is out of range for {dtype}")
    shift = 0
    if isinstance(start, int) and isinstance(stop, int):
        if start >= stop:
            raise InvalidArgumentError(f"there is no integer in [{start}, {stop})")
        if stop - start == 2**64:
            every = op("StatelessRandomUniformFullIntV2", dtype=dtype)
            return apply(every, dims, *_generator(key), device=device)
        if stop >= 2**63:  # draw from lower down, where both bounds fit in int64
            shift = start + 2**63
            start, stop = start - shift, stop - shift
    bounds = sizes.size_tensor(start), sizes.size_tensor(stop)
    draw = apply(_INTEGERS, dims, *_generator(key), *bounds, device=device)
    if shift:
        draw = _with("AddV2", draw, _signed(shift))
    return draw if dtype == int64 else apply_here(op("Cast", DstT=dtype), draw)


def _integer_bound(bound: Any, what: str) -> sizes.Size:
    if isinstance(bound, Tensor) and kind(bound.dtype) in "iu":
        return cast(bound, int64)
    return sizes.integer(bound, what)


def permutation(
    n: int | TensorLike,
    *,
    dtype: DType | None = None,
    device: _Devices = None,
    key: TensorLike | None = None,
) -> Tensor:
    """Returns `arange(n)` in random order; or, given an array, that with its rows shuffled."""
    if isinstance(device, list | tuple):
        return _on_each(device, key, permutation, n, dtype=dtype)
    if isinstance(n, list | tuple) or getattr(n, "ndim", 0) > 0:
        rows = as_tensor(n, None if dtype is None else as_dtype(dtype))
        return apply(_SHUFFLE, rows, *_generator(key), device=device)
    if (count := sizes.integer(n, "n")) < 0:
        raise InvalidArgumentError(f"n cannot be negative, but is {count}")
    generator = _generator(key)
    device = sizes.home(generator[0]) if device is None else device
    if isinstance(device, Mesh) and dtype is None and count < 2**32:  # which then moves nothing
        return apply(op("TwShuffledRange"), ints((count, 0, count)), *generator, device=device)
    return apply_here(_SHUFFLE, arange(count, dtype=dtype, device=device), *generator)


def _uniform_like(x: Any, key: Any) -> Tensor:
    """Draws a float32 from `[0, 1)` for each element of `x`, where an op on `x` would run."""

    def draw(device: Any, key: Any) -> Tensor:
        return apply(_FRACTIONS, sizes.shape_vector(x), *_generator(key), device=device)

    scoped = current_scope().device
    if not x._packed:
        return draw(scoped or (None if x.device == CPU else x.device), key)
    if scoped is None:
        return _on_each(x.devices, key, draw)
    return draw(scoped, _member_key(key, x.devices.index(x.device)))


def __dir__() -> list[str]:
    return __all__
