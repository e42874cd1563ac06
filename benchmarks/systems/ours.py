"""Tensorwire: `shared` memory, plain `tcp`, or `tls`."""

import sys
from typing import Any

import tensorwire as tw

from ..harness import resident_bytes
from . import CHAIN, SMALL, Results, checked, only_first_result, report, time_bulk


def measure(cluster: tw.LocalCluster) -> Results:
    w0, w1 = cluster.devices
    x = tw.asarray(SMALL, device=w0)
    assert ((x + x).numpy() == 2 * SMALL).all()
    if only_first_result():
        return {}
    memory = float(resident_bytes(cluster.workers[0].pid))

    def chain() -> Any:
        y = x
        for _ in range(CHAIN):
            y = y + x
        return y.numpy()

    @tw.function
    def call(x: tw.Tensor) -> tw.Tensor:
        with tw.device(w0):
            y = x + x
        with tw.device(w1):
            return y * y

    return {
        "memory": [memory],
        "op": checked(lambda: (x + x).numpy(), 2 * SMALL, turns=15, calls=200),
        "chain": checked(chain, (CHAIN + 1) * SMALL, turns=31),
        "call": checked(lambda: call(x).numpy(), 4 * SMALL**2, turns=15, calls=200),
    } | time_bulk(
        lambda array: tw.asarray(array, device=w0).wait(),
        lambda x: x.to_device(w1).wait(),
        lambda x: x.numpy(),
    )


def main() -> None:
    mode, credentials = sys.argv[1], sys.argv[2] if sys.argv[1] == "tls" else None
    with tw.LocalCluster(shared_memory=mode == "shared", credentials=credentials) as cluster:
        report(measure(cluster))


if __name__ == "__main__":
    main()
