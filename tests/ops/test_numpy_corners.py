"""Corners where NumPy's answer is not the standard's, or not what it gives elsewhere."""

import operator
import warnings

import numpy as np
import pytest
from one_liners import listed

import tensorwire as tw
import tensorwire.numpy as tnp

OPERANDS = {
    "odd": np.array([-np.inf, -3, -0.0, 0.0, 2, np.inf, np.nan]),
    "half": np.array(0.5),
    "bools": np.array([[True, False]]),
    "holes": np.array([[np.nan, np.nan], [2, np.nan], [0, 0], [2, 1], [np.nan, 1]], "f4"),
    "swapped": np.arange(7.0).astype(">f8"),
}
LINES = """
    np.floor_divide(odd, odd[:, None]); divmod(odd, odd[:, None])[0]; divmod(-1, odd)[0]
    np.divmod(odd.astype("f2"), 2)[0]; odd ** .5; odd.astype("f2") ** .5; odd[0] ** .5
    odd.astype("f4") ** np.float64(.5); np.power(odd, .5); operator.ipow(odd + -0.0, .5)
    odd ** half; odd ** half[()]; odd.astype("f2") ** half; odd[0] ** half; np.power(odd[0], half)
    odd ** np.array([.5]); operator.ipow(odd + -0.0, half); odd ** (half * 6); odd ** (odd * 0 + .5)
    bools ** 2; bools ** 3; bools[0, 0] ** 2; np.power(bools, 2); np.linalg.pinv(bools[:0])
    np.fft.fftn(bools, axes=()); np.fft.ifftn(odd[4]); np.nanquantile(holes, [.5], 1)
    np.nanquantile(holes, [.5], 0); np.nanpercentile(holes[0], [50]); np.unique(holes, axis=0)
    np.unique(holes.astype("f2"), axis=0); odd + swapped; np.add(swapped, odd); odd.dot(swapped)
    np.concatenate([odd, swapped]); np.zeros_like(odd, ">f4")
"""


@pytest.mark.parametrize("line", listed(LINES))
def test_a_corner_is_numpys(line):
    tensors = {name: tw.asarray(a) for name, a in OPERANDS.items() if a.dtype.isnative}
    with warnings.catch_warnings(action="ignore"):
        got, expected = (
            np.asarray(eval(line, {"np": np, "operator": operator, **OPERANDS, **given}))
            for given in (tensors, {})
        )
    np.testing.assert_array_equal(got, expected, strict=True)
    np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(expected[expected == 0]))


@pytest.mark.covers("TwPowOrRoot")
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_a_traced_exponent_may_take_a_root(dtype):
    x, power = OPERANDS["odd"].astype(dtype), tw.function(operator.pow)
    for exponent in 0.5, 2.0:
        with warnings.catch_warnings(action="ignore"):
            assert repr(power(x, exponent).numpy()) == repr(x**exponent)


@pytest.mark.parametrize("unit", [1, 1j])
def test_eigenvectors_have_numpys_signs(unit):
    a, b = np.random.default_rng(0).normal(size=(2, 3, 5, 5))
    x = a + b * unit
    for factorise in lambda x: np.linalg.eigh(x, "U"), lambda x: np.linalg.svd(x, hermitian=True):
        for got, expected in zip(factorise(tw.asarray(x)), factorise(x), strict=True):
            np.testing.assert_allclose(got, expected, atol=1e-12, strict=True)


def test_a_trace_refuses_quantiles_whose_dtype_the_values_decide():
    quantiles = tw.function(lambda x: np.nanquantile(x, [0.5], 1))
    assert quantiles(OPERANDS["holes"][1:]).tolist() == [[2, 0, 1.5, 1]]
    with pytest.raises(tw.errors.InvalidArgumentError, match="only NaNs"):
        quantiles(OPERANDS["holes"][:4]).wait()


@pytest.mark.parametrize(
    "line", listed('x.astype(">f4"); x.view(">u8"); tw.zeros(2, dtype=">i2"); tw.asarray(swapped)')
)
def test_another_byte_order_is_refused(line):
    with pytest.raises(TypeError, match="byte order"):
        eval(line, {"tw": tw, "x": tw.ones(2), **OPERANDS})


def test_an_array_of_another_byte_order_is_converted_only_on_request():
    swapped = OPERANDS["swapped"]
    assert tw.asarray(swapped, dtype=tw.float64).tolist() == swapped.tolist()
    assert tnp.asarray(swapped) is swapped
