"""The example models on accelerators, beside PyTorch. `make compile-h100` takes their programs."""

import copy

import numpy as np
import pytest
import timm
import torch
import transformers

import tensorwire as tw
from examples import fine_tune, generate

pytestmark = pytest.mark.timeout(600)  # the compiler's time


def host_ops(cluster):
    return sum(stats["accelerator_host_ops"] for stats in cluster.stats())


def test_a_split_language_model_gives_pytorchs_tokens(accelerated):
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=512, hidden_size=192, intermediate_size=256, num_hidden_layers=2
    )
    config.update({"num_attention_heads": 3, "num_key_value_heads": 1, "head_dim": 64})
    config.update({"tie_word_embeddings": True, "initializer_range": 0.2, "eos_token_id": None})
    module, prompt = transformers.LlamaForCausalLM(config).eval(), torch.tensor([[5, 17, 3, 8]])
    wanted = module.generate(prompt, max_new_tokens=6, do_sample=False)[0, 4:].tolist()
    first, last = accelerated.accelerators[0], accelerated.accelerators[-1]
    model = tw.from_torch(module, device={"": first, "model.layers.1": last})
    before = host_ops(accelerated)
    assert list(generate.generate(model, config, prompt, 6)) == wanted
    assert model.parameters["model.layers.1.mlp.up_proj.weight"].device == last
    assert host_ops(accelerated) == before


def test_a_convolutional_net_learns_on_a_mesh_as_in_pytorch(accelerated, monkeypatch):
    create = timm.create_model
    monkeypatch.setattr(
        timm,
        "create_model",
        lambda _, pretrained, **options: create("resnet10t", channels=(8, 8, 16, 16), **options),
    )
    run = fine_tune.Run(tw.Mesh(accelerated.accelerators), fine_tune.Shapes(), size=64, batch=8)
    module = copy.deepcopy(run.module).train()
    optimizer = torch.optim.AdamW(module.parameters())
    for step, loss in run.train(2):
        images, labels = (torch.tensor(x.numpy()) for x in run.batch_of(step - 1))
        wanted = torch.nn.functional.cross_entropy(module(images), labels)
        np.testing.assert_allclose(loss, wanted.item(), rtol=2e-3)
        optimizer.param_groups[0]["lr"] = fine_tune.RATE * step / fine_tune.WARM_UP
        optimizer.zero_grad()
        wanted.backward()
        optimizer.step()
