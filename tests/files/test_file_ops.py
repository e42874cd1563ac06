"""The ops that several workers write with, and those that report on files."""

import json
import os

import numpy as np
import pytest

import tensorwire as tw
from tensorwire._core.dispatch import op
from tensorwire._core.progress import Progress
from tensorwire._files import plans, tasks
from tensorwire._files.tasks import Task, json_tensor
from tests import support


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("data")


@pytest.fixture(scope="module")
def devices(folder):
    with tw.LocalCluster(workers=2, data_dir=folder) as cluster:
        yield cluster.devices


@pytest.fixture
def own_devices(tmp_path):
    with tw.LocalCluster(workers=2, data_dir=tmp_path) as cluster:
        yield cluster.devices
        cluster.cancel()
        support.ignore_unseen_errors()


@pytest.mark.covers("TwStageFile", "TwWriteShare", "TwCommitFile")
@pytest.mark.parametrize("ending", ["commit", "discard", "drop"])
def test_a_staged_write_shows_only_once_it_is_committed(folder, devices, ending):
    path, x = f"{ending}/x.npy", tw.arange(10.0)
    tw.write(path, -x, device=devices[0])
    plan = json_tensor(plans.plan(path, {"": x}, 3, parts=True))
    stage, name = Task(op("TwStageFile"), path, plan, device=devices[0]).wait()

    def write(device, *bounds):
        places = tw.asarray([[0, start] for start, _ in bounds])
        pieces = [tw.arange(float(start), stop) for start, stop in bounds]
        Task(op("TwWriteShare"), path, plan, name, places, *pieces, device=device).wait()

    write(devices[1], (3, 4), (4, 10))
    write(devices[0], (0, 3))
    for wrong in [[(8, 11)], [(-1, 2)], [(0, 1), (2, 3)]]:
        with pytest.raises(tw.errors.InvalidArgumentError, match="does not describe"):
            write(devices[0], *wrong)
    assert np.load(folder / path).tolist() == (-x).tolist()
    if ending == "drop":
        del stage
        support.eventually(lambda: tw.sync() or len(os.listdir(folder / ending)) == 1)
    else:
        Task(op("TwCommitFile", discard=ending == "discard"), path, stage, device=devices[0]).wait()
    assert os.listdir(folder / ending) == ["x.npy"]
    assert np.load(folder / path).tolist() == (x if ending == "commit" else -x).tolist()


@pytest.mark.covers("TwFetchFile")
def test_fetching(folder, devices):
    def fetch(path, *bounds):
        kind, data = Task(op("TwFetchFile"), path, tw.asarray(bounds), device=devices[0]).wait()
        return kind.item(), data.numpy().tobytes()

    (folder / "notes").mkdir()
    (folder / "notes/a").write_bytes(text := b"0123456789")
    for start, stop in [(0, 99), (2, 5), (-3, 99), (-99, -8), (7, 2)]:
        assert fetch("notes/a", start, stop) == (1, text[start:stop])
    assert fetch("notes/b", 0, 1) == fetch("notes/a/b", 0, 1) == (0, b"")
    kind, names = fetch("notes", 0, 0)
    assert (kind, json.loads(names)) == (2, ["a"])
    with pytest.raises(tw.errors.InvalidArgumentError, match="--data-dir"):
        fetch("..", 0, 0)


@pytest.mark.covers("TwFileProgress")
def test_a_long_wait_asks_the_worker_how_far_it_is(own_devices, monkeypatch):
    reports, devices = [], own_devices
    pending = support.endless(devices[0])

    def reach(progress, done, total):
        reports.append((done, total))
        raise KeyboardInterrupt

    plan = json_tensor(plans.plan("x.npy", {"": tw.zeros(())}, 3, parts=False))
    both = [
        Task(op("TwWriteFile"), "x.npy", plan, x, device=device, nbytes=8)
        for x, device in [(tw.zeros(()), devices[1]), (pending, devices[0])]
    ]
    both[0].wait()
    monkeypatch.setattr(tasks, "POLL", 0.01)
    monkeypatch.setattr(Progress, "reach", reach)
    with pytest.raises(KeyboardInterrupt):
        tasks.finish(both, "Writing", "x.npy")
    assert reports == [(8, 16)]
