"""Comparing a module's results and gradients under `tw.from_torch` with PyTorch's own."""

import contextlib
from unittest import mock

import numpy as np
import torch
from torch.utils import _pytree

import tensorwire as tw
from tensorwire._torch import model as internals

torch.set_num_threads(1)


class Calling(torch.nn.Module):
    """A module whose `forward` is `function(*submodules, *args)`."""

    def __init__(self, function, **submodules):
        super().__init__()
        self.function = function
        for name, module in submodules.items():
            self.add_module(name, module)

    def forward(self, *args):
        return self.function(*self.children(), *args)


@contextlib.contextmanager
def counting_exports():
    """Gives a list that gains an item at each export."""
    made, export = [], internals.export
    with mock.patch.object(internals, "export", lambda *args: made.append(0) or export(*args)):
        yield made


def array(x):
    if not isinstance(x, torch.Tensor):
        return np.asarray(x)
    if x.dtype == torch.bfloat16:
        return x.detach().float().numpy().astype(tw.bfloat16)
    return x.numpy(force=True)


def assert_close(got, want, tolerance=2e-5, scale=None, name=""):
    """The tolerance is a share of the largest element."""
    assert isinstance(got, tw.Tensor), name
    got, want = got.numpy(), array(want)
    assert (got.dtype, got.shape) == (want.dtype, want.shape), name
    if want.dtype.kind in "biu":
        return np.testing.assert_array_equal(got, want, name)
    got, want = got.astype(complex), want.astype(complex)
    scale = scale or np.abs(want[np.isfinite(want)]).max(initial=0)
    return np.testing.assert_allclose(got, want, 0, tolerance * scale, err_msg=name)


def tensors_in(results):
    return [x for x in _pytree.tree_leaves(results) if isinstance(x, torch.Tensor | tw.Tensor)]


def weighed(results, convert):
    """A scalar that depends on every float among the results, each in its own way."""
    rng = np.random.default_rng(0)
    floats = [x for x in tensors_in(results) if "float" in str(x.dtype)]
    return sum((x * convert(rng.normal(size=tuple(x.shape)))).sum() for x in floats)


def assert_same_results(got, want, tolerance=2e-5):
    assert tensors_in(want)
    for ours, theirs in zip(tensors_in(got), tensors_in(want), strict=True):
        assert_close(ours, theirs, tolerance)


def compare(module, *args, device=None, tolerance=2e-5, **kwargs):
    """Checks the results, the parameters' gradients and the buffers, and returns the model."""
    model = tw.from_torch(module, device=device)

    def loss(parameters):
        results = model(*args, **kwargs)
        return weighed(results, tw.asarray), results

    gradients, got = tw.function(tw.grad(loss, has_aux=True))(model.parameters)
    want = module(*args, **kwargs)
    assert type(got) is (tw.Tensor if torch.is_tensor(want) else type(want))
    assert_same_results(got, want, tolerance)
    parameters = dict(module.named_parameters())
    assert list(gradients) == list(parameters)
    wanted = torch.autograd.grad(
        weighed(want, torch.tensor), list(parameters.values()), materialize_grads=True
    )
    # A gradient that is zero in theory, as that of a key's bias, is all rounding.
    floor = max(float(x.abs().max()) for x in wanted) / 100
    for name, x in zip(parameters, wanted, strict=True):
        assert_close(gradients[name], x, tolerance * 10, max(float(x.abs().max()), floor), name)
    for name, x in module.named_buffers():
        assert_close(model.buffers[name], x, tolerance, name=name)
    return model
