"""NPBench's NumPy kernels on one worker, beside NumPy, from your checkout of NPBench.

Each kernel runs as it is written, and then with `tensorwire.numpy` as its `np`. Its arrays are on
the worker before the clock starts, and the clock stops when `tw.sync()` returns. The results, and
the arrays that it wrote to, must be NumPy's by NPBench's tolerances.

A kernel has a *loop over elements* if the variable of one of its `for` loops occurs in an index,
or if such a loop runs over an array. That is read from its source.
"""

from __future__ import annotations

import argparse
import ast
import contextlib
import json
import runpy
import signal
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil

import tensorwire as tw
import tensorwire.numpy
from benchmarks.harness import print_table, verdict

MOST_TIME_AT_S, LEAST_SPEED_AT_L = 3.0, 1.5
#: A first turn shorter than LONG_TURN seconds only warms up. On a virtual machine, its new memory
#: alone can take seconds.
MOST_TURNS, LONG_TURN = 10, 8.0
#: OpenBLAS's threads spin for up to this long after a call, on the cores that the other side needs.
SETTLING_SECONDS = 0.3


class Kernel:
    """One of NPBench's benchmarks."""

    def __init__(self, checkout: Path, name: str) -> None:
        self.name = name
        self.info = json.loads((checkout / "bench_info" / f"{name}.json").read_text())["benchmark"]
        folder = checkout / "npbench" / "benchmarks" / self.info["relative_path"]
        self._setup = folder / f"{self.info['module_name']}.py"
        self._path = folder / f"{self.info['module_name']}_numpy.py"

    def loops_over_elements(self) -> bool:
        """Applies the rule at the top of this file."""
        for loop in ast.walk(ast.parse(self._path.read_text())):
            if isinstance(loop, ast.For):
                indices = [n.slice for n in ast.walk(loop) if isinstance(n, ast.Subscript)]
                indexes = any(_names(index) & _names(loop.target) for index in indices)
                if indexes or not ast.unparse(loop.iter).startswith("range("):
                    return True
        return False

    def function(self, module: str) -> Callable[..., Any]:
        """Returns the kernel, with that module as its `np`."""
        source = self._path.read_text().replace("import numpy as np", f"import {module} as np")
        names: dict[str, Any] = {}
        exec(compile(source, self._path, "exec"), names)
        return names[self.info["func_name"]]

    def arguments(self, preset: str) -> dict[str, Any]:
        """Returns what it is called with, in order."""
        values, setup = dict(self.info["parameters"][preset]), self.info.get("init")
        if setup:
            initialize = runpy.run_path(str(self._setup))[setup["func_name"]]
            made = initialize(*[values[name] for name in setup["input_args"]])
            names = setup["output_args"]
            values |= zip(names, made if len(names) > 1 else [made], strict=True)
        return {name: values[name] for name in self.info["input_args"]}

    def agrees(self, want: Any, got: Any) -> bool:
        """Whether a result is within NPBench's tolerances, for each element or by its norm."""
        rtol, atol = self.info.get("rtol", 1e-5), self.info.get("atol", 1e-8)
        if np.shape(want) != np.shape(got):
            return False
        if np.array_equal(want, got) or np.allclose(want, got, rtol, atol):
            return True
        error = np.linalg.norm(want - got) / np.linalg.norm(want)
        return bool(error < self.info.get("norm_error", 1e-5))


def _names(tree: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}


class Row(NamedTuple):
    """A kernel's seconds on each side. If it met the cap, ours are that, and it is not checked."""

    name: str
    loops: bool
    ours: float
    numpys: float
    outcome: str


class CapError(Exception):
    """A turn has taken too long."""


@contextlib.contextmanager
def capped(seconds: float) -> Iterator[None]:
    """Raises `CapError` in the block after so long, unless that is 0."""

    def interrupt(*_: object) -> None:
        raise CapError

    signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def settle() -> None:
    """Waits until this process and its worker are idle, or for as long as OpenBLAS may spin."""
    processes = [psutil.Process(), *psutil.Process().children()]
    end, before = time.perf_counter() + SETTLING_SECONDS, None
    while time.perf_counter() < end:
        used = sum(sum(process.cpu_times()[:2]) for process in processes)
        if used == before:
            return
        before = used
        time.sleep(0.02)


def timed(prepare: Callable[[], Callable[[], Any]], seconds: float) -> tuple[float, list[Any]]:
    """Returns the median of the turns that fit in so long, and the last one's results."""
    times: list[float] = []
    settle()
    while len(times) <= MOST_TURNS and sum(times) < (seconds if len(times) > 1 else LONG_TURN):
        result, run = None, prepare()
        start = time.perf_counter()
        result = run()
        times.append(time.perf_counter() - start)
    results = list(result) if isinstance(result, tuple) else [] if result is None else [result]
    return statistics.median(times[1:] or times), results


def race(kernel: Kernel, worker: tw.Device, options: argparse.Namespace) -> Row:
    """Runs a kernel on the worker and then in NumPy, and compares the results."""
    given = kernel.arguments(options.preset)
    ours, numpys = kernel.function(tensorwire.numpy.__name__), kernel.function("numpy")
    tensors, arrays = dict(given), dict(given)
    written = set(kernel.info["output_args"])

    def on_worker() -> Callable[[], Any]:
        for name in kernel.info["array_args"]:
            if tensors[name] is given[name] or name in written:
                tensors[name] = tw.asarray(given[name], device=worker)
        tw.sync()
        return run_on_worker

    def run_on_worker() -> Any:
        try:
            with capped(options.cap), tw.device(worker), tw.no_downloads():
                result = ours(*tensors.values())
                tw.sync()
            return result
        finally:
            written.update(name for name in kernel.info["array_args"] if tensors[name]._version)

    def in_numpy() -> Callable[[], Any]:
        arrays.update({name: given[name].copy(order="K") for name in written})
        return lambda: numpys(*arrays.values())

    try:
        our_time, got = timed(on_worker, options.seconds)
        got = [np.array(x) for x in (*got, *(tensors[name] for name in sorted(written)))]
    except CapError:
        our_time, got = options.cap, None
        written.update(kernel.info["array_args"])
    tensors.clear()
    tw.sync()
    numpys_time, want = timed(in_numpy, options.seconds)
    want += [arrays[name] for name in sorted(written)]
    if got is None:
        outcome = "capped"
    else:
        outcome = "ok" if len(want) == len(got) and all(map(kernel.agrees, want, got)) else "WRONG"
    return Row(kernel.name, kernel.loops_over_elements(), our_time, numpys_time, outcome)


def report(rows: list[Row], preset: str) -> None:
    """Prints the kernels from the fastest to the slowest, and the two summaries."""
    rows.sort(key=lambda row: row.ours / row.numpys)
    cells = [
        (
            *(row.name, "yes" if row.loops else "no"),
            *(f"{row.ours * 1e3:.2f}", f"{row.numpys * 1e3:.2f}", f"{row.ours / row.numpys:.2f}"),
            row.outcome,
        )
        for row in rows
    ]
    header = "loop over elements", "worker ms", "NumPy ms", "time over NumPy's", "result"
    print_table([f"Size {preset}", *header], cells)
    # A capped kernel could have taken any time.
    ratios = [np.inf if row.outcome == "capped" else row.ours / row.numpys for row in rows]
    median = statistics.median(ratios)
    met = f" ({'meets' if median < MOST_TIME_AT_S else 'MISSES'} {MOST_TIME_AT_S:g}x)"
    print(f"Our time over NumPy's, median of {len(rows)}: {median:.2f}x{met * (preset == 'S')}")
    if whole := [ratio for ratio, row in zip(ratios, rows, strict=True) if not row.loops]:
        speed = 1 / statistics.geometric_mean(whole)
        figure = verdict(speed, LEAST_SPEED_AT_L) if preset == "L" else f"{speed:.2f}x"
        print(f"Our speed, geometric mean of the {len(whole)} with no loop over elements: {figure}")


def main() -> int:
    """Runs the chosen kernels, and fails if one gives a wrong result."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("kernels", nargs="*", help="all at size S; else those with no such loop")
    parser.add_argument("--preset", default="S", choices=["S", "M", "L"])
    parser.add_argument("--seconds", type=float, default=0.5, help="to repeat each side for")
    parser.add_argument(
        "--cap", type=float, default=0, help="seconds that end a turn on the worker"
    )
    options = parser.parse_intermixed_args()
    every = sorted(path.stem for path in (options.checkout / "bench_info").glob("*.json"))
    if unknown := set(options.kernels) - set(every) or not every:
        parser.error(f"{options.checkout} has no kernels {unknown if every else 'of NPBench'}")
    kernels = [Kernel(options.checkout, name) for name in options.kernels or every]
    if not options.kernels and options.preset != "S":
        kernels = [kernel for kernel in kernels if not kernel.loops_over_elements()]
    with tw.LocalCluster(1) as cluster, np.errstate(all="ignore"):
        rows = [race(kernel, cluster.devices[0], options) for kernel in kernels]
    report(rows, options.preset)
    return any(row.outcome == "WRONG" for row in rows)


if __name__ == "__main__":
    sys.exit(main())
