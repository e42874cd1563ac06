"""Factorisations, and what is computed from them."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import numpy as np

from .. import _array as xp
from .._array.linear_algebra import differ, moved_last, squeezed
from .._array.reducing import widened
from .._core.convert import TensorLike, as_tensor, promote
from .._core.dispatch import apply, apply_many, op
from .._core.sizes import Size, sizes_of
from .._core.tensor import Tensor
from .._values.packed import by_member
from ..errors import InvalidArgumentError, LinAlgError
from .failures import factorable, may_fail
from .precision import complex_dtype, conjugated, narrowed


class EigResult(NamedTuple):
    """Eigenvalues, and a matrix with the eigenvector of each in its columns."""

    eigenvalues: Tensor
    eigenvectors: Tensor


class QRResult(NamedTuple):
    """Orthonormal columns and an upper triangle, whose product is the matrix."""

    Q: Tensor
    R: Tensor


class SlogdetResult(NamedTuple):
    """A determinant as `sign * exp(logabsdet)`."""

    sign: Tensor
    logabsdet: Tensor


class SVDResult(NamedTuple):
    """A matrix as `U @ diag(S) @ Vh`."""

    U: Tensor
    S: Tensor
    Vh: Tensor


def _transposed(x: Tensor) -> Tensor:
    return moved_last(x, -2)


@may_fail
def cholesky(x: TensorLike, /, *, upper: bool = False) -> Tensor:
    """Returns the lower (or upper) Cholesky factor, reading only that triangle of `x`.

    A matrix that is not positive definite raises `LinAlgError`.
    """
    x = factorable("cholesky", x)
    factor = apply(op("Cholesky"), widened(_transposed(x) if upper else x))
    return narrowed(_transposed(factor) if upper else factor, x)


def det(x: TensorLike, /) -> Tensor:
    """Returns the determinant."""
    x = as_tensor(x)
    return narrowed(apply(op("MatrixDeterminant"), widened(x)), x)


def slogdet(x: TensorLike, /) -> SlogdetResult:
    """Returns the determinant's sign and the logarithm of its size: 0 and -inf if singular."""
    x = as_tensor(x)
    sign, logarithm = apply_many(op("LogMatrixDeterminant"), widened(x))
    return SlogdetResult(narrowed(sign, x), narrowed(xp.real(logarithm), x))


@may_fail
def eig(x: TensorLike, /) -> EigResult:
    """Returns the eigenvalues, in no set order, and unit eigenvectors. Both are complex."""
    x = widened(as_tensor(x))
    return EigResult(*apply_many(op("Eig", Tout=complex_dtype(x.dtype)), x))


@may_fail
def eigvals(x: TensorLike, /) -> Tensor:
    """Returns the complex eigenvalues, in no set order."""
    x = widened(as_tensor(x))
    return apply_many(op("Eig", Tout=complex_dtype(x.dtype), compute_v=False), x)[0]


def eigh(x: TensorLike, /) -> EigResult:
    """Returns a Hermitian matrix's ascending eigenvalues and its orthonormal eigenvectors.

    Only the lower triangle is read.
    """
    return signed_eigh(as_tensor(x), upper=False)


@may_fail
def signed_eigh(x: Tensor, *, upper: bool) -> EigResult:
    """Is `eigh`, whose vectors have the signs that LAPACK gives them for one of the triangles."""
    values, vectors = apply_many(op("SelfAdjointEigV2", _upper=upper), widened(x))
    return EigResult(narrowed(xp.real(values), x), narrowed(vectors, x))


@may_fail
def eigvalsh(x: TensorLike, /) -> Tensor:
    """Returns a Hermitian matrix's ascending eigenvalues, reading only the lower triangle."""
    x = as_tensor(x)
    values, _ = apply_many(op("SelfAdjointEigV2", compute_v=False), widened(x))
    return narrowed(xp.real(values), x)


@may_fail
def inv(x: TensorLike, /) -> Tensor:
    """Returns the inverse. A singular matrix raises `LinAlgError`."""
    x = as_tensor(x)
    return narrowed(apply(op("MatrixInverse"), widened(x)), x)


@may_fail
@by_member
def solve(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """Returns `x` such that `x1 @ x == x2`, where `x2` is one vector or a stack of matrices.

    A singular matrix raises `LinAlgError`.
    """
    given, b = promote(x1, x2)
    a, b = widened(factorable("solve", given)), widened(b)
    shape_a, shape_b = a._static_shape, b._static_shape
    if differ(*shape_a[-2:]):
        raise LinAlgError(f"solve: needs square matrices, not shape {shape_a}")
    if not shape_b or differ(shape_a[-2], shape_b[-min(b.ndim, 2)]):
        raise InvalidArgumentError(
            f"solve: a right-hand side of shape {shape_b} does not fit a matrix of shape {shape_a}"
        )
    if b.ndim == 1:
        b = xp.expand_dims(b, axis=-1)
    # TensorFlow's op does not broadcast.
    if a.shape[:-2] != b.shape[:-2] and None not in (*a.shape, *b.shape):
        stack: tuple[Any, ...] = xp.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        a, b = (xp.broadcast_to(x, (*stack, *x.shape[-2:])) for x in (a, b))
    solution = apply(op("MatrixSolve"), a, b)
    return narrowed(squeezed(solution, [-1] if len(shape_b) == 1 else []), given)


def qr(x: TensorLike, /, *, mode: Literal["reduced", "complete"] = "reduced") -> QRResult:
    """Returns the QR factorisation. `Q` is square if `mode` is "complete"."""
    if mode not in ("reduced", "complete"):
        raise InvalidArgumentError(f"qr: mode is {mode!r}, not 'reduced' or 'complete'")
    x = as_tensor(x)
    q, r = apply_many(op("Qr", full_matrices=mode == "complete"), widened(x))
    return QRResult(narrowed(q, x), narrowed(r, x))


@may_fail
def svd(x: TensorLike, /, *, full_matrices: bool = True) -> SVDResult:
    """Returns the singular value decomposition. `U` and `Vh` are square if `full_matrices`."""
    x = as_tensor(x)
    s, u, v = apply_many(op("Svd", full_matrices=bool(full_matrices)), widened(x))
    vh = conjugated(_transposed(v))
    return SVDResult(narrowed(u, x), narrowed(xp.real(s), x), narrowed(vh, x))


@may_fail
def svdvals(x: TensorLike, /) -> Tensor:
    """Returns the singular values, in descending order."""
    return _singular_values(as_tensor(x))


def _singular_values(x: Tensor) -> Tensor:
    return narrowed(xp.real(apply_many(op("Svd", compute_uv=False), widened(x))[0]), x)


def longer_side(x: Tensor) -> Size:
    """The larger of a matrix's two sizes."""
    rows, columns = sizes_of(x)[-2:]
    known = isinstance(rows, int) and isinstance(columns, int)
    return max(rows, columns) if known else xp.maximum(rows, columns)


def _significant(values: Tensor, x: Tensor, rtol: TensorLike | None) -> Tensor:
    """Marks those of `x`'s singular values that are over `rtol` times the largest."""
    if rtol is None:
        rtol = longer_side(x) * float(np.finfo(values.dtype).eps)
    if not isinstance(rtol, int | float):
        rtol = xp.expand_dims(as_tensor(rtol), axis=-1)
    return xp.greater(values, xp.multiply(values[..., :1], rtol))


@may_fail
@by_member
def matrix_rank(x: TensorLike, /, *, rtol: TensorLike | None = None) -> Tensor:
    """Counts the singular values over `rtol` (by default `max(M, N) * eps`) times the largest."""
    x = widened(factorable("matrix_rank", x))
    return xp.count_nonzero(_significant(_singular_values(x), x, rtol), axis=-1)


@may_fail
@by_member
def pinv(x: TensorLike, /, *, rtol: TensorLike | None = None) -> Tensor:
    """Returns the pseudo-inverse, from the singular values that `matrix_rank` counts."""
    x = factorable("pinv", x)
    return narrowed(pseudo_inverse(widened(x), rtol)[0], x)


def pseudo_inverse(x: Tensor, rtol: TensorLike | None) -> tuple[Tensor, Tensor, Tensor]:
    """Returns that of a widened `x`, its singular values, and the mask of those that count."""
    values, u, v = apply_many(op("Svd"), x)
    values = xp.real(values)
    kept = _significant(values, x, rtol)
    divisors = xp.expand_dims(xp.where(kept, values, float("inf")), axis=-2)
    inverse = apply(op("BatchMatMulV2", adj_y=True), xp.divide(v, divisors), u)
    return apply(op("TwAsPseudoInverse"), inverse, x), values, kept
