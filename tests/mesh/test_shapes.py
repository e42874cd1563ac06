"""Reshapes, slices, windows and joins on a mesh, and what a change of layout costs."""

import os
from pathlib import Path

import numpy as np
import pytest
from checks import assert_same, layouts, moved
from numpy.lib.stride_tricks import sliding_window_view
from support import peak_memory

import tensorwire as tw

A = np.random.default_rng(0).random((61, 12))
ROW = A[0].nbytes


def written(key, value, through=lambda x: x):
    def write(x):
        x = x + 0
        through(x)[key] = value(x)
        return x

    return write


relaxed = written(
    np.s_[1:-1, 1:-1], lambda u: (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) / 4
)

#: Each function, and the most rows that it may move among three workers.
NEARBY = {
    "stencil": (relaxed, 4),
    "diff": (lambda x: np.diff(x, axis=0), 2),
    "gradient": (lambda x: np.gradient(x, axis=0), 12),
    "roll": (lambda x: np.roll(x, 1, axis=0), 3),
    "flat roll": (lambda x: np.roll(x, -5), 2),
    "pad": (lambda x: np.pad(x, 2, constant_values=7), 0),
    "reflect": (lambda x: np.pad(x, 1, "reflect"), 4),
    "pad with means": (lambda x: np.pad(x, 1, "mean"), 12),
    "append": (lambda x: np.vstack([x, A[:1]]), 2),
    "side by side": (lambda x: np.hstack([x, x[:, :2]]), 0),
    "stack": (lambda x: np.stack([x, -x]), 0),
    "repeat": (lambda x: np.repeat(x, 2, axis=0), 0),
    "every other": (lambda x: x[::2, None, ::-1], 0),
    "transpose": (lambda x: x.T + 1, 0),
    "other rows": (lambda x: x.reshape(122, 6)[:120].reshape(-1, 9), 3),
    "triangle": (lambda x: np.tril(x, -20), 2),
    "sliding": (lambda x: sliding_window_view(x, (3, 2)).sum((2, 3)), 4),
    "convolve": (lambda x: np.convolve(x.ravel(), A[0, :5], "same"), 1),
    "through the transpose": (written(..., lambda x: x.T * 2, lambda x: x.T), 0),
    "through a flat view": (written(np.s_[3::7], lambda _: -1.0, lambda x: x.reshape(-1)), 0),
}
FAR = {
    "flip": lambda x: x[::-1],
    "columns first": lambda x: x.T.reshape(-1),
    "a quarter": lambda x: x[:15],
    "tile": lambda x: np.tile(x, (2, 2)),
    "twice": lambda x: np.concatenate([x, x]),
    "diagonal": lambda x: np.diagonal(x, -25) + 0,
    "far rows": written(np.s_[:20], lambda x: x[:40:-1]),
}
ALL = {name: f for name, (f, _) in NEARBY.items()} | FAR


@pytest.mark.parametrize("name", ALL)
def test_any_layout_gives_numpys_answer(mesh, name):
    f, traced = ALL[name], tw.function(ALL[name])
    for sharding in layouts(mesh, 2):
        x = tw.shard(A, sharding, mesh=mesh)
        assert_same(f(x), f(A))
    assert_same(traced(x), f(A))


@pytest.mark.parametrize("name", NEARBY)
def test_only_edges_move(line, name):
    f, rows = NEARBY[name]
    x = tw.asarray(A, device=line)
    assert sum(moved(lambda: f(x).wait()).values()) <= rows * ROW
    assert max(piece.size for piece in f(x).shards) < f(A).size * 0.4


@pytest.mark.parametrize("name", ["stencil", "reflect", "sliding", "convolve", "tile", "flip"])
def test_gradients(mesh, name):
    gradient = tw.grad(lambda x: (ALL[name](x) ** 2).sum())
    assert_same(gradient(tw.asarray(A, device=mesh)), gradient(tw.asarray(A)).numpy())


def test_a_stencil_in_a_loop_moves_only_edges(line):
    @tw.function
    def relax(u):
        return tw.while_loop(lambda s: s[0] < 3, lambda s: (s[0] + 1, relaxed(s[1])), (0, u))[1]

    x = tw.asarray(A, device=line)
    assert_same(relax(x), relaxed(relaxed(relaxed(A))))
    assert moved(lambda: relax(x).wait()) == {"shift": 4 * A[0, 1:-1].nbytes}


def test_slices_that_a_loop_computes_are_taken_where_they_lie(line):
    def step(state):
        i, x, total = state
        total = total + x[i : i + 25].sum()
        x = x + 0
        x[i : i + 5, 1:] = total * x[i : i + 5, :1]
        return i + 18, x, total

    @tw.function
    def run(x):
        return tw.while_loop(lambda state: state[0] < 61, step, (0, x, x[0, 0]))[1]

    state, x = (0, A, A[0, 0]), tw.asarray(A, device=line)
    while state[0] < 61:
        state = step(state)
    assert_same(run(x), state[1])
    assert sum(moved(lambda: run(x).wait()).values()) < 4 * ROW


def test_a_short_slice_is_spread_over_the_mesh(line):
    x = tw.asarray(A, device=line)
    assert [piece.shape[0] for piece in x[:15].shards] == [5, 5, 5]


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x[x[:, 0] > 0.5][1:-2],
        lambda x: np.concatenate([A[:1], x[x[:, 0] > 0.5]]),
        lambda x: np.pad(x[x[:, 0] > 0.5], 1).reshape(-1),
        lambda x: x[(x[0, 0] * 10).astype(np.int64) : -3],
        lambda x: np.diff(np.sort(x.ravel())),
        lambda x: np.sort(x.ravel()) * x.ravel(),
        lambda x: np.sort(x.ravel()).reshape(12, 61),
    ],
)
def test_pieces_whose_sizes_a_trace_cannot_know_stay_apart(line, f):
    x, traced, results = tw.asarray(A, device=line), tw.function(f), []
    assert "gather" not in moved(lambda: results.append(traced(x).wait()))
    assert_same(results[0], f(A))
    assert max(piece.size for piece in results[0].shards) < f(A).size * 0.6


@pytest.fixture(scope="module")
def tight():
    """Workers with room for less than three shares of 64 MiB. Their links take some of it."""
    with tw.LocalCluster(4, memory_limit="190MiB") as cluster:
        yield cluster


def numbered(mesh):
    return tw.arange(8192 * 4096, device=mesh).reshape(8192, 4096)


@pytest.mark.parametrize("wrap", [lambda f: f, tw.function], ids=["eager", "traced"])
@pytest.mark.parametrize(
    ("f", "corner"),
    [
        (lambda x: tw.shard(x, (None, "workers")), 4095),
        (lambda x: x[::-1, ::-1], 8191 * 4096),
        (lambda x: np.roll(x, 3000, axis=0), 5193 * 4096 - 1),
    ],
    ids=["all to all", "flip", "roll"],
)
def test_a_change_of_layout_fits_in_twice_a_share(tight, f, corner, wrap):
    y = wrap(f)(numbered(tight.mesh))
    assert (int(y[0, -1]), int(y.sum())) == (corner, 2**24 * (2**25 - 1))


def growth(work):
    """Returns what `work` gives, and how far this process's memory rose meanwhile."""
    Path("/proc/self/clear_refs").write_text("5")
    before = peak_memory(os.getpid())
    return work(), peak_memory(os.getpid()) - before


def test_the_client_holds_no_second_copy(tight):
    array = np.ones((7168, 4096))
    tw.asarray(array[:2048], device=tight.mesh).numpy()  # touches the buffers of the links
    x, extra = growth(lambda: tw.asarray(array, device=tight.mesh).wait())
    assert extra < array.nbytes / 3
    back, extra = growth(x.numpy)
    assert extra < array.nbytes * 4 / 3
    assert back.all()
