"""`tw.read` and `tw.write`, and `tw.save` and `tw.load` for tensors on workers."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest
import safetensors.numpy
from file_samples import BAD_FILES, NPY_DTYPES, assert_same, checkpoint, layouts, npy_bytes, values

import tensorwire as tw
from tensorwire._files import client


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    (data := tmp_path_factory.mktemp("host") / "data").mkdir()
    return data


@pytest.fixture(scope="module")
def cluster(folder):
    with tw.LocalCluster(workers=2, data_dir=folder) as started:
        yield started


@pytest.fixture
def worker(cluster):
    return cluster.devices[0]


@pytest.mark.covers("TwListFile", "TwReadFile")
@pytest.mark.parametrize("dtype", NPY_DTYPES, ids=str)
def test_npy_in_every_version_and_layout(folder, worker, dtype):
    for version, shape in [((1, 0), (5, 3, 2)), ((2, 0), (0, 2)), ((3, 0), ())]:
        for array in layouts(dtype, shape):
            (folder / "x.npy").write_bytes(npy_bytes(array, version))
            x = tw.read("x.npy", device=worker)
            assert x.device == worker
            assert_same(x, array)


ROWS = [
    np.s_[:],
    np.s_[3:9],
    np.s_[-4:],
    np.s_[5:2],
    np.s_[2 : 10**30 : 3],
    np.s_[::-1],
    np.s_[9:1:-4],
]


@pytest.mark.parametrize("shape", [(12,), (12, 3, 2), (11, 700), (300_000, 2)], ids=str)
def test_rows(folder, worker, shape):
    for array in layouts(np.dtype("float64"), shape):
        np.save(folder / "x.npy", array)
        for rows in [*ROWS, np.s_[4 :: 10**30]]:
            assert_same(tw.read("x.npy", device=worker, rows=rows), array[rows])


def test_rows_of_a_file_far_larger_than_memory(folder, worker):
    path, count = folder / "sparse.npy", 1 << 32
    with path.open("wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (count, 8)}
        np.lib.format.write_array_header_1_0(file, header)
        file.seek((count - 1) * 64, os.SEEK_CUR)
        file.write(np.arange(8.0).tobytes())
    try:
        assert tw.read(path, device=worker, rows=np.s_[-2:]).tolist() == [[0] * 8, [*range(8)]]
    finally:
        path.unlink()


def test_safetensors_from_the_library(folder, worker):
    safetensors.numpy.save_file(checkpoint(), folder / "model", metadata={"format": "np"})
    assert_same(tw.read("model", device=worker), checkpoint())
    with pytest.raises(tw.errors.InvalidArgumentError, match=r"'model'.*rank 0"):
        tw.read("model", device=worker, rows=slice(2))
    table = {"x": values("float32", (9, 2)), "y": values("int8", (9,))}
    safetensors.numpy.save_file(table, folder / "table")
    got = tw.read("table", device=worker, rows=slice(2, 5))
    assert_same(got, {name: column[2:5] for name, column in table.items()})


@pytest.mark.covers("TwWriteFile")
def test_written_files_are_standard(folder, cluster, worker):
    places = ["cpu", *cluster.devices]
    tensors = {
        k: tw.asarray(a, device=places[i % 3]) for i, (k, a) in enumerate(checkpoint().items())
    }
    tw.write("run/1/model.safetensors", tensors, device=worker)
    assert_same(safetensors.numpy.load_file(folder / "run/1/model.safetensors"), checkpoint())
    tw.write("run/1/z.npy", values("complex128", (3, 2)), device=worker)
    assert_same(np.load(folder / "run/1/z.npy"), values("complex128", (3, 2)))
    assert sorted(os.listdir(folder / "run/1")) == ["model.safetensors", "z.npy"]
    tw.write("nothing", {}, device=worker)
    assert tw.read("nothing", device=worker) == {}


def test_data_does_not_pass_through_the_client(folder, cluster, worker):
    def traffic():
        return sum(stats["bytes_sent"] + stats["bytes_received"] for stats in cluster.stats())

    np.save(folder / "in.npy", array := values("float64", (1 << 17,)))
    before = traffic()
    tw.write("out.npy", -tw.read("in.npy", device=worker), device=worker)
    assert traffic() - before < 4096
    assert_same(np.load(folder / "out.npy"), -array)


@pytest.mark.parametrize("case", BAD_FILES)
def test_errors_name_the_file_and_the_cause(folder, worker, case):
    data, cause = BAD_FILES[case]
    (folder / "bad").write_bytes(data)
    with pytest.raises(tw.errors.Error, match=f'"bad": .*{cause}'):
        tw.read("bad", device=worker)


def test_paths_that_leave_the_data_directory(folder, worker):
    np.save(outside := folder.parent / "outside.npy", np.zeros(2))
    (folder / "link.npy").symlink_to(outside)
    (folder / "up").symlink_to("..")
    for path in ("../outside.npy", outside, "link.npy", "up/outside.npy"):
        with pytest.raises(tw.errors.InvalidArgumentError, match="--data-dir"):
            tw.read(path, device=worker)
        with pytest.raises(tw.errors.InvalidArgumentError, match="--data-dir"):
            tw.write(path, np.ones(2), device=worker)
    assert not np.load(outside).any()
    with pytest.raises(tw.errors.NotFoundError, match="absent"):
        tw.read("absent", device=worker)


def test_a_worker_that_is_killed_half_way_leaves_a_whole_file(tmp_path):
    with tw.LocalCluster(workers=1, data_dir=tmp_path) as cluster, ThreadPoolExecutor() as pool:
        (worker,) = cluster.devices
        tw.write("x.npy", np.ones(1), device=worker)
        writing = pool.submit(tw.write, "x.npy", tw.ones(1 << 24, device=worker), device=worker)
        while len(os.listdir(tmp_path)) == 1 and not writing.done():
            wait([writing], timeout=0.001)
        cluster.workers[0].kill()
        failure = writing.exception()
    assert failure is None or isinstance(failure, tw.errors.UnavailableError)
    # Only a kill that came after the renaming leaves no partial file.
    size = 1 if len(os.listdir(tmp_path)) == 2 else 1 << 24
    assert_same(np.load(tmp_path / "x.npy"), np.ones(size))


def test_there_is_no_data_directory_by_default():
    with tw.LocalCluster(workers=1) as cluster:
        for device in ("cpu", cluster.devices[0]):
            with pytest.raises(tw.errors.FailedPreconditionError, match="--data-dir"):
                tw.read("x.npy", device=device)
            with pytest.raises(tw.errors.FailedPreconditionError, match="--data-dir"):
                tw.write("x.npy", 1.0, device=device)


@pytest.mark.parametrize("piece", [client.PIECE, 16])
def test_save_from_workers_and_load_onto_one(tmp_path, cluster, worker, monkeypatch, piece):
    monkeypatch.setattr(client, "PIECE", piece)
    tw.save(tmp_path / "model", {k: tw.asarray(a, device=worker) for k, a in checkpoint().items()})
    with tw.device(cluster.devices[1]) as scoped:
        for given, expected in [(None, scoped), (worker, worker), ("cpu", "cpu")]:
            loaded = tw.load(tmp_path / "model", device=given)
            assert all(x.device == expected for x in loaded.values())
            assert_same(loaded, checkpoint())


def test_save_takes_a_snapshot(tmp_path, worker, monkeypatch):
    state = {
        "first": tw.zeros(2),
        "variable": tw.Variable(np.ones(3), device=worker),
        "tensor": tw.ones(3, device=worker),
    }

    def train(progress, count):
        state["variable"] += 1
        state["tensor"] += 1

    monkeypatch.setattr(client.Progress, "advance", train)
    tw.save(tmp_path / "model", state)
    assert state["variable"].tolist() == state["tensor"].tolist() == [4, 4, 4]
    want = {"first": np.zeros(2), "variable": np.ones(3), "tensor": np.ones(3)}
    assert_same(safetensors.numpy.load_file(tmp_path / "model"), want)


PEAK_GROWTH = """
import sys, tensorwire as tw
from tests.support import peak_memory  # unlike getrusage, it does not start at the parent's

with tw.LocalCluster(workers=1) as cluster:
    worker = cluster.devices[0]
    tensors = {str(i): tw.full((1 << 21,), float(i), device=worker) for i in range(24)}
    tw.sync()
    before = peak_memory("self")
    tw.save(sys.argv[1], tensors)
    del tensors
    assert tw.load(sys.argv[1], device=worker)["23"][-1].item() == 23
    print((peak_memory("self") - before) / (16 << 20))
"""


def test_client_memory_stays_near_one_tensor(tmp_path):
    path = tmp_path / "model"
    tensors_held = float(subprocess.check_output([sys.executable, "-c", PEAK_GROWTH, path]))
    path.unlink()
    assert tensors_held < 5  # of 24; the transport has buffers too
