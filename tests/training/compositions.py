"""Each transform as a wrapper of a function of two vectors, beside the plain code that it equals.

Every wrapper passes `x` as an argument and captures `w`.
"""

import numpy as np

import tensorwire as tw

X, W = np.array([0.3, -0.7, 0.5]), np.array([0.9, 0.4, -1.1])
SCALES = np.array([[1.0], [-0.5]])


def base(x, w):
    return tw.tanh(x * w + x[::-1]) + tw.sum(w * x) * 0.1


def vmap(g, plain):
    def loop(f):
        return lambda rows: tw.stack([f(row) for row in rows])

    mapper = loop if plain else tw.vmap
    return lambda x, w: tw.sum(mapper(lambda row: g(row, w))(x * SCALES) * SCALES, axis=0)


def vmap_w(g, plain):
    return lambda x, w: vmap(lambda w, x: g(x, w), plain)(w, x)


def grad(g, plain):
    return lambda x, w: tw.grad(lambda x: tw.sum(tw.sin(g(x, w))))(x)


def grad_w(g, plain):
    return lambda x, w: tw.grad(lambda w: tw.sum(tw.sin(g(x, w))))(w)


def function(g, plain):
    return g if plain else lambda x, w: tw.function(lambda x: g(x, w))(x)


def remat(g, plain):
    return g if plain else lambda x, w: tw.remat(lambda x: g(x, w))(x)


def python_scan(f, carry, rows):
    ys = []
    for row in rows:
        carry, y = f(carry, row)
        ys.append(y)
    return carry, tw.stack(ys)


def scan(g, plain):
    def scanned(x, w):
        def step(h, row):
            return tw.sin(g(h + row, w)), h * row

        last, ys = (python_scan if plain else tw.scan)(step, tw.zeros(3), x * SCALES)
        return last + ys[1]

    return scanned


def cond(g, plain):
    def branch(x, w):
        if plain:
            return g(x, w) if x[0] > 0 else x * w
        return tw.cond(x[0] > 0, lambda x: g(x, w), lambda x: x * w, x)

    return branch


def while_loop(g, plain):
    """It takes one turn or two. No gradient passes through it."""

    def loop(x, w):
        start, fixed = tw.stop_gradient((x, w))
        state = tw.where(start[0] > 0, 0, 1), start

        def step(state):
            return state[0] + 1, tw.sin(g(state[1], fixed))

        if not plain:
            return tw.stop_gradient(tw.while_loop(lambda s: s[0] < 2, step, state)[1]) * x
        while state[0] < 2:
            state = step(state)
        return tw.stop_gradient(state[1]) * x

    return loop


def custom_vjp(g, plain):
    """The gradient that reaches `g` is doubled."""

    @tw.custom_vjp
    def doubling(y):
        return y

    doubling.defvjp(lambda y: (doubling(y), None), lambda _, gradient: (2 * gradient,))

    def by_hand(y):
        return 2 * y - tw.stop_gradient(y)

    return lambda x, w: (by_hand if plain else doubling)(g(x, w))


def custom_around(g, plain):
    """`g` runs inside the function and its rules, which give the true gradient."""

    def wrapped(x, w):
        f = tw.custom_vjp(lambda x: g(x, w))
        f.defvjp(
            lambda x: (g(x, w), x),
            lambda x, gradient: (tw.grad(lambda x: tw.sum(g(x, w) * gradient))(x),),
        )
        return f(x)

    return g if plain else wrapped


TRANSFORMS = [
    *[vmap, vmap_w, grad, grad_w, function, remat, scan],
    *[cond, while_loop, custom_vjp, custom_around],
]


def composed(order, plain):
    """The first of the order is the outermost."""
    g = base
    for transform in reversed(order):
        g = transform(g, plain)
    return g


def check(order, device="cpu"):
    expected = composed(order, plain=True)(tw.asarray(X), tw.asarray(W))
    x, w = tw.asarray(X, device=device), tw.asarray(W, device=device)
    got = composed(order, plain=False)(x, w)
    assert got.device == x.device
    np.testing.assert_allclose(got.numpy(), expected.numpy(), rtol=1e-9, atol=1e-12)


def name_of(order):
    return "-".join(transform.__name__ for transform in order)
