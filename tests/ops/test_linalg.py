"""`tw.linalg` beside NumPy's. Factors that are not unique are checked by what defines them."""

import numpy as np
import pytest
from harness import (
    COMPLEX,
    HALVES,
    INEXACT,
    NUMERIC,
    WIDE_FLOATS,
    arrays,
    assert_matches,
    broadcastable_shapes,
    check,
    each,
    run,
    sample,
    shapes,
    widened,
)
from hypothesis import given
from hypothesis import strategies as st

import tensorwire as tw

NATIVE = WIDE_FLOATS + COMPLEX
SIZES = st.sampled_from([3, 6, 2, 1, 0])
STACKS = shapes(0, 2, max_side=3)


def tolerance(dtype):
    return {"atol": 500 * float(np.finfo(np.float32 if dtype in HALVES else dtype).eps)}


def rectangles(data, dtype):
    shape = (*data.draw(STACKS), data.draw(SIZES), data.draw(SIZES))
    return data.draw(arrays(dtype, shape, low=-1, high=1))


def regular(data, dtype, stack=None):
    """Square matrices that are far from singular."""
    n = data.draw(SIZES)
    shape = (*(data.draw(STACKS) if stack is None else stack), n, n)
    return (data.draw(arrays(dtype, shape, low=-1, high=1)) / 8 + np.eye(n)[::-1]).astype(dtype)


def adjoint(a):
    return a.conj().mT


def agree(device, name, *args, **options):
    want = widened(getattr(np.linalg, name))(*args, **options)
    got = run(device, getattr(tw.linalg, name), *args, **options)
    assert_matches(got, want, device, ulps=8, **tolerance(args[0].dtype))


def expect_close(got, want):
    np.testing.assert_allclose(got, np.broadcast_to(want, got.shape), **tolerance(got.dtype))


def expect_orthonormal(q):
    expect_close(adjoint(q) @ q, np.eye(q.shape[-1]))


def factors(device, name, a, **options):
    """Our factors, which have the dtypes and shapes of NumPy's."""
    got = run(device, getattr(tw.linalg, name), a, **options)
    want = getattr(np.linalg, name)(a, **options)
    assert got._fields == want._fields
    assert [(x.dtype, x.shape) for x in got] == [(x.dtype, x.shape) for x in want]
    return [x.numpy() for x in got]


@pytest.mark.covers("MatrixInverse", "MatrixDeterminant", "LogMatrixDeterminant")
@each(INEXACT)
@given(data=st.data())
def test_inverse_and_determinant(device, dtype, data):
    a = regular(data, dtype)
    for name in ("inv", "det", "slogdet"):
        agree(device, name, a)


@pytest.mark.covers("MatrixSolve")
@each(INEXACT)
@given(data=st.data())
def test_solve(device, dtype, data):
    left, right = data.draw(broadcastable_shapes())
    a = regular(data, dtype, left)
    for shape in ((a.shape[-1],), (*right, a.shape[-1], data.draw(SIZES))):
        agree(device, "solve", a, data.draw(arrays(dtype, shape, low=-1, high=1)))


@pytest.mark.covers("MatrixTriangularSolve")
@each(NATIVE)
@given(data=st.data(), lower=st.booleans(), flip=st.booleans())
def test_triangular_solve(device, dtype, data, lower, flip):
    a = regular(data, dtype)[..., ::-1]
    b = data.draw(arrays(dtype, (a.shape[-1], 2), low=-1, high=1))
    triangle = np.tril(a) if lower else np.triu(a)
    got = run(device, tw.raw_op, "MatrixTriangularSolve", a, b, lower=lower, adjoint=flip)
    want = np.linalg.solve(adjoint(triangle) if flip else triangle, b)
    assert_matches(got, want, device, **tolerance(dtype))


@pytest.mark.covers("Cholesky")
@each(NATIVE)
@given(data=st.data())
def test_cholesky_reads_one_triangle(device, dtype, data):
    a = regular(data, dtype)
    agree(device, "cholesky", np.tril(a @ adjoint(a)))
    agree(device, "cholesky", np.triu(a @ adjoint(a)), upper=True)


@pytest.mark.covers("Qr")
@each(NATIVE)
@given(data=st.data(), mode=st.sampled_from(["reduced", "complete"]))
def test_qr(device, dtype, data, mode):
    a = rectangles(data, dtype)
    q, r = factors(device, "qr", a, mode=mode)
    expect_orthonormal(q)
    expect_close(q @ np.triu(r), a)
    assert not np.tril(r, -1).any()


@pytest.mark.covers("Svd")
@each(NATIVE)
@given(data=st.data(), full=st.booleans())
def test_svd(device, dtype, data, full):
    a = rectangles(data, dtype)
    u, s, vh = factors(device, "svd", a, full_matrices=full)
    expect_orthonormal(u)
    expect_orthonormal(adjoint(vh))
    expect_close(u[..., : s.shape[-1]] * s[..., None, :] @ vh[..., : s.shape[-1], :], a)
    agree(device, "svdvals", a)


def tall(dtype, condition, shape=(9000, 7)):
    """A matrix whose singular values fall evenly on a logarithmic scale."""
    rng = np.random.default_rng(0)
    left, right = rng.normal(size=(2, *shape)), rng.normal(size=(shape[1],) * 2)
    left = left[0] + 1j * left[1] if dtype in COMPLEX else left[0]
    values = np.geomspace(1, 1 / condition, shape[1])
    return (np.linalg.qr(left).Q * values @ np.linalg.qr(right).Q).astype(dtype)


@pytest.mark.covers("TwCompressRows", "TwExpandRows")
@each(NATIVE)
@pytest.mark.parametrize("condition", [1.5, 30, 1e3, 1e7, 1e12, 1e30])
def test_tall_matrices_keep_their_accuracy_and_signs(dtype, condition):
    a, eps = tall(dtype, condition), np.finfo(dtype).eps
    q, r = (x.numpy() for x in tw.linalg.qr(a))
    u, s, vh = (x.numpy() for x in tw.linalg.svd(a, full_matrices=False))
    for basis, product in ((q, q @ r), (u, u * s @ vh)):
        wide = basis.astype(complex)
        assert np.abs(adjoint(wide) @ wide - np.eye(7)).max() < 40 * eps
        assert np.linalg.norm(product - a) < 40 * eps
    assert np.abs(tw.linalg.svdvals(a).numpy() - np.linalg.svdvals(a)).max() < 40 * eps
    if condition * eps < 1e-3:
        assert np.abs(q - np.linalg.qr(a).Q).max() < 40 * eps * condition


@pytest.mark.parametrize("scale", [1, 1e-170, 1e170])
def test_tall_matrices_with_odd_columns(scale):
    a = tall(np.float64, 2) * scale
    a[:, 2] = 0
    for odd in (a, np.triu(a), np.where(np.arange(7) == 4, np.nan, a)):
        (q, r), want = tw.linalg.qr(odd), np.linalg.qr(odd)
        np.testing.assert_allclose(q.numpy(), want.Q, atol=1e-13)
        np.testing.assert_allclose(r.numpy() / scale, want.R / scale, atol=1e-13)
    a[-1, -1] = np.inf
    with pytest.raises(np.linalg.LinAlgError, match="NaN or infinity"):
        tw.linalg.svdvals(a)


@pytest.mark.covers("SelfAdjointEigV2")
@each(NATIVE)
@given(data=st.data())
def test_eigh(device, dtype, data):
    a = regular(data, dtype)
    a = a + adjoint(a)
    values, vectors = factors(device, "eigh", np.tril(a))
    expect_orthonormal(vectors)
    expect_close(a @ vectors, vectors * values[..., None, :])
    agree(device, "eigvalsh", np.tril(a))


@pytest.mark.covers("Eig")
@each(NATIVE)
@given(data=st.data())
def test_eig(device, dtype, data):
    a = regular(data, dtype)
    values, vectors = (x.numpy() for x in run(device, tw.linalg.eig, a))
    assert values.dtype == vectors.dtype == np.result_type(dtype, np.complex64)
    expect_close(a @ vectors, vectors * values[..., None, :])
    expect_close(np.linalg.norm(vectors, axis=-2), 1)
    expect_close(values.prod(-1), np.linalg.det(a))
    expect_close(run(device, tw.linalg.eigvals, a).numpy().prod(-1), np.linalg.det(a))


@each(NATIVE)
def test_rank_and_pseudo_inverse(device, dtype):
    u, _, vh = np.linalg.svd(sample(dtype, (2, 5, 4)), full_matrices=False)
    a = u * np.array([2, 1, 0.25, 0], u.real.dtype) @ vh
    for rtol in (1e-4, 0.2, np.array([0.2, 0.7], "float32")):
        agree(device, "pinv", a, rtol=rtol)
        agree(device, "matrix_rank", a, rtol=rtol)
    agree(device, "pinv", a.mT, rtol=None)
    agree(device, "pinv", a[:, :0], rtol=None)
    agree(device, "matrix_rank", a)
    assert run(device, tw.linalg.matrix_rank, np.zeros((2, 0, 3), dtype)).tolist() == [0, 0]


@each(INEXACT)
@given(data=st.data(), keepdims=st.booleans())
def test_norms(device, dtype, data, keepdims):
    a = data.draw(arrays(dtype, shapes(2, min_side=1), low=-1, high=1))
    for order in ("fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf):
        agree(device, "matrix_norm", a, ord=order, keepdims=keepdims)
    axis = data.draw(st.sampled_from([None, -1, 0, (0, -1)]))
    for order in (2, 1, 0, -1, 3.5, np.inf, -np.inf):
        agree(device, "vector_norm", a, ord=order, axis=axis, keepdims=keepdims)


@pytest.mark.covers("EuclideanNorm")
@each([np.dtype(name) for name in ("float32", "float64", "complex64")])
def test_norms_neither_overflow_nor_underflow(device, dtype):
    limits = np.finfo(dtype)
    scales = np.array([[limits.max / 8], [1], [limits.tiny * 8], [0], [np.inf]], limits.dtype)
    x = tw.asarray(scales * np.array([3, 4], limits.dtype), dtype=dtype, device=device)
    assert_matches(tw.linalg.vector_norm(x, axis=1), scales[:, 0] * 5)
    assert_matches(tw.linalg.vector_norm(x, axis=1, ord=3), scales[:, 0] * 91 ** (1 / 3))
    assert_matches(np.linalg.norm(x[:1]), scales[0, 0] * 5)


def test_the_threshold_of_a_rank_counts_rows_that_a_trace_does_not_know():
    a = np.eye(1000, 2) * [1, 1e-14]
    assert tw.function(lambda x: tw.linalg.matrix_rank(x[x[:, 0] >= 0]))(a).item() == 1


def test_norms_of_nothing_are_zero(device):
    for order in (1, 2, np.inf):
        assert run(device, tw.linalg.vector_norm, np.ones(0), ord=order).item() == 0
        assert run(device, tw.linalg.matrix_norm, np.ones((0, 0)), ord=order).item() == 0


@each(NUMERIC)
@given(data=st.data(), offset=st.integers(-7, 7))
def test_products_and_diagonals(device, dtype, data, offset):
    def whole(shape):
        return data.draw(arrays(np.dtype("int8"), shape, low=0, high=3)).astype(dtype)

    def exact(name, *args, **options):
        ours, theirs = getattr(tw.linalg, name), widened(getattr(np.linalg, name))
        check(device, ours, theirs, *args, ulps=0, **options)

    a = whole(shapes(2))
    exact("diagonal", a, offset=offset)
    exact("trace", a, offset=offset)
    exact("outer", whole(shapes(1, 1)), whole(shapes(1, 1)))
    exact("cross", whole((2, 3, 1)), whole((3, 4)), axis=-2)
    exact("matrix_power", whole((2, 2, 2)), abs(offset) % 4)


@pytest.mark.parametrize("n", [-5, -1, 6, 11])
def test_matrix_power(device, n):
    agree(device, "matrix_power", sample("float64", (2, 3, 3)) / 200 + np.eye(3), n)


def test_integers_are_factorised_as_float64(device):
    check(device, tw.linalg.inv, np.linalg.inv, np.array([[2, 1], [1, 1]], "int8"))


def test_singular_matrices(device):
    a = np.stack([np.eye(2), np.ones((2, 2))])
    check(device, tw.linalg.slogdet, np.linalg.slogdet, a)
    for function, cause in [
        (tw.linalg.inv, "singular"),
        (lambda a: tw.linalg.solve(a, a), "singular"),
        (tw.linalg.cholesky, "not positive definite"),
    ]:
        with pytest.raises(tw.errors.InvalidArgumentError, match=rf"index \(1,\) is {cause}"):
            run(device, function, a).wait()


@pytest.mark.parametrize("name", ["svdvals", "eigvals", "eigvalsh", "cholesky"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_non_finite_input_fails_quietly(device, capfd, name, value):
    with pytest.raises(tw.errors.InvalidArgumentError, match="NaN or infinity"):
        run(device, getattr(tw.linalg, name), np.full((30, 30), value)).wait()
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", ["inv", "det", "slogdet", "cholesky", "eig", "eigh"])
@pytest.mark.parametrize("shape", [(2, 3), (3,), ()])
def test_wrong_shapes_raise_at_the_call(device, name, shape):
    with pytest.raises(tw.errors.InvalidArgumentError, match=r"needs .*matri"):
        run(device, getattr(tw.linalg, name), np.ones(shape))
