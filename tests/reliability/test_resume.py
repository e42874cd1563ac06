"""Connections that drop and return while the worker lives."""

import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tensorwire as tw
from tests.support import Relay, client, eventually, frozen, worker


@pytest.mark.parametrize("seed", range(3))
def test_each_op_runs_once_through_random_cuts(seed):
    rng, cutting = random.Random(seed), []

    def budget():
        return rng.choice([rng.randrange(1, 4000), rng.randrange(1, 400_000)]) if cutting else None

    with (
        worker() as first,
        worker() as second,
        Relay(first.address, budget) as near,
        Relay(second.address, budget) as far,  # the workers dial each other through these too
        tw.connect([near.address, far.address], failure_timeout=60) as cluster,
    ):
        w0, w1 = cluster.devices
        count, total = tw.Variable(0, device=w0), tw.Variable(np.zeros(30_000, int), device=w1)
        cutting.append(True)
        near.cut()
        far.cut()
        block = np.arange(30_000)
        for i in range(1, 3001):
            count.assign_add(1)
            if i % 100 == 0:
                total.assign_add(tw.asarray(block, device=w0) + 0 * count)
            if i % 500 == 0:
                assert int(count) == i
                assert_array_equal(total.numpy(), block * (i // 100))
        assert min(near.cuts, far.cuts) >= 10
        tw.sync()


def test_a_connection_that_goes_silent_is_replaced():
    with (
        worker() as remote,
        Relay(remote.address) as relay,
        tw.connect(relay.address, failure_timeout=2) as cluster,
    ):
        count = tw.Variable(0, device=cluster.devices[0]).wait()
        relay.go_silent()
        assert int(count.assign_add(1)) == 1


def test_finished_tensors_outlast_an_outage_but_not_the_lease():
    with (
        worker() as remote,
        Relay(remote.address) as relay,
        tw.connect(relay.address, failure_timeout=1, lease=4) as cluster,
    ):
        (device,) = cluster.devices
        x = tw.arange(3, device=device).wait()
        with relay.down(), pytest.raises(tw.errors.UnavailableError):
            (x + 1).wait()
        assert x.tolist() == [0, 1, 2]
        with relay.down():
            eventually(lambda: "lease ended" in remote.log)
        with pytest.raises(tw.errors.FailedPreconditionError, match="lease"):
            x.numpy()
        assert tw.ones(1, device=device).tolist() == [1]


def test_an_idle_or_suspended_client_keeps_its_worker_and_tensors():
    program = """
        short = tw.connect(sys.argv[1], lease=1)
        cluster = tw.connect(sys.argv[1], failure_timeout=1)
        idle = tw.arange(2, device=short.devices[0]).wait()
        zero = tw.zeros((), device=cluster.devices[0])
        endless = tw.while_loop(lambda x: x < 1, lambda x: x * 2, zero)
        def still_running(seconds):
            try:
                endless.wait(seconds)
            except TimeoutError:
                return True
        print(still_running(2), idle.tolist())
        input()
        print(still_running(0.5))
    """
    with worker() as remote, client(program, remote.address) as process:
        assert process.stdout.readline() == "True [0, 1]\n"
        with frozen(process.pid), tw.connect(remote.address) as clock:
            eventually(lambda: "lease ended" in remote.log)  # so a failure timeout has passed too
            assert clock.stats()[0]["alive"]
        assert process.communicate("\n") == ("True\n", "")
