"""A small function across two workers beside stock TensorFlow, and how instantiating grows."""

import functools
import os
import statistics
import sys
import time
from typing import Any

import numpy as np

from .harness import median_time, print_table, run_module, stock_tensorflow_servers, verdict
from .systems import SMALL, checked, report

SIZES = (1_000, 10_000)
#: How many nodes run on one worker before the chain moves to the other.
RUN = 100
MODEL_TENSORS = 200
CALL_TARGET = 5
#: Ten times the nodes may take this many times as long, and still count as linear.
GROWTH_LIMIT = 15


def small(library: Any, devices: Any) -> Any:
    def body(x: Any) -> Any:
        with library.device(devices[0]):
            y = x + x
        with library.device(devices[1]):
            return y * y

    return library.function(body)


def chain(library: Any, devices: Any, nodes: int) -> Any:
    def body(x: Any) -> Any:
        y = x + 1  # TensorFlow with oneDNN gets maximum(x + x, x) wrong
        for run in range(nodes // RUN):
            with library.device(devices[run % 2]):
                for _ in range(RUN // 2):
                    y = library.maximum(y + x, x)
        return y

    return library.function(body)


class Layer:
    def __init__(self, library: Any) -> None:
        self.w, self.b = (
            library.ones(SMALL.shape, dtype=SMALL.dtype),
            library.zeros((), dtype=SMALL.dtype),
        )
        self.training = True

    def __call__(self, x: Any) -> Any:
        return x * self.w + self.b if self.training else x


def model(library: Any, device: Any) -> Any:
    """A function whose calls have to check the attributes of many objects."""
    with library.device(device):
        layers = [Layer(library) for _ in range(MODEL_TENSORS // 2)]
    return library.function(lambda x: functools.reduce(lambda y, layer: layer(y), layers, x))


def measure(library: Any, devices: Any, x: Any, trace: Any, turns: int) -> dict[str, list[float]]:
    """Times the small call, and then tracing and first calls. `trace` traces without running."""
    call = small(library, devices)
    results = {"call": checked(lambda: call(x).numpy(), 4 * SMALL**2, calls=200)}
    large = model(library, devices[0])
    results["model"] = checked(lambda: large(x).numpy(), SMALL, calls=50)
    for nodes in SIZES:
        for _ in range(turns):
            function = chain(library, devices, nodes)
            start = time.perf_counter()
            trace(function)
            middle = time.perf_counter()
            value = function(x).numpy()
            end = time.perf_counter()
            np.testing.assert_array_equal(value, (nodes // 2 + 1) * SMALL + 1)
            results.setdefault(f"trace {nodes}", []).append(middle - start)
            results.setdefault(f"first {nodes}", []).append(end - middle)
    return results


def measure_ours() -> None:
    import tensorwire as tw

    with tw.LocalCluster(workers=2) as cluster:
        x = tw.asarray(SMALL, device=cluster.devices[0])
        # Calling it in another trace traces it, and plans nothing.
        results = measure(
            tw, cluster.devices, x, lambda f: tw.function(lambda y: (f(y), None)[1]).explain(x), 5
        )
        call = small(tw, cluster.devices)
        results["issue"] = [median_time(lambda: call(x), calls=500)]
    report(results)


def measure_tensorflow(mode: str) -> None:
    import tensorflow as tf

    with stock_tensorflow_servers(2) as addresses:
        tf.config.experimental_connect_to_cluster(
            tf.train.ClusterSpec({"worker": addresses}), make_master_device_default=False
        )
        tf.config.experimental.set_synchronous_execution(mode == "sync")
        devices = [f"/job:worker/replica:0/task:{task}/device:CPU:0" for task in (0, 1)]
        with tf.device(devices[0]):
            x = tf.identity(SMALL)
        if mode == "sync":
            report(measure(tf, devices, x, lambda f: f.get_concrete_function(x), 1))
        else:
            call = small(tf, devices)
            report({"call": checked(lambda: call(x).numpy(), 4 * SMALL**2, calls=200)})
    os._exit(0)  # its own exit waits for the servers that are gone


def medians(system: str) -> dict[str, float]:
    results = run_module(sys.executable, "benchmarks.functions", system)
    return {name: statistics.median(times) for name, times in results.items()}


def main() -> None:
    ours, stock = medians("ours"), medians("sync")
    stock["call"] = min(stock["call"], medians("async")["call"])
    ratio = verdict(stock["call"] / ours["call"], CALL_TARGET)
    times = [f"{system['call'] * 1e6:.0f} µs" for system in (ours, stock)]
    rows = [["small call across two workers, with its fetch", *times, ratio]]
    rows.append(["small call, many in flight", f"{ours['issue'] * 1e6:.0f} µs", "", ""])
    times = [f"{system['model'] * 1e6:.0f} µs" for system in (ours, stock)]
    advantage = f"{stock['model'] / ours['model']:.1f}x"
    rows.append([f"call on a model of {MODEL_TENSORS} tensors, with its fetch", *times, advantage])
    for step, title in ("trace", "trace"), ("first", "instantiate and run"):
        for nodes in SIZES:
            mine, theirs = (system[f"{step} {nodes}"] for system in (ours, stock))
            times = [f"{seconds * 1e3:.0f} ms" for seconds in (mine, theirs)]
            rows.append([f"{title} {nodes:,} nodes", *times, f"{theirs / mine:.1f}x"])
    print_table(["", "Tensorwire", "TensorFlow", "Advantage"], rows)
    growth = ours[f"first {SIZES[1]}"] / ours[f"first {SIZES[0]}"]
    judgement = "linear" if growth <= GROWTH_LIMIT else "MISSES linear growth"
    print(f"Instantiating ten times the nodes takes {growth:.1f} times as long ({judgement}).")


if __name__ == "__main__":
    match sys.argv[1:]:
        case []:
            main()
        case ["ours"]:
            measure_ours()
        case [mode]:
            measure_tensorflow(mode)
