"""The gradient of a Python loop over rows touches each row a few times, and not the whole."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tensorwire as tw
from tensorwire._core.dispatch import apply_in_place
from tensorwire._core.interpreters import Interpreter

X = np.random.default_rng(0).normal(size=(32, 32))


class Output(Interpreter):
    """Counts the elements that ops make anew."""

    elements = 0

    def apply(self, op, inputs, device):
        outputs = super().apply(op, inputs, device)
        if op.name not in ("Copy", "ReadVariableOp"):  # which share memory
            self.elements += sum(x.size for x in outputs)
        return outputs

    def update(self, op, x, others):
        with self.passing_on():
            apply_in_place(op, x, *others)


def reading(pick):
    return lambda x: sum(tw.sum(pick(x, i) ** 2) for i in range(len(x)))


def writing(place):
    def f(x):
        out = tw.zeros_like(x)
        for i in range(len(x)):
            out[place(i)] = x[i] * x[i]
        return tw.sum(out)

    return f


LOOPS = {
    "rows": reading(lambda x, i: x[i]),
    "columns": reading(lambda x, i: x[:, i]),
    "rows by a tensor": reading(lambda x, i: x[tw.asarray(i)]),
    "columns by a tensor": reading(lambda x, i: x[:, tw.asarray(i)]),
    "lists": reading(lambda x, i: x[[i - 1]]),
    "writes": writing(lambda i: i),
    "writes by a tensor": writing(tw.asarray),
}
WAYS = {
    "tensor": lambda f, x: tw.grad(f)(x),
    "variable": lambda f, x: tw.grad(f)(tw.Variable(x)),
    "vmap": lambda f, x: tw.vmap(tw.grad(f))(x[None])[0],
    "twice": lambda f, x: tw.grad(lambda x: tw.sum(tw.grad(f)(x) * x) / 2)(x),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("loop", LOOPS)
def test_the_work_is_linear(loop, way):
    counts = []
    for x in X[:16, :16], X:
        with (output := Output()).active():
            gradient = WAYS[way](LOOPS[loop], tw.asarray(x, copy=True))
        assert_allclose(gradient, 2 * x)
        counts.append(output.elements / x.size)
    assert counts[1] < counts[0] + 4, counts
