"""Reductions of sliding windows, which must not hold each element once for every window."""

import numpy as np
import pytest
import xarray as xr
from numpy.lib.stride_tricks import sliding_window_view

import tensorwire as tw
from tests.mesh.checks import assert_same

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

CASES = """
slide(x, 32, 0).sum(-1)
slide(x, 23, 0)[:, ::-2].mean(axis=3, keepdims=True)
slide(x, (5, 7), (0, 1)).max((-1, -2))
slide(slide(x, 5, 0), 4, 0).min((3, 4))
slide(x, 30, 0)[::3].sum(-1)
slide(x, 11, 0).sum((1, 3))
slide(x, 11, 0).sum(0)
slide(x.T, 11, 2).sum(3)
slide(x.T, 11, 2).argmin(3)
slide(x, 11, 0).sum()
slide(x > 0, 13, 0).sum(-1)
slide(n > -100, (17, 16), (0, 1)).sum((3, 4))
slide(x > 0, 13, 0).mean(-1)
slide(x > 2, 13, 0).max(-1)
slide(n, 13, 0).sum(-1)
slide(n, 13, 0).sum(-1, dtype=np.int8)
slide(n, 13, 0).mean(-1)
slide(n.astype(np.float16), 13, 0).mean(-1)
slide(n, 13, 0).sum(-1, where=slide(x, 13, 0) > 0)
slide(n, 13, 0).max(-1, initial=90)
slide(n.reshape(-1), 21).std(1, ddof=1)
slide(n, 9, 1).argmax(-1)
np.nanvar(slide(x, 12, 0), axis=-1, keepdims=True)
np.quantile(slide(x[:, :3], 45, 0), [0.2, 0.5], axis=-1)
np.median(slide(n, 9, 0), -1)
""".strip().splitlines()


@pytest.fixture(params=["cpu", "line"])
def device(request):
    return "cpu" if request.param == "cpu" else request.getfixturevalue("line")


@pytest.mark.parametrize("case", CASES)
def test_a_reduction_is_numpys(case, device):
    rng = np.random.default_rng(0)
    x, n = rng.normal(size=(200, 20, 16)), rng.integers(-100, 100, (200, 20, 16), np.int8)
    x[50, 1, 2], x[120, 2, 3], x[125, 2, 3] = np.nan, np.inf, -np.inf
    names = {"np": np, "slide": sliding_window_view}
    tensors = {"x": tw.asarray(x, device=device), "n": tw.asarray(n, device=device)}
    got, want = eval(case, names | tensors), eval(case, names | {"x": x, "n": n})
    assert_same(got, want)
    assert got.base is None and got.flags.f_contiguous == want.flags.f_contiguous


def test_a_gradient_flows_through():
    x = np.random.default_rng(0).normal(size=20_000)
    got = tw.grad(lambda x: sliding_window_view(x, 21).mean(-1).sum())(tw.asarray(x))
    assert_same(got, np.convolve(np.ones(len(x) - 20), np.ones(21)) / 21)


@pytest.mark.parametrize("workers", [1, 2])
def test_rolling_needs_no_room_for_its_windows(workers):
    """The windows of these 2 MB would take 200."""
    array = xr.DataArray(np.random.default_rng(0).normal(size=(1000, 250)), dims=("t", "x"))
    with tw.LocalCluster(workers, memory_limit="48MiB") as cluster:
        device = cluster.mesh if workers > 1 else cluster.devices[0]
        rolling = array.copy(data=tw.asarray(array.data, device=device)).rolling(t=100)
        for name in ("mean", "max", "std"):
            want = getattr(array[:, ::50].rolling(t=100), name)()
            assert_same(getattr(rolling, name)().data[:, ::50], want)
