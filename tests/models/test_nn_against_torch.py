"""Attention, norms, activations and cross entropy give PyTorch's results and gradients."""

import itertools
import math

import numpy as np
import pytest
import torch
from torch.nn import functional

import tensorwire as tw


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape)


def compare(ours, theirs, *args, dtype="float64"):
    """Checks the result, and the gradient of each float argument."""
    args = [x.astype(dtype) if x.dtype.kind == "f" else x for x in args]
    floats = tuple(i for i, x in enumerate(args) if x.dtype.kind == "f")
    leaves = [torch.tensor(x, requires_grad=i in floats) for i, x in enumerate(args)]
    want = theirs(*leaves)
    seed = normal(*want.shape, seed=9).astype(dtype)
    wanted = torch.autograd.grad(want, [leaves[i] for i in floats], torch.tensor(seed))
    tensors = [tw.asarray(x) for x in args]
    got = ours(*tensors), *tw.grad(lambda *xs: tw.sum(ours(*xs) * seed), floats)(*tensors)
    bound = 1e-11 if dtype == "float64" else 2e-5
    for a, b in zip(got, [want, *wanted], strict=True):
        np.testing.assert_allclose(a.numpy(), b.detach().numpy(), bound, bound, strict=True)


BOTH = pytest.mark.parametrize("dtype", ["float32", "float64"])


@BOTH
@pytest.mark.parametrize("mask", [None, "causal", "bool", "float", "padding"])
@pytest.mark.parametrize(
    ("heads", "shared", "queries", "keys"),
    [(2, 2, 5, 7), (6, 2, 1, 300), (3, 1, 150, 70), (2, 2, 70, 600)],
)
def test_attention(dtype, mask, heads, shared, queries, keys):
    args = [normal(2, heads, queries, 24), normal(2, shared, keys, 24), normal(2, shared, keys, 10)]
    if mask == "float":
        args.append(normal(heads, queries, keys))
    elif mask == "bool":
        args.append(normal(2, 1, queries, keys) > 0)
        args[-1][0, 0, 0] = False
    elif mask == "padding":
        args.append(np.arange(keys) < np.array([3, keys - 1]).reshape(2, 1, 1, 1))
    causal = mask == "causal"
    compare(
        lambda *xs: tw.nn.attention(*xs, causal=causal),
        lambda *xs: functional.scaled_dot_product_attention(*xs, is_causal=causal, enable_gqa=True),
        *args,
        dtype=dtype,
    )


def test_attention_with_a_scale_and_a_row_of_minus_infinity():
    mask = normal(4, 6)
    mask[1] = -np.inf
    compare(
        lambda *xs: tw.nn.attention(*xs, mask, scale=0.7),
        lambda *xs: functional.scaled_dot_product_attention(*xs, torch.tensor(mask), scale=0.7),
        *[normal(1, 2, n, 8, seed=i) for i, n in enumerate([4, 6, 6])],
    )


@BOTH
@pytest.mark.parametrize("shape", [(37,), (5, 37)])
@pytest.mark.parametrize(
    ("name", "count"),
    [("layer_norm", 0), ("layer_norm", 1), ("layer_norm", 2), ("rms_norm", 0), ("rms_norm", 1)],
)
def test_norms(dtype, shape, name, count):
    compare(
        lambda x, *rest: getattr(tw.nn, name)(x, shape, *rest),
        lambda x, *rest: getattr(functional, name)(x, shape, *rest),
        normal(3, 5, 37) + 2,
        *[normal(*shape, seed=i) for i in range(count)],
        dtype=dtype,
    )


@BOTH
def test_activations(dtype):
    x = normal(7, 45) * 8
    for ours, theirs in [
        (tw.nn.silu, functional.silu),
        (tw.nn.gelu, functional.gelu),
        (lambda x: tw.nn.gelu(x, True), lambda x: functional.gelu(x, approximate="tanh")),
        (tw.nn.softplus, functional.softplus),
        (lambda x: tw.nn.softplus(x, 0.5, 3), lambda x: functional.softplus(x, 0.5, 3)),
        (tw.nn.softmax, lambda x: x.softmax(-1)),
        (tw.nn.log_softmax, lambda x: x.log_softmax(-1)),
        (lambda x: tw.top_k(x, 4)[0], lambda x: x.topk(4)[0]),
        (lambda x: tw.top_k(x, 3, axis=0, largest=False)[0], lambda x: x.topk(3, 0, False)[0]),
    ]:
        compare(ours, theirs, x, dtype=dtype)


@pytest.mark.parametrize("shape", [(5,), (6, 5), (3, 5, 2, 4)])
@pytest.mark.parametrize("indices", [True, False])
def test_cross_entropy(shape, indices):
    logits, target, given = normal(*shape), np.abs(normal(*shape, seed=1)), {}
    if indices:
        target = np.array(target.argmax(min(len(shape) - 1, 1)))
        given = {"ignore_index": int(target.flat[0])} if target.ndim else {}
    for weight, smoothing, reduction in itertools.product(
        [None, np.arange(1.0, 6)], [0, 0.2], ["mean", "sum", "none"]
    ):
        options = {"label_smoothing": smoothing, "reduction": reduction, **given}
        theirs = None if weight is None else torch.tensor(weight)
        compare(
            lambda *xs, w=weight, o=options: tw.nn.cross_entropy(*xs, w, **o),
            lambda *xs, w=theirs, o=options: functional.cross_entropy(*xs, w, **o),
            logits,
            target,
        )


@pytest.mark.parametrize("cubic", [0.044715, 0.05])
def test_a_gelu_that_a_module_spells_out_becomes_the_kernel(cubic):
    class Spelled(torch.nn.Module):
        def forward(self, x):
            inner = math.sqrt(2.0 / math.pi) * (x + cubic * torch.pow(x, 3.0))
            return 0.5 * x * (1.0 + torch.tanh(inner))

    model, x = tw.from_torch(Spelled()), normal(3, 5)
    compare(model, Spelled(), x)
    assert ("TwGeluTanh" in str(model.explain(x))) == (cubic == 0.044715)
