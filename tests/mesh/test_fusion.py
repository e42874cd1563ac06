"""Large elementwise ops wait a moment to be fused, which only time and memory may show."""

import threading

import numpy as np
import pytest

import tensorwire as tw
from tensorwire import _bridge
from tests.ops.view_programs import Program
from tests.support import peak_memory

MIB = 1 << 20
U = np.random.default_rng(0).normal(size=(420, 400))


@pytest.fixture(params=["local", "remote", "line", "grid"])
def device(request):
    if request.param == "remote":
        return request.getfixturevalue("four_workers").devices[0]
    return "cpu" if request.param == "local" else request.getfixturevalue(request.param)


@pytest.fixture
def _at_any_size():
    usual = _bridge.defer_from(1)
    yield
    _bridge.defer_from(usual)


def assert_bits(got, want):
    np.testing.assert_array_equal(got.numpy(), want, strict=True)


def smoothed(u, rounds=3):
    for _ in range(rounds):
        u = (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) * 0.25
    return u


def smoothed_in_place(u):
    u = u.copy()
    for _ in range(3):
        u[1:-1, 1:-1] = smoothed(u, 1)
    return u


def many_terms(u):
    total = u[1:]
    for i in range(100):
        total = total + u[i % 2 :][:419] * i
    return total


def reused(u):
    twice = u * 2
    return np.where(twice > u[::-1], twice - 1, (twice / u[:, :1]).astype(np.float32))


@pytest.mark.covers("TwFusedSlices")
@pytest.mark.parametrize("work", [smoothed, smoothed_in_place, many_terms, reused])
@pytest.mark.parametrize("dtype", ["float64", "float16"])
def test_the_bits_are_numpys(device, work, dtype):
    start = U.astype(dtype)
    u = tw.asarray(start, device=device, copy=True)
    assert_bits(work(u), work(start))
    assert_bits(u, start)


def test_results_lie_as_those_of_single_ops(grid):
    for sharding in ("data", "model"), (None, "data"), ("model", None), (None, None):
        u = tw.shard(U, sharding, mesh=grid)
        with tw.synchronous():
            single = smoothed(u)
        fused = smoothed(u)
        assert [x.shape for x in fused.shards] == [x.shape for x in single.shards]
        assert_bits(fused, smoothed(U))


@pytest.mark.parametrize(
    "make", [lambda a, device: tw.asarray(a, device=device, copy=True), tw.Variable]
)
def test_a_later_write_does_not_show(device, make):
    u = make(U, device=device)
    rows, total = u[1:], u[1:] + u[:-1]
    u[5, 5] = 9.0
    doubled = rows * 2
    rows += 1
    want = U.copy()
    want[5, 5] = 9.0
    assert_bits(total, U[1:] + U[:-1])
    assert_bits(doubled, want[1:] * 2)
    assert_bits(rows, want[1:] + 1)


def test_a_later_write_by_numpy_does_not_show():
    array = U.copy()
    x = tw.asarray(array)
    total = x[1:] + x[:-1]
    array[:] = 0
    assert_bits(total, U[1:] + U[:-1])


def test_a_value_that_is_kept_is_not_overwritten(device):
    first = tw.asarray(U, device=device) * 2
    second = first + 1
    third = smoothed(second)
    for got, want in (third, smoothed(U * 2 + 1)), (second, U * 2 + 1), (first, U * 2):
        assert_bits(got, want)


def test_a_mistake_raises_at_the_call(device):
    x = tw.asarray(U, device=device) * 2
    with pytest.raises(ValueError, match="419"):
        x + x[1:]
    assert_bits(x, U * 2)


def test_an_inputs_error_reaches_the_result(line):
    for device in line, line.devices[0]:
        rows = tw.asarray(np.arange(420) + 1, device=device)
        result = smoothed(tw.asarray(U, device=device)[rows] * 2)
        with pytest.raises(IndexError, match="420"):
            result.numpy()


def test_a_profile_counts_each_op(device):
    x = tw.asarray(U, device=device) * 2
    with tw.profile() as profile:
        (x + 1 - x).wait()
    summary = profile.summary()
    assert "AddV2" in summary
    assert "Sub" in summary
    assert "Fused" not in summary


def test_threads_share_inputs(device):
    u, results = tw.asarray(U, device=device) + 0, {}

    def work(k):
        results[k] = smoothed(u * k)

    threads = [threading.Thread(target=work, args=(k,)) for k in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for k in range(4):
        assert_bits(results[k], smoothed(U * k))


@pytest.mark.usefixtures("_at_any_size")
def test_random_programs_of_views(device):
    for seed in range(15):
        program = Program(seed, "float64")
        inputs = {
            name: tw.asarray(a, device=device, copy=True) for name, a in program.inputs.items()
        }
        got = program.run(inputs)
        for name, want in program.expected.items():
            np.testing.assert_array_equal(np.asarray(got[name]), want, str(program), strict=True)


def test_dropped_values_are_freed():
    before = _bridge.local_bytes()
    result = smoothed(tw.asarray(U, copy=True))
    assert _bridge.local_bytes() - before < 1.5 * U.nbytes
    del result
    assert _bridge.local_bytes() <= before


def test_a_stencil_needs_one_array_beside_its_input(tw_cluster_factory):
    cluster = tw_cluster_factory(2)
    u = tw.ones((8192, 4096), device=cluster.mesh).wait()
    before = [peak_memory(worker.pid) for worker in cluster.workers]
    assert float(smoothed(u)[4090, 7]) == 1
    for worker, start in zip(cluster.workers, before, strict=True):
        assert peak_memory(worker.pid) - start < 2.5 * u.nbytes / 2  # op by op it is five shares
