"""`tw.remat` gives the same gradient with less memory."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tensorwire as tw
from tests.support import peak_memory

X = np.linspace(-1, 1, 50)

WAYS = {
    "eager": tw.grad,
    "inside": lambda f, *a: tw.function(tw.grad(f, *a)),
    "around": lambda f, *a: tw.grad(tw.function(f), *a),
}


@pytest.fixture(params=WAYS)
def grad(request):
    return WAYS[request.param]


def test_it_draws_the_same_again_and_writes_once(grad, tw_cluster):
    calls = tw.Variable(0, device=tw_cluster.devices[1])

    def block(x):
        calls.assign_add(1)
        return tw.sin(tw.nn.dropout(x, 0.5) * calls)

    results = []
    for f in block, tw.remat(block):
        calls.assign(0)
        tw.random.seed(0)
        x = tw.asarray(X, device=tw_cluster.devices[1])
        results.append(grad(lambda x, f=f: tw.sum(f(f(x))))(x))
        assert int(calls) == 2
    assert_allclose(*results)


def test_a_method_and_a_model_split_among_workers(grad, tw_cluster):
    class Layer:
        def __init__(self, device):
            self.w = tw.Variable(X, device=device)

        @tw.remat
        def __call__(self, x):
            with tw.device(self.w.device):
                return tw.exp(x * self.w)

    first, second = map(Layer, tw_cluster.devices)
    got = grad(lambda w: tw.sum(second(first(X))))(first.w)
    assert_allclose(got, tw.grad(lambda w: tw.sum(tw.exp(tw.exp(X * w) * X)))(X))
    plan = tw.function(tw.grad(lambda x: tw.sum(second(x) ** 2))).explain(X)
    assert str(plan).count("Exp") >= 2


def test_it_lowers_the_peak(grad):
    """Eight blocks, each of which would keep eight arrays of 2 MiB."""

    def block(x):
        for _ in range(8):
            x = tw.tanh(x @ tw.eye(8))
        return x

    def loss(x, f):
        for _ in range(8):
            x = f(x)
        return tw.sum(x)

    with tw.LocalCluster(1) as cluster:
        x = tw.ones((1 << 15, 8), device=cluster.devices[0]).wait()
        peaks = [peak_memory(cluster.workers[0].pid)]
        for f in tw.remat(block), block:
            grad(loss)(x, f).wait()
            peaks.append(peak_memory(cluster.workers[0].pid) - peaks[0])
    assert peaks[1] < 0.7 * peaks[2], peaks
