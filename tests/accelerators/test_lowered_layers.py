"""Softmaxes, norms, losses, dropout and optimizers on an accelerator."""

import ml_dtypes
import numpy as np
import pytest

import tensorwire as tw
from tests.accelerators.lowering import case, check, check_error, dtypes, lowers, raw, sample
from tests.ops.harness import FLOATS, HALVES

each_dtype = pytest.mark.parametrize("dtype", dtypes("float32", FLOATS), ids=str)
SPARSE = "SparseSoftmaxCrossEntropyWithLogits"


def near(function, *args):
    """A case whose results are differences of numbers up to about 10."""
    dtype = args[0].dtype
    if dtype in HALVES:
        return case(function, *args, ulps=1, atol=1e-5)
    return case(function, *args, atol=40 * float(ml_dtypes.finfo(dtype).eps))


def logits(dtype):
    x = sample(dtype, (8, 21))
    x[0, 3], x[1], x[2, 5], x[3, 7], x[4] = -np.inf, -np.inf, np.inf, np.nan, x[4] + 1000
    return x


@lowers("Softmax", "LogSoftmax", "TwMaskedSoftmax", "TwSoftmaxGrad")
@each_dtype
def test_softmaxes(accelerated, dtype):
    x, mask = logits(dtype), sample(bool, (8, 21))
    mask[5], mask[2:4, 5:8] = False, True
    shares, dy = sample(dtype, x.shape, low=0, high=0.1), sample(dtype, x.shape, low=-1, high=1)
    check(
        accelerated,
        *[near(raw(name), x) for name in ("Softmax", "LogSoftmax")],
        *[near(raw("TwMaskedSoftmax", log=log), x, mask) for log in (False, True)],
        *[near(raw("TwSoftmaxGrad", log=log), dy, shares, mask[0]) for log in (False, True)],
        near(raw("Softmax"), x[:, :0]),
    )


@lowers("TwNorm", "TwNormGrad", "TwNormWeightGrad")
@each_dtype
def test_norms(accelerated, dtype):
    x, dy = sample(dtype, (2, 3, 20)), sample(dtype, (2, 3, 20), seed=1, low=-1, high=1)
    weight, sums = sample(dtype, 20, low=-2, high=2), np.result_type(dtype, "float32")
    check(
        accelerated,
        near(raw("TwNorm"), x, weight, weight[::-1]),
        near(raw("TwNorm", centred=False, epsilon=0.1), x, weight, np.array(0, dtype)),
        near(raw("TwNormGrad"), dy, x, weight),
        near(raw("TwNormWeightGrad", U=sums), dy, x),
    )


@lowers(SPARSE, "SoftmaxCrossEntropyWithLogits", "L2Loss", "BiasAddGrad")
@each_dtype
def test_losses(accelerated, dtype):
    x, labels = logits(dtype), np.array([2, 0, 5, 1, 20, 0, 3, 3], "int32")
    shares = sample(dtype, x.shape, low=0, high=0.1)
    check(
        accelerated,
        *[near(raw(SPARSE), x[:n], labels[:n]) for n in (8, 0)],
        near(raw("SoftmaxCrossEntropyWithLogits"), x, shares),
        *[near(raw(name), shares) for name in ("L2Loss", "BiasAddGrad")],
    )


def test_a_label_out_of_range_fails(accelerated):
    for labels in [1, 3, -1], [0, -1, 7]:
        check_error(accelerated, raw(SPARSE), np.zeros((3, 3), "float32"), np.array(labels))


def test_dropout_drops_the_same(accelerated):
    check(accelerated, case(lambda x: tw.nn.dropout(x, 0.3, key=7), sample("float32", 99), ulps=0))


#: For each op, its number of moments, its attributes, and its scalars.
OPTIMIZERS = {
    "TwSGD": (0, {"maximize": True}, [0.1, 0.01, 0, 0]),
    "TwMomentumSGD": (1, {"nesterov": True}, [0.1, 0, 0.9, 0.1]),
    "TwAdamW": (2, {}, [0.1, 0.01, 0.9, 0.99, 1e-8]),
    "TwAMSGradW": (3, {}, [0.1, 0.01, 0.9, 0.5, 1e-8]),
}


@lowers(*OPTIMIZERS)
@each_dtype
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_optimizers(accelerated, name, dtype):
    moments, attrs, numbers = OPTIMIZERS[name]

    def train(value, count, zeros, *gradients):
        variables = [tw.Variable(x) for x in (value, count, *[zeros] * moments)]
        for gradient in gradients:
            tw.raw_op(
                name,
                *[v._handle() for v in variables],
                gradient,
                *map(np.float64, numbers),
                **attrs,
            )
        return [v.read() for v in variables]

    value, *gradients = (sample(dtype, 30, seed=seed) for seed in range(4))
    check(accelerated, near(train, value, np.array(0), np.zeros(30, dtype), *gradients), eager=True)
