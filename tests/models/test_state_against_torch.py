"""Optimizers give PyTorch's numbers, and checkpoints pass to and from its libraries."""

import inspect

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers

import tensorwire as tw

OPTIONS = [
    ("SGD", {}),
    ("SGD", {"weight_decay": 0.1, "maximize": True}),
    ("SGD", {"momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1}),
    ("SGD", {"momentum": 0.8, "nesterov": True, "maximize": True}),
    ("AdamW", {}),
    ("AdamW", {"betas": (0.3, 0.5), "eps": 0.01, "weight_decay": 0.2, "maximize": True}),
    ("AdamW", {"betas": (0.9, 0.5), "amsgrad": True}),
]


@pytest.mark.parametrize(("name", "options"), OPTIONS)
@pytest.mark.parametrize(("dtype", "bound"), [("float64", 1e-13), ("float32", 2e-6)])
def test_steps_and_state_are_pytorchs(name, options, dtype, bound):
    start, *gradients = np.random.default_rng(0).normal(size=(13, 2, 37)).astype(dtype)
    variables = [tw.Variable(x) for x in start]
    parameters = [torch.nn.Parameter(torch.tensor(x)) for x in start]
    ours = getattr(tw.optim, name)(variables, 0.05, **options)
    theirs = getattr(torch.optim, name)(parameters, 0.05, **options)
    for t, (first, second) in enumerate(gradients):
        given = [first, second if t % 3 else None]
        for parameter, g in zip(parameters, given, strict=True):
            parameter.grad = None if g is None else torch.tensor(g)
        ours.step(given)
        theirs.step()
        ours.lr *= 0.9
        theirs.param_groups[0]["lr"] *= 0.9
    for i, parameter in enumerate(parameters):
        np.testing.assert_allclose(variables[i].numpy(), parameter.detach().numpy(), bound, bound)
        for key, value in theirs.state[parameter].items():
            np.testing.assert_allclose(ours.state[key][i].numpy(), value.numpy(), bound, bound)


@pytest.mark.parametrize("name", ["SGD", "AdamW"])
def test_options_have_pytorchs_order_and_defaults(name):
    def options(module):
        given = list(inspect.signature(getattr(module, name)).parameters.values())[1:]
        return [(p.name, p.default, p.kind) for p in given]

    ours = options(tw.optim)
    assert ours == options(torch.optim)[: len(ours)]


def test_a_checkpoint_of_several_files_from_transformers(tmp_path):
    torch.manual_seed(0)
    sizes = {"n_embd": 16, "n_layer": 2, "n_head": 2, "n_positions": 8, "vocab_size": 32}
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes)).to(torch.bfloat16)
    model.save_pretrained(tmp_path, max_shard_size="4KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 2

    variables = {p: tw.Variable(np.zeros(p.shape, "float32")) for p in model.parameters()}
    tied = {name: variables[p] for name, p in model.named_parameters(remove_duplicate=False)}
    assert tied.keys() - tw.load(tmp_path).keys() == {"lm_head.weight"}
    tw.load(tmp_path, into=tied)
    for parameter, variable in variables.items():
        np.testing.assert_array_equal(variable.numpy(), parameter.detach().float().numpy())


def test_nested_state_is_a_state_dict(tmp_path):
    model = torch.nn.ModuleDict({"layers": torch.nn.Sequential(torch.nn.Linear(3, 2))})
    layer = {"weight": tw.ones((2, 3), dtype=tw.float32), "bias": tw.full(2, 5, dtype=tw.float32)}
    tw.save(tmp_path / "model.safetensors", {"layers": [layer]})
    model.load_state_dict(safetensors.torch.load_file(tmp_path / "model.safetensors"))
    assert model["layers"](torch.ones(3)).tolist() == [8, 8]
