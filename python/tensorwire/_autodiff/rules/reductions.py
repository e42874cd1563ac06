"""Gradients of reductions and running sums and products."""

from __future__ import annotations

from ... import _array as xp
from ..._array.linear_algebra import moved_last, permuted
from ..._array.reducing import SUM, axis_input, count_along, widened
from ..._core.convert import cast, ints
from ..._core.sizes import shape_vector, vector
from ..._core.tensor import Tensor
from ..._linalg.precision import conjugated
from ...errors import UnimplementedError
from ..registry import Gradients, Use, rule
from .common import axes_of, expanded, inverse_order, only, run, shaped_like, zeros_like


def _axes(use: Use) -> tuple[int, ...]:
    x, axes = use.inputs[:2]
    return tuple(sorted(set(axes_of(axes, x.ndim)))) if x.ndim else ()


def _aligned(use: Use, axes: tuple[int, ...], y: Tensor) -> Tensor:
    """Gives a value shaped like the result the axes that it needs to broadcast with the input."""
    if use.attr("keep_dims") or axes == tuple(range(len(axes))):
        return y
    return expanded(y, *axes)


@rule("Sum", "Mean", linear=True)
def _sum(use: Use, g: Tensor) -> Gradients:
    x = use.inputs[0]
    # A sum that keeps its axes may have had them worked out on the device.
    axes = () if use.op.name == "Sum" and use.attr("keep_dims") else _axes(use)
    if use.op.name == "Mean":
        count, wide = count_along(x, axes), widened(g)
        g = cast(wide / (count if isinstance(count, int) else cast(count, wide.dtype)), g.dtype)
    return [run("BroadcastTo", _aligned(use, axes, g), shape_vector(x))]


@rule("EuclideanNorm")
def _norm(use: Use, g: Tensor) -> Gradients:
    """It is 0 where the norm is."""
    axes = _axes(use)
    norm = _aligned(use, axes, use.outputs[0])
    return [use.inputs[0] / xp.where(norm == 0, float("inf"), norm) * _aligned(use, axes, g)]


@rule("TwSquaredDeviations")
def _deviations(use: Use, g: Tensor) -> Gradients:
    (x, _, centre), axes = use.inputs, _axes(use)
    of_x = (x - centre) * _aligned(use, axes, g * 2)
    return of_x, None, -SUM(of_x, axes, True) if use.wanted[2] else None


@rule("Max", "Min")
def _extreme(use: Use, g: Tensor) -> Gradients:
    """Elements that tie share the gradient evenly."""
    x, axes = use.inputs[0], _axes(use)
    chosen = x == _aligned(use, axes, use.outputs[0])
    wide = widened(_aligned(use, axes, g))
    return [only(chosen, cast(wide / SUM(cast(chosen, wide.dtype), axes, True), g.dtype))]


@rule("Prod")
def _prod(use: Use, g: Tensor) -> Gradients:
    """Multiplies the other elements, since dividing the product by each one fails at zero."""
    x, axes = use.inputs[0], _axes(use)
    kept = tuple(axis for axis in range(x.ndim) if axis not in axes)
    moved = permuted(x, kept + axes)
    length = count_along(x, axes)
    lines = run("Reshape", moved, vector([count_along(x, kept), length]))
    if isinstance(length, int) and lines._static_shape[1] is None:
        lines = run("EnsureShape", lines, shape=(None, length))
    before = run("Cumprod", lines, axis_input(1), exclusive=True)
    after = run("Cumprod", lines, axis_input(1), exclusive=True, reverse=True)
    others = permuted(shaped_like(before * after, moved), inverse_order(kept + axes))
    return [_aligned(use, axes, g) * conjugated(others)]


@rule("Cumsum", linear=True)
def _cumsum(use: Use, g: Tensor) -> Gradients:
    exclusive, reverse = use.attr("exclusive"), use.attr("reverse")
    return [run("Cumsum", g, use.inputs[1], exclusive=exclusive, reverse=not reverse)]


def _ahead(x: Tensor, steps: int) -> Tensor:
    """Element `i` of each line is `x`'s element `i + steps`, or zero past the end."""
    return xp.concat([x[..., steps:], zeros_like(x[..., :steps])], axis=-1)


@rule("Cumprod")
def _cumprod(use: Use, g: Tensor) -> Gradients:
    """Solves `s[i] = g[i] + x[i+1] * s[i+1]` by doubling, which unlike division copes with 0."""
    (axis,) = axes_of(use.inputs[1], g.ndim)
    length = use.inputs[0].shape[axis]
    if length is None:
        raise UnimplementedError("the gradient of cumulative_prod needs the size of its axis")
    x, sums = moved_last(conjugated(use.inputs[0]), axis), moved_last(g, axis)
    last = ints((g.ndim - 1,))
    if use.attr("reverse"):
        x, sums = run("ReverseV2", x, last), run("ReverseV2", sums, last)
    if use.attr("exclusive"):
        sums = _ahead(sums, 1)
    factors, reach = _ahead(x, 1), 1
    while reach < length:
        sums = sums + factors * _ahead(sums, reach)
        factors, reach = factors * _ahead(factors, reach), 2 * reach
    result = sums * run("Cumprod", x, axis_input(-1), exclusive=True)
    if use.attr("reverse"):
        result = run("ReverseV2", result, last)
    return [xp.moveaxis(result, -1, axis)]
