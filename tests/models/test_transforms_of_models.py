"""Per-example gradients of a PyTorch module, against `torch.func`."""

import numpy as np
import pytest
import torch

import tensorwire as tw


@pytest.mark.parametrize("wrap", [lambda f: f, tw.remat], ids=["plain", "remat"])
def test_per_example_gradients(wrap):
    torch.manual_seed(0)
    nn = torch.nn
    layers = nn.Conv2d(2, 3, 3), nn.GELU(), nn.Flatten(), nn.LayerNorm(27), nn.Linear(27, 2)
    module, images = nn.Sequential(*layers).double(), torch.randn(4, 2, 5, 5).double()

    def theirs(parameters, image):
        return torch.func.functional_call(module, parameters, image[None]).square().sum()

    expected = torch.vmap(torch.func.grad(theirs), (None, 0))(
        dict(module.named_parameters()), images
    )
    model = tw.from_torch(module)
    ours = tw.grad(lambda _, image: tw.sum(wrap(lambda x: model(x))(image[None]) ** 2))
    got = tw.vmap(ours, (None, 0))(dict(model.parameters), images.numpy())
    for name, gradient in expected.items():
        np.testing.assert_allclose(got[name], gradient.detach(), rtol=1e-8, atol=1e-10)
