"""Matrix products, linear algebra and Fourier transforms."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ... import _namespace as tw
from ..._core.tensor import Tensor
from ..steps import Step
from .promotion import to
from .table import Rule, rule, rules


@rule("bmm dot matmul mm mv")
def _product(r: Step, x: Tensor, y: Tensor) -> Tensor:
    return tw.matmul(to(x, r.dtype), to(y, r.dtype))


@rule("linear")
def _linear(r: Step, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    product = _product(r, x, weight.mT if weight.ndim > 1 else weight)
    return product if bias is None else product + to(bias, r.dtype)


@rule("addmm addmv baddbmm")
def _add_product(r: Step, bias: Tensor, x: Tensor, y: Tensor, beta: Any, alpha: Any) -> Tensor:
    product = _product(r, x, y) if alpha == 1 else _product(r, x, y) * alpha
    if beta == 0:  # which ignores NaN in the bias
        return product
    return product + to(bias if beta == 1 else bias * beta, r.dtype)


def _is_other_grouping(x: Any, weights: Any, ends: Any, bias: Any = None, *_: Any) -> str | None:
    plain = (len(x.shape), len(weights.shape)) == (2, 3) and ends is not None and bias is None
    return None if plain else "other than of runs of rows, with no bias"


@rule("_grouped_mm transformers::grouped_mm_fallback", unless=_is_other_grouping)
def _grouped_product(r: Step, x: Tensor, weights: Tensor, ends: Tensor, *_: Any) -> Tensor:
    """Multiplies each run of rows by its expert's matrix. Rows past the last run give zeros."""
    count = weights.shape[0]
    experts = tw.searchsorted(ends, tw.arange(x.shape[0], dtype=ends.dtype), side="right")
    runs = [_product(r, x[experts == i], weights[i]) for i in range(count)]
    return tw.reshape(
        tw.concat([*runs, tw.zeros(r.shape, dtype=r.dtype)[experts == count]]), r.shape
    )


def _transform(function: Callable[..., Any]) -> Rule:
    return lambda r, x, n, dim, norm: function(x, n=n, axis=dim, norm=norm or "backward")


def _transform_axes(function: Callable[..., Any]) -> Rule:
    def transform(r: Step, x: Tensor, sizes: Any, dims: Any, norm: str | None) -> Any:
        if dims is None and sizes is not None:
            dims = range(-len(sizes), 0)
        return function(x, s=sizes, axes=dims and tuple(dims), norm=norm or "backward")

    return transform


# ATen's own transforms say how to scale: not at all, by the root of the size, or by the size.
_FORWARD, _INVERSE = ["backward", "ortho", "forward"], ["forward", "ortho", "backward"]


def _complex_transform(r: Step, x: Tensor, dims: Any, scale: int, forward: bool) -> Any:
    function: Any = tw.fft.fftn if forward else tw.fft.ifftn
    return function(x, axes=tuple(dims), norm=(_FORWARD if forward else _INVERSE)[scale])


def _real_transform(r: Step, x: Tensor, dims: Any, scale: int, halved: bool) -> Any:
    function: Any = tw.fft.rfftn if halved else tw.fft.fftn
    return function(x, axes=tuple(dims), norm=_FORWARD[scale])


def _real_inverse(r: Step, x: Tensor, dims: Any, scale: int, _: int) -> Any:
    norm: Any = _INVERSE[scale]
    return tw.fft.irfftn(x, s=[r.shape[dim] for dim in dims], axes=tuple(dims), norm=norm)


for _name in "fft", "ifft", "rfft", "irfft":
    rule(f"fft_{_name}")(_transform(getattr(tw.fft, _name)))
    rule(f"fft_{_name}2 fft_{_name}n")(_transform_axes(getattr(tw.fft, f"{_name}n")))

rules(
    {
        "_fft_c2c": _complex_transform,
        "_fft_r2c": _real_transform,
        "_fft_c2r": _real_inverse,
        "einsum": lambda r, formula, xs, path: tw.einsum(
            formula.replace(" ", ""), *[to(x, r.dtype) for x in xs]
        ),
        "outer": lambda r, x, y: to(x, r.dtype)[:, None] * to(y, r.dtype),
        "linalg_cross": lambda r, x, y, dim: tw.linalg.cross(x, y, axis=dim % x.ndim - x.ndim),
        "linalg_cholesky": lambda r, x, upper: tw.linalg.cholesky(x, upper=upper),
        "inverse linalg_inv": lambda r, x: tw.linalg.inv(x),
        "det linalg_det": lambda r, x: tw.linalg.det(x),
        "slogdet linalg_slogdet": lambda r, x: tuple(tw.linalg.slogdet(x)),
        "trace": lambda r, x: tw.linalg.trace(x),
    }
)
