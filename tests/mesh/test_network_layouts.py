"""Attention, norms and softmaxes give one device's results and gradients in every layout."""

import numpy as np
import pytest

import tensorwire as tw

MASK = np.tri(6, 7, 2, dtype=bool)
CASES = {
    "attention": lambda x, y: tw.nn.attention(x, y, y, MASK, dropout=0.25, key=5),
    "causal": lambda x, y: tw.nn.attention(x, y[:, :1], y[:, 1:], causal=True),
    "norm": lambda x, y: tw.nn.layer_norm(x, 7, y[0, 0, 0], y[1, 1, 1]),
    "softmax": lambda x, y: tw.nn.softmax(x * y[0, 0, 0], where=MASK),
}


@pytest.mark.parametrize("axis", range(4))
@pytest.mark.parametrize("name", CASES)
def test_every_layout(line, name, axis):
    rng = np.random.default_rng(0)
    args = rng.normal(size=(4, 6, 6, 7)), rng.normal(size=(4, 2, 7, 7))
    both = tw.value_and_grad(lambda *xs: tw.sum(tw.sin(CASES[name](*xs))), (0, 1))
    sharding = tuple(line.axis_names[0] if i == axis else None for i in range(4))
    split = [tw.shard(x, sharding, mesh=line) for x in args]
    want = tw.tree.leaves(both(*args))
    for run in both, tw.function(both):
        for a, b in zip(tw.tree.leaves(run(*split)), want, strict=True):
            np.testing.assert_allclose(a.numpy(), b.numpy(), 1e-10, 1e-10)
    if axis == 0:
        assert CASES[name](*split).sharding == sharding
