"""Gradients of convolutions, pools and the parts of a batch norm. Each is made of the others."""

from __future__ import annotations

import math
from typing import Any

from ... import _array as xp
from ..._array.reducing import SUM
from ..._core.convert import cast
from ..._core.dispatch import apply_many, op
from ..._core.sizes import sizes_of, vector
from ..._core.tensor import Tensor
from ...errors import UnimplementedError
from ..registry import Gradients, Use, rule
from .common import filled, only, run, shaped_like, zeros_like


def _sliding(use: Use, *more: str) -> dict[str, Any]:
    names = "strides", "dilations", "before", "after", *more
    return {name: tuple(use.attr(name)) for name in names}


def _product(name: str, use: Use, a: Tensor, b: Tensor, like: Tensor | None = None) -> Tensor:
    """Issues a convolution with the attributes of `use`. A gradient is shaped like `like`."""
    sizes = [] if like is None else [vector(sizes_of(like)[2:])]
    return run(name, a, b, *sizes, **_sliding(use), groups=use.attr("groups", 1))


def _steps(use: Use, *known: str) -> tuple[str, ...]:
    steps = tuple(use.attr("steps", ()))
    if not set(steps) <= set(known):
        raise UnimplementedError(
            f"{use.op.name} has no gradient with steps {steps}, because only the optimiser makes "
            "it so; use the ops that they stand for"
        )
    return steps


def _per_channel(g: Tensor) -> Tensor:
    return SUM(g, (0, *range(2, g.ndim)))


def _scaled(x: Tensor, **operands: Tensor) -> Tensor:
    return run("TwScaleChannels", x, *operands.values(), steps=tuple(operands))


@rule("TwConv")
def _conv(use: Use, g: Tensor) -> Gradients:
    x, weight = use.inputs[:2]
    of_bias = _per_channel(g) if _steps(use, "bias") and use.wanted[2] else None
    # The weight's comes first, so that the input can be freed before its own gradient is made.
    of_weight = _product("TwConvWeightGrad", use, x, g, weight) if use.wanted[1] else None
    of_x = _product("TwConvTranspose", use, g, weight, x) if use.wanted[0] else None
    return of_x, of_weight, of_bias


@rule("TwConvTranspose")
def _conv_transpose(use: Use, g: Tensor) -> Gradients:
    y, weight, _ = use.inputs
    return (
        _product("TwConv", use, g, weight) if use.wanted[0] else None,
        _product("TwConvWeightGrad", use, g, y, weight) if use.wanted[1] else None,
    )


@rule("TwConvWeightGrad")
def _conv_weight_grad(use: Use, g: Tensor) -> Gradients:
    x, y, _ = use.inputs
    return (
        _product("TwConvTranspose", use, y, g, x) if use.wanted[0] else None,
        _product("TwConv", use, x, g) if use.wanted[1] else None,
    )


@rule("TwMaxPool")
def _max_pool(use: Use, g: Tensor) -> Gradients:
    return [run("TwMaxPoolGrad", use.inputs[0], g, **_sliding(use, "window"))]


@rule("TwMaxPoolGrad")
def _max_pool_grad(use: Use, g: Tensor) -> Gradients:
    if not use.wanted[1]:
        return ()
    indices = run("TwMaxPoolIndices", use.inputs[0], **_sliding(use, "window"))
    picked = xp.take_along_axis(_planes(g), _planes(indices), axis=2)
    return None, only(indices >= 0, shaped_like(picked, indices))


def _planes(x: Tensor) -> Tensor:
    """Makes one axis of the axes of space."""
    sizes: Any = sizes_of(x)
    return run("Reshape", x, vector([*sizes[:2], math.prod(sizes[2:])]))


@rule("TwScaleChannels")
def _scale_channels(use: Use, g: Tensor) -> Gradients:
    x, *rest = use.inputs
    operands = dict(zip(_steps(use, "bias", "centre", "scale", "offset"), rest, strict=True))
    scale = operands.get("scale")
    gradients: dict[str, Tensor] = {}
    if scale is None and any(use.wanted[1:]):
        total = _per_channel(g)
        gradients = {"bias": total, "centre": -total, "offset": total}
    elif scale is not None and any(use.wanted[1:]):
        centre = operands["centre"] if "centre" in operands else zeros_like(scale)
        if "bias" in operands:
            centre = centre - operands["bias"]
        total, of_scale = apply_many(op("TwChannelSums"), g, x, centre)
        inner = total * scale
        gradients = {"bias": inner, "centre": -inner, "scale": of_scale, "offset": total}
    of_x = _scaled(g, scale=scale) if scale is not None and use.wanted[0] else g
    return [of_x, *map(gradients.get, operands)]


@rule("TwChannelSums")
def _channel_sums(use: Use, *gradients: Tensor | None) -> Gradients:
    x, y, centre = use.inputs
    of_sums, of_products = filled(gradients, use.outputs)
    return (
        _scaled(y, centre=centre, scale=of_products, offset=of_sums) if use.wanted[0] else None,
        _scaled(x, scale=of_products) if use.wanted[1] else None,
        -of_products * use.outputs[0],
    )


@rule("TwChannelMoments")
def _channel_moments(use: Use, *gradients: Tensor | None) -> Gradients:
    (x,) = use.inputs
    of_mean, of_variance = filled(gradients, use.outputs)
    sizes: Any = sizes_of(x)
    count = math.prod(sizes[2:], start=sizes[0])
    share = 1 / (cast(count, x.dtype) if isinstance(count, Tensor) else max(count, 1))
    return [
        _scaled(x, centre=use.outputs[0], scale=of_variance * (2 * share), offset=of_mean * share)
    ]
