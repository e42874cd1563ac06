"""Generating with the caches of transformers, which a module takes and changes."""

import copy

import pytest
import torch
import transformers

import tensorwire as tw
from tests.models.torch_oracle import assert_close, assert_same_results, counting_exports

PROMPT = torch.tensor([[5, 17, 3, 40]])


@pytest.fixture(scope="module")
def module():
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=60,
        hidden_size=32,
        intermediate_size=48,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        tie_word_embeddings=True,
        initializer_range=0.3,
    )
    return transformers.LlamaForCausalLM(config).eval()


@pytest.fixture
def exports():
    with counting_exports() as made:
        yield made


def decode(model, cache, count):
    tokens, logits = PROMPT, []
    for _ in range(count):
        result = model(tokens, cache=cache)
        assert result.cache is cache
        logits.append(result.logits[:, -1:])
        tokens = logits[-1].argmax(-1)
    return logits


def static(module, size=12):
    return transformers.StaticCache(module.config, max_cache_len=size)


def assert_same_logits(got, module):
    with torch.no_grad():
        wanted = decode(module, transformers.DynamicCache(), len(got))
    for ours, theirs in zip(got, wanted, strict=True):
        assert_close(ours, theirs)


@pytest.mark.parametrize("where", ["worker", "split", "mesh"])
def test_a_static_cache_is_exported_once_for_all_tokens(module, where, line, exports):
    a, b, _ = line.devices
    device = {"worker": a, "split": {"": a, "model.layers.1": b}, "mesh": line}[where]
    model = tw.from_torch(module, device=device)
    for _ in range(2):
        assert_same_logits(decode(model, cache := static(module), 7), module)
    assert len(exports) == 2
    assert all(isinstance(layer.keys, tw.Variable) for layer in cache.layers)
    if where == "split":
        assert [layer.values.device for layer in cache.layers] == [a, b]
        plan = model.explain(PROMPT[:, :1], cache=cache)
        assert max(transfer.nbytes for transfer in plan.transfers) <= 32 * 4


def test_a_step_inside_a_function(module, four_workers):
    model, cache = tw.from_torch(module, device=four_workers.devices[0]), static(module)
    logits, traces = decode(model, cache, 2), []

    @tw.function
    def step(logits, cache):
        traces.append(0)
        return model(logits.argmax(-1), cache=cache).logits

    for _ in range(4):
        logits.append(step(logits[-1], cache))
    assert_same_logits(logits, module)
    assert len(traces) == 1


def test_the_cache_is_not_copied(module):
    """The worker has room for the cache and the attention's scores, but not for a tensor more."""
    config = copy.deepcopy(module.config)
    config.update({"num_hidden_layers": 1, "num_attention_heads": 2, "head_dim": 128})
    wide = transformers.LlamaForCausalLM(config).eval()
    with tw.LocalCluster(1, memory_limit="176MiB") as cluster:
        model = tw.from_torch(wide, device=cluster.devices[0])
        cache = static(wide, 1 << 16)  # 64 MiB of keys, and as much of values
        assert_same_logits(decode(model, cache, 4), wide)


def test_a_full_cache_raises(module, four_workers):
    model = tw.from_torch(module, device=four_workers.devices[0])
    with pytest.raises(tw.errors.OutOfRangeError):
        decode(model, static(module, 5), 3)[-1].wait()


def test_an_encoder_decoder(four_workers):
    torch.manual_seed(0)
    sizes = {"d_model": 16, "d_kv": 4, "d_ff": 16, "num_layers": 1, "num_heads": 2}
    module = transformers.T5ForConditionalGeneration(
        transformers.T5Config(vocab_size=60, **sizes)
    ).eval()

    def run(model):
        cache = transformers.EncoderDecoderCache(static(module), transformers.DynamicCache())
        tokens = [PROMPT[:, i : i + 1] for i in range(4)]
        return [model(PROMPT, decoder_input_ids=x, cache=cache).logits for x in tokens]

    model = tw.from_torch(module, device=four_workers.devices[0])
    with torch.no_grad():
        assert_same_results(run(model), run(module))


def test_a_growing_cache_is_right_too(module, four_workers):
    model = tw.from_torch(module, device=four_workers.devices[0])
    first = model(PROMPT)
    second = model(first.logits[:, -1:].argmax(-1), cache=first.cache)
    assert second.cache.layers[0].keys.shape == (1, 2, 5, 8)
    assert_same_logits([first.logits[:, -1:], second.logits], module)
