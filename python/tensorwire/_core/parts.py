"""Writing to a tensor: a part of it, as the ops that read and replace that, or all of it."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from .._bridge import apply_here, apply_in_place
from ..errors import DTypeError, InvalidArgumentError
from .dtypes import DType, kind
from .op import Op, op
from .scope import Scope, current_scope, entered

if TYPE_CHECKING:
    from .tensor import Tensor

_PLAIN = Scope(None, False, None)
_PLAIN.target = -1  # even if ops are logged


class Part(NamedTuple):
    """`read(x, *indices)` gives it, and `write(x, *indices, value)` gives `x` with another."""

    read: Op
    write: Op
    indices: tuple[Tensor, ...]


#: All of a tensor. Unlike a slice, it takes only a value of its very shape, unless it combines.
WHOLE = Part(op("Identity"), op("TwAssign"), ())
#: What reads the elements at some coordinates.
GATHER = op("GatherNd")


def update_in_steps(x: Tensor, part: Part, value: Tensor, combine: Op | None) -> None:
    """Does what `Tensor._update` does, with an op for each step."""
    if combine is not None:
        if part is WHOLE and value.dtype == x.dtype:
            return apply_in_place(combine, x, value)
        old = x if part is WHOLE else apply_here(part.read, x, *part.indices)
        value = cast_here(apply_here(combine, cast_here(old, value.dtype), value), x.dtype)
        del old  # it may share the memory that is about to be written
    if part is WHOLE:
        return overwrite(x, value)
    return apply_in_place(part.write, x, *part.indices, value)


def update_eagerly(op: Op, x: Tensor, *others: Tensor) -> None:
    """Issues an op in place on a plain tensor, whatever the scope."""
    synchronous = current_scope().synchronous
    values = [other._concrete() for other in others]
    with entered(_PLAIN):
        apply_in_place(op, x, *values)
    if synchronous:
        x.wait()


def overwrite(x: Tensor, value: Tensor) -> None:
    """Makes the object `x` hold `value`."""
    interpreter = current_scope().interpreter
    if interpreter is None:
        x._rebind(value)
    else:
        interpreter.overwrite(x, value)


def rebind(x: Tensor, value: Tensor) -> None:
    """Makes the plain tensor `x` hold a copy of `value`, on the device where `x` is."""
    if (trace := current_scope().trace) is not None:
        raise trace.refusal_to_write()
    update_eagerly(WHOLE.write, x, value._single(x.device))


def cast_here(x: Tensor, dtype: DType) -> Tensor:
    """Returns `x` in a dtype, on its own device even inside a scope."""
    return x if x.dtype == dtype else apply_here(op("Cast", DstT=dtype), x)


def check_fits(x: Tensor, shape: tuple[int | None, ...], dtype: DType) -> None:
    """Refuses to store in `x` what does not broadcast to it, or is of a higher kind."""
    if dtype is not x.dtype and "buifc".index(kind(dtype)) > "buifc".index(kind(x.dtype)):
        raise DTypeError(f"cannot store a {dtype} result in place in a {x.dtype} tensor")
    own = x._static_shape
    if shape == own:
        return
    pairs = zip(reversed(shape), reversed(own), strict=False)
    if len(shape) > len(own) or any(m is not None and n not in (1, m, None) for n, m in pairs):
        raise InvalidArgumentError(f"cannot update shape {own} in place from shape {shape}")
