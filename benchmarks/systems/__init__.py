"""The same workloads on each system: a client and two workers on loopback.

A module prints, as JSON, each workload's samples in seconds (`memory` is in bytes). With the
argument `first` it only starts its workers and gets one result, so that its parent can time that.
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ..harness import samples

CHAIN = 1000
BULK_BYTES = 64 << 20
SMALL = np.arange(4, dtype=np.float32)

Results = dict[str, list[float]]


def bulk_array() -> Any:
    """Returns 64 MiB that does not compress."""
    return np.random.default_rng(0).random(BULK_BYTES // 4, dtype=np.float32)


def checked(run: Callable[[], Any], expected: Any, **counts: int) -> list[float]:
    """Times `run`, whose result must equal `expected` before and after."""
    np.testing.assert_array_equal(np.asarray(run()), expected)
    times = samples(run, **counts)
    np.testing.assert_array_equal(np.asarray(run()), expected)
    return times


def time_bulk(
    up: Callable[[Any], Any], across: Callable[[Any], Any], down: Callable[[Any], Any]
) -> Results:
    """Times the legs of a tensor's trip through both workers. Each returns when it is complete."""
    array = bulk_array()
    results: Results = {"up": [], "across": [], "down": []}
    for turn in range(13):
        array[0] = turn  # so that nothing can be answered from a cache
        value = array
        for leg, move in (("up", up), ("across", across), ("down", down)):
            start = time.perf_counter()
            moved = move(value)
            results[leg].append(time.perf_counter() - start)
            value = moved
        assert np.array_equal(value, array)
        del value, moved
    return {leg: times[2:] for leg, times in results.items()}


def only_first_result() -> bool:
    """Returns whether the parent is timing the start."""
    return sys.argv[-1] == "first"


def report(results: Results) -> None:
    """Hands the results to the parent, with the time on the clock that all processes share."""
    print(json.dumps(results | {"finished": [time.monotonic()]}), flush=True)
