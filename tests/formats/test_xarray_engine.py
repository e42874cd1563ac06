"""The engine "tensorwire", with xarray's own engine for Zarr as the oracle."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from format_samples import values

import tensorwire as tw

pytestmark = pytest.mark.filterwarnings(
    "ignore::zarr.errors.ZarrUserWarning",
    "ignore::zarr.errors.UnstableSpecificationWarning",
    "ignore::xarray.SerializationWarning",
)


def climate():
    field = values("f8", (40, 3, 16))
    field[::7, 1] = np.nan
    dims, time = ("time", "lat", "lon"), pd.date_range("2020-01-20", periods=40)
    dataset = xr.Dataset(
        {
            "plain": (dims, field.astype("f4"), {"units": "K", "valid_range": [-200, 200]}),
            "packed": (dims, field),
            "scaled": (dims, np.nan_to_num(field)),
            "marked": (dims, field.astype("f4")),
            "counts": (dims[1:], values("i2", (3, 16))),
            "gaps": ("lat", [1, np.nan, 3]),
            "land": (dims[1:], values(bool, (3, 16))),
            "crs": ((), 4326, {"name": "WGS 84"}),
            "seen": ("lat", time[:3].to_numpy()),
            "lag": ("lat", pd.to_timedelta([1, None, 3], "D").to_numpy()),
            "label": ("lat", np.array(["x", "yy", "zzz"], object)),
        },
        {
            "time": time,
            "lat": ("lat", [-10.0, 0, 10], {"units": "degrees_north"}),
            "station": ("lat", ["a", "bé", "c"]),
            "area": (dims[1:], values("f4", (3, 16))),
        },
        {"title": "Größe", "fraction": np.nan},
    )
    encoding = {
        "packed": {"dtype": "i2", "scale_factor": 0.01, "add_offset": 3.0, "_FillValue": -32767},
        "scaled": {"dtype": "i4", "scale_factor": 0.5, "chunks": (7, 2, 5)},
        "marked": {"_FillValue": 1e20},
        "gaps": {"dtype": "u1", "missing_value": 255},
    }
    return dataset, encoding


def opened(path, device, **options):
    ours = xr.open_dataset(path, engine="tensorwire", device=device, **options)
    return ours, xr.open_dataset(path, engine="zarr", consolidated=False, **options)


def assert_identical(ours, theirs, device):
    assert set(ours.coords) == set(theirs.coords)
    for name, x in ours.data_vars.items():
        assert isinstance(x.data, tw.Tensor) == (x.dtype.kind in "biufc")
        assert x.dtype.kind not in "biufc" or x.data.device == device
        assert x.data.dtype == theirs[name].values.dtype
        assert str(x.encoding) == str(theirs[name].encoding)
    xr.testing.assert_identical(ours.as_numpy(), theirs)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    "options",
    [{}, {"decode_cf": False}, {"drop_variables": "plain", "decode_times": False}],
    ids=str,
)
def test_a_dataset_is_what_xarray_opens(folder, device, version, options):
    dataset, encoding = climate()
    dataset.to_zarr(folder / "x.zarr", zarr_format=version, encoding=encoding)
    assert_identical(*opened(folder / "x.zarr", device, **options), device)


def test_what_other_writers_store(folder, device):
    group = zarr.create_group(folder / "x.zarr", zarr_format=2).create_group("a/b")
    data = np.array([-1, 0, 5, -128, 7, 9], "i1")
    for name, (dtype, fill, attrs) in {
        "unsigned": ("i1", -1, {"_Unsigned": "true", "scale_factor": 2.0}),
        "signed": ("u1", None, {"_Unsigned": "false"}),
        "several": (">i4", 0, {"missing_value": [5, 7]}),
        "inexact": ("f4", None, {"missing_value": 5.0000001, "add_offset": 1}),
        "whole": ("i2", None, {"scale_factor": 3}),
        "flags": ("i1", None, {"dtype": "bool"}),
        "days": ("i4", 5, {"units": "days"}),
        "time": ("i2", None, {"units": "days since 1850-02-27", "calendar": "360_day"}),
    }.items():
        attributes = attrs | {"_ARRAY_DIMENSIONS": ["time"]}
        group.create_array(name, data=data.astype(dtype), fill_value=fill, attributes=attributes)
    assert_identical(*opened(folder / "x.zarr", device, group="/a/b"), device)


def test_selections_and_sums_stay_on_the_workers(folder, device):
    dataset, encoding = climate()
    dataset.to_zarr(folder / "x.zarr", encoding=encoding)
    for work in [
        lambda x: x.sel(time=slice("2020-02-01", None))[::-2][1:],
        lambda x: x[5:30, 1, ::2],
        lambda x: x[-1],
        lambda x: x[3, 2, 1],
        lambda x: x[9:2],
        lambda x: x.isel(time=[30, 2, 2]),
        lambda x: x.transpose("lon", ...),
        lambda x: x.load()[2:],
        lambda x: (x - x.mean("time")) * 2,
    ]:
        ours, theirs = opened(folder / "x.zarr", device)
        with tw.no_downloads():
            got = work(ours.packed)
            assert isinstance(got.data, tw.Tensor)
        xr.testing.assert_allclose(got.as_numpy(), work(theirs.packed))


def test_only_what_is_used_is_read(folder, device):
    dataset, encoding = climate()
    dataset.to_zarr(folder / "x.zarr", encoding=encoding)
    (folder / "x.zarr/scaled/c/0/0/0").write_bytes(b"")
    ours = xr.open_dataset(folder / "x.zarr", engine="tensorwire", device=device)
    assert "scaled" in repr(ours)
    later = ours.scaled.sel(time=slice("2020-02-01", None))
    np.testing.assert_allclose(later, dataset.scaled[12:], atol=0.25)
    with pytest.raises(tw.errors.InvalidArgumentError, match='scaled": chunk "c/0/0/0"'):
        ours.scaled.mean()
    twin = ours.copy(deep=True)
    twin.counts.data[...] = 0
    np.testing.assert_array_equal(ours.counts, dataset.counts)


def test_errors(folder, worker):
    with pytest.raises(tw.errors.DTypeError, match="needs device="):
        xr.open_dataset(folder, engine="tensorwire")
    for path in (folder, folder / "absent"):
        with pytest.raises(tw.errors.NotFoundError, match="is no Zarr group"), tw.device(worker):
            xr.open_dataset(path, engine="tensorwire")
    with pytest.raises(tw.errors.InvalidArgumentError, match="--data-dir"):
        xr.open_dataset("../x.zarr", engine="tensorwire", device=worker)


def test_other_engines_do_not_load_the_core():
    unloaded = "{*xarray.backends.list_engines()} - {*sys.modules}"
    source = f"import sys, xarray; assert 'tensorwire' in {unloaded}"
    subprocess.run([sys.executable, "-c", source], check=True)
