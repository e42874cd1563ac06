"""xarray gives with tensors what it gives with NumPy's arrays, and downloads none."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import tensorwire as tw

# NumPy warns of the slices that hold only NaNs.
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

COORDS = {
    "time": pd.date_range("2001-01-01", periods=48, freq="15D"),
    "lat": np.linspace(-75, 75, 24),
    "lon": np.arange(0.0, 360.0, 12.0),
}


def operands(put):
    """The names that the cases use. Even a map of one time is too large to download."""
    rng = np.random.default_rng(0)
    whole = rng.normal(size=(48, 24, 30))
    holed = np.where(rng.random(whole.shape) < 0.1, np.nan, rng.normal(size=whole.shape))
    holed[:, 0, 0] = np.nan
    a, b, n, f = (
        xr.DataArray(put(values), COORDS, list(COORDS), name="t")
        for values in (holed, whole, rng.integers(0, 9, whole.shape), whole.astype(np.float32))
    )
    return {
        "a": a,
        "b": b,
        "n": n,
        "f": f,
        "ds": xr.Dataset({"a": a, "b": b}),
        "w": np.cos(np.deg2rad(a.lat)),
        "zone": xr.DataArray(rng.integers(0, 3, (24, 30)), dims=("lat", "lon"), name="zone"),
        "path": xr.DataArray([3, 0, 7, 7], dims="stop"),
        "assigned": assigned,
        "np": np,
        "xr": xr,
    }


def assigned(array, key, value):
    array = array.copy()
    array[key] = value
    return array


CASES = """
a.sum("time")
a.sum("time", min_count=44)
a.sum(min_count=1)
a.mean("time")
a.mean(["lat", "lon"], skipna=False)
f.mean()
n.mean("time")
a.std("time", ddof=1)
b.std("time", skipna=False, ddof=1)
n.var("lat")
a.min("time")
n.max("lon")
a.prod("time")
a.count("time")
a.median("time")
n.median(["time", "lon"])
(a > 2).any("time") & (a < 2).all("time")
a.quantile([0.1, 0.9], "time")
b.quantile(0.3, ["time", "lat"], skipna=False, method="nearest")
a.cumsum("time")
n.cumsum("lon")
b.cumprod("time", skipna=False)
b.cumulative("time").max()
b.argmax("time")
b.argmin(["time", "lon"])["time"]
a.idxmax("lat")
a.isel(b.argmax(["time", "lat", "lon"]))
a.isel(time=b.mean(["lat", "lon"]).argmax("time"))
a.sel(lat=b.mean(["time", "lon"]).idxmax())
a.reduce(np.nanmean, "time")
ds.mean("time")
a.groupby("time.month").mean()
a.groupby("time.season").std()
a.groupby("time.year").quantile(0.25)
n.groupby("time.year").median()
a.groupby("time.season").count()
a.groupby("time.year").first()
a.groupby("time.year").cumsum()
a.groupby("time.month") - a.groupby("time.month").mean()
a.groupby("time.season").map(lambda g: g - g.mean("time"))
a.groupby_bins("lat", [-90, -30, 30, 90]).mean()
a.groupby_bins("lat", [-30, 0, 1, 30]).sum()
a.groupby(zone).mean()
a.groupby(zone) - a.groupby(zone).mean()
a.groupby(["time.year", "time.season"]).max()
ds.groupby("time.season").mean()
a.resample(time="QS").mean()
a.resample(time="YS").max()
a.resample(time="QS").last()
n.resample(time="YS").first()
a.resample(time="10D").ffill()
a.resample(time="10D").asfreq()
a.resample(time="10D").nearest()
a.coarsen(lat=2, lon=3).mean()
a.coarsen(time=5, boundary="trim").max()
n.coarsen(time=5, boundary="pad").sum()
a.coarsen(time=4).construct(time=("year", "part"))
a.rolling(time=5).mean()
a.rolling(time=6, center=True, min_periods=2).sum()
f.rolling(time=7).std()
a.rolling(time=9, min_periods=3).var(ddof=1)
n.rolling(lon=3).max()
a.rolling(time=3, lat=4, min_periods=1).min()
a.rolling(time=5, min_periods=1).median()
a.rolling(time=5).count()
b.rolling(time=4).argmax()
a.rolling(time=5).construct("window", stride=2).mean("window")
ds.rolling(time=3).mean()
a.shift(time=2)
n.shift(time=-3, lon=1)
n.shift(lat=1, fill_value=0)
a.roll(time=5, lon=-2)
a.pad(time=(1, 2))
a.pad(lon=2, mode="wrap")
a.diff("time")
a.sel(time="2001-06", lat=slice(-30, 30))
a.sel(lat=[10, -40], lon=100, method="nearest")
a.isel(time=[40, 1, 20], lon=[2, 1])
a.isel(lat=path, lon=path)
b.drop_vars("time").isel(time=b.argmax("time"))
assigned(a, {"time": [0, 30], "lon": [1, 2]}, 0)
assigned(a, {"lat": path[:3], "lon": path[:3]}, 1)
a.reindex(lon=np.arange(0.0, 360.0, 6.0))
a.where(b > 0)
n.where(a.lat > 0, -1)
a.where(a.lat > 0, drop=True)
a.where(b.mean(["lat", "lon"]) > 0, drop=True)
xr.where(a > 0, 1.0, b)
a.fillna(0)
a.fillna(a.mean("time"))
a.combine_first(b)
a.dropna("lat")
a[:, 1:3, 1].dropna("time", how="any")
a.isnull()
n.isin([1, 2])
a.clip(-1, 1)
a.round(2)
a.astype(np.float32)
b.astype(int, order="C", casting="unsafe")
xr.ufuncs.arcsinh(a)
np.exp(a) * w + abs(b) ** 2
a[:30] + b[10:]
a.weighted(w).mean(["lat", "lon"])
a.weighted(abs(b)).std("time")
a.weighted(w).sum("lat")
xr.concat([a, b], "time")
xr.concat([a, n], "member")
xr.merge([a[:20], a[20:]], join="outer", compat="no_conflicts")
ds.to_dataarray()
a.stack(cell=["lat", "lon"])
a.stack(cell=["time", "lon"]).unstack()
a.stack(cell=["lat", "lon"])[:, 5:].unstack()
a.transpose("lon", "time", "lat")
a.expand_dims(member=2)
a[0].broadcast_like(a)
a.sortby("lat", ascending=False)
a.sortby(b.mean(["lat", "lon"]))
xr.dot(b, f, dim="time")
b.dot(w)
b.differentiate("lon")
b.differentiate("time", datetime_unit="D")
b.integrate("lat")
b.cumulative_integrate("time", "D")
xr.corr(a, b, "time")
xr.cov(a, b, "time")
xr.cross(b[..., :3], f[..., :3], dim="lon")
xr.polyval(a, xr.DataArray([1.0, 2.0, 3.0], {"degree": [0, 1, 2]}))
xr.apply_ufunc(np.hypot, a, b)
xr.apply_ufunc(np.sort, b, input_core_dims=[["time"]], output_core_dims=[["time"]])
xr.full_like(a, 2) + xr.zeros_like(n)
""".strip().splitlines()


@pytest.fixture(scope="module")
def arrays():
    return operands(np.asarray)


@pytest.fixture(scope="module", params=["worker", "line", "grid"])
def device(request, four_workers):
    if request.param == "worker":
        return four_workers.devices[0]
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def tensors(device):
    if len(getattr(device, "shape", ())) == 2:
        return operands(lambda values: tw.shard(values, ("data", None, "model"), mesh=device))
    return operands(lambda values: tw.asarray(values, device=device))


@pytest.mark.parametrize("case", CASES)
def test_an_operation_stays_on_the_device(case, arrays, tensors, device):
    want = eval(case, arrays)
    with tw.no_downloads():
        got = eval(case, tensors)
    want, got = (x if isinstance(x, xr.Dataset) else x.to_dataset(name="x") for x in (want, got))
    for name, each in got.items():
        assert isinstance(each.data, tw.Tensor) and each.data.device == device
        assert (each.dtype, each.dims) == (want[name].dtype, want[name].dims)
    close = 1e-5 if any(x.dtype == np.float32 for x in want.values()) else 1e-9
    xr.testing.assert_allclose(got.as_numpy(), want, rtol=close, atol=close)


@pytest.mark.parametrize(
    "case", ['a.idxmax("time")', "b[:, 0, 0].idxmin()", "(n > 3).shift(lon=1)"]
)
def test_what_no_tensor_can_hold_is_numpys(case, arrays, tensors):
    xr.testing.assert_identical(eval(case, tensors), eval(case, arrays))


def test_tensorwire_may_be_imported_second():
    line = "xr.DataArray(tw.asarray([1, 5, 2]), {'x': [7, 8, 9]}).idxmax()"
    program = f"import xarray as xr, tensorwire as tw; assert {line} == 8"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_other_callers_see_the_standards_namespace():
    x = tw.ones(2)
    assert x.__array_namespace__() is tw.Tensor.__array_namespace__(x) is tw
    assert not hasattr(x, "_values") and pd.isnull(x).tolist() == [False, False]
