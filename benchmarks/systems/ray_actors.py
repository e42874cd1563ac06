"""Ray's actors, with arrays in its object store.

On one host that store is shared memory, so across and down copy nothing: they map it, read-only.
"""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from typing import Any

import ray

from ..harness import demand_loopback_only, resident_bytes
from . import CHAIN, SMALL, Results, checked, only_first_result, report, time_bulk


@ray.remote
class Worker:
    def keep(self, x: Any) -> None:
        self.x = x

    def double(self, _: object = None) -> Any:
        return self.x + self.x

    def add(self, y: Any) -> Any:
        return y + self.x

    def square(self, y: Any) -> Any:
        return y * y

    def pid(self) -> int:
        return os.getpid()


@contextlib.contextmanager
def two_workers() -> Iterator[tuple[Any, Any]]:
    """Starts Ray, and gives two actors. The first holds `SMALL`."""
    demand_loopback_only()
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_TMPDIR=folder)
        options = {"include_dashboard": False, "log_to_driver": False}
        with ray.init("local", num_cpus=2, object_store_memory=1 << 30, **options):
            w0, w1 = Worker.remote(), Worker.remote()
            ray.get([w0.keep.remote(SMALL), w1.pid.remote()])
            yield w0, w1


def measure(w0: Any, w1: Any) -> Results:
    assert (ray.get(w0.double.remote()) == 2 * SMALL).all()
    if only_first_result():
        return {}
    memory = float(resident_bytes(ray.get(w0.pid.remote())))

    def chain() -> Any:
        y = SMALL
        for _ in range(CHAIN):
            y = w0.add.remote(y)
        return ray.get(y)

    def hand(worker: Any, stored: Any) -> Any:
        ray.get(worker.keep.remote(stored))
        return stored

    return {
        "memory": [memory],
        "op": checked(lambda: ray.get(w0.double.remote()), 2 * SMALL, calls=100),
        "chain": checked(chain, (CHAIN + 1) * SMALL, turns=3, warm=0),
        "call": checked(
            lambda: ray.get(w1.square.remote(w0.double.remote())), 4 * SMALL**2, calls=50
        ),
    } | time_bulk(lambda array: hand(w0, ray.put(array)), lambda x: hand(w1, x), ray.get)


def main() -> None:
    with two_workers() as workers:
        report(measure(*workers))


if __name__ == "__main__":
    main()
