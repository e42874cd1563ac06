"""A pytest plugin that makes the array API suite create its arrays on a worker."""

from collections.abc import Iterator

import pytest

import tensorwire as tw


@pytest.fixture(autouse=True, scope="session")
def on_worker() -> Iterator[None]:
    with tw.LocalCluster(workers=1) as cluster, tw.device(cluster.devices[0]):
        yield
