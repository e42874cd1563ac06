"""A stock TensorFlow client on our workers and on stock ones, and what each worker takes idle."""

import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from benchmarks import harness

W0, W1 = "/job:worker/task:0", "/job:worker/task:1"
LARGE = 4 << 20  # elements of float32
# Left alone, glibc gives large buffers back to the system in some client processes and not in
# others, which adds half to an upload's time on either kind of worker.
STEADY_MALLOC = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}

#: A name, the calls per turn, and a function whose result the two kinds of worker must agree on.
Case = tuple[str, int, Callable[[], Any]]


def cases() -> list[Case]:
    import tensorflow as tf

    random = np.random.default_rng(0)
    data = random.standard_normal(LARGE, "float32")
    labels = tf.constant(np.arange(128) % 10)
    with tf.device(W0):
        one, large = tf.constant(1.0) + 0, tf.constant(data) + 0
        batch = tf.constant(random.standard_normal((128, 256), "float32")) + 0
        weights = [
            tf.Variable(0.05 * random.standard_normal(shape, "float32"))
            for shape in ((256, 256), (256, 10))
        ]

    def on(device: str, run: Callable[[], Any]) -> Callable[[], Any]:
        def call() -> Any:
            with tf.device(device):
                result = run()
            return result.numpy()

        return call

    def chain() -> Any:
        x = one
        for _ in range(100):
            x = tf.raw_ops.AddV2(x=x, y=one)
        return x

    def train() -> Any:
        with tf.GradientTape() as tape:
            logits = tf.nn.relu(batch @ weights[0]) @ weights[1]
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        for weight, gradient in zip(weights, tape.gradient(loss, weights), strict=True):
            weight.assign_sub(0.01 * gradient)
        return loss

    def relay() -> Any:
        with tf.device(W0):
            x = tf.sin(one)
        with tf.device(W1):
            return x + 1

    def loop() -> Any:
        return tf.while_loop(lambda i, _: i < 1000, lambda i, x: (i + 1, x + one), (0, one))[1]

    def traced(run: Callable[[], Any]) -> Callable[[], Any]:
        return tf.function(run, autograph=False)

    return [
        ("one op, then numpy()", 50, on(W0, lambda: one + one)),
        ("100 chained ops", 2, on(W0, chain)),
        ("upload 16 MiB", 2, on(W0, lambda: tf.identity(tf.constant(data))[-1])),
        ("download 16 MiB", 2, lambda: on(W0, lambda: tf.identity(large))()[-1]),
        ("copy 16 MiB between workers", 2, on(W1, lambda: on_first(large)[-1])),
        ("MLP step, eager", 5, on(W0, train)),
        ("MLP step, tf.function", 20, on(W0, traced(train))),
        ("function on two workers, by a worker", 20, on(W0, traced(relay))),
        ("function on two workers, by the client", 20, on("/job:localhost", traced(relay))),
        ("while_loop of 1000", 3, on(W0, traced(loop))),
    ]


def on_first(x: Any) -> Any:
    """Returns a fresh handle on the first worker, of which no other has a copy yet."""
    import tensorflow as tf

    with tf.device(W0):
        return tf.raw_ops.Identity(input=x)


def client(addresses: list[str]) -> None:
    """Times one turn of a case for each line that it reads, so that two clients can alternate."""
    import tensorflow as tf

    tf.config.experimental_connect_to_cluster(tf.train.ClusterSpec({"worker": addresses}))
    listed = cases()
    print(json.dumps([name for name, _, _ in listed]), flush=True)
    for line in sys.stdin:
        _, calls, run = listed[int(line)]
        result = float(run())
        print(json.dumps([harness.median_time(run, turns=1, calls=calls, warm=0), result]))
        sys.stdout.flush()
    os._exit(0)


@contextlib.contextmanager
def running(command: list[Any], env: dict[str, str]) -> Iterator[Any]:
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=env, text=True, bufsize=1
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def take_turns(clients: list[Any], case: int, turns: int = 25) -> list[float]:
    """Returns each client's median time, and checks that their results agree."""
    times: list[list[float]] = [[] for _ in clients]
    for _ in range(1 + turns):
        results = []
        for process, own in zip(clients, times, strict=True):
            print(case, file=process.stdin)
            seconds, result = json.loads(process.stdout.readline())
            own.append(seconds)
            results.append(result)
        np.testing.assert_allclose(*results, rtol=1e-2)
    return [float(np.median(own[1:])) for own in times]


def main() -> None:
    from tensorwire._cli import binary_path, worker_environment

    with contextlib.ExitStack() as stack:
        pids: list[int] = []
        stock = stack.enter_context(harness.stock_tensorflow_servers(2, pids))
        command = [binary_path(), "worker", "--launched"]
        workers = [stack.enter_context(running(command, worker_environment())) for _ in range(2)]
        ours = [worker.stdout.readline().split()[-1] for worker in workers]
        idle = [harness.resident_bytes(pid) / 2**20 for pid in (pids[0], workers[0].pid)]

        command = [sys.executable, "-m", "benchmarks.stock_client"]
        env = os.environ | harness.QUIET_TENSORFLOW | STEADY_MALLOC
        clients = [stack.enter_context(running(command + each, env)) for each in (stock, ours)]
        names, _ = (json.loads(process.stdout.readline()) for process in clients)
        rows = []
        for case, name in enumerate(names):
            theirs, own = take_turns(clients, case)
            cells = [f"{seconds * 1e3:.3f} ms" for seconds in (theirs, own)]
            rows.append([name, *cells, harness.verdict(theirs / own, 1)])
    cells = [f"{size:.0f} MiB" for size in idle]
    rows.append(["idle memory of a worker", *cells, harness.verdict(idle[0] / idle[1], 10)])
    harness.print_table(["Stock client", "Stock workers", "Our workers", "Ratio"], rows)


if __name__ == "__main__":
    if sys.argv[1:]:
        client(sys.argv[1:])
    else:
        main()
