"""What becomes one program, what is compiled again, and what a failure leaves behind."""

import contextlib

import numpy as np
import pytest

import tensorwire as tw
from tests.support import eventually


@pytest.fixture(scope="module")
def cluster(plugin):
    with tw.LocalCluster(1, accelerator=plugin) as cluster:
        yield cluster


@pytest.fixture
def gpu(cluster):
    return cluster.accelerators[0]


@pytest.fixture
def counted(cluster):
    """A context manager, whose dict then holds how each figure of the accelerator changed."""

    @contextlib.contextmanager
    def count():
        tw.sync()
        before, change = cluster.stats()[0], {}
        yield change
        tw.sync()
        for name, value in cluster.stats()[0].items():
            if name.startswith("accelerator_"):
                change[name.removeprefix("accelerator_")] = value - before[name]

    return count


def collatz(n):
    steps = 0
    while n != 1:
        n, steps = 3 * n + 1 if n % 2 else n // 2, steps + 1
    return steps


def test_loops_branches_and_variables_are_one_program(gpu, counted):
    odd = tw.Variable(0, device=gpu)

    def up(n):
        odd.assign_add(1)
        return 3 * n + 1

    @tw.function
    def steps(n):
        def step(state):
            n, count = state
            return tw.cond(n % 2 == 1, lambda: up(n), lambda: n // 2), count + 1

        return tw.while_loop(lambda state: state[0] != 1, step, (n, 0))[1]

    starts = [tw.asarray(n, device=gpu) for n in (27, 1, 6)]
    with counted() as change:
        assert [int(steps(n)) for n in starts] == [collatz(27), 0, collatz(6)]
    assert (change["compiles"], change["launches"], change["host_ops"]) == (1, 3, 0)
    assert int(odd) == 41 + 2


def test_nested_loops_and_a_condition_with_an_effect(gpu, counted):
    tests = tw.Variable(0, device=gpu)

    @tw.function
    def triangle(x, n):
        def more(state):
            tests.assign_add(1)
            return state[0] < n

        def row(state):
            i, x = state
            return i + 1, tw.while_loop(lambda s: s[0] < i, lambda s: (s[0] + 1, s[1] + 1), (0, x))[
                1
            ]

        return tw.while_loop(more, row, (0, x))[1]

    x, n = tw.asarray([0.0, 1.0], device=gpu), tw.asarray(5, device=gpu)
    with counted() as change:
        assert triangle(x, n).numpy().tolist() == [10, 11]
    assert (change["launches"], change["host_ops"], int(tests)) == (1, 0, 6)


def test_an_op_without_a_lowering_splits_the_program(gpu, counted):
    @tw.function
    def f(x):
        y = x * 2
        return tw.sum(y[y > 4]) + y

    values = np.arange(6.0)
    x = tw.asarray(values, device=gpu)
    with counted() as change:
        result = f(x)
    np.testing.assert_array_equal(result.numpy(), 24 + 2 * values)
    assert (result.device, change["launches"], change["host_ops"]) == (gpu, 2, 1)


def test_such_an_op_in_a_loop_and_a_branch(gpu):
    @tw.function
    def f(x):
        def step(state):
            i, x = state
            return i + 1, tw.cond(i % 2 == 0, lambda: x + tw.sum(x[x > 2]), lambda: x - 1)

        return tw.while_loop(lambda state: state[0] < 4, step, (0, x))[1]

    x = expected = np.arange(4.0)
    for _ in range(2):
        expected = expected + expected[expected > 2].sum() - 1
    np.testing.assert_array_equal(f(tw.asarray(x, device=gpu)).numpy(), expected)


def test_scalars_and_offsets_compile_once(gpu, counted):
    values = np.arange(40.0).reshape(10, 4)
    x = tw.asarray(values, device=gpu)

    def work(x, i):
        x[i + 1] = x[i] * (i + 0.5)
        return x[i : i + 2] + i

    work(x, 1).wait(), work(values, 1)
    with counted() as change:
        for i in range(2, 8):
            np.testing.assert_array_equal(work(x, i).numpy(), work(values, i))
    assert (change["compiles"], change["host_ops"]) == (0, 0)


def test_a_variable_is_updated_in_place(plugin):
    size = 1 << 20
    with tw.LocalCluster(1, accelerator=plugin) as cluster:
        v = tw.Variable(np.zeros(size), device=cluster.accelerators[0])
        step = tw.function(lambda: v.assign(v * 0.5 + 1))
        for _ in range(3):
            step()
            v += 1
        tw.sync()
        assert cluster.stats()[0]["accelerator_peak_bytes"] < 1.5 * 8 * size
        assert v.numpy()[-1] == 3.5


def test_a_value_that_is_still_held_is_not_overwritten(gpu):
    v = tw.Variable(np.ones(100), device=gpu)
    x = v.read()
    y = tw.asarray(x, copy=True)

    @tw.function
    def bump(a, b):
        old = a.read()
        a.assign_add(1.0 + 0 * old)
        b.assign_add(old)
        return old

    old = bump(v, v)
    y += 5
    assert [float(t[0]) for t in (x, y, old, v)] == [1, 6, 1, 3]


def test_a_failed_check_writes_nothing_after_it(gpu):
    table = tw.asarray(np.arange(4.0), device=gpu)
    whole, part = (tw.Variable(np.zeros(3), device=gpu) for _ in range(2))

    @tw.function
    def step(index):
        picked = tw.take(table, index)
        whole.assign_add(picked)
        part[1:] = picked[:2]

    step(tw.asarray([1, 2, 3], device=gpu))
    step(tw.asarray([1, 9, 3], device=gpu))
    with pytest.raises(IndexError, match="9"):
        tw.sync()
    whole.clear_error(), part.clear_error()
    assert (whole.numpy().tolist(), part.numpy().tolist()) == ([1, 2, 3], [0, 1, 2])


def test_a_failed_write_in_place_keeps_the_elements(gpu):
    x = tw.asarray(np.arange(100.0), device=gpu)
    x[tw.asarray([1, 500], device=gpu)] = -1.0
    with pytest.raises(IndexError, match="500"):
        x.numpy()
    x.clear_error()
    np.testing.assert_array_equal(x.numpy(), np.arange(100.0))


def test_a_loop_stops_at_a_failed_check(gpu):
    @tw.function
    def follow(links):
        return tw.while_loop(lambda at: at != 0, lambda at: links[at], links[1])

    assert int(follow(tw.asarray([0, 2, 3, 0], device=gpu))) == 0
    with pytest.raises(IndexError, match="7"):
        int(follow(tw.asarray([0, 2, 7, 3], device=gpu)))


def test_a_loop_too_long_for_one_program_has_its_effects_once(gpu, counted):
    calls, turns = tw.Variable(0, device=gpu), tw.Variable(0, device=gpu)

    @tw.function
    def count(x, n):
        def step(state):
            turns.assign_add(1)
            # The branch is never taken, but its size counts against the loop's budget.
            heavy = lambda: state[1] + tw.sum(tw.broadcast_to(x, (1 << 16, 1 << 16)) * state[1])  # noqa: E731
            return state[0] + 1, tw.cond(state[0] < 0, heavy, lambda: state[1] + x)

        calls.assign_add(1)
        return tw.while_loop(lambda state: state[0] < n, step, (0, x * 0))[1]

    x, n = tw.asarray(1.0, device=gpu), tw.asarray(20, device=gpu)
    with counted() as change:
        assert float(count(x, n)) == 20
    assert change["launches"] > 20
    assert (int(calls), int(turns)) == (1, 20)


def test_an_endless_loop_can_be_cancelled(plugin):
    with tw.LocalCluster(1, accelerator=plugin) as cluster:
        x = tw.asarray(1, device=cluster.accelerators[0])
        endless = tw.function(lambda x: tw.while_loop(lambda x: x > 0, lambda x: x % 7 + 1, x))(x)
        with tw.connect(cluster.addresses, credentials=cluster.credentials) as other:
            eventually(lambda: other.stats()[0]["accelerator_launches"] > 10)
        cluster.cancel()
        with pytest.raises(tw.errors.CancelledError):
            endless.wait()
        assert int(x + 1) == 2


def test_other_work_passes_a_compile(gpu):
    x = tw.asarray(np.ones(4), device=gpu)
    (x + 1).wait()

    @tw.function
    def long(x):
        for i in range(40):
            x = tw.sort(x * (i + 2)) / tw.sum(x)
        return x

    slow = long(x)
    assert (x + 1).numpy().tolist() == [2] * 4
    assert not slow.is_ready()
    slow.wait()


def test_work_that_is_issued_ahead_does_not_fill_the_memory(plugin):
    size = 1 << 18
    with tw.LocalCluster(1, accelerator=plugin, accelerator_memory_limit=16 * 8 * size) as cluster:
        gpu = cluster.accelerators[0]
        total = tw.ones(size, device=gpu).wait()
        for _ in range(100):
            total = total + tw.ones(size, device=gpu)
        assert float(total[0]) == 101


def test_large_constants_and_dropped_values_leave_the_memory(gpu, counted):
    table = np.arange(2000.0)
    with counted() as change:
        x = tw.asarray(table, device=gpu)
        assert float(tw.function(lambda x: tw.sum(x * 2))(x)) == 2 * table.sum()
        del x
    assert change["bytes"] == 0
    scale = tw.function(lambda x: x * tw.asarray(np.arange(2000.0)))
    for factor in 2, 3:
        np.testing.assert_array_equal(scale(tw.asarray(factor, device=gpu)).numpy(), factor * table)
