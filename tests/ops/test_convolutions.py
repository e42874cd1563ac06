"""Convolutions, pools and batch norm against NumPy, and their errors."""

import numpy as np
import pytest
from harness import FLOATS, check, each, put, widened
from numpy.lib.stride_tricks import sliding_window_view

import tensorwire as tw
from tensorwire.errors import DTypeError, InvalidArgumentError

nn = tw.nn


@pytest.fixture(autouse=True)
def _refused_by_stock(request):
    if "device" in request.fixturenames and request.node.callspec.params["device"] == "stock":
        request.applymarker(pytest.mark.xfail(raises=NotImplementedError))


def whole(*shape, dtype="float64"):
    """Small integers, whose sums are exact."""
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(dtype)


def windows(x, window, stride, padding, dilation=1, fill=0):
    """Axes `(batch, channels, *places, *window)`."""
    rank = len(window)
    x = np.pad(x, [(0, 0)] * 2 + [(padding, padding)] * rank, constant_values=fill)
    spans = [(n - 1) * dilation + 1 for n in window]
    steps = [slice(None, None, stride)] * rank + [slice(None, None, dilation)] * rank
    return sliding_window_view(x, spans, range(2, 2 + rank))[:, :, *steps]


def per_channel(vector, x):
    return vector.reshape(-1, *[1] * (x.ndim - 2))


def conv(x, w, bias=None, stride=1, padding=0, dilation=1, groups=1):
    seen, taps = windows(x, w.shape[2:], stride, padding, dilation), "xyz"[: w.ndim - 2]
    pairs = zip(np.split(seen, groups, 1), np.split(w, groups), strict=True)
    y = np.concatenate([np.einsum(f"nc...{taps},oc{taps}->no...", *pair) for pair in pairs], 1)
    return y if bias is None else y + per_channel(bias, y)


def conv_transpose(x, w, bias, stride, padding, output_padding):
    (n,), (taps,) = x.shape[2:], w.shape[2:]
    y = np.zeros((len(x), w.shape[1], (n - 1) * stride + taps + output_padding), x.dtype)
    for tap in range(taps):
        y[..., tap::stride][..., :n] += np.einsum("nci,co->noi", x, w[..., tap])
    return y[..., padding : y.shape[-1] - padding] + per_channel(bias, y)


@pytest.mark.covers("TwConv")
@each(FLOATS)
def test_conv(device, dtype):
    for x, w, options in [
        ((2, 3, 9), (4, 3, 2), {"stride": 2, "padding": 3}),
        ((3, 4, 7, 6), (6, 2, 3, 2), {"padding": 1, "dilation": 2, "groups": 2}),
        ((1, 8, 5, 5), (8, 1, 3, 3), {"padding": 1, "groups": 8}),
        ((2, 2, 4, 3, 5), (3, 2, 2, 3, 1), {}),
        ((0, 2, 4), (3, 2, 2), {}),
    ]:
        args = whole(*x, dtype=dtype), whole(*w, dtype=dtype), whole(w[0], dtype=dtype)
        check(device, nn.conv, widened(conv), *args, **options)


@pytest.mark.covers("TwConvTranspose")
@each(FLOATS)
def test_conv_transpose(device, dtype):
    args = whole(2, 3, 5, dtype=dtype), whole(3, 4, 3, dtype=dtype), whole(4, dtype=dtype)
    for stride, padding, extra in (1, 0, 0), (2, 1, 1), (4, 0, 3):
        check(device, nn.conv_transpose, widened(conv_transpose), *args, stride, padding, extra)


@pytest.mark.covers("TwConvWeightGrad")
@each(FLOATS)
def test_gradient_of_a_weight(device, dtype):
    def ours(w, x, g):
        return tw.grad(lambda w: tw.sum(nn.conv(x, w, stride=2, padding=1) * g))(w)

    def theirs(w, x, g):
        return np.einsum("ncijxy,noij->ocxy", windows(x, w.shape[2:], 2, 1), g)

    args = [whole(*shape, dtype=dtype) for shape in [(4, 3, 3, 3), (2, 3, 6, 5), (2, 4, 3, 3)]]
    check(device, ours, widened(theirs), *args)


def test_same_padding_and_no_batch():
    x, w = whole(2, 7), whole(3, 2, 4)
    want = conv(np.pad(x, [(0, 0), (4, 5)])[None], w, dilation=3)[0]
    np.testing.assert_array_equal(nn.conv(x, w, padding="same", dilation=3), want, strict=True)
    assert nn.conv(x.astype(int), w.astype(int), padding="valid").dtype == tw.float64


@pytest.mark.covers("TwMaxPool")
@each(FLOATS)
def test_pools(device, dtype):
    x = whole(2, 5, 7, 6, dtype=dtype)

    def maxima(x, *options):
        return windows(x, (3, 3), *options[1:], fill=-np.inf).max((-2, -1))

    def means(x, count_include_pad):
        seen = windows(x, (2, 2), 2, 1, fill=0 if count_include_pad else np.nan)
        return np.nanmean(seen, (-2, -1))

    check(device, nn.max_pool, widened(maxima), x, 3, 2, 1, 2)
    for counted in True, False:
        ours = lambda x, counted: nn.avg_pool(x, 2, padding=1, count_include_pad=counted)  # noqa: E731
        check(device, ours, widened(means), x, counted)


@pytest.mark.covers("TwMaxPoolIndices", "TwMaxPoolGrad")
def test_the_first_maximum_wins_and_a_last_window_may_overhang(device):
    x = put(np.array([[[1.0, 1, -np.inf, -np.inf, 2, np.nan, 5]]]), device)
    y, indices = nn.max_pool(x, 2, ceil_mode=True, return_indices=True)
    np.testing.assert_array_equal(y, [[[1, -np.inf, np.nan, 5]]])
    assert indices.tolist() == [[[0, 2, 5, 6]]]
    gradient = tw.grad(lambda x: tw.sum(nn.max_pool(x, 2, ceil_mode=True)))(x)
    assert gradient.tolist() == [[[1, 0, 1, 0, 0, 1, 1]]]
    ramp = put(np.arange(5.0)[None], device)
    assert nn.avg_pool(ramp, [2], ceil_mode=True).tolist() == [[0.5, 2.5, 4]]
    assert nn.avg_pool(ramp, [2], divisor_override=1).tolist() == [[1, 5]]


def batch_norm(x, mean, variance, weight, bias, training):
    if training:
        axes = (0, *range(2, x.ndim))
        mean, variance = x.mean(axes), x.var(axes)
    mean, variance, weight, bias = (per_channel(v, x) for v in (mean, variance, weight, bias))
    return (x - mean) / np.sqrt(variance + 1e-5) * weight + bias


@pytest.mark.covers("TwScaleChannels", "TwChannelMoments")
@each(FLOATS)
@pytest.mark.parametrize("training", [False, True])
def test_batch_norm(device, dtype, training):
    mean, variance, weight, bias = whole(4, 3, dtype=dtype)
    running = (None, None) if training else (mean, abs(variance) + 1)
    for shape in (6, 3), (4, 3, 5, 7):
        args = whole(*shape, dtype=dtype), *running, weight, bias, training
        check(device, nn.batch_norm, widened(batch_norm), *args, ulps=16, atol=1e-6)


@pytest.mark.covers("TwChannelSums")
@pytest.mark.parametrize(
    ("holder", "traced"), [(tw.asarray, False), (tw.Variable, False), (tw.Variable, True)]
)
def test_training_moves_the_running_statistics_once(device, holder, traced):
    x, g = whole(4, 3, 5), whole(4, 3, 5)[::-1] + 1
    mean, variance = holder(np.zeros(3), device=device), holder(np.ones(3), device=device)

    def loss(weight, x, mean, variance):
        return tw.sum(nn.batch_norm(x, mean, variance, weight, training=True, momentum=0.25) * g)

    pull = tw.function(tw.grad(loss)) if traced else tw.grad(loss)
    gradient = pull(*put((np.ones(3), x), device), mean, variance)
    normal = batch_norm(x, None, None, np.ones(3), np.zeros(3), True)
    np.testing.assert_allclose(gradient, (normal * g).sum((0, 2)))
    np.testing.assert_allclose(mean, x.mean((0, 2)) / 4)
    np.testing.assert_allclose(variance, 0.75 + x.var((0, 2), ddof=1) / 4)


def block(x, w, bias, mean, variance):
    y = nn.batch_norm(nn.conv(x, w, bias, padding=1), mean, variance, mean, bias)
    return nn.relu(x + y)


BLOCK = whole(2, 4, 5, 5), whole(4, 4, 3, 3), whole(4), whole(1, 4)[0], np.arange(1.0, 5)


def test_a_trace_does_a_block_in_one_op():
    traced = tw.function(block)
    np.testing.assert_allclose(traced(*BLOCK), block(*BLOCK))
    plan = str(traced.explain(*BLOCK).parts[0])
    assert "TwConv" in plan
    assert "Relu" not in plan
    assert "TwScaleChannels" not in plan


def test_a_trace_keeps_what_others_use_or_what_broadcasts():
    def f(x, w):
        y = nn.conv(x, w, padding=1)
        z = nn.relu(nn.conv(x, w + 1, padding=1)) + x
        return y, nn.relu(y), z + z, nn.conv(x, w, padding=2, dilation=2) + x[:1]

    for got, want in zip(tw.function(f)(*BLOCK[:2]), f(*map(tw.asarray, BLOCK[:2])), strict=True):
        np.testing.assert_array_equal(got, want)


def test_sizes_that_a_trace_does_not_know():
    def loss(x, w):
        y = nn.batch_norm(nn.conv(x, w, stride=2), None, None, training=True)
        return tw.sum(nn.conv_transpose(nn.max_pool(y, 2), w) ** 2)

    def gradients(x, w):
        kept = x[x[:, 0, 0] < 9][:, :, x[0, 0] < 9]
        return tw.grad(loss, (0, 1))(kept, w)

    args = tw.asarray(whole(3, 2, 11)), tw.asarray(whole(4, 2, 3))
    for got, want in zip(tw.function(gradients)(*args), gradients(*args), strict=True):
        np.testing.assert_allclose(got, want, atol=1e-9)


X, W, V = np.ones((2, 4, 5, 5)), np.ones((6, 4, 3, 3)), np.ones(4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.conv(X, W[:, :3]), "4 channels does not fit"),
        (lambda: nn.conv(X, W[:, :1], groups=4), "divided into 4 groups"),
        (lambda: nn.conv(X, W, groups=0), "groups must be from 1"),
        (lambda: nn.conv(X, W, V), r"bias must have shape \(6,\)"),
        (lambda: nn.conv(X, W, dilation=3), "spans 7 elements"),
        (lambda: nn.conv(X, W[..., :0]), "a window must have"),
        (lambda: nn.conv(X, W, stride=0), "stride must be at least 1"),
        (lambda: nn.conv(X, W, stride=2**40), "strides must be from"),
        (lambda: nn.conv(X, W, padding=(1, 1, 1)), "one number or 2"),
        (lambda: nn.conv(X, W, padding="full"), "'same' or 'valid'"),
        (lambda: nn.conv(X, W, stride=2, padding="same"), "stride of 1"),
        (lambda: nn.conv(X[0, 0], W), "needs an input of shape"),
        (lambda: nn.conv(X, W[0, 0]), "1 to 3 axes"),
        (lambda: nn.conv_transpose(X, W), "does not fit a weight"),
        (lambda: nn.conv_transpose(X, W[:4], output_padding=1), "output_padding must be less"),
        (lambda: nn.conv_transpose(X, W[:4], padding=4), "leaves nothing"),
        (lambda: nn.max_pool(X, 6), "spans 6 elements"),
        (lambda: nn.max_pool(X, 3, padding=2), "at most half"),
        (lambda: nn.avg_pool(X, 2, divisor_override=0), "must not be 0"),
        (lambda: nn.batch_norm(X, None, None), "needs both"),
        (lambda: nn.batch_norm(X, V, V[:3]), "running_var must have shape"),
        (lambda: nn.batch_norm(V, V, V), "batch, channels"),
        (lambda: nn.batch_norm(V[None], None, None, training=True), "more than one value"),
        (lambda: tw.raw_op("TwScaleChannels", X, V, steps=["relu", "scale"]), "in that order"),
        (lambda: tw.raw_op("TwScaleChannels", X, steps=["scale"]), "an operand for each"),
        (lambda: tw.raw_op("TwConv", X, W), "strides must have an entry"),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises(InvalidArgumentError, match=message):
        call()


def test_complex_numbers_and_statistics_that_cannot_be_written_are_refused():
    with pytest.raises(DTypeError, match="real numbers"):
        nn.conv(X * 1j, W)
    with pytest.raises(DTypeError, match="writes to running_mean"):
        nn.batch_norm(X, V, V, training=True)
