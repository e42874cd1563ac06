"""A pytest plugin that makes the array API suite split all its arrays over a mesh."""

from collections.abc import Iterator

import pytest

import tensorwire as tw


@pytest.fixture(autouse=True, scope="session")
def on_mesh() -> Iterator[None]:
    with tw.LocalCluster(3) as cluster, tw.device(tw.Mesh(cluster.devices, min_split_bytes=0)):
        yield
