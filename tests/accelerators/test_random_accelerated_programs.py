"""Random programs give NumPy's answer on one accelerator, and across accelerators and CPUs."""

import os

import pytest

import tensorwire as tw
from tests.functions.random_programs import assert_nothing_left, check

SEEDS = range(int(os.environ.get("TENSORWIRE_TEST_SEEDS", "4")))


@pytest.fixture(scope="module")
def cluster(plugin):
    with tw.LocalCluster(2, devices_per_worker=2, accelerator=plugin) as cluster:
        yield cluster


@pytest.mark.parametrize("seed", SEEDS)
def test_one_accelerator(cluster, seed):
    check(seed, [cluster.accelerators[0]] * 5, ("eager", "traced"))


@pytest.mark.parametrize("seed", SEEDS)
def test_every_kind_of_device(cluster, seed):
    first, *others = cluster.accelerators
    devices = [first, cluster.devices[0], others[0], "cpu", others[-1]]
    check(100 + seed, devices, ("eager", "traced"), lambda mode: assert_nothing_left(cluster, mode))
