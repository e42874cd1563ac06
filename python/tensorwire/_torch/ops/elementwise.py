"""Arithmetic, comparisons, elementary functions and activations."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ... import _namespace as tw
from ... import nn
from ..._core.dispatch import apply, op
from ..._core.dtypes import kind
from ..._core.tensor import Tensor
from ..._numpy.operands import require
from ..steps import Step
from .promotion import common, is_half, to, wide
from .table import NUMBERS, Rule, rule, rules


def _promoting(function: Callable[..., Any]) -> Rule:
    """Makes a rule that computes in the result's dtype."""

    def promoted(r: Step, *operands: Any) -> Any:
        # PyTorch does not round a number to 16 bits before it uses it.
        exact = not is_half(r.dtype) or all(_fits(x, r.dtype) for x in operands)
        return function(*[to(x, r.dtype if exact else wide(r.dtype)) for x in operands])

    return promoted


def _fits(x: Any, dtype: Any) -> bool:
    if isinstance(x, Tensor):
        return x.ndim > 0 or x.dtype == dtype
    with np.errstate(all="ignore"):
        return bool(float(np.asarray(x).astype(dtype)) == x)


def _formula(function: Callable[..., Any]) -> Rule:
    """Makes a rule of several ops on its first argument, which rounds once."""
    return lambda r, x, *args, **kwargs: function(to(x, wide(r.dtype)), *args, **kwargs)


def _raw(name: str) -> Callable[[Tensor], Tensor]:
    return lambda x: apply(op(name), x)


def _keeping(function: Callable[..., Any]) -> Rule:
    return lambda r, *operands: function(*operands)


def _comparing(function: Callable[..., Any]) -> Rule:
    return lambda r, x, y: function(*common(x, y))


def _logical(function: Callable[..., Any]) -> Rule:
    return lambda r, *operands: function(*[to(x, tw.bool) for x in operands])


_STANDARD = """
    acos acosh asin asinh atan atan2 atanh bitwise_and bitwise_left_shift bitwise_or
    bitwise_right_shift bitwise_xor ceil copysign cos cosh exp expm1 floor floor_divide hypot log
    log10 log1p log2 logaddexp maximum minimum nextafter reciprocal remainder sign sin sinh sqrt
    square tan tanh trunc
"""
_RENAMED: dict[str, Callable[..., Any]] = {
    "__and__": tw.bitwise_and,
    "__lshift__": tw.bitwise_left_shift,
    "__or__": tw.bitwise_or,
    "__rshift__": tw.bitwise_right_shift,
    "__xor__": tw.bitwise_xor,
    "bitwise_not": tw.bitwise_invert,
    "erf special_erf": _raw("Erf"),
    "erfc special_erfc": _raw("Erfc"),
    "exp2": np.exp2,
    "fmax": np.fmax,
    "fmin": np.fmin,
    "fmod": np.fmod,
    "max.other": tw.maximum,
    "min.other": tw.minimum,
    "mul": tw.multiply,
    "neg": tw.negative,
    "relu": nn.relu,
    "round.default": tw.round,
    "rsqrt": _raw("Rsqrt"),
    "sgn": tw.sign,
    "sigmoid": nn.sigmoid,
    "silu": nn.silu,
}
rules({name: _promoting(getattr(tw, name)) for name in _STANDARD.split()})
rules({names: _promoting(function) for names, function in _RENAMED.items()})
_TESTS = ["abs", "imag", "isfinite", "isinf", "isnan", "real", "signbit"]
rules({name: _keeping(getattr(tw, name)) for name in _TESTS})
rules({"_conj _conj_physical conj conj_physical": _keeping(tw.conj), "angle": _keeping(np.angle)})
rules({name: _comparing(getattr(operator, name)) for name in ["eq", "ge", "gt", "le", "lt", "ne"]})
_LOGICAL = ["logical_and", "logical_not", "logical_or", "logical_xor"]
rules({name: _logical(getattr(tw, name)) for name in _LOGICAL})

_plus, _minus, _times = _promoting(tw.add), _promoting(tw.subtract), _promoting(tw.multiply)


def _scaled(r: Step, x: Any, alpha: Any) -> Any:
    return x if not isinstance(alpha, Tensor) and alpha == 1 else _times(r, x, alpha)


rules(
    {
        "add": lambda r, x, y, alpha=1: _plus(r, x, _scaled(r, y, alpha)),
        "sub": lambda r, x, y, alpha=1: _minus(r, x, _scaled(r, y, alpha)),
        "rsub": lambda r, x, y, alpha=1: _minus(r, y, _scaled(r, x, alpha)),
        "round.decimals": lambda r, x, decimals: np.round(x, decimals),
        "complex": lambda r, x, y: apply(op("Complex", Tout=r.dtype), *tw.broadcast_arrays(x, y)),
        "polar": lambda r, size, angle: size * tw.exp(angle * 1j),
        "gelu": lambda r, x, approximate: nn.gelu(x, approximate == "tanh"),
        "softplus": lambda r, x, beta, threshold: nn.softplus(x, beta, threshold),
        "masked_fill": lambda r, x, mask, value: tw.where(mask, to(value, r.dtype), x),
        "threshold": lambda r, x, edge, value: tw.where(x <= edge, to(value, r.dtype), x),
    }
)


@rule("where.self where.Scalar where.ScalarSelf where.ScalarOther")
def _where(r: Step, condition: Tensor, x: Any, y: Any) -> Tensor:
    return tw.where(to(condition, tw.bool), to(x, r.dtype), to(y, r.dtype))


@rule("div true_divide")
def _divide(r: Step, x: Any, y: Any, rounding_mode: str | None = None) -> Any:
    if rounding_mode == "floor":
        return _promoting(tw.floor_divide)(r, x, y)
    if rounding_mode is None or kind(r.dtype) == "f":
        quotient = _promoting(tw.divide)(r, x, y)
        return quotient if rounding_mode is None else tw.trunc(quotient)
    x, y = to(x, r.dtype), to(y, r.dtype)
    return (x - np.fmod(x, y)) // y


@rule("pow")
def _power(r: Step, x: Any, y: Any) -> Any:
    if isinstance(y, Tensor) or y not in (2, 3):
        return _promoting(tw.pow)(r, x, y)
    x = to(x, wide(r.dtype))
    return x * x if y == 2 else x * x * x


@rule("clamp clip")
def _clamp(r: Step, x: Tensor, low: Any, high: Any) -> Tensor:
    """At a bound the gradient is all that of `x`, where `tw.clip` would share it."""
    x = to(x, r.dtype)
    for bound, beyond in (low, tw.less), (high, tw.greater):
        if isinstance(bound, Tensor):
            bound = to(bound, r.dtype)
            x = tw.where(beyond(x, bound) | tw.isnan(bound), bound, x)
        elif bound is not None:
            x = tw.where(beyond(x, to(bound, r.dtype)), to(bound, r.dtype), x)
    return x


def _hardtanh(x: Tensor, low: float, high: float) -> Tensor:
    if (low, high) == (0, 6) and kind(x.dtype) == "f":
        return apply(op("Relu6"), x)  # which a convolution can take in
    return tw.where(x <= low, to(low, x.dtype), tw.where(x >= high, to(high, x.dtype), x))


def _elu(x: Tensor, alpha: float, scale: float = 1, input_scale: float = 1) -> Tensor:
    below = tw.expm1(tw.where(x > 0, 0, x) * input_scale) * (alpha * scale)
    return tw.where(x > 0, x * scale, below)


def _log_sigmoid(x: Tensor) -> Tensor:
    return -nn.softplus(-x, threshold=math.inf)


rules(
    {
        "clamp_min": lambda r, x, low: _clamp(r, x, low, None),
        "clamp_max": lambda r, x, high: _clamp(r, x, None, high),
        "hardtanh": _keeping(_hardtanh),
        "relu6": lambda r, x: _hardtanh(x, 0, 6),
        "hardsigmoid": _formula(lambda x: _hardtanh(x + 3, 0, 6) / 6),
        "hardswish": _formula(lambda x: x * _hardtanh(x + 3, 0, 6) / 6),
        "leaky_relu": _formula(lambda x, slope: tw.where(x > 0, x, x * slope)),
        "elu": _formula(_elu),
        "mish": _formula(lambda x: x * tw.tanh(nn.softplus(x))),
        "log_sigmoid": _formula(_log_sigmoid),
    }
)


@rule("_assert_async _assert_scalar")
def _assert(r: Step, holds: Any, message: str = "an assertion of the module failed") -> None:
    require(to(holds, tw.bool), message)


# A number that the module reads from a tensor stays one, of rank 0, on its device.
rules({"item _local_scalar_dense is_nonzero": lambda r, x: tw.reshape(tw.stop_gradient(x), ())})
_OPERATORS = "add and_ eq floordiv ge gt le lt mod mul ne neg or_ pow sub truediv"
NUMBERS.update({name: _keeping(getattr(operator, name)) for name in _OPERATORS.split()})
NUMBERS.update(
    ceil=_keeping(tw.ceil),
    floor=_keeping(tw.floor),
    trunc=_keeping(tw.trunc),
    sym_float=_keeping(tw.asarray),
    sym_int=_keeping(tw.trunc),
    sym_ite=_keeping(tw.where),
    sym_max=_keeping(tw.maximum),
    sym_min=_keeping(tw.minimum),
    sym_not=_keeping(tw.logical_not),
)
