"""The standard's elementwise functions and casts, beside NumPy's."""

import itertools
from fractions import Fraction

import numpy as np
import pytest
from harness import (
    ALL,
    BFLOAT16,
    BOOL,
    COMPLEX,
    FLOATS,
    HALVES,
    INEXACT,
    INTEGERS,
    NUMERIC,
    REAL,
    SIGNED,
    WIDE_FLOATS,
    arrays,
    assert_matches,
    broadcastable_shapes,
    check,
    put,
    sample,
    special_values,
    widened,
)
from hypothesis import given
from hypothesis import strategies as st

import tensorwire as tw

ORDERED = BOOL + REAL
BITWISE = BOOL + INTEGERS

# Function: its ops, its dtypes, and how many ULPs it may be from NumPy's result.
UNARY = {
    "abs": ("Abs ComplexAbs", ALL, 2),
    "acos": ("Acos", ALL, 4),
    "acosh": ("Acosh", ALL, 4),
    "asin": ("Asin", ALL, 4),
    "asinh": ("Asinh", ALL, 4),
    "atan": ("Atan", ALL, 4),
    "atanh": ("Atanh", ALL, 4),
    "bitwise_invert": ("Invert", BITWISE, 0),
    "ceil": ("Ceil", ORDERED, 0),
    "conj": ("Conj", NUMERIC, 0),
    "cos": ("Cos", ALL, 4),
    "cosh": ("Cosh", ALL, 4),
    "exp": ("Exp", ALL, 4),
    "expm1": ("Expm1", ALL, 6),
    "floor": ("Floor", ORDERED, 0),
    "imag": ("Imag ZerosLike", NUMERIC, 0),
    "isfinite": ("IsFinite", ALL, 0),
    "isinf": ("IsInf", ALL, 0),
    "isnan": ("IsNan", ALL, 0),
    "log": ("Log", ALL, 4),
    "log10": ("TwLog10", ALL, 4),
    "log1p": ("Log1p", ALL, 4),
    "log2": ("TwLog2", ALL, 4),
    "logical_not": ("LogicalNot", ALL, 0),
    "negative": ("Neg", NUMERIC, 0),
    "positive": ("Identity", NUMERIC, 0),
    "real": ("Real", NUMERIC, 0),
    "reciprocal": ("Reciprocal", INEXACT, 2),
    "round": ("Round", NUMERIC, 0),
    "sign": ("Sign", NUMERIC, 2),
    "signbit": ("TwSignBit", ORDERED, 0),
    "sin": ("Sin", ALL, 4),
    "sinh": ("Sinh", ALL, 4),
    "sqrt": ("Sqrt", ALL, 2),
    "square": ("Square", ALL, 2),
    "tan": ("Tan", ALL, 6),
    "tanh": ("Tanh", ALL, 6),
    "trunc": ("TwTrunc", ORDERED, 0),
}
BINARY = {
    "add": ("AddV2", ALL, 0),
    "atan2": ("Atan2", ORDERED, 4),
    "bitwise_and": ("BitwiseAnd", BITWISE, 0),
    "bitwise_left_shift": ("LeftShift", BITWISE, 0),
    "bitwise_or": ("BitwiseOr", BITWISE, 0),
    "bitwise_right_shift": ("RightShift", BITWISE, 0),
    "bitwise_xor": ("BitwiseXor", BITWISE, 0),
    "copysign": ("TwCopySign", ORDERED, 0),
    "divide": ("RealDiv", ALL, 2),
    "equal": ("Equal", ALL, 0),
    "floor_divide": ("FloorDiv", ORDERED, 0),
    "greater": ("Greater", ORDERED, 0),
    "greater_equal": ("GreaterEqual", ORDERED, 0),
    "hypot": ("TwHypot", ORDERED, 2),
    "less": ("Less", ORDERED, 0),
    "less_equal": ("LessEqual", ORDERED, 0),
    "logaddexp": ("TwLogAddExp", ORDERED, 4),
    "logical_and": ("LogicalAnd", ALL, 0),
    "logical_or": ("LogicalOr", ALL, 0),
    "logical_xor": ("", ALL, 0),
    "maximum": ("Maximum", ORDERED, 0),
    "minimum": ("Minimum", ORDERED, 0),
    "multiply": ("Mul", ALL, 2),
    "nextafter": ("NextAfter", ORDERED, 0),
    "not_equal": ("NotEqual", ALL, 0),
    "pow": ("Pow", ALL, 2),
    "remainder": ("FloorMod", ORDERED, 0),
    "subtract": ("Sub", NUMERIC, 0),
}


def rows(table):
    return [
        pytest.param(name, marks=pytest.mark.covers(*ops.split()))
        for name, (ops, _, _) in table.items()
    ]


def floor_divide(x, y):
    """The standard's infinities, where NumPy has Python's."""
    if x.dtype not in FLOATS:
        return x // y
    return np.where(np.isinf(x) | np.isinf(y), x / y, x // y)


def reference(name):
    if name == "nextafter":
        return np.nextafter
    return widened(floor_divide if name == "floor_divide" else getattr(np, name))


def options(name, dtype):
    ulps = {**UNARY, **BINARY}[name][2]
    # These lose digits to cancellation, or magnify rounding, in NumPy's code as in ours.
    if name == "pow" and dtype in COMPLEX:
        return {"ulps": 200}
    if name == "logaddexp" or (name == "log1p" and dtype in COMPLEX):
        computed = dtype if dtype in INEXACT else np.result_type(dtype, np.float16)
        return {"ulps": ulps, "atol": 2 * tw.finfo(computed).eps}
    return {"ulps": ulps}


def test_the_tables_list_every_function():
    assert {*UNARY, *BINARY, "clip", "where"} == set(tw._array.elementwise.__all__)


@pytest.mark.parametrize("name", rows(UNARY))
@given(data=st.data())
def test_unary(device, name, data):
    x = data.draw(arrays(UNARY[name][1]))
    check(device, getattr(tw, name), reference(name), x, **options(name, x.dtype))


@pytest.mark.parametrize("name", rows(BINARY))
@given(data=st.data())
def test_binary_broadcasts(device, name, data):
    dtype = data.draw(st.sampled_from(BINARY[name][1]))
    first, second = data.draw(broadcastable_shapes())
    x = data.draw(arrays(dtype, first))
    y = data.draw(arrays(dtype, second, low=0 if name == "pow" else -10))
    check(device, getattr(tw, name), reference(name), x, y, **options(name, dtype))


def edge_values(dtype):
    ordinary = sample(dtype, 24)
    return ordinary if dtype in COMPLEX else np.concatenate([special_values(dtype), ordinary])


@pytest.mark.parametrize("name", UNARY)
def test_unary_on_every_dtype(device, name):
    for dtype in UNARY[name][1]:
        signed_zeros = dtype in FLOATS
        x = edge_values(dtype)
        check(
            device,
            getattr(tw, name),
            reference(name),
            x,
            signed_zeros=signed_zeros,
            **options(name, dtype),
        )


@pytest.mark.parametrize("name", BINARY)
def test_binary_on_every_dtype(device, name):
    for dtype in BINARY[name][1]:
        x = y = edge_values(dtype)
        if name == "pow" and dtype in SIGNED:
            y = y[y >= 0]
        signed_zeros = dtype in FLOATS and name not in ("maximum", "minimum", "nextafter")
        check(
            device,
            getattr(tw, name),
            reference(name),
            x[:, None],
            y,
            signed_zeros=signed_zeros,
            **options(name, dtype),
        )


@pytest.mark.parametrize(
    "name",
    [
        "sqrt",
        "exp",
        "log",
        "sin",
        "cos",
        "tan",
        "asin",
        "acos",
        "atan",
        "sinh",
        "cosh",
        "tanh",
        "asinh",
        "acosh",
        "atanh",
    ],
)
@pytest.mark.parametrize("dtype", COMPLEX, ids=str)
def test_complex_branch_cuts_and_extremes(device, name, dtype):
    info = np.finfo(dtype)
    sizes = np.array([0, 1e-30, 1e-8, 0.5, 1, 2, 30, 1e18, info.max, np.inf, np.nan], info.dtype)
    z = np.empty((22, 22), dtype)
    z.real, z.imag = np.meshgrid(*[np.concatenate([sizes, -sizes])] * 2)
    with np.errstate(all="ignore"):
        want = getattr(np, name)(z.astype(np.complex128)).astype(dtype)
    got = getattr(tw, name)(put(z, device)).numpy()
    for part in (np.real, np.imag):
        # Beside a NaN, the standard leaves many signs open.
        a, b = (np.where(np.isnan(want), abs(part(w)), part(w)) for w in (got, want))
        np.testing.assert_allclose(a, b, rtol=8 * info.eps, atol=info.smallest_normal)


@pytest.mark.covers("Cast")
@pytest.mark.parametrize("source", ALL, ids=str)
@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
def test_astype(device, source):
    def astype(x, dtype):
        bridged = x.astype(np.float32) if x.dtype in HALVES else x
        if dtype == BFLOAT16 and x.dtype in COMPLEX:
            bridged = x.real
        return bridged.astype(dtype)

    for target in ALL:
        # What a float that is out of an integer's range becomes is up to the CPU.
        bounded = source in INEXACT and target in INTEGERS
        low = 0 if bounded and target not in SIGNED else -100
        x = sample(source, 75, low=low, high=100, special=0 if bounded else 0.4)
        check(device, tw.astype, astype, x, target, ulps=0, signed_zeros=True)


def test_float64_rounds_to_a_half_once(device):
    just_over_a_tie = np.array([1 + 2.0**-11 + 2.0**-40, 1 + 2.0**-8 + 2.0**-40])
    x = put(just_over_a_tie, device)
    assert tw.astype(x, tw.float16).numpy()[0] == 1 + 2.0**-10
    assert tw.astype(x, tw.bfloat16).numpy()[1] == 1 + 2.0**-7


@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_every_half_survives_float32(device, dtype):
    x = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    wide = tw.astype(put(x, device), tw.float32)
    with np.errstate(invalid="ignore"):
        assert_matches(wide, x.astype(np.float32), ulps=0, signed_zeros=True)
    assert_matches(tw.astype(wide, dtype), x, ulps=0, signed_zeros=True)


@pytest.mark.covers("SelectV2")
@pytest.mark.parametrize("dtype", ALL, ids=str)
@given(data=st.data())
def test_where(device, dtype, data):
    shapes = data.draw(broadcastable_shapes(3))
    dtypes = (np.dtype(bool), dtype, dtype)
    operands = [data.draw(arrays(d, s, special=True)) for d, s in zip(dtypes, shapes, strict=True)]
    check(device, tw.where, np.where, *operands, ulps=0)


def test_clip(device):
    x, bound = sample("float32", (4, 40), special=0.2), sample("float32", 40, seed=1, special=0.2)
    for bounds in [(-1, 1), (None, 0.5), (bound, None), (bound, 3), (None, None), (2, -2)]:
        check(device, tw.clip, np.clip, x, *bounds, ulps=0)
    for bounds in [(-1, 300), (2, 5), (0.5, 2.5)]:
        check(device, tw.clip, np.clip, sample("uint8", 20), *bounds, ulps=0)
    assert tw.clip(put(x, device), np.zeros(40), 1).dtype == tw.float32
    assert tw.clip(put(sample("uint8", 3), device), np.arange(3)).dtype == tw.uint8
    assert tw.clip(put(sample("uint8", 2), device), np.array([300])).tolist() == [255, 255]


@pytest.mark.parametrize("name", ["add", "divide", "less", "equal", "atan2", "logical_and"])
def test_promotion_is_numpys(device, name):
    dtypes = [d for d in ORDERED if d != BFLOAT16]
    ours, theirs = getattr(tw, name), getattr(np, name)
    for a, b in itertools.product(dtypes, dtypes):
        if name != "atan2" or a == b:
            check(device, ours, theirs, sample(a, 5), sample(b, 5, seed=1))
    for dtype, number in itertools.product(dtypes, [True, 3, 2.5, np.float32(2), np.int8(2)]):
        if name != "atan2" or not isinstance(number, np.generic):
            check(device, ours, theirs, sample(dtype, 5), number)
            check(device, ours, theirs, number, sample(dtype, 5))


@pytest.mark.parametrize(
    "name", ["less", "less_equal", "greater", "greater_equal", "equal", "not_equal"]
)
def test_integers_compare_exactly(device, name):
    signed = np.array([-1, 0, 2**63 - 1, 2**53 + 1])[:, None]
    unsigned = np.array([0, 2**63, 2**64 - 1, 2**53], np.uint64)
    for x, y in [(signed, unsigned), (unsigned, -1), (signed, 2**70), (np.ones(2, "u1"), 256)]:
        check(device, getattr(tw, name), getattr(np, name), x, y)
        check(device, getattr(tw, name), getattr(np, name), y, x)


@pytest.mark.parametrize("dtype", WIDE_FLOATS, ids=str)
def test_whole_results_are_exact(device, dtype):
    n = np.arange(11, dtype=dtype)
    tens, twos = np.array([10**i for i in range(11)], dtype), np.exp2(n)
    assert_matches(10 ** put(n, device), tens, ulps=0)
    assert_matches((-2) ** put(n, device), twos * (-1) ** n, ulps=0)
    assert_matches(tw.log10(put(tens, device)), n, ulps=0)
    assert_matches(tw.log2(put(twos, device)), n, ulps=0)
    assert_matches(tw.hypot(put(3 * n, device), 4 * n), 5 * n, ulps=0)


@pytest.mark.parametrize("other", [(), (1031,), (701, 1), (701, 1031)])
def test_large_inputs_are_split_over_threads_correctly(device, other):
    x, y = sample("float32", (701, 1031)), sample("float32", other, seed=1)
    check(
        device,
        lambda x, y: tw.where(x < y, x - y, y),
        lambda x, y: np.where(x < y, x - y, y),
        x,
        y,
        ulps=0,
    )


def test_bad_operands_are_refused(device):
    floats, ints = put(np.ones((2, 3)), device), put(np.arange(3), device)
    with pytest.raises(tw.errors.InvalidArgumentError, match=r"\(2, 3\) and \(2,\)"):
        tw.add(floats, np.ones(2))
    with pytest.raises(tw.errors.DTypeError, match="float64"):
        tw.bitwise_and(floats, floats)
    with pytest.raises(tw.errors.DTypeError, match="complex128"):
        tw.less(floats, 1j)
    with pytest.raises(tw.errors.InvalidArgumentError, match="negative powers"):
        tw.pow(ints, -1).numpy()
    with pytest.raises(OverflowError):
        tw.add(tw.astype(ints, tw.uint8), 256)


def test_a_complex_product_is_rounded_as_numpy_rounds_it():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 200)) + 1j * rng.normal(size=(2, 200))

    def fused(a, b, c):
        return float(Fraction(a) * Fraction(b) + Fraction(c))

    for got, right in (tw.asarray(x) * y, y), (tw.asarray(x) ** 2, x):
        want = [
            complex(fused(a.real, b.real, -a.imag * b.imag), fused(a.real, b.imag, a.imag * b.real))
            for a, b in zip(x, right, strict=True)
        ]
        np.testing.assert_array_equal(got.numpy(), want)
        if not np.array_equal(x * right, want):
            pytest.skip("NumPy does not fuse its products on this processor")
