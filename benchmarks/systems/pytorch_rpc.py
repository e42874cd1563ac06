"""PyTorch RPC, with its default TensorPipe backend and remote references."""

import os
import subprocess
import sys
from typing import Any

import torch
from torch.distributed import rpc

from ..harness import free_addresses, resident_bytes
from . import CHAIN, SMALL, Results, checked, only_first_result, report, time_bulk


def double(x: Any) -> Any:
    return x.local_value() + x.local_value()


def add(y: Any, x: Any) -> Any:
    return y.local_value() + x.local_value()


def square(y: Any) -> Any:
    return y * y


def double_then_square(x: Any) -> Any:
    return rpc.rpc_sync("worker2", square, (double(x),))


def keep(value: Any) -> Any:
    return rpc.RRef(value)


def pull(x: Any) -> Any:
    return rpc.RRef(x.to_here())


def measure(pid: int) -> Results:
    x = rpc.rpc_sync("worker1", keep, (torch.from_numpy(SMALL),))
    assert (rpc.rpc_sync("worker1", double, (x,)).numpy() == 2 * SMALL).all()
    if only_first_result():
        return {}
    memory = float(resident_bytes(pid))

    def chain() -> Any:
        y = x
        for _ in range(CHAIN):
            y = rpc.remote("worker1", add, (y, x))
        return y.to_here()

    return {
        "memory": [memory],
        "op": checked(lambda: rpc.rpc_sync("worker1", double, (x,)), 2 * SMALL, calls=200),
        "chain": checked(chain, (CHAIN + 1) * SMALL, turns=5),
        "call": checked(
            lambda: rpc.rpc_sync("worker1", double_then_square, (x,)), 4 * SMALL**2, calls=100
        ),
    } | time_bulk(
        lambda array: rpc.rpc_sync("worker1", keep, (torch.from_numpy(array),)),
        lambda x: rpc.rpc_sync("worker2", pull, (x,)),
        lambda x: x.to_here().numpy(),
    )


def join(rank: int, address: str) -> None:
    os.environ.update(GLOO_SOCKET_IFNAME="lo", TP_SOCKET_IFNAME="lo")
    options = rpc.TensorPipeRpcBackendOptions(init_method=f"tcp://{address}")
    rpc.init_rpc(f"worker{rank}", rank=rank, world_size=3, rpc_backend_options=options)


def main() -> None:
    if sys.argv[1:2] == ["worker"]:
        join(int(sys.argv[2]), sys.argv[3])
        sys.stdin.read()
        os._exit(0)
    (address,) = free_addresses(1)
    command = [sys.executable, "-m", "benchmarks.systems.pytorch_rpc", "worker"]
    workers = [subprocess.Popen([*command, rank, address], stdin=subprocess.PIPE) for rank in "12"]
    join(0, address)
    report(measure(workers[0].pid))
    os._exit(0)  # which closes the workers' inputs


if __name__ == "__main__":
    main()
