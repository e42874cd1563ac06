"""Random programs of views and writes leave every tensor as they leave NumPy's arrays."""

import itertools
import os

import numpy as np
import pytest
from harness import MESHES
from view_programs import Program

import tensorwire as tw

COUNT = int(os.environ.get("TENSORWIRE_TEST_PROGRAMS", "40"))


def programs(first, count=COUNT, dtypes=("float64", "int32", "complex64")):
    return [Program(seed, dtypes[seed % len(dtypes)]) for seed in range(first, first + count)]


def check(program, run):
    try:
        got = run(program)
        for name, expected in program.expected.items():
            np.testing.assert_array_equal(np.asarray(got[name]), expected, name, strict=True)
    except Exception as error:
        error.add_note(str(program))
        raise


def made(program, make):
    return {name: make(array.copy()) for name, array in program.inputs.items()}


@pytest.fixture(params=MESHES or ["local", "remote"])
def device(request):
    if MESHES:
        return request.getfixturevalue(request.param)
    return "cpu" if request.param == "local" else request.getfixturevalue("tw_cluster").devices[0]


def test_tensors(device):
    def run(program):
        return program.run(made(program, lambda a: tw.asarray(a, device=device, copy=True)))

    for program in programs(0, 3 * COUNT):
        check(program, run)


def test_reading_after_every_line(device):
    """Each read leaves a cached value, which the next write must not leave behind."""

    def run(program):
        names = made(program, lambda a: tw.asarray(a, device=device, copy=True))
        for line in program.lines:
            names = program.run(names, [line])
            for x in names.values():
                x.wait()
        return names

    for program in programs(10_000):
        check(program, run)


def test_indices_on_the_device(device):
    def run(program):
        inputs = made(program, lambda a: tw.asarray(a, device=device, copy=True))
        return program.run(inputs, at=lambda i: tw.asarray([i], device=device)[0])

    for program in programs(20_000):
        check(program, run)


def test_arrays_that_tensors_share():
    def run(program):
        arrays = made(program, lambda a: a)
        return program.run({name: tw.asarray(a) for name, a in arrays.items()}) | arrays

    for program in programs(30_000):
        check(program, run)


def test_variables(device):
    for program in programs(40_000):
        check(program, lambda p: p.run(made(p, lambda a: tw.Variable(a, device=device))))


@pytest.mark.parametrize("make", [lambda p: p, tw.Variable], ids=["tensors", "variables"])
def test_packed_values(tw_cluster, make):
    def run(program):
        return program.run(made(program, lambda a: make(tw.replicate(a, tw_cluster.devices))))

    for program in programs(50_000, COUNT // 2):
        check(program, run)


def test_a_member_inside_a_scope(tw_cluster):
    first, second = tw_cluster.devices[:2]

    def run(program):
        packs = made(program, lambda a: tw.replicate(a, [first, second]))
        with tw.device(second):
            names = {name: x.copy() for name, x in program.run(packs).items()}
        for name, p in packs.items():
            untouched, names[name] = tw.unpack(p)
            np.testing.assert_array_equal(untouched, program.inputs[name])
        return names

    for program in programs(60_000, COUNT // 2):
        check(program, run)


@pytest.mark.parametrize("make", [tw.asarray, tw.Variable], ids=["tensors", "variables"])
def test_traces(device, make):
    def run(program):
        @tw.function
        def traced(inputs):
            own = {name: x if make is tw.Variable else x.copy() for name, x in inputs.items()}
            return program.run(own, at=lambda i: tw.asarray([i])[0])

        return traced(made(program, lambda a: make(a, device=device)))

    for program in programs(70_000, COUNT // 2):
        check(program, run)


def test_a_stock_worker(stock_cluster):
    device = stock_cluster.devices[0]
    for make in tw.asarray, tw.Variable:
        for program in programs(80_000, COUNT // 5, ["float32"]):
            check(program, lambda p, make=make: p.run(made(p, lambda a: make(a, device=device))))


@pytest.mark.parametrize("how", ["eager", "traced", "variables", "traced variables"])
def test_gradients(how):
    """A program is linear near a generic point, so a small step shows its derivative."""
    rng = np.random.default_rng(0)
    for program in programs(90_000, COUNT // 2, ["float64"]):

        def loss(inputs, program=program):
            own = inputs if "variables" in how else {name: x.copy() for name, x in inputs.items()}
            values = program.run(own).values()
            return sum((x * np.cos(np.arange(x.size)).reshape(x.shape)).sum() for x in values)

        point = made(program, lambda a: a + rng.uniform(0.1, 0.9, a.shape))
        step = made(program, lambda a: rng.normal(size=a.shape) * 1e-6)
        ahead, behind = (
            loss({name: a + sign * step[name] for name, a in point.items()}) for sign in (1, -1)
        )
        make = tw.Variable if "variables" in how else tw.asarray
        differentiated = tw.grad(tw.function(loss) if "traced" in how else loss)
        gradients = differentiated({name: make(a) for name, a in point.items()})
        slope = sum(float(tw.sum(gradients[name] * step[name])) for name in point)
        assert slope == pytest.approx((ahead - behind) / 2, rel=1e-4, abs=1e-11), str(program)


def test_every_window_of_a_cube():
    """Equal sizes are where the ops for one layout could pass for those of another."""
    cube = np.arange(27.0).reshape(3, 3, 3)
    entries = [1, slice(None), slice(None, None, -1), slice(1, None), slice(None, None, 2)]
    looks = [lambda a: a, lambda a: a.reshape(9, 3)[1::3].T, lambda a: a.reshape(3, 9)[:, :3]]
    for look in looks:
        for key in itertools.product(entries, repeat=look(cube).ndim):
            for order in itertools.permutations(range(look(cube)[key].ndim)):
                x, expected = tw.asarray(cube, copy=True), cube.copy()
                with tw.synchronous():  # which takes no shortcut
                    got, wanted = (look(a)[(*key, ...)].transpose(order) for a in (x, expected))
                    assert got.tolist() == wanted.tolist(), (key, order)
                    got[...] = wanted[...] = -wanted - 1
                assert x.tolist() == expected.tolist(), (key, order)
