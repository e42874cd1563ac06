"""Matrix products, and the functions that are lowered to them."""

import os

import numpy as np
import pytest
from harness import (
    ALL,
    COMPLEX,
    FLOATS,
    HALVES,
    NUMERIC,
    arrays,
    assert_matches,
    broadcastable_shapes,
    check,
    each,
    put,
    run,
    sample,
    shapes,
    widened,
)
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import tensorwire as tw

SIZES = st.sampled_from([3, 7, 2, 1, 0, 20])


def whole(data, dtype, shape):
    """Small whole numbers, whose sums of products are exact in any order."""
    a = data.draw(arrays(dtype, shape, low=-4, high=4))
    return np.asarray(a.round() if dtype in FLOATS + COMPLEX else a, dtype)


@pytest.mark.covers("MatMul", "BatchMatMulV2")
@each(ALL)
@given(data=st.data())
def test_matmul(device, dtype, data):
    m, k, n = data.draw(st.tuples(SIZES, SIZES, SIZES))
    left, right = data.draw(broadcastable_shapes())
    for first in ((k,), (m, k), (*left, m, k)):
        for second in ((k,), (k, n), (*right, k, n)):
            a, b = whole(data, dtype, first), whole(data, dtype, second)
            check(device, tw.matmul, widened(np.matmul), a, b, ulps=0)


@each(NUMERIC)
def test_products_that_are_split_between_threads(device, dtype):
    a, b = (sample("int8", shape, low=0, high=3).astype(dtype) for shape in [(301, 90), (90, 203)])
    check(device, tw.matmul, widened(np.matmul), a, b, ulps=0)


@each(HALVES)
def test_halves_accumulate_in_float32(device, dtype):
    ones = np.ones(8192, dtype)
    for product in (tw.matmul, tw.vecdot, lambda a, b: tw.einsum("i,i,i", a, b, b)):
        assert run(device, product, ones, ones).item() == 8192


@pytest.mark.covers("TwAffine")
@each(["float32", *HALVES])
def test_a_product_with_a_bias(device, dtype):
    def affine(x, w, b):
        return tw.raw_op("TwAffine", x, w, b, adj_y=True)

    for rows, k, n in [((1,), 64, 40), ((2, 35), 50, 70), ((3,), 2, 1), ((4,), 0, 3), ((0,), 2, 3)]:
        x, w, b = (
            sample("int8", shape, seed=i, low=-2, high=2).astype(dtype)
            for i, shape in enumerate([(*rows, k), (n, k), (n,)])
        )
        check(device, affine, widened(lambda x, w, b: x @ w.T + b), x, w, b, ulps=0)
    with pytest.raises(tw.errors.InvalidArgumentError, match="a bias for each column"):
        run(device, affine, x, w, b[1:])


def test_operands_are_promoted(device):
    check(device, tw.matmul, np.matmul, sample("int32", (2, 3)), sample("float32", 3), atol=1e-12)


@pytest.mark.covers("BatchMatMul")
@pytest.mark.parametrize("flip_a", [False, True])
@pytest.mark.parametrize("flip_b", [False, True])
def test_only_stacked_products_conjugate_what_they_flip(device, flip_a, flip_b):
    a, b = sample("complex128", (2, 9, 9)), sample("complex128", (2, 9, 9), seed=1)
    x, y = a.mT if flip_a else a, b.mT if flip_b else b
    plain = run(device, tw.raw_op, "MatMul", a[0], b[0], transpose_a=flip_a, transpose_b=flip_b)
    assert_matches(plain, x[0] @ y[0], atol=1e-11)
    stacked = run(device, tw.raw_op, "BatchMatMul", a, b, adj_x=flip_a, adj_y=flip_b)
    assert_matches(stacked, (x.conj() if flip_a else x) @ (y.conj() if flip_b else y), atol=1e-11)


ACTIVATIONS = {
    "": lambda x: x,
    "Relu": lambda x: np.maximum(x, 0),
    "Relu6": lambda x: np.clip(x, 0, 6),
    "Tanh": np.tanh,
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "LeakyRelu": lambda x: np.where(x > 0, x, x / 8),
    "Elu": lambda x: np.where(x > 0, x, np.expm1(x)),
}


@pytest.mark.covers("_FusedMatMul")
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_fused_product(device, activation):
    a, b, bias = (sample("float32", s, low=-3, high=3) for s in [(5, 7), (4, 7), (4,)])
    attrs = {"fused_ops": ["BiasAdd", *activation.split()], "leakyrelu_alpha": 0.125}
    got = run(device, tw.raw_op, "_FusedMatMul", a, b, bias, transpose_b=True, **attrs)
    assert_matches(got, ACTIVATIONS[activation](a @ b.T + bias), device, atol=1e-5)


@pytest.mark.covers("_MklFusedBatchMatMulV2", "_MklFusedMish", "_MklSwish")
def test_the_fusions_of_onednn():
    x, y = sample("float64", (2, 3, 4), low=-3, high=3), sample("float64", (3, 3), low=-3, high=3)
    attrs = {"adj_y": True, "fused_ops": ["Mul", "Add"]}
    got = tw.raw_op("_MklFusedBatchMatMulV2", x, x, np.array(0.5), y, **attrs)
    np.testing.assert_allclose(got, x @ x.mT * 0.5 + y)
    np.testing.assert_allclose(tw.raw_op("_MklSwish", x), x / (1 + np.exp(-x)))
    np.testing.assert_allclose(tw.raw_op("_MklFusedMish", x), x * np.tanh(np.logaddexp(0, x)))


def test_unknown_fusion_is_refused():
    a = np.ones((2, 2), "float32")
    with pytest.raises(tw.errors.UnimplementedError, match="FusedBatchNorm"):
        tw.raw_op("_FusedMatMul", a, a, a[0], fused_ops=["FusedBatchNorm"])


@given(data=st.data())
def test_matrix_transpose(device, data):
    check(device, tw.matrix_transpose, np.matrix_transpose, data.draw(arrays(ALL, shapes(2))))


@each(ALL)
@given(data=st.data())
def test_tensordot(device, dtype, data):
    summed, left, right = (data.draw(shapes(0, 2)) for _ in range(3))
    a, b = whole(data, dtype, left + summed), whole(data, dtype, summed + right)
    check(device, tw.tensordot, widened(np.tensordot), a, b, axes=len(summed), ulps=0)
    order_a, order_b = (data.draw(st.permutations(range(x.ndim))) for x in (a, b))
    axes = (
        [order_a.index(len(left) + i) for i in range(len(summed))],
        [order_b.index(i) - b.ndim for i in range(len(summed))],
    )
    a, b = a.transpose(order_a), b.transpose(order_b)
    check(device, tw.tensordot, widened(np.tensordot), a, b, axes=axes, ulps=0)


@each(ALL)
@given(data=st.data())
def test_vecdot(device, dtype, data):
    stacks, n = data.draw(broadcastable_shapes()), data.draw(SIZES)
    axis = -data.draw(st.integers(1, min(map(len, stacks)) + 1))
    a, b = (np.moveaxis(whole(data, dtype, (*stack, n)), -1, axis) for stack in stacks)
    check(device, tw.vecdot, widened(np.vecdot), a, b, axis=axis, ulps=0)


@pytest.mark.parametrize(
    ("function", "first", "second", "options"),
    [
        (tw.matmul, (2, 3), (4, 2), {}),
        (tw.matmul, (3,), (4,), {}),
        (tw.matmul, (), (4,), {}),
        (tw.matmul, (2, 3, 3), (4, 3, 3), {}),
        (tw.vecdot, (1,), (4,), {}),
        (tw.tensordot, (2, 3), (3, 2), {"axes": 2}),
        (tw.tensordot, (2, 3), (2, 3), {"axes": ([0], [0, 1])}),
    ],
)
def test_wrong_shapes_raise_at_the_call(device, function, first, second, options):
    with pytest.raises(tw.errors.InvalidArgumentError) as caught:
        run(device, function, np.ones(first), np.ones(second), **options)
    assert str(first) in str(caught.value)
    assert str(second) in str(caught.value)


def numpy_einsum(subscripts, *operands):
    return widened(np.einsum)(subscripts, *operands)


@each(ALL)
@given(data=st.data())
def test_einsum_of_drawn_subscripts(device, dtype, data):
    sizes = {label: data.draw(st.sampled_from([2, 3, 4, 1, 0])) for label in "ijkZ"}
    terms = data.draw(st.lists(st.text("ijkZ", max_size=3), min_size=1, max_size=4))
    stacks = data.draw(hnp.mutually_broadcastable_shapes(num_shapes=len(terms), max_dims=2))
    operands = [
        whole(data, dtype, (*stack, *map(sizes.get, term)))
        for term, stack in zip(terms, stacks.input_shapes, strict=True)
    ]
    inputs = ",".join("..." + term for term in terms)
    labels = data.draw(st.permutations(sorted(set("".join(terms)))))
    output = "".join(labels[: data.draw(st.integers(0, len(labels)))])
    for subscripts in (inputs, f"{inputs}->{output[:1]}...{output[1:]}"):
        check(device, tw.einsum, numpy_einsum, subscripts, *operands, ulps=0)


@pytest.mark.parametrize(
    ("subscripts", "sizes"),
    [
        ("ii", [(3, 3)]),
        ("iji->ji", [(3, 2, 3)]),
        ("iii->i", [(3, 3, 3)]),
        ("ba", [(2, 3)]),
        ("ji, jk -> ik", [(4, 2), (4, 3)]),
        ("ij,kj->ki", [(2, 4), (3, 4)]),
        ("bji,bkj->bik", [(5, 4, 2), (5, 3, 4)]),
        ("bqhd,bkhd->bhqk", [(2, 3, 4, 5), (2, 6, 4, 5)]),
        ("ij,jk", [(2, 1), (4, 3)]),
        ("bij,bjk->bik", [(1, 2, 4), (5, 4, 3)]),
        ("i...j,j...->...i", [(2, 5, 1, 3), (3, 4)]),
        ("i,j->ji", [(2,), (3,)]),
        (",i", [(), (3,)]),
        ("ab,bc,ca,b->", [(2, 3), (3, 4), (4, 2), (3,)]),
    ],
)
def test_einsum(device, subscripts, sizes):
    operands = [sample("complex128", shape, seed=i) for i, shape in enumerate(sizes)]
    check(device, tw.einsum, np.einsum, subscripts, *operands, atol=1e-8)


def test_einsum_sums_an_ellipsis_that_the_result_lacks(device):
    a = sample("int32", (2, 3, 4))
    assert_matches(run(device, tw.einsum, "...i->i", a), a.sum((0, 1), dtype="int32"), device)


def test_einsum_with_numbered_indices(device):
    a, b = sample("int64", (5, 2, 3)), sample("int64", (3, 4))
    check(device, tw.einsum, np.einsum, a, [..., 30, 1], b, [1, 2])
    check(device, tw.einsum, np.einsum, a, [0, 1, 2], b, [2, 3], [3, 0])


def test_einsum_avoids_huge_intermediates(device):
    n = 1 << 21  # from left to right, the first product would take 32 TiB
    column, row = np.ones((n, 1)), np.ones((1, n))
    assert run(device, tw.einsum, "ij,jk,kl->il", column, row, column)[0, 0].item() == n


@pytest.mark.parametrize("count", [3, 5, 8, 16])
def test_einsum_of_many_operands(count):
    rng, letters = np.random.default_rng(count), "abcdefg"
    terms = ["".join(rng.choice([*letters], rng.integers(4), replace=False)) for _ in range(count)]
    arrays = [rng.integers(1, 3, [2 + letters.index(c) % 2 for c in term]) for term in terms]
    subscripts = f"{','.join(terms)}->{terms[-1]}"
    want = np.einsum(subscripts, *arrays)
    np.testing.assert_array_equal(tw.einsum(subscripts, *map(tw.asarray, arrays)), want)


def test_einsum_gives_a_view_unless_it_sums(device):
    x = put(np.zeros(2), device)
    y = tw.einsum("i->i", x)
    y += 1
    z = tw.einsum("ji->i", x[None])
    z += 1
    assert (x.tolist(), z.tolist()) == ([1, 1], [2, 2])


@pytest.mark.parametrize(
    ("subscripts", "cause"),
    [
        ("ij", "1 operands, not 2"),
        ("i,jk", "rank 2"),
        ("ij,jk", "sizes of 'j'"),
        ("ii,jk", "sizes of 'i'"),
        ("ij,ij->k", "index 'k'"),
        ("ij,ij->ii", "index 'i'"),
        ("i1,ij", "not letters"),
        ("...i...,ij", "at most one"),
    ],
)
def test_einsum_explains_bad_subscripts(subscripts, cause):
    with pytest.raises(tw.errors.InvalidArgumentError, match=cause):
        tw.einsum(subscripts, np.ones((2, 3)), np.ones((2, 3)))


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_long_products_are_exact_and_leave_no_descriptor_open(dtype):
    a = np.random.default_rng(0).integers(-3, 4, (800, 900)).astype(dtype)
    x = tw.asarray(a)
    np.testing.assert_array_equal((x @ x.T).numpy(), a @ a.T)
    before = len(os.listdir("/proc/self/fd"))
    for product in [x.T @ x for _ in range(4)]:
        np.testing.assert_array_equal(product.numpy(), a.T @ a)
    assert len(os.listdir("/proc/self/fd")) <= before


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64, np.int16])
@pytest.mark.parametrize("shape", [(9001, 5), (8300, 19), (300, 70)])
def test_products_with_own_transpose(dtype, shape):
    x = np.random.default_rng(0).integers(-3, 4, shape).astype(dtype)
    for stored in (x, x.T.copy()):
        t = tw.asarray(stored, copy=True)
        product = t.T @ t if stored is x else t @ t.T
        np.testing.assert_array_equal(product.numpy(), x.T @ x)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(
    ("left", "right", "bias"),
    [(-130, 120, None), (120, -130, None), (-65, -65, None), (0, 0, -130)],
)
def test_subnormal_bfloat16s_are_not_taken_for_zero(left, right, bias, order):
    a, b = np.zeros((64, 66)), np.zeros((66, 50), order=order)
    a[-1, -1], b[-1, -1] = 2.0**left, 2.0**right
    c = np.full(50, 0 if bias is None else 2.0**bias)
    x, y, z = (tw.asarray(each.astype(tw.bfloat16)) for each in (a, b, c))
    for f in (affine := lambda x, y, z: x @ y + z), tw.function(affine):
        np.testing.assert_array_equal(f(x, y, z).numpy(), (a @ b + c).astype(tw.bfloat16))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", [(128, 900), (333, 200), (1001, 40)])
def test_threads_share_half_of_a_symmetric_product(dtype, shape):
    array = np.random.default_rng(0).integers(-9, 9, shape).astype(dtype)
    x, turned = tw.asarray(array, copy=True), tw.asarray(array.T.copy(), copy=True)
    for got in x @ x.T, turned.T @ turned:
        np.testing.assert_array_equal(got.numpy(), array @ array.T, strict=True)
    for got, want in (np.cov(turned.T), np.cov(array)), (np.cov(x[:1].T.T), np.cov(array[:1])):
        np.testing.assert_allclose(got.numpy(), want, atol=1e-11, strict=True)
