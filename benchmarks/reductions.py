"""Sums, maxima, argmax and sort on the local device, beside NumPy, with the results checked."""

import statistics
import time
from functools import partial

import numpy as np

import tensorwire as tw

SIDES = {"16 Ki": 128, "1 Mi": 1024, "16 Mi": 4096}


def cases(a, x):
    """Yields a name with NumPy's call and ours."""
    for name in ["sum", "max", "argmax"]:
        for axis in [None, 0, 1]:
            theirs, ours = getattr(np, name), getattr(tw, name)
            yield f"{name} axis={axis}", partial(theirs, a, axis=axis), partial(ours, x, axis=axis)
    yield "sort rows", partial(np.sort, a), partial(tw.sort, x)
    yield "sort flat", partial(np.sort, a.ravel()), partial(tw.sort, tw.asarray(a.ravel()))


def best_seconds(call, budget=0.1):
    times, end = [], time.perf_counter() + budget
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def main():
    print(f"{'op':18}{'dtype':9}{'size':7}{'NumPy, us':>12}{'ours, us':>12}{'ours/NumPy':>12}")
    large = []
    for size, side in SIDES.items():
        for dtype in ["float32", "float64"]:
            a = np.random.default_rng(0).standard_normal((side, side), dtype)
            for name, theirs, ours in cases(a, tw.asarray(a)):
                summing = name.startswith("sum")
                atol = 100 * side * np.finfo(dtype).eps if summing else 0
                np.testing.assert_allclose(ours().numpy(), theirs(), rtol=0, atol=atol)
                base, time_ = best_seconds(theirs), best_seconds(lambda ours=ours: ours().wait())
                figures = f"{base * 1e6:12.1f}{time_ * 1e6:12.1f}{time_ / base:12.2f}"
                print(f"{name:18}{dtype:9}{size:7}{figures}")
                if side >= 1024:
                    large.append(time_ / base)
    mean = statistics.geometric_mean(large)
    print(f"From 1 Mi up, ours/NumPy: geometric mean {mean:.2f}, worst {max(large):.2f}")


if __name__ == "__main__":
    main()
