"""The example that generates text, with its pretrained weights."""

import sys

import pytest

import tensorwire as tw
from examples import generate


@pytest.mark.timeout(600)  # it may have to download them
def test_two_small_workers_give_pytorchs_text(monkeypatch, capsys):
    module, tokenizer = generate.load()
    prompt = generate.encode(tokenizer, "Why is the sky blue?")
    tokens = module.generate(prompt, max_new_tokens=24, do_sample=False)[0, prompt.shape[1] :]
    with (
        tw.LocalCluster(1, memory_limit=generate.MEMORY_LIMIT) as one,
        pytest.raises(tw.errors.ResourceExhaustedError),
    ):
        tw.from_torch(module, device=one.devices[0])

    monkeypatch.setattr(generate, "load", lambda: (module, tokenizer))
    monkeypatch.setattr(sys, "argv", ["generate.py", "--tokens", "24"])
    capsys.readouterr()
    generate.main()
    *text, first, second = capsys.readouterr().out.splitlines()
    assert len(tokens) == 24 and "\n".join(text) == tokenizer.decode(tokens)
    held = [int(line.split()[-2]) for line in (first, second)]
    assert min(held) > 240 and sum(held) < 530  # each weight is on one of them
