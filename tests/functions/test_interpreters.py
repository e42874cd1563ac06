"""A transform is a class of its own, and nests with the others in any order."""

import numpy as np
import pytest

import tensorwire as tw
from tensorwire._core.interpreters import Interpreter
from tensorwire._core.op import op


class SineForCosine(Interpreter):
    def apply(self, operation, inputs, device):
        return super().apply(op("Sin") if operation.name == "Cos" else operation, inputs, device)


def swapped(f):
    def run(x):
        with SineForCosine().active():
            return f(x)

    return run


def loss(x):
    y = tw.cos(x) * tw.random.uniform((), low=1, high=1)
    y[0] *= 2
    return y.sum() + tw.cond(x[0] > 0, lambda: x[1], lambda: -x[1])


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: tw.grad(swapped(f)),
        lambda f: tw.function(tw.grad(swapped(f))),
        lambda f: tw.grad(tw.function(swapped(f))),
        lambda f: tw.grad(lambda x: swapped(lambda y: tw.value_and_grad(f)(y)[0])(x)),
    ],
)
def test_a_new_transform_nests(transform):
    x = np.array([0.5, 1.0])
    np.testing.assert_allclose(transform(loss)(x), np.cos(x) * [2, 1] + [0, 1])


def test_a_tape_guards_its_values_through_another_transform():
    with pytest.raises(NotImplementedError, match="cannot follow"):
        tw.grad(swapped(lambda x: float(x)))(1.0)
