"""Functions with a gradient of the user's."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tensorwire as tw
from tensorwire import errors

X = np.array([0.5, -1.0, 2.0])

WAYS = {
    "eager": tw.grad,
    "inside": lambda f, *a: tw.function(tw.grad(f, *a)),
    "around": lambda f, *a: tw.grad(tw.function(f), *a),
}


@pytest.fixture(params=WAYS)
def grad(request):
    return WAYS[request.param]


def with_rule(f, fwd, bwd, **options):
    custom = tw.custom_vjp(f, **options)
    custom.defvjp(fwd, bwd)
    return custom


def scaling_gradient(scale):
    return with_rule(lambda x: x, lambda x: (x, None), lambda _, g: (g * scale,))


def test_nested_arguments_options_and_none(grad):
    @functools.partial(tw.custom_vjp, nondiff_argnums=(0,))
    def f(act, p, n, scale=2.0):
        return {"y": act(p["a"]) * p["b"] * scale, "unused": p["a"] * n}

    def bwd(act, residuals, g):
        assert act is tw.sin and residuals["note"] == "kept"
        return {"b": None, "a": g["y"] * residuals["b"] + g["unused"] + 10}, None, None

    f.defvjp(lambda act, p, n, scale: (f(act, p, n, scale), {"b": p["b"], "note": "kept"}), bwd)
    p = {"a": X, "b": 3 * X}
    assert_allclose(f(tw.sin, p, 1)["y"], np.sin(X) * 6 * X)
    got = grad(lambda p: tw.sum(f(tw.sin, p, n=tw.asarray(1))["y"]))(p)
    assert_allclose(got["a"], 3 * X + 10)
    assert_array_equal(got["b"], np.zeros(3))


def test_eager_rules_may_use_numpy_and_run_only_when_needed():
    calls = []

    def fwd(x):
        calls.append("fwd")
        return np.sinh(x.numpy()), x

    f = with_rule(lambda x: np.sinh(x.numpy()), fwd, lambda x, g: (g.numpy() * np.cosh(x.numpy()),))
    assert_allclose(f(tw.asarray(X)), np.sinh(X))
    assert_allclose(tw.grad(lambda x: tw.sum(x * f(tw.asarray(X))))(X), np.sinh(X))
    assert not calls
    assert_allclose(tw.grad(lambda x: tw.sum(f(x)))(X), np.cosh(X))
    assert calls == ["fwd"]


def test_a_later_write_does_not_change_a_residual():
    square = with_rule(tw.square, lambda x: (x * x, x), lambda x, g: (2 * x * g,))

    def f(x):
        y = square(x)
        x += 1
        return tw.sum(y)

    assert_allclose(tw.grad(f)(X), 2 * X)


def test_captured_values_get_their_usual_gradient(grad):
    def f(x, w):
        product = with_rule(lambda x: x * w, lambda x: (x * w, None), lambda _, g: (g * w + 1,))
        return tw.sum(product(x))

    of_x, of_w = grad(f, (0, 1))(X, tw.Variable(2 * X))
    assert_allclose(of_x, 2 * X + 1)
    assert_allclose(of_w, X)
    assert_allclose(grad(f, 1)(X, 2 * X), X)


def test_a_rule_may_capture_what_the_function_does_not(grad):
    f = grad(lambda x, s: tw.sum(scaling_gradient(s * 2)(x)))
    assert_allclose(f(X, X), 2 * X)
    assert_allclose(tw.vmap(f, (None, 0))(X, X), 2 * X[:, None] * np.ones(3))
    scale = tw.ones(())
    scaled = scaling_gradient(scale)
    g = grad(lambda x: tw.sum(scaled(x)))
    for value in 1, 2, 3:
        scale[...] = value
        assert_array_equal(g(X), [value] * 3)


def test_vmap_applies_the_rule_to_each_example(grad):
    clipped = with_rule(lambda x: x, lambda x: (x, None), lambda _, g: (tw.clip(g, -1, 1),))
    total = grad(lambda w, xs: tw.sum(tw.vmap(lambda x: clipped(w) * x)(xs)))
    assert float(total(1.0, X)) == 0.5 - 1 + 1


def test_the_forward_rule_draws_what_the_function_draws(grad):
    def noisy(x):
        return x * (noise := tw.random.normal(3)), noise

    f = with_rule(lambda x: noisy(x)[0], noisy, lambda noise, g: (g * noise,))
    tw.random.seed(0)
    noise = f(tw.ones(3))
    tw.random.seed(0)
    assert_array_equal(grad(lambda x: tw.sum(f(x)))(X), noise)


def test_higher_derivatives_use_the_rules():
    @tw.custom_vjp
    def f(x):
        return tw.exp(x)

    f.defvjp(lambda x: (f(x), f(x)), lambda y, g: (2 * y * g,))
    traced = tw.function(f)
    assert float(tw.grad(tw.grad(tw.grad(f)))(0.0)) == 8
    assert float(tw.grad(tw.grad(traced))(0.0)) == 4
    with pytest.raises(errors.UnimplementedError, match="only to order 2"):
        tw.grad(tw.grad(tw.grad(traced)))(0.0)


def test_a_rule_that_cannot_be_traced_fails_only_when_it_is_needed():
    f = tw.function(with_rule(tw.sin, lambda x: (tw.sin(x), x), lambda x, g: (g.numpy(),)))
    assert float(f(0.0)) == 0
    with pytest.raises(errors.DTypeError, match="no elements until the function runs"):
        tw.grad(f)(0.0)


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        (None, "until its defvjp"),
        ((lambda x: x, print), "must return a pair"),
        ((lambda x: (x, None), lambda _, g: g), "a tuple of 1"),
        ((lambda x: (x, None), lambda _, g: ([g, g],)), "nested differently"),
        ((lambda x: (x, None), lambda _, g: (g[1:],)), r"shape \(2,\) for args\[0\]"),
    ],
)
def test_mistakes_are_named(rules, message, grad):
    f = with_rule(tw.positive, *rules) if rules else tw.custom_vjp(tw.positive)
    with pytest.raises(errors.Error, match=message):
        grad(lambda x: tw.sum(f(x)))(X)
