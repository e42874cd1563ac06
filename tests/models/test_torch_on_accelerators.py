"""Whole models on an accelerator: PyTorch's numbers, from one program for each call."""

import copy

import pytest
import torch
import transformers

import tensorwire as tw
from tests.models.torch_oracle import assert_close
from tests.support import counted

TOKENS = torch.tensor([[5, 17, 3, 40], [9, 9, 1, 0]])
SIZES = {"vocab_size": 60, "hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4}


def llama(**sizes):
    sizes = SIZES | {"num_hidden_layers": 2, "num_key_value_heads": 2} | sizes
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(initializer_range=0.3, **sizes))


def bert():
    none = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
    config = transformers.BertConfig(num_hidden_layers=1, **none, **SIZES)
    return transformers.BertForSequenceClassification(config)


def resnet():
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1])
    return transformers.ResNetForImageClassification(config)


MODELS = {
    "llama": (llama, {"input_ids": TOKENS, "labels": TOKENS, "use_cache": False}),
    "bert": (
        bert,
        {"input_ids": TOKENS, "attention_mask": TOKENS.clamp(max=1), "labels": TOKENS[:, 0] % 2},
    ),
    "resnet": (
        resnet,
        {
            "pixel_values": torch.arange(2 * 3 * 400.0).square().sin().reshape(2, 3, 20, 20),
            "labels": torch.tensor([1, 0]),
        },
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_training_and_inference(accelerated, accelerator, name):
    torch.manual_seed(0)
    make, inputs = MODELS[name]
    module, options = make().train(), {"lr": 1e-3, "eps": 1e-3}
    model = tw.from_torch(copy.deepcopy(module), device=accelerator)
    ours = tw.optim.AdamW(model.parameters, **options)
    theirs = torch.optim.AdamW(module.parameters(), **options)

    @tw.function
    def step(inputs):
        loss, gradients = tw.value_and_grad(lambda _: model(**inputs).loss)(model.parameters)
        ours.step(gradients)
        return loss

    given = {k: tw.asarray(v.numpy()) if torch.is_tensor(v) else v for k, v in inputs.items()}
    for i in range(3):
        with counted(accelerated, launches=1, host_ops=0, compiles=int(i == 0)):
            loss = step(given)
        theirs.zero_grad()
        (wanted := module(**inputs).loss).backward()
        theirs.step()
        assert_close(loss, wanted.detach())
    for key, parameter in module.named_parameters():
        assert_close(model.parameters[key], parameter.detach(), scale=0.1, name=key)

    model = tw.from_torch(module.eval(), device=accelerator)
    with counted(accelerated, launches=1, host_ops=0), torch.no_grad():
        assert_close(model(**inputs).logits, module(**inputs).logits)


def test_decoding_copies_no_cache_and_compiles_nothing(plugin):
    torch.manual_seed(0)
    module = llama(num_hidden_layers=1, head_dim=128).eval()
    tokens, theirs = TOKENS[:1], transformers.DynamicCache()
    cache = transformers.StaticCache(module.config, max_cache_len=1 << 16)
    with tw.LocalCluster(1, accelerator=plugin, memory_limit="240MiB") as cluster:
        model = tw.from_torch(module, device=cluster.accelerators[0])
        for i in range(5):
            if i == 1:  # beside 64 MiB of keys and as much of values, this leaves room for no copy
                ballast = tw.ones(64 << 20, dtype=tw.uint8, device=cluster.accelerators[0]).wait()
            steady = {"launches": 1, "compiles": 0} if i > 1 else {}
            with counted(cluster, host_ops=0, **steady):
                logits = model(tokens, cache=cache).logits
            with torch.no_grad():
                wanted = module(tokens, cache=theirs).logits
            assert_close(logits, wanted)
            tokens = wanted[:, -1:].argmax(-1)
        assert ballast[-1] == 1
