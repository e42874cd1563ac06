"""Indexing, layout and random draws on the local device, beside NumPy.

Where NumPy would return a view, its time includes making that contiguous.
"""

import timeit
from functools import partial

import numpy as np

import tensorwire as tw
from benchmarks.kernels import Inputs, race, report

READS = {
    "a[::2, ::2]": lambda xp, v: v.a[::2, ::2],
    "a[:, 1:]": lambda xp, v: v.a[:, 1:],
    "a[:, ::-1]": lambda xp, v: v.a[:, ::-1],
    "a[:, rows]": lambda xp, v: v.a[:, v.rows],
    "a[rows[:, None], rows]": lambda xp, v: v.a[v.rows[:, None], v.rows],
    "a[mask]": lambda xp, v: v.a[v.mask],
    "channels first": lambda xp, v: xp.permute_dims(v.a.reshape(16, -1, 4), (0, 2, 1)),
    "concat columns": lambda xp, v: xp.concat([v.a, v.b], axis=1),
    "stack last": lambda xp, v: xp.stack([v.a, v.b], axis=-1),
    "repeat": lambda xp, v: xp.repeat(v.a, 2, axis=1),
    "roll": lambda xp, v: xp.roll(v.a, 5, axis=1),
    "ones_like": lambda xp, v: xp.ones_like(v.a),
}
SMALL = ["x[3]", "x[3, 4]", "x[1:, ::2]", "x[i]", "x.reshape(4, 16)", "x[3] = 1", "x[3, 4] = 1"]


def best_seconds(call, number=1):
    return min(timeit.repeat(call, number=number, repeat=7)) / number


def run_reads():
    inputs = Inputs(1024, "float32")
    for name, read in READS.items():
        ours, theirs = partial(read, tw, inputs.tensors), partial(read, np, inputs)
        times = race(lambda f=ours: f().wait(), lambda f=theirs: np.ascontiguousarray(f()))
        report(f"{name} 1Mi", *times)


def run_draws(n=1 << 20):
    rng = np.random.default_rng(0)
    for name, ours, theirs in [
        ("uniform", partial(tw.random.uniform, n), partial(rng.random, n)),
        ("normal", partial(tw.random.normal, n), partial(rng.standard_normal, n)),
        ("integers", partial(tw.random.integers, n, high=99), partial(rng.integers, 99, size=n)),
        ("permutation", partial(tw.random.permutation, n), partial(rng.permutation, n)),
    ]:
        np.testing.assert_allclose(ours().numpy().std(), theirs().std(), rtol=0.01)
        report(f"{name} 1Mi", best_seconds(lambda f=ours: f().wait()), best_seconds(theirs))


def run_small():
    sides = [{"x": xp.zeros((8, 8)), "i": xp.arange(3)} for xp in (tw, np)]
    for statement in SMALL:
        timers = [timeit.Timer(statement, globals=side) for side in sides]
        report(f"small {statement}", *(min(timer.repeat(9, 500)) / 500 for timer in timers))
    np.testing.assert_array_equal(sides[0]["x"].numpy(), sides[1]["x"])


def main():
    print(f"{'':<36}{'Tensorwire µs':>14}{'NumPy µs':>14}{'ratio':>9}")
    run_small()
    run_reads()
    run_draws()


if __name__ == "__main__":
    main()
