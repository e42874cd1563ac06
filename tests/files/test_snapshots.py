"""Checkpoints of variables that are being written, or whose writes or workers have failed."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tensorwire as tw
from tests import support


def saved(path, contents):
    tw.save(path, contents)
    return {name: x.tolist() for name, x in tw.load(path).items()}


@pytest.mark.parametrize("traced", [True, False])
@pytest.mark.parametrize("layout", ["local", "spread", "replicated"])
def test_a_save_beside_a_training_thread_is_of_one_instant(tw_cluster, tmp_path, layout, traced):
    devices = ["cpu"] if layout == "local" else ["cpu", *tw_cluster.devices]
    state = {
        f"v{i:02}": tw.Variable(tw.replicate(0, tw_cluster.devices))
        if layout == "replicated"
        else tw.Variable(0, device=devices[i % len(devices)])
        for i in range(30)
    }
    started, stop = threading.Event(), threading.Event()

    def step():
        for v in state.values():
            v.assign_add(1)

    def train(step):
        while not stop.is_set():
            step()
            started.set()
            state["v00"].wait()

    with ThreadPoolExecutor() as pool:
        training = pool.submit(train, tw.function(step) if traced else step)
        try:
            started.wait()
            views = {name: v[None].T.reshape(()) for name, v in state.items()}
            checkpoints = [saved(tmp_path / "x", each) for each in [state, views] * 15]
        finally:
            stop.set()
        training.result()
    for checkpoint in checkpoints:
        steps = list(checkpoint.values())
        assert steps == sorted(steps, reverse=True)
        assert steps[0] - steps[-1] <= (0 if traced else 1)


def trainer(devices):
    """Returns replicated weights, and a step that fails on a member whose index is over 1."""
    w = tw.Variable(tw.replicate(np.zeros(2), devices))
    step = tw.function(lambda i: w.assign_add(tw.all_reduce(tw.take(tw.ones(2), i), "mean")))
    return w, lambda *indices: step(tw.scatter(np.array(indices), devices))


@pytest.mark.parametrize("batch", [(9, 0), (0, 9)])
def test_training_is_saved_and_goes_on_after_a_bad_batch(tw_cluster, tmp_path, batch):
    w, step = trainer(tw_cluster.devices)
    step(0, 1)
    step(*batch)
    with pytest.raises(tw.errors.OutOfRangeError):  # the weights are not those of two steps
        tw.save(tmp_path / "x", {"w": w})
    w.clear_error()
    assert saved(tmp_path / "x", {"w": w}) == {"w": [1, 1]}
    step(0, 1)
    assert w.replicated
    assert [member.tolist() for member in tw.unpack(w)] == [[2, 2], [2, 2]]


@pytest.mark.parametrize("lost", [0, 1])
def test_a_copy_outlasts_its_neighbour(tw_cluster_factory, tmp_path, lost):
    cluster = tw_cluster_factory(2, data_dir=tmp_path)
    w, step = trainer(cluster.devices)
    state = {"w": w, "tensor": tw.replicate(7, cluster.devices).wait()}
    pieces = tw.Variable(tw.scatter(np.arange(2), cluster.devices)).wait()
    step(0, 1).wait()
    cluster.workers[lost].kill()
    want = {"w": [1, 1], "tensor": 7}
    assert saved(tmp_path / "x", state) == want
    tw.write("y", state, device=cluster.devices[1 - lost])
    assert (tmp_path / "y").read_bytes() == (tmp_path / "x").read_bytes()

    with pytest.raises(tw.errors.UnavailableError):
        step(0, 1).wait()
    with tw.synchronous():
        w.clear_error()
    assert saved(tmp_path / "x", state) == want

    pieces.clear_error()
    with pytest.raises(tw.errors.InvalidArgumentError, match="may differ"):
        tw.save(tmp_path / "x", {"pieces": pieces})
    cluster.workers[1 - lost].kill()
    with pytest.raises(tw.errors.UnavailableError):
        tw.save(tmp_path / "x", state)
    with pytest.raises(tw.errors.UnavailableError):
        w.clear_error()
    support.ignore_unseen_errors()


def test_a_member_that_missed_a_write_is_brought_up_to_date(tw_cluster_factory, tmp_path):
    cluster = tw_cluster_factory(2, failure_timeout=1)
    w = tw.Variable(tw.replicate(0, cluster.devices)).wait()
    with support.frozen(cluster.workers[0].pid):
        with pytest.raises(tw.errors.UnavailableError):
            w.wait()
        w += 1
        assert saved(tmp_path / "x", {"w": w}) == {"w": 1}
        w.clear_error()
    with pytest.raises(tw.errors.UnavailableError):
        int(w)
    w.clear_error()
    assert w.replicated
    assert [int(member) for member in tw.unpack(w)] == [1, 1]
    support.ignore_unseen_errors()
