"""Compares lines of NumPy code, run on tensors, with the same lines run on arrays."""

import warnings

import numpy as np
import pytest
from harness import ALSO_TRACED, assert_matches, put, sample

import tensorwire as tw


def listed(text):
    return [call.strip() for line in text.strip().splitlines() for call in line.split(";")]


def operands(call):
    """Returns the arrays that a line names."""
    every = {
        "x": sample("float64", (3, 4)),
        "c": sample("float64", (2, 3, 4), seed=3),
        "v": sample("float64", 4, seed=1),
        "w": sample("float64", 11, seed=4),
        "f": sample("float32", 4, seed=5),
        "z": sample("complex128", 4, seed=6),
        "g": np.array([[np.nan, 1, 1], [2, np.nan, 0], [2, 0, 1], [2, 0, 1]]),
        "i": np.array([3, 0, 3, 1]),
        "k": np.array([[4, -6, 4], [0, 9, 2], [4, -6, 4], [12, 18, 1]], np.int32),
        "u": np.array([200, 3, 0, 255], np.uint8),
        "m": np.array([True, False, True, True]),
        "e": np.zeros((0, 3)),
        "odd": np.array([-np.inf, -8, -0.0, 5e-324, 1e-300, 2.5, 1e300, np.inf, np.nan]),
    }
    names = compile(f"lambda: {call}", "", "eval")
    return {name: a for name, a in every.items() if name in _names(names)}


def _names(code):
    inner = (_names(each) for each in code.co_consts if hasattr(each, "co_names"))
    return set(code.co_names).union(*inner)


def after(write, x, *args, **options):
    """Returns a copy of `x` as a function that writes into it leaves it."""
    x = x.copy()
    write(x, *args, **options)
    return x


def evaluate(call, names):
    with warnings.catch_warnings(action="ignore"):
        return eval(call, {"np": np, "after": after, **names})


def _leaves(result):
    return [*result] if isinstance(result, list | tuple) else [result]


def check_line(device, call, *, traced=True):
    """Checks the result, eager and traced, and that writing to it changes no operand."""
    arrays = operands(call)
    expected, tensors = evaluate(call, arrays), put([a.copy() for a in arrays.values()], device)

    def run(*given):
        return evaluate(call, dict(zip(arrays, given, strict=True)))

    if traced and device in ALSO_TRACED:
        assert_matches(tw.function(run)(*tensors), expected, device, ulps=64, atol=1e-12)
    result = run(*tensors)
    assert_matches(result, expected, device, ulps=64, atol=1e-12)
    for ours, theirs in zip(_leaves(result), _leaves(expected), strict=True):
        if ours.ndim and not any(np.shares_memory(theirs, a) for a in arrays.values()):
            ours[...] = 77
    assert_matches(tensors, list(arrays.values()), ulps=0)


def check_mistake(device, call):
    """Checks that a line raises the built-in error that it raises in NumPy."""
    arrays = operands(call)
    with pytest.raises((TypeError, ValueError, IndexError, OverflowError)) as expected:
        evaluate(call, arrays)
    kinds = tuple(kind for kind in expected.type.__mro__[:-3] if kind.__module__ == "builtins")
    with pytest.raises(kinds), tw.synchronous():
        evaluate(call, {name: put(a, device) for name, a in arrays.items()})


def check_gradient(call):
    """Checks a line's derivative along one direction against NumPy's finite difference."""
    arrays = operands(call)
    varied = [name for name, a in arrays.items() if a.dtype == np.float64]
    steps = [sample("float64", arrays[name].shape, seed=9, low=-1, high=1) for name in varied]

    def loss(values):
        result = evaluate(call, arrays | dict(zip(varied, values, strict=True)))
        return (result.ravel() * np.cos(np.arange(result.size))).sum()

    def moved(by):
        return loss([arrays[name] + by * step for name, step in zip(varied, steps, strict=True)])

    gradients = tw.grad(loss)([tw.asarray(arrays[name]) for name in varied])
    slope = sum((g.numpy() * step).sum() for g, step in zip(gradients, steps, strict=True))
    assert slope == pytest.approx((moved(1e-6) - moved(-1e-6)) / 2e-6, rel=1e-5, abs=1e-7)
