"""Meshes of real workers, on which even the smallest arrays are split."""

import pytest

import tensorwire as tw


@pytest.fixture(scope="session")
def four_workers():
    with tw.LocalCluster(4) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def line(four_workers):
    return tw.Mesh(four_workers.devices[:3], min_split_bytes=0)


@pytest.fixture(scope="session")
def grid(four_workers):
    a, b, c, d = four_workers.devices
    return tw.Mesh([[a, b], [c, d]], ("data", "model"), min_split_bytes=0)


@pytest.fixture(params=["line", "grid"])
def mesh(request):
    return request.getfixturevalue(request.param)
