"""Sorts, quantiles, searches and sets."""

import numpy as np
import pytest
from checks import assert_same, layouts, moved

import tensorwire as tw

RNG = np.random.default_rng(0)
#: Most elements have equals, and some are NaNs.
TIED = np.where(RNG.random(600) < 0.03, np.nan, RNG.integers(-40, 40, 600) / 2)
NUMBERS = RNG.integers(0, 900, 600) / 2


def sorted_in_place(x):
    x = x.copy()
    x.sort()
    return x


OF_VECTORS = {
    "sort": lambda x, y: (np.sort(x), np.sort(y > 9), np.sort(y + 1j * y[::-1])),
    "argsort": lambda x, y: np.argsort(x, kind="stable"),
    "in place": lambda x, y: sorted_in_place(x),
    "lexsort": lambda x, y: np.lexsort((y, x)),
    "partition": lambda x, y: (np.partition(y, 70)[70], y[np.argpartition(y, 70)[70]]),
    "median": lambda x, y: (np.median(x), np.median(y), np.nanmedian(x), np.median(y[y > 9])),
    "quantile": lambda x, y: (np.quantile(y, [0.1, 0.77]), np.nanpercentile(x, 30)),
    "weighted": lambda x, y: np.nanquantile(x, 0.3, weights=y, method="inverted_cdf"),
    "searchsorted": lambda x, y: (
        np.searchsorted(np.sort(y), x),
        np.searchsorted(np.sort(x), 3.0, "right"),
        np.searchsorted(y, x, sorter=np.argsort(y)),
    ),
    "digitize": lambda x, y: np.digitize(x, [7, 2, -3]),
    "interp": lambda x, y: (np.interp(y, [0, 99, 300], [1, 5, 2]), np.interp(x, np.sort(y), y)),
    "unique": lambda x, y: (np.unique(x), np.unique(x, equal_nan=False), np.unique(y[y > 400])),
    "unique with counts": lambda x, y: np.unique(x, return_counts=True),
    "unique with all": lambda x, y: np.unique(x, True, True, True),
    "unique rows": lambda x, y: np.unique((y // 200).reshape(-1, 2), True, True, True, axis=0),
    "isin": lambda x, y: (np.isin(x, y), np.isin(x, [1, 2.5]), np.isin([1, 2.25], x)),
    "intersect1d": lambda x, y: (np.intersect1d(x, y), *np.intersect1d(x, y, return_indices=True)),
    "other sets": lambda x, y: (np.union1d(x, y), np.setdiff1d(y, x), np.setxor1d(y, y + 100)),
}


def compare(got, want):
    for each in zip(got, want, strict=True) if isinstance(want, tuple) else [(got, want)]:
        assert_same(*each)


@pytest.mark.parametrize("name", OF_VECTORS)
def test_functions_of_vectors(line, name):
    x, y = tw.asarray(TIED, device=line), tw.asarray(NUMBERS, device=line)
    compare(OF_VECTORS[name](x, y), OF_VECTORS[name](TIED, NUMBERS))


@pytest.mark.parametrize("columns", [2, 30])
def test_along_each_axis_in_each_layout(mesh, columns):
    def work(x):
        along = [np.sort, lambda x, axis: np.argsort(x, axis, kind="stable"), np.nanmedian]
        return *(f(x, axis) for f in along for axis in (0, 1, None)), np.unique(x)

    values = TIED.reshape(-1, columns)
    for sharding in layouts(mesh, 2):
        compare(work(tw.shard(values, sharding, mesh=mesh)), work(values))


def test_a_sort_keeps_the_shards_even_among_equal_elements(line):
    x = tw.asarray(np.where(NUMBERS < 440, 7, NUMBERS), device=line)
    for result in tw.sort(x, descending=True), tw.argsort(x):
        assert [shard.shape for shard in result.shards] == [(200,)] * 3
    values = x.numpy()
    strays = np.count_nonzero(np.argsort(values, kind="stable") // 200 != np.arange(600) // 200)
    assert moved(lambda: tw.sort(x))["all_to_all"] == strays * x.itemsize


def test_few_distinct_values_move_little(line):
    labels = tw.asarray(np.arange(30000) % 3, device=line)
    assert sum(moved(lambda: np.unique(labels, return_counts=True)).values()) < labels.nbytes / 50


def test_a_traced_sort_of_what_a_mask_leaves(mesh):
    def work(x):
        kept = x[x > 100]
        return np.sort(kept), np.argsort(kept, kind="stable"), np.median(kept), np.unique(kept)

    compare(tw.function(work)(tw.asarray(NUMBERS, device=mesh)), work(NUMBERS))


def test_the_gradient_of_a_sort(line):
    slopes = tw.grad(lambda x: tw.sum(tw.sort(x) * np.arange(600.0)))
    ranks = np.argsort(np.argsort(NUMBERS, kind="stable")).astype(float)
    assert_same(slopes(tw.asarray(NUMBERS, device=line)), ranks)


def test_an_array_that_no_worker_could_hold():
    n = 17_000_000
    with tw.LocalCluster(4, memory_limit="128MiB", shared_memory=False) as cluster:
        x = (tw.arange(n, device=cluster.mesh) * 7919 % n).astype(float).wait()
        for work in np.sort, np.unique:
            assert np.array_equal(work(x).numpy(), np.arange(n))
        assert float(np.median(x)) == (n - 1) / 2
        # Each column holds all the numbers of one remainder.
        columns = np.median(x.reshape(-1, 100), axis=0)
        assert_same(columns, np.arange(100) * 7919 % 100 + (n - 100) / 2)


def test_algorithms_on_workers_that_hold_four_shares():
    n, step = 16_000_000, 7919
    some = np.arange(1, n, 100_003)
    with tw.LocalCluster(4, memory_limit=n * 8, shared_memory=False) as cluster:
        x = (tw.arange(n, device=cluster.mesh) * step % n).astype(float).wait()
        assert_same(np.argsort(x).wait()[some * step % n], some)
        assert_same(np.interp(x, [0, n], [0, 2 * n]).wait()[some], some * step % n * 2.0)
        x = np.fft.rfft(x).wait()
        x = np.fft.irfft(x).wait()
        assert np.array_equal(x[some].numpy().round(), some * step % n)
        indices = (tw.arange(n // 2, device=cluster.mesh) * step % n).wait()
        x[indices] = tw.arange(n / 2, device=cluster.mesh).wait()
        assert_same(x.wait()[some // 2 * step % n], some // 2 * 1.0)
