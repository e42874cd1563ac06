"""Variables, traced functions, control flow and gradients on a mesh."""

import threading

import numpy as np
import pytest

import tensorwire as tw
from tests.mesh.checks import assert_same, layouts

A = np.random.default_rng(0).normal(size=(7, 5))


@pytest.mark.covers("TwVariableLike")
@pytest.mark.parametrize("wrap", [lambda f: f, tw.function])
def test_a_variable_keeps_its_layout(mesh, wrap):
    def update(v, x):
        v += x
        v[2:, 1] = 3.0
        v[::2] *= 2.0
        v -= 1.0

    expected = A.copy()
    update(expected, A)
    for sharding in layouts(mesh, 2):
        v = tw.Variable(tw.shard(A, sharding, mesh=mesh))
        wrap(update)(v, tw.asarray(A, device=mesh))
        assert (v.device, v.sharding) == (mesh, sharding)
        assert_same(v, expected)
        assert_same(v[3], expected[3])


def test_a_statement_that_fails_leaves_every_piece_of_a_variable(mesh):
    v = tw.Variable(np.arange(6), device=mesh)
    np.multiply.at(v, [0, 5, 5], 2)
    v[tw.asarray([1, 4], device=mesh)] += 10
    v[tw.asarray([0, 6], device=mesh)] += 10
    with pytest.raises(IndexError, match="6"):
        v.numpy()
    v.clear_error()
    assert v.tolist() == [0, 11, 2, 3, 14, 20]


def test_replicas_see_all_threads_updates_in_one_order(line):
    v = tw.Variable(tw.shard(np.ones(3, np.int64), (None,), mesh=line))
    counter = tw.Variable(np.zeros(3, np.int64), device=line)
    triple = tw.function(lambda: v.assign(v * 3))

    def work(k):
        for _ in range(100):
            triple() if k % 2 else v.assign_add(k + 1)
            counter[1:] += 1

    threads = [threading.Thread(target=work, args=(k,)) for k in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len({tuple(piece.tolist()) for piece in v.shards}) == 1
    assert counter.tolist() == [0, 400, 400]


def test_one_trace_serves_every_layout(mesh):
    traces = []

    @tw.function
    def f(x, scale):
        traces.append(None)
        return (x - x.mean(axis=0)) * scale, x.T @ x, tw.ones(4, device=x.device)

    for sharding in layouts(mesh, 2):
        centred, gram, ones = f(tw.shard(A, sharding, mesh=mesh), 2.0)
        assert centred.device == gram.device == ones.device == mesh
        assert_same(centred, (A - A.mean(axis=0)) * 2)
        assert_same(gram, A.T @ A)
    assert len(traces) <= 2


@pytest.mark.parametrize("wrap", [lambda f: f, tw.function])
def test_branches_and_loops(mesh, wrap):
    def f(x):
        def step(state):
            i, total, y = state
            y = tw.cond(i % 2 == 0, lambda: y + x, lambda: tw.zeros(x.shape) + y.max())
            return i + 1, total + x * i, y

        return tw.while_loop(lambda s: s[0] < 3 + s[2].min() * 0, step, (0, A * 0, x))[1:]

    total, y = wrap(f)(tw.asarray(A, device=mesh))
    assert total.device == y.device == mesh
    assert total.sharding[0] is not None
    assert_same(total, 3 * A)
    assert_same(y, 2 * A.max() + A)


def test_sizes_that_depend_on_data(mesh):
    def f(x):
        picked = x[x[:, 0] > 0]
        return picked * 2, picked.mean(axis=0)

    for function in f, tw.function(f):
        for got, want in zip(function(tw.asarray(A, device=mesh)), f(A), strict=True):
            assert_same(got, want)


AFTER_A_MASK = {
    "reshape": lambda xp, p: xp.concat([p, p, p]).reshape(-1, 3),
    "join": lambda xp, p: xp.concat([p, A[:2], -p]),
    "rows": lambda xp, p: p * p[0] - p[-2],
    "steps": lambda xp, p: xp.concat([p[1::3], p[-2:0:-2]]),
    "unique": lambda xp, p: xp.concat([xp.unique_values(xp.round(p * 9)), p[:, 1]]).sum(),
    "branch": lambda xp, p: tw.cond(p.sum() > 0, lambda: p[p[:, 1] > 0], lambda: p * 2),
    "other branch": lambda xp, p: tw.cond(p.sum() < 0, lambda: p * 2, lambda: tw.ones((4, 5))),
    "loop": lambda xp, p: tw.while_loop(lambda q: q.min() < 0, lambda q: q[q[:, 0] > 1] + 1, p),
}


@pytest.mark.parametrize("name", AFTER_A_MASK)
def test_a_function_keeps_spread_what_a_mask_leaves(mesh, name):
    rows = np.random.default_rng(1).normal(size=(40, 5))
    f = tw.function(lambda x: AFTER_A_MASK[name](tw, x[x[:, 0] > 0]))
    x = tw.asarray(rows, device=mesh)
    got = f(x)
    assert_same(got, AFTER_A_MASK[name](np, rows[rows[:, 0] > 0]))
    assert not got.ndim or got.sharding[0] is not None
    assert "gather" not in {change.kind for change in f.explain(x).changes}


def test_a_function_checks_an_index_into_what_a_mask_leaves(mesh):
    with pytest.raises(IndexError, match=r"-7.*size 3"):
        tw.function(lambda x: x[x > 2][-7])(tw.arange(6, device=mesh)).numpy()


def test_training_needs_no_collectives(grid):
    rng = np.random.default_rng(1)
    x, y, first, second = (rng.normal(size=s) for s in [(9, 4), (9, 3), (4, 6), (6, 3)])

    def train(x, y, weights):
        def loss(weights):
            return tw.mean((tw.tanh(x @ weights[0]) @ weights[1] - y) ** 2)

        @tw.function
        def step():
            value, gradients = tw.value_and_grad(loss)(weights)
            for w, g in zip(weights, gradients, strict=True):
                w -= 0.1 * g
            return value

        return [step() for _ in range(3)] + [*tw.grad(loss)(weights), *weights]

    weights = [
        tw.Variable(tw.shard(first, (None, "model"), mesh=grid)),
        tw.Variable(tw.shard(second, ("model", None), mesh=grid)),
    ]
    spread = train(tw.asarray(x, device=grid), tw.asarray(y, device=grid), weights)
    alone = train(tw.asarray(x), tw.asarray(y), [tw.Variable(first), tw.Variable(second)])
    for got, want in zip(spread, alone, strict=True):
        assert_same(got, want.numpy())
    assert [w.sharding for w in weights] == [(None, "model"), ("model", None)]


def test_shard_traces_and_differentiates(line):
    f = tw.function(lambda x: tw.shard(x * x, (None, "workers"), mesh=line))
    assert f(tw.asarray(A)).sharding == (None, "workers")
    assert_same(tw.grad(lambda x: f(x).sum())(tw.asarray(A, device=line)), 2 * A)


def test_explain_shows_changes_of_layout(line):
    plan = tw.function(lambda x: x.sum(axis=0)).explain(tw.asarray(A, device=line))
    (change,) = plan.changes
    assert (change.kind, change.op, change.nbytes) == ("all_reduce", "Sum", 4 * 5 * 8)
    assert change.source[0] == __file__
    assert "all_reduce of 160 bytes for Sum at test_functions.py:" in str(plan)
    assert "all_reduce of 160 bytes" in plan._repr_html_()
