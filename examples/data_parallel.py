"""Trains on the digits with a copy of the network, and a share of each batch, on every worker."""

from pathlib import Path

import digits
import numpy as np

import tensorwire as tw


def named(layers):
    return {f"{i}.{name}": x for i, layer in enumerate(layers) for name, x in layer.items()}


def train(devices, steps, checkpoint=None):
    """Returns each step's loss and the held-out accuracy. A checkpoint is resumed and updated."""
    (images, labels), (test_images, test_labels) = digits.load()
    count = len(labels)
    images, labels = tw.replicate(images, devices), tw.replicate(labels, devices)
    layers = [
        {name: tw.Variable(tw.replicate(x, devices)) for name, x in layer.items()}
        for layer in digits.initial_layers()
    ]
    first = 0
    if checkpoint and checkpoint.exists():
        saved = tw.load(checkpoint)
        first = int(saved["step"])
        for name, variable in named(layers).items():
            variable.assign(saved[name])

    @tw.function
    def step(rows):
        mine = tw.scatter(rows, devices)
        share = tw.value_and_grad(digits.loss)(layers, images[mine], labels[mine])
        loss, gradients = tw.all_reduce(share)
        digits.descend(layers, gradients)
        return loss

    losses = {i: step(digits.batch_rows(i, count)) for i in range(first, steps)}
    if checkpoint:
        tw.save(checkpoint, {**named(layers), "step": np.int64(max(first, steps))})
    return losses, digits.accuracy(digits.predict(layers, test_images), test_labels)


def main():
    parser = digits.parser(__doc__, workers=2)
    parser.add_argument("--checkpoint", type=Path, help="a file to resume from and to save to")
    options = parser.parse_args()
    with tw.LocalCluster(options.workers) as cluster:
        digits.report(*train(cluster.devices, options.steps, options.checkpoint))


if __name__ == "__main__":
    main()
