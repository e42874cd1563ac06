"""A model of one client with 1,000 workers, fitted to its costs with fewer, over TCP with TLS.

The workers here share the client's cores, so the times are the client's CPU time, on all its
threads. The model takes that to be spent on one core, and leaves out the network and the workers.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import tensorwire as tw
from tensorwire._cli import binary_path

from .harness import cpu_time, print_table, resident_bytes, run_module

GOAL = 1000
FARTHEST = 100_000
IDLE_SECONDS = 4
WORK = {"op": "An op on a mesh", "sum": "A sum and its fetch", "call": "A call on a mesh"}
TITLES = WORK | {
    "idle": "Heartbeats",
    "memory": "Memory",
    "files": "Open files",
    "start": "Connecting",
}
# How long each worker takes over its share of one piece of work.
SHARES = (1e-4, 1e-3, 1e-2, 1e-1, 1.0)


def client_costs(credentials: str, addresses: Sequence[str]) -> dict[str, float]:
    """Runs in a fresh process."""
    workers, start = len(addresses), time.process_time()
    with tw.connect(addresses, credentials=credentials, shared_memory=False, timeout=60) as cluster:
        costs = {"start": time.process_time() - start}
        mesh = tw.Mesh(cluster.devices, min_split_bytes=0)
        x = tw.ones(4 * workers, device=mesh).wait()
        assert len(x.shards) == workers and x.sharding == ("workers",)
        step = tw.function(lambda y: tw.maximum(y * y, x))

        def repeat(work: Callable[[Any], Any], count: int) -> float:
            def run() -> None:
                y = x
                for _ in range(count):
                    y = work(y)
                y.wait()

            return cpu_time(run) / count

        def total(y: Any) -> Any:
            assert tw.sum(y).item() == 4 * workers
            return y

        costs |= {"op": repeat(lambda y: y * x, 200), "call": repeat(step, 40)}
        costs["sum"] = repeat(total, 5)
        assert (step(x * x).numpy() == 1).all()
        cluster.stats()
        start = time.process_time()
        time.sleep(IDLE_SECONDS)
        costs["idle"] = (time.process_time() - start) / IDLE_SECONDS
        costs["memory"] = resident_bytes(os.getpid())
        costs["files"] = len(os.listdir("/proc/self/fd"))
    return costs


class Fit:
    """A cost that follows the measurements, and goes on at the slope of the largest three.

    No one curve fits all sizes: the cost of a worker rises among small clusters, then levels off.
    """

    def __init__(self, sizes: Sequence[int], costs: Sequence[float]) -> None:
        self._sizes, self._costs = sizes, np.maximum.accumulate(costs)
        self.slope = max(float(np.polyfit(sizes[-3:], self._costs[-3:], 1)[0]), 0)
        #: Well over 1, it means that the slope is still rising, and that the model is too hopeful.
        self.exponent = float(np.log(costs[-1] / costs[-2]) / np.log(sizes[-1] / sizes[-2]))

    def at(self, workers: Any) -> Any:
        beyond = np.maximum(workers - self._sizes[-1], 0)
        return np.interp(workers, self._sizes, self._costs) + self.slope * beyond

    def most_within(self, budget: float) -> str:
        count = int(np.count_nonzero(self.at(np.arange(1, FARTHEST + 1)) <= budget))
        if not count:
            return f"under {self._sizes[0]}"
        return f"over {FARTHEST:,}" if count == FARTHEST else f"{count:,}"


def figure(key: str, cost: float) -> str:
    if key == "memory":
        return f"{cost / 2**20:,.2f} MiB"
    if key == "files":
        return f"{cost:,.0f}"
    return f"{cost:.3%} of a core" if key == "idle" else f"{cost * 1e3:,.4g} ms"


def measure(sizes: Sequence[int]) -> dict[str, list[float]]:
    with tempfile.TemporaryDirectory() as keys:
        subprocess.run([binary_path(), "credentials", keys], check=True, capture_output=True)
        options: dict[str, Any] = {"credentials": keys, "timeout": 120, "failure_timeout": 600}
        with tw.LocalCluster(sizes[-1], shared_memory=False, **options) as cluster:
            runs = [
                run_module(
                    sys.executable, "benchmarks.scale", "--client", keys, *cluster.addresses[:size]
                )
                for size in sizes
            ]
    return {key: [run[key] for run in runs] for key in TITLES}


def print_model(sizes: Sequence[int], costs: dict[str, list[float]]) -> None:
    print_table(
        ["Measured, with workers", *map(str, sizes)],
        [[TITLES[key], *(figure(key, cost) for cost in costs[key])] for key in TITLES],
    )
    fits = {key: Fit(sizes, costs[key]) for key in TITLES}
    rows = []
    for key, model in fits.items():
        foretold = Fit(sizes[:-1], costs[key][:-1]).at(sizes[-1]) / costs[key][-1]
        terms = [figure(key, model.slope), figure(key, model.at(GOAL)), f"{model.exponent:.2f}"]
        rows.append([TITLES[key], *terms, f"{foretold - 1:+.0%}"])
    check = f"Error at {sizes[-1]}, fitted without it"
    print_table(["Model", "Each further worker", f"At {GOAL:,}", "Last exponent", check], rows)

    print_table(
        ["Workers that a client keeps busy, if each takes", *(f"{x * 1e3:g} ms" for x in SHARES)],
        [[WORK[key], *(fits[key].most_within(share) for share in SHARES)] for key in WORK],
    )
    files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    budgets = {
        "idle": (0.1, "Heartbeats take a tenth of a core"),
        "memory": (4 << 30, "The client holds 4 GiB"),
        "files": (files, f"Open files reach this shell's limit of {files:,}"),
        "start": (10, "Connecting takes the default timeout of 10 s"),
    }
    print_table(
        ["Other limits", "Workers"],
        [[title, fits[key].most_within(budget)] for key, (budget, title) in budgets.items()],
    )
    for key, title in WORK.items():
        cost = figure(key, fits[key].at(GOAL))
        print(f"{title}: one client is enough for {GOAL:,} workers if each takes over {cost}.")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[4, 8, 16, 32, 64, 128, 256])
    parser.add_argument("--client", nargs="+", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.client:
        print(json.dumps(client_costs(options.client[0], options.client[1:])))
    elif len(sizes := sorted(set(options.sizes))) < 4 or sizes[0] < 2:
        parser.error("a fit and its check need four sizes, of two workers or more")
    else:
        print_model(sizes, measure(sizes))


if __name__ == "__main__":
    main()
