"""Dask distributed, through futures that are pinned to workers. With `tls`, bulk transfers only."""

import operator
import os
import sys
from typing import Any

from distributed import Client, LocalCluster, wait

from ..harness import resident_bytes
from . import CHAIN, SMALL, Results, checked, only_first_result, report, time_bulk


def measure(client: Any, only_bulk: bool) -> Results:
    w0, w1 = sorted(client.nthreads())

    def submit(worker: str, function: Any, *args: Any) -> Any:
        return client.submit(function, *args, workers=[worker], pure=False)

    def upload(array: Any) -> Any:
        return client.scatter(array, workers=[w0], direct=True, hash=False)

    def across(x: Any) -> Any:
        moved = submit(w1, operator.getitem, x, ...)
        wait(moved)
        return moved

    def bulk() -> Results:
        return time_bulk(upload, across, lambda x: client.gather(x, direct=True))

    if only_bulk:
        assert w0.startswith("tls://")
        return bulk()
    x = upload(SMALL)
    assert (submit(w0, operator.add, x, x).result() == 2 * SMALL).all()
    if only_first_result():
        return {}
    memory = float(resident_bytes(client.run(os.getpid)[w0]))

    def chain() -> Any:
        y = x
        for _ in range(CHAIN):
            y = submit(w0, operator.add, y, x)
        return y.result()

    def call() -> Any:
        y = submit(w0, operator.add, x, x)
        return submit(w1, operator.mul, y, y).result()

    return {
        "memory": [memory],
        "op": checked(lambda: submit(w0, operator.add, x, x).result(), 2 * SMALL, calls=20),
        "chain": checked(chain, (CHAIN + 1) * SMALL, turns=3, warm=0),
        "call": checked(call, 4 * SMALL**2, calls=10),
    } | bulk()


def main() -> None:
    tls = sys.argv[1:2] == ["tls"]
    options = {"host": "127.0.0.1", "dashboard_address": None, "security": tls or None}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        report(measure(client, only_bulk=tls))


if __name__ == "__main__":
    main()
