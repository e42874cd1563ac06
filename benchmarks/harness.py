"""Timing, tables and peers' processes. It imports neither Tensorwire nor any peer."""

import contextlib
import json
import os
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent
LOOPBACK_ONLY = ROOT / "tools" / "loopback-only"
QUIET_TENSORFLOW = {"TF_CPP_MIN_LOG_LEVEL": "3", "CUDA_VISIBLE_DEVICES": ""}

_STOCK_SERVER = """
import json, os, sys
import tensorflow as tf
cluster = tf.train.ClusterSpec({"worker": json.loads(sys.argv[1])})
server = tf.distribute.Server(cluster, job_name="worker", task_index=int(sys.argv[2]))
print("serving", flush=True)
sys.stdin.read()
os._exit(0)
"""


def samples(
    run: Callable[[], object], *, turns: int = 9, calls: int = 1, warm: int = 1
) -> list[float]:
    """Returns the seconds per call in each turn, after `warm` turns that do not count."""
    times = []
    for _ in range(warm + turns):
        start = time.perf_counter()
        for _ in range(calls):
            run()
        times.append((time.perf_counter() - start) / calls)
    return times[warm:]


def median_time(
    run: Callable[[], object], *, turns: int = 9, calls: int = 1, warm: int = 1
) -> float:
    """Returns the median of `samples`."""
    return statistics.median(samples(run, turns=turns, calls=calls, warm=warm))


def cpu_time(run: Callable[[], object], turns: int = 5) -> float:
    """Returns the median CPU time of this process, on all its threads, for a call of `run`."""
    run()
    times = []
    for _ in range(turns):
        start = time.process_time()
        run()
        times.append(time.process_time() - start)
    return statistics.median(times)


def spread(values: Sequence[float]) -> float:
    """Returns half the distance between the quartiles, as a fraction of the median."""
    if len(values) == 1:
        return 0.0
    low, middle, high = statistics.quantiles(values, n=4, method="inclusive")
    return (high - low) / 2 / middle


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Prints a Markdown table with aligned columns."""
    cells = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    for row in cells:
        padded = (cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        print("| " + " | ".join(padded) + " |")
    print(flush=True)


def verdict(ratio: float, target: float) -> str:
    """Describes a ratio of which more is better."""
    return f"{ratio:.2f}x ({'meets' if ratio >= target else 'MISSES'} {target:g}x)"


def free_addresses(count: int) -> list[str]:
    """Returns loopback addresses that were free a moment ago."""
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [f"127.0.0.1:{listener.getsockname()[1]}" for listener in sockets]


def resident_bytes(pid: int) -> int:
    """Returns a process's resident memory."""
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


@contextlib.contextmanager
def stock_tensorflow_servers(count: int, pids: list[int] | None = None) -> Iterator[list[str]]:
    """Runs `tf.distribute.Server` processes as job `worker`, and gives their addresses.

    Their process ids are added to `pids`.
    """
    addresses = free_addresses(count)
    with contextlib.ExitStack() as stack:
        servers = []
        for task in range(count):
            server = subprocess.Popen(
                [sys.executable, "-c", _STOCK_SERVER, json.dumps(addresses), str(task)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=os.environ | QUIET_TENSORFLOW,
            )
            servers.append(stack.enter_context(server))
            stack.callback(server.kill)
        for server in servers:
            if server.stdout is None or not server.stdout.readline():
                raise RuntimeError("a TensorFlow server did not start")
        if pids is not None:
            pids.extend(server.pid for server in servers)
        yield addresses


def peers_python() -> str:
    """Returns the interpreter of the environment that has PyTorch, Dask, Ray and Monarch."""
    python = os.environ.get("PEERS_PYTHON") or str(ROOT / ".venv-peers" / "bin" / "python")
    if not Path(python).exists():
        raise SystemExit(f"{python} is missing: `make bench` installs it, or set PEERS_PYTHON")
    return python


def demand_loopback_only() -> None:
    """Ends a peer that probes outside addresses, unless it can reach none."""
    import psutil

    if [name for name, state in psutil.net_if_stats().items() if state.isup] != ["lo"]:
        raise SystemExit(f"run this peer under {LOOPBACK_ONLY}")


def run_module(python: str, module: str, *args: str, offline: bool = False) -> Any:
    """Runs a module in a fresh process, and returns the JSON on the last line that it prints.

    `offline` puts it in a network namespace that has loopback only.
    """
    done = subprocess.run(
        [*([LOOPBACK_ONLY] if offline else []), python, "-m", module, *args],
        cwd=ROOT,
        env=os.environ | QUIET_TENSORFLOW,
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        raise RuntimeError(f"{module} failed:\n{done.stderr[-4000:]}")
    return json.loads(done.stdout.splitlines()[-1])
