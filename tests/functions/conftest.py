"""The two workers' devices, by name."""

import pytest


@pytest.fixture
def w0(tw_cluster):
    return tw_cluster.devices[0]


@pytest.fixture
def w1(tw_cluster):
    return tw_cluster.devices[1]
