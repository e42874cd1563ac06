"""Holds the vector and the portable kernels to the ULP bounds that docs/array-api.md states."""

import math
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tensorwire as tw

DOC = Path(__file__).resolve().parents[2] / "docs" / "array-api.md"
COUNT = 20_000

# Ours and the reference, for the functions that are not the same name in NumPy.
OTHERS = {
    "exp2": (np.exp2, np.exp2),
    "sigmoid": (lambda x: tw.raw_op("Sigmoid", x), lambda x: 1 / (1 + np.exp(-x))),
    "erf": (lambda x: tw.raw_op("Erf", x), lambda x: np.vectorize(math.erf)(x.astype(float))),
}


def stated_bounds():
    section = DOC.read_text().split("## Accuracy")[1].split("\n## ")[0]
    for names, single, double in re.findall(
        r"^\| (`.*`) \| ([\d.]+) \| ([\d.]+) \|", section, re.M
    ):
        for name in re.findall(r"`(\w+)`", names):
            yield name, "float32", float(single)
            yield name, "float64", float(double)


def arguments(dtype, seed):
    """Ordinary sizes, any bits, and the neighbourhoods of 1, overflow and multiples of π/2."""
    rng, info = np.random.default_rng(seed), np.finfo(dtype)
    parts = [
        rng.uniform(0, 4, COUNT),
        np.exp(rng.uniform(-12, 12, COUNT)),
        1 + rng.choice([-1, 1], COUNT) * np.exp(rng.uniform(-30, 0, COUNT)),
        rng.uniform(0.97, 1.2, COUNT) * math.log(info.max),
        rng.integers(1, 50_000, COUNT) * (math.pi / 2),
        np.frombuffer(rng.bytes(COUNT * info.bits // 8), dtype),
    ]
    x = np.concatenate([part.astype(dtype) for part in parts])
    return rng.permutation(x * rng.choice([-1, 1], x.size).astype(dtype))


def worst_ulps(name, dtype):
    ours, theirs = OTHERS.get(name) or (getattr(tw, name), getattr(np, name))
    with np.errstate(all="ignore"):
        inputs = [arguments(dtype, seed) for seed in range(getattr(theirs, "nin", 1))]
        exact = theirs(*(x.astype(np.longdouble if dtype == "float64" else float) for x in inputs))
        got, rounded = ours(*map(tw.asarray, inputs)).numpy(), exact.astype(dtype)
        finite = np.isfinite(rounded)
        np.testing.assert_array_equal(got[~finite], rounded[~finite])
        return float(np.max(abs(got - exact)[finite] / np.spacing(abs(rounded[finite]))))


@pytest.mark.parametrize(("name", "dtype", "bound"), list(stated_bounds()))
def test_stated_bound(name, dtype, bound):
    if dtype == "float64" and np.finfo(np.longdouble).nmant < 63:
        pytest.skip("long double is no more precise than float64 here")
    assert worst_ulps(name, dtype) <= bound


@pytest.mark.parametrize(("dtype", "wide"), [("float32", float), ("float64", np.longdouble)])
def test_stated_bound_of_powers_that_magnify_a_logarithms_error(dtype, wide):
    rng = np.random.default_rng(0)
    x = rng.uniform(0.9, 1.1, COUNT).astype(dtype)
    y = (rng.uniform(-0.98, 0.98, COUNT) * math.log(np.finfo(dtype).max) / np.log(x)).astype(dtype)
    exact = x.astype(wide) ** y
    ulps = abs(tw.pow(tw.asarray(x), tw.asarray(y)).numpy() - exact) / np.spacing(x**y)
    assert ulps.max() <= next(bound for *row, bound in stated_bounds() if row == ["pow", dtype])


def test_stated_bound_of_acosh_near_one():
    x = 1 + 10 ** np.random.default_rng(0).uniform(-5, -2, 10 * COUNT)
    exact = np.arccosh(x.astype(np.longdouble))
    ulps = abs(tw.acosh(tw.asarray(x)).numpy() - exact) / np.spacing(exact.astype(float))
    assert ulps.max() <= next(
        bound for *row, bound in stated_bounds() if row == ["acosh", "float64"]
    )


def test_portable_kernels_pass_the_same_tests():
    here = Path(__file__)
    files = [here, here.with_name("test_elementwise.py"), here.with_name("test_elementwise_raw.py")]
    chosen = "stated_bound or (local and not broadcasts and not promotion)"
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-qx", "-p", "no:cacheprovider", "-k", chosen, *files],
        env={**os.environ, "GODEBUG": "cpu.avx2=off"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
