"""A convolutional net and its gradients give one answer, however the arrays are laid out."""

import numpy as np
import pytest
from checks import assert_same, layouts, moved

import tensorwire as tw

nn = tw.nn
_rng = np.random.default_rng(0)
X, W, B, D = (_rng.normal(size=s) for s in [(5, 4, 7, 6), (4, 4, 3, 3), (4,), (4, 1, 2, 2)])


def loss(x, w, b, d):
    y = nn.relu(nn.batch_norm(nn.conv(x, w, padding=1), None, None, b, b, training=True) + x)
    y = nn.max_pool(nn.conv(y, d, b, groups=4), 2, ceil_mode=True)
    return tw.sum(nn.avg_pool(nn.conv_transpose(y, w, b, stride=2), 2) ** 2)


gradients = tw.grad(loss, (0, 1, 2, 3))


@pytest.mark.parametrize("wrap", [lambda f: f, tw.function], ids=["eager", "traced"])
def test_every_layout(mesh, wrap):
    want, ours, all_layouts = gradients(X, W, B, D), wrap(gradients), list(layouts(mesh, 4))
    pairs = list(zip(all_layouts, all_layouts[2:] + all_layouts[:2], strict=True))
    for of_x, of_w in pairs[:: 1 + len(pairs) // 6]:
        x, w = tw.shard(X, of_x, mesh=mesh), tw.shard(W, of_w, mesh=mesh)
        got = ours(x, w, tw.asarray(B, device=mesh), tw.asarray(D, device=mesh))
        for a, b in zip(got, want, strict=True):
            assert_same(a, b)


def test_a_split_batch_stays_where_it_is(line):
    x = tw.shard(np.tile(X, (6, 1, 8, 8)), (line.axis_names[0], None, None, None), mesh=line)
    rest = [tw.shard(a, (None,) * a.ndim, mesh=line) for a in (W, B, D)]
    results = []
    changes = moved(lambda: results.extend(gradients(x, *rest)) or tw.sync())
    assert results[0].sharding == x.sharding
    assert sum(changes.values()) < x.nbytes / 20
