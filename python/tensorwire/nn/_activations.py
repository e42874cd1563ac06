"""Activations, softmax and dropout."""

from __future__ import annotations

import math
from typing import Any

from .._array.reducing import MAX, SUM, Axes, axis_index, inexact, widened
from .._core.convert import TensorLike, as_tensor, cast, promote, scalar
from .._core.dispatch import apply, op
from .._core.dtypes import DType, as_dtype, float32, float64, int32, int64, kind
from .._core.op import COPY, SELECT
from .._core.sizes import integer
from .._core.tensor import Tensor
from .._values.variable import read_variables
from ..errors import DTypeError, InvalidArgumentError
from ..random import _uniform_like
from ._arguments import real

_RELU, _SIGMOID, _EXP, _LOG = op("Relu"), op("Sigmoid"), op("Exp"), op("Log")
_SILU, _GELU, _GELU_TANH = op("TwSilu"), op("TwGelu"), op("TwGeluTanh")
_CONSTANT = op("StopGradient")


def relu(x: TensorLike) -> Tensor:
    """`maximum(x, 0)`, whose gradient at 0 is 0."""
    return apply(_RELU, as_tensor(x))


def sigmoid(x: TensorLike) -> Tensor:
    """`1 / (1 + exp(-x))`, without overflow."""
    return apply(_SIGMOID, inexact(as_tensor(x)))


def silu(x: TensorLike) -> Tensor:
    """`x * sigmoid(x)`."""
    return apply(_SILU, inexact(as_tensor(x)))


def softplus(x: TensorLike, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """`log(1 + exp(beta * x)) / beta`, or `x` itself where `beta * x` is above `threshold`."""
    x, beta = inexact(as_tensor(x)), real(beta, "beta")
    if beta == 1 and real(threshold, "threshold") >= 20 and x.dtype != float64:
        return apply(op("Softplus"), x)  # which has long rounded to x by the threshold
    wide = widened(x)
    scaled = wide if beta == 1 else wide * beta
    smooth = apply(op("Softplus"), scaled)
    above = scaled > real(threshold, "threshold")
    return cast(apply(SELECT, above, wide, smooth if beta == 1 else smooth / beta), x.dtype)


def gelu(x: TensorLike, approximate: bool = False) -> Tensor:
    """`x` times the normal distribution function of `x`, or with `approximate` its tanh form."""
    return apply(_GELU_TANH if approximate else _GELU, inexact(as_tensor(x)))


def softmax(x: TensorLike, axis: Axes = -1, where: TensorLike | None = None) -> Tensor:
    """`exp(x)` scaled to sum to 1 along the axes. Elements where `where` is false count as 0."""
    x = inexact(as_tensor(x))
    where = None if where is None else as_tensor(where)
    if _is_last(axis, x) and (where is None or where.ndim <= x.ndim):
        return apply(op("Softmax"), x) if where is None else _masked(x, where, False)
    weights = apply(_EXP, _shifted(_only(where, widened(x), -math.inf), axis, where))
    return cast(_only(where, weights / _total(weights, axis, where), 0), x.dtype)


def log_softmax(x: TensorLike, axis: Axes = -1, where: TensorLike | None = None) -> Tensor:
    """The logarithm of `softmax`, accurate where that underflows."""
    x = inexact(as_tensor(x))
    where = None if where is None else as_tensor(where)
    if _is_last(axis, x) and (where is None or where.ndim <= x.ndim):
        return apply(op("LogSoftmax"), x) if where is None else _masked(x, where, True)
    shifted = _shifted(_only(where, widened(x), -math.inf), axis, where)
    return cast(shifted - apply(_LOG, _total(apply(_EXP, shifted), axis, where)), x.dtype)


def logsumexp(
    a: TensorLike,
    axis: Axes = None,
    b: TensorLike | None = None,
    keepdims: bool = False,
    *,
    where: TensorLike | None = None,
) -> Tensor:
    """`log(sum(b * exp(a)))` along the axes, without overflow, over the elements in `where`."""
    if b is None:
        a = inexact(as_tensor(a))
        exponents = widened(a)
    else:
        a, b = (inexact(operand) for operand in promote(a, b))
        exponents = _only(b != 0, widened(a), -math.inf)
    exponents = _only(where, exponents, -math.inf)
    peak = _finite(_peak(exponents, axis))
    terms = apply(_EXP, exponents - peak)
    total = SUM(terms if b is None else terms * b, axis, keepdims)
    some = total != 0  # the logarithm of an empty sum has gradient 0
    logarithm = _only(some, apply(_LOG, _only(some, total, 1)), -math.inf)
    return cast(logarithm + (peak if keepdims else SUM(peak, axis)), a.dtype)


def one_hot(
    x: TensorLike, num_classes: int, *, dtype: DType | None = None, axis: int = -1
) -> Tensor:
    """Adds an axis of `num_classes` that is 1 at each index in `x` and 0 elsewhere.

    An index outside the classes gives all zeros. `dtype` is float64 by default.
    """
    x, axis, depth = as_tensor(x), axis_index(axis), integer(num_classes, "num_classes")
    dtype = float64 if dtype is None else as_dtype(dtype)
    if kind(x.dtype) not in "biu":
        raise DTypeError(f"one_hot takes integer indices, not {x.dtype}")
    if not 0 <= depth < 2**31:
        raise InvalidArgumentError(f"one_hot cannot make {depth} classes")
    return apply(
        op("OneHot", axis=axis + x.ndim + 1 if -x.ndim - 1 <= axis < -1 else axis),
        x if x.dtype == int32 else cast(x, int64),
        scalar(depth, int32),
        scalar(1, dtype),
        scalar(0, dtype),
    )


def dropout(x: TensorLike, rate: float | TensorLike, *, key: TensorLike | None = None) -> Tensor:
    """Multiplies each element by 0 with probability `rate`, and otherwise by `1 / (1 - rate)`.

    The mask is drawn where `x` is, and each member of a packed value draws its own. `key` is as in
    `tw.random`.
    """
    from .._numpy.operands import require

    (x,) = read_variables([inexact(as_tensor(x))])
    wide = widened(x)
    share: Any = rate if isinstance(rate, int | float) else as_tensor(rate)
    if isinstance(share, Tensor) and (share.ndim or kind(share.dtype) == "c"):
        raise InvalidArgumentError("dropout's rate must be a real scalar")
    require((share >= 0) & (share <= 1), "dropout's rate must be from 0 to 1")
    if not isinstance(share, Tensor) and share == 0:
        return apply(COPY, x)
    kept = apply(op("GreaterEqual"), _uniform_like(x, key), as_tensor(share, float32))
    scale = as_tensor(1 / (1 - share + (share == 1)), wide.dtype)
    return cast(wide * _only(kept, scale, 0), x.dtype)


def _is_last(axis: Axes, x: Tensor) -> bool:
    return type(axis) is int and x.ndim > 0 and axis in (-1, x.ndim - 1)


def _masked(x: Tensor, where: Tensor, log: bool) -> Tensor:
    """The softmax of the last axis. A mask may be larger than `x`."""
    sizes = zip(reversed(where._static_shape), reversed(x._static_shape), strict=False)
    if any(own in (1, None) and size != 1 for size, own in sizes):
        x = _only(where, x, 0)
    return apply(op("TwMaskedSoftmax", log=log), x, where)


def _only(where: TensorLike | None, x: Tensor, otherwise: float) -> Tensor:
    return x if where is None else apply(SELECT, as_tensor(where), x, scalar(otherwise, x.dtype))


def _peak(x: Tensor, axis: Axes) -> Tensor:
    """The maxima, as constants: subtracting them changes no result, so they need no gradient."""
    return MAX(apply(_CONSTANT, x), axis, True)


def _finite(x: Tensor) -> Tensor:
    return _only(apply(op("IsFinite"), x), x, 0)


# A row that `where` leaves empty gets a peak of 0 and a total of 1, which keeps NaNs out of its
# results and its gradients.


def _shifted(x: Tensor, axis: Axes, where: TensorLike | None) -> Tensor:
    peak = _peak(x, axis)
    return apply(op("Sub"), x, peak if where is None else _finite(peak))


def _total(weights: Tensor, axis: Axes, where: TensorLike | None) -> Tensor:
    total = SUM(weights, axis, True)
    return total if where is None else _only(total != 0, total, 1)
