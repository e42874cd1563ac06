"""NumPy's statistics, calculus and algebra on tensors, line by line against NumPy."""

import numpy as np
import pytest
from harness import assert_matches, put, sample
from one_liners import check_gradient, check_line, check_mistake, evaluate, listed, operands

import tensorwire as tw

T = "np.array([0, 1, 1.5, 4])"
#: These are differentiated too.
SMOOTH = listed(f"""
    x.sum(1, where=m, initial=2); x.mean(1, where=m); x.var(1, where=m, ddof=1); x.std(0, ddof=1)
    np.std(x, 0, mean=x[:1]); np.max(x[x > 9], initial=0) + x[0]; x.min(1, where=m, initial=0)
    np.nansum(g + v[:3], 1); np.nanprod(g, 0); np.nancumsum(g); np.nancumprod(g, 1)
    np.nanmean(g, 1); np.nanstd(g, correction=1); np.nanvar(g, 0, keepdims=True)
    np.nanmax(g[:2], 0); np.median(x, 1); np.nanmedian(g[:2], 0); np.median(x[x > 0])
    np.quantile(c, [[0.1], [0.9]], (2, 0)); np.percentile(x, [25, 75], 0, keepdims=True)
    np.nanquantile(g[:2], [0.3, 1], 0); np.quantile(w, abs(v) / 11); np.average(x, 1, v)
    np.average(c, (2, 1), x.T); np.cov(x, v); np.cov(x, aweights=abs(v), fweights=i, ddof=2)
    np.corrcoef(x, rowvar=False); np.bincount(i, v, 6)
    np.histogram(w, 4, weights=abs(w), density=True)[0]; np.histogram_bin_edges(x, 3)
    np.interp(x / 2, {T}, v); np.interp(w, np.sort(v), v * v, -1, 7); np.interp(w, v, v, period=3)
    np.convolve(w, v); np.convolve(v, w, "same"); np.correlate(w, v); np.correlate(v, w, "same")
    np.convolve(w[w > 0], w[:10], "same"); np.gradient(w, 0.5); np.gradient(x, {T}, axis=1)
    np.gradient(x, np.sort(v), axis=-1, edge_order=2); np.trapezoid(x, v)
    np.trapezoid(x, dx=2, axis=0); np.polyval(v, x); np.polyfit(v, x.T, 2)
    np.polyfit(w, np.sin(w), 1, w=w, cov=True)[1]; np.polymul(v, w); np.polysub(v, w)
    np.polyder(w, 2); np.polyint(v, 2, [1, 2]); np.poly(v); np.polydiv(w[:6], v)[0]
    np.linalg.lstsq(x.T, v)[0]; np.linalg.lstsq(x.T, v)[1]; np.linalg.cond(x)
    np.linalg.lstsq(x, x[:, :2])[0]; np.linalg.cond(x[:, :3], 1)
    np.linalg.multi_dot([v, x.T, x, v]); np.linalg.norm(c, 3, 1)
    np.linalg.norm(c, "nuc", (2, 0), True); np.linalg.eigvalsh(x[:, 1:], "U")
    np.linalg.pinv(x[:, 1:], hermitian=True); np.cross(x[:, :2], x[:, 1:])
    np.cross(x, x[::-1], axis=0)
""")
OTHERS = listed(f"""
    u.sum(dtype="f4"); u.mean(dtype=int); k.var(0, "f4"); f.std(ddof=4); z.var(where=m)
    e.max(0, initial=1); np.max(i[i > 9], initial=0); np.sum(f, out=v[0, ...].copy())
    np.max(x, 0, out=i.copy()); z.max(); np.argmin(z.real.round(-1) + z * 1j)
    np.dot(x, v, out=v[:3].copy()); np.nanmax(g * np.nan, 0); np.nanmin(g * np.nan, initial=3)
    np.nanargmax(g, 1); np.nanvar(g, 1, ddof=2); np.nanmean(k, where=k > 0); np.median(g, 1)
    np.median(e, 0); np.median(k, keepdims=True); np.median(odd[-3:-2] * 1e8); np.quantile(f, 0.3)
    np.quantile(f // 1, [0.3]); np.quantile(k, [0, 1]); np.percentile(g, 30, axis=1)
    np.nanpercentile(g, [10, 50], 1, method="nearest"); np.average(k, 0, returned=True)
    np.percentile(x, [0, 40, 100], 1, weights=i, method="inverted_cdf"); np.average(f, 0, u, True)
    np.cov(z, dtype="c8"); np.bincount(u); np.bincount(i[:0], minlength=2); np.digitize(odd, [0, 1])
    np.digitize(x, np.sort(v)[::-1], True); np.histogram(k); np.histogram(f, 3); np.histogram(e)
    np.histogram(u * 0); np.histogram(g, 2, (0, 2)); np.histogram(odd, [-np.inf, 0, np.inf])
    np.histogram(w[w > 99], 2); np.histogram(f, 2, (w.min(), w.max()), weights=u)
    np.histogram2d(v, i, [2, 3], density=True); np.histogram2d(v, f, [-9, 0, 2, 9], weights=i)
    np.histogramdd(k, (2, 3, 1), [None, (0, 9), None])[0]; np.interp(odd, {T}, z.real)
    np.interp(np.arange(18) / 2, np.arange(9), odd); np.interp(odd, odd[[0, 1, 5, 7]], v)
    np.interp(v, [0, 1], z[:2]); np.convolve(u, u); np.convolve(m, m); np.convolve(odd, [1, 2])
    np.correlate(z, z[:3], "full"); np.convolve(f, f, "valid"); np.gradient(k); np.gradient(f, {T})
    np.gradient(g, 2, 3); np.trapezoid(u); np.polyval([1, 2], f); np.polydiv(np.convolve(i, i), i)
    np.polyfit(i, f, 1, full=True); np.linalg.lstsq(k, f); np.linalg.lstsq(k[:, [0, 0]], v)[:3]
    np.linalg.pinv(np.outer(f, [1, 2]).astype("f4")); np.linalg.matrix_rank(k, 5)
    np.linalg.matrix_rank(v); np.linalg.cond(k[:3], "fro")
    np.linalg.tensorinv(k[1:].reshape(3, 1, 3)); np.linalg.tensorsolve(k[1:, None], v[1:])
    np.einsum("ij->i", k, dtype="f8", optimize="greedy"); np.linalg.norm(e, 3, 0)
""")
#: What NumPy gives here has a dtype or a length that Python must read.
EAGER = listed("""
    np.histogram(w, "stone")
    np.histogram(w, "auto"); np.histogram(k, "fd", (0, 9)); np.histogram(w, "doane")
    np.histogram(w, "scott"); np.linalg.eigvals(np.triu(x[:, 1:])); np.sort(np.roots(i))
    np.linalg.eig(np.diag(f)); np.roots(i * [0, 0, 1, 0]); np.poly(k[1:])
    np.poly1d(np.polyfit(v, f, 1))(x)
""")


@pytest.mark.covers("TwCorrelate", "TwAsPseudoInverse", "TwInterp")
@pytest.mark.parametrize("call", SMOOTH + OTHERS + EAGER)
def test_it_agrees_with_numpy(device, call):
    check_line(device, call, traced=call not in EAGER)


@pytest.mark.parametrize("call", SMOOTH)
def test_its_gradient_is_numpys_slope(call):
    check_gradient(call)


def test_only_checks_and_sizes_are_downloaded(tw_cluster):
    def downloaded():
        return sum(worker["bytes_to_client"] for worker in tw_cluster.stats())

    for call in SMOOTH + OTHERS:
        tensors = {name: put(a, tw_cluster.devices[0]) for name, a in operands(call).items()}
        before = downloaded()
        evaluate(call, tensors)
        assert downloaded() - before < 8, call


@pytest.mark.parametrize(
    "call",
    listed("""
        v.sum(where=x > 0); x.sum(where=i); u.max(initial=-1); np.sum(x, out=v)
        np.nanargmax(g * np.nan); np.nanmean(g, dtype=int); np.quantile(x, v)
        np.quantile(x, 0.5, method="up"); np.quantile(e, 1); np.quantile(v, 0.5, weights=i)
        np.quantile(v, 0.5, weights=i * 0, method="inverted_cdf"); np.average(x, weights=v)
        np.average(x, 0, v); np.cov(x, fweights=v); np.bincount(i, w); np.digitize(x, w)
        np.histogram(g); np.histogram(x, 0); np.histogram(x, w); np.histogram(x, 2.5)
        np.histogram(x, 2, (3, 1)); np.histogramdd(k, (2, 3)); np.interp(x, v, w); np.convolve(x, v)
        np.convolve(v, v, "odd"); np.gradient(v[:1]); np.gradient(x, 1, 2, 3); np.gradient(v, w)
        np.polyfit(v, w, 1); np.linalg.lstsq(x, v); np.linalg.norm(v, "fro"); np.linalg.cond(x, 1)
    """),
)
def test_mistakes_raise_as_in_numpy(call):
    check_mistake("cpu", call)


def test_numpys_own_errors_and_warnings(device):
    x = put(sample("float64", (3, 4)), device)
    for call in x.sum, x.cumsum, lambda axis: np.median(x, axis):
        with pytest.raises(np.exceptions.AxisError, match="axis 2 is out of range"):
            call(2)
    with pytest.raises(ZeroDivisionError):
        np.average(x, weights=x * 0)
    with pytest.raises(np.linalg.LinAlgError):
        np.linalg.lstsq(x * np.nan, x)
    with pytest.warns(np.exceptions.RankWarning) as caught:
        np.polyfit(x[0], x[1], 5)
    assert caught[0].filename == __file__


def test_a_trace_checks_on_the_device(device):
    with pytest.raises(ValueError, match="must be finite"):
        tw.function(np.histogram)(put(np.array([0, np.nan]), device))[0].wait()
    with pytest.raises(ValueError, match=r"tw\.linalg\.eig"):
        tw.function(np.linalg.eigvals)(put(np.eye(2), device))


METHODS = """
    inverted_cdf averaged_inverted_cdf closest_observation interpolated_inverted_cdf hazen weibull
    linear median_unbiased normal_unbiased lower higher midpoint nearest
"""


@pytest.mark.parametrize("method", METHODS.split())
def test_every_method_of_quantiles(method):
    shares = np.arange(41) / 40
    for a in sample("float64", 10), sample("int16", 5), np.array([4, np.nan, 1, 2, np.nan, 8]):
        expected = np.nanquantile(a, shares, method=method)
        assert_matches(np.nanquantile(tw.asarray(a), shares, method=method), expected, atol=1e-13)


def test_values_on_an_edge_fall_as_in_numpy():
    for dtype in "float32", "float64":
        a = np.arange(-30, 71, dtype=dtype) / 10
        for bins in 7, 10, 50, 100:
            assert_matches(np.histogram(tw.asarray(a), bins), np.histogram(a, bins), ulps=0)


def test_long_convolutions():
    for n, m in (5000, 3), (3001, 257), (40, 41), (700, 700):
        a, v = sample("int32", n).astype(float), sample("int32", m, seed=1).astype(float)
        assert_matches(np.convolve(tw.asarray(a), v), np.convolve(a, v), ulps=0)


def test_an_ill_conditioned_fit_leaves_a_small_residual():
    a = np.vander(np.linspace(0, 1, 50), 14)
    b = a @ np.ones(14)
    assert abs(a @ np.linalg.lstsq(tw.asarray(a), b)[0].numpy() - b).max() < 1e-12


def test_members_of_unequal_length(tw_cluster):
    def summary(x):
        fit = np.polyfit(x, x * x, 1)
        return np.median(x), np.histogram(x, 3)[0], np.std(x, ddof=1), np.gradient(x), fit

    a = sample("float64", 9)
    results = summary(tw.scatter(a, tw_cluster.devices))
    for i, part in enumerate(np.array_split(a, len(tw_cluster.devices))):
        assert_matches([tw.unpack(each)[i] for each in results], summary(part), atol=1e-12)


@pytest.mark.covers("TwHistogram")
def test_a_long_histogram_counts_each_value_once(device):
    x = np.append(np.random.default_rng(0).integers(-2, 9, 300_001), np.nan).astype(np.float32)
    counts, _ = np.histogram(tw.asarray(x, device=device), [0, 0.5, 3, 3, 7])
    np.testing.assert_array_equal(counts.numpy(), np.histogram(x, [0, 0.5, 3, 3, 7])[0])
