"""`all_reduce` and `all_gather`: their values, their traffic and their failures."""

import os
import signal

import numpy as np
import pytest
from gradient_cases import check_gradients, project
from numpy.testing import assert_allclose, assert_array_equal

import tensorwire as tw
from tensorwire import errors

LARGE = (257, 509)
either_way = pytest.mark.parametrize("wrap", [lambda f: f, tw.function], ids=["eager", "traced"])


@pytest.fixture(scope="module")
def five():
    with tw.LocalCluster(5) as cluster:
        yield cluster


def spread(devices, shape, dtype="float32"):
    rng = np.random.default_rng(len(devices))
    arrays = [(rng.normal(size=shape) * 20).astype(dtype) for _ in devices]
    return arrays, tw.pack([tw.asarray(a, device=d) for a, d in zip(arrays, devices, strict=True)])


def traffic(cluster, run):
    before = cluster.stats()
    result = run()
    pairs = list(zip(before, cluster.stats(), strict=True))
    keys = "bytes_sent", "bytes_to_client", "bytes_from_client"
    return result, *[[new[key] - old[key] for old, new in pairs] for key in keys]


@pytest.mark.parametrize("count", [1, 2, 3, 5])
@pytest.mark.parametrize("op", ["sum", "mean", "max", "min"])
def test_all_reduce_gives_every_member_the_same_bits(five, count, op):
    devices = five.devices[::-1][:count]
    arrays, packs = zip(*[spread(devices, s) for s in [(), (0, 2), (7,), LARGE]], strict=True)
    for members, result in zip(arrays, tw.all_reduce(packs, op), strict=True):
        assert result.devices == devices
        assert_allclose(result, getattr(np, op)(members, axis=0), atol=1e-4)
        assert len({x.numpy().tobytes() for x in tw.unpack(result)}) == 1


@pytest.mark.parametrize(
    ("dtype", "op", "expected"),
    [
        ("int32", "sum", "int32"),
        ("int8", "mean", "float64"),
        ("bool", "sum", "int64"),
        ("bool", "min", "bool"),
        ("complex64", "mean", "complex64"),
        ("float16", "sum", "float16"),
    ],
)
def test_all_reduce_dtypes(five, dtype, op, expected):
    arrays, p = spread(five.devices[:3], LARGE, dtype)
    result = tw.all_reduce(p, op).numpy()
    assert result.dtype == expected
    assert_allclose(result, getattr(np, op)(np.array(arrays) + 0j, axis=0).real, 1e-3, 1e-5)


def test_a_mean_of_halves_does_not_overflow(tw_cluster):
    assert (
        float(tw.all_reduce(tw.replicate(np.float16(60000), tw_cluster.devices), "mean")) == 60000
    )


@either_way
@pytest.mark.parametrize("count", [2, 3, 5])
def test_a_worker_sends_under_twice_the_tensor_and_the_client_nothing(five, count, wrap):
    arrays, p = spread(five.devices[:count], LARGE)
    _, sent, to_client, from_client = traffic(five, lambda: wrap(tw.all_reduce)(p))
    assert 0 < max(sent) <= 2 * (count - 1) / count * arrays[0].nbytes + 64
    assert not any(to_client + from_client)


@pytest.mark.parametrize(("count", "transfers"), [(3, 6), (5, 8)])
def test_a_small_tensor_takes_one_hop_or_two(five, count, transfers):
    _, p = spread(five.devices[:count], (10,))
    plan = tw.function(tw.all_reduce).explain(p)
    assert [t.shape for t in plan.transfers] == [(10,)] * transfers


def test_all_reduce_of_sizes_that_depend_on_data(five):
    x = np.arange(-3.0, 8)
    result = tw.function(lambda p: tw.all_reduce(p[p > 0]))(tw.replicate(x, five.devices))
    assert_array_equal(result, 5 * x[x > 0])


@either_way
def test_all_gather(five, wrap):
    x = np.arange(42.0).reshape(6, 7)
    nested = {
        "x": [tw.scatter(x, five.devices, axis=1)],
        "v": tw.Variable(tw.replicate(x, five.devices[:2])),
    }
    result, _, to_client, from_client = traffic(five, lambda: wrap(tw.all_gather)(nested, -1))
    assert not any(to_client + from_client)
    assert_array_equal(tw.unpack(result["x"][0]), [x] * 5)
    assert_array_equal(result["v"], np.hstack([x, x]))
    sums = tw.all_gather(tw.sum(tw.scatter(np.arange(5), five.devices)))
    assert_array_equal(sums, np.arange(5))


def test_a_collective_ignores_a_device_scope(tw_cluster):
    p = tw.scatter(np.array([1.0, 2]), tw_cluster.devices)
    with tw.device(tw_cluster.devices[1]):
        total = tw.all_reduce(p)
    assert_array_equal(tw.unpack(total), [[3], [3]])


@either_way
@pytest.mark.parametrize("op", ["sum", "mean", "max", "min", "gather"])
@pytest.mark.parametrize(("count", "size"), [(2, 3), (5, 3), (3, 5000)])
def test_gradients(five, count, size, op, wrap):
    def f(x):
        p = tw.sin(tw.scatter(x, five.devices[:count]))
        result = tw.all_gather(p) if op == "gather" else tw.all_reduce(p, op)
        return tw.unpack(tw.all_reduce(project(result[:, :: size // 3] * p[:, :1])))[0]

    x = np.random.default_rng(0).normal(size=(count, size))
    check_gradients(f, [x], grad=lambda *a: wrap(tw.grad(*a)), order=2 if size == 3 else 1)


def test_many_shapes_hold_few_functions(tw_cluster_factory, recwarn):
    cluster = tw_cluster_factory(2)
    for size in range(100):
        tw.all_reduce(tw.replicate(np.ones(size), cluster.devices))
    assert cluster.stats()[0]["functions"] <= 64
    assert not recwarn


def test_mistakes_are_named(tw_cluster):
    ragged = tw.scatter(np.ones((3, 2)), tw_cluster.devices)
    with pytest.raises(errors.InvalidArgumentError, match=r"one shape, not \(2, 2\), \(1, 2\)"):
        tw.all_reduce(ragged)
    with pytest.raises(errors.InvalidArgumentError, match="op is 'prod'"):
        tw.all_reduce(ragged, "prod")
    with pytest.raises(errors.DTypeError, match="takes packed values, not Tensor"):
        tw.all_gather([ragged, tw.ones(2)])
    with pytest.raises(errors.OutOfRangeError, match="axis 2"):
        tw.all_gather(ragged, 2)
    with pytest.raises(errors.InvalidArgumentError, match="concatenate"):
        tw.all_gather(ragged, 1)


@pytest.mark.tw_allow(errors=True)
@pytest.mark.parametrize("collective", [tw.all_reduce, tw.all_gather])
def test_a_member_that_dies_in_the_middle_fails_it_everywhere(tw_cluster_factory, collective):
    cluster = tw_cluster_factory(3, failure_timeout=1)
    _, p = spread(cluster.devices, LARGE)
    collective(p).wait()
    os.kill(cluster.workers[2].pid, signal.SIGSTOP)
    result = collective(p)
    cluster.workers[2].kill()
    for member in tw.unpack(result):
        with pytest.raises(errors.UnavailableError, match="task:2"):
            member.wait(30)
    survivors = tw.pack(tw.unpack(p)[:2])
    assert collective(survivors).wait(30).replicated
