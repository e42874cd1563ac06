"""Unchanged models from transformers and timm, small and with random weights."""

import pytest
import timm
import torch
import transformers

import tensorwire as tw
from tests.models.torch_oracle import assert_same_results, compare

TEXT = {
    "vocab_size": 60,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 40,
    "pad_token_id": 1,
    "bos_token_id": 2,
    "eos_token_id": 3,
}
DECODER = TEXT | {"num_key_value_heads": 2, "head_dim": 8, "use_cache": False}
LAYERS = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
}
PAIR = {
    "vocab_size": 60,
    "d_model": 32,
    "use_cache": False,
    **{f"{side}coder_layers": 1 for side in ("en", "de")},
    **{f"{side}coder_attention_heads": 4 for side in ("en", "de")},
    **{f"{side}coder_ffn_dim": 48 for side in ("en", "de")},
    **dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"], 1),
}


def tokens():
    mask = torch.arange(9) < torch.tensor([[9], [6]])
    return {"input_ids": torch.randint(4, 60, (2, 9)).where(mask, 1), "attention_mask": mask.long()}


def labelled():
    inputs = tokens()
    return inputs | {"labels": inputs["input_ids"].where(inputs["attention_mask"] > 0, -100)}


def unmasked():
    return {"input_ids": tokens()["input_ids"]}


def pixels():
    return {"pixel_values": torch.randn(2, 3, 32, 32)}


def hub(name, inputs, **options):
    def make():
        kind = getattr(transformers, name)
        return kind(kind.config_class(**options)), inputs()

    return make


def images(name, size=32, **options):
    return lambda: (
        timm.create_model(name, num_classes=5, **options),
        {"x": torch.randn(3, 3, size, size)},
    )


def resnet():
    model = timm.models.ResNet(
        timm.models.resnet.BasicBlock,
        (1, 1, 1, 1),
        5,
        channels=(8, 16, 16, 32),
        zero_init_last=False,
    )
    return model, {"x": torch.randn(4, 3, 64, 64)}


ARCHITECTURES = {
    "bert": hub("BertModel", tokens, **TEXT),
    "roberta": hub("RobertaForMaskedLM", labelled, **TEXT),
    "deberta": hub(
        "DebertaV2Model",
        tokens,
        relative_attention=True,
        position_buckets=8,
        pos_att_type=["c2p", "p2c"],
        **TEXT,
    ),
    "modernbert": hub(
        "ModernBertModel", tokens, local_attention=4, cls_token_id=2, sep_token_id=3, **TEXT
    ),
    "gpt2": hub("GPT2LMHeadModel", labelled, use_cache=False, **TEXT),
    "llama": hub("LlamaForCausalLM", unmasked, tie_word_embeddings=True, **DECODER),
    "qwen3": hub("Qwen3ForCausalLM", labelled, **DECODER),
    "gemma2": hub(
        "Gemma2ForCausalLM", tokens, sliding_window=4, attn_implementation="eager", **DECODER
    ),
    "mixtral": hub(
        "MixtralModel", tokens, num_local_experts=3, **DECODER | {"num_hidden_layers": 1}
    ),
    "bloom": hub("BloomModel", tokens, use_cache=False, **TEXT),
    "t5": hub(
        "T5ForConditionalGeneration",
        labelled,
        vocab_size=60,
        d_model=32,
        d_kv=8,
        d_ff=48,
        num_layers=1,
        num_heads=4,
        decoder_start_token_id=1,
        use_cache=False,
    ),
    "bart": hub("BartForConditionalGeneration", labelled, max_position_embeddings=40, **PAIR),
    "clip": hub(
        "CLIPModel",
        lambda: tokens() | pixels(),
        text_config=TEXT | LAYERS,
        vision_config=LAYERS | {"image_size": 32, "patch_size": 8},
    ),
    "dinov2": hub("Dinov2Model", pixels, image_size=48, patch_size=8, **LAYERS),
    "whisper": hub(
        "WhisperForConditionalGeneration",
        lambda: {"input_features": torch.randn(2, 8, 24), "labels": tokens()["input_ids"]},
        num_mel_bins=8,
        max_source_positions=12,
        **PAIR,
    ),
    "wav2vec2": hub(
        "Wav2Vec2ForCTC",
        lambda: {"input_values": torch.randn(2, 400)},
        conv_dim=(8, 8),
        conv_stride=(5, 2),
        conv_kernel=(10, 3),
        num_conv_pos_embeddings=8,
        num_conv_pos_embedding_groups=4,
        **LAYERS,
    ),
    "resnet": resnet,
    "mobilenetv3": images("tf_mobilenetv3_small_100"),
    "efficientnet": images("test_efficientnet"),
    "convnext": images(
        "convnext_atto", depths=(1, 1, 1, 1), dims=(8, 8, 16, 16), ls_init_value=1.0
    ),
    "vit": images("vit_tiny_patch16_224", img_size=32, patch_size=8, embed_dim=24, depth=2),
    "swin": images(
        "swin_tiny_patch4_window7_224",
        img_size=32,
        window_size=4,
        embed_dim=8,
        depths=(2, 1),
        num_heads=(2, 2),
    ),
}


def make(name):
    torch.manual_seed(0)
    module, inputs = ARCHITECTURES[name]()
    with torch.no_grad():  # so that no bias is 0, and no gain or statistic is 1
        for key, x in [*module.named_parameters(), *module.named_buffers()]:
            if x.ndim == 1 and (x.requires_grad or "running" in key):
                x += torch.rand_like(x) / 10
    return module.eval().requires_grad_(), inputs


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_results_and_gradients_on_a_worker(name, four_workers):
    module, inputs = make(name)
    compare(module, device=four_workers.devices[0], **inputs)


@pytest.mark.parametrize("name", ["bert", "llama", "vit"])
def test_on_a_mesh(name, line):
    module, inputs = make(name)
    model = compare(module, device=line, **inputs)
    assert {x.device for x in model.parameters.values()} == {line}


def test_on_a_mesh_of_two_axes(grid):
    module, inputs = make("qwen3")
    compare(module, device=grid, **inputs)


@pytest.mark.parametrize("where", ["worker", "mesh"])
def test_batch_statistics(where, line):
    module, inputs = make("resnet")
    device = line if where == "mesh" else line.devices[0]
    model = compare(module.train(), device=device, tolerance=1e-4, **inputs)
    assert int(model.buffers["bn1.num_batches_tracked"]) == 1


@pytest.mark.parametrize("name", ["llama", "bert", "resnet"])
def test_bfloat16(name, four_workers):
    module, inputs = make(name)
    module = module.bfloat16()
    inputs = {key: x.bfloat16() if x.is_floating_point() else x for key, x in inputs.items()}
    model = tw.from_torch(module, device=four_workers.devices[0])
    assert {x.dtype for x in model.parameters.values()} == {tw.bfloat16}
    assert_same_results(model(**inputs), module(**inputs), 0.03)
