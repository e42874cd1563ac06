"""Gradients of replicated losses, and random numbers on replicas."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tensorwire as tw
from tensorwire import errors

either_way = pytest.mark.parametrize("wrap", [lambda f: f, tw.function], ids=["eager", "traced"])
every_way = pytest.mark.parametrize(
    "grad",
    [tw.grad, lambda f: tw.function(tw.grad(f)), lambda f: tw.grad(tw.function(f))],
    ids=["eager", "inside", "around"],
)


@pytest.fixture(scope="module")
def three():
    with tw.LocalCluster(3) as cluster:
        yield cluster


@pytest.fixture(params=[2, 3])
def devices(request, three):
    return three.devices[: request.param]


def members(p):
    return np.array([member.numpy() for member in tw.unpack(p)])


@every_way
def test_a_replicated_loss_counts_once(devices, grad):
    x = tw.scatter(np.arange(6.0), devices)
    slope = grad(lambda w: tw.all_reduce(tw.mean(x * w), "mean"))
    penalised = grad(lambda w: tw.all_reduce(tw.mean(x * w), "mean") + w**2)
    replicated = tw.replicate(3.0, devices)
    for w in 3.0, tw.Variable(3.0, device=devices[1]), replicated, tw.Variable(replicated):
        assert float(slope(w)) == pytest.approx(2.5)
        assert float(penalised(w)) == pytest.approx(8.5)
    assert slope(replicated).devices == devices

    of_rows = grad(lambda x: tw.all_reduce(tw.sum(x**2)))(x)
    assert not of_rows.replicated
    assert_allclose(tw.all_gather(of_rows), 2 * np.arange(6.0))
    assert float(grad(lambda w: tw.replicate(w, devices) ** 2)(3.0)) == 6


@either_way
def test_second_order_and_other_devices(three, wrap):
    x = tw.scatter(np.arange(6.0), three.devices)
    w = tw.replicate(np.float32(2), three.devices)
    curvature = wrap(tw.grad(tw.grad(lambda w: tw.all_reduce(tw.mean(x * w**3), "mean"))))
    assert float(curvature(w)) == float(curvature(2.0)) == pytest.approx(30)
    assert curvature(w).dtype == tw.float32
    fewer = wrap(tw.grad(lambda w: tw.replicate(tw.unpack(w)[2] ** 2, three.devices[:2])))
    assert_array_equal(members(fewer(w)), [4, 4, 4])


@every_way
def test_all_reduce_outside_grad_gives_the_same(devices, grad):
    x, w = tw.scatter(np.arange(6.0), devices), tw.replicate(3.0, devices)
    shares = grad(lambda w: tw.mean(x * w))(w)
    assert_allclose(members(shares), np.arange(6.0).reshape(len(devices), -1).mean(1))
    assert float(tw.all_reduce(shares, "mean")) == pytest.approx(2.5)


DRAWS = {
    "uniform": lambda **options: tw.random.uniform(50, low=-1, **options),
    "normal": lambda **options: tw.random.normal(50, std=2, **options),
    "integers": lambda **options: tw.random.integers(50, high=1000, **options),
    "permutation": lambda **options: tw.random.permutation(50, **options),
    "rows": lambda **options: tw.random.permutation(np.arange(50), **options),
}


@either_way
@pytest.mark.parametrize("name", DRAWS)
def test_members_are_drawn_independently(three, wrap, name):
    draw, devices = wrap(DRAWS[name]), three.devices
    fresh = [draw(device=devices), draw(device=devices)]
    keyed = [draw(device=devices, key=key) for key in (5, (5, 0))]
    assert all(p.devices == devices and not p.replicated for p in fresh + keyed)
    rows = [*np.concatenate([members(p) for p in fresh + keyed]), draw(key=(5, 0)).numpy()]
    assert len(np.unique(rows, axis=0)) == 13
    again = DRAWS[name](device=["cpu", devices[0]], key=5)
    assert_array_equal(members(again), members(keyed[0])[:2])


def test_packed_parameters_and_keys(three):
    devices = three.devices
    mean, step = tw.scatter(np.arange(3.0) * 100, devices), tw.Variable(tw.replicate(7, devices))
    p = tw.random.normal(4, mean=mean, device=devices, key=(1, step))
    plain = tw.random.normal(4, device=devices, key=(1, 7))
    assert_allclose(members(p), members(plain) + members(mean))
    for wrong in [], devices[:1] * 2:
        with pytest.raises(errors.InvalidArgumentError, match="packed value needs"):
            tw.random.uniform(2, device=wrong)


@either_way
@pytest.mark.parametrize("dtype", [tw.float16, tw.float32, tw.float64])
def test_dropout(wrap, dtype):
    x, dropout = tw.full((100, 100), 3, dtype=dtype), wrap(tw.nn.dropout)
    y = dropout(x, 0.25)
    assert y.dtype == dtype and np.unique(y.numpy()).tolist() == [0, 4]
    assert 0.22 < np.mean(y.numpy() == 0) < 0.28
    assert not np.array_equal(y, dropout(x, 0.25))
    assert_array_equal(dropout(x, 0.3, key=1), tw.nn.dropout(x, 0.3, key=1))
    assert_array_equal(dropout(x, 1.0), 0)
    same = dropout(x, 0.0)
    assert_array_equal(same, 3)
    same += 1
    assert_array_equal(x, 3)
    for rate in -0.1, 1.5, np.nan, np.zeros(2):
        with pytest.raises(errors.InvalidArgumentError, match="rate"):
            dropout(x, rate).wait()


@either_way
@pytest.mark.parametrize("key", [None, 3])
def test_each_replica_draws_its_mask_on_its_device(three, wrap, key):
    x, dropout = tw.replicate(np.ones(50_000), three.devices).wait(), wrap(tw.nn.dropout)
    one = tw.unpack(x)[1]
    before = three.stats()
    y, z = dropout(x, 0.5, key=key).wait(), dropout(one, 0.5, key=key).wait()
    for old, new in zip(before, three.stats(), strict=True):
        assert new["bytes_received"] - old["bytes_received"] < 20_000
    assert not y.replicated and len(np.unique(members(y)[:, :99], axis=0)) == 3
    assert z.device == one.device


@either_way
def test_dropout_of_uneven_members_and_in_a_scope(three, wrap):
    x = tw.scatter(np.ones(100), three.devices)
    y = tw.unpack(wrap(tw.nn.dropout)(x, 0.5, key=1))
    assert [member.shape for member in y] == [(34,), (33,), (33,)]
    with tw.device(three.devices[2]):
        assert_array_equal(wrap(tw.nn.dropout)(x, 0.5, key=1), y[2])


@either_way
def test_the_gradient_has_the_mask_of_the_value(three, wrap):
    def f(x):
        y = tw.nn.dropout(x, 0.5)
        return tw.sum(y), y

    x = tw.replicate(np.ones(64), three.devices)
    for grad in wrap(tw.grad(f, has_aux=True)), tw.grad(wrap(f), has_aux=True):
        gradient, y = grad(x)
        assert_array_equal(members(gradient), members(y))
        assert len(np.unique([*members(y), *members(grad(x)[1])], axis=0)) == 6


def test_dropout_in_a_loop_draws_afresh(three):
    x = tw.replicate(np.ones(200), three.devices)
    _, y = tw.while_loop(lambda s: s[0] < 3, lambda s: (s[0] + 1, tw.nn.dropout(s[1], 0.5)), (0, x))
    assert len(np.unique(members(y), axis=0)) == 3
    assert 0.05 < np.mean(members(y) == 8) < 0.25
