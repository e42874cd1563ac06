"""Seeded random programs with random placements give one answer however they are run."""

import pytest

import tensorwire as tw
from tests.functions.random_programs import assert_nothing_left, check


@pytest.fixture(scope="module")
def cluster():
    with tw.LocalCluster(2, devices_per_worker=2) as cluster:
        yield cluster


@pytest.mark.parametrize("seed", range(150))
def test_one_answer(cluster, seed):
    check(seed, [*cluster.devices, "cpu"], after=lambda mode: assert_nothing_left(cluster, mode))
