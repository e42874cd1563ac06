"""`tw.nn` and TensorFlow's fused network ops, against SciPy in float64."""

import numpy as np
import pytest
from harness import (
    ALL,
    FLOATS,
    HALVES,
    NUMERIC,
    arrays,
    assert_matches,
    axes,
    check,
    each,
    put,
    run,
    sample,
    shapes,
)
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import tensorwire as tw


def precise(reference):
    """Computes in float64, and rounds to the dtype of the first argument."""

    def call(x, *args, **kwargs):
        result = reference(x.astype(np.float64), *args, **kwargs)
        if isinstance(result, tuple):
            return tuple(part.astype(x.dtype) for part in result)
        return np.asarray(result).astype(x.dtype)

    return call


def tolerance(dtype):
    """An exponential multiplies its argument's rounding error, and the arguments reach 50."""
    wide = dtype == np.float64
    return {"ulps": 1 if dtype in HALVES else 64, "atol": 1e-15 if wide else 1e-6}


@each(FLOATS)
@given(data=st.data())
def test_activations(device, dtype, data):
    x, ulps = data.draw(arrays(dtype, low=-6, high=6)), tolerance(dtype)["ulps"]
    check(device, tw.nn.relu, precise(lambda a: np.maximum(a, 0)), x, ulps=0)
    check(device, tw.nn.sigmoid, precise(special.expit), x)
    check(device, tw.nn.gelu, precise(lambda a: a * special.ndtr(a)), x, ulps=ulps)

    def tanh_form(a, approximate):
        return a / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (a + 0.044715 * a**3)))

    check(device, tw.nn.gelu, precise(tanh_form), x, approximate=True, **tolerance(dtype))


@pytest.mark.covers("Softmax", "LogSoftmax")
@each(FLOATS)
@given(data=st.data())
def test_softmax(device, dtype, data):
    x = data.draw(arrays(dtype, shapes(min_dims=1, min_side=1)))
    for axis in [-1, data.draw(axes(x.ndim))]:
        options = {"axis": axis, **tolerance(dtype)}
        check(device, tw.nn.softmax, precise(special.softmax), x, **options)
        check(device, tw.nn.log_softmax, precise(special.log_softmax), x, **options)


@each(FLOATS)
@given(data=st.data())
def test_logsumexp(device, dtype, data):
    x = data.draw(arrays(dtype, shapes(min_dims=1, min_side=1)))
    options = {"axis": data.draw(axes(x.ndim)), "keepdims": data.draw(st.booleans())}
    check(device, tw.nn.logsumexp, precise(special.logsumexp), x, **options, **tolerance(dtype))


@pytest.mark.parametrize("axis", [0, 1])
def test_extreme_logits(device, axis):
    inf = np.inf
    x = np.array([[1000, 1000], [-1000, 0], [-inf, 3], [-inf, -inf], [inf, 1], [np.nan, 1]])
    x = x if axis else x.T
    want = np.array([1000 + np.log(2), 0, 3, -inf, inf, np.nan])
    assert_matches(run(device, tw.nn.logsumexp, x, axis), want, device)
    x = x.take([0, 1, 2], 1 - axis)
    check(device, tw.nn.softmax, special.softmax, x, axis=axis)
    check(device, tw.nn.log_softmax, special.log_softmax, x, axis=axis)


def test_masks_and_weights(device):
    x = np.array([[1.0, np.nan, 1], [1, 2, 3]])
    mask = np.array([[True, False, True], [False] * 3])
    want = np.array([[0.5, 0, 0.5], [0, 0, 0]])
    assert_matches(run(device, tw.nn.softmax, x, where=mask), want, device)
    with np.errstate(divide="ignore"):
        assert_matches(run(device, tw.nn.log_softmax, x, where=mask), np.log(want), device)
    want = np.array([1 + np.log(2), -np.inf])
    assert_matches(run(device, tw.nn.logsumexp, x, 1, where=mask), want, device)
    assert_matches(run(device, tw.nn.logsumexp, x, 1, b=mask * 3.0), want + np.log(3), device)


def test_integers_and_empty_axes(device):
    check(device, tw.nn.softmax, special.softmax, np.arange(4))
    check(device, tw.nn.softmax, np.copy, np.ones((2, 0)))
    assert run(device, tw.nn.logsumexp, np.ones((2, 0)), 1).tolist() == [-np.inf] * 2


@each(ALL)
def test_one_hot(device, dtype):
    x = sample("int16", (2, 4), low=-1, high=3)
    for axis in range(-3, 3):
        want = np.moveaxis(x[..., None] == np.arange(3), -1, axis).astype(dtype)
        assert_matches(run(device, tw.nn.one_hot, x, 3, dtype=dtype, axis=axis), want, device)
    assert tw.nn.one_hot(1, 2).dtype == tw.float64


def cross_entropy(logits, labels):
    logs = special.log_softmax(logits, axis=1)
    return -(labels * logs).sum(1), np.exp(logs) - labels


@pytest.mark.covers("SoftmaxCrossEntropyWithLogits", "SparseSoftmaxCrossEntropyWithLogits")
@each(FLOATS)
@given(data=st.data())
def test_cross_entropy(device, dtype, data):
    logits = data.draw(arrays(dtype, shapes(2, 2, min_side=1, max_side=20)))
    rows, classes = logits.shape
    labels = data.draw(arrays(("int32", "int64"), (rows,), low=0, high=classes - 1))
    got = run(device, tw.raw_op, "SparseSoftmaxCrossEntropyWithLogits", logits, labels)
    want = precise(cross_entropy)(logits, np.eye(classes)[labels])
    assert_matches(got, want, device, **tolerance(dtype))
    soft = special.softmax(sample(float, logits.shape), axis=1).astype(dtype)
    got = run(device, tw.raw_op, "SoftmaxCrossEntropyWithLogits", logits, soft)
    want = precise(cross_entropy)(logits, soft.astype(float))
    assert_matches(got, want, device, **tolerance(dtype))


@pytest.mark.covers("L2Loss")
@each(FLOATS)
@given(data=st.data())
def test_l2_loss(device, dtype, data):
    x = data.draw(arrays(dtype))
    want = precise(lambda a: (a * a).sum() / 2)(x)
    assert_matches(run(device, tw.raw_op, "L2Loss", x), want, device)


@pytest.mark.covers("BiasAddGrad")
@each(NUMERIC)
def test_bias_gradient(device, dtype):
    x = sample("int8", (2, 3, 4), low=0, high=9)
    for layout, others in [("NHWC", (0, 1)), ("NCHW", (0, 2))]:
        got = run(device, tw.raw_op, "BiasAddGrad", x.astype(dtype), data_format=layout)
        assert_matches(got, x.sum(others).astype(dtype), device, ulps=0)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: tw.nn.softmax(x, axis=2), IndexError, "axis 2"),
        (lambda x: tw.nn.one_hot(x, 3), TypeError, "integer"),
        (lambda x: tw.nn.one_hot([1], -3), ValueError, "-3 classes"),
        (lambda x: tw.raw_op("Softmax", x[0, 0]), ValueError, "scalar"),
        (lambda x: tw.raw_op("BiasAddGrad", x, data_format="X"), ValueError, "data_format"),
        (lambda x: tw.raw_op("SoftmaxCrossEntropyWithLogits", x[0], x[0]), ValueError, "matrix"),
        (
            lambda x: tw.raw_op("SparseSoftmaxCrossEntropyWithLogits", x, np.array([0, 3]))[
                0
            ].wait(),
            ValueError,
            "label 3 is not one of the",
        ),
    ],
)
def test_mistakes(device, call, error, message):
    with pytest.raises(error, match=message) as raised:
        call(put(np.ones((2, 3)), device))
    assert isinstance(raised.value, tw.errors.Error)
