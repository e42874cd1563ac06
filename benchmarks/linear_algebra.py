"""Local products, factorisations and transforms, beside NumPy, with the results checked."""

import time
from functools import partial

import numpy as np

import tensorwire as tw

SIDES = {"16 Ki": 128, "1 Mi": 1024, "16 Mi": 4096}
# NumPy's OpenBLAS threads spin for about this long after a call, on the cores that we need.
SETTLING_SECONDS = 0.2


def cases(a, b):
    """Yields a name, a function of a namespace and arrays, and the arrays."""
    yield "matmul", lambda xp, x, y: xp.matmul(x, y), (a, b)
    yield "matrix @ vector", lambda xp, x, y: xp.matmul(x, y), (a, b[0])
    stacks = (a.reshape(-1, 32, 32), b.reshape(-1, 32, 32))
    yield "32x32 products", lambda xp, x, y: xp.matmul(x, y), stacks
    if len(a) <= 1024:
        definite = a @ a.T + len(a) * np.eye(len(a), dtype=a.dtype)
        yield "solve", lambda xp, x, y: xp.linalg.solve(x, y), (definite, b)
        yield "cholesky", lambda xp, x: xp.linalg.cholesky(x), (definite,)
        yield "svdvals", lambda xp, x: xp.linalg.svdvals(x), (a,)
        yield "rfft rows", lambda xp, x: xp.fft.rfft(x), (a,)
        yield "fft flat", lambda xp, x: xp.fft.fft(x), ((a + 1j * b).ravel(),)


def best_seconds(call, budget=0.2):
    times, end = [], time.perf_counter() + budget
    while len(times) < 2 or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def compare(function, arrays):
    """Returns NumPy's time and ours."""
    theirs = partial(function, np, *arrays)
    ours = partial(function, tw, *(tw.asarray(a, copy=True) for a in arrays))
    expected = theirs()
    atol = 1000 * np.finfo(expected.dtype).eps * np.abs(expected).max()
    np.testing.assert_allclose(ours().numpy(), expected, rtol=0, atol=atol)
    base = best_seconds(theirs)
    time.sleep(SETTLING_SECONDS)
    return base, best_seconds(lambda: ours().wait())


def main(sides=SIDES):
    print(f"{'op':18}{'dtype':9}{'size':7}{'NumPy, us':>12}{'ours, us':>12}{'ours/NumPy':>12}")
    for size, side in sides.items():
        for dtype in ["float32", "float64"]:
            a, b = np.random.default_rng(0).standard_normal((2, side, side), dtype)
            for name, function, arrays in cases(a, b):
                base, ours = compare(function, arrays)
                figures = f"{base * 1e6:12.1f}{ours * 1e6:12.1f}{ours / base:12.2f}"
                print(f"{name:18}{dtype:9}{size:7}{figures}")


if __name__ == "__main__":
    main()
