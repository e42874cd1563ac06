"""Gradients of matrix products and factorisations.

`Cholesky` and `SelfAdjointEigV2` read one triangle, so their gradient is zero in the other.
"""

from __future__ import annotations

import math

import numpy as np

from ... import _array as xp
from ..._array.reducing import MAX, SUM
from ..._core.convert import cast, scalar
from ..._core.dispatch import apply_many, op
from ..._core.dtypes import int64, kind
from ..._core.sizes import positions, size_tensor, sizes_of
from ..._core.tensor import Tensor, known_shape
from ..._linalg.precision import conjugated
from ...errors import UnimplementedError
from ..registry import Gradients, Use, rule
from .common import expanded, filled, only, run, unbroadcast, unless

#: Values that are this many roundings apart, or fewer, may stand for equal ones.
_ROUNDINGS = 64


def _times(a: Tensor, b: Tensor, adjoint_a: bool = False, adjoint_b: bool = False) -> Tensor:
    return run("BatchMatMulV2", a, b, adj_x=adjoint_a, adj_y=adjoint_b)


def _adjoint(x: Tensor) -> Tensor:
    return conjugated(xp.matrix_transpose(x))


def _on_diagonal(square: Tensor) -> Tensor:
    """The mask of the diagonal of matrices like these."""
    steps = positions(sizes_of(square)[-1], None)
    return expanded(steps, -1) == steps


def _triangle(x: Tensor, lower: bool) -> Tensor:
    return run("MatrixBandPart", x, scalar(-int(lower), int64), scalar(int(lower) - 1, int64))


def _half_triangle(x: Tensor, lower: bool = True) -> Tensor:
    """A triangle of `x`, with half the diagonal."""
    return xp.where(_on_diagonal(x), x * 0.5, _triangle(x, lower))


def _of_lower_triangle(g: Tensor) -> Tensor:
    """Turns the gradient of a Hermitian matrix into that of the triangle that defines it."""
    return _half_triangle(g + _adjoint(g))


def _or_nan(divisor: Tensor) -> Tensor:
    return xp.where(divisor == 0, math.nan, divisor)


def _over_gaps(x: Tensor, values: Tensor, *alongs: Tensor) -> Tensor:
    """Divides `x[i, j]` by `values[j] - values[i]`, off the diagonal.

    At equal values that is 0 / 0, whose limit the gradients at hand do not determine, so it is NaN.
    So it is too if both may be rounding errors. Those of `x` go by the columns of `alongs`, which
    are zero for vectors that the loss does not use.
    """
    gaps, blur = expanded(values, -2) - expanded(values, -1), _ROUNDINGS * np.finfo(x.dtype).eps
    sizes, scale = expanded(xp.abs(values), -2), sum(SUM(xp.abs(each), -2, True) for each in alongs)
    scale = scale + xp.matrix_transpose(scale)
    # Small values have errors as large as the largest has, which matters once `x` has cancelled.
    cancelled = xp.abs(x) < scale * (_ROUNDINGS * blur)
    errors = xp.where(cancelled, MAX(sizes, -1, True), only(scale != 0, sizes)) * blur
    diagonal = _on_diagonal(x)
    divisors = xp.where(diagonal, 1, xp.where(xp.abs(gaps) <= errors, math.nan, gaps))
    return unless(diagonal, x / divisors)


def _solve_triangle(a: Tensor, b: Tensor, *, lower: bool, adjoint: bool) -> Tensor:
    return run("MatrixTriangularSolve", a, b, lower=lower, adjoint=adjoint)


@rule("MatMul")
def _matmul(use: Use, g: Tensor) -> Gradients:
    def times(x: Tensor, y: Tensor, flip_x: bool, flip_y: bool) -> Tensor:
        return run("MatMul", x, y, transpose_a=flip_x, transpose_b=flip_y)

    a, b = map(conjugated, use.inputs)
    flip_a, flip_b = use.attr("transpose_a"), use.attr("transpose_b")
    of_a = of_b = None
    if use.wanted[0]:
        of_a = times(b, g, flip_b, True) if flip_a else times(g, b, False, not flip_b)
    if use.wanted[1]:
        of_b = times(g, a, True, flip_a) if flip_b else times(a, g, not flip_a, False)
    return of_a, of_b


def _summed_over_stack(a: Tensor, g: Tensor) -> Tensor:
    """The sum of `a^H @ g` over a stack, as one product that makes no matrix per member."""
    a, g = (xp.reshape(x, (-1, x.shape[-1])) for x in (a, g))
    return run("MatMul", conjugated(a), g, transpose_a=True)


@rule("BatchMatMul", "BatchMatMulV2")
def _batch_matmul(use: Use, g: Tensor) -> Gradients:
    a, b = use.inputs
    flip_a, flip_b = use.attr("adj_x"), use.attr("adj_y")
    of_a = of_b = None
    if use.wanted[0]:
        of_a = _times(b, g, flip_b, True) if flip_a else _times(g, b, False, not flip_b)
        of_a = unbroadcast(of_a, a)
    if use.wanted[1] and b.ndim == 2 and not flip_a and all(b._static_shape):
        of_b = _summed_over_stack(g, a) if flip_b else _summed_over_stack(a, g)
    elif use.wanted[1]:
        of_b = _times(g, a, True, flip_a) if flip_b else _times(a, g, not flip_a, False)
        of_b = unbroadcast(of_b, b)
    return of_a, of_b


@rule("MatrixInverse")
def _inverse(use: Use, g: Tensor) -> Gradients:
    (z,) = use.outputs
    result = -_times(z, _times(g, z, False, True), True)
    return [_adjoint(result) if use.attr("adjoint") else result]


@rule("MatrixSolve", "MatrixTriangularSolve")
def _solve(use: Use, g: Tensor) -> Gradients:
    (a, b), (z,) = use.inputs, use.outputs
    adjoint, triangular = use.attr("adjoint"), use.op.name == "MatrixTriangularSolve"
    of_b = run(use.op.name, a, g, **{**use.op.attrs, "adjoint": not adjoint})
    if not use.wanted[0]:
        return None, unbroadcast(of_b, b)
    of_a = -(_times(z, of_b, False, True) if adjoint else _times(of_b, z, False, True))
    if triangular:
        of_a = _triangle(of_a, use.attr("lower", True))
    return unbroadcast(of_a, a), unbroadcast(of_b, b)


@rule("MatrixDeterminant")
def _determinant(use: Use, g: Tensor) -> Gradients:
    """A singular matrix has cofactors but no inverse, so it is moved by a few roundings."""
    (a,), (z,) = use.inputs, use.outputs
    size = xp.max(xp.abs(run("StopGradient", a)), axis=(-2, -1), keepdims=True)
    nudge = xp.where(size == 0, 1, size) * (16 * float(np.finfo(a.dtype).eps))
    a = a + only(expanded(z == 0, -1, -1) & _on_diagonal(a), nudge)
    scale = g * conjugated(run("MatrixDeterminant", a))
    return [expanded(scale, -1, -1) * run("MatrixInverse", a, adjoint=True)]


@rule("LogMatrixDeterminant")
def _log_determinant(use: Use, *gradients: Tensor | None) -> Gradients:
    (a,), (sign, _) = use.inputs, use.outputs
    of_sign, scale = filled(gradients, use.outputs)
    if kind(a.dtype) == "c":
        scale = xp.real(scale) + xp.imag(xp.conj(sign) * of_sign) * 1j
    elif gradients[1] is None:
        return [None]
    return [expanded(scale, -1, -1) * run("MatrixInverse", a, adjoint=True)]


@rule("Cholesky")
def _cholesky(use: Use, g: Tensor) -> Gradients:
    (factor,) = use.outputs
    middle = _half_triangle(_times(factor, g, True))
    left = _solve_triangle(factor, middle, lower=True, adjoint=True)
    return [_of_lower_triangle(_solve_triangle(factor, _adjoint(left), lower=True, adjoint=True))]


@rule("SelfAdjointEigV2")
def _eigh(use: Use, of_values: Tensor | None, of_vectors: Tensor | None) -> Gradients:
    whole = use.attr("compute_v", True)
    values, vectors = use.outputs if whole else apply_many(op(use.op.name), *use.inputs)
    (of_values,) = filled([of_values], [values])
    left = vectors * expanded(of_values, -2)
    if of_vectors is not None and whole:
        along = _times(vectors, of_vectors, True)
        left = left + _times(vectors, _over_gaps((along - _adjoint(along)) * 0.5, values, along))
    return [_of_lower_triangle(_times(left, vectors, False, True))]


@rule("Eig")
def _eig(use: Use, of_values: Tensor | None, of_vectors: Tensor | None) -> Gradients:
    (a,), whole = use.inputs, use.attr("compute_v", True)
    values, vectors = use.outputs if whole else apply_many(op("Eig", Tout=use.attr("Tout")), a)
    (of_values,) = filled([of_values], [values])
    middle = only(_on_diagonal(a), expanded(of_values, -2))
    if of_vectors is not None and whole:
        # The vectors keep unit length, so what points along each is taken out.
        along = xp.real(xp.sum(xp.conj(vectors) * of_vectors, axis=-2, keepdims=True))
        across = _times(vectors, of_vectors - vectors * along, True)
        middle = middle + _over_gaps(across, xp.conj(values), of_vectors)
    result = run("MatrixSolve", vectors, _times(middle, vectors, False, True), adjoint=True)
    return [result if kind(a.dtype) == "c" else xp.real(result)]


def _refuse_completed(name: str, fix: str, basis: Tensor, g: Tensor | None, rank: int) -> None:
    if g is not None and basis.shape[-1] != rank:
        raise UnimplementedError(
            f"{name} has no gradient for the columns that complete a basis, "
            f"which are arbitrary; pass {fix}"
        )


@rule("Svd")
def _svd(use: Use, of_s: Tensor | None, of_u: Tensor | None, of_v: Tensor | None) -> Gradients:
    (a,), (s, u, v) = use.inputs, use.outputs
    rows, columns = known_shape(a)[-2:]
    rank = min(rows, columns)
    if not use.attr("compute_uv", True) or (use.attr("full_matrices") and of_u is of_v is None):
        (s, u, v), of_u, of_v = apply_many(op("Svd"), a), None, None
    _refuse_completed("svd", "full_matrices=False", u, of_u, rank)
    _refuse_completed("svd", "full_matrices=False", v, of_v, rank)
    if u.shape[-1] != v.shape[-1]:
        u, v = u[..., :rank], v[..., :rank]
    left = u * expanded(cast(xp.real(filled([of_s], [s])[0]), a.dtype), -2)
    if of_u is None and of_v is None:
        return [_times(left, v, False, True)]

    leaves_u, leaves_v = rows > rank and of_u is not None, columns > rank and of_v is not None
    of_u, of_v = filled([of_u, of_v], [u, v])
    along_u, along_v = _times(u, of_u, True), _times(v, of_v, True)
    turn_u, turn_v = (along_u - _adjoint(along_u)) * 0.5, (along_v - _adjoint(along_v)) * 0.5
    across = expanded(s, -2)
    sums = across + expanded(s, -1)
    if kind(a.dtype) != "c":  # a real vector has no phase, so the turns' diagonals are zero
        sums = xp.where(_on_diagonal(sums), 1, sums)
    middle = _over_gaps(turn_u + turn_v, s, along_u, along_v) + (turn_u - turn_v) / _or_nan(sums)
    left = left + _times(u, middle)
    if leaves_u:
        left = left + (of_u - _times(u, along_u)) / _or_nan(across)
    result = _times(left, v, False, True)
    if leaves_v:
        result = result + _times(u / _or_nan(across), of_v - _times(v, along_v), False, True)
    return [result]


@rule("TwAsPseudoInverse")
def _pseudo_inverse(use: Use, g: Tensor) -> Gradients:
    """Golub and Pereyra's, which takes the rank as constant. No product is long on both sides."""
    a, p = use.inputs[1], use.outputs[0]
    wide = known_shape(a)[-2] < known_shape(a)[-1]
    if wide:
        a, p, g = map(_adjoint, (a, p, g))
    ph, gh, square = _adjoint(p), _adjoint(g), _times(g, p, False, True)
    off_columns = _times(gh - _times(a, _adjoint(square)), _times(p, ph))
    inner = _times(p, gh)
    result = off_columns + _times(ph, inner - _times(inner, _times(p, a)) - square)
    return None, _adjoint(result) if wide else result


def _of_tall(q: Tensor, r: Tensor, of_q: Tensor, of_r: Tensor) -> Tensor:
    """The gradient of a matrix with no more columns than rows, given its reduced QR."""
    upper = _half_triangle(_times(of_r, r, False, True) - _times(q, of_q, True), lower=False)
    total = of_q + _times(q, upper + _adjoint(upper))
    return _adjoint(_solve_triangle(r, _adjoint(total), lower=False, adjoint=False))


@rule("Qr")
def _qr(use: Use, of_q: Tensor | None, of_r: Tensor | None) -> Gradients:
    (a,), (q, r) = use.inputs, use.outputs
    rows, columns = known_shape(a)[-2:]
    _refuse_completed("qr", 'mode="reduced"', q, of_q, min(rows, columns))
    if q.shape[-1] > columns and of_r is not None:
        (q, r), of_r = apply_many(op("Qr"), a), of_r[..., :columns, :]
    of_q, of_r = filled([of_q, of_r], [q, r])
    if rows >= columns:
        return [_of_tall(q, r, of_q, of_r)]
    of_rest = of_r[..., rows:]
    of_q = of_q + _times(a[..., rows:], of_rest, False, True)
    of_square = _of_tall(q, r[..., :rows], of_q, of_r[..., :rows])
    return [xp.concat([of_square, _times(q, of_rest)], axis=-1)]


@rule("TwCorrelate")
def _correlate(use: Use, g: Tensor) -> Gradients:
    signal, weights, start, _ = use.inputs
    length, width = sizes_of(signal)[-1], sizes_of(weights)[-1]
    of_signal = of_weights = None
    if use.wanted[0]:
        flipped = xp.flip(conjugated(weights), axis=-1)
        of_signal = run("TwCorrelate", g, flipped, 1 - start - width, size_tensor(length))
        of_signal = unbroadcast(of_signal, signal)
    if use.wanted[1]:
        of_weights = run("TwCorrelate", conjugated(signal), g, start, size_tensor(width))
        of_weights = unbroadcast(of_weights, weights)
    return of_signal, of_weights
