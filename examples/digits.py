"""The data, network and options that the training examples share."""

import argparse
import itertools

import numpy as np
from sklearn.datasets import load_digits

import tensorwire as tw

BATCH = 128
RATE = 0.3
HELD_OUT = 360


def load():
    """Returns the training rows and the held-out ones, each as images and labels."""
    digits = load_digits()
    order = np.random.default_rng(0).permutation(len(digits.target))
    images, labels = (digits.data[order] / 16).astype("float32"), digits.target[order]
    return (images[HELD_OUT:], labels[HELD_OUT:]), (images[:HELD_OUT], labels[:HELD_OUT])


def batch_rows(step, count):
    """The rows of a step's batch. They depend on the step alone, so a run can be resumed."""
    return np.random.default_rng(step).choice(count, BATCH, replace=False)


def initial_layers(sizes=(64, 96, 10)):
    rng = np.random.default_rng(1)
    return [
        {
            "weights": rng.normal(0, np.sqrt(2 / inputs), (inputs, outputs)).astype("float32"),
            "bias": np.zeros(outputs, "float32"),
        }
        for inputs, outputs in itertools.pairwise(sizes)
    ]


def predict(layers, x):
    for layer in layers[:-1]:
        x = tw.nn.relu(x @ layer["weights"] + layer["bias"])
    return x @ layers[-1]["weights"] + layers[-1]["bias"]


def cross_entropy(logits, labels):
    """The loss summed over the rows, as a share of a whole batch's mean."""
    targets = tw.nn.one_hot(labels, 10, dtype=logits.dtype)
    return -tw.sum(targets * tw.nn.log_softmax(logits)) / BATCH


def loss(layers, images, labels):
    return cross_entropy(predict(layers, images), labels)


def descend(layers, gradients):
    for layer, gradient in zip(layers, gradients, strict=True):
        for name, variable in layer.items():
            variable.assign_sub(RATE * gradient[name])


def accuracy(logits, labels):
    return float(tw.mean(tw.argmax(logits, axis=-1) == labels))


def parser(description, workers):
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--workers", type=int, default=workers, help="local workers to start")
    options.add_argument("--steps", type=int, default=600, help="the step to stop at")
    return options


def report(losses, held_out_accuracy):
    for step, value in losses.items():
        if step % 100 == 0:
            print(f"step {step:4}  loss {float(value):.4f}")
    print(f"held-out accuracy {held_out_accuracy:.1%}")
