"""The training examples, and a long run."""

import importlib
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tensorwire as tw
from benchmarks.harness import resident_bytes

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    return importlib.import_module


def curve(losses):
    return [float(loss) for loss in losses.values()]


@pytest.mark.parametrize("name", ["data_parallel", "model_parallel", "parameter_server"])
def test_example_reaches_95_percent_on_held_out_rows(name):
    command = [sys.executable, EXAMPLES / f"{name}.py"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    label, accuracy = done.stdout.splitlines()[-1].rsplit(" ", 1)
    assert label == "held-out accuracy"
    assert float(accuracy.rstrip("%")) >= 95


def numpy_curve(digits, steps):
    """The same training on one device, with the gradients worked out by hand."""
    (images, labels), _ = digits.load()
    first, second = digits.initial_layers()
    for step in range(steps):
        rows = digits.batch_rows(step, len(labels))
        x, targets = images[rows], np.eye(10, dtype="float32")[labels[rows]]
        hidden = np.maximum(x @ first["weights"] + first["bias"], 0)
        weights = np.exp(hidden @ second["weights"] + second["bias"])
        chances = weights / weights.sum(axis=1, keepdims=True)
        yield -np.sum(targets * np.log(chances)) / len(x)
        of_logits = (chances - targets) / len(x)
        of_hidden = (of_logits @ second["weights"].T) * (hidden > 0)
        for layer, given, g in (first, x, of_hidden), (second, hidden, of_logits):
            layer["weights"] -= digits.RATE * given.T @ g
            layer["bias"] -= digits.RATE * g.sum(axis=0)


def test_parallel_runs_follow_one_devices_loss_curve(example, tw_cluster_factory):
    devices = tw_cluster_factory(3).devices
    alone = curve(example("data_parallel").train(devices[:1], 60)[0])
    assert_allclose(alone, list(numpy_curve(example("digits"), 60)), rtol=1e-3)
    for name, count in ("data_parallel", 2), ("data_parallel", 3), ("model_parallel", 2):
        assert_allclose(curve(example(name).train(devices[:count], 60)[0]), alone, rtol=1e-3)


def test_a_run_resumed_on_a_new_cluster_matches_an_uninterrupted_one(example, tmp_path):
    def run(steps, checkpoint):
        with tw.LocalCluster(2) as cluster:
            return curve(example("data_parallel").train(cluster.devices, steps, checkpoint)[0])

    whole, parts = tmp_path / "whole.safetensors", tmp_path / "parts.safetensors"
    assert run(25, parts) + run(60, parts) == run(60, whole)
    resumed = tw.load(parts)
    for name, value in tw.load(whole).items():
        assert_array_equal(resumed[name], value)


def test_worker_memory_is_flat_over_10000_steps(tw_cluster_factory):
    cluster = tw_cluster_factory(2)
    weights = tw.Variable(tw.replicate(np.zeros((32, 32), "float32"), cluster.devices))
    rows = tw.scatter(np.eye(32, dtype="float32"), cluster.devices)

    @tw.function
    def step(rate):
        loss, gradient = tw.all_reduce(
            tw.value_and_grad(lambda w: tw.sum((rows @ w - 1) ** 2))(weights)
        )
        weights.assign_sub(rate * gradient)
        return loss

    def run(steps):
        for _ in range(steps // 50):
            loss = float([step(0.01) for _ in range(50)][-1])
        held = [(s["live_tensors"], s["live_bytes"], s["functions"]) for s in cluster.stats()]
        return loss, held, np.array([resident_bytes(worker.pid) for worker in cluster.workers])

    _, held_before, resident_before = run(2000)
    loss, held_after, resident_after = run(10_000)
    assert loss < 1e-3
    assert held_after == held_before
    assert max(resident_after - resident_before) < 4 << 20
