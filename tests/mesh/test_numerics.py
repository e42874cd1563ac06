"""Reductions, products, transforms and factorisations: their answers, and what they move."""

import numpy as np
import pytest
from checks import assert_same, layouts, moved

import tensorwire as tw


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def compare(got, want):
    pairs = zip(got, want, strict=True) if isinstance(want, tuple) else [(got, want)]
    for ours, theirs in pairs:
        assert_same(ours, theirs)


#: Functions of a tall matrix that need to move only small results.
SUMMARIES = {
    "standardise": lambda x: (x - x.mean(0)) / x.std(0),
    "var": lambda x: (x.var(ddof=1), x.var(1), np.nanstd(x, 0), np.average(x, 0, x[:, 0] ** 2)),
    "argmax": lambda x: (x.argmax(), x.argmin(0), x.argmin(1), np.nanargmax(x, 0)),
    "extremes": lambda x: (np.ptp(x, 0), x[x[:, 0] > 2].max(0)),
    "norm": lambda x: (np.linalg.norm(x), np.linalg.norm(x, 3, 0), np.linalg.norm(x, 2)),
    "cumsum": lambda x: (x.cumsum(0), x.cumsum(1), x.cumsum(), (1 + x / 99).cumprod(0)),
    "gram": lambda x: (x.T @ x, np.dot(x.T, x), np.tensordot(x, x, (0, 0)), np.inner(x.T, x.T)),
    "weights": lambda x: (x @ normal(4, 3), x @ normal(4), x[:, 0] @ x, x @ x[:3].T),
    "vectors": lambda x: (np.vecdot(x, x), np.vecdot(x, x, axis=0), np.vdot(x, x)),
    "outer": lambda x: np.outer(x[:, 0], x[0]),
    "einsum": lambda x: (
        np.einsum("ij,ik->jk", x, x),
        np.einsum("ij,ij->i", x, x),
        np.einsum("ij,ij", x, x),
        np.einsum("ij,jk,ik->i", x, normal(4, 4), x),
    ),
    "cov": lambda x: (np.cov(x.T), np.cov(x, rowvar=False), np.corrcoef(x[:, 0], x[:, 1])),
    "rows' spectra": lambda x: (np.fft.fft(x), np.fft.irfft(np.fft.rfft(x))),
    "qr": lambda x: (*np.linalg.qr(x), *np.linalg.qr(x.T)),
    "svd": lambda x: (*np.linalg.svd(x, False), *np.linalg.svd(x.T, False)),
    "rank": lambda x: (np.linalg.svdvals(x), np.linalg.matrix_rank(x), np.linalg.cond(x)),
    "pinv": lambda x: (np.linalg.pinv(x), np.linalg.pinv(x.T)),
    "lstsq": lambda x: np.linalg.lstsq(x[:, 1:], x[:, 0]),
    "polyfit": lambda x: np.polyfit(x[:, 0], x[:, 1], 3),
    "solve": lambda x: np.linalg.solve(normal(4, 4), x.T),
}


@pytest.mark.parametrize("name", SUMMARIES)
def test_tall_matrices_stay_where_they_are(line, name):
    a, results = normal(3001, 4), []
    x = tw.asarray(a, device=line)
    changes = moved(lambda: results.append(SUMMARIES[name](x)))
    compare(results[0], SUMMARIES[name](a))
    assert sum(changes.values()) < a.nbytes / 16, changes


@pytest.mark.parametrize("name", ["standardise", "argmax", "cumsum", "gram", "qr", "svd", "lstsq"])
def test_every_layout_gives_the_same(grid, name):
    a = normal(23, 4)
    for sharding in layouts(grid, 2):
        compare(SUMMARIES[name](tw.shard(a, sharding, mesh=grid)), SUMMARIES[name](a))


def test_running_sums_never_fall_between_shards(line):
    a = np.tile(np.abs(normal(3000, 1)), (1, 40)) * np.arange(1, 41)
    a[1000::1000] = 0
    assert (np.diff(tw.asarray(a, device=line).cumsum(0).numpy(), axis=0) >= 0).all()


def test_large_products(mesh):
    a = normal(31, 31)
    x = tw.asarray(a, device=mesh)
    compare((x @ x, x.T @ x, x @ x.T), (a @ a, a.T @ a, a @ a.T))


def test_complex_factors_have_numpys_phases(line):
    a = normal(50, 3) + 1j * normal(3, 50).T
    for name in "qr", "svd":
        compare(SUMMARIES[name](tw.asarray(a, device=line)), SUMMARIES[name](a))


@pytest.mark.parametrize("n", [1000, 1009])
def test_long_signals(mesh, n):
    def spectra(x):
        return np.fft.fft(x), np.fft.ifft(x[:, None], axis=0), np.fft.rfft(x), np.fft.irfft(x, n)

    compare(spectra(tw.asarray(normal(n), device=mesh)), spectra(normal(n)))


@pytest.mark.parametrize("sharding", [(0,), (1,), (2,)])
def test_a_transform_of_all_axes_changes_the_layout_once(line, sharding):
    a, results = normal(6, 9, 12) + 0j, []
    x = tw.shard(a, [line.axis_names[0] if i in sharding else None for i in range(3)], mesh=line)
    changes = moved(lambda: results.append(np.fft.fftn(x)))
    assert changes == {"all_to_all": a.nbytes * 2 // 3}
    assert_same(results[0], np.fft.fftn(a))


def test_a_bad_matrix_raises_at_the_call_and_is_named(mesh):
    a = normal(7, 2, 2)
    a[5] = 0
    with pytest.raises(np.linalg.LinAlgError, match=r"index \(5,\) is singular"):
        np.linalg.inv(tw.asarray(a, device=mesh))
    a = normal(40, 2)
    a[33, 1] = np.nan
    with pytest.raises(np.linalg.LinAlgError, match="NaN"):
        np.linalg.svd(tw.asarray(a, device=mesh), full_matrices=False)
    tw.sync()


def test_gradients_and_traces_stay_distributed(line):
    def loss(x):
        q, r = tw.linalg.qr(x)
        u, s, _ = tw.linalg.svd(x, full_matrices=False)
        parts = q * x, r, u * x, s, tw.std(x, axis=0), tw.linalg.pinv(x).T, tw.max(x, axis=0)
        return sum(tw.sum(part**3) for part in parts) + tw.sum(tw.cumulative_sum(x, axis=0))

    a, results = normal(3001, 3), []
    x = tw.asarray(a, device=line)
    changes = moved(lambda: results.append(tw.grad(loss)(x)))
    assert sum(changes.values()) < a.nbytes / 8, changes
    for got in (results[0], tw.function(tw.grad(loss))(x)):
        assert_same(got, tw.grad(loss)(tw.asarray(a)).numpy())


def test_arrays_that_no_worker_could_hold():
    a = normal(800_000, 16)  # of 98 MiB
    with tw.LocalCluster(6, memory_limit="96MiB") as cluster:
        x = tw.asarray(a, device=cluster.mesh)
        assert_same(((x - x.mean(0)) / x.std(0)).max(0), ((a - a.mean(0)) / a.std(0)).max(0))
        u, s, vh = np.linalg.svd(x, full_matrices=False)
        assert_same(u.T @ x, s.numpy()[:, None] * vh.numpy())
        del u
        assert_same(x.cumsum(0)[-1], a.sum(0))
        del x
        signal = a.ravel().view(complex)
        assert_same(
            np.fft.fft(tw.asarray(signal, device=cluster.mesh))[-9:], np.fft.fft(signal)[-9:]
        )
