"""Ray's compiled graphs. The chain is one graph, and compiling is not timed.

An actor runs one graph at a time, so a tensor cannot make its trip in separate legs.
"""

from collections.abc import Callable
from typing import Any

import ray
from ray.dag import InputNode

from . import CHAIN, SMALL, Results, checked, report
from .ray_actors import two_workers


def time_graph(build: Callable[[Any], Any], expected: Any, **counts: int) -> list[float]:
    with InputNode() as trigger:
        graph = build(trigger).experimental_compile()
    try:
        # A result lies in the channel, which the next one cannot use until it is dropped.
        return checked(lambda: ray.get(graph.execute(0), timeout=120).copy(), expected, **counts)
    finally:
        graph.teardown()


def measure(w0: Any, w1: Any) -> Results:
    def chain(trigger: Any) -> Any:
        y = w0.double.bind(trigger)
        for _ in range(CHAIN - 1):
            y = w0.add.bind(y)
        return y

    return {
        "op": time_graph(w0.double.bind, 2 * SMALL, calls=200),
        "call": time_graph(lambda x: w1.square.bind(w0.double.bind(x)), 4 * SMALL**2, calls=200),
        "chain": time_graph(chain, (CHAIN + 1) * SMALL),
    }


def main() -> None:
    with two_workers() as workers:
        report(measure(*workers))


if __name__ == "__main__":
    main()
