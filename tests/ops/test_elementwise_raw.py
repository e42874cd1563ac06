"""The elementwise ops that no function of the standard reaches."""

import functools
import math

import numpy as np
import pytest
from harness import COMPLEX, FLOATS, INTEGERS, check, put, sample, special_values, widened

import tensorwire as tw


def sigmoid(x):
    return np.exp(-np.logaddexp(0, -x.astype(np.float64))).astype(x.dtype)


def by_element(function):
    return lambda x: np.vectorize(function)(x).astype(x.dtype)


UNARY = {
    "Elu": lambda x: np.where(x < 0, np.expm1(x), x),
    "Erf": by_element(math.erf),
    "Erfc": by_element(math.erfc),
    "LeakyRelu": lambda x: np.where(x > 0, x, x * float(np.float32(0.2))),
    "OnesLike": np.ones_like,
    "Relu": lambda x: np.maximum(x, 0),
    "Relu6": lambda x: np.clip(x, 0, 6),
    "Rsqrt": lambda x: 1 / np.sqrt(x),
    "Sigmoid": sigmoid,
    "Softplus": lambda x: np.logaddexp(x, 0),
    "TwCbrt": np.cbrt,
    "TwExp2": np.exp2,
    "ZerosLike": np.zeros_like,
}
BINARY = {
    "Add": np.add,
    "AddN": np.add,
    "Div": np.divide,
    "DivNoNan": lambda x, y: np.where(y == 0, 0, x / y),
    "EluGrad": lambda dy, y: np.where(y < 0, dy * (y + 1), dy),
    "LeakyReluGrad": lambda dy, x: np.where(x > 0, dy, dy * float(np.float32(0.2))),
    "MulNoNan": lambda x, y: np.where(y == 0, 0, x * y),
    "ReciprocalGrad": lambda y, dy: -dy * y * y,
    "Relu6Grad": lambda dy, x: np.where((x > 0) & (x < 6), dy, 0),
    "ReluGrad": lambda dy, x: np.where(x > 0, dy, 0),
    "RsqrtGrad": lambda y, dy: -0.5 * dy * y**3,
    "SigmoidGrad": lambda y, dy: dy * y * (1 - y),
    "SoftplusGrad": lambda dy, x: dy * sigmoid(x),
    "SqrtGrad": lambda y, dy: dy * 0.5 / y,
    "SquaredDifference": lambda x, y: (x - y) ** 2,
    "TanhGrad": lambda y, dy: dy * (1 - y * y),
    "Xdivy": lambda x, y: np.where(x == 0, 0, x / y),
    "Xlogy": lambda x, y: np.where(x == 0, 0, x * np.log(y)),
}


def raw(name, **attrs):
    return functools.partial(tw.raw_op, name, **attrs)


def rows(table):
    return [pytest.param(name, marks=pytest.mark.covers(name)) for name in table]


@pytest.mark.parametrize("name", rows(UNARY))
def test_unary(device, name):
    for dtype in FLOATS:
        check(device, raw(name), widened(UNARY[name]), sample(dtype, (3, 25), special=0.3), ulps=8)


@pytest.mark.parametrize("name", rows(BINARY))
def test_binary(device, name):
    for dtype in FLOATS:
        x, y = sample(dtype, (3, 25)), sample(dtype, (3, 25), seed=1)
        x[0, :10] = y[0, 5:15] = 0
        if name in ("MulNoNan", "ReluGrad"):
            x[0, 5] = np.inf
        check(device, raw(name), widened(BINARY[name]), x, y, ulps=8)


@pytest.mark.covers("TwFMax", "TwFMin")
@pytest.mark.parametrize("function", [np.fmax, np.fmin])
def test_extremes_that_skip_nans(device, function):
    for dtype in FLOATS:
        x = special_values(dtype)
        check(device, function, widened(function), x[:, None], x)


def test_integer_div_truncates(device):
    for dtype in INTEGERS:
        x, y = sample(dtype, 50), sample(dtype, 50, seed=1)
        check(device, raw("Div"), lambda x, y: (x - np.fmod(x, y)) // y, x, y)
        check(device, tw.reciprocal, np.reciprocal, x[x != 0])


@pytest.mark.parametrize("count", [1, 3, 6])
def test_add_n(device, count):
    terms = [sample("int32", (2, 3), seed=seed) for seed in range(count)]
    check(device, raw("AddN"), lambda *terms: sum(terms), *terms)


@pytest.mark.covers("BiasAdd")
def test_bias_add(device):
    x, bias = sample("float32", (2, 3, 4, 3)), sample("float32", 3, seed=1)
    check(device, raw("BiasAdd"), np.add, x, bias)
    check(device, raw("BiasAdd", data_format="NCHW"), lambda x, b: x + b[:, None, None], x, bias)


@pytest.mark.covers("Select")
@pytest.mark.parametrize("shape", [(), (3,), (3, 3)])
def test_select_takes_whole_rows(device, shape):
    def select(condition, x, y):
        return np.where(condition[:, None] if condition.ndim == 1 else condition, x, y)

    x = sample("float32", (3, 3))
    check(device, raw("Select"), select, sample(bool, shape), x, -x)


@pytest.mark.covers("Complex", "Angle", "TwWithReal", "TwWithImag")
@pytest.mark.parametrize("dtype", COMPLEX, ids=str)
def test_complex_parts(device, dtype):
    z = sample(dtype, 9)
    check(device, raw("Angle", Tout=z.real.dtype), np.angle, z)
    check(device, raw("Complex", Tout=dtype), lambda re, im: z, z.real, z.imag, ulps=0)
    x, y = np.array([1 + 2j, 3 + 4j], dtype), np.array(5 + 6j, dtype)
    check(device, raw("TwWithReal"), lambda x, y: y.real + 1j * x.imag, x, y, ulps=0)
    check(device, raw("TwWithImag"), lambda x, y: x.real + 1j * y.imag, x, y, ulps=0)


@pytest.mark.covers("TwFused")
def test_fused_program_has_the_bits_of_its_ops(device):
    shapes = [(70, 900), (900,), (70, 1), ()]
    a, b, c, d = (put(sample("float32", s, seed=len(s), low=-1, high=1), device) for s in shapes)
    fused = tw.raw_op(
        "TwFused",
        a,
        b,
        c,
        d,
        ops=("Mul", "AddV2", "Tanh", "Mul"),
        operands=(0, 1, 4, 2, 5, 6, 3),
        results=(tw.float32,) * 4,
        Tout=tw.float32,
    )
    np.testing.assert_array_equal(fused.numpy(), (tw.tanh(a * b + c) * d).numpy(), strict=True)


@pytest.mark.parametrize(
    ("name", "inputs", "message"),
    [
        ("AddN", [np.ones(2), np.ones(1)], "differ"),
        ("BiasAdd", [np.ones((2, 3)), np.ones(2)], "channels"),
        ("BiasAdd", [np.ones(()), np.ones(1)], "channels"),
        ("Select", [np.ones(3, bool), np.ones((2, 3)), np.ones((2, 3))], "rows"),
        ("Select", [np.ones(1, bool), np.ones(()), np.ones(())], "rows"),
        ("Real", [np.ones(2, complex)], "Tout"),
        ("Complex", [np.ones(2), np.ones(2)], "Tout"),
    ],
)
def test_bad_inputs_are_refused(device, name, inputs, message):
    with pytest.raises(tw.errors.Error, match=message):
        tw.raw_op(name, *put(inputs, device))
