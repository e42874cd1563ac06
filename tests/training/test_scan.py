"""`tw.scan` and its gradient, against Python's loop."""

import numpy as np
import pytest
from compositions import python_scan
from gradient_cases import check_gradients, project
from numpy.testing import assert_allclose, assert_array_equal

import tensorwire as tw
from tensorwire import errors

rng = np.random.default_rng(0)
XS, W, H = rng.normal(size=(5, 3)), rng.normal(size=(3, 3)), rng.normal(size=3)

WAYS = {
    "eager": tw.grad,
    "inside": lambda f, *a: tw.function(tw.grad(f, *a)),
    "around": lambda f, *a: tw.grad(tw.function(f), *a),
}


@pytest.fixture(params=WAYS)
def grad(request):
    return WAYS[request.param]


def network(w, h, xs, scan=tw.scan, **options):
    def step(h, x):
        h = tw.tanh(h @ w + x)
        return h, h * x

    return scan(step, h, xs, **options)


def test_it_gives_what_a_loop_gives(tw_cluster):
    last, ys = network(W, H, tw.asarray(XS, device=tw_cluster.devices[1]))
    assert last.device == ys.device == tw_cluster.devices[1]
    for got, expected in zip((last, ys), network(W, H, XS, python_scan), strict=True):
        assert_allclose(got, expected)
    assert_allclose(network(W, H, XS, reverse=True)[1], network(W, H, XS[::-1])[1][::-1])


def test_nesting_numbers_and_lengths():
    def step(carry, x):
        carry["seen"][x["i"]] = True
        following = {"seen": carry["seen"], "total": carry["total"] + x["v"], "n": carry["n"] + 1}
        return following, [carry["n"], None, x["v"] > 0]

    xs = {"i": np.array([2, 0]), "v": np.ones((2, 2), "float32"), "none": None}
    start = {"total": 0, "n": 0, "seen": tw.zeros(3, dtype=bool)}
    carry, (counts, none, signs) = tw.scan(step, start, xs)
    assert (carry["total"].dtype, carry["total"].tolist()) == (tw.float32, [2, 2])
    assert (carry["seen"].tolist(), counts.tolist(), none) == ([True, False, True], [0, 1], None)
    assert signs.shape == (2, 2) and not start["seen"].any()
    assert tw.scan(lambda n, _: (n * 2, n), 1, length=4)[1].tolist() == [1, 2, 4, 8]
    last, ys = network(W, H, XS[:0])
    assert (last.tolist(), ys.shape) == (H.tolist(), (0, 3))


@pytest.mark.parametrize("reverse", [False, True])
def test_gradients_match_finite_differences(reverse):
    check_gradients(lambda *xs: project(network(*xs, reverse=reverse)), (W, H, XS))


def test_gradients_with_integers_and_unused_results(grad):
    def f(table, xs, scan):
        def step(carry, x):
            i, total = carry
            return (i + 1, total * x[0] + tw.sum(table[i] * table[:, i % 3][:3])), tw.argmax(x)

        return scan(step, (tw.asarray(0), tw.asarray(1.0)), xs)[0][1]

    got, expected = grad(f, (0, 1))(XS, XS, tw.scan), tw.grad(f, (0, 1))(XS, XS, python_scan)
    assert_allclose(tw.stack(got), tw.stack(expected))


def test_the_graph_does_not_grow_with_the_length():
    f = tw.function(tw.grad(lambda w, xs: tw.sum(network(w, H, xs)[1])))
    short, long = (f.explain(W, np.ones((n, 3))).components for n in (40, 4000))
    assert sum(map(len, long.values())) < 1.2 * sum(map(len, short.values()))


def test_variables_are_read_and_written_at_each_step(grad):
    w, total, steps = tw.Variable(W), tw.Variable(np.zeros(3)), tw.Variable(0)

    def f(w, xs, scan):
        def step(h, x):
            total.assign_add(h * x)
            steps.assign_add(1)
            return tw.tanh(h @ w + total), h

        total.assign(0)
        return tw.sum(scan(step, tw.asarray(H), xs)[1]) + tw.sum(total)

    expected, last = tw.grad(f, (0, 1))(w, XS, python_scan), total.numpy()
    for got, want in zip(grad(f, (0, 1))(w, XS, tw.scan), expected, strict=True):
        assert_allclose(got, want)
    assert int(steps) == 10
    assert_allclose(total, last)


def test_each_step_draws_anew_and_the_gradient_draws_the_same(grad):
    def draws(x):
        def inner(_, x):
            return tw.scan(lambda _, x: (None, x * tw.random.uniform(())), None, x)

        return tw.scan(inner, None, x)[1]

    tw.random.seed(3)
    drawn = draws(np.ones((4, 4))).numpy()
    assert len(set(drawn.flat)) == 16
    tw.random.seed(3)
    assert_array_equal(grad(lambda x: tw.sum(draws(x)))(np.ones((4, 4))), drawn)


def test_a_stateful_draw_is_not_drawn_again(grad):
    def step(h, x):
        return h * x * tw.raw_op("RandomUniform", np.zeros(0, "int32"), dtype=tw.float64), None

    with pytest.raises(errors.UnimplementedError, match="draws from a stateful raw_op"):
        grad(lambda xs: tw.scan(step, 1.0, xs)[0])(H)


@pytest.mark.parametrize("size", [3, 3000])
def test_a_traced_function_sees_a_write_to_what_the_step_captures(size):
    scale = tw.ones(size)
    f = tw.function(lambda xs: tw.scan(lambda h, x: (h + x * scale[0], None), 0.0, xs)[0])
    for value in range(1, 5):
        scale[0] = value
        assert float(f(np.ones(2))) == 2 * value


def test_packed_values(tw_cluster, grad):
    xs, w = tw.scatter(XS[:4], tw_cluster.devices), tw.replicate(W, tw_cluster.devices)

    def loss(w, xs):
        return tw.sum(network(w, xs[0] * 0, xs)[1])

    got = grad(lambda w: tw.all_reduce(loss(w, xs)))(w)
    assert_allclose(got, tw.grad(lambda w: loss(w, XS[:2]) + loss(w, XS[2:4]))(W))


@pytest.mark.parametrize(
    ("f", "init", "xs", "message"),
    [
        (lambda h, x: h + x, H, XS, "returns a pair"),
        (lambda h, x: ([h, h], x), H, XS, "nests the carry differently"),
        (lambda h, x: (h + x, x), H.astype("float32"), XS, "from float32 into float64"),
        (lambda h, x: ({"h": h["h"][1:]}, x), {"h": H}, XS, r"carry\['h'\] from shape \(3,\)"),
        (lambda h, x: (x, x), None, XS, "from None into a tensor"),
        (lambda h, x: (h, x[x > 0]), H, XS, "depends on data"),
        (lambda h, x: (h, x), H, (XS, W), r"5 for xs\[0\] and 3 for xs\[1\]"),
        (lambda h, x: (h, x), H, [1.0], r"xs\[0\] has none"),
        (lambda h, x: (h, x), H, "text", "xs is a str"),
        (lambda h, x: (h, x), H, None, "or a length"),
    ],
)
def test_mistakes_are_named(f, init, xs, message):
    with pytest.raises((errors.DTypeError, errors.InvalidArgumentError), match=message):
        tw.scan(f, init, xs)
