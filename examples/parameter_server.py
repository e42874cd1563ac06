"""Trains on the digits with the variables on one worker, and the data split among the others.

In a step each trainer reads the variables, and sends its gradient back to be subtracted.
"""

import digits
import numpy as np

import tensorwire as tw


def train(devices, steps):
    """Returns each step's loss and the held-out accuracy. The first device is the server."""
    server, *trainers = devices
    (images, labels), (test_images, test_labels) = digits.load()
    shards = list(zip(*(tw.unpack(tw.scatter(x, trainers)) for x in (images, labels)), strict=True))
    layers = [
        {name: tw.Variable(x, device=server) for name, x in layer.items()}
        for layer in digits.initial_layers()
    ]

    @tw.function
    def step(rows):
        shares = []
        for (x, y), mine in zip(shards, rows, strict=True):
            with tw.device(x.device):
                shares.append(tw.value_and_grad(digits.loss)(layers, x[mine], y[mine]))
        for _, gradients in shares:
            digits.descend(layers, gradients)
        return sum(loss for loss, _ in shares)

    smallest = len(labels) // len(trainers)
    losses = {
        i: step(np.array_split(digits.batch_rows(i, smallest), len(trainers))) for i in range(steps)
    }
    return losses, digits.accuracy(digits.predict(layers, test_images), test_labels)


def main():
    parser = digits.parser(__doc__, workers=3)
    options = parser.parse_args()
    if not 2 <= options.workers <= 12:
        parser.error("--workers must be from 2 to 12: the server, and trainers with enough rows")
    with tw.LocalCluster(options.workers) as cluster:
        digits.report(*train(cluster.devices, options.steps))


if __name__ == "__main__":
    main()
