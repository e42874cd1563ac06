"""Convolutions, pools and batch norm give PyTorch's results and gradients."""

import numpy as np
import pytest
import torch
from torch.nn import functional

import tensorwire as tw

torch.set_num_threads(1)  # its threads spin, which on a busy machine takes minutes

DTYPES = pytest.mark.parametrize("dtype", ["float32", "float64"])
RANKS = pytest.mark.parametrize("rank", [1, 2, 3])


def compare(ours, theirs, args, **options):
    """Checks the result and each argument's gradient, or that both refuse. Says which it was."""
    leaves = [torch.tensor(x, requires_grad=True) for x in args]
    try:
        want = theirs(*leaves, **options)
    except RuntimeError:
        with pytest.raises(tw.errors.InvalidArgumentError):
            ours(*args, **options)
        return False
    seed = np.random.default_rng(0).normal(size=want.shape).astype(args[0].dtype)
    wanted = torch.autograd.grad(want, leaves, torch.tensor(seed))
    pull = tw.grad(lambda *xs: tw.sum(ours(*xs, **options) * seed), tuple(range(len(args))))
    for a, b in zip([ours(*args, **options), *pull(*args)], [want, *wanted], strict=True):
        b = b.detach().numpy()
        bound = 64 * np.finfo(b.dtype).eps * max(np.abs(b).max(), 1)
        np.testing.assert_allclose(a.numpy(), b, 0, bound, err_msg=str(options), strict=True)
    return True


def drawn(rng, rank, low, high):
    return tuple(rng.integers(low, high + 1, rank).tolist())


@DTYPES
@RANKS
@pytest.mark.parametrize("name", ["conv", "conv_transpose"])
def test_convolutions(name, rank, dtype):
    rng, agreed = np.random.default_rng(rank), 0
    for groups, inputs, outputs in [(1, 3, 20), (1, 17, 70), (2, 4, 3), (20, 1, 1), (6, 1, 2)] * 5:
        options = {"groups": groups, "padding": drawn(rng, rank, 0, 2)}
        options |= {"stride": drawn(rng, rank, 1, 3), "dilation": drawn(rng, rank, 1, 2)}
        weight = (groups * outputs, inputs)
        if name == "conv_transpose":
            weight = (groups * inputs, outputs)
            limits = np.maximum(options["stride"], options["dilation"])
            options["output_padding"] = tuple(rng.integers(limits).tolist())
        x = (2, groups * inputs, *drawn(rng, rank, 5, 24 // rank))
        shapes = x, (*weight, *drawn(rng, rank, 1, 4)), groups * outputs
        args = [rng.normal(size=shape).astype(dtype) for shape in shapes]
        theirs = getattr(functional, f"{name}{rank}d")
        agreed += compare(getattr(tw.nn, name), theirs, args, **options)
    assert agreed > 15


@pytest.mark.parametrize(("channels", "size"), [(64, 37), (200, 14)])
def test_large_layers_round_about_as_little_as_in_pytorch(channels, size):
    rng = np.random.default_rng(0)
    x, seed = rng.normal(1, 1, (2, 6, channels, size, size)).astype("float32")
    w = rng.normal(size=(channels, channels, 3, 3)).astype("float32")

    def theirs(dtype):
        leaves = [torch.tensor(a, dtype=dtype, requires_grad=True) for a in (x, w)]
        y = functional.conv2d(*leaves, padding=1)
        return y.detach(), *torch.autograd.grad(y, leaves, torch.tensor(seed, dtype=dtype))

    pull = tw.grad(lambda x, w: tw.sum(tw.nn.conv(x, w, padding=1) * seed), (0, 1))
    ours = tw.nn.conv(x, w, padding=1), *pull(x, w)
    for *singles, exact in zip(ours, theirs(torch.float32), theirs(torch.float64), strict=True):
        our_error, their_error = (np.linalg.norm(a.numpy() - exact.numpy()) for a in singles)
        assert our_error < 4 * their_error


@DTYPES
@RANKS
@pytest.mark.parametrize("name", ["max_pool", "avg_pool"])
def test_pools(name, rank, dtype):
    rng, agreed = np.random.default_rng(rank), 0
    for i in range(60):
        options = {"kernel_size": drawn(rng, rank, 2, 4), "padding": drawn(rng, rank, 0, 1)}
        options |= {"stride": drawn(rng, rank, 1, 4) if i % 5 else None, "ceil_mode": i % 2 == 0}
        if name == "max_pool":
            options["dilation"] = drawn(rng, rank, 1, 2)
        else:
            options["count_include_pad"] = i % 3 == 0
            options |= {"divisor_override": 3} if rank > 1 and i % 7 == 0 else {}
        x = rng.integers(-9, 9, (2, 1 + i % 11, *drawn(rng, rank, 4, 11))).astype(dtype)
        ours, theirs = getattr(tw.nn, name), getattr(functional, f"{name}{rank}d")
        if compare(ours, theirs, [x if i % 4 else x[0]], **options):
            agreed += 1
            if name == "max_pool":
                _, want = theirs(torch.tensor(x), **options, return_indices=True)
                _, got = ours(x, **options, return_indices=True)
                np.testing.assert_array_equal(got, want.numpy(), strict=True)
    assert agreed > 30


@DTYPES
@pytest.mark.parametrize("shape", [(9, 70), (3, 5, 33), (4, 6, 7, 7), (2, 3, 4, 5, 6)])
@pytest.mark.parametrize("training", [False, True])
def test_batch_norm(shape, training, dtype):
    rng = np.random.default_rng(0)
    x = rng.normal(2, 3, shape).astype(dtype)
    mean, variance, weight, bias = rng.uniform(0.5, 2, (4, shape[1])).astype(dtype)

    def using(function, make):
        def call(x, *affine):
            states[function] = make(mean.copy()), make(variance.copy())
            return function(x, *states[function], *affine, training=training, momentum=0.3)

        return call

    states = {}
    ours, theirs = using(tw.nn.batch_norm, tw.Variable), using(functional.batch_norm, torch.tensor)
    for args in [x], [x, weight], [x, weight, bias]:
        assert compare(ours, theirs, args)
        for got, want in zip(states[tw.nn.batch_norm], states[functional.batch_norm], strict=True):
            np.testing.assert_allclose(got, want.numpy(), 1e-6)
