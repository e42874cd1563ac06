"""What the passes do to matrix products."""

import numpy as np
import pytest

import tensorwire as tw


def whole(*shape):
    return np.random.default_rng(shape).integers(-3, 4, shape).astype("float32")


X, W, B = whole(2, 96, 8), whole(96, 8), whole(96)


def turned(x):
    """A transpose that Python does not know for one."""
    return tw.raw_op("Transpose", x, np.array([1, 0])) if isinstance(x, tw.Tensor) else x.T


def planned(traced, *args):
    return [node.op for part in traced.explain(*args).parts for node in part.nodes]


def product_too(x, w, b):
    product = x @ w.T
    return product + b + product


@pytest.mark.parametrize(
    ("function", "ops"),
    [
        (lambda x, w, b: x @ w.T + b, {"TwAffine"}),
        (lambda x, w, b: b + x @ turned(w), {"TwAffine"}),
        (lambda x, w, b: (x.reshape(-1, 8) @ w.T).reshape(2, -1, 96) + b, {"TwAffine"}),
        (lambda x, w, b: turned(turned(w)) @ turned(x.reshape(-1, 8)), {"MatMul"}),
        (lambda x, w, b: x @ w.T + b[:, None], {"BatchMatMulV2", "AddV2"}),
        (lambda x, w, b: (w @ x.reshape(8, -1)).reshape(-1, 96) + b, {"MatMul", "AddV2"}),
        (product_too, {"BatchMatMulV2", "TwFused"}),
    ],
)
def test_transposes_and_biases_join_the_product(w0, function, ops):
    args = [tw.asarray(a, device=w0) for a in (X, W, B)]
    traced = tw.function(function)
    np.testing.assert_array_equal(traced(*args).numpy(), function(X, W, B))
    assert (
        set(planned(traced, *args)) - {"_Arg", "Const", "Identity", "Reshape", "ExpandDims"} == ops
    )


@pytest.mark.parametrize("taken", [False, True])
def test_a_product_in_a_branch(w0, taken):
    @tw.function
    def either(flag, x, w, b):
        return tw.cond(flag, lambda: x @ turned(w) + b, lambda: x @ turned(-w))

    got = either(*(tw.asarray(a, device=w0) for a in (taken, X, W, B)))
    np.testing.assert_array_equal(got.numpy(), X @ W.T + B if taken else -X @ W.T)


def test_a_stack_times_a_transposed_weight_makes_no_gradient_for_each_member(w0):
    x, w = tw.asarray(X, device=w0), tw.asarray(W, device=w0)
    gradient = tw.function(tw.grad(lambda w, x: tw.sum(x @ w.T)))
    np.testing.assert_array_equal(gradient(w, x).numpy(), np.broadcast_to(X.sum((0, 1)), W.shape))
    assert "MatMul" in planned(gradient, w, x)
