"""NumPy's polynomials, whose coefficients start at the highest power."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _namespace as tw
from .._array.linear_algebra import differ
from .._array.reducing import inexact
from .._core.convert import cast
from .._core.dtypes import kind
from .._core.scope import current_scope
from .._core.sites import warn
from .._core.sizes import home, sizes_of
from .._core.tensor import Tensor, known_shape
from .._values.batched import of_all_examples
from ..errors import DTypeError, InvalidArgumentError
from .algebra import least_squares
from .calculus import convolve
from .operands import array, at_least, copy_near, require
from .table import UnsupportedError, implement_all, implements


def _coefficients(p: Any) -> Tensor:
    """Reads an argument of a function whose result would be a `poly1d` if that were one."""
    if isinstance(p, np.poly1d):
        raise UnsupportedError
    x = at_least(1, p)
    if x.ndim != 1:
        raise InvalidArgumentError(f"a polynomial is a vector, not of shape {x.shape}")
    return x


def _trimmed(p: Tensor, significant: Tensor) -> Tensor:
    """Drops the coefficients before the first significant one, but never the last."""
    (length,) = known_shape(p)
    return p[(tw.cumulative_sum(significant) > 0) | (np.arange(length) == length - 1)]


@implements(np.polyval)
def _polyval(p: Any, x: Any) -> Tensor:
    if isinstance(x, np.poly1d):
        raise UnsupportedError
    coefficients, at = array(p.coeffs if isinstance(p, np.poly1d) else p), array(x)
    result = tw.zeros_like(at)
    for coefficient in tw.unstack(coefficients):
        result = result * at + coefficient
    return result


@implements(np.polyfit)
def _polyfit(
    x: Any, y: Any, deg: int, rcond: Any = None, full: bool = False, w: Any = None, cov: Any = False
) -> Tensor | tuple[Any, ...]:
    at, values, order = inexact(array(x)), inexact(array(y)), int(deg) + 1
    if order < 1:
        raise InvalidArgumentError(f"polyfit: the degree is {deg}, but cannot be negative")
    if (
        at.ndim != 1
        or at.size == 0
        or values.ndim not in (1, 2)
        or differ(at.size, values.shape[0])
    ):
        raise DTypeError(f"polyfit: cannot fit shape {values.shape} at points of shape {at.shape}")
    (count,), per_column = sizes_of(at), (..., *[None] * (values.ndim - 1))
    if rcond is None:
        eps = np.finfo(at.dtype).eps
        rcond = count * eps if isinstance(count, int) else cast(count, eps.dtype) * eps
    powers = np.vander(cast(at, tw.result_type(at.dtype, tw.float64)), order)
    if w is not None:
        weights = inexact(array(w))
        if weights.ndim != 1 or differ(weights.size, at.size):
            raise DTypeError(f"polyfit: the weights have shape {weights.shape}, not {at.shape}")
        powers, values = powers * weights[:, None], values * weights[per_column]
    # Columns of one length are better conditioned.
    lengths = tw.sqrt(tw.sum(powers * powers, axis=0))
    powers = powers / lengths
    fit, residuals, rank, singular_values = least_squares(powers, values, rcond)
    fit = fit / lengths[per_column]
    if full:
        return fit, residuals, rank, singular_values, copy_near(fit, rcond)
    if (
        current_scope().trace is None
        and not rank._packed
        and tw.any(of_all_examples(rank != order))
    ):
        warn("Polyfit may be poorly conditioned", np.exceptions.RankWarning)
    if not cov:
        return fit
    covariance = tw.linalg.inv(powers.T @ powers) / tw.linalg.outer(lengths, lengths)
    if cov == "unscaled":
        return fit, covariance[per_column]
    require(count > order, "polyfit: scaling the covariance needs more points than coefficients")
    misfits = tw.reshape(residuals, values.shape[1:])
    return fit, covariance[per_column] * (misfits / (count - order))


def _aligned(combine: Callable[[Any, Any], Tensor]) -> Callable[[Any, Any], Tensor]:
    def version(a1: Any, a2: Any) -> Tensor:
        given = _coefficients(a1), _coefficients(a2)
        length = max(known_shape(p)[0] for p in given)
        return combine(*(np.pad(p, (length - p.shape[0], 0)) for p in given))

    return version


@implements(np.polymul)
def _polymul(a1: Any, a2: Any) -> Tensor:
    return convolve(*(_trimmed(p, p != 0) for p in map(_coefficients, (a1, a2))))


@implements(np.polydiv)
def _polydiv(u: Any, v: Any) -> tuple[Tensor, Tensor]:
    rest, divisor = inexact(_coefficients(u)), inexact(_coefficients(v))
    (length,), (width,) = known_shape(rest), known_shape(divisor)
    rest, terms = cast(rest, tw.result_type(rest, divisor)), []
    for i in range(length - width + 1):
        terms.append(rest[i] * (1 / divisor[0]))
        rest = rest - np.pad(terms[-1] * divisor, (i, length - width - i))
    quotient = tw.stack(terms) if terms else tw.zeros_like(rest[:1])
    return quotient, _trimmed(rest, ~(abs(rest) <= 1e-8))


def _order(m: Any) -> int:
    if (order := int(m)) < 0:
        raise InvalidArgumentError(f"the order is {m}, but cannot be negative")
    return order


@implements(np.polyder)
def _polyder(p: Any, m: int = 1) -> Tensor:
    x = _coefficients(p)
    for _ in range(_order(m)):
        x = x[:-1] * np.arange(known_shape(x)[0] - 1, 0, -1)
    return x


@implements(np.polyint)
def _polyint(p: Any, m: int = 1, k: Any = None) -> Tensor:
    x, order, constants = _coefficients(p), _order(m), at_least(1, 0.0 if k is None else k)
    if constants.ndim != 1 or (constants.size != 1 and constants.size < order):
        raise InvalidArgumentError(f"polyint needs one constant or {order}, not {constants.shape}")
    for i in range(order):
        constant = constants if constants.size == 1 else constants[i : i + 1]
        x = tw.concat([x / np.arange(known_shape(x)[0], 0, -1), constant])
    return x


@implements(np.roots)
def _roots(p: Any) -> Tensor:
    """The eigenvalues of the companion matrix, and a 0 for each trailing zero."""
    x = inexact(_coefficients(p))
    places = tw.nonzero(x)[0]
    if known_shape(places) == (0,):
        return cast(places, tw.float64)
    first, last = int(places[0]), int(places[-1])
    zeros = tw.zeros_like(x[last + 1 :])
    if first == last:
        return tw.zeros_like(zeros, dtype=tw.float64)
    below = tw.eye(last - first - 1, last - first, dtype=x.dtype, device=home(x))
    found = np.linalg.eigvals(tw.concat([-x[None, first + 1 : last + 1] / x[first], below]))
    return tw.concat([found, zeros])


@implements(np.poly)
def _poly(seq_of_zeros: Any) -> Any:
    roots = inexact(at_least(1, seq_of_zeros))
    if roots.ndim == 2 and roots.shape[0] == roots.shape[1] != 0:
        roots = array(np.linalg.eigvals(roots))
    elif roots.ndim != 1:
        raise InvalidArgumentError(f"poly takes a vector or a square matrix, not {roots.shape}")
    if roots.size == 0:
        return 1.0
    roots = cast(roots, tw.float64) if roots.dtype.itemsize == 2 else roots
    result = tw.ones_like(roots[:1])
    for root in tw.unstack(roots):
        result = np.pad(result, (0, 1)) - np.pad(result * root, (1, 0))
    paired = kind(roots.dtype) == "c" and tw.all(tw.sort(roots) == tw.sort(tw.conj(roots)))
    return tw.real(result) if paired else result


implement_all({np.polyadd: _aligned(tw.add), np.polysub: _aligned(tw.subtract)})
