"""Seeded random programs with random placements, and the ways to run them."""

import contextlib
import random

import numpy as np

import tensorwire as tw

SIZE = 3
OPS = [
    lambda xp, a, b: a + b,
    lambda xp, a, b: a * b - 0.5,
    lambda xp, a, b: xp.tanh(a @ b),
    lambda xp, a, b: xp.where(a > b, a, b / 2),
    lambda xp, a, b: a.T - xp.mean(b, axis=0),
    lambda xp, a, b: a[::-1] + b[1],
    lambda xp, a, b: xp.sort(a, axis=0) * 0.5,
    lambda xp, a, b: a + xp.sum(b[b > 0]) / 8,
    lambda xp, a, b: xp.ones_like(a) + xp.eye(SIZE),
    lambda xp, a, b: a,
]


def generate(rng, length, depth=0):
    """Returns statements: a kind, a device's place or None, a number and two operands' places."""
    kinds = ["op"] * 5 + ["scale", "read", "assign", "add", "copy"]
    kinds += ["cond", "loop", "call"] if depth < 2 else []
    program = []
    for _ in range(length):
        kind = rng.choice(kinds)
        nested = kind in ("cond", "loop", "call")
        blocks = [generate(rng, 3, depth + 1) for _ in range(2)] if nested else []
        place = rng.choice([None, None, 0, 1, 2, 3, 4])
        program.append((kind, place, *(rng.randrange(60) for _ in range(3)), blocks))
    return program


class NumPy:
    xp = np

    def __init__(self, initial, devices):
        self.variables = [value.copy() for value in initial]

    def scope(self, place):
        return contextlib.nullcontext()

    def read(self, k):
        return self.variables[k]

    def write(self, k, value, add):
        self.variables[k] = self.variables[k] * add + value

    def copy(self, x, place):
        return x

    def cond(self, p, if_true, if_false):
        return if_true() if p else if_false()

    def while_loop(self, cond, body, state):
        while cond(state):
            state = body(state)
        return state

    def function(self, f):
        return f


class Tensorwire:
    xp, cond, while_loop, function = tw, *map(staticmethod, (tw.cond, tw.while_loop, tw.function))

    def __init__(self, initial, devices):
        self.devices = devices
        self.variables = [tw.Variable(x, device=devices[2 * k]) for k, x in enumerate(initial)]

    def scope(self, place):
        return contextlib.nullcontext() if place is None else tw.device(self.devices[place])

    def read(self, k):
        return self.variables[k].read()

    def write(self, k, value, add):
        (self.variables[k].assign_add if add else self.variables[k].assign)(value)

    def copy(self, x, place):
        return x.to_device(self.devices[place % len(self.devices)])


def execute(system, program, values, rate):
    """Returns the given values, and one more for each statement."""
    values = list(values)
    for kind, place, number, i, j, blocks in program:
        with system.scope(place):
            a, b = values[i % len(values)], values[-1 - j % 2]
            values.append(evaluate(system, kind, number, a, b, blocks, rate))
    return values


def evaluate(system, kind, number, a, b, blocks, rate):
    xp = system.xp

    def block(k, x):
        return xp.sin(execute(system, blocks[k], [x, b], rate)[-1])

    match kind:
        case "op":
            return OPS[number % len(OPS)](xp, a, b)
        case "scale":
            return a * (1 - rate)
        case "copy":
            return system.copy(a, number)
        case "cond":
            return system.cond(xp.sum(a) > 0.123, lambda: block(0, a), lambda: block(1, a))
        case "loop":
            count = number % 4
            return system.while_loop(
                lambda s: s[0] < count, lambda s: (s[0] + 1, block(0, s[1])), (0, a)
            )[1]
        case "call":
            return system.function(lambda x: block(0, x))(a)
        case "assign" | "add":
            system.write(number % 3, xp.sin(a), kind == "add")
            return a
    return system.read(number % 3)


def outcome(mode, program, arrays, devices):
    """Returns every value of two runs and then the variables."""
    system = (NumPy if mode == "numpy" else Tensorwire)(arrays[:3], devices)
    inputs = arrays[3:]
    if mode != "numpy":
        inputs = [tw.asarray(x, device=d) for x, d in zip(inputs, devices, strict=True)]

    def run(inputs, rate):
        return execute(system, program, inputs, rate)

    if mode == "traced":
        run = tw.function(run)
    with tw.synchronous() if mode == "synchronous" else contextlib.nullcontext():
        results = run(inputs, 0.25) + run(inputs, 0.5) + [system.read(k) for k in range(3)]
    return np.array([np.asarray(x) for x in results])


def check(seed, devices, modes=("eager", "synchronous", "traced"), after=lambda mode: None):
    """Compares each way of running a seed's program on five devices with NumPy's."""
    program = generate(random.Random(seed), 14)
    arrays = list(np.random.default_rng(seed).normal(size=(8, SIZE, SIZE)))
    expected = outcome("numpy", program, arrays, devices)
    for mode in modes:
        actual = outcome(mode, program, arrays, devices)
        np.testing.assert_allclose(actual, expected, rtol=1e-7, atol=1e-9, err_msg=mode)
        after(mode)
    tw.sync()


def assert_nothing_left(cluster, mode):
    for row in cluster.stats():
        assert (row["live_tensors"], row["functions"], row["steps"]) == (0, 0, 0), mode
