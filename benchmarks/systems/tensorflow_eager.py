"""Stock TensorFlow's remote eager mode, `sync` or `async`."""

import os
import sys
from typing import Any

import tensorflow as tf
from tensorflow.python.eager.context import async_wait

from ..harness import resident_bytes, stock_tensorflow_servers
from . import CHAIN, SMALL, Results, checked, only_first_result, report, time_bulk

W0, W1 = (f"/job:worker/replica:0/task:{task}/device:CPU:0" for task in (0, 1))


def measure(addresses: list[str], pid: int) -> Results:
    tf.config.experimental_connect_to_cluster(
        tf.train.ClusterSpec({"worker": addresses}), make_master_device_default=False
    )
    tf.config.experimental.set_synchronous_execution(sys.argv[1] == "sync")

    def place(value: Any, device: str) -> Any:
        with tf.device(device):
            placed = tf.identity(value)
        async_wait()
        return placed

    def op() -> Any:
        with tf.device(W0):
            return (x + x).numpy()

    x = place(SMALL, W0)
    assert (op() == 2 * SMALL).all()
    if only_first_result():
        return {}
    memory = float(resident_bytes(pid))

    def chain() -> Any:
        with tf.device(W0):
            y = x
            for _ in range(CHAIN):
                y = y + x
        return y.numpy()

    def body(x: Any) -> Any:
        with tf.device(W0):
            y = x + x
        with tf.device(W1):
            return y * y

    call = tf.function(body)
    return {
        "memory": [memory],
        "op": checked(op, 2 * SMALL, calls=100),
        "chain": checked(chain, (CHAIN + 1) * SMALL, turns=7),
        "call": checked(lambda: call(x).numpy(), 4 * SMALL**2, calls=50),
    } | time_bulk(lambda array: place(array, W0), lambda x: place(x, W1), lambda x: x.numpy())


def main() -> None:
    pids: list[int] = []
    with stock_tensorflow_servers(2, pids) as addresses:
        report(measure(addresses, pids[0]))
    os._exit(0)  # its own exit waits for the servers that are gone


if __name__ == "__main__":
    main()
