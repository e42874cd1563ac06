"""Generates text with SmolLM2, split between two workers, neither of which could hold it alone.

It needs `pip install torch transformers`, and downloads 270 MB the first time. Each worker keeps
its own layers' weights and cache, and only activations cross between them.
"""

import argparse

import torch
import transformers

import tensorwire as tw

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
#: In float32 the weights take 513 MiB.
MEMORY_LIMIT = "384MiB"


def load():
    module = transformers.AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)
    return module, transformers.AutoTokenizer.from_pretrained(NAME)


def halves(module, first, second):
    """The embedding, which is the output layer too, weighs as much as eight layers."""
    count = module.config.num_hidden_layers
    return {"": first} | {f"model.layers.{i}": second for i in range((count - 8) // 2, count)}


def encode(tokenizer, question):
    chat = [{"role": "user", "content": question}]
    return tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")[
        "input_ids"
    ]


def generate(model, config, tokens, count):
    """Yields the likeliest token, up to `count` times."""
    cache = transformers.StaticCache(config, max_cache_len=tokens.shape[1] + count)
    for _ in range(count):
        tokens = model(tokens, cache=cache, logits_to_keep=1).logits.argmax(-1)
        yield (token := tokens.item())
        if token == config.eos_token_id:
            return


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question", nargs="?", default="Why is the sky blue?")
    parser.add_argument("--tokens", type=int, default=60, help="the most to generate")
    options = parser.parse_args()
    module, tokenizer = load()
    prompt, text = (
        encode(tokenizer, options.question),
        transformers.TextStreamer(tokenizer, skip_special_tokens=True),
    )
    with tw.LocalCluster(2, memory_limit=MEMORY_LIMIT) as cluster:
        model = tw.from_torch(module, device=halves(module, *cluster.devices))
        module.to("meta")  # this process needs the weights no longer
        for token in generate(model, module.config, prompt, options.tokens):
            text.put(torch.tensor([token]))
        text.end()
        for device, stats in zip(cluster.devices, cluster.stats(), strict=True):
            print(f"{device} holds {stats['live_bytes'] >> 20} MiB")


if __name__ == "__main__":
    main()
