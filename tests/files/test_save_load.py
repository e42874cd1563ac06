"""`tw.save` and `tw.load`: this process's files."""

import io
import os
import pickle
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from file_samples import (
    BAD_FILES,
    GOOD_NPY,
    GOOD_SAFETENSORS,
    NPY_DTYPES,
    Trap,
    assert_same,
    checkpoint,
    layouts,
    npy_bytes,
    values,
)
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import tensorwire as tw
from tensorwire._core import progress as _progress
from tensorwire._files import client


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


@pytest.fixture(params=[client.PIECE, 16], ids=["whole", "in-pieces"])
def _pieces(request, monkeypatch):
    monkeypatch.setattr(client, "PIECE", request.param)


@pytest.mark.usefixtures("_pieces")
def test_the_library_reads_what_we_write(path):
    tw.save(path, {name: tw.asarray(a) for name, a in checkpoint().items()})
    assert_same(safetensors.numpy.load_file(path), checkpoint())
    assert os.listdir(path.parent) == [path.name]


@pytest.mark.usefixtures("_pieces")
def test_we_read_what_the_library_writes(path):
    safetensors.numpy.save_file(checkpoint(), path, metadata={"format": "np"})
    assert_same(tw.load(path), checkpoint())


def test_a_file_from_the_first_release_still_opens():
    stored = Path(__file__).parent / "data" / "checkpoint-0.1.safetensors"
    want = {
        "weights": np.arange(6, dtype="float32").reshape(2, 3) / 4,
        "bias": np.array([1.5, -2], ml_dtypes.bfloat16),
        "mask": np.array([True, False]),
        "step": np.array(1000, "int64"),
    }
    assert_same(tw.load(stored), want)


def test_no_tensors_and_plain_values(path):
    tw.save(path, {})
    assert tw.load(path) == safetensors.numpy.load_file(path) == {}
    tw.save(str(path), {"step": 3, "reversed": np.arange(3.0)[::-1]})
    assert_same(tw.load(path), {"step": np.array(3), "reversed": np.array([2.0, 1, 0])})


@pytest.mark.usefixtures("_pieces")
@pytest.mark.parametrize("dtype", NPY_DTYPES, ids=str)
def test_npy_in_every_version_and_layout(tmp_path, dtype):
    path = tmp_path / "x.npy"
    for version, shape in [((1, 0), (5, 3, 2)), ((2, 0), (0, 2)), ((3, 0), ())]:
        for array in layouts(dtype, shape):
            path.write_bytes(npy_bytes(array, version))
            assert_same(tw.load(path), array)
        tw.save(path, array)
        assert_same(np.load(path), array)


@pytest.mark.usefixtures("_pieces")
@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
def test_npz(tmp_path, write):
    arrays = {f"a{i}": a for i, a in enumerate(layouts(np.dtype("complex128"), (4, 3)))}
    write(tmp_path / "x.npz", **arrays)
    assert_same(tw.load(tmp_path / "x.npz"), arrays)


def test_stored_bools_become_zero_or_one(path):
    path.write_bytes(npy_bytes(np.array([0, 1, 7], "uint8").view(bool)))
    assert_same(tw.load(path), np.array([False, True, True]))


def zipped(name, data, method=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        archive.writestr(zipfile.ZipInfo(name), data, method)
    return file.getvalue()


BAD_ARCHIVES = {
    "torch": (zipped("archive/data.pkl", pickle.dumps(Trap())), "not .npz"),
    "npz-objects": (zipped("x.npy", BAD_FILES["objects"][0]), "'x.npy'.*pickled"),
    "npz-cut": (zipped("x.npy", GOOD_NPY)[:-30], "truncated or damaged"),
    "npz-misplaced": (zipped("x.npy", GOOD_NPY)[:-6] + b"\0\x30\0\0\0\0", "damaged zip"),
    "npz-altered": (zipped("x.npy", GOOD_NPY).replace(GOOD_NPY[-4:], b"1234"), "CRC"),
}


@pytest.mark.parametrize("case", BAD_FILES | BAD_ARCHIVES)
def test_errors_name_the_file_and_the_cause(path, case):
    data, cause = (BAD_FILES | BAD_ARCHIVES)[case]
    path.write_bytes(data)
    with pytest.raises(tw.errors.Error, match=f"model.safetensors': .*{cause}"):
        tw.load(path)


@settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("TENSORWIRE_TEST_EXAMPLES", "300")),
    suppress_health_check=list(HealthCheck),
)
@given(
    original=st.sampled_from(
        [GOOD_NPY, GOOD_SAFETENSORS, zipped("x.npy", GOOD_NPY, zipfile.ZIP_DEFLATED)]
    ),
    edits=st.lists(
        st.tuples(st.integers(0, 250), st.sampled_from(b"09-.,[]{}\"'e") | st.integers(0, 255)),
        min_size=1,
        max_size=3,
    ),
)
def test_damaged_files_load_or_get_our_error(path, original, edits):
    data = bytearray(original)
    for position, byte in edits:
        data[position % len(data)] = byte
    path.write_bytes(data)
    try:
        tw.load(path)
    except tw.errors.Error as error:
        message = str(error)
        assert path.name in message


def test_missing_files_and_folders(tmp_path):
    for call in (tw.load, lambda path: tw.save(path, {})):
        with pytest.raises(tw.errors.NotFoundError, match="absent") as caught:
            call(tmp_path / "absent" / "x")
        assert isinstance(caught.value, FileNotFoundError)
        with pytest.raises(tw.errors.InvalidArgumentError, match="is a directory"):
            call(tmp_path)


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ({"z": np.ones(2, "complex128")}, "'z', which is complex128"),
        ({1.5: 1}, "name is a str"),
        ({"__metadata__": 1}, "does not allow"),
        ({"note": "text"}, "'note'"),
        (np.ones(2), "dict of tensors"),
    ],
)
def test_what_cannot_be_saved_leaves_the_old_file(path, contents, cause):
    path.write_bytes(b"old")
    with pytest.raises(tw.errors.Error, match=cause):
        tw.save(path, contents)
    assert path.read_bytes() == b"old"


def test_a_failed_tensor_leaves_the_old_file(path):
    path.write_bytes(b"old")
    with pytest.raises(tw.errors.InvalidArgumentError, match="singular"):
        tw.save(path, {"a": tw.ones(3), "b": tw.function(tw.linalg.inv)(tw.ones((2, 2)))})
    assert path.read_bytes() == b"old"
    assert os.listdir(path.parent) == [path.name]


def test_saving_follows_a_link_and_keeps_the_mode(path):
    path.touch(0o600)
    (link := path.with_name("latest")).symlink_to(path)
    tw.save(link, {"x": 1})
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600
    assert tw.load(path)["x"].item() == 1


STALLED_SAVE = """
import os, signal, sys, time, numpy as np, tensorwire as tw
from tensorwire import _progress

def stall(self, count):
    print("half-way", flush=True)
    while True:  # a signal that comes just before a sleep does not end it
        time.sleep(0.01)

signal.signal(signal.SIGINT, signal.default_int_handler)
if sys.argv[2] == "named":
    vars(os).pop("O_TMPFILE", None)
_progress.Progress.advance = stall
tw.save(sys.argv[1], {"a": np.ones(1 << 17), "b": np.ones(1 << 17)})
"""


@pytest.mark.parametrize("partial_file", ["unnamed", "named"])
@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT], ids=["kill", "interrupt"])
def test_a_save_that_is_ended_half_way_leaves_the_old_file(path, partial_file, ending):
    tw.save(path, checkpoint())
    command = [sys.executable, "-c", STALLED_SAVE, path, partial_file]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout.readline() == b"half-way\n"
        process.send_signal(ending)
    assert_same(tw.load(path), checkpoint())
    if ending == signal.SIGINT:
        assert os.listdir(path.parent) == [path.name]


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "delay", "shown"),
    [(Terminal, 0, True), (Terminal, 600, False), (io.StringIO, 0, False)],
)
def test_progress_is_for_long_transfers_that_someone_watches(
    path, monkeypatch, stream, delay, shown
):
    monkeypatch.setattr(sys, "stderr", output := stream())
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    monkeypatch.setattr(_progress, "DELAY", delay)
    monkeypatch.setattr(client, "PIECE", 1024)
    tw.save(path, {"x": values("float64", (1000,))})
    tw.load(path)
    for verb in ("Saving", "Loading"):
        assert (f"{verb} model.safetensors: 100%" in output.getvalue()) == shown
    assert shown or not output.getvalue()
