"""The ops that finish a row, or a block of attention, in one pass, against NumPy in float64."""

import numpy as np
import pytest
from harness import FLOATS, each, put
from scipy import special

import tensorwire as tw

BOUNDS = {"float64": 1e-11, "float32": 3e-5, "float16": 4e-3, "bfloat16": 4e-2}


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape)


def compare(device, dtype, ours, reference, *args):
    """Checks the result, and each gradient along a direction, by a complex step."""
    narrow = [x.astype(dtype) for x in args]
    exact, tensors = [x.astype(float) for x in narrow], [put(x, device) for x in narrow]
    want, got, bound = reference(*exact), ours(*tensors), BOUNDS[np.dtype(dtype).name]
    assert got.dtype == dtype
    np.testing.assert_allclose(got.numpy().astype(float), want, bound, bound, strict=True)
    seed = normal(*want.shape, seed=8).astype(dtype)
    gradients = tw.grad(lambda *xs: tw.sum(ours(*xs) * seed), range(len(args)))(*tensors)
    for i, gradient in enumerate(gradients):
        assert (gradient.dtype, gradient.shape) == (dtype, args[i].shape)
        direction = normal(*args[i].shape, seed=9)
        moved = reference(*exact[:i], exact[i] + 1e-30j * direction, *exact[i + 1 :])
        terms = gradient.numpy().astype(float) * direction
        slope = np.sum(moved.imag * seed.astype(float)) * 1e30
        assert abs(terms.sum() - slope) <= bound * (np.linalg.norm(terms) + 1)


def softmax(x, mask=True):
    weights = np.exp(x) * mask
    total = weights.sum(-1, keepdims=True)
    return weights / np.where(total == 0, 1, total)


def attention(q, k, v, mask=True, added=0):
    k, v = (np.repeat(x, q.shape[-3] // x.shape[-3], -3) for x in (k, v))
    return softmax(q @ k.swapaxes(-1, -2) / q.shape[-1] ** 0.5 + added, mask) @ v


@pytest.mark.covers(*[f"Tw{f}{g}" for f in ("Silu", "Gelu", "GeluTanh") for g in ("", "Grad")])
@each(FLOATS)
def test_gates(device, dtype):
    def tanh_form(x):
        return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))

    for ours, reference in [
        (tw.nn.silu, lambda x: x / (1 + np.exp(-x))),
        (tw.nn.gelu, lambda x: x * (1 + special.erf(x / np.sqrt(2))) / 2),
        (lambda x: tw.nn.gelu(x, True), tanh_form),
        (tw.nn.softplus, lambda x: np.log(1 + np.exp(x))),
    ]:
        compare(device, dtype, ours, reference, normal(7, 301) * 3)


@pytest.mark.covers("TwMaskedSoftmax", "TwSoftmaxGrad")
@each(FLOATS)
@pytest.mark.parametrize("shape", [(37,), (3, 1, 37), (5, 1), (), (2, 3, 5, 37)])
def test_masked_softmax(device, dtype, shape):
    mask, x = normal(*shape) > -0.5, normal(3, 5, 37)
    compare(device, dtype, lambda x: tw.nn.softmax(x, where=mask), lambda x: softmax(x, mask), x)
    compare(
        device,
        dtype,
        lambda x: tw.where(mask, tw.nn.log_softmax(x, where=mask), 0),
        lambda x: np.log(np.where(mask, softmax(x, mask), 1)),
        x,
    )


def test_what_a_mask_drops_reaches_no_result_or_gradient(device):
    mask, x = np.array([True, True, False]), put(np.array([0, 0, np.nan]), device)
    seed = np.array([1, 0, np.inf])
    gradient = tw.grad(lambda x: tw.sum(tw.nn.softmax(x, where=mask) * seed))(x)
    assert gradient.tolist() == [0.25, -0.25, 0]
    np.testing.assert_equal(tw.nn.softmax(x, where=mask[::-1]).numpy(), [0, np.nan, np.nan])
    assert tw.nn.softmax(x[:1], where=mask).tolist() == [0.5, 0.5, 0]


@pytest.mark.covers("TwNorm", "TwNormGrad", "TwNormWeightGrad")
@each(FLOATS)
@pytest.mark.parametrize("shape", [(37,), (5, 37)])
def test_norms(device, dtype, shape):
    axes = tuple(range(-len(shape), 0))

    def rms(x, weight=1):
        return x / np.sqrt((x * x).mean(axes, keepdims=True) + 0.01) * weight

    def layer(x, weight=1, bias=0):
        return rms(x - x.mean(axes, keepdims=True), weight) + bias

    args = normal(180, 5, 37) + 2, normal(*shape), normal(*shape, seed=1)
    for ours, reference, count in [
        (tw.nn.layer_norm, layer, 1),
        (tw.nn.layer_norm, layer, 3),
        (tw.nn.rms_norm, rms, 2),
    ]:
        compare(
            device, dtype, lambda x, *w, f=ours: f(x, shape, *w, eps=0.01), reference, *args[:count]
        )


def test_a_norm_keeps_its_digits_far_from_zero_and_takes_wider_weights(device):
    x = put(np.float32([[1e6, 1e6 + 2]] * 3), device)
    assert tw.nn.layer_norm(x, 2, eps=0).tolist() == [[-1, 1]] * 3
    half, weight = put(np.float16([[1, 3]]), device), put(np.array([2.0, 4]), device)
    got = tw.nn.layer_norm(half, 2, weight, eps=0)
    assert (got.dtype, got.tolist()) == (tw.float16, [[-2, 4]])
    gradient = tw.grad(lambda w: tw.sum(tw.nn.layer_norm(half[:0], 2, w)))(weight)
    assert (gradient.dtype, gradient.tolist()) == (tw.float64, [0, 0])


@pytest.mark.covers("TwAttention", "TwAttentionGrad")
@pytest.mark.parametrize(
    ("dtype", "heads", "shared", "queries", "keys"),
    [
        *[(dtype, 6, 2, 1, 300) for dtype in FLOATS],
        *[(dtype, 3, 1, 140, 20) for dtype in ("float32", "bfloat16")],
        *[(dtype, 2, 2, 30, 270) for dtype in ("float32", "float64")],
    ],
)
def test_attention(device, dtype, heads, shared, queries, keys):
    args = normal(2, heads, queries, 16), normal(2, shared, keys, 16), normal(1, shared, keys, 5)
    mask = normal(2, 1, queries, keys) > 0
    mask[0, 0, 0] = False
    for causal, seen in (False, mask), (True, mask & np.tri(queries, keys, dtype=bool)):
        compare(
            device,
            dtype,
            lambda *xs, causal=causal: tw.nn.attention(*xs, mask, causal=causal),
            lambda *xs, seen=seen: attention(*xs, seen),
            *args,
        )
    added = normal(heads, 1, keys)
    compare(
        device, dtype, tw.nn.attention, lambda *xs: attention(*xs[:3], True, xs[3]), *args, added
    )


def test_attention_whose_row_is_masked_by_the_least_float(device):
    q, v = put(np.ones((1, 4), np.float32), device), put(np.eye(4, dtype=np.float32), device)
    mask = np.full(4, np.finfo(np.float32).min)
    gradient = tw.grad(lambda v: tw.sum(tw.nn.attention(q, np.float32(np.eye(4)), v, mask)))(v)
    np.testing.assert_allclose(gradient.numpy(), np.full((4, 4), 0.25))


def test_attention_drops_weights_independently_and_by_its_key(device):
    q, k, v = put(np.zeros((1, 4, 50, 1)), device), np.zeros((3, 2, 300, 1)), np.eye(300)

    def kept(key, rate=0.25):
        return tw.nn.attention(q, k, v, dropout=rate, key=key).numpy() * 225

    mask = kept(1).round(9)
    assert set(mask.flat) == {0, 1}
    assert abs(mask.mean() - 0.75) < 0.005
    for other in [kept(2), *(np.roll(mask, 1, axis) for axis in range(4))]:
        assert abs((mask * other).mean() - 0.75**2) < 0.01
    np.testing.assert_array_equal(kept(1).round(9), mask)
    assert not kept(1, 1).any()


def test_attention_and_its_gradient_fit_where_the_scores_would_not():
    with tw.LocalCluster(workers=1, memory_limit="32MB") as cluster:
        x = tw.asarray(normal(5000, 8).astype(np.float32), device=cluster.devices[0])  # 100 MB
        gradient = tw.grad(lambda v: tw.sum(tw.nn.attention(x, x, v, causal=True)))(x)
        np.testing.assert_allclose(gradient.numpy().sum(0), 5000, rtol=1e-4)


@each(("float32",))
def test_sizes_that_a_trace_does_not_know(device, dtype):
    def block(x):
        y = tw.nn.layer_norm(x[x[:, 0, 0] > 0], (4, 6)).transpose(1, 0, 2)
        return tw.sum(tw.nn.attention(y, y[:2], y[2:], causal=True, dropout=0.5, key=3) ** 2)

    x = normal(9, 4, 6).astype(dtype)
    got = tw.function(tw.grad(block))(put(x, device))
    np.testing.assert_allclose(got.numpy(), tw.grad(block)(x).numpy(), 1e-4, 1e-4)


@pytest.mark.covers("TwArgLeast")
@each(("float32", "float64", "float16", "int8"))
@pytest.mark.parametrize("k", [1, 7, 150])
def test_top_k_of_long_rows(device, dtype, k):
    x = (normal(3, 2500) * 20).round().astype(dtype)
    x[1].sort()
    ranks = -x.astype(float)
    if x.dtype.kind == "f":
        x[2, [5, 2000]], ranks[2, [5, 2000]] = np.nan, -np.inf
    values, indices = tw.top_k(put(x, device), k)
    want = np.argsort(ranks, kind="stable")[:, :k]
    np.testing.assert_array_equal(indices.numpy(), want)
    np.testing.assert_array_equal(values.numpy(), np.take_along_axis(x, want, 1))
    _, indices = tw.top_k(put(x, device), k, largest=False)
    np.testing.assert_array_equal(indices.numpy(), np.argsort(x, kind="stable")[:, :k])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: tw.nn.attention(x, x[..., :2], x), "must have the shapes"),
        (lambda x: tw.nn.attention(x, x, x[:, :2]), "must have the shapes"),
        (lambda x: tw.nn.attention(x, x[:4], x[:4]), "6 heads of queries do not fit 4"),
        (lambda x: tw.nn.attention(x, x, x, x > 0), "mask of shape"),
        (lambda x: tw.nn.attention(x[0, 0], x, x), "two axes"),
        (lambda x: tw.nn.attention(x, x, x, dropout=2), "dropout must be"),
        (lambda x: tw.nn.layer_norm(x, 3), "normalized_shape"),
        (lambda x: tw.nn.rms_norm(x, 4, x[0]), "weight must have shape"),
        (lambda x: tw.nn.softmax(x, where=x[..., :2] > 0), "broadcast"),
        (lambda x: tw.raw_op("TwNorm", x, x[0, 0, :2], x[0, 0]), "does not fit"),
        (lambda x: tw.raw_op("TwNormGrad", x[0], x, x[0, 0]), "one shape"),
        (lambda x: tw.raw_op("TwAttentionGrad", x, x, x, True, 0, x, x, x), "input 6"),
    ],
)
def test_mistakes(device, call, message):
    with pytest.raises(tw.errors.InvalidArgumentError, match=message):
        call(put(np.ones((6, 3, 4)), device))


@each(FLOATS)
def test_gradient_of_an_embedding(device, dtype):
    tokens = np.array([[3, 0, 3], [-1, 3, 4]])
    compare(device, dtype, lambda table: table[tokens], lambda table: table[tokens], normal(5, 45))


@pytest.mark.parametrize("mapped", range(4))
def test_gradients_under_vmap(mapped):
    def loss(x, keys, weight, mask):
        y = tw.nn.gelu(tw.nn.layer_norm(x, 6, weight))
        mixed = tw.nn.attention(y, keys, keys, mask, causal=True)
        return tw.sum(tw.nn.softmax(mixed, where=mask) ** 2)

    stacks = normal(3, 4, 5, 6), normal(3, 2, 6, 6), normal(3, 6), normal(3, 5, 6) > -1
    gradient, axes = tw.grad(loss, (0, 1, 2)), tuple(0 if i == mapped else None for i in range(4))

    def args(item):
        return [x[item if i == mapped else 0] for i, x in enumerate(stacks)]

    batched = tw.vmap(gradient, axes)(*args(slice(None)))
    for item in range(3):
        for got, want in zip(batched, gradient(*args(item)), strict=True):
            np.testing.assert_allclose(got[item].numpy(), want.numpy(), 1e-10, 1e-12)
