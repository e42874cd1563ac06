"""Convolutions, pooling and attention on an accelerator."""

import ml_dtypes
import numpy as np
import pytest

import tensorwire as tw
from tests.accelerators.lowering import case, check, count, dtypes, lowers, raw, sample
from tests.ops.harness import FLOATS, WIDE_FLOATS


def sliding(strides, dilations, before, after):
    return {"strides": strides, "dilations": dilations, "before": before, "after": after}


#: The image's shape, the weight's, the groups, and how the window slides.
CONVOLUTIONS = [
    ((2, 4, 9, 8), (6, 2, 3, 2), 2, sliding([2, 1], [1, 3], [1, 4], [0, -1])),
    ((2, 3, 11), (3, 1, 2), 3, sliding([3], [2], [0], [2])),
    ((1, 2, 3, 4, 3), (2, 2, 1, 2, 3), 1, sliding([1, 2, 1], [1, 1, 1], [0, 0, 1], [0, 0, 1])),
    ((2, 0, 4), (2, 0, 2), 1, sliding([1], [1], [0], [0])),
]


def tolerance(dtype, size):
    return size * float(ml_dtypes.finfo(dtype).eps)


@lowers("TwConv", "TwConvTranspose", "TwConvWeightGrad")
@pytest.mark.parametrize("dtype", dtypes("float64", WIDE_FLOATS), ids=str)
def test_convolutions(accelerated, dtype):
    def with_gradients(image, weight, groups, attrs):
        attrs = {"groups": groups, **attrs}
        y = tw.raw_op("TwConv", image, weight, **attrs)
        of_image = tw.raw_op("TwConvTranspose", y, weight, list(image.shape[2:]), **attrs)
        return y, of_image, tw.raw_op("TwConvWeightGrad", image, y, list(weight.shape[2:]), **attrs)

    def whole(shape):
        return sample("int8", shape, low=-3, high=3).astype(dtype)

    cases = [
        case(with_gradients, whole(image), whole(weight), groups, attrs, atol=tolerance(dtype, 1e3))
        for image, weight, groups, attrs in CONVOLUTIONS
    ]
    check(accelerated, *cases)


@lowers("TwScaleChannels", "TwChannelSums", "TwChannelMoments")
@pytest.mark.parametrize("dtype", dtypes("float32", WIDE_FLOATS), ids=str)
def test_channels(accelerated, dtype):
    x, vectors, atol = sample(dtype, (2, 3, 5)), sample(dtype, (4, 3)), tolerance(dtype, 1000)
    odd, steps = x + 1000, ["bias", "centre", "scale", "offset", "addend", "relu6"]
    odd[0, 0, 0], odd[0, 1, 0] = np.inf, np.nan
    convolution = raw("TwConv", steps=["bias", "relu"], **sliding([1], [1], [0], [0]))
    check(
        accelerated,
        case(raw("TwScaleChannels", steps=steps), x, *vectors / 4, x[::-1], atol=atol),
        case(raw("TwScaleChannels", steps=["relu"]), odd),
        case(convolution, x, x[..., :2], vectors[0, :2], atol=atol),
        case(raw("TwChannelSums"), x, x[::-1], vectors[0], atol=atol),
        case(raw("TwChannelMoments"), odd, ulps=16),
    )


@lowers("TwMaxPool", "TwMaxPoolIndices", "TwMaxPoolGrad")
@pytest.mark.parametrize("dtype", dtypes("float32", WIDE_FLOATS), ids=str)
def test_pools(accelerated, dtype):
    def pooled(x, attrs):
        y, indices = (tw.raw_op(name, x, **attrs) for name in ("TwMaxPool", "TwMaxPoolIndices"))
        return y, indices, tw.raw_op("TwMaxPoolGrad", x, tw.astype(indices + 2, dtype), **attrs)

    x = sample(dtype, (2, 3, 9, 8), low=-2, high=2, special=0.3).round()
    x[0, 0] = -np.inf
    check(
        accelerated,
        case(pooled, x, {"window": [3, 2], **sliding([2, 1], [1, 3], [3, 1], [1, -1])}, ulps=0),
        case(pooled, x[:, :, 0, :0], {"window": [2], **sliding([1], [1], [2], [1])}, ulps=0),
    )


def attended(q, k, v, mask, seeds, attrs):
    statistics_dtype = tw.float64 if q.dtype == tw.float64 else tw.float32
    y, statistics = tw.raw_op("TwAttention", q, k, v, mask, seeds, U=statistics_dtype, **attrs)
    given = tw.flip(y, axis=-2)
    return y, tw.raw_op("TwAttentionGrad", q, k, v, mask, seeds, y, statistics, given, **attrs)


def attention(dtype, q, k, v, mask, seeds=0, **attrs):
    operands = [sample(dtype, shape, seed=i, low=-1, high=1) for i, shape in enumerate((q, k, v))]
    return case(attended, *operands, mask, seeds, attrs, ulps=8, atol=tolerance(dtype, 8))


@lowers("TwAttention", "TwAttentionGrad")
@pytest.mark.parametrize("dtype", dtypes("bfloat16 float64", FLOATS), ids=str)
def test_attention(accelerated, dtype):
    keeps, seeds = sample(bool, (5, 6)), sample("int64", (2, 3, 5, 1), high=2**62)
    keeps[1] = False
    shared, added = [(2, 3, 5, 4), (2, 1, 6, 4), (2, 1, 6, 3)], sample("float32", 6) / 4
    check(
        accelerated,
        attention(dtype, *shared, keeps, seeds, grouped=True, dropout=0.3, scale=0.5),
        attention(dtype, (5, 4), (3, 6, 4), (2, 1, 6, 3), added, causal=True),
        attention(dtype, (5, 4), (0, 4), (0, 3), True),
    )


def test_long_sequences_go_in_blocks(accelerated):
    n, m = 1031, 2100  # three blocks, which overlap
    keeps, seeds = sample(bool, (n, m)), sample("int64", (2, n, 1), high=2**62)
    shapes, options = [(2, n, 2), (1, m, 2), (1, m, 2)], {"causal": True, "dropout": 0.25}
    check(accelerated, attention("float32", *shapes, keeps, seeds, grouped=True, **options))


def test_attention_never_holds_all_the_scores(plugin):
    """Those would take 256 MiB."""
    with tw.LocalCluster(1, accelerator=plugin, memory_limit="200MiB") as cluster:
        x = tw.ones((1, 8192, 1), dtype=tw.float32, device=cluster.accelerators[0])
        np.testing.assert_allclose(tw.nn.attention(x, x, x).numpy(), 1, rtol=1e-5)
        assert count(cluster, "accelerator_host_ops") == 0
