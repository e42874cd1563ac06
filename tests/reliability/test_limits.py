"""Memory stays bounded and level, and limits are refused cleanly."""

import contextlib
import json

import psutil
import pytest

import tensorwire as tw
from tests.support import apart, client, peak_memory, run_client, within, worker

MIB = 1 << 20


@pytest.mark.huge
@pytest.mark.skipif(psutil.virtual_memory().available < 14 << 30, reason="needs 14 GiB of memory")
@pytest.mark.parametrize("shared_memory", [True, False])
def test_a_3_gib_tensor_goes_up_across_and_back(shared_memory):
    program = """
        from tests.support import peak_memory
        with tw.LocalCluster(shared_memory=sys.argv[1] == "True") as cluster:
            w0, w1 = cluster.devices
            array = np.arange(3 << 27)
            back = tw.asarray(array, device=w0).to_device(w1).numpy()
            assert all(map(np.array_equal, np.split(array, 256), np.split(back, 256)))
            print(*(peak_memory(pid) for pid in ("self", *(w.pid for w in cluster.workers))))
    """
    peaks = map(int, run_client(program, shared_memory).split())
    for peak, tensors in zip(peaks, (2, 1, 1), strict=True):
        assert 0 <= peak - tensors * (3 << 30) < 256 * MIB


def test_an_allocation_over_the_limit_fails_that_op_only(tw_cluster_factory):
    cluster = tw_cluster_factory(memory_limit="64MiB")
    w0, w1 = cluster.devices
    kept = tw.ones(40 * MIB, dtype=tw.uint8, device=w0)
    other = tw.ones(40 * MIB, dtype=tw.uint8, device=w1)
    for too_much in (kept + 1, other.to_device(w0), tw.asarray(other.numpy(), device=w0)):
        with pytest.raises(tw.errors.ResourceExhaustedError, match="memory limit"):
            too_much.wait()
    assert int(kept[0]) == 1
    del kept
    with tw.device(w0):
        assert int(tw.max(other)) == 1


def test_work_that_is_far_ahead_fits_the_limit_if_each_step_does(tw_cluster_factory):
    (device,) = tw_cluster_factory(1, memory_limit="40MiB").devices
    sums = [tw.sum(tw.full(2 * MIB, float(i), device=device) + 1) for i in range(30)]
    assert [float(x) for x in sums] == [2 * MIB * (i + 1) for i in range(30)]


def test_the_default_limit_is_most_of_the_memory(tw_cluster):
    total = psutil.virtual_memory().total
    assert 0 < tw_cluster.stats()[0]["memory_limit"] < total
    with pytest.raises(MemoryError):
        tw.zeros(total, dtype=tw.uint8, device=tw_cluster.devices[0]).wait()


def test_a_million_ops_without_waiting_keep_memory_bounded():
    program = """
        from tests.support import peak_memory
        with tw.LocalCluster(1) as cluster:
            x = one = tw.ones((), dtype=tw.int64, device=cluster.devices[0]).wait()
            pids = "self", cluster.workers[0].pid
            before = [peak_memory(pid) for pid in pids]
            for _ in range(1_000_000):
                x = x + one
            assert int(x) == 1_000_001
            print(*(peak_memory(pid) - old for pid, old in zip(pids, before)))
    """
    assert all(int(growth) < 64 * MIB for growth in run_client(program).split())


LEVELS = """
        import json, psutil
        from tensorwire import _bridge
        import _thread
        from tests.support import eventually
        def levels(process):
            return {"rss": process.memory_info().rss, "descriptors": process.num_fds()}
        def own_levels():
            core = {"goroutines": _bridge.goroutines(), "bytes": _bridge.local_bytes()}
            return levels(psutil.Process()) | core
"""


def assert_level(before, after):
    assert after.pop("rss") - before.pop("rss") < 16 * MIB
    assert after.pop("goroutines") <= before.pop("goroutines") + 2
    assert after == before


def test_100_000_rounds_leave_everything_level():
    program = """
        with tw.LocalCluster(1) as cluster:
            array = np.arange(4.0)
            for rounds in (10_000, 100_000):
                for _ in range(rounds):
                    tw.asarray(array, device=cluster.devices[0]).numpy()
                (stats,) = cluster.stats()
                remote = levels(psutil.Process(cluster.workers[0].pid))
                for key in ("live_tensors", "worker_bytes", "steps", "goroutines"):
                    remote[key] = stats[key]
                print(json.dumps([own_levels(), remote]))
    """
    early, late = map(json.loads, run_client(LEVELS + program, prefix=apart()).splitlines())
    for before, after in zip(early, late, strict=True):
        assert_level(before, after)


def test_100_clusters_leave_everything_level():
    program = """
        idle = own_levels()["goroutines"]
        for rounds in (10, 100):
            for _ in range(rounds):
                with tw.LocalCluster() as cluster:
                    w0, w1 = cluster.devices
                    tw.ones(10_000, device=w0).to_device(w1).numpy()
            eventually(lambda: _bridge.goroutines() <= idle + 2 and not _thread._count())
            others = len(psutil.Process().children())
            print(json.dumps(own_levels() | {"children": others}))
    """
    assert_level(*map(json.loads, run_client(LEVELS + program).splitlines()))


def test_twenty_clients_share_a_worker_and_a_flood_starves_none():
    flood = """
        x = tw.ones(4, device=tw.connect(sys.argv[1]).devices[0])
        for _ in range(50_000):
            x = x * x
        print("flooding")
        for _ in range(50_000_000):
            x = x * x
    """
    with worker() as shared, contextlib.ExitStack() as stack:
        clusters = [stack.enter_context(tw.connect(shared.address)) for _ in range(20)]
        own = [tw.full(1, i, device=cluster.devices[0]) for i, cluster in enumerate(clusters)]
        assert [cluster.stats()[0]["live_tensors"] for cluster in clusters] == [1] * 20
        with client(flood, shared.address) as flooder:
            assert flooder.stdout.readline() == "flooding\n"
            for i, x in enumerate(own):
                with within(1):
                    assert (x + 1).tolist() == [i + 1]
            assert flooder.poll() is None
        assert peak_memory(shared.pid) < 200 * MIB


def test_limits_are_refused_at_the_call(tw_cluster):
    with tw.device(tw_cluster.devices[0]):
        assert tw.ones((1,) * 64).numpy().ndim == 64
        with pytest.raises(tw.errors.InvalidArgumentError, match="limit of 64"):
            tw.ones((1,) * 65)
        with pytest.raises(tw.errors.ResourceExhaustedError, match="too large"):
            tw.ones((2**40, 2**40))
        with pytest.raises(tw.errors.ResourceExhaustedError, match="for one message"):
            tw.raw_op("NoOp", _note="x" * (61 * MIB), device=tw_cluster.devices[0]), tw.sync()
