"""The work that `benchmarks.models` times, written once for PyTorch and once for a worker."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

PROMPT, NEW_TOKENS = 128, 16
#: How many leading elements of each parameter a training step's check looks at.
SAMPLE = 256


class Work(NamedTuple):
    #: Starts from inputs in this process, and returns once its result is here.
    run: Callable[[], Any]
    #: Turns the result of the first run into the arrays that must match PyTorch's.
    checked: Callable[[Any], list[np.ndarray]] = lambda result: [floats(result)]


def floats(x) -> np.ndarray:
    return np.array(x.detach().float() if isinstance(x, torch.Tensor) else x, np.float32)


def moved(module: torch.nn.Module, tw, device):
    """Gives the weights to a device, and keeps no copy here."""
    model = tw.from_torch(module, device=device)
    module.to("meta")
    return model


def images(count: int) -> torch.Tensor:
    return torch.randn(count, 3, 224, 224)


def resnet18() -> torch.nn.Module:
    import timm

    return timm.create_model("resnet18.a1_in1k", pretrained=True)


class Forward:
    def __init__(self, module, pick, *inputs):
        self.module, self.pick, self.inputs = module.eval(), pick, inputs

    def in_torch(self, compiled: bool) -> Work:
        model = torch.compile(self.module) if compiled else self.module
        return Work(torch.inference_mode()(lambda: self.pick(model(*self.inputs))))

    def on_worker(self, tw, device) -> Work:
        model = moved(self.module, tw, device)
        return Work(lambda: self.pick(model(*self.inputs)).numpy())


def resnet() -> Forward:
    return Forward(resnet18(), lambda logits: logits, images(8))


def vit() -> Forward:
    from transformers import ViTForImageClassification

    module = ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    return Forward(module, lambda output: output["logits"], images(2))


def minilm() -> Forward:
    from transformers import AutoModel

    module = AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    mask = (torch.arange(128) < torch.randint(64, 129, (16, 1))).long()
    tokens = torch.randint(1000, 30_000, mask.shape) * mask
    return Forward(module, lambda output: output["last_hidden_state"], tokens, mask)


class Generation:
    """Each step waits for its likeliest token. All sides are then fed the same one.

    Eager PyTorch has its default cache, which grows. Ours has one of fixed size, and so has
    torch.compile as it decodes.
    """

    def __init__(self, dtype: torch.dtype, decoding: bool):
        from transformers import AutoModelForCausalLM

        name = "HuggingFaceTB/SmolLM2-135M-Instruct"
        self.module = AutoModelForCausalLM.from_pretrained(name, dtype=dtype).eval()
        self.prompt, self.decoding = torch.randint(100, 20_000, (1, PROMPT)), decoding
        self.tokens = [torch.randint(100, 20_000, (1, 1)) for _ in range(NEW_TOKENS)]

    def work(self, untimed, timed, static: bool) -> Work:
        from transformers import DynamicCache, StaticCache

        def new_cache():
            if static:
                return StaticCache(self.module.config, max_cache_len=PROMPT + NEW_TOKENS)
            return DynamicCache(config=self.module.config)

        def step(model, tokens, cache):
            logits = model(tokens, cache=cache, logits_to_keep=1).logits
            logits.argmax().item()
            return logits

        if not self.decoding:
            return Work(lambda: step(timed, self.prompt, new_cache()))
        step(untimed, self.prompt, cache := new_cache())

        def decode():
            found = [step(timed, token, cache) for token in self.tokens]
            if static:
                for layer in cache.layers:
                    layer.cumulative_length[...] = PROMPT
            else:
                cache.crop(-NEW_TOKENS)
            return found

        return Work(decode, lambda found: [np.stack([floats(logits) for logits in found])])

    def in_torch(self, compiled: bool) -> Work:
        model = torch.compile(self.module) if compiled else self.module
        with torch.inference_mode():
            work = self.work(self.module, model, static=compiled and self.decoding)
        return work._replace(run=torch.inference_mode()(work.run))

    def on_worker(self, tw, device) -> Work:
        model = moved(self.module, tw, device)
        return self.work(model, model, static=True)


class Training:
    """Cross entropy, its gradients and an optimizer's step. PyTorch has its fused optimizer."""

    def __init__(self, module, pick, inputs, targets, optimizer: str, **options):
        self.module, self.pick, self.batch = module.train(), pick, (inputs, targets)
        self.optimizer, self.options = optimizer, options

    def work(self, step, parameters) -> Work:
        def sample():
            return np.concatenate([floats(p.reshape(-1)[:SAMPLE]) for p in parameters.values()])

        def run():
            return step(*self.batch).item()

        start = sample()
        return Work(run, lambda loss: [floats(loss), sample() - start, floats(run())])

    def in_torch(self, compiled: bool) -> Work:
        parameters = dict(self.module.named_parameters())
        kind = getattr(torch.optim, self.optimizer)
        optimizer = kind(parameters.values(), fused=True, **self.options)

        def loss(inputs, targets):
            return torch.nn.functional.cross_entropy(self.pick(self.module(inputs)), targets)

        loss = torch.compile(loss) if compiled else loss

        def step(inputs, targets):
            value = loss(inputs, targets)
            value.backward()
            optimizer.step()
            optimizer.zero_grad()
            return value

        return self.work(step, parameters)

    def on_worker(self, tw, device) -> Work:
        model = moved(self.module, tw, device)
        parameters = model.parameters
        optimizer = getattr(tw.optim, self.optimizer)(parameters, **self.options)

        def loss(_, inputs, targets):
            return tw.nn.cross_entropy(self.pick(model(inputs)), targets)

        @tw.function
        def step(inputs, targets):
            value, gradients = tw.value_and_grad(loss)(parameters, inputs, targets)
            optimizer.step(gradients)
            return value

        return self.work(lambda *batch: step(*[x.numpy() for x in batch]), parameters)


def resnet_training() -> Training:
    batch = images(8), torch.randint(1000, (8,))
    return Training(resnet18(), lambda logits: logits, *batch, "SGD", lr=1e-3, momentum=0.9)


def transformer_training() -> Training:
    from transformers import GPT2Config, GPT2LMHeadModel

    words = 4096
    config = GPT2Config(
        vocab_size=words,
        n_positions=128,
        n_embd=256,
        n_layer=4,
        n_head=4,
        **dict.fromkeys(("resid_pdrop", "embd_pdrop", "attn_pdrop"), 0.0),
        activation_function="gelu",
        bos_token_id=None,
        eos_token_id=None,
        use_cache=False,
    )
    tokens = torch.randint(words, (8, 129))
    batch = tokens[:, :-1].contiguous(), tokens[:, 1:].flatten()

    def pick(output):
        return output["logits"].reshape(-1, words)

    return Training(GPT2LMHeadModel(config), pick, *batch, "AdamW", lr=1e-4)


CASES = {
    "resnet": resnet,
    "vit": vit,
    "minilm": minilm,
    "prefill-f32": functools.partial(Generation, torch.float32, decoding=False),
    "prefill-bf16": functools.partial(Generation, torch.bfloat16, decoding=False),
    "decode-f32": functools.partial(Generation, torch.float32, decoding=True),
    "decode-bf16": functools.partial(Generation, torch.bfloat16, decoding=True),
    "train-resnet": resnet_training,
    "train-transformer": transformer_training,
}
