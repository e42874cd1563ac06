"""The array API standard's linear algebra extension.

Functions of matrices also take stacks of them, in the last two axes. Factorisations run in LAPACK
on the tensor's device; they take integers as float64, and compute 16-bit floats in float32.
"""

from ._array.linear_algebra import matmul, matrix_transpose, tensordot, vecdot
from ._linalg.factorisations import (
    cholesky,
    det,
    eig,
    eigh,
    eigvals,
    eigvalsh,
    inv,
    matrix_rank,
    pinv,
    qr,
    slogdet,
    solve,
    svd,
    svdvals,
)
from ._linalg.norms import matrix_norm, vector_norm
from ._linalg.products import cross, diagonal, matrix_power, outer, trace

__all__ = [
    "cholesky",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]
