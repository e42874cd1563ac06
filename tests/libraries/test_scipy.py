"""A sample of SciPy's functions that follow the array API, on a worker's tensors."""

import numpy as np
import pytest
from scipy import cluster, differentiate, fft, integrate, ndimage, signal, special, stats
from scipy.optimize import elementwise
from scipy.spatial.transform import Rotation

import tensorwire as tw

MODULES = {
    module.__name__.rpartition(".")[2]: module
    for module in (
        cluster,
        differentiate,
        elementwise,
        fft,
        integrate,
        ndimage,
        signal,
        special,
        stats,
    )
} | {"Rotation": Rotation}

ON_THE_WORKER = """
    fft.fft(x); fft.irfft(x, axis=0); fft.fftn(x); fft.fftshift(x); cluster.vq.whiten(x)
    special.logsumexp(x, axis=1); special.softmax(x, axis=1); special.log_softmax(x)
    stats.zscore(x); stats.skew(x); stats.kurtosis(x); stats.moment(x, 3); stats.sem(x)
    stats.variation(x); stats.gmean(x); stats.hmean(x); stats.tmean(x, (0.2, 0.8))
    stats.describe(x).variance; stats.circmean(x); stats.quantile(x, 0.3); stats.trim_mean(x, 0.1)
    integrate.trapezoid(x); integrate.cumulative_trapezoid(x)
    signal.fftconvolve(x, x); Rotation.from_rotvec(x[:, :3]).as_matrix()
"""
# These make arrays without naming a device, so they need a scope.
IN_A_SCOPE = """
    differentiate.derivative(lambda t: t**3, x[0]).df
    elementwise.find_root(lambda t, c: t**2 - c, (0 * x[0], 0 * x[0] + 2), args=(x[0],)).x
"""
# SciPy computes these in its own compiled code, on a copy in this process.
THROUGH_NUMPY = """
    special.erf(x); special.gammaln(x); special.expit(x); fft.dct(x); stats.entropy(x)
    stats.ttest_ind(x, x**2).pvalue; stats.pearsonr(x[0], x[1]).statistic; stats.rankdata(x)
    ndimage.gaussian_filter(x, 1); signal.detrend(x)
"""
DATA = np.random.default_rng(0).random((400, 6))


def listed(text):
    return [call.strip() for line in text.strip().splitlines() for call in line.split(";")]


@pytest.mark.parametrize("call", listed(ON_THE_WORKER))
def test_it_runs_on_the_worker(worker, downloaded, call):
    result = eval(call, {**MODULES, "x": tw.asarray(DATA, device=worker)})
    assert result.device == worker
    assert downloaded() < 500, "only a few scalars may come back"
    tw.testing.assert_allclose(result, eval(call, {**MODULES, "x": DATA}), rtol=1e-7, atol=1e-10)


@pytest.mark.parametrize("call", listed(IN_A_SCOPE))
def test_it_runs_on_the_worker_in_a_scope(worker, call):
    with tw.device(worker):
        result = eval(call, {**MODULES, "x": tw.asarray(DATA)})
    assert result.device == worker
    tw.testing.assert_allclose(result, eval(call, {**MODULES, "x": DATA}), rtol=1e-7, atol=1e-10)


@pytest.mark.parametrize("call", listed(THROUGH_NUMPY))
def test_it_gives_the_same_values_through_numpy(worker, call):
    result = eval(call, {**MODULES, "x": tw.asarray(DATA, device=worker)})
    assert isinstance(result, tw.Tensor)
    tw.testing.assert_allclose(result, eval(call, {**MODULES, "x": DATA}), rtol=1e-7, atol=1e-10)


@pytest.mark.parametrize("factor", [1, 2])
def test_ndimage_refuses_a_tensor_as_its_output(factor):
    """For a factor of 1 it would fill a copy, and say nothing."""
    from scipy import ndimage

    with pytest.raises(ValueError, match="cannot write to a tensor"):
        ndimage.zoom(tw.ones(3), factor, output=tw.zeros(3 * factor))
