"""Operators, NumPy's habits, and the functions on dtypes."""

import operator
from unittest import mock

import numpy as np
import pytest
from harness import ALL, BFLOAT16, assert_matches, check, put, sample

import tensorwire as tw

ARITHMETIC = [
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "lshift",
    "rshift",
    "and_",
    "or_",
    "xor",
]
COMPARISONS = ["lt", "le", "gt", "ge", "eq", "ne"]


@pytest.mark.parametrize("name", ARITHMETIC + COMPARISONS)
def test_binary_operators_stay_on_the_device(device, name):
    function = getattr(operator, name)
    a, b = sample("int32", (2, 3), low=1, high=6), sample("int32", 3, seed=1, low=1, high=6)
    x = put(a, device)
    assert_matches(function(x, put(b, device)), function(a, b), device)
    for other in (b, b.tolist(), 3, np.int16(3)):
        assert_matches(function(x, other), function(a, other), device)
        assert_matches(function(other, x), function(other, a), device)


@pytest.mark.parametrize("name", ARITHMETIC)
def test_in_place_operators_change_no_copy(device, name):
    function = getattr(operator, "i" + name.rstrip("_"))
    dtype = "float32" if name == "truediv" else "int32"
    a = sample(dtype, (2, 3), low=1, high=6)
    for other in (2, sample(dtype, 3, low=1, high=6), np.array([[1], [2]])):
        x = tw.asarray(a, device=device, copy=True)
        earlier, view = +x, x.numpy()
        assert function(x, other) is x
        assert_matches(x, function(a.copy(), other), device)
        for untouched in (earlier.numpy(), view):
            np.testing.assert_array_equal(untouched, a)


def test_in_place_keeps_the_device_of_its_target(device):
    for dtype in ("float32", "float64"):
        x = tw.asarray(np.ones(3, "float32"))
        with tw.device(device):
            x += put(np.ones(3, dtype), device)
        assert_matches(x, np.full(3, 2, "float32"), "cpu")


def test_in_place_refuses_another_shape_or_kind(device):
    x = put(np.ones((1, 3), "int32"), device)
    with pytest.raises(tw.errors.InvalidArgumentError, match="in place"):
        x += np.ones((2, 3), "int32")
    with pytest.raises(tw.errors.InvalidArgumentError, match="shape"):
        x @= np.ones((3, 2), "int32")
    with pytest.raises(tw.errors.DTypeError, match="in place"):
        x += 0.5
    with pytest.raises(tw.errors.DTypeError, match="in place"):
        x /= 2
    x @= np.ones((3, 3), "int32")
    assert_matches(x, np.full((1, 3), 3, "int32"), device)


def test_other_types_get_their_turn():
    class Mine:
        __array_ufunc__ = None

        def __radd__(self, other):
            return "mine"

    x = tw.asarray([1.0])
    assert x + Mine() == "mine"
    assert x == mock.ANY
    with pytest.raises(TypeError, match="unsupported operand"):
        x + "text"


HABITS = """
    -x; +x; abs(x); ~(x > 0); divmod(x, 3); divmod(3, x); x @ x.mT; np.ones((2, 3)) @ x
    x.T; x.mT; x.real; x.imag; (x * 1j).conj(); x.copy(); x.astype("int8"); x.astype(float)
    x.sum(); x.sum(1); x.sum((0, 2), keepdims=True); x.sum(dtype="float32"); x.prod(0)
    x.mean(); x.mean(-1); x.var(0, ddof=1); x.std(); x.max(); x.min(1, keepdims=True)
    (x > 0).any(); (x > 0).all(0); x.argmax(); x.argmin(2); x.cumsum(); x.cumsum(1)
    x.reshape(-1); x.reshape(4, 6); x.reshape((4, -1)); x.reshape(4, 6, order="F")
    x.ravel(); x.flatten(); x.ravel("F"); x.transpose(); x.transpose(1, 0, 2)
    x.transpose((2, 0, 1)); x.swapaxes(0, 2); x.swapaxes(1, -2); x[:1].squeeze(); x[:1].squeeze(0)
    x.clip(-1, 1); x.clip(max=0); x.round(); x.round(2); x.round(-1)
    x.dot(2); x.dot(x[0, 0]); x.dot(x.mT); list(x)
    np.sum(x); np.sum(x, axis=0, keepdims=True); np.mean(x, 1); np.std(x, ddof=1); np.var(x)
    np.prod(x, 0); np.max(x); np.min(x, axis=(0, 1)); np.any(x); np.all(x, 0); np.argmax(x, 1)
    np.reshape(x, (6, 4)); np.transpose(x); np.squeeze(x[:1]); np.clip(x, 0, 1); np.round(x, 1)
    np.cumsum(x, 0); np.real(x); np.swapaxes(x, 0, 1); np.moveaxis(x, 0, 2)
    np.exp(x); np.arctan2(1, x); np.abs(x); np.power(x, 2); np.add(x, 1, dtype="float32")
    np.add.reduce(x); np.maximum.reduce(x, axis=None); np.logical_or.reduce(x > 5, 1)
    np.add.accumulate(x); np.multiply.outer(x[0], x[1, 1]); np.vecdot(x, x); np.divmod(x, 2)
    np.fabs(x); np.rint(x); np.exp2(x); np.deg2rad(x); np.degrees(x); np.float_power(x, 2)
    np.fmax(np.log(x), 1); np.fmin(x, np.sqrt(x)); np.heaviside(x.round(), 0.5)
"""


@pytest.mark.parametrize(
    "habit", [h.strip() for line in HABITS.strip().splitlines() for h in line.split(";")]
)
def test_numpy_habits_stay_on_the_device(device, habit):
    function = eval(f"lambda x: {habit}")
    check(device, function, function, sample("float64", (2, 3, 4)), ulps=32, atol=1e-13)


def test_out_receives_the_result(device):
    a = np.ones(3)
    x = put(np.arange(3.0), device)
    before = a
    a += x
    assert a is before
    np.testing.assert_array_equal(a, [1, 2, 3])
    assert np.multiply(x, 2, out=x) is x
    assert_matches(x, np.array([0.0, 2, 4]), device)


def test_length_and_membership(device):
    x = put(np.arange(6).reshape(3, 2), device)
    assert (len(x), len(x[x > 1])) == (3, 4)
    assert (5 in x, 6 in x, None in x) == (True, False, False)
    for function in (len, iter):
        with pytest.raises(TypeError, match="0-d"):
            function(x[0, 0])


def test_namespace():
    x = tw.asarray(1)
    assert (
        x.__array_namespace__() is x.__array_namespace__(api_version=tw.__array_api_version__) is tw
    )
    with pytest.raises(ValueError, match="2020"):
        x.__array_namespace__(api_version="2020.10")


def test_inspection(device):
    info = tw.__array_namespace_info__()
    assert info.default_device() == tw.asarray(1).device
    assert tw.asarray(1, device=device).device in info.devices()
    with tw.device(device):
        assert info.default_device() == tw.asarray(1, device=device).device
    assert len(info.dtypes()) == 13
    assert list(info.dtypes(kind=("bool", "real floating"))) == ["bool", "float32", "float64"]
    assert info.default_dtypes()["real floating"] == tw.asarray(1.0).dtype


def test_inspection_lists_only_usable_devices():
    devices = tw.__array_namespace_info__().devices
    with tw.LocalCluster(workers=2) as cluster:
        kept, removed = cluster.devices
        cluster.remove_worker(cluster.addresses[1])
        assert (kept in devices(), removed in devices()) == (True, False)
    assert kept not in devices()


def test_dtype_functions_agree_with_numpy():
    dtypes = [d for d in ALL if d != BFLOAT16]
    for a in dtypes:
        for b in dtypes:
            assert tw.can_cast(a, b) == np.can_cast(a, b)
            assert tw.result_type(tw.asarray(np.zeros(1, a)), b, 1) == np.result_type(a, b, 1)
        for kind in ("bool", "integral", "numeric", ("signed integer", "complex floating"), a):
            assert tw.isdtype(a, kind) == np.isdtype(a, kind)
    assert tw.isdtype(tw.bfloat16, "real floating")
    assert (tw.finfo(tw.bfloat16).eps, tw.finfo(tw.complex64).dtype) == (2**-7, tw.float32)
    assert (tw.iinfo(tw.asarray(1)).min, tw.iinfo(tw.uint8).max) == (-(2**63), 255)
    with pytest.raises(TypeError, match="int8"):
        tw.finfo(tw.int8)
    with pytest.raises(ValueError, match="kinds"):
        tw.isdtype(tw.int8, "whole")


def test_astype_copies_only_when_asked(device):
    x = put(np.ones(2), device)
    assert tw.astype(x, tw.float64, copy=False) is x
    copy = tw.astype(x, tw.float64)
    copy += 1
    assert_matches(x, np.ones(2), device)
    assert_matches(tw.astype(x, tw.int8, device="cpu"), np.ones(2, "int8"), "cpu")
