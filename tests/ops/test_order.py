"""Searching, sorting and set functions."""

import itertools

import numpy as np
import pytest
from harness import (
    ALL,
    BOOL,
    COMPLEX,
    FLOATS,
    REAL,
    arrays,
    assert_matches,
    axes,
    check,
    each,
    put,
    run,
    sample,
    shapes,
    widened,
)
from hypothesis import given
from hypothesis import strategies as st

import tensorwire as tw


@pytest.mark.covers("ArgMax", "ArgMin")
@each(REAL + BOOL)
@given(data=st.data())
def test_argmax_and_argmin(device, dtype, data):
    x = data.draw(arrays(dtype, shapes(min_side=1), special=True))
    axis = data.draw(st.sampled_from([*range(-x.ndim, x.ndim), None]))
    options = {"axis": axis, "keepdims": data.draw(st.booleans())}
    check(device, tw.argmax, widened(np.argmax), x, **options)
    check(device, tw.argmin, widened(np.argmin), x, **options)


@pytest.mark.covers("Where")
@each(ALL)
@given(data=st.data())
def test_nonzero(device, dtype, data):
    x = data.draw(arrays(dtype, shapes(min_dims=1), special=True))
    check(device, tw.nonzero, widened(np.nonzero), x)
    options = {"axis": data.draw(axes(x.ndim)), "keepdims": data.draw(st.booleans())}
    check(device, tw.count_nonzero, widened(np.count_nonzero), x, **options)


def stable_order(x, axis, descending):
    if not descending:
        return np.argsort(x, axis=axis, stable=True)
    return np.argsort(~x if x.dtype.kind in "biu" else -x, axis=axis, stable=True)


def check_sorts(device, x, **options):
    order = widened(stable_order)(x, **options)
    assert_matches(run(device, tw.argsort, x, **options), order, device)
    want = np.take_along_axis(x, order, options["axis"])
    got = run(device, tw.sort, x, **options)
    assert_matches(got, want, device, ulps=0)
    assert got.numpy().tobytes() == want.tobytes(), "zeros and NaNs keep their bits and order"


@pytest.mark.covers("TwSort", "TwArgSort")
@each(ALL)
@given(data=st.data())
def test_sort(device, dtype, data):
    x = data.draw(arrays(dtype, shapes(min_dims=1), special=True))
    axis = data.draw(st.integers(-x.ndim, x.ndim - 1))
    check_sorts(device, x, axis=axis, descending=data.draw(st.booleans()))


@each(REAL)
def test_long_sorts(device, dtype):
    x = sample(dtype, (70_000, 2), low=-3e4, high=3e4, special=0.01)
    check_sorts(device, x, axis=0, descending=False)
    check_sorts(device, x.reshape(-1, 700)[:20], axis=1, descending=True)


@pytest.mark.covers("LowerBound", "UpperBound")
@each(REAL + BOOL)
@given(data=st.data())
def test_searchsorted(device, dtype, data):
    table = data.draw(arrays(dtype, shapes(1, 1, max_side=30), special=True))
    values = data.draw(arrays(dtype, special=True))
    sorter = widened(np.argsort)(table)
    for side in ["left", "right"]:
        reference = widened(np.searchsorted)
        check(device, tw.searchsorted, reference, table[sorter], values, side=side)
        check(device, tw.searchsorted, reference, table, values, side=side, sorter=sorter)


def test_searching_promotes(device):
    table = np.array([1, 2, 4], "int8")
    check(device, tw.searchsorted, np.searchsorted, table, 2.5)
    check(device, tw.searchsorted, np.searchsorted, table, np.array([258, -300]))
    check(device, tw.isin, np.isin, table, np.array([257.0, 2.0]))
    check(device, tw.isin, np.isin, 4, table)
    check(device, tw.isin, np.isin, table, 4)


def test_bounds_search_each_row(device):
    tables, values = np.array([[1, 3, 3], [0, 0, 9]]), np.array([[3, 4], [0, 5]])
    want = np.array([[3, 3], [2, 2]], "int32")
    assert_matches(run(device, tw.raw_op, "UpperBound", tables, values), want, device)


@pytest.mark.covers("TwIsIn")
@each(ALL)
@given(data=st.data())
def test_isin(device, dtype, data):
    x1, x2 = (data.draw(arrays(dtype, special=True)) for _ in range(2))
    invert = data.draw(st.booleans())
    want = (x1[..., None] == x2.ravel()).any(-1) != invert
    assert_matches(run(device, tw.isin, x1, x2, invert=invert), want, device)


def unique_all(x):
    """NumPy's, with NaNs in the order in which they appear, which it does not promise."""
    flat = x.ravel()
    order = np.argsort(flat, stable=True)
    new = np.ones(flat.size, bool)
    new[1:] = flat[order][1:] != flat[order][:-1]
    inverse = np.empty(flat.size, np.int64)
    inverse[order] = np.cumsum(new) - 1
    return flat[order[new]], order[new], inverse.reshape(x.shape), np.bincount(inverse)


@pytest.mark.covers("TwUniqueAll", "TwUniqueCounts", "TwUniqueValues")
@each(ALL)
@given(data=st.data())
def test_unique(device, dtype, data):
    x = data.draw(arrays(dtype, special=True))
    values, _, inverse, counts = want = widened(unique_all)(x)
    exact = {"device": device, "ulps": 0, "signed_zeros": True}
    assert_matches(run(device, tw.unique_all, x), want, **exact)
    assert_matches(run(device, tw.unique_counts, x), (values, counts), **exact)
    assert_matches(run(device, tw.unique_inverse, x), (values, inverse), **exact)
    assert_matches(run(device, tw.unique_values, x), values, **exact)


def test_unique_results_have_the_standards_fields(device):
    x = sample("int32", (40, 9))
    for name in ["unique_all", "unique_counts", "unique_inverse"]:
        got, want = getattr(tw, name)(put(x, device)), getattr(np, name)(x)
        assert got._fields == want._fields
        assert_matches(got, want, device)


@pytest.mark.covers("Unique", "UniqueWithCounts")
@given(x=arrays(FLOATS + COMPLEX + REAL, shapes(1, 1, max_side=30), special=True))
def test_tensorflow_unique_keeps_first_appearances(device, x):
    values, first, inverse, counts = widened(unique_all)(x)
    seen = np.argsort(first)
    want = values[seen], np.argsort(seen)[inverse].astype("int32"), counts[seen].astype("int32")
    assert_matches(run(device, tw.raw_op, "UniqueWithCounts", x), want, device, ulps=0)
    assert_matches(run(device, tw.raw_op, "Unique", x), want[:2], device, ulps=0)


@pytest.mark.covers("TopKV2")
@each(REAL)
@given(data=st.data())
def test_top_k(device, dtype, data):
    x = data.draw(arrays(dtype, shapes(min_dims=1)))
    k = data.draw(st.integers(0, x.shape[-1]).map(lambda fewer: x.shape[-1] - fewer))
    order = widened(stable_order)(x, -1, True)[..., :k]
    want = np.take_along_axis(x, order, -1), order.astype("int32")
    assert_matches(run(device, tw.raw_op, "TopKV2", x, np.int32(k)), want, device, ulps=0)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: tw.argmax(x[:0]), ValueError, "empty"),
        (lambda x: tw.argmin(x, axis=2), IndexError, "axis 2"),
        (lambda x: tw.argmax(x, axis=(0, 1)), TypeError, "integer"),
        (lambda x: tw.nonzero(x[0, 0]), ValueError, "scalar"),
        (lambda x: tw.sort(x[0, 0]), IndexError, "rank 0"),
        (lambda x: tw.argsort(x, axis=-3), IndexError, "axis -3"),
        (lambda x: tw.searchsorted(x, 1), ValueError, "vector"),
        (lambda x: tw.searchsorted(x[0], 1, side="up"), ValueError, "'up'"),
        (lambda x: tw.searchsorted(x[0], 1, sorter=x[0]), TypeError, "integers"),
        (lambda x: tw.searchsorted(x[0], 1, sorter=np.arange(2)), ValueError, "shape"),
        (lambda x: tw.raw_op("TopKV2", x, np.int32(4)), ValueError, "4 elements"),
        (lambda x: tw.raw_op("LowerBound", x, x[:1]), ValueError, "as many rows"),
        (lambda x: tw.raw_op("Unique", x), ValueError, "vector"),
    ],
)
def test_mistakes_raise_at_the_call(device, call, error, message):
    with pytest.raises(error, match=message) as raised:
        call(put(np.ones((2, 3)), device))
    assert isinstance(raised.value, tw.errors.Error)


@pytest.mark.parametrize("name", ["uint64", "int8", "float32"])
def test_many_searches_in_one_table(name):
    values = sample(name, 5000, special=0.1)
    for length, side in itertools.product([1, 2, 3, 7, 8, 100], ["left", "right"]):
        table = np.sort(sample(name, length, seed=length, special=0.3))
        check("cpu", tw.searchsorted, np.searchsorted, table, values, side=side)


@pytest.mark.covers("TwSampleRun", "TwAdvanceCuts", "TwCutRun", "TwMerge")
@pytest.mark.covers("TwMergeOrigins", "TwInterleave")
def test_runs_are_cut_at_exact_ranks_and_merged():
    runs = [np.array([1.0, 2, 2, 2, 9]), np.array([0.0, 2, 2])]
    cuts, sizes, ranks = np.zeros((2, 1, 3), np.int64), np.array([5, 3]), np.array([0, 4, 8])
    for step in 2, 1:
        samples = [
            tw.raw_op("TwSampleRun", x, cuts, index=i, step=step, count=2)
            for i, x in enumerate(runs)
        ]
        cuts = tw.raw_op("TwAdvanceCuts", *samples, cuts, sizes, ranks, step=step)
    assert cuts.tolist() == [[[0, 3, 5]], [[0, 1, 3]]]
    parts = [tw.raw_op("TwCutRun", x, cuts, index=i, N=2)[1] for i, x in enumerate(runs)]
    shape, indices = np.array([4]), [np.array([3, 4]), np.array([6, 7])]
    assert tw.raw_op("TwMerge", cuts, shape, *parts, index=1).tolist() == [2, 2, 2, 9]
    origins = tw.raw_op("TwMergeOrigins", cuts, shape, *parts, index=1)
    assert tw.raw_op("TwInterleave", origins, *indices).tolist() == [3, 6, 7, 4]
    for too_few in indices[:1], [indices[0], indices[1][:1]]:
        with pytest.raises(tw.errors.OutOfRangeError, match="more than the parts have"):
            tw.raw_op("TwInterleave", origins, *too_few).numpy()
    whole = tw.raw_op("TwMerge", cuts, shape, parts[0], runs[1], index=1, whole=True)
    assert whole.tolist() == [2, 2, 2, 9]
    with pytest.raises(tw.errors.OutOfRangeError, match="a run of 3"):
        tw.raw_op("TwCutRun", runs[1], cuts, N=2)[0].numpy()
    with pytest.raises(tw.errors.OutOfRangeError, match="a part of 2"):
        tw.raw_op("TwMerge", cuts, shape, *parts).numpy()


@pytest.mark.covers("TwInterpPart")
def test_interpolating_by_stretches_in_any_order():
    x = np.array([-1, 0, 0.5, 1, 1.5, 2, 3, 4, 5, np.nan])
    knots, values = np.array([0.0, 1, 1, 2, 4]), np.array([3.0, 5, -1, 0, 8])
    for order in itertools.permutations(range(4)):
        found = x
        for i in order:
            stretch = knots[i : i + 2], values[i : i + 2]
            found = tw.raw_op("TwInterpPart", found, x, *stretch, first=i == 0, last=i == 3)
        np.testing.assert_array_equal(found.numpy(), np.interp(x, knots, values))
    with pytest.raises(tw.errors.InvalidArgumentError, match="do not suit"):
        tw.raw_op("TwInterpPart", x[1:], x, knots, values)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("side", ["left", "right"])
def test_searches_among_even_edges(dtype, side):
    rng = np.random.default_rng(0)
    even = np.linspace(-3, 3, 61)
    odd = [np.nan, np.inf, -np.inf, -0.0, 0.0, 1e38, -1e38]
    tables = [even, even + rng.uniform(-0.01, 0.01, 61), even**3, even * 1e-40, [0, 1], [1, 1]]
    for table in [*tables, [*even, np.inf], [-np.inf, *even], [*even, np.nan]]:
        edges = np.array(table, dtype)
        near = [np.nextafter(edges, edges.dtype.type(end)) for end in (-9, 99)]
        x = np.concatenate([edges, *near, rng.uniform(-4, 4, 40_000), odd], dtype=dtype)
        assert_matches(tw.searchsorted(edges, x, side=side), np.searchsorted(edges, x, side))
