"""Runs a two-stage network as a pipeline on two workers, and checks it against NumPy.

python examples/pipeline.py [--batches N] [--rows N] [--width N]

Each worker holds one stage's weights. Calls are asynchronous, so while the second worker finishes
one batch the first has started on the next, and the activations go straight between them.
"""

import argparse
import sys
import time

import numpy as np

import tensorwire as tw

CLASSES = 10
TOLERANCE = 1e-4


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--batches", type=positive, default=32)
    parser.add_argument("--rows", type=positive, default=256, help="in each batch")
    parser.add_argument("--width", type=positive, default=1024, help="of each layer")
    options = parser.parse_args()

    rng, width = np.random.default_rng(0), options.width
    layers = [
        rng.standard_normal((width, columns), dtype=np.float32) / width**0.5
        for columns in (width, width, CLASSES)
    ]
    batches = rng.standard_normal((options.batches, options.rows, width), dtype=np.float32)

    with tw.LocalCluster(workers=2) as cluster:
        first, second = cluster.devices
        a = tw.asarray(layers[0], device=first)
        b, c = (tw.asarray(layer, device=second) for layer in layers[1:])
        seen = tw.Variable(0, device=second)

        @tw.function
        def predict(x: tw.Tensor) -> tw.Tensor:
            with tw.device(first):
                hidden = tw.tanh(x @ a)
            with tw.device(second):
                seen.assign_add(x.shape[0])
                return tw.tanh(hidden @ b) @ c

        inputs = [tw.asarray(batch, device=first) for batch in batches]
        print(predict.explain(inputs[0]))
        predict(inputs[0]).wait()
        seen.assign(0)

        start = time.perf_counter()
        for x in inputs:
            predict(x).wait()
        middle = time.perf_counter()
        outputs = [predict(x) for x in inputs]
        tw.sync()
        end = time.perf_counter()

        print(f"one batch at a time: {middle - start:.3f} s; pipelined: {end - middle:.3f} s")
        print(f"rows seen by the second stage: {int(seen)}")
        expected = np.tanh(np.tanh(batches @ layers[0]) @ layers[1]) @ layers[2]
        error = np.abs(np.stack([y.numpy() for y in outputs]) - expected).max()

    print(f"largest difference from NumPy: {error:.1e}")
    if not error < TOLERANCE:
        sys.exit("the results differ")


if __name__ == "__main__":
    main()
