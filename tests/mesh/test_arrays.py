"""A mesh is a device."""

import gc
import pickle

import numpy as np
import pytest

import tensorwire as tw
from tests.mesh.checks import assert_same, layouts, moved

A = np.random.default_rng(0).normal(size=(7, 5))


def test_a_new_array_is_split_unless_it_is_small(four_workers):
    mesh = four_workers.mesh
    assert (mesh.shape, mesh.axis_names, mesh.devices) == ((4,), ("workers",), four_workers.devices)
    large = tw.ones((1001, 10), device=mesh)
    assert (large.device, large.shape, large.sharding) == (mesh, (1001, 10), ("workers", None))
    assert isinstance(large.device, tw.Mesh)
    assert [(piece.device, len(piece)) for piece in large.shards] == list(
        zip(mesh.devices, [251, 250, 250, 250], strict=True)
    )
    small = tw.asarray(A, device=mesh)
    assert small.sharding == (None, None)
    for piece in small.shards:
        assert_same(piece, A)


@pytest.mark.covers("TwShard")
def test_every_layout_changes_into_every_other(mesh):
    for first in layouts(mesh, 2):
        x = tw.shard(A, first, mesh=mesh)
        assert x.sharding == first
        for second in layouts(mesh, 2):
            y = tw.shard(x, second)
            assert y.sharding == second
            assert_same(x * y - A, A * A - A)


def test_arrays_move_between_meshes_and_devices(four_workers, line, grid):
    x = tw.shard(A, ("model", "data"), mesh=grid)
    for device in line, four_workers.devices[3], "cpu", grid:
        x = x.to_device(device)
        assert x.device == device
        assert_same(x, A)
    plain = tw.asarray(np.tile(A, (9, 1, 1)), device=four_workers.devices[3])
    assert (plain + x).device == grid
    assert_same(plain + x + x.to_device(line), np.tile(3 * A, (9, 1, 1)))
    with tw.device(four_workers.devices[1]):
        assert (x + 1).device == four_workers.devices[1]
    assert_same(pickle.loads(pickle.dumps(x)), A)


def test_writes_keep_the_layout_and_leave_copies_alone(mesh):
    for sharding in layouts(mesh, 2):
        x = tw.shard(A, sharding, mesh=mesh)
        copy, piece = x.copy(), x.shards[0]
        before = piece.numpy().copy()
        x += tw.asarray(A, device=mesh)
        x[1:6:2, 1:] = 7
        expected = 2 * A
        expected[1:6:2, 1:] = 7
        assert x.sharding == sharding
        assert_same(x, expected)
        assert_same(copy, A)
        assert_same(piece, before)


@pytest.mark.covers("TwAfter")
def test_a_write_that_fails_on_one_shard_changes_none(mesh):
    x = tw.asarray(np.arange(6), device=mesh)
    x += x ** tw.asarray([1, 1, 1, 1, 1, -1], device=mesh)
    with pytest.raises(ValueError, match="negative"):
        x.numpy()
    x.clear_error()
    assert x.tolist() == list(range(6))
    tw.sync()


def test_a_write_that_has_changed_some_shards_cannot_be_forgotten(line):
    x = tw.asarray(np.arange(6), device=line)
    x **= tw.asarray([2, 2, 2, 2, 2, -1], device=line)
    with pytest.raises(ValueError, match="negative"):
        x.wait()
    with pytest.raises(tw.errors.FailedPreconditionError, match="some shards"):
        x.clear_error()
    tw.sync()


def test_the_failures_of_all_shards_are_one_error(line):
    y = tw.ones(6, dtype=tw.int64, device=line) ** tw.full(6, -1, device=line)
    with pytest.raises(ValueError, match="Pow"):
        y.wait()
    tw.sync()


def test_a_profile_shows_changes_of_layout(line):
    x = tw.asarray(np.ones((6, 6)), device=line)
    assert moved(lambda: x * x + 1) == {}
    assert moved(lambda: x.sum(axis=0)) == {"all_reduce": 4 * 6 * 8}
    with tw.profile() as profile:
        tw.shard(x, (None, "workers"))
    assert "1 all_to_all of 192 B for TwShard at test_arrays.py:" in profile.summary()


def test_a_profile_has_the_bytes_that_depend_on_data(line):
    x = tw.asarray(np.ones((300, 100)), device=line)
    backwards = tw.asarray(np.arange(300)[::-1].copy(), device=line)
    assert 200 * 800 <= sum(moved(lambda: x[backwards]).values()) < 300 * 800


def test_dropped_arrays_and_functions_leave_nothing_on_the_workers():
    with tw.LocalCluster(3) as cluster:
        x = tw.asarray(np.random.default_rng(0).normal(size=(9000, 4)), device=cluster.mesh)
        v, f = tw.Variable(x), tw.function(lambda x: tw.sort(x.reshape(-1))[::2].sum())
        v[1:] += x[:-1]
        x[x[:, 0] > 0] = f(x.T)
        failed = x[tw.full(9000, 9000, device=cluster.mesh)]
        with pytest.raises(IndexError):
            failed.wait()
        del x, v, f, failed
        gc.collect()
        assert [(w["live_tensors"], w["functions"]) for w in cluster.stats()] == [(0, 0)] * 3


def test_a_dead_worker_fails_neither_its_arrays_nor_the_mesh():
    with tw.LocalCluster(3) as cluster:
        x = tw.ones((9000, 4), device=cluster.mesh).wait()
        cluster.workers[1].kill()
        x += 1
        assert float(x.sum()) == 72000
        cluster.workers[1].restart()
        assert float(tw.ones((9000, 4), device=cluster.mesh).sum()) == 36000
        assert (x.numpy() == 2).all()


def test_an_op_that_no_worker_has_room_for_names_itself_and_the_size():
    with tw.LocalCluster(3, memory_limit="40MiB") as cluster:
        x = tw.ones((2560, 2560), device=cluster.mesh).wait()
        with pytest.raises(tw.errors.ResourceExhaustedError, match=r"MatrixInverse.*50MiB"):
            tw.linalg.inv(x).wait()
        assert float(x.sum()) == x.size


@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (lambda d: tw.Mesh([]), ValueError, "0 devices"),
        (lambda d: tw.Mesh(d[0]), TypeError, "list of devices"),
        (lambda d: tw.Mesh([d[0], d[0]]), ValueError, "twice"),
        (lambda d: tw.Mesh([d[0], "cpu"]), ValueError, "workers' devices"),
        (lambda d: tw.Mesh([tw.Mesh(d)]), ValueError, "workers' devices"),
        (lambda d: tw.Mesh([d[:2], d[2:3]]), ValueError, "differ in length"),
        (lambda d: tw.Mesh([d[:2], d[2:]], ("a", "a")), ValueError, "distinct names"),
        (lambda d: tw.Mesh(d, min_split_bytes=-1), ValueError, "min_split_bytes"),
        (lambda d: tw.shard(A, (None, None)), TypeError, "Mesh"),
        (lambda d: tw.shard(A, ("workers",), mesh=tw.Mesh(d)), ValueError, "rank 2"),
        (lambda d: tw.shard(A, ("rows", None), mesh=tw.Mesh(d)), ValueError, "no axis 'rows'"),
        (lambda d: tw.shard(A, ("workers",) * 2, mesh=tw.Mesh(d)), ValueError, "two axes"),
    ],
)
def test_mistakes_are_refused(four_workers, make, error, words):
    with pytest.raises(error, match=words):
        make(four_workers.devices)
