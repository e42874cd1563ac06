"""The options and methods of NumPy's ufuncs, called on tensors."""

import warnings

import numpy as np
import pytest
import scipy.special
from harness import ALL, INTEGERS, REAL, assert_matches, check, each, put, sample, widened
from one_liners import after, check_gradient, check_line, check_mistake, listed

import tensorwire as tw

UFUNCS = sorted({u for u in vars(np).values() if isinstance(u, np.ufunc)} - {np.isnat}, key=str)
#: The second operand of ldexp is of another kind than its result, so it cannot be folded.
ELEMENTWISE = [u for u in UFUNCS if u.signature is None and u.nout == 1 and u is not np.ldexp]

SMOOTH = listed("""
    np.maximum.accumulate(w); np.minimum.accumulate(c, 2); np.logaddexp.accumulate(x, 1)
    np.subtract.accumulate(x); np.divide.accumulate(w); np.hypot.reduce(c, (0, 2), keepdims=True)
    np.logaddexp.reduce(x, 1, where=m); np.fmax.reduce(x, None); np.subtract.reduce(x, 1, initial=3)
    np.subtract.reduce(x, 1, initial=3, where=m); np.add.reduce(x, 1, initial=2, where=m)
    np.add.reduceat(w, [0, 4, 1, 5, 5, 10]); np.add.reduceat(x, i, 1); np.add.reduceat(w, [2, 3, 7])
    np.minimum.reduceat(x, [1, 2], 1); np.maximum.reduceat(w, i * 3); np.divide.reduceat(w, [0, 3])
    np.multiply.reduceat(c, [0, 2], -1); np.hypot.reduceat(w, [7, 2, 5]); np.subtract.outer(v, x)
    after(np.maximum.at, v, i, x[0]); after(np.minimum.at, x, (i % 3, i), v); np.ldexp(v, i)
    after(np.sin.at, v, [0, 0]); after(np.multiply.at, x, [0, 0, 2, 0], v); np.frexp(x)[0]
    after(np.logaddexp.at, v, i, 1); after(np.divide.at, x, (..., [1, 1]), v[:2])
    np.logaddexp2(x, v); np.divide(x, v * m, out=x * 0, where=m)
    np.log(x, out=x.copy(), where=x > 0); np.vecdot(x, x, axis=0, keepdims=True)
""")
OTHERS = listed("""
    np.reciprocal(m | True); np.hypot(u, i.astype("i1")); np.ldexp(1, i); np.add.reduce(array=x)
    after(np.add.at, u.astype("u8"), i, 2); after(np.multiply.at, u.astype("u8"), i, i)
    np.add(u, u, dtype="i2"); np.less(v, 0, dtype=bool); np.add(v, i, dtype="f4")
    np.abs(z, dtype="f8"); np.add(v, 1, out=i.copy(), casting="unsafe"); np.add(u, u, out=i.copy())
    np.sqrt(i, signature="f->f", casting="unsafe"); np.add(v, 1, out=x.copy()); np.sin(x, order="F")
    np.add(x, 1, where=m, out=None)[:, 2:]; np.divmod(i, 2, out=(i.copy(), None))
    np.modf(v, out=(v.copy(), f.copy()), where=m); np.power(i, i - 1, out=i.copy(), where=i > 0)
    np.multiply.outer(i, u, dtype="f4"); np.conj(m); np.add.reduce(u, dtype="u1")
    np.add.reduce(u, out=np.zeros_like(v[0])); np.add.reduce(m, dtype=bool); np.add.reduce(v[0])
    np.add.reduce(x, ()); np.logical_and.reduce(e); np.hypot.reduce(e); np.fmin.reduce(g, 1)
    np.maximum.reduce(e, initial=2); np.gcd.reduce(k[:1]); np.add.reduce(x, initial=None)
    np.maximum.accumulate(g); np.fmax.accumulate(g); np.maximum.accumulate(e)
    np.add.accumulate(m, dtype=bool); np.add.reduceat(m, [0, 2]); np.add.reduceat(x, [])
    after(np.maximum.at, g, [1, 1], g[0]); after(np.add.at, i, [0, 0], -0.5); np.frexp(odd)
    after(np.add.at, m, i, True); after(np.maximum.at, u, [1, 1], [300, 7]); np.ldexp(odd, 1074)
    after(np.minimum.at, x, x > 0, 1); after(np.negative.at, x, 1); after(np.multiply.at, v, [], 2)
    np.ldexp(odd, -1000); np.ldexp(f, 3); np.spacing(odd); np.bitwise_count(k); np.lcm(k, 6)
    np.logaddexp2(odd, odd[:, None]); np.fmax(u, 7); np.fmin(f, 0.1)
""")


@pytest.mark.parametrize("call", SMOOTH + OTHERS)
def test_it_agrees_with_numpy_on_the_device(device, call):
    check_line(device, call)


@pytest.mark.parametrize("call", SMOOTH)
def test_it_has_numpys_slope(call):
    check_gradient(call)


@pytest.mark.parametrize(
    "call",
    listed("""
        np.add(v, 1, dtype="i8"); np.add(v, 1, out=i); np.add(v, f, casting="no"); np.fmax.reduce(e)
        np.add(x, 1, out=v); np.add(v, 1, out=v, where=i); np.subtract.reduce(x, None); np.gcd(v, v)
        np.fmax.reduce(v, where=m); np.maximum.accumulate(v[0]); np.add.reduceat(v, [4]); np.fabs(z)
        np.add.reduceat(v, i + 1); np.add.reduceat(v, i - 1); np.maximum.at(v, [4], 0)
        np.ldexp(v, v); np.add.reduce(x, out=x); np.add.accumulate(x, None); np.less.reduce(v)
        np.fmax(u, 300)
    """),
)
def test_mistakes_raise_numpys_kind_of_error(call):
    # Not on a worker: NumPy never releases the operands of a reduction that raises.
    check_mistake("cpu", call)


def agrees(function, *arrays, oracle=None):
    """Checks the result, or else that NumPy refuses the dtypes too."""
    try:
        with warnings.catch_warnings(action="ignore"):
            expected = (oracle or function)(*arrays)
    except TypeError:
        with pytest.raises(TypeError):
            function(*put(arrays, "cpu"))
    else:
        assert_matches(function(*put(arrays, "cpu")), expected, ulps=256, atol=1e-6)


@pytest.mark.parametrize("ufunc", ELEMENTWISE, ids=lambda ufunc: ufunc.__name__)
def test_every_ufunc_has_numpys_methods(ufunc):
    def reduced_by_rows(x):
        return np.stack([ufunc.reduce(rows) for rows in (x[:3], x[3:], x[1:])])

    # With AVX-512, NumPy's own reduceat of these two skips the middle of each run.
    by_rows = reduced_by_rows if ufunc in (np.power, np.arctan2) else None
    key = np.array([2, 0, 2, 2])
    for dtype in "bool", "int16", "float64":
        a, b = (sample(dtype, (n, 2), low=1, high=3, seed=n) for n in (3, 4))
        if ufunc.nin == 1:
            if dtype == "float64" or f"{a.dtype.char}->{a.dtype.char}" in ufunc.types:
                agrees(lambda x, at: after(ufunc.at, x, at), a, key)
            continue
        agrees(ufunc.reduce, a)
        agrees(ufunc.accumulate, a)
        agrees(ufunc.outer, a, b)
        agrees(lambda x: ufunc.reduceat(x, [0, 3, 1]), b, oracle=by_rows)
        agrees(lambda x, at, y: after(ufunc.at, x, at, y), a, key, b)


@pytest.mark.covers("TwGcd")
@each(INTEGERS)
def test_gcd_and_lcm(device, dtype):
    a, b = (sample(dtype, 99, seed=seed, low=-120, high=120, special=0.3) for seed in (1, 2))
    check(device, np.gcd, np.gcd, a, b)
    check(device, np.lcm, np.lcm, a, b)
    check(device, np.bitwise_count, np.bitwise_count, a)


@pytest.mark.covers("TwSumRuns", "TwMaxRuns", "TwMinRuns")
@pytest.mark.parametrize("ufunc", [np.add, np.maximum, np.minimum], ids=["sum", "max", "min"])
def test_runs_of_any_length(device, ufunc):
    for dtype in ALL if ufunc is np.add else (ALL[0], *REAL):
        for shape in (9,), (9, 0), (40, 3), (40_000,), (9000, 9):
            if dtype.itemsize == 8 or shape[0] < 99:
                x = sample(dtype, shape, low=1)
                starts = np.array([1, 2, 2, 7, 0, len(x) - 1, 3])
                check(device, ufunc.reduceat, widened(ufunc.reduceat), x, starts, ulps=256)


@pytest.mark.covers("TwScatterMax", "TwScatterMin")
@pytest.mark.parametrize("ufunc", [np.maximum, np.minimum], ids=["max", "min"])
def test_extremes_at_places(device, ufunc):
    def updated(x, places, values):
        return after(ufunc.at, x, places, values)

    for dtype in (ALL[0], *REAL):
        x, values = (sample(dtype, (n, 2), seed=n, special=0.1) for n in (9, 30))
        check(device, updated, updated, x, sample("int64", 30, low=-9, high=8), values, ulps=0)


@pytest.mark.parametrize("name", listed("cbrt; erf; erfc; exp10; expit; expm1; log_expit; ndtr"))
def test_scipys_ufuncs_stay_on_the_device(device, name):
    ufunc = getattr(scipy.special._ufuncs, name)
    for dtype in "int8", "float32", "float64":
        check(device, ufunc, ufunc, sample(dtype, 20), ulps=128)


def test_a_ufunc_that_we_lack_is_left_to_numpy(device):
    a, gamma = np.array([1.0, 4, 5]), scipy.special._ufuncs.gamma
    x, here = put(a.copy(), device), np.zeros(6)
    assert type(gamma(x)) is np.ndarray
    assert gamma(x, out=x, where=x > 4) is x
    gamma.at(x, [1])
    assert x.tolist() == [1, 6, 24]
    np.add.at(here, put(np.array([5, 5]), device), x[1:])
    assert here[5] == 30


@pytest.mark.parametrize(
    "other",
    [np.datetime64("2020-01-01"), np.arange(3).astype(object), np.ma.masked_equal([1, 2, 3], 2)],
    ids=["date", "objects", "masked"],
)
def test_operands_that_no_tensor_holds_are_left_to_numpy(device, other):
    a = np.array([4, 0, 7])
    result, expected = np.add(other, put(a, device)), other + a
    assert (type(result), result.dtype) == (type(expected), expected.dtype)
    assert result.tolist() == expected.tolist()


def test_only_the_axis_that_is_folded_needs_a_known_size(device):
    def folded(x):
        rows = x[x[:, 0] > 0]
        none = np.logical_and.reduce(x[x > 99])
        return np.maximum.accumulate(rows, 1), np.add.reduceat(rows, [0, 2], 1), none

    check(device, folded, folded, sample("float64", (6, 4)))


def test_a_packed_value_is_updated_member_by_member(tw_cluster):
    def updated(x):
        return after(np.multiply.at, x, [0, 0, 2], x[1]) + np.hypot.reduceat(x, [2, 0, 1])

    arrays = [sample("float64", (3, 2), seed=seed) for seed in (1, 2)]
    packed = tw.pack(list(map(put, arrays, tw_cluster.devices)))
    assert_matches(tw.unpack(updated(packed)), list(map(updated, arrays)))
