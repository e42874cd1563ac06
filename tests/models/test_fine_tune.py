"""examples/fine_tune.py, on the pretrained ResNet-18, which it downloads."""

import copy
import importlib
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import tensorwire as tw

pytestmark = pytest.mark.timeout(600)  # the download


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    return importlib.import_module("fine_tune")


def torch_losses(module, batches, rates):
    optimizer = torch.optim.AdamW(module.parameters())
    for (images, labels), rate in zip(batches, rates, strict=True):
        loss = torch.nn.functional.cross_entropy(module(images), labels)
        optimizer.param_groups[0]["lr"] = rate
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        yield loss.item()


def test_it_learns_as_pytorch_does_and_resumes_exactly(example, tmp_path):
    whole, stopped = tmp_path / "whole.safetensors", tmp_path / "stopped.safetensors"
    losses = {}
    with tw.LocalCluster(2) as cluster:
        run = example.Run(cluster.mesh, example.Shapes(), size=64)
        reference = copy.deepcopy(run.module)
        pretrained_mean = reference.bn1.running_mean.tolist()
        for step, loss in run.train(30, whole, every=25):
            losses[step] = loss
            if step == 27:
                shutil.copy(whole, stopped)
        assert run.accuracy() > 0.8
        batches = [[torch.tensor(x.numpy()) for x in run.batch_of(i)] for i in range(3)]
        assert [len(shard) for shard in run.batch_of(0)[0].shards] == [8, 8]
    wanted = list(torch_losses(reference, batches, [2e-4, 4e-4, 6e-4]))
    np.testing.assert_allclose([losses[step] for step in (1, 2, 3)], wanted, rtol=2e-3)

    with tw.LocalCluster(2) as cluster:
        run = example.Run(cluster.mesh, example.Shapes(), size=64)
        assert dict(run.train(30, stopped)) == {step: losses[step] for step in range(26, 31)}
    assert stopped.read_bytes() == whole.read_bytes()
    assert tw.load(whole)["model.bn1.running_mean"].tolist() != pretrained_mean


def test_it_takes_a_folder_of_images(example, tmp_path, monkeypatch, capsys):
    shapes = example.Shapes()
    for i in range(12):
        (folder := tmp_path / shapes.classes[i % 4]).mkdir(exist_ok=True)
        shapes.image(i, 40 + i).convert("L" if i % 3 else "RGB").save(folder / f"{i}.JPG")
        (folder / "notes.txt").touch()
    checkpoint = tmp_path / "run.safetensors"
    options = f"--steps 2 --size 32 --batch 5 --images {tmp_path} --checkpoint {checkpoint}"
    monkeypatch.setattr(sys, "argv", ["fine_tune.py", *options.split()])
    example.main()
    *steps, last = capsys.readouterr().out.splitlines()
    assert [line.split(":")[0] for line in steps] == ["step 1", "step 2"]
    assert last.startswith("held-out accuracy")
    assert tw.load(checkpoint)["model.fc.bias"].shape == (4,)

    with pytest.raises(SystemExit, match="two or more subfolders"):
        example.Folder(tmp_path / "star")
