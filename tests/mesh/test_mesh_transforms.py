"""`vmap`, `scan`, `remat` and `custom_vjp` on meshes."""

import itertools

import numpy as np
import pytest
from checks import assert_same, layouts, moved

import tensorwire as tw
from tests.training.compositions import TRANSFORMS, check, name_of

rng = np.random.default_rng(0)
X, W = rng.normal(size=(12, 6)), rng.normal(size=(6, 6))


@pytest.mark.parametrize("order", [*itertools.product(TRANSFORMS, repeat=2)], ids=name_of)
def test_every_pair(order, mesh):
    check(order, mesh)


@pytest.mark.parametrize("traced", [False, True])
def test_a_split_batch_stays_where_it_is(line, traced):
    x, w = tw.asarray(X, device=line), tw.shard(W, (None, None), mesh=line)

    def loss(w, row):
        return tw.sum(tw.tanh(row @ w)[::2]) + tw.max(tw.sort(row)[:2] * w[0, 1])

    each = tw.vmap(tw.grad(loss), (None, 0))
    each, results = tw.function(each) if traced else each, []
    assert moved(lambda: results.append(each(w, x))) == {}
    assert results[0].sharding == (*line.axis_names, None, None)
    assert_same(results[0], np.stack([tw.grad(loss)(W, row).numpy() for row in X]))


def test_vmap_and_scan_take_any_layout(mesh):
    def f(x):
        last, ys = tw.scan(lambda h, row: (tw.tanh(h @ W + row),) * 2, tw.zeros(6), x)
        return tw.sum(last) + tw.sum(tw.vmap(lambda y: y * y[0], 1, 1)(ys))

    expected = tw.grad(f)(X)
    for sharding in layouts(mesh, 2):
        assert_same(tw.grad(f)(tw.shard(X, sharding, mesh=mesh)), expected)


def test_a_scan_over_split_rows_moves_none_of_them(line):
    (name,) = line.axis_names
    xs = tw.shard(np.stack([X, -X, X * X]), (None, name, None), mesh=line)

    def run(xs):
        return tw.scan(lambda h, x: (tw.tanh(h * x + 1),) * 2, xs[0], xs)

    assert run(xs)[1].sharding == xs.sharding
    assert moved(lambda: tw.grad(lambda xs: tw.sum(run(xs)[0] ** 2))(xs)).keys() <= {"all_reduce"}


def test_shard_inside_vmap_names_the_axes_of_an_example(grid):
    y = tw.vmap(lambda row: tw.shard(row, ("model",)))(tw.asarray(X, device=grid))
    assert y.sharding == (None, "model")
    assert_same(y, X)


def test_draws_do_not_depend_on_the_mesh(mesh):
    def noisy(x):
        dropped = tw.vmap(tw.remat(lambda row: tw.nn.dropout(row, 0.5)))(x)
        return tw.sum(tw.scan(lambda _, row: (None, tw.nn.dropout(row, 0.25)), None, dropped)[1])

    results = []
    for device in "cpu", mesh:
        tw.random.seed(1)
        results.append(tw.function(tw.grad(noisy))(tw.asarray(X, device=device)))
    assert_same(results[1], results[0])
