"""Where ops run, how their inputs get there, and when tensors are freed."""

import asyncio
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tensorwire as tw
from tests.support import DTYPES, frozen


def counts(cluster, key):
    return np.array([worker[key] for worker in cluster.stats()])


def test_the_eager_rule(tw_cluster):
    w0, w1 = tw_cluster.devices
    small, large = tw.ones(4, device=w0), tw.ones((9, 4), device=w1)
    assert str(w0) == "/job:worker/replica:0/task:0/device:CPU:0"
    assert (tw.ones((99, 4)) + small).device == w0
    assert (small + large).device == w1
    assert (small + large[0]).device == w0
    assert (large[0] + small).device == w1
    with tw.device("/task:0"):
        assert (large + 1).device == tw.asarray([1]).device == w0
        assert large[0].device == tw.asarray(large).device == tw.ones(1, device=w1).device == w1
        with tw.device(None):
            assert (large + 1).device == w1
        with tw.device("cpu"):
            assert (small + large).device == "cpu"


def test_scopes_belong_to_one_thread_or_task(tw_cluster):
    seen = []

    async def place(device):
        with tw.device(device):
            await asyncio.sleep(0)
            return (await tw.ones(1)).device

    async def both():
        return await asyncio.gather(*map(place, tw_cluster.devices))

    with tw.device(tw_cluster.devices[0]):
        thread = threading.Thread(target=lambda: seen.append(tw.ones(1).device))
        thread.start()
        thread.join()
    assert seen == ["cpu"]
    assert asyncio.run(both()) == tw_cluster.devices


@pytest.mark.parametrize("shared_memory", [True, False])
def test_every_dtype_and_size_makes_the_round_trip(tw_cluster_factory, shared_memory):
    w0, w1 = tw_cluster_factory(shared_memory=shared_memory).devices
    rng = np.random.default_rng(0)
    for dtype in DTYPES:
        for size in (0, 1, 1000, 40_000, 700_001):
            array = rng.integers(0, 100, size).astype(dtype)
            back = tw.asarray(array, device=w0).to_device(w1).numpy()
            assert_array_equal(back, array, strict=True)


def test_copies_go_straight_between_workers_once(tw_cluster):
    w0, w1 = tw_cluster.devices
    x = tw.ones(1 << 20, dtype=tw.uint8, device=w0)
    keys = ("bytes_sent", "bytes_received", "bytes_to_client", "bytes_from_client")
    before = [counts(tw_cluster, key) for key in keys]
    with tw.device(w1):
        results = [x + x, x * x]
    moved = [
        (counts(tw_cluster, key) - old).tolist() for key, old in zip(keys, before, strict=True)
    ]
    assert moved == [[1 << 20, 0], [0, 1 << 20], [0, 0], [0, 0]]
    assert [int(y[0]) for y in results] == [2, 1]


def test_issuing_never_waits_and_waiting_ops_hold_up_nothing(tw_cluster):
    w0, w1 = tw_cluster.devices
    with frozen(tw_cluster.workers[0].pid):
        source = tw.ones(100_000, device=w0)
        dependent = source.to_device(w1) + 1
        del source
        assert float(tw.ones((), device=w1) + 1) == 2
        assert dependent.shape == (100_000,)
        assert not dependent.is_ready()
        with pytest.raises(TimeoutError):
            dependent.wait(0.01)
    assert float(dependent[0]) == 2


def test_dropping_a_tensor_frees_it_and_its_mirrors(tw_cluster):
    w0, w1 = tw_cluster.devices
    before = counts(tw_cluster, "live_bytes")
    x = tw.ones(1000, device=w0)
    with tw.device(w1):
        (x + x).numpy()
    assert (counts(tw_cluster, "live_bytes") - before).tolist() == [8000, 8000]
    del x
    assert_array_equal(counts(tw_cluster, "live_bytes"), before)
    assert counts(tw_cluster, "steps").tolist() == [0, 0]


def test_a_shape_that_depends_on_data_comes_from_the_reply(tw_cluster):
    w0, w1 = tw_cluster.devices
    x = tw.arange(10, device=w0)
    chosen = x[x > 6]
    assert (chosen.to_device(w1) * 2).shape == chosen.shape == (3,)


def test_devices_of_one_worker_need_no_transfer(tw_cluster_factory):
    cluster = tw_cluster_factory(1, devices_per_worker=2)
    first, second = cluster.devices
    assert cluster.device("CPU:1") == second
    assert cluster.device("/job:worker") == first
    moved = tw.arange(100_000, device=first).to_device(second).wait()
    assert moved.device == second
    assert counts(cluster, "bytes_sent").tolist() == [0]


def test_clusters_do_not_mix_but_copies_are_relayed(tw_cluster, tw_cluster_factory):
    ours, theirs = tw_cluster.devices[0], tw_cluster_factory(1).devices[0]
    assert ours != theirs
    x, y = tw.ones(50_000, device=ours), tw.ones(50_000, device=theirs)
    with pytest.raises(tw.errors.InvalidArgumentError, match="different clusters"):
        x + y
    with pytest.raises(tw.errors.InvalidArgumentError, match="several open clusters"):
        tw.ones(1, device=str(ours))
    assert float(tw.sum(x.to_device(theirs) + y)) == 100_000


@pytest.mark.covers("Identity", "IdentityN", "NoOp", "Const", "StopGradient")
def test_raw_op(tw_cluster):
    x = tw.asarray([[1.0, 2.0]], device=tw_cluster.devices[0])
    assert tw.raw_op("MatMul", x, x, transpose_b=True).tolist() == [[5]]
    assert tw.raw_op("Identity", x).tolist() == tw.raw_op("StopGradient", x).tolist() == [[1, 2]]
    assert [y.tolist() for y in tw.raw_op("IdentityN", x, [3])] == [[[1, 2]], [3]]
    with tw.device(x.device):
        assert tw.raw_op("NoOp") == ()
        assert tw.raw_op("Const", value=np.arange(2), dtype=tw.int64).tolist() == [0, 1]
    with pytest.raises(tw.errors.NotFoundError, match="result_dtypes"):
        tw.raw_op("Conv9D", x)
    with pytest.raises(tw.errors.UnimplementedError, match="Conv9D"):
        tw.raw_op("Conv9D", x, result_dtypes=[tw.float64]).wait()
    with pytest.raises(tw.errors.InvalidArgumentError, match="takes 2 inputs"):
        tw.raw_op("AddV2", x)
