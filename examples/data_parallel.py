"""Trains on the digits with a copy of the network, and a share of each batch, on every worker."""

from pathlib import Path

import digits

import tensorwire as tw


def train(devices, steps, checkpoint=None):
    """Returns each step's loss and the held-out accuracy. A checkpoint is resumed and updated."""
    (images, labels), (test_images, test_labels) = digits.load()
    mesh, count = tw.Mesh(devices, "data"), len(labels)
    # Every worker has all of these few rows, so picking its share of a batch moves nothing.
    images, labels = tw.shard(images, (None, None), mesh=mesh), tw.shard(labels, (None,), mesh=mesh)
    layers = [
        {name: tw.Variable(x, device=mesh) for name, x in layer.items()}
        for layer in digits.initial_layers()
    ]
    state = {**dict(enumerate(layers)), "step": 0}
    if checkpoint and checkpoint.exists():
        tw.load(checkpoint, into=state)
    first = state["step"]

    @tw.function
    def step(rows):
        rows = tw.shard(rows, ("data",), mesh=mesh)
        loss, gradients = tw.value_and_grad(digits.loss)(layers, images[rows], labels[rows])
        digits.descend(layers, gradients)
        return loss

    losses = {i: step(digits.batch_rows(i, count)) for i in range(first, steps)}
    if checkpoint:
        tw.save(checkpoint, {**state, "step": max(first, steps)})
    return losses, digits.accuracy(digits.predict(layers, test_images), test_labels)


def main():
    parser = digits.parser(__doc__, workers=2)
    parser.add_argument("--checkpoint", type=Path, help="a file to resume from and to save to")
    options = parser.parse_args()
    with tw.LocalCluster(options.workers) as cluster:
        digits.report(*train(cluster.devices, options.steps, options.checkpoint))


if __name__ == "__main__":
    main()
