"""Workers that die, freeze, restart, join and leave."""

import os
import signal
import socket
import threading
import time

import numpy as np
import pytest

import tensorwire as tw
from tensorwire.errors import UnavailableError
from tests.support import endless, frozen, within, worker

TIMEOUT = 1.0


def work_that_needs(lost, other):
    """Returns pending results of each kind that cannot finish without the device `lost`."""
    stuck = endless(lost)

    @tw.function
    def across(x):
        with tw.device(lost):
            y = x + 1
        with tw.device(other):
            return y * 2

    members = tw.pack([stuck, tw.zeros((), device=other)])
    return {
        "op": stuck + 1,
        "copy": stuck.to_device(other),
        "fetch": stuck.to_device("cpu"),
        "function": across(stuck),
        "collective": tw.unpack(tw.all_reduce(members))[1],
    }


def assert_all_fail(work, address):
    for x in work.values():
        with pytest.raises(UnavailableError, match=address):
            x.wait(20)


def test_a_worker_that_exits_fails_its_waits_at_once(tw_cluster_factory):
    cluster = tw_cluster_factory(failure_timeout=60)
    w0, w1 = cluster.devices
    elsewhere = tw.arange(3, device=w1)
    work = work_that_needs(w0, w1)
    with within(1):
        os.kill(cluster.workers[0].pid, signal.SIGKILL)
        assert_all_fail(work, cluster.addresses[0])
        with pytest.raises(UnavailableError, match="task:0.*exited"):
            tw.ones(1, device=w0).wait()
    assert (elsewhere + 1).tolist() == [1, 2, 3]
    assert [stats["alive"] for stats in cluster.stats()] == [False, True]
    assert cluster.stats()[1]["steps"] == 0


@pytest.mark.parametrize("shared_memory", [True, False])
def test_a_frozen_worker_is_noticed_and_its_tensors_return(tw_cluster_factory, shared_memory):
    cluster = tw_cluster_factory(failure_timeout=TIMEOUT, shared_memory=shared_memory)
    w0, w1 = cluster.devices
    finished = tw.arange(3, device=w0).wait()
    work = work_that_needs(w0, w1)
    with frozen(cluster.workers[0].pid):
        with within(TIMEOUT + 2):
            work["upload"] = tw.asarray(np.ones(8 << 20), device=w0)
            assert_all_fail(work, cluster.addresses[0])
        with within(TIMEOUT + 2), pytest.raises(UnavailableError):
            finished.numpy()
        assert tw.ones(1, device=w1).tolist() == [1]
    assert finished.tolist() == [0, 1, 2]
    assert_all_fail(work, cluster.addresses[0])
    assert [stats["steps"] for stats in cluster.stats()] == [0, 0]


def test_a_write_that_was_lost_is_remembered(tw_cluster_factory):
    cluster = tw_cluster_factory(1, failure_timeout=TIMEOUT)
    v = tw.Variable(0, device=cluster.devices[0]).wait()
    with frozen(cluster.workers[0].pid):
        v += 1
        with pytest.raises(UnavailableError):
            tw.sync()
    with pytest.raises(UnavailableError, match="has not answered"):
        int(v)
    v.clear_error()
    assert int(v) in (0, 1)


def test_a_busy_worker_is_never_declared_dead(tw_cluster_factory):
    cluster = tw_cluster_factory(1, failure_timeout=TIMEOUT)
    spinning, side, took = endless(cluster.devices[0]), 400, 0
    while took < 1.5 * TIMEOUT:
        side, start = side * 5 // 4, time.monotonic()
        square = tw.ones((side, side), dtype=tw.int64, device=cluster.devices[0])
        assert int((square @ square)[0, 0]) == side  # no BLAS makes this quick
        took = time.monotonic() - start
    assert not spinning.is_ready()


def test_a_restarted_worker_is_used_again(tw_cluster_factory):
    cluster = tw_cluster_factory()
    w0, w1 = cluster.devices
    old, kept = tw.arange(3, device=w0), tw.arange(1000, device=w1)
    copied = old.to_device(w1).wait()

    @tw.function
    def across(x):
        with tw.device(w0):
            y = x + 1
        with tw.device(w1):
            return tw.sum(y)

    with tw.device(w1):
        (old + 1).wait()
    assert int(across(kept)) == 500_500
    with tw.device(w0):
        (kept + 1).wait()  # leaves a mirror, which the restart must not keep

    cluster.workers[0].restart()
    for use in (old.numpy, old.wait, (old + 1).numpy, (old.to_device(w1)).numpy):
        with pytest.raises(UnavailableError, match="restarted"):
            use()
    assert copied.tolist() == [0, 1, 2]
    assert int(across(kept)) == 500_500
    with tw.device(w0):
        assert int(tw.sum(kept + 1)) == 500_500


def test_a_new_incarnation_is_noticed_without_a_launcher():
    with worker() as first, tw.connect(first.address, failure_timeout=60) as cluster:
        (device,) = cluster.devices
        old, waiting = tw.ones(1, device=device).wait(), endless(device)
        first.kill()
        with worker(listen=first.address):
            with within(1), pytest.raises(UnavailableError, match="has restarted"):
                waiting.wait()
            assert tw.zeros(1, device=device).tolist() == [0]
            with pytest.raises(UnavailableError, match="has restarted"):
                old.numpy()
        with worker(listen=first.address):  # this time, new work is the first to find out
            assert tw.zeros(1, device=device).tolist() == [0]


def test_workers_join_and_leave_while_work_runs():
    with worker() as first, worker() as second, tw.connect(first.address) as cluster:
        count, stop, rounds = tw.Variable(0, device=cluster.devices[0]), threading.Event(), []

        def keep_counting():
            while not stop.is_set():
                rounds.append(int(count.assign_add(1)))

        thread = threading.Thread(target=keep_counting)
        thread.start()
        try:
            for task in (1, 2, 3):
                added = cluster.add_worker(second.address)
                assert f"/task:{task}/" in str(added)
                x = count.read().to_device(added).wait()
                cluster.remove_worker(second.address)
                with pytest.raises(UnavailableError, match="removed"):
                    x.numpy()
        finally:
            stop.set()
            thread.join()
        assert rounds == list(range(1, len(rounds) + 1))
        assert cluster.addresses == [first.address]
        with pytest.raises(tw.errors.NotFoundError, match=second.address):
            cluster.remove_worker(second.address)


def test_workers_that_cannot_reach_each_other_say_so():
    unheard = socket.socket()
    unheard.bind(("127.0.0.1", 0))  # so that no other test's worker gets the port
    nowhere = f"127.0.0.1:{unheard.getsockname()[1]}"
    with (
        unheard,
        worker() as source,
        worker("--advertise", nowhere) as hidden,
        tw.connect([source.address, hidden.address], failure_timeout=TIMEOUT) as cluster,
    ):
        w0, w1 = cluster.devices
        x = tw.ones(3, device=w0)
        with within(TIMEOUT + 2), pytest.raises(UnavailableError, match=f"cannot reach.*{nowhere}"):
            x.to_device(w1).wait()
        assert (tw.ones(3, device=w1).to_device(w0) + x).tolist() == [2, 2, 2]
