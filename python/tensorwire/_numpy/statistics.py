"""NumPy's averages and covariances, and the reductions that are not methods."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import _namespace as tw
from .._array.linear_algebra import differ, permuted
from .._array.reducing import count_along, inexact
from .._core.convert import as_tensor, cast
from .._core.dispatch import apply, op
from .._core.dtypes import kind
from .._core.sizes import distinct_axes, shape_vector
from .._core.tensor import Tensor
from .._linalg.precision import conjugated
from .._views import is_transposed
from ..errors import DTypeError, InvalidArgumentError
from .operands import array, at_least, copy_near, require, setting, supported
from .table import implement_all, implements


class _ZeroWeightsError(InvalidArgumentError, ZeroDivisionError):
    """Weights sum to zero, which NumPy reports as a ZeroDivisionError."""


def spread_over(x: Tensor, weights: Any, axis: Any) -> Any:
    """Returns a `setting` that has the shape of `x`, or of its axes, so that it broadcasts."""
    w = setting(weights)
    if w.ndim == x.ndim and not any(map(differ, w.shape, x.shape)):
        return w
    if axis is None:
        raise DTypeError(f"weights of shape {w.shape} for shape {x.shape} need an axis")
    axes = distinct_axes(axis, x.ndim)
    if w.ndim != len(axes) or any(map(differ, w.shape, [x.shape[i] for i in axes])):
        raise InvalidArgumentError(
            f"weights of shape {w.shape} do not fit axes {axes} of shape {x.shape}"
        )
    order = sorted(range(w.ndim), key=axes.__getitem__)
    w = permuted(w, order) if isinstance(w, Tensor) else w.transpose(order)
    return w[tuple(slice(None) if i in axes else None for i in range(x.ndim))]


@implements(np.average)
def _average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False
) -> Tensor | tuple[Tensor, Tensor]:
    x = array(a)
    axis = None if axis is None else distinct_axes(axis, x.ndim)
    if weights is None:
        mean = tw.mean(x, axis=axis, keepdims=keepdims)
        total = count_along(x, axis) if returned else 0
    else:
        w = spread_over(x, weights, axis)
        dtype = tw.result_type(x.dtype if kind(x.dtype) in "fc" else tw.float64, w.dtype)
        total = w.sum(axis, dtype, keepdims=keepdims)
        require(total != 0, "the weights sum to zero", _ZeroWeightsError)
        mean = tw.sum(cast(x, dtype) * w, axis=axis, keepdims=keepdims) / total
    if not returned:
        return mean
    total = copy_near(mean, as_tensor(total, mean.dtype))
    return mean, apply(op("BroadcastTo"), total, shape_vector(mean))


def _observation_weights(name: str, given: Any, count: int | None) -> Any:
    w = setting(given).astype(np.float64)
    if name == "fweights":
        require(w == np.round(w), "fweights must be whole numbers", DTypeError)
    if w.ndim != 1 or differ(w.shape[0], count):
        raise InvalidArgumentError(f"{name} has shape {w.shape} for {count} observations")
    require(~(w < 0), f"{name} cannot be negative")
    return w


@implements(np.cov)
def _cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Tensor:
    given = [array(part) for part in (m, y) if part is not None]
    if any(part.ndim > 2 for part in given):
        raise InvalidArgumentError("cov takes vectors and matrices")
    if ddof is not None and ddof != int(ddof):
        raise InvalidArgumentError(f"ddof must be a whole number, not {ddof}")
    ddof = (0 if bias else 1) if ddof is None else ddof
    dtype = tw.result_type(*given, tw.float64) if dtype is None else supported(dtype)
    if rowvar and y is None and is_transposed(given[0]):
        given, rowvar = [given[0].T], False
    if not rowvar and y is None and given[0].ndim == 2:
        data, along = cast(given[0], dtype), 0  # the observations stay where they lie
    else:
        # As in NumPy, a `y` of one row is one variable whatever `rowvar` says.
        parts = [
            at_least(2, part if rowvar or (i and part.shape[:1] == (1,)) else part.T)
            for i, part in enumerate(cast(part, dtype) for part in given)
        ]
        data, along = tw.concat(parts) if len(parts) > 1 else parts[0], 1
    if fweights is None and aweights is None:
        weighted = data = data - tw.mean(data, axis=along, keepdims=True)
        freedom: Any = count_along(data, along) - ddof
    else:
        often, trusted = (
            1.0 if each is None else _observation_weights(name, each, data.shape[along])
            for name, each in (("fweights", fweights), ("aweights", aweights))
        )
        w: Any = often * trusted
        data = cast(data - _average(data, along, w, keepdims=True), dtype)
        weighted = data * (w if along else w[:, None])
        freedom = w.sum() - ddof * (w * trusted).sum() / w.sum()
    products = tw.tensordot(data, conjugated(weighted), axes=((along,), (along,)))
    return (products / as_tensor(np.maximum(freedom, 0), products.dtype)).squeeze()


@implements(np.corrcoef)
def _corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Tensor:
    covariance = _cov(x, y, rowvar, dtype=dtype)
    if covariance.ndim == 0:
        return covariance / covariance
    spread = tw.sqrt(inexact(tw.real(covariance.diagonal())))
    ratios = covariance / spread[:, None] / spread
    return ratios if kind(ratios.dtype) == "c" else tw.clip(ratios, -1, 1)


implement_all(
    {
        np.count_nonzero: lambda a, axis=None, *, keepdims=False: tw.count_nonzero(
            a, axis=axis, keepdims=keepdims
        ),
        np.ptp: lambda a, axis=None, *, keepdims=False: (
            tw.max(a, axis=axis, keepdims=keepdims) - tw.min(a, axis=axis, keepdims=keepdims)
        ),
    }
)
if hasattr(np, "cumulative_sum") and hasattr(np, "cumulative_prod"):  # from NumPy 2.1 on
    implement_all({np.cumulative_prod: tw.cumulative_prod, np.cumulative_sum: tw.cumulative_sum})
