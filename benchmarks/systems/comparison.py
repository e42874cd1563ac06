"""Running the systems, and showing their results."""

import functools
import statistics
import time
from collections.abc import Mapping

from ..harness import print_table, run_module, spread
from . import BULK_BYTES, CHAIN, Results

TITLES = {
    "op": "Op and fetch",
    "chain": "Chain",
    "call": "Call and fetch",
    "up": "64 MiB up",
    "across": "64 MiB across",
    "down": "64 MiB down",
    "start": "First result",
    "memory": "Idle worker",
}
# These run in a network namespace that has loopback only, since they may probe outside addresses.
OFFLINE = {"ray_actors", "ray_compiled", "monarch_actors", "monarch_tensors"}


def measure(python: str, module: str, *args: str, starts: int = 0) -> Results:
    """Runs a system's workloads, and times `starts` fresh interpreters up to their first result."""
    run = functools.partial(
        run_module, python, f"benchmarks.systems.{module}", *args, offline=module in OFFLINE
    )
    results: Results = run()
    for _ in range(starts):
        began = time.monotonic()
        (finished,) = run("first")["finished"]
        results.setdefault("start", []).append(finished - began)
    return results


def figure(workload: str, cost: float) -> str:
    """Writes a time or a size in the workload's usual unit."""
    if workload == "chain":
        return f"{CHAIN / cost:,.0f} ops/s"
    if workload in ("up", "across", "down"):
        return f"{BULK_BYTES / cost / 1e9:.2f} GB/s"
    if workload == "memory":
        return f"{cost / 2**20:.0f} MiB"
    return f"{cost:.2f} s" if workload == "start" else f"{cost * 1e6:,.0f} µs"


def print_results(systems: Mapping[str, Results]) -> None:
    """Prints each median, with half the distance between the quartiles."""

    def cell(workload: str, values: list[float] | None) -> str:
        if not values:
            return ""
        median = figure(workload, statistics.median(values))
        return f"{median} ±{spread(values):.0%}" if len(values) > 1 else median

    shown = [key for key in TITLES if any(key in results for results in systems.values())]
    print_table(
        ["", *(TITLES[key] for key in shown)],
        [[name, *(cell(key, found.get(key)) for key in shown)] for name, found in systems.items()],
    )


def advantage(ours: Results, peers: Mapping[str, Results], workload: str) -> tuple[str, float]:
    """Returns the best peer at a workload, and how many times our cost its cost is."""
    costs = {
        name: statistics.median(results[workload])
        for name, results in peers.items()
        if workload in results
    }
    best = min(costs, key=costs.__getitem__)
    return best, costs[best] / statistics.median(ours[workload])
