"""The worker that other libraries are given tensors on."""

import pytest


@pytest.fixture
def worker(tw_cluster):
    return tw_cluster.devices[0]


@pytest.fixture
def downloaded(tw_cluster):
    """Returns a function that gives the bytes downloaded since the test began."""

    def total():
        return sum(stats["bytes_to_client"] for stats in tw_cluster.stats())

    start = total()
    return lambda: total() - start
