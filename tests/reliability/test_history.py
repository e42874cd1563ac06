"""A mesh's history stays bounded, and its shards move when workers come and go."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tensorwire as tw
from tensorwire import _bridge
from tests.support import eventually, frozen, worker


def total(cluster, count):
    return sum(stats[count] for stats in cluster.stats())


def too_large_to_keep(mesh):
    return tw.asarray(np.ones((65 << 10, 1 << 10), np.uint8), device=mesh)


@pytest.mark.parametrize("state", [tw.asarray, tw.Variable])
def test_a_long_loop_holds_constant_memory_and_is_taken_up_near_its_end(state):
    with tw.LocalCluster(2) as cluster:
        mesh = tw.Mesh(cluster.devices, min_split_bytes=0)
        x = state(tw.zeros(6, dtype=tw.int64, device=mesh))
        here = _bridge.local_bytes()
        for _ in range(40_000):
            x += np.int64(1)
        assert total(cluster, "live_tensors") <= 6
        assert _bridge.local_bytes() - here < 1 << 20
        cluster.workers[1].restart()
        assert x.tolist() == [40_000] * 6
        assert cluster.stats()[1]["ops_run"] < 4 * 4200


def test_the_client_lets_go_of_old_batches():
    with tw.LocalCluster(2) as cluster:
        batch, here = np.ones((1 << 20, 2)), _bridge.local_bytes()
        seen = tw.zeros(2, dtype=tw.float64, device=cluster.mesh)
        for _ in range(10):
            seen = (seen + tw.asarray(batch, device=cluster.mesh).sum(0)).wait()
        tw.sync()
        assert _bridge.local_bytes() - here <= 4 * batch.nbytes
        batch[:] = 0
        cluster.workers[0].restart()
        assert seen.tolist() == [10 << 20] * 2


def test_a_history_that_no_copy_can_replace_is_dropped_in_the_end():
    with tw.LocalCluster(1) as cluster:
        x = tw.zeros(1, device=cluster.mesh)
        for _ in range(75_000):
            x = x + x
        x.wait()
        cluster.workers[0].restart()
        with pytest.raises(tw.errors.UnavailableError, match=r"too long to keep.*tw\.persist"):
            x.numpy()


def test_a_mesh_grows_and_shrinks():
    with tw.LocalCluster(2) as cluster, worker("--credentials", cluster.credentials) as third:
        x = too_large_to_keep(cluster.mesh)
        v = tw.Variable(x[:, :2])
        added = cluster.add_worker(third.address)
        assert x.to_device(cluster.mesh).shards[2].device == added
        v.assign_add(x[:, 2:4])
        for address in cluster.addresses[:2]:
            cluster.remove_worker(address)
        assert cluster.mesh.devices == [added]
        assert (x.min().item(), v.min().item()) == (1, 2)
        assert (v + tw.ones(2, dtype=tw.uint8, device=cluster.mesh)).max().item() == 3
        tw.sync()


def test_a_worker_stays_if_the_others_have_no_room():
    with tw.LocalCluster(2, memory_limit="56MiB") as cluster:
        x = too_large_to_keep(cluster.mesh)
        with pytest.raises(tw.errors.ResourceExhaustedError, match="cannot hand over"):
            cluster.remove_worker(cluster.addresses[1])
        assert len(cluster.devices) == 2
        assert x.min().item() == 1
        tw.sync()


def test_sigterm_hands_the_shards_over_while_the_program_is_idle(caplog):
    with tw.LocalCluster(3) as cluster:
        x = too_large_to_keep(cluster.mesh).wait()
        v = tw.Variable(x[:, :2]).assign_add(x[:, 2:4])
        for each in cluster.workers[:2]:
            each._process.popen.terminate()
            assert each._process.popen.wait(60) == 0
        assert x.min().item() == 1
        assert_array_equal(v.numpy(), 2)
        tw.sync()
    assert ["is stopping" in line for line in caplog.messages] == [True, True]


def test_a_worker_waits_for_a_client_no_longer_than_its_grace():
    with worker("--grace=100ms") as first, worker() as second:
        with tw.connect([first.address, second.address], failure_timeout=60) as cluster:
            x = tw.arange(100_000, device=cluster.mesh).wait()
            with frozen(second.pid):
                first.popen.terminate()
                assert first.popen.wait(30) == 0
            del x
        eventually(lambda: "before all clients have moved" in first.log)
