"""Matrix products, triangular factors and Fourier transforms on an accelerator."""

import ml_dtypes
import numpy as np
import pytest

from tests.accelerators.lowering import case, check, check_error, dtypes, lowers, raw, sample
from tests.ops.harness import COMPLEX, HALVES, INEXACT, NUMERIC, WIDE_FLOATS


def close(name, *args, size=100, **attrs):
    """A case whose terms are about that size, and so may cancel."""
    dtype = args[0].dtype
    summed_in = np.float32 if dtype in HALVES else dtype
    atol = 8 * size * float(ml_dtypes.finfo(summed_in).eps) if dtype in INEXACT else 0
    return case(raw(name, **attrs), *args, ulps=1 if dtype in HALVES else 4, atol=atol)


@lowers("MatMul", "BatchMatMul", "BatchMatMulV2")
@pytest.mark.parametrize("dtype", dtypes("int8 float32 complex128", NUMERIC), ids=str)
def test_products(accelerated, dtype):
    def of(*shape):
        return sample(dtype, shape, seed=sum(shape))

    check(
        accelerated,
        close("MatMul", of(3, 4), of(4, 5)),
        close("MatMul", of(4, 1), of(5, 4), transpose_a=True, transpose_b=True),
        close("MatMul", of(3, 0), of(0, 5)),
        close("BatchMatMul", of(2, 4, 3), of(2, 4, 5), adj_x=True),
        close("BatchMatMulV2", of(2, 1, 1, 3, 2, 4), of(2, 1, 3, 5, 4), adj_y=True),
        close("BatchMatMulV2", of(0, 3, 4), of(1, 4, 5)),
    )


@lowers("TwAffine", "_FusedMatMul", "_MklFusedBatchMatMulV2")
@pytest.mark.parametrize("dtype", dtypes("float16", HALVES), ids=str)
def test_halves_are_summed_in_float32(accelerated, dtype):
    ones, x = np.ones((2, 5000), dtype), sample("float32", (3, 3))
    check(
        accelerated,
        close("MatMul", ones, ones[:1], transpose_b=True),
        close("TwAffine", ones, ones, np.array([-4992, 1], dtype), adj_y=True),
        close("_FusedMatMul", x, x, x[0], fused_ops=["BiasAdd", "Relu"]),
        close("_MklFusedBatchMatMulV2", x[None], x[None], x, fused_ops=["Add"]),
    )


@lowers("TwCorrelate", "TwAsPseudoInverse")
def test_correlations(accelerated):
    signal, weights = sample("float64", (2, 1, 9)), sample("float64", (3, 4), seed=1)
    signal[0, 0, 0], weights[0, 0] = np.nan, np.inf
    long = sample("int64", 4200)
    check(
        accelerated,
        close("TwCorrelate", signal, weights, -5, 16),
        close("TwCorrelate", long, long[:4099], np.array(-7), 4100),  # in two parts
        close("TwAsPseudoInverse", weights, weights.T),
    )


def definite(dtype):
    a = sample(dtype, (2, 2, 3, 3), low=-1, high=1)
    return a @ a.conj().swapaxes(-1, -2) + np.eye(3, dtype=dtype)


@lowers("Cholesky", "MatrixTriangularSolve")
@pytest.mark.parametrize("dtype", dtypes("complex64", WIDE_FLOATS + COMPLEX), ids=str)
def test_triangles(accelerated, dtype):
    a, b = definite(dtype), sample(dtype, (2, 1, 3, 2))
    unread = np.triu(np.full((3, 3), np.nan, dtype), 1)
    check(
        accelerated,
        close("Cholesky", a + unread),
        close("MatrixTriangularSolve", a[0] + unread, b),
        close("MatrixTriangularSolve", a + unread.T, b, lower=False, adjoint=True),
    )


def test_bad_matrices_fail(accelerated):
    for name, first, second in ("Cholesky", 0, np.nan), ("Cholesky", np.inf, -1), ("", 0, 0):
        a = definite("float32")
        a[1, 0, 2], a[1, 1, 0, 0] = first, second
        check_error(accelerated, raw(name or "MatrixTriangularSolve"), *[a] * (1 if name else 2))


@lowers("FFT", "IFFT", "RFFT", "IRFFT", "TwColumnFFT", "TwTurn", "TwPairedSpectrum")
@pytest.mark.parametrize("dtype", dtypes("complex128", COMPLEX), ids=str)
def test_transforms(accelerated, dtype):
    z, steps = sample(dtype, (3, 7)), np.arange(7)
    lengths = [np.array([n], "int32") for n in (1, 5, 12, 16)]
    check(
        accelerated,
        *[close(name, x) for name in ("FFT", "IFFT") for x in (z, z[:0], z[:, :0])],
        *[close("RFFT", z.real, n, Tcomplex=dtype) for n in lengths],
        *[close("IRFFT", z, n, Treal=z.real.dtype) for n in lengths],
        close("TwColumnFFT", z, inverse=True),
        close("TwTurn", z, steps[:3, None], steps, period=21),
        close("TwPairedSpectrum", z[::-1], z, period=12),
        close("TwPairedSpectrum", z[::-1], z, period=20, start=4, inverse=True),
    )
