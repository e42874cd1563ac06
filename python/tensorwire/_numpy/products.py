"""NumPy's products of vectors, matrices and tensors."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _namespace as tw
from .._core.convert import cast
from .._core.tensor import Tensor, known_shape
from .._ufuncs.outputs import check_cast
from ..errors import InvalidArgumentError, LinAlgError
from .operands import array, flat, supported
from .table import implement_all, implements


@implements(np.inner)
def _inner(a: Any, b: Any, /) -> Tensor:
    x, y = array(a), array(b)
    return tw.tensordot(x, y, axes=((-1,), (-1,))) if x.ndim and y.ndim else x * y


@implements(np.cross)
def _cross(
    a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Tensor:
    if axis is not None:
        axisa = axisb = axisc = axis
    given = [tw.moveaxis(array(a), axisa, -1), tw.moveaxis(array(b), axisb, -1)]
    plane = [x.shape[-1] == 2 for x in given]
    x, y = (
        tw.concat([x, tw.zeros_like(x[..., :1])], axis=-1) if short else x
        for x, short in zip(given, plane, strict=True)
    )
    product = tw.linalg.cross(x, y)
    return product[..., 2] if all(plane) else tw.moveaxis(product, -1, axisc)


@implements(np.einsum)
def _einsum(
    *operands: Any, optimize: Any = False, dtype: Any = None, casting: Any = "safe"
) -> Tensor:
    """Whatever `optimize` says, the order is ours."""
    given = list(operands)
    if dtype is not None:
        lettered = isinstance(given[0], str)
        for i in range(1, len(given)) if lettered else range(0, len(given) - 1, 2):
            x = array(given[i])
            check_cast(x.dtype, supported(dtype), casting)
            given[i] = cast(x, supported(dtype))
    return tw.einsum(*given)


@implements(np.einsum_path)
def _einsum_path(*operands: Any, optimize: Any = "greedy") -> Any:
    blanks = (np.broadcast_to(0, known_shape(x)) if isinstance(x, Tensor) else x for x in operands)
    return np.einsum_path(*blanks, optimize=optimize)


@implements(np.linalg.multi_dot)
def _multi_dot(arrays: Sequence[Any]) -> Tensor:
    """Multiplies in the order that takes the fewest operations."""
    factors = [array(a) for a in arrays]
    if len(factors) < 2:
        raise InvalidArgumentError("multi_dot needs at least two arrays")
    if len(factors) == 2:
        return factors[0].dot(factors[1])
    if any(x.ndim != 2 for x in factors[1:-1]) or not {factors[0].ndim, factors[-1].ndim} <= {1, 2}:
        raise LinAlgError("multi_dot takes matrices, and vectors at the ends")
    shapes = [[size or 1 for size in x.shape] for x in factors]
    sides = [
        math.prod(shapes[0][:-1]),
        *[shape[0] for shape in shapes[1:]],
        math.prod(shapes[-1][1:]),
    ]

    @functools.cache
    def best(lo: int, hi: int) -> tuple[int, int]:
        """The cost of the product of factors `lo` to `hi`, and where to split it."""
        costs = (
            (best(lo, at)[0] + best(at, hi)[0] + sides[lo] * sides[at] * sides[hi], at)
            for at in range(lo + 1, hi)
        )
        return min(costs, default=(0, lo))

    def product(lo: int, hi: int) -> Tensor:
        at = best(lo, hi)[1]
        return factors[lo] if hi - lo == 1 else product(lo, at) @ product(at, hi)

    try:
        return product(0, len(factors))
    finally:
        factors.clear()  # the closures refer to themselves, and so are freed late


implement_all(
    {
        np.dot: lambda a, b: array(a).dot(b),
        np.outer: lambda a, b: tw.linalg.outer(flat(a), flat(b)),
        np.tensordot: lambda a, b, axes=2: tw.tensordot(array(a), array(b), axes=axes),
        np.trace: lambda a, offset=0, axis1=0, axis2=1, dtype=None: array(a).trace(
            offset, axis1, axis2, dtype
        ),
        np.vdot: lambda a, b, /: tw.vecdot(flat(a), flat(b)),
    }
)
