"""Masks, gathers, scatters, histograms, draws and new arrays on a mesh."""

import numpy as np
import pytest
from checks import assert_same, layouts, moved

import tensorwire as tw

RNG = np.random.default_rng(0)
X = RNG.normal(size=(50, 6))
ROWS = RNG.integers(-50, 50, 70)
COLUMNS = RNG.integers(0, 6, 70)


def written(x, key, value):
    x = x.copy()
    x[key] = value
    return x


def at(ufunc, x, key, value):
    x = x.copy()
    ufunc.at(x, key, value)
    return x


PROGRAMS = {
    "rows": lambda x, i, j: x[i],
    "one row": lambda x, i, j: x[[5]],
    "elements": lambda x, i, j: x[i, j],
    "columns": lambda x, i, j: x[:, j],
    "along rows": lambda x, i, j: np.take_along_axis(x, j[:50, None], 1),
    "along columns": lambda x, i, j: np.take_along_axis(x, i[:60].reshape(10, 6), 0),
    "masked rows": lambda x, i, j: x[x[:, 0] > 0],
    "masked elements": lambda x, i, j: x[x > 0],
    "nonzero": lambda x, i, j: np.nonzero(x > 0)[1],
    "write rows": lambda x, i, j: written(x, i, j[:, None]),
    "write elements": lambda x, i, j: written(x, (i, j), i),
    "write a number by mask": lambda x, i, j: written(x, x[:, 0] > 0, 1),
    "write by mask": lambda x, i, j: written(x, x > 0, x[x > 0] * 2),
    "add at": lambda x, i, j: at(np.add, x[:6], j[:50], x),
    "maximum at": lambda x, i, j: at(np.maximum, x, (i, j), i / 50),
    "bincount": lambda x, i, j: np.bincount(j, i),
    "long bincount": lambda x, i, j: np.bincount(j * 40),
    "histogram": lambda x, i, j: np.histogram(x, 7)[0],
    "weighted histogram": lambda x, i, j: np.histogram2d(i, j, 3, weights=j * 0.5)[0],
    "runs": lambda x, i, j: np.add.reduceat(x, i % 50) + np.minimum.reduceat(x, i % 50),
    "repeat": lambda x, i, j: np.repeat(x, j[:50], axis=0),
    "triangles": lambda x, i, j: np.tril(x) + np.triu(x, -20),
}


@pytest.mark.covers("TwRoute", "TwRecut", "TwRunsWithin")
@pytest.mark.parametrize("name", PROGRAMS)
def test_indexing_gives_numpys_answer_in_every_layout(mesh, name):
    program = PROGRAMS[name]
    want = program(X, ROWS, COLUMNS)
    i, j = tw.asarray(ROWS, device=mesh), tw.asarray(COLUMNS, device=mesh)
    for layout in layouts(mesh, 2):
        x = tw.shard(X, layout, mesh=mesh)
        assert_same(program(x, i, j), want)
    assert_same(tw.function(program)(tw.asarray(X, device=mesh), i, j), want)


def test_a_mask_moves_no_rows(line):
    x = tw.asarray(X, device=line)
    mask = x > 0
    assert moved(lambda: x[mask]) == {}
    assert set(moved(lambda: x.__setitem__(mask, 0))) <= {"exchange"}


def test_a_bad_index_is_named_with_the_whole_size_and_writes_nothing(line):
    x, rows = tw.asarray(X, device=line), tw.asarray([0, 20, 49, 50], device=line)
    with pytest.raises(IndexError, match="index 50 is out of range for axis 0 of size 50"):
        x[rows].numpy()
    with pytest.raises(IndexError, match="index 50 is out of range for axis 0 of size 50"):
        written(x, rows, 1).numpy()
    x[x[:, 0] > 0] = tw.ones((2, 6), device=line)
    with pytest.raises(ValueError, match=f"size 2 does not fit one of size {sum(X[:, 0] > 0)}"):
        x.numpy()
    x.clear_error()
    assert_same(x, X)


@pytest.mark.parametrize(
    "program",
    [
        lambda x, y: x[x > 0].sum() + x[x > 0].max(),
        lambda x, y: x[x > 0] + y[x > 0],
        lambda x, y: x[x[:, 0] > 0, 1],
        lambda x, y: x[x[:, 0] > 0].T @ y[x[:, 0] > 0],
        lambda x, y: x[x > 0] - y[::-1][x[::-1] > 0],
        lambda x, y: x[x == x.max()] * y[x > 0],
        lambda x, y: x[x > 0] * y[x == x.max()],
    ],
)
def test_what_masks_pick_stays_spread_in_a_function(line, program):
    f, x, y = tw.function(program), tw.asarray(X, device=line), tw.asarray(X * 2, device=line)
    assert_same(f(x, y), program(X, X * 2))
    assert "gather" not in {change.kind for change in f.explain(x, y).changes}


def test_masks_that_pick_different_numbers_do_not_add_up_in_a_function(line):
    with pytest.raises(ValueError, match="does not fit"):
        tw.function(lambda x: x[x > 0] + x[x > 1])(tw.asarray(X, device=line)).numpy()


def test_gradients_of_indexing(mesh):
    def loss(x, i, j):
        picked = tw.take_along_axis(x, j[:50, None])
        return (x[i] ** 2).sum() + (x[x > 0] ** 3).sum() + (picked**2).sum() + x[i, j].sum()

    want = tw.grad(loss)(*map(tw.asarray, (X, ROWS, COLUMNS))).numpy()
    spread = [tw.asarray(each, device=mesh) for each in (X, ROWS, COLUMNS)]
    for gradient in tw.grad(loss), tw.function(tw.grad(loss)):
        assert_same(gradient(*spread), want)


MAKERS = {
    "uniform": lambda **o: tw.random.uniform((7, 3), low=-1, key=1, **o),
    "normal": lambda **o: tw.random.normal((7, 3), dtype=tw.float32, key=(1, 2, 3), **o),
    "integers": lambda **o: tw.random.integers(31, high=1000, dtype=tw.int16, key=1, **o),
    "permutation": lambda **o: tw.random.permutation(1000, key=1, **o),
    "shuffled rows": lambda **o: tw.random.permutation(tw.asarray(X, **o), key=1),
    "dropout": lambda **o: tw.nn.dropout(tw.asarray(X, **o), 0.5, key=1),
    "arange": lambda **o: tw.arange(0.1, 9.0, 0.7, **o),
    "linspace": lambda **o: tw.linspace(0, 1, 11, **o),
    "eye": lambda **o: tw.eye(7, 5, k=1, **o),
    "meshgrid": lambda **o: tw.meshgrid(tw.arange(4, **o), tw.arange(7, **o))[0],
}


@pytest.mark.covers("TwDrawPart", "TwShuffledRange")
@pytest.mark.parametrize("name", MAKERS)
def test_each_worker_makes_its_share_of_one_devices_bits(mesh, name):
    make = MAKERS[name]
    made = make(device=mesh)
    assert any(made.sharding)
    assert made.numpy().tobytes() == make().numpy().tobytes()
    assert not {"gather", "scatter"} & set(moved(lambda: make(device=mesh)))


def test_a_draw_with_no_key_is_one_array(four_workers):
    with tw.device(four_workers.mesh):
        draws = tw.random.normal(5), tw.function(lambda: tw.random.permutation(50))()
    for draw in draws:
        assert len({shard.numpy().tobytes() for shard in draw.shards}) == 1


@pytest.mark.covers("TwFillLike")
def test_an_array_like_another_has_its_pieces(mesh):
    x = tw.asarray(X, device=mesh)
    for like in x[x[:, 0] > 0], x.T, tw.shard(x, (None, mesh.axis_names[-1])):
        full = tw.full_like(like, 3, dtype=tw.int8)
        assert [s.shape for s in full.shards] == [s.shape for s in like.shards]
        assert_same(full, np.full(like.shape, 3, np.int8))


def test_indexing_an_array_that_no_worker_could_hold():
    rows = 660_000
    with tw.LocalCluster(4, memory_limit="160MiB") as cluster, tw.device(cluster.mesh):
        numbers = tw.arange(rows)
        x = tw.random.uniform((rows, 32), key=0)
        x[:, [0]] = numbers[:, None]
        assert x.nbytes > 160 << 20
        order = tw.random.permutation(rows, key=1)
        assert tw.all(x[order][:, 0] == order)
        assert tw.all(tw.random.permutation(x, key=1)[:, 0] == order)
        assert x[numbers % 100 > 0].shape == (rows * 99 // 100, 32)
        x[x < 1] = 0.25
        x[order[:1000]] = -1
        counts = np.histogram(x, [-1, 0, 1, rows])[0].tolist()
        assert counts[0] == 32_000
        assert sum(counts) == x.size
        sums = tw.zeros((2, 32))
        np.add.at(sums, numbers % 2, x)
        assert float(sums[:, 1].sum()) == (rows - 1000) / 4 - 1000
