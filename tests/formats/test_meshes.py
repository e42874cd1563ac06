"""Files that the workers of a mesh read and write together, and checkpoints of its arrays."""

import itertools
import os
import resource

import numpy as np
import pyarrow.parquet as pq
import pytest
import safetensors.numpy
import zarr
from format_samples import assert_reads, assert_same, tree, values

import tensorwire as tw
from tensorwire._files import client, plans
from tests import support

READERS = {
    "x.safetensors": safetensors.numpy.load_file,
    "x.parquet": lambda path: {k: np.array(x) for k, x in pq.read_table(path).to_pydict().items()},
    "x.zarr": lambda path: {k: x[...] for k, x in zarr.open_group(path, mode="r").arrays()},
}


def assert_holds(path, want):
    got = READERS[path.name](path)
    assert_same({name: got.pop(name) for name in want} | got, want)


def layouts(mesh, rank):
    for choice in itertools.product([None, *mesh.axis_names], repeat=rank):
        if len(names := [name for name in choice if name]) == len(set(names)):
            yield choice


def test_a_read_has_the_layout_of_a_new_array(folder, four_workers, grid):
    want = {"large": values("f8", (1001, 9)), "small": values("i2", (7,)), "one": np.array(2.5)}
    safetensors.numpy.save_file(want, folder / "x")
    for mesh in (grid, four_workers.mesh):
        for name, x in tw.read(folder / "x", device=mesh).items():
            new = tw.asarray(want[name], device=mesh)
            assert (x.device, x.sharding) == (mesh, new.sharding)
            for got, expected in zip(x.shards, new.shards, strict=True):
                assert got.device == expected.device
                assert_same(got, expected)
    np.save(folder / "few.npy", few := values("f4", (3, 2)))
    assert_reads(folder / "few.npy", few, grid)


@pytest.mark.parametrize("chunk", [plans.CHUNK, 100, 16])
def test_every_layout_is_written(folder, grid, line, chunk, monkeypatch):
    monkeypatch.setattr(plans, "CHUNK", chunk)
    want = values("f4", (13, 5))
    arrays = {str(i): tw.shard(want, each, mesh=grid) for i, each in enumerate(layouts(grid, 2))}
    arrays |= {"other mesh": tw.asarray(want, device=line), "here": want}
    arrays["one worker"] = tw.asarray(want, device=line.devices[1])
    extra = {"scalar": np.array(1.5), "empty": np.ones((0, 3)), "no columns": np.ones((3, 0))}
    for mesh, name in itertools.product((grid, line), ("x.safetensors", "x.zarr")):
        on_mesh = {key: tw.asarray(x, device=mesh) for key, x in extra.items()}
        tw.write(folder / name, arrays | on_mesh, device=mesh)
        assert_holds(folder / name, dict.fromkeys(arrays, want) | extra)
    tw.write(folder / "x.npy", arrays["4"].T, device=grid)
    assert_same(np.load(folder / "x.npy"), want.T)


@pytest.mark.parametrize("name", READERS)
def test_shards_that_are_uneven_or_empty(folder, line, name, monkeypatch):
    monkeypatch.setattr(plans, "CHUNK", 56)
    x = tw.arange(60, device=line)
    kept = x[(x < 3) | (x >= 41)]
    assert [len(shard) for shard in kept.shards] == [3, 0, 19]
    columns = {"kept": kept, "even": tw.arange(22.0, device=line), "here": np.arange(22) < 9}
    columns["variable"] = tw.Variable(-columns["even"])
    tw.write(folder / name, columns, device=line)
    assert_holds(folder / name, {key: np.asarray(x) for key, x in columns.items()})
    if name == "x.parquet":
        parts = sorted((folder / name).iterdir())
        assert [pq.read_metadata(part).num_rows for part in parts] == [3, 19]


def test_a_mesh_and_a_worker_replace_each_others_parquet(folder, line, worker):
    for n, device in enumerate([worker, line, line, worker], start=5):
        tw.write(folder / "x.parquet", {"x": tw.arange(n, device=line)}, device=device)
        assert_holds(folder / "x.parquet", {"x": np.arange(n)})
        assert (folder / "x.parquet").is_dir() == (device == line)
        assert os.listdir(folder) == ["x.parquet"]


@pytest.mark.parametrize("name", READERS)
def test_one_worker_that_fails_leaves_the_old_data_whole(tmp_path, name):
    with tw.LocalCluster(workers=2, data_dir=tmp_path) as cluster:
        tw.write(name, {"x": np.arange(5.0)}, device=cluster.mesh)
        before, x = tree(tmp_path), tw.asarray(values("f8", (1 << 20,)), device=cluster.mesh)
        resource.prlimit(cluster.workers[1].pid, resource.RLIMIT_FSIZE, (50_000, 50_000))
        with pytest.raises(tw.errors.ResourceExhaustedError, match=f'task:1.*"{name}"'):
            tw.write(name, {"x": x}, device=cluster.mesh)
        assert tree(tmp_path) == before
        with pytest.raises(IndexError):
            tw.write(
                name, {"x": x[tw.arange(1 << 20, device=cluster.mesh) + 1]}, device=cluster.mesh
            )
        assert tree(tmp_path) == before
        alone = x.to_device(cluster.devices[1]).wait()
        cluster.workers[1].kill()
        with pytest.raises(tw.errors.UnavailableError):
            tw.write(name, {"x": alone}, device=cluster.mesh)
        assert tree(tmp_path) == before
        support.ignore_unseen_errors()


def test_workers_with_directories_of_their_own(tmp_path):
    a, b = tmp_path / "a", tmp_path / "b"
    for own in (a, b):
        own.mkdir()
        np.save(own / "x.npy", np.arange(6))
    with (
        support.worker("--data-dir", str(a)) as first,
        support.worker("--data-dir", str(b)) as second,
        tw.connect([first.address, second.address]) as cluster,
    ):
        mesh = tw.Mesh(cluster.devices, min_split_bytes=0)
        x = tw.read("x.npy", device=mesh)
        assert x.tolist() == [*range(6)]
        with pytest.raises(tw.errors.FailedPreconditionError, match="must share their data"):
            tw.write("y.npy", x, device=mesh)
        assert os.listdir(a) == os.listdir(b) == ["x.npy"]
        np.save(b / "x.npy", np.arange(7))
        with pytest.raises(tw.errors.FailedPreconditionError, match="differs between the workers"):
            tw.read("x.npy", device=mesh)


def test_no_process_holds_the_whole_array(tmp_path):
    limit, count = 32 << 20, 9 << 20
    with tw.LocalCluster(workers=4, data_dir=tmp_path, memory_limit=limit) as cluster:

        def traffic():
            return sum(s["bytes_sent"] + s["bytes_received"] for s in cluster.stats())

        mesh = cluster.mesh
        x = tw.arange(count, device=mesh)
        assert x.nbytes > 2 * limit
        for name in READERS:
            tw.write(name, {"x": x}, device=mesh)
            del x
            before = traffic()
            x = tw.read(name, device=mesh)["x"]
            assert traffic() - before < 1 << 16
            assert (x[0].item(), x.sum().item()) == (0, count * (count - 1) // 2)


@pytest.mark.parametrize("piece", [client.PIECE, 48, 8])
def test_checkpoints(tmp_path, grid, piece, monkeypatch):
    monkeypatch.setattr(client, "PIECE", piece)
    moved, advance = [], client.Progress.advance
    monkeypatch.setattr(
        client.Progress, "advance", lambda bar, n: advance(bar, moved.append(n) or n)
    )
    want = values("f4", (7, 5))
    arrays = {str(i): tw.shard(want, each, mesh=grid) for i, each in enumerate(layouts(grid, 2))}
    arrays |= {"variable": tw.Variable(arrays["5"]), "step": tw.asarray(3, device=grid)}
    expected = dict.fromkeys(arrays, want) | {"step": np.array(3)}
    tw.save(tmp_path / "x.safetensors", arrays)
    assert_holds(tmp_path / "x.safetensors", expected)
    loaded = tw.load(tmp_path / "x.safetensors", device=grid)
    assert_same({name: loaded[name] for name in expected}, expected)
    assert (loaded["0"].device, loaded["0"].sharding) == (grid, ("data", None))
    np.save(tmp_path / "x.npy", np.asfortranarray(want))
    x = tw.load(tmp_path / "x.npy", device=grid)
    assert x.sharding == ("data", None)
    assert_same(x, want)


CLIENT_GROWTH = """
import os, sys, tensorwire as tw
from tensorwire._files import client
from tests.support import peak_memory

client.PIECE = 1 << 20
with tw.LocalCluster(workers=2) as cluster:
    x = tw.full((1 << 12, 1 << 12), 3.0, device=cluster.mesh)
    tensors = {"rows": x, "columns": tw.shard(x, (None, "workers"))}
    tw.sync()
    before = peak_memory(os.getpid())
    tw.save(sys.argv[1], tensors)
    assert all((y == x).all() for y in tw.load(sys.argv[1], device=cluster.mesh).values())
    print((peak_memory(os.getpid()) - before) / x.shards[0].nbytes)
"""


def test_checkpoints_pass_through_the_client_in_pieces(tmp_path):
    shards_held = float(support.run_client(CLIENT_GROWTH, str(tmp_path / "model")))
    (tmp_path / "model").unlink()
    assert shards_held < 0.75
