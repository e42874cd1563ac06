"""Gradients and collectives are made of TensorFlow's ops, so its workers can train too."""

import numpy as np
import pytest

import tensorwire as tw


def loss(parameters, x, labels):
    table, weights, bias = parameters
    hidden = tw.concat([tw.nn.relu(x @ weights + bias), tw.tanh(table[labels][:, 1:])], axis=1)
    picked = tw.take_along_axis(tw.nn.log_softmax(hidden), labels[:, None])
    return tw.max(hidden) - tw.mean(picked)


@pytest.mark.parametrize("wrap", [lambda f: f, tw.function], ids=["eager", "traced"])
def test_a_data_parallel_gradient(stock_cluster, wrap):
    rng, devices = np.random.default_rng(0), stock_cluster.devices
    *parameters, x = (rng.normal(size=s).astype("float32") for s in [(5, 3), (4, 3), (3,), (7, 4)])
    labels = rng.integers(5, size=7)

    step = wrap(lambda *args: tw.all_reduce(tw.grad(loss)(*args)))
    packed = [tw.replicate(p, devices) for p in parameters]
    gradients = step(packed, tw.scatter(x, devices), tw.scatter(labels, devices))

    shares = [tw.grad(loss)(parameters, x[rows], labels[rows]) for rows in (slice(4), slice(4, 7))]
    for got, first, second in zip(gradients, *shares, strict=True):
        np.testing.assert_allclose(got, first + second, rtol=1e-4, atol=1e-6)


def test_transforms(stock_cluster):
    def loss(w, xs):
        block = tw.remat(lambda h: tw.tanh(h @ w))
        return tw.sum(tw.scan(lambda h, x: (block(h) + x, h), xs[0], xs)[1])

    each = tw.function(tw.vmap(tw.grad(loss), (None, 0)))
    w, xs = np.eye(3, dtype="float32"), np.linspace(0, 1, 24, dtype="float32").reshape(2, 4, 3)
    there = [tw.asarray(x, device=stock_cluster.devices[0]) for x in (w, xs)]
    np.testing.assert_allclose(each(*there), each(w, xs), rtol=1e-4)
