"""Work on three times the workers' memory is right, and stays within their limits."""

import numpy as np
import pytest

import tensorwire as tw
from tests.support import peak_memory

MIB = 1 << 20
LIMIT = 32 * MIB
COLUMNS = 2048


@pytest.fixture(scope="module", params=[1, 2], ids=["worker", "mesh"])
def cluster(request, tmp_path_factory):
    folders = {name: tmp_path_factory.mktemp(name) for name in ("spill_dir", "data_dir")}
    with tw.LocalCluster(request.param, memory_limit=LIMIT, **folders) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def device(cluster):
    return cluster.mesh if len(cluster.devices) > 1 else cluster.devices[0]


@pytest.fixture(scope="module")
def a(cluster):
    """Whole numbers, so that sums are exact in any order."""
    rows = 3 * LIMIT * len(cluster.workers) // 4 // COLUMNS + 3
    return np.random.default_rng(0).integers(-9, 10, (rows, COLUMNS)).astype("float32")


@pytest.fixture(scope="module")
def x(a, device):
    return tw.asarray(a, device=device)


@pytest.fixture(autouse=True)
def _within_the_limit(cluster):
    yield
    assert max(peak_memory(worker.pid) for worker in cluster.workers) < LIMIT + 64 * MIB


def check(got, want):
    assert isinstance(got, tw.Tensor)
    assert np.array_equal(got.numpy(), want)


def test_an_upload_spills_and_comes_back(cluster, x, a):
    check(x, a)
    assert all(stats["spilled_bytes"] > 2 * LIMIT for stats in cluster.stats())


@pytest.mark.parametrize(
    "expression",
    [
        "abs(x) * 2 + x",
        "x.sum(0)",
        "x.max(1)",
        "np.cumsum(x, 0)",
        "x[::-1, 1:] - x[:, :-1]",
        "x[x > 0]",
        "x[np.arange(len(x)) * 7 % len(x)]",
        "x.T.copy()",
        "x.reshape(-1, 512) + 1",
        "np.concatenate([x, x], 1)",
        "x @ x[0]",
        "x @ x[:600].T",
        "x[:, :100].T @ x",
        "x.astype('float64') @ x[:40].astype('float64').T",
        "np.sort(x, 1)",
        "np.sort(x, 0)",
        "np.sort(x.reshape(-1))",
    ],
)
def test_expression(x, a, expression):
    check(eval(expression, {"np": np, "x": x}), eval(expression, {"np": np, "x": a}))


def test_a_change_of_layout(cluster, x, a):
    by_columns = tw.shard(x, (None, "workers"), mesh=cluster.mesh)
    check(tw.shard(by_columns, ("workers", None)), a)


def test_a_traced_function_and_its_gradient(x, a):
    @tw.function
    def gradient(x):
        return tw.grad(lambda x: (x * x).sum() + x.sum(0).sum())(x)

    check(gradient(x), 2 * a + 1)


def test_a_variable(x, a):
    v = tw.Variable(x)
    for _ in range(3):
        v += x
    v[5] = 0
    want = 4 * a
    want[5] = 0
    check(v.read(), want)


def test_a_loop_that_runs_ahead_does_not_pile_up_on_the_disk(cluster, x, a):
    totals = [(x + step).max() for step in range(8)]
    with tw.connect(cluster.addresses, credentials=cluster.credentials) as observer:
        for step, total in enumerate(totals):
            assert observer.stats()[0]["spilled_bytes"] < 4 * 3 * LIMIT
            assert total == 9 + step


@pytest.mark.parametrize("name", ["x.npy", "x.zarr"])
def test_writing_and_reading(x, a, device, name):
    tw.write(name, x, device=device)
    check(tw.read(name, device=device), a)


def test_writing_and_reading_parquet(x, a, device):
    tw.write("x.parquet", {"x": x.reshape(-1)}, device=device)
    check(tw.read("x.parquet", device=device)["x"], a.ravel())


@pytest.mark.parametrize("size", [16 << 10, 3 * MIB + 4])
def test_many_tensors(cluster, size):
    shape = (size // 4,)
    many = [
        tw.full(shape, i, dtype=tw.int32, device=cluster.devices[0])
        for i in range(3 * LIMIT // size)
    ]
    assert np.equal(tw.stack(many).numpy().T, range(len(many))).all()
