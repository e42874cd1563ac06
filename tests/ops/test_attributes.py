"""An op's definition types its attributes, and says what running it involves."""

import numpy as np
import pytest

import tensorwire as tw
from tensorwire._core.convert import _attribute_tensor
from tensorwire._core.op import COPY, bind, op

X = np.eye(2)


def test_every_faulty_attribute_is_named():
    expected = "MatMul.*transpose_a must be bool, not string.*no attribute nonsense.*transpose_b"
    with pytest.raises(tw.errors.DTypeError, match=expected):
        tw.raw_op("MatMul", X, X, transpose_a="yes", nonsense=3)


@pytest.mark.parametrize(
    ("name", "attrs", "error", "message"),
    [
        ("Neg", {"axis": 0}, tw.errors.InvalidArgumentError, "no attribute axis"),
        ("TwSort", {"axis": 0.5}, tw.errors.DTypeError, "axis must be int, not float"),
        ("TwSort", {"descending": 1}, tw.errors.DTypeError, "descending must be bool, not int"),
        ("Cast", {"DstT": 1}, tw.errors.DTypeError, "DstT must be dtype, not int"),
        ("Squeeze", {"squeeze_dims": 0}, tw.errors.DTypeError, "must be list of int, not int"),
        ("Unpack", {"num": "2"}, tw.errors.DTypeError, "num must be int, not string"),
        ("EnsureShape", {}, tw.errors.InvalidArgumentError, "needs the attribute shape"),
    ],
)
def test_attributes_are_checked_when_bound(name, attrs, error, message):
    with pytest.raises(error, match=message):
        tw.raw_op(name, X, **attrs)


def test_an_int_serves_as_a_float(device):
    assert tw.raw_op("LeakyRelu", -X[0], alpha=3, device=device).tolist() == [-3, 0]


def test_nested_ops_take_the_other_attributes(device):
    v = tw.Variable(tw.asarray([3.0, 1.0, 2.0], device=device))

    def read(**attrs):
        return tw.raw_op("TwReadVariablePart", v._resource, dtype=v.dtype, read="TwSort", **attrs)

    assert read(descending=True).tolist() == [3, 2, 1]
    with pytest.raises(tw.errors.DTypeError, match="TwSort.*descending must be bool"):
        read(descending="yes")
    with pytest.raises(tw.errors.InvalidArgumentError, match="no attribute keep_dims"):
        read(keep_dims=True)


def test_an_op_knows_whether_it_has_effects_or_draws():
    ops = [COPY, op("AddV2"), op("StatelessRandomNormalV2"), op("Assert"), op("TruncatedNormal")]
    ops.append(bind("FractionalMaxPool", {}, [tw.float32]))
    assert [each.stateful for each in ops] == [False, False, False, True, True, True]
    assert [each.draws for each in ops] == [False, False, False, False, True, True]


def test_bytes_reach_the_op_as_they_are():
    # Neither is UTF-8, so decoding them would make them one.
    first, second = (bind("PreventGradient", {"message": text}) for text in (b"\xfe", b"\xff"))
    assert first.id != second.id


@pytest.mark.parametrize("value", [X.T[:1], np.zeros((0, 3)), np.array(2.5), tw.asarray(X)])
def test_a_tensor_is_an_attribute_in_a_trace_too(value):
    def constant():
        return tw.raw_op("Const", value=value, dtype=tw.float64)

    np.testing.assert_array_equal(tw.function(constant)().numpy(), np.asarray(value), strict=True)
    before = _attribute_tensor.cache_info().currsize
    assert constant().shape == value.shape
    assert _attribute_tensor.cache_info().currsize == before
