"""Kernels on the local device, beside NumPy: `python -m benchmarks.kernels [FILTER...]`.

A filter keeps the rows whose label contains it, as in `exp float32 1Mi`; all filters must match.
One filter may give several choices between semicolons, as in `exp; log`.
NumPy runs on one thread, except in `matmul`, where both sides use every core.
Each figure is the best of several turns, in which the two sides alternate.
The last tables, whose labels begin with `one core`, have every elementwise op and reduction.
"""

from __future__ import annotations

import math
import statistics
import subprocess
import sys
import time
import timeit
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

import tensorwire as tw
from benchmarks.harness import ROOT, print_table, samples

SIDES = {"16Ki": 128, "1Mi": 1024, "16Mi": 4096}
SECONDS_PER_TURN = 0.02
TURNS = 9
# Each side has its own OpenBLAS, whose threads spin for this long after a call and slow the other.
BLAS_SPIN = 0.15

Workload = Callable[[Any, "Inputs"], Any]

WORKLOADS: dict[str, Workload] = {
    "add": lambda xp, v: v.a + v.b,
    "multiply": lambda xp, v: v.a * v.b,
    "divide": lambda xp, v: v.a / v.positive,
    "multiply by scalar": lambda xp, v: v.a * 2.5,
    "add row": lambda xp, v: v.a + v.row,
    "add column": lambda xp, v: v.a + v.column,
    "less": lambda xp, v: v.a < v.b,
    "where": lambda xp, v: xp.where(v.mask, v.a, v.b),
    "cast to other float": lambda xp, v: v.a.astype("f4" if v.dtype == "float64" else "f8"),
    "cast to int32": lambda xp, v: v.a.astype("i4"),
    "exp": lambda xp, v: xp.exp(v.a),
    "log": lambda xp, v: xp.log(v.positive),
    "tanh": lambda xp, v: xp.tanh(v.a),
    "sqrt": lambda xp, v: xp.sqrt(v.positive),
    "sum": lambda xp, v: xp.sum(v.positive),
    "sum axis 0": lambda xp, v: xp.sum(v.positive, axis=0),
    "sum axis 1": lambda xp, v: xp.sum(v.positive, axis=1),
    "max axis 0": lambda xp, v: xp.max(v.a, axis=0),
    "max axis 1": lambda xp, v: xp.max(v.a, axis=1),
    "argmax": lambda xp, v: xp.argmax(v.a),
    "argmax axis 1": lambda xp, v: xp.argmax(v.a, axis=1),
    "transpose": lambda xp, v: np.ascontiguousarray(v.a.T) if xp is np else v.a.T,
    "take rows": lambda xp, v: xp.take(v.a, v.rows, axis=0),
    "take elements": lambda xp, v: xp.take(v.flat, v.elements),
    "sort": lambda xp, v: xp.sort(v.flat),
    "matmul": lambda xp, v: v.positive @ v.positive,
}

# These have no target, and run at one size. Where NumPy gives a view, it is made contiguous.
LAYOUTS: dict[str, Workload] = {
    "a[::2, ::2]": lambda xp, v: v.a[::2, ::2],
    "a[:, ::-1]": lambda xp, v: v.a[:, ::-1],
    "a[:, rows]": lambda xp, v: v.a[:, v.rows],
    "a[rows[:, None], rows]": lambda xp, v: v.a[v.rows[:, None], v.rows],
    "a[mask]": lambda xp, v: v.a[v.mask],
    "channels first": lambda xp, v: xp.permute_dims(v.a.reshape(16, -1, 4), (0, 2, 1)),
    "concat columns": lambda xp, v: xp.concat([v.a, v.b], axis=1),
    "stack last": lambda xp, v: xp.stack([v.a, v.b], axis=-1),
    "repeat": lambda xp, v: xp.repeat(v.a, 2, axis=1),
    "roll": lambda xp, v: xp.roll(v.a, 5, axis=1),
    "sort rows": lambda xp, v: xp.sort(v.a),
}

# Statements on 8 x 8 operands. Those that assign change `z`.
SMALL_OPS = [
    *("x + y", "xp.add(x, y)", "x * 2.5", "x < 3", "x**2", "-x", "xp.exp(x)", "mask & mask"),
    *("x + double", "rows * 2.5", "xp.where(mask, x, y)", "z += y", "x.astype('f8')", "x.sum()"),
    *("x @ y", "xp.concat([x, y])", "xp.reshape(x, (4, 16))", "x[rows]", "xp.argmax(x)"),
    *("xp.max(x, axis=0)", "xp.take(x, rows, axis=0)", "xp.sort(x)", "xp.tanh(x)"),
]
# These make a tensor, or take several of our ops where NumPy has one.
SMALL_COMPOSITES = [
    *("x + array", "x[mask]", "xp.zeros((8, 8))", "xp.arange(8)", "xp.eye(8)", "x.argmax()"),
    *("xp.repeat(x, 2)", "xp.vecdot(x, y)", "x.T.copy()"),
]
# For these NumPy runs no kernel: it makes a view, or moves an element or a row.
SMALL_ACCESSES = [
    "x[3]",
    "x[3, 4]",
    "x[1:, ::2]",
    "x.reshape(4, 16)",
    "x.T",
    "x.mT",
    "z[3] = 1",
    "z[3, 4] = 1",
]

#: By a row's label: our seconds and NumPy's.
Times = dict[str, tuple[float, float]]


class Inputs:
    """Square operands and their companions, as NumPy arrays or as tensors that own their memory."""

    def __init__(self, side: int, dtype: str) -> None:
        rng = np.random.default_rng(0)
        self.dtype = dtype
        self.a, self.b = (rng.random((side, side), dtype) * 8 - 4 for _ in range(2))
        self.positive = abs(self.b) + 0.125
        self.mask = self.a < self.b
        self.row, self.column = self.b[0].copy(), self.b[:, :1].copy()
        self.flat = self.a.reshape(-1)
        self.rows, self.elements = (
            rng.permutation(side),
            rng.integers(side * side, size=side * side),
        )

    @cached_property
    def tensors(self) -> Inputs:
        """The same inputs on the local device."""
        twin = object.__new__(Inputs)
        for name, value in vars(self).items():
            setattr(twin, name, value if name == "dtype" else tw.asarray(value, copy=True).wait())
        return twin


def race(ours: Callable[[], Any], theirs: Callable[[], Any], pause: float) -> tuple[float, float]:
    """Checks that both give the same, then returns each one's best seconds over alternate turns."""
    best, results = [], []
    for function in (ours, theirs):
        time.sleep(pause)
        start = time.perf_counter()
        results.append(function())
        best.append(time.perf_counter() - start)
    got, want = results[0].numpy(), np.asarray(results[1])
    same = got.dtype == want.dtype and got.shape == want.shape
    tolerance = {"float32": 1e-4, "float64": 1e-11}.get(want.dtype.name, 0)
    if not (same and (np.array_equal(got, want) or np.allclose(got, want, tolerance, 0))):
        raise AssertionError("the result differs from NumPy's")
    del got, want, results
    for _ in range(TURNS if sum(best) < 1 else 3):
        for i, function in enumerate((ours, theirs)):
            time.sleep(pause)
            calls = math.ceil(SECONDS_PER_TURN / best[i])
            best[i] = min(best[i], *samples(function, turns=1, calls=calls, warm=0))
    return best[0], best[1]


def run_kernels(wanted: Callable[[str], bool], size: str) -> Times:
    """Races the workloads at one size."""
    times = {}
    for dtype in ("float32", "float64"):
        labels = {f"{name} {dtype} {size}": work for name, work in WORKLOADS.items()}
        if chosen := list(filter(wanted, labels)):
            inputs = Inputs(SIDES[size], dtype)
            for label in chosen:
                pause = BLAS_SPIN if "matmul" in label else 0
                times[label] = race_workload(labels[label], inputs, pause)
    return times


def run_layouts(wanted: Callable[[str], bool]) -> Times:
    """Races the workloads that move data."""
    inputs, times = Inputs(SIDES["1Mi"], "float32"), {}
    for name, work in LAYOUTS.items():
        if wanted(label := f"{name} float32 1Mi"):
            times[label] = race(
                lambda work=work: work(tw, inputs.tensors).wait(),
                lambda work=work: np.ascontiguousarray(work(np, inputs)),
                0,
            )
    return times


def race_workload(work: Workload, arrays: Inputs, pause: float) -> tuple[float, float]:
    """Races one workload."""
    tensors = arrays.tensors
    return race(lambda: work(tw, tensors).wait(), lambda: work(np, arrays), pause)


def race_small(statement: str) -> tuple[float, float]:
    """Checks and times a statement on operands so small that it finishes inside the call."""
    x = np.arange(64, dtype="float32").reshape(8, 8) / 64
    arrays = {"x": x, "y": 1 - x, "double": x.astype(float), "mask": x > 0.5, "rows": np.arange(3)}
    tensors = {name: tw.asarray(a, copy=True) for name, a in arrays.items()}
    sides = [{"xp": tw, "array": x, **tensors}, {"xp": np, "array": x, **arrays}]
    setup, results = "z = x.copy()", []
    for side in sides:
        names = side.copy()
        exec(f"{setup}; {statement if statement.startswith('z') else f'z = {statement}'}", names)
        results.append(names["z"])
    tw.testing.assert_allclose(*results, rtol=1e-6)
    timers = [timeit.Timer(statement, setup, globals=side) for side in sides]
    turns = [[timer.timeit(1000) / 1000 for timer in timers] for _ in range(100)]
    ours, theirs = map(min, zip(*turns, strict=True))
    return ours, theirs


def run_small(wanted: Callable[[str], bool], statements: Sequence[str]) -> Times:
    """Races statements on small operands."""
    return {label: race_small(s) for s in statements if wanted(label := f"small {s}")}


def report(times: Times) -> dict[str, float]:
    """Prints a table, and returns our time over NumPy's for each of its rows."""
    rows = [
        (label, f"{ours * 1e6:.2f}", f"{theirs * 1e6:.2f}", f"{ours / theirs:.2f}")
        for label, (ours, theirs) in times.items()
    ]
    if rows:
        print_table(["", "Tensorwire µs", "NumPy µs", "ratio"], rows)
    return {label: ours / theirs for label, (ours, theirs) in times.items()}


def matches(label: str, filters: Sequence[str]) -> bool:
    """Says whether a label contains one of the choices of each filter."""
    return all(any(choice.strip() in label for choice in text.split(";")) for text in filters)


def main(filters: Sequence[str] = ()) -> None:
    """Prints a row per workload, and then the figures that have targets."""

    def wanted(label: str) -> bool:
        return matches(label, filters)

    small = report(run_small(wanted, SMALL_OPS))
    composites = report(run_small(wanted, SMALL_COMPOSITES))
    accesses = report(run_small(wanted, SMALL_ACCESSES))
    report(run_kernels(wanted, "16Ki"))
    large = report(run_kernels(wanted, "1Mi")) | report(run_kernels(wanted, "16Mi"))
    report(run_layouts(wanted))
    print("Our time over NumPy's:")
    if large:
        mean = statistics.geometric_mean(large.values())
        print(f"  geometric mean from 1 Mi up: {mean:.2f} (target: at most 1)")
    groups = {
        "op": ({k: r for k, r in large.items() if not k.startswith(("sort", "matmul"))}, 2),
        "sort": ({k: r for k, r in large.items() if k.startswith("sort")}, 3),
        "matmul": ({k: r for k, r in large.items() if k.startswith("matmul")}, 1.1),
        "small op": (small, 8),
        "small creation or composite": (composites, 8),
        "small view or element access": (accesses, 8),
    }
    for group, (ratios, target) in groups.items():
        if ratios:
            label = max(ratios, key=ratios.__getitem__)
            print(f"  worst {group}: {ratios[label]:.2f}, {label} (target: at most {target})")
    print(flush=True)
    subprocess.run(
        [sys.executable, "-m", "benchmarks._one_core", "--", *filters], cwd=ROOT, check=True
    )


if __name__ == "__main__":
    main(sys.argv[1:])
