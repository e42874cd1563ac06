"""Files as other programs write them, files of many tensors, and writers that are stopped."""

import io
import json
import os
import signal
import zipfile
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import psutil
import pytest
import safetensors.numpy
from file_samples import GOOD_NPY, NPY_DTYPES, assert_same, npy_bytes, values

import tensorwire as tw
from tensorwire._display import perfetto
from tensorwire._files import tasks
from tensorwire._files import worker as worker_files
from tests import support


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("data")


@pytest.fixture(scope="module")
def worker(folder):
    with tw.LocalCluster(workers=1, data_dir=folder) as cluster:
        yield cluster.devices[0]


@pytest.fixture(params=["load", "read"])
def opened(request, folder, worker):
    """Gives the tensors of a file's bytes, by each of the two readers."""

    def open_bytes(data):
        (path := folder / "file").write_bytes(data)
        return tw.load(path) if request.param == "load" else tw.read(path, device=worker)

    return open_bytes


def safetensors_bytes(header, data=b""):
    return len(header).to_bytes(8, "little") + header + data


def test_every_spelling_of_a_dtype(opened):
    codes = [order + code for order in ("", *"<>=|") for code in "?bhilqnpBHILQNPefdFD"]
    names = [name for name, kind in np.sctypeDict.items() if np.dtype(kind) in NPY_DTYPES]
    for descr in [*codes, *names]:
        array, file = values(descr, (3,)), io.BytesIO()
        fields = {"descr": descr, "fortran_order": False, "shape": (3,)}
        np.lib.format.write_array_header_1_0(file, fields)
        data = file.getvalue() + array.astype(descr).tobytes()
        assert_same(opened(data), np.load(io.BytesIO(data)))


@pytest.mark.parametrize("space", [b" ", b"\n", b"\r\n\t "])
def test_a_safetensors_header_may_start_with_space(opened, space):
    header = json.dumps({"a": {"dtype": "U8", "shape": [2], "data_offsets": [0, 2]}}, indent=1)
    data = safetensors_bytes(space + header.encode(), b"\1\2")
    assert_same(opened(data), safetensors.numpy.load(data))


def test_metadata_may_quote_a_long_shape(opened):
    arrays = {"shape": np.ones((1,) * 64, "f4")}
    metadata = {"about": json.dumps({"shape": [1] * 2000})}
    assert_same(opened(safetensors.numpy.save(arrays, metadata)), arrays)


@pytest.mark.parametrize("field", ["shape", "data_offsets"])
def test_a_list_of_millions_is_refused_unread(opened, field):
    item = {"dtype": "U8", "shape": [1], "data_offsets": [0, 1], field: [1] * 200_000}
    with pytest.raises(tw.errors.InvalidArgumentError, match="so long a shape") as caught:
        opened(safetensors_bytes(json.dumps({"a": item}).encode(), b"\0"))
    assert len(str(caught.value)) < 500


def test_an_npz_may_hold_other_things(tmp_path):
    with zipfile.ZipFile(tmp_path / "x.npz", "w") as archive:
        archive.writestr("README.txt", "Two arrays.")
        archive.mkdir("train")
        archive.writestr("train/x.npy", GOOD_NPY)
        archive.writestr("__MACOSX/train/._x.npy", b"\0\5\26\7")
        archive.writestr("bare", npy_bytes(np.arange(3)))
    with np.load(tmp_path / "x.npz") as stored:
        want = {name: stored[name] for name in ("train/x", "bare")}
    assert_same(tw.load(tmp_path / "x.npz"), want)


def test_more_tensors_than_an_op_has_results(folder, worker):
    count = 66_000
    few = [tw.full((2,), i, dtype=tw.int8, device=worker) for i in range(7)]
    tw.write("many", {str(i): few[i % 7] for i in range(count)}, device=worker)
    tensors = tw.read("many", device=worker, rows=slice(1))
    assert list(tensors) == list(map(str, range(count)))
    assert tw.concat(list(tensors.values())).tolist() == [i % 7 for i in range(count)]


@pytest.mark.covers("TwCheckFile")
def test_batches_never_mix_two_versions_of_a_file(worker, monkeypatch):
    tw.write("model", {"a": 1, "b": 1}, device=worker)
    apply_many = tasks.apply_many

    def read_and_replace(op, *args, **options):
        results = apply_many(op, *args, **options)
        if op.name == "TwReadFile":
            results[0].wait()
            tw.write("model", {"a": 2, "b": 2}, device=worker)
        return results

    monkeypatch.setattr(worker_files, "BATCH", 1)
    monkeypatch.setattr(tasks, "apply_many", read_and_replace)
    with pytest.raises(tw.errors.FailedPreconditionError, match='"model": it was replaced'):
        tw.read("model", device=worker)


def test_a_worker_that_is_told_to_stop_leaves_no_partial_file(tmp_path):
    with tw.LocalCluster(workers=1, data_dir=tmp_path) as cluster, ThreadPoolExecutor() as pool:
        (worker,), pid = cluster.devices, cluster.workers[0].pid
        x = tw.ones(1 << 22, device=worker)
        writing = pool.submit(tw.write, "x", dict.fromkeys("abcdefgh", x), device=worker)
        while not os.listdir(tmp_path) and not writing.done():
            wait([writing], timeout=0.001)
        os.kill(pid, signal.SIGTERM)
        support.eventually(lambda: support.is_gone(pid))
    assert os.listdir(tmp_path) in ([], ["x"])


def test_a_job_that_is_told_to_stop_leaves_no_partial_file_where_files_need_names(tmp_path):
    source = """
        import os, tensorwire._core.progress
        vars(os).pop("O_TMPFILE", None)
        tensorwire._core.progress.Progress.advance = lambda *_: input("half-way\\n")
        tw.save(sys.argv[1], {"a": np.ones(9)})
    """
    with support.client(source, tmp_path / "x") as process:
        assert process.stdout.readline() == "half-way\n"
        assert os.listdir(tmp_path)
        for child in psutil.Process(process.pid).children():
            support.eventually(lambda child=child: child.status() == psutil.STATUS_SLEEPING)
            child.terminate()
        process.terminate()
        support.eventually(lambda: not os.listdir(tmp_path))


def test_a_profile_that_is_interrupted_leaves_the_old_file(tmp_path, monkeypatch):
    def interrupt(event):
        raise KeyboardInterrupt

    with tw.profile() as profile:
        tw.ones(3) + 1
    (path := tmp_path / "trace.json").write_text("old")
    monkeypatch.setattr(perfetto, "_arguments", interrupt)
    with pytest.raises(KeyboardInterrupt):
        profile.save(path)
    assert (path.read_text(), os.listdir(tmp_path)) == ("old", [path.name])


def test_empty_tensors_keep_their_order(opened):
    item = {"dtype": "U8", "shape": [0], "data_offsets": [0, 0]}
    assert list(opened(safetensors_bytes(json.dumps(dict.fromkeys("bca", item)).encode()))) == [
        *"bca"
    ]


def test_a_npy_header_may_be_padded_far(opened):
    header = b"{'descr': '|u1', 'fortran_order': False, 'shape': (2,)}".ljust(20_000)
    data = b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header + b"\1\2"
    assert opened(data).tolist() == [1, 2]


def test_an_empty_tensor_of_absurd_sizes_is_refused(opened):
    item = {"dtype": "U8", "shape": [0, 1 << 62, 1 << 62], "data_offsets": [0, 0]}
    with pytest.raises(tw.errors.InvalidArgumentError, match="damaged"):
        opened(safetensors_bytes(json.dumps({"a": item}).encode()))
