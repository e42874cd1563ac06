"""The spill file is private and short-lived, and a full disk loses nothing."""

import os
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import tensorwire as tw
from tests.support import command, eventually, ignore_unseen_errors, worker

MIB = 1 << 20


def ones(mebibytes, device):
    return tw.ones(mebibytes * MIB, dtype=tw.uint8, device=device)


def spill_file(pid, folder):
    (link,) = (x for x in Path(f"/proc/{pid}/fd").iterdir() if x.resolve().parent == folder)
    return link


def test_the_file_is_private_and_gives_space_back(tw_cluster_factory, tmp_path):
    folder = tmp_path / "made"
    cluster = tw_cluster_factory(1, memory_limit="16MiB", spill_dir=folder)
    small = ones(4, cluster.devices[0]).wait()
    assert cluster.stats()[0]["spilled_bytes"] == 0
    large = ones(48, cluster.devices[0]).wait()
    file = spill_file(cluster.workers[0].pid, folder)
    about = file.stat()
    assert (about.st_nlink, about.st_mode & 0o777, os.listdir(folder)) == (0, 0o600, [])
    assert folder.stat().st_mode & 0o777 == 0o700
    assert about.st_blocks * 512 >= cluster.stats()[0]["spilled_bytes"] == 48 * MIB

    assert "4 MiB of 16 MiB, 48 MiB spilled" in repr(cluster)
    shown = command("status", "--credentials", cluster.credentials, *cluster.addresses)
    assert "spilled    48.0 MiB" in shown.stdout

    del large
    assert cluster.stats()[0]["spilled_bytes"] == 0
    eventually(lambda: file.stat().st_blocks * 512 < 4 * MIB)
    assert small.min() == 1


@pytest.fixture
def small_disk(tmp_path):
    """Gives the prefix of a command that sees 64 MiB of tmpfs at `tmp_path`, and that path here."""
    script = 'mount -t tmpfs -o size=64m none "$0" && echo mounted && exec cat'
    with subprocess.Popen(
        ["env", "unshare", "--mount", "sh", "-c", script, tmp_path],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as holder:
        if not holder.stdout.readline():
            pytest.skip("needs a mount namespace")
        enter = ["nsenter", "--mount", f"--target={holder.pid}"]
        yield enter, Path(f"/proc/{holder.pid}/root{tmp_path}")


def free_bytes(folder):
    about = os.statvfs(folder)
    return about.f_bavail * about.f_frsize


def test_a_killed_worker_leaves_nothing(small_disk, tmp_path):
    prefix, folder = small_disk
    with (
        worker("--memory-limit=16MiB", f"--spill-dir={tmp_path}", prefix=prefix) as process,
        tw.connect(process.address) as cluster,
    ):
        x = ones(48, cluster.devices[0]).wait()
        assert free_bytes(folder) <= 16 * MIB < x.size
        eventually(lambda: "on tmpfs" in process.log)
        process.kill()
        eventually(lambda: free_bytes(folder) == 64 * MIB)
        assert os.listdir(folder) == []


@pytest.mark.parametrize("bound", ["disk", "file size"])
def test_a_full_disk_is_an_error_that_loses_nothing(request, tmp_path, bound):
    prefix = ["prlimit", f"--fsize={64 * MIB}"]
    if bound == "disk":
        prefix, _ = request.getfixturevalue("small_disk")
    a = np.random.default_rng(0).integers(0, 100, 24 * MIB, dtype="uint8")
    with (
        worker("--memory-limit=16MiB", f"--spill-dir={tmp_path}", prefix=prefix) as process,
        tw.connect(process.address) as cluster,
    ):
        (device,) = cluster.devices
        x, v = tw.asarray(a, device=device), tw.Variable(tw.asarray(a, device=device))
        for too_much in (lambda: x + 1, lambda: tw.asarray(a, device=device), lambda: tw.sort(x)):
            with pytest.raises(tw.errors.ResourceExhaustedError, match="spill directory"):
                too_much().wait()
        snapshot = v.read()
        v += 1  # which must copy, for the snapshot's sake
        with pytest.raises(tw.errors.ResourceExhaustedError, match="spill directory"):
            v.numpy()
        v.clear_error()
        for kept in (x, v, snapshot):
            assert np.array_equal(kept.numpy(), a)

        del v, snapshot, kept
        assert np.array_equal((x + 1).numpy(), a + 1)
        ignore_unseen_errors()


def test_a_disk_that_others_fill_harms_no_tensor_and_leaves_the_memory(small_disk, tmp_path):
    prefix, folder = small_disk
    with (
        worker("--memory-limit=16MiB", f"--spill-dir={tmp_path}", prefix=prefix) as process,
        tw.connect(process.address) as cluster,
    ):
        x = ones(32, cluster.devices[0]).wait()
        (folder / "other").write_bytes(bytes(free_bytes(folder)))
        x += 1
        assert (x.min(), x.max()) == (2, 2)
        assert ones(13, cluster.devices[0]).min() == 1


def test_a_directory_that_cannot_be_used_stops_the_start(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(tw.errors.Error, match="--spill-dir.*not a directory"):
        tw.LocalCluster(1, spill_dir=tmp_path / "file")


@pytest.mark.parametrize("shared_memory", [False, True])
def test_spilled_tensors_travel_with_tls_or_without(tw_cluster_factory, tmp_path, shared_memory):
    command("credentials", tmp_path / "secrets")
    a = np.arange(5 * MIB, dtype="int32")
    for credentials in (None, tmp_path / "secrets"):
        options = {"credentials": credentials, "shared_memory": shared_memory}
        cluster = tw_cluster_factory(2, memory_limit="4MiB", spill_dir=tmp_path, **options)
        first, second = cluster.devices
        assert np.array_equal(tw.asarray(a, device=first).to_device(second).numpy(), a)


@pytest.fixture(scope="module")
def cramped(tmp_path_factory):
    with tw.LocalCluster(1, memory_limit="1MiB", spill_dir=tmp_path_factory.mktemp("x")) as cluster:
        yield cluster.devices[0]


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "int32", "bfloat16"])
@pytest.mark.parametrize("form", ["a @ b.T", "b.T[:50] @ b", "a.T[:50] @ a[:, :30]", "s @ s.mT"])
def test_products_in_blocks(cramped, dtype, form):
    rng = np.random.default_rng(0)
    shapes = {"a": (530, 1100), "b": (70, 1100), "s": (2, 100, 1500)}
    arrays = {name: rng.integers(-3, 4, shape).astype("float64") for name, shape in shapes.items()}
    dtype = np.dtype(getattr(ml_dtypes, dtype, dtype))
    if dtype.kind == "c":
        arrays = {name: each + 1j * each[::-1] for name, each in arrays.items()}
    tensors = {name: tw.asarray(x.astype(dtype), device=cramped) for name, x in arrays.items()}
    assert np.array_equal(eval(form, tensors).numpy(), eval(form, arrays).astype(dtype))


def test_a_product_in_blocks_adds_its_bias_once(cramped):
    a, b, bias = (tw.ones(shape, device=cramped) for shape in [(90, 1300), (1300, 600), (600,)])
    assert (tw.function(lambda a, b, bias: a @ b + bias)(a, b, bias).numpy() == 1301).all()


def test_lapack_runs_on_spilled_matrices(cramped):
    a = np.random.default_rng(0).normal(size=(1200, 1200))
    solution = tw.linalg.solve(tw.asarray(a, device=cramped), tw.asarray(a[:, 0], device=cramped))
    np.testing.assert_allclose(solution.numpy(), np.eye(1200)[0], atol=1e-9)
