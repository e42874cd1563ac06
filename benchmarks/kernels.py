"""Kernels on the local device, beside NumPy: `python -m benchmarks.kernels [FILTER...]`.

A filter keeps the rows whose label contains it, as in `exp float32 1Mi`; all filters must match.
NumPy runs on one thread, except in `matmul`, where both sides use every core.
"""

from __future__ import annotations

import math
import statistics
import sys
import time
import timeit
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

import tensorwire as tw

SIDES = {"16Ki": 128, "1Mi": 1024, "16Mi": 4096}
SECONDS_PER_TURN = 0.02
TURNS = 3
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
    for _ in range(TURNS if sum(best) < 1 else 1):
        for i, function in enumerate((ours, theirs)):
            time.sleep(pause)
            calls = math.ceil(SECONDS_PER_TURN / best[i])
            best[i] = min(best[i], timeit.timeit(function, number=calls) / calls)
    return best[0], best[1]


def report(label: str, ours: float, theirs: float) -> None:
    """Prints a row of the table."""
    print(f"{label:<36}{ours * 1e6:>14.2f}{theirs * 1e6:>14.2f}{ours / theirs:>9.2f}", flush=True)


def run_kernels(wanted: Callable[[str], bool]) -> dict[str, float]:
    """Returns our time over NumPy's for each workload from 1 Mi elements up."""
    ratios = {}
    for size, side in SIDES.items():
        for dtype in ("float32", "float64"):
            labels = {f"{name} {dtype} {size}": work for name, work in WORKLOADS.items()}
            chosen = {label: work for label, work in labels.items() if wanted(label)}
            if not chosen:
                continue
            inputs = Inputs(side, dtype)
            for label, work in chosen.items():
                ours, theirs = race_workload(work, inputs, BLAS_SPIN if "matmul" in label else 0)
                report(label, ours, theirs)
                if side >= SIDES["1Mi"]:
                    ratios[label] = ours / theirs
    return ratios


def race_workload(work: Workload, arrays: Inputs, pause: float) -> tuple[float, float]:
    """Races one workload."""
    tensors = arrays.tensors
    return race(lambda: work(tw, tensors).wait(), lambda: work(np, arrays), pause)


def run_small(wanted: Callable[[str], bool]) -> dict[str, float]:
    """Returns our time over NumPy's for ops on eight elements, which finish inside the call."""
    a = np.arange(8, dtype="float32")
    sides = [{"xp": tw, "x": tw.asarray(a, copy=True)}, {"xp": np, "x": a}]
    ratios = {}
    for statement in ("x + x", "xp.add(x, x)", "x * 2.5", "x < 3", "xp.exp(x)"):
        label = f"small {statement}"
        if wanted(label):
            np.testing.assert_allclose(*(np.asarray(eval(statement, s)) for s in sides), rtol=1e-6)
            timers = [timeit.Timer(statement, globals=side) for side in sides]
            turns = [[timer.timeit(2000) / 2000 for timer in timers] for _ in range(15)]
            ours, theirs = map(min, zip(*turns, strict=True))
            report(label, ours, theirs)
            ratios[label] = ours / theirs
    return ratios


def main(filters: Sequence[str] = ()) -> None:
    """Prints a row per workload, and then the figures that have targets."""

    def wanted(label: str) -> bool:
        return all(text in label for text in filters)

    print(f"{'':<36}{'Tensorwire µs':>14}{'NumPy µs':>14}{'ratio':>9}")
    small, large = run_small(wanted), run_kernels(wanted)
    print("\nOur time over NumPy's:")
    if large:
        mean = statistics.geometric_mean(large.values())
        print(f"  geometric mean from 1 Mi up: {mean:.2f} (target: at most 1)")
    groups = {
        "op": ({k: r for k, r in large.items() if not k.startswith(("sort", "matmul"))}, 2),
        "sort": ({k: r for k, r in large.items() if k.startswith("sort")}, 3),
        "matmul": ({k: r for k, r in large.items() if k.startswith("matmul")}, 1.1),
        "small op": (small, 8),
    }
    for group, (ratios, target) in groups.items():
        if ratios:
            label = max(ratios, key=ratios.__getitem__)
            print(f"  worst {group}: {ratios[label]:.2f}, {label} (target: at most {target})")


if __name__ == "__main__":
    main(sys.argv[1:])
