"""`np.linalg` and `np.fft`.

NumPy factorises in double precision whatever it is given, and its thresholds for a matrix's rank
rely on that. So these do too, unlike `tw.linalg`.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _namespace as tw
from .._array.linear_algebra import differ
from .._array.statistics import squared_size
from .._core.convert import cast
from .._core.dtypes import DType, kind
from .._core.scope import current_scope
from .._core.sizes import distinct_axes, home, sizes_of
from .._core.tensor import Tensor, known_shape
from .._linalg.factorisations import EigResult, SVDResult, longer_side, pseudo_inverse, signed_eigh
from .._linalg.failures import factorable, settled
from .._linalg.precision import complex_dtype, conjugated, narrowed, real_dtype
from .._values.packed import by_member
from ..errors import InvalidArgumentError, LinAlgError
from .operands import array, flat, setting
from .table import UnsupportedError, implement_all, implements

_EPSILON = float(np.finfo(np.float64).eps)


def _doubled(x: Tensor) -> Tensor:
    return cast(x, tw.result_type(x.dtype, tw.float64))


def _precision(*given: Tensor) -> DType:
    """The real dtype of results for these arguments."""
    return tw.result_type(
        *(x.dtype if kind(x.dtype) == "f" else real_dtype(x.dtype) for x in given)
    )


def _rounded(result: Any, precision: DType) -> Any:
    if isinstance(result, tuple):
        parts = [_rounded(part, precision) for part in result]
        return getattr(type(result), "_make", tuple)(parts)
    if precision == tw.float64 or kind(result.dtype) not in "fc":
        return result
    return cast(result, precision if kind(result.dtype) == "f" else complex_dtype(tw.float32))


def _in_doubles(function: Callable[..., Any]) -> Callable[..., Any]:
    """Widens the positional arguments, which are the matrices, and rounds the results back."""

    @functools.wraps(function)
    def version(*matrices: Any, **options: Any) -> Any:
        given = [array(a) for a in matrices]
        return _rounded(function(*map(_doubled, given), **options), _precision(*given))

    return version


def _completed(x: Tensor, hermitian: bool) -> Tensor:
    """Returns `x`, or the Hermitian matrix that its lower triangle stands for."""
    if not hermitian:
        return x
    x = factorable("a Hermitian matrix", x)
    below = tw.tril(x, k=-1)
    return below + conjugated(below.mT) + tw.real(tw.tril(tw.triu(x)))


def _triangle_as_lower(x: Tensor, uplo: str) -> Tensor:
    if uplo.upper() not in ("L", "U"):
        raise InvalidArgumentError(f"UPLO is {uplo!r}, not 'L' or 'U'")
    return x if uplo.upper() == "L" else conjugated(factorable("eigh", x).mT)


@implements(np.linalg.norm)
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Tensor:
    x = array(x)
    axes = distinct_axes(range(x.ndim) if axis is None else axis, x.ndim)
    if (ord is None and axis is None) or len(axes) == 1:
        return tw.linalg.vector_norm(x, axis=axes, keepdims=keepdims, ord=2 if ord is None else ord)
    if len(axes) != 2:
        raise InvalidArgumentError(f"a norm is taken over one axis or two, not {len(axes)}")
    if ord in (None, "f", "fro"):
        return tw.linalg.vector_norm(x, axis=axes, keepdims=keepdims)
    norm = tw.linalg.matrix_norm(tw.moveaxis(x, axes, (-2, -1)), ord=ord)
    return tw.expand_dims(norm, axis=axes) if keepdims else norm


def _qr(a: Tensor, mode: Any = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        raise UnsupportedError
    return tw.linalg.qr(a).R if mode == "r" else tw.linalg.qr(a, mode=mode)


def _eigh(a: Tensor, UPLO: str = "L") -> Any:
    return signed_eigh(_triangle_as_lower(a, UPLO), upper=UPLO.upper() == "U")


def _hermitian_svd(a: Tensor) -> Any:
    """Orders the eigenvectors by the size of their values, whose signs go to the right factor."""
    values, vectors = tw.linalg.eigh(a)
    order = tw.flip(tw.argsort(abs(values)), axis=-1)
    values = tw.take_along_axis(values, order, axis=-1)
    u = tw.take_along_axis(vectors, order[..., None, :], axis=-1)
    vh = conjugated(tw.where(tw.signbit(values)[..., None, :], -u, u).mT)
    return SVDResult(u, abs(values), vh)


def _svd(
    a: Tensor, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    if hermitian and compute_uv:
        return _hermitian_svd(a)
    a = _completed(a, hermitian)
    return tw.linalg.svd(a, full_matrices=full_matrices) if compute_uv else tw.linalg.svdvals(a)


def _is_real_spectrum(a: Tensor, values: Tensor) -> bool:
    """Whether NumPy gives real results, as before 2.5 it does if no eigenvalue is complex."""
    if kind(a.dtype) == "c" or np.linalg.eigvals(np.ones((1, 1))).dtype.kind == "c":
        return False
    if current_scope().trace is not None or values._packed:
        raise InvalidArgumentError(
            "the dtype of NumPy's eigenvalues depends on their values, which are unknown in a "
            "trace or a packed value; tw.linalg.eig and tw.linalg.eigvals always give complex ones"
        )
    return not tw.any(tw.imag(values))


def _eigvals(a: Tensor) -> Tensor:
    values = tw.linalg.eigvals(a)
    return tw.real(values) if _is_real_spectrum(a, values) else values


def _eig(a: Tensor) -> EigResult:
    result = tw.linalg.eig(a)
    return EigResult(*map(tw.real, result)) if _is_real_spectrum(a, result[0]) else result


@implements(np.linalg.pinv)
def _pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = ...) -> Tensor:
    x = factorable("pinv", array(a))
    if rcond is not None and rtol is not ...:
        raise InvalidArgumentError("rcond and rtol are one option, so give only one")
    if 0 in x._static_shape:  # NumPy does not convert an empty matrix
        return tw.zeros_like(x.mT)
    if rcond is None and rtol is None:
        rcond = longer_side(x) * float(tw.finfo(_precision(x)).eps)
    elif rcond is None:
        rcond = 1e-15 if rtol is ... else rtol
    inverse = tw.linalg.pinv(_completed(_doubled(x), hermitian), rtol=rcond)
    return _rounded(inverse, _precision(x))  # type: ignore[no-any-return]


@implements(np.linalg.matrix_rank)
@by_member
def _matrix_rank(A: Any, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Tensor:
    x = array(A)
    if tol is not None and rtol is not None:
        raise InvalidArgumentError("give tol or rtol, not both")
    if x.ndim < 2:
        return cast(tw.any(x), tw.int64)
    wide = _completed(_doubled(x), hermitian)
    if tol is not None:
        return tw.count_nonzero(tw.linalg.svdvals(wide) > setting(tol)[..., None], axis=-1)
    if rtol is None:
        rtol = longer_side(x) * float(tw.finfo(_precision(x)).eps)
    return tw.linalg.matrix_rank(wide, rtol=rtol)


def least_squares(a: Tensor, b: Tensor, rcond: Any = None) -> tuple[Tensor, ...]:
    """Is `np.linalg.lstsq`. The length of the residuals depends on the rank, as there."""
    if a.ndim != 2 or b.ndim not in (1, 2) or differ(a.shape[0], b.shape[0]):
        raise LinAlgError(f"lstsq: cannot fit shape {b.shape} with a matrix of shape {a.shape}")
    rows, columns = sizes_of(a)
    if rcond is None:
        rcond = longer_side(a) * _EPSILON
    else:  # LAPACK takes any other for its rounding error
        rcond = np.where((rcond > 0) & (rcond < 1), rcond, _EPSILON / 2)
    matrix, wanted = _doubled(a), _doubled(b)
    inverse, values, kept = pseudo_inverse(matrix, rcond)
    # A product with an inverse leaves a large residual if that is ill-conditioned. A step mends it.
    solution = inverse @ wanted
    solution = settled(solution + inverse @ (wanted - matrix @ solution))
    misfits, rank = tw.sum(squared_size(wanted - matrix @ solution), axis=0), tw.sum(kept)
    misfits = flat(misfits)
    residuals = misfits[tw.ones_like(misfits, dtype=tw.bool) & (rank == columns) & (rows > columns)]
    return _rounded((solution, residuals, cast(rank, tw.int32), values), _precision(a, b))  # type: ignore[no-any-return]


def _cond(x: Tensor, p: Any = None) -> Tensor:
    x = factorable("cond", x)
    if 0 in x.shape[-2:]:
        raise LinAlgError("cond: an empty matrix has no condition number")
    if p is None or p in (2, -2):
        values = tw.linalg.svdvals(x)
        ratio = values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
        return tw.where(tw.isnan(ratio), math.inf, ratio)
    singular = tw.linalg.slogdet(tw.stop_gradient(x)).sign == 0
    identity = tw.eye(known_shape(x)[-1], dtype=x.dtype, device=home(x))
    inverse = tw.linalg.inv(tw.where(singular[..., None, None], identity, x))
    ratio = tw.linalg.matrix_norm(x, ord=p) * tw.linalg.matrix_norm(inverse, ord=p)
    unbounded = singular | (tw.isnan(ratio) & ~tw.any(tw.isnan(x), axis=(-2, -1)))
    return tw.where(unbounded, math.inf, ratio)


def _tensorinv(a: Tensor, ind: int = 2) -> Tensor:
    shape = known_shape(a)
    if ind <= 0:
        raise InvalidArgumentError(f"tensorinv: ind is {ind}, but must be positive")
    inverse = tw.linalg.inv(tw.reshape(a, (math.prod(shape[ind:]), -1)))
    return tw.reshape(inverse, shape[ind:] + shape[:ind])


def _tensorsolve(a: Tensor, b: Tensor, axes: Any = None) -> Tensor:
    if axes is not None:
        a = tw.moveaxis(a, tuple(axes), tuple(range(-len(axes), 0)))
    shape = known_shape(a)[b.ndim :]
    if a.size != math.prod(shape) ** 2:
        raise LinAlgError(f"tensorsolve: shape {a.shape} is not square after {b.ndim} axes")
    return tw.reshape(tw.linalg.solve(tw.reshape(a, (math.prod(shape),) * 2), flat(b)), shape)


def _along_one(transform: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def version(a: Any, n: int | None = None, axis: int = -1, norm: Any = None) -> Tensor:
        x = array(a)
        result = transform(x, n=n, axis=axis, norm=norm or "backward")
        return result if kind(result.dtype) == "c" else narrowed(result, x)

    return version


def _along_several(transform: Callable[..., Tensor], default: Any) -> Callable[..., Tensor]:
    def version(a: Any, s: Any = None, axes: Any = default, norm: Any = None) -> Tensor:
        x = array(a)
        along = next(each for each in (axes, s, range(x.ndim)) if each is not None)
        if not len(along) and transform in (tw.fft.fftn, tw.fft.ifftn):
            return x  # as NumPy does, whatever its dtype
        return transform(x, s=s, axes=axes, norm=norm or "backward")

    return version


# These take the same arguments in the standard as in NumPy.
_FACTORISATIONS = "cholesky det inv slogdet solve svdvals"
_OTHERS = """
    cross diagonal matmul matrix_norm matrix_power matrix_transpose outer tensordot trace vecdot
    vector_norm
"""
_IN_DOUBLES: dict[Callable[..., Any], Callable[..., Any]] = {
    **{getattr(np.linalg, name): getattr(tw.linalg, name) for name in _FACTORISATIONS.split()},
    np.linalg.cond: _cond,
    np.linalg.eig: _eig,
    np.linalg.eigh: _eigh,
    np.linalg.eigvals: _eigvals,
    np.linalg.eigvalsh: lambda a, UPLO="L": tw.linalg.eigvalsh(_triangle_as_lower(a, UPLO)),
    np.linalg.qr: _qr,
    np.linalg.svd: _svd,
    np.linalg.tensorinv: _tensorinv,
    np.linalg.tensorsolve: _tensorsolve,
}

implement_all({function: _in_doubles(run) for function, run in _IN_DOUBLES.items()})
implement_all({getattr(np.linalg, name): getattr(tw.linalg, name) for name in _OTHERS.split()})
for _name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"):
    implements(getattr(np.fft, _name))(_along_one(getattr(tw.fft, _name)))
for _name in ("fft", "ifft", "rfft", "irfft"):
    implements(getattr(np.fft, _name + "n"))(_along_several(getattr(tw.fft, _name + "n"), None))
    implements(getattr(np.fft, _name + "2"))(_along_several(getattr(tw.fft, _name + "n"), (-2, -1)))
implement_all(
    {
        np.fft.fftshift: lambda x, axes=None: tw.fft.fftshift(x, axes=axes),
        np.fft.ifftshift: lambda x, axes=None: tw.fft.ifftshift(x, axes=axes),
        np.linalg.lstsq: lambda a, b, rcond=None: least_squares(array(a), array(b), rcond),
    }
)
