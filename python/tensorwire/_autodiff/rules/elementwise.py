"""Gradients of elementwise ops. In a formula, `g` is the gradient of the result `z`."""

from __future__ import annotations

import math
from collections.abc import Callable

from ... import _array as xp
from ..._array._rules import PARTIALS
from ..._array.reducing import SUM
from ..._core.convert import cast, scalar
from ..._core.dtypes import kind
from ..._core.tensor import Tensor
from ..._linalg.precision import conjugated
from ..registry import Gradients, Use, rule
from .common import expanded, only, run, unbroadcast, unless


def formulas(names: str, *partials: Callable[..., Tensor] | None, linear: bool = False) -> None:
    """Registers `partial(g, z, *inputs)`, which is `g` times a derivative, for each input.

    Broadcasting is dealt with here, as are complex inputs, in which the op must be holomorphic.
    """

    @rule(*names.split(), linear=linear)
    def pull(use: Use, g: Tensor) -> Gradients:
        g = g if linear else conjugated(g)
        gradients: list[Tensor | None] = []
        shaped = sum(x.ndim > 0 for x in use.inputs)
        for partial, x, wanted in zip(partials, use.inputs, use.wanted, strict=True):
            if partial is None or not wanted:
                gradients.append(None)
                continue
            part = partial(g, use.outputs[0], *use.inputs)
            if shaped > (x.ndim > 0):
                part = unbroadcast(part, x)
            gradients.append(part if linear else conjugated(part))
        return gradients


def _fused(name: str, formula: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    """Uses TensorFlow's one-op gradient, which takes real numbers only, in place of a formula."""
    return lambda g, z, x: formula(g, z) if kind(z.dtype) == "c" else run(name, z, g)


def _share(g: Tensor, z: Tensor, own: Tensor, other: Tensor) -> Tensor:
    """The part of an extreme's gradient that goes to `own`: half, if the operands tie."""
    return only(own == z, xp.where(other == z, g * 0.5, g))


def _nonzero(x: Tensor) -> Tensor:
    return xp.where(x == 0, 1, x)


def _by_hypot(x: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """`x / (a*a + b*b)`, without overflow, and 0 at the origin."""
    length = _nonzero(xp.hypot(a, b))
    return x / length / length


_ERF_SLOPE = 2 / math.sqrt(math.pi)

for _name, _partials in PARTIALS.items():
    formulas(_name, *_partials)
formulas("Add AddV2", lambda g, *_: g, lambda g, *_: g, linear=True)
formulas("Sub", lambda g, *_: g, lambda g, *_: -g, linear=True)
formulas("Neg", lambda g, *_: -g, linear=True)
formulas("NextAfter", lambda g, *_: g, None, linear=True)
formulas("Conj", lambda g, *_: conjugated(g), linear=True)
formulas("Div RealDiv", lambda g, z, x, y: g / y, lambda g, z, x, y: -g * z / y)
formulas("FloorMod", lambda g, *_: g, lambda g, z, x, y: -g * (x // y))
formulas("Maximum Minimum TwFMax TwFMin", _share, lambda g, z, x, y: _share(g, z, y, x))
formulas("TwCopySign", lambda g, z, x, y: xp.where(xp.signbit(x) ^ xp.signbit(y), -g, g), None)
formulas("Abs", lambda g, z, x: g * xp.sign(x))
formulas(
    "SquaredDifference", lambda g, z, x, y: g * (x - y) * 2, lambda g, z, x, y: g * (y - x) * 2
)
formulas("Reciprocal", _fused("ReciprocalGrad", lambda g, z: -g * z * z))
formulas("Rsqrt", _fused("RsqrtGrad", lambda g, z: g * z * z * z * -0.5))
for _name in "Pow", "TwPowOrRoot":
    formulas(
        _name,
        lambda g, z, x, y: g * y * x ** xp.where((y == 0) & (x == 0), 1, y - 1),
        lambda g, z, x, y: g * z * xp.log(_nonzero(x)),
    )
formulas(
    "TwHypot", lambda g, z, x, y: g * (x / _nonzero(z)), lambda g, z, x, y: g * (y / _nonzero(z))
)

formulas(
    "TwLogAddExp",
    lambda g, z, x, y: g * run("Sigmoid", unless(xp.isinf(x) & (x == y), x - y)),
    lambda g, z, x, y: g * run("Sigmoid", unless(xp.isinf(x) & (x == y), y - x)),
)
formulas("Erf", lambda g, z, x: g * xp.exp(-x * x) * _ERF_SLOPE)
formulas("Erfc", lambda g, z, x: g * xp.exp(-x * x) * -_ERF_SLOPE)

formulas(
    "Atan2", lambda g, z, y, x: g * _by_hypot(x, x, y), lambda g, z, y, x: -g * _by_hypot(y, x, y)
)
formulas("Tanh", _fused("TanhGrad", lambda g, z: g * (1 - z * z)))
formulas("Sigmoid", _fused("SigmoidGrad", lambda g, z: g * z * (1 - z)))

formulas(
    "SelectV2",
    None,
    lambda g, z, mask, x, y: only(mask, g),
    lambda g, z, mask, x, y: unless(mask, g),
    linear=True,
)
formulas(
    "DivNoNan",
    lambda g, z, x, y: run("DivNoNan", g, y),
    lambda g, z, x, y: -g * run("DivNoNan", z, y),
)
formulas("MulNoNan", lambda g, z, x, y: run("MulNoNan", g, y), lambda g, z, x, y: g * x)
formulas("Xdivy", lambda g, z, x, y: g / y, lambda g, z, x, y: -g * run("Xdivy", z, y))
formulas("Xlogy", lambda g, z, x, y: g * xp.log(y), lambda g, z, x, y: g * run("Xdivy", x, y))

# The one-op gradients, whose own rules give second derivatives.
formulas("TanhGrad", lambda g, z, y, dy: g * dy * y * -2, lambda g, z, y, dy: run("TanhGrad", y, g))
formulas(
    "SigmoidGrad",
    lambda g, z, y, dy: g * dy * (1 - y * 2),
    lambda g, z, y, dy: run("SigmoidGrad", y, g),
)
formulas("SqrtGrad", lambda g, z, y, dy: -g * z / y, lambda g, z, y, dy: run("SqrtGrad", y, g))
formulas(
    "RsqrtGrad",
    lambda g, z, y, dy: g * dy * y * y * -1.5,
    lambda g, z, y, dy: run("RsqrtGrad", y, g),
)
formulas(
    "ReciprocalGrad",
    lambda g, z, y, dy: g * dy * y * -2,
    lambda g, z, y, dy: run("ReciprocalGrad", y, g),
)


@rule("Sqrt")
def _sqrt(use: Use, g: Tensor) -> Gradients:
    (z,) = use.outputs
    if kind(z.dtype) == "c":
        return [g / (conjugated(z) * 2)]
    if use.attr("_of_squares"):
        return [unless(z == 0, run("SqrtGrad", _nonzero(z), g))]
    return [run("SqrtGrad", z, g)]


@rule("AddN", linear=True)
def _add_n(use: Use, g: Tensor) -> Gradients:
    return [g] * len(use.inputs)


@rule("BiasAdd", linear=True)
def _bias_add(use: Use, g: Tensor) -> Gradients:
    channel = 1 if use.attr("data_format") == "NCHW" else g.ndim - 1
    return g, SUM(g, tuple(axis for axis in range(g.ndim) if axis != channel))


@rule("Select", linear=True)
def _select_rows(use: Use, g: Tensor) -> Gradients:
    mask = use.inputs[0]
    mask = expanded(mask, *range(mask.ndim, g.ndim))
    return None, only(mask, g), unless(mask, g)


@rule("Cast", linear=True)
def _cast(use: Use, g: Tensor) -> Gradients:
    dtype = use.inputs[0].dtype
    return [cast(g if kind(dtype) == "c" else xp.real(g), dtype)]


@rule("Sign")
def _sign(use: Use, g: Tensor) -> Gradients:
    (x,), (z,) = use.inputs, use.outputs
    if kind(x.dtype) != "c":
        return [None]
    return [z * 1j * (xp.imag(xp.conj(z) * g) / _nonzero(xp.abs(x)))]


@rule("Complex", linear=True)
def _complex(use: Use, g: Tensor) -> Gradients:
    return unbroadcast(xp.real(g), use.inputs[0]), unbroadcast(xp.imag(g), use.inputs[1])


@rule("TwWithReal", "TwWithImag", linear=True)
def _with_part(use: Use, g: Tensor) -> Gradients:
    (x, y), zero = use.inputs, scalar(0, g.dtype)
    return unbroadcast(run(use.op.name, g, zero), x), unbroadcast(run(use.op.name, zero, g), y)


@rule("Real", linear=True)
def _real(use: Use, g: Tensor) -> Gradients:
    return [cast(g, use.inputs[0].dtype)]


@rule("Imag", linear=True)
def _imag(use: Use, g: Tensor) -> Gradients:
    return [run("Complex", scalar(0, g.dtype), g, Tout=use.inputs[0].dtype)]


@rule("ComplexAbs")
def _complex_abs(use: Use, g: Tensor) -> Gradients:
    return [use.inputs[0] * (g / _nonzero(use.outputs[0]))]


@rule("Angle")
def _angle(use: Use, g: Tensor) -> Gradients:
    x = use.inputs[0]
    return [unless(x == 0, g * 1j / xp.conj(x))]
