"""Monarch's distributed tensors, on a CPU.

Without CUDA it sets up no channel between workers, and `to_mesh` ends the sender. So only the
workloads of one worker run.
"""

import os
from typing import Any

import monarch
import torch
from monarch.actor import this_host

from ..harness import demand_loopback_only
from . import CHAIN, SMALL, Results, checked, report


def measure(w0: Any) -> Results:
    def fetch(x: Any) -> Any:
        y = monarch.inspect(x)
        with monarch.no_mesh.activate():
            return y.numpy()

    def op() -> Any:
        with w0.activate():
            return fetch(x + x)

    with w0.activate():
        x = torch.arange(len(SMALL), dtype=torch.float32)

    def chain() -> Any:
        with w0.activate():
            y = x
            for _ in range(CHAIN):
                y = y + x
            return fetch(y)

    return {
        "op": checked(op, 2 * SMALL, calls=25),
        "chain": checked(chain, (CHAIN + 1) * SMALL, turns=3, warm=0),
    }


def main() -> None:
    demand_loopback_only()
    # Under any other name for the axis, a worker divides by the host's number of GPUs.
    processes = this_host().spawn_procs({"gpus": 1})
    with processes.activate():
        mesh = monarch.get_active_mesh()
    report(measure(mesh.slice(gpus=0)))
    os._exit(0)  # its processes end with the namespace


if __name__ == "__main__":
    main()
