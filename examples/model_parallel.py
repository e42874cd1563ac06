"""Trains on the digits with each layer on its own worker.

Only activations and their gradients cross between the workers; the weights never move.
"""

import digits

import tensorwire as tw


def predict(layers, x):
    for layer in layers:
        with tw.device(layer["weights"].device):
            x = x @ layer["weights"] + layer["bias"]
            if layer is not layers[-1]:
                x = tw.nn.relu(x)
    return x


def train(devices, steps):
    """Returns each step's loss and the held-out accuracy."""
    (images, labels), (test_images, test_labels) = digits.load()
    images, labels = tw.asarray(images, device=devices[0]), tw.asarray(labels, device=devices[-1])
    initial = digits.initial_layers([64, *[96] * (len(devices) - 1), 10])
    layers = [
        {name: tw.Variable(x, device=device) for name, x in layer.items()}
        for layer, device in zip(initial, devices, strict=True)
    ]

    def loss(layers, rows):
        return digits.cross_entropy(predict(layers, images[rows]), labels[rows])

    @tw.function
    def step(rows):
        value, gradients = tw.value_and_grad(loss)(layers, rows)
        digits.descend(layers, gradients)
        return value

    losses = {i: step(digits.batch_rows(i, labels.size)) for i in range(steps)}
    return losses, digits.accuracy(predict(layers, test_images), test_labels)


def main():
    options = digits.parser(__doc__, workers=2).parse_args()
    with tw.LocalCluster(options.workers) as cluster:
        digits.report(*train(cluster.devices, options.steps))


if __name__ == "__main__":
    main()
