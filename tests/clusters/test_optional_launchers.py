"""DaskCluster and RayCluster without their packages. tests/launchers has the rest."""

import sys

import pytest

import tensorwire as tw


@pytest.mark.parametrize(
    ("launcher", "package", "extra"),
    [(tw.DaskCluster, "distributed", "dask"), (tw.RayCluster, "ray", "ray")],
)
def test_a_missing_package_names_its_extra(launcher, package, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(tw.errors.NotFoundError, match=rf"pip install 'tensorwire\[{extra}\]'"):
        launcher(1)
