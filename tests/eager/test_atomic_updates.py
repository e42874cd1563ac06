"""A statement that reads a variable and writes it back is one step on its worker."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tensorwire as tw
from tensorwire._core import updates
from tensorwire.errors import FailedPreconditionError, InvalidArgumentError

START = np.array([[3.0, 1, 2], [9, 8, 7], [4, 6, 5]])
MASK = np.eye(3, dtype=bool)

#: Each changes element (1, 1) by its value. `t` puts an index where `v` is.
STATEMENTS = """
v[1, 1] += 2
v[1, 1] *= v[0, 0]
v[1][1] -= 2
v[1, 1] /= 2
v.T[1, 1] //= 3
v[t(1)[()], 1] **= 2
v[t(1)[()]][1] += 2
v[[1, 1, 0]] *= 2
v[t([1, 2])] += v[0]
v[[0, 1], [2, 1]] /= [2, 4]
v[:, [1]] %= 3
v[MASK] += 1
v[t(MASK)] += 1
v[t(MASK)] *= np.array([1, 2, 3])
v[[1, 2]] @= START
v.flat[4] += 2
v[:, 1:].flat[1:4] *= 2
v @= START
v[1:] @= v
v[...] = v[::-1, ::-1].T
v.view(np.int64)[1] ^= 1 << 52
v.view(np.uint8)[1, 14] += 1
v.sort()
v[:, 1].partition(1)
v.cumsum(0, out=v)
v.dot(START, out=v)
v.clip(2, 50, out=v)
np.add(v, 1, out=v)
np.add(v, 1, v, where=MASK)
np.multiply(v[1], np.float32(2), out=v[1])
np.subtract(1, v, out=v)
np.add(v, v.T, out=v)
np.sqrt(v, out=v)
np.maximum(v[1:], 3, out=v[1:])
np.divmod(v, 2, out=(v, None))
np.modf(v, out=(None, v))
np.matmul(v, v, out=v)
np.add.accumulate(v, out=v)
np.add.reduce(v, out=v[1])
np.sum(v, axis=0, out=v[1])
np.round(v, 1, out=v)
np.take(v, [2, 1, 1], axis=0, out=v)
np.concatenate([v[:1], v[1:]], out=v)
np.copyto(v, v.T, where=MASK)
np.nan_to_num(v, copy=False)
np.multiply.at(v, ([1, 1], [1, 1]), 2)
np.divide.at(v, [1, 1, 0], [2, 4, 8])
np.negative.at(v, t([1, 1, 1]))
""".strip().splitlines()


def function_of(statement):
    names = {"np": np, "MASK": MASK, "START": START}
    exec(f"def run(v, t):\n    {statement}", names)
    return names["run"]


def bump(v):
    np.add.at(v, (1, 1), 1)


def outcomes(run, bumps):
    """Yields NumPy's results for each place of the statement among some bumps."""
    for before in range(bumps + 1):
        x = START.copy()
        x[1, 1] += before
        run(x, np.asarray)
        x[1, 1] += bumps - before
        yield x


def among_bumps(run, v):
    """Has another thread bump the variable before each op, and returns how often it has."""
    bumps = []

    def interleave(frame, event, function):
        if event == "c_call" and function.__name__.startswith(("apply", "execute")):
            bumps.append(pool.submit(bump, v))
            if not v._packed:  # whose lock may be held
                bumps[-1].result()

    with ThreadPoolExecutor(1) as pool:
        sys.setprofile(interleave)
        try:
            run(v, tw.asarray)
        finally:
            sys.setprofile(None)
    return len([each.result() for each in bumps])


@pytest.mark.covers("TwUpdateVariableBy")
@pytest.mark.parametrize("statement", STATEMENTS)
def test_no_write_falls_between_the_read_and_the_write(tw_cluster, statement):
    run = function_of(statement)
    v = tw.Variable(START, device=tw_cluster.devices[0])
    bumps = among_bumps(run, v)
    assert bumps
    assert any(np.allclose(v.numpy(), x, rtol=1e-12) for x in outcomes(run, bumps))


@pytest.mark.parametrize("statement", STATEMENTS)
def test_nor_does_one_under_grad(tw_cluster, statement):
    run, bumps = function_of(statement), []
    v = tw.Variable(START, device=tw_cluster.devices[0])
    tw.grad(lambda v: bumps.append(among_bumps(run, v)) or tw.asarray(0.0))(v)
    assert any(np.allclose(v.numpy(), x, rtol=1e-12) for x in outcomes(run, *bumps))


@pytest.mark.parametrize("statement", [each for each in STATEMENTS if ".view" not in each])
def test_gradients_are_those_of_a_tensor(tw_cluster, statement):
    def loss(x):
        function_of(statement)(x, tw.asarray)
        return tw.sum(x * x * START.T)

    want = tw.grad(loss)(START)
    for start in START, tw.replicate(START, tw_cluster.devices):
        assert_allclose(tw.grad(loss)(tw.Variable(start)), want, rtol=1e-12)
    if "negative.at" not in statement:
        assert_allclose(tw.function(tw.grad(loss))(tw.Variable(START)), want, rtol=1e-12)


@pytest.mark.parametrize("statement", STATEMENTS)
def test_replicas_and_traces_get_the_same(tw_cluster, statement):
    run = function_of(statement)
    (want,) = outcomes(run, 0)
    v = tw.Variable(tw.replicate(START, tw_cluster.devices))
    run(v, tw.asarray)
    assert v.replicated
    for member in tw.unpack(v):
        assert_allclose(member, want, rtol=1e-12)
    if "negative.at" not in statement:  # a trace cannot count the repeats in a tensor
        for x in tw.Variable(START), v.assign(START):
            tw.function(lambda x: [run(x, tw.asarray), None][1])(x)
            assert_allclose(x, want, rtol=1e-12)


def test_so_does_a_variable_on_a_mesh(tw_cluster):
    for statement in STATEMENTS:
        run = function_of(statement)
        v = tw.Variable(tw.shard(START, ("workers", None), mesh=tw_cluster.mesh))
        run(v, tw.asarray)
        assert_allclose(v.numpy(), *outcomes(run, 0), rtol=1e-12, err_msg=statement)


def test_parts_of_complex_numbers():
    def double(v, _):
        v.real *= 2

    v = tw.Variable(START * (1 + 1j))
    bumps = among_bumps(double, v)
    assert any(np.array_equal(v, x + START * 1j) for x in outcomes(double, bumps))


def test_threads_lose_nothing(tw_cluster):
    v = tw.Variable(np.zeros((2, 2), int), device=tw_cluster.devices[0])

    @tw.function
    def traced():
        v[1, 1] += 1

    def work(_):
        for _ in range(25):
            np.add(v, 1, out=v)
            np.subtract(v, -1.0, out=v, casting="unsafe")
            v[0, 1] += 1
            v[[1], [0]] += 2
            traced()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert v.tolist() == [[400, 600], [800, 600]]


@pytest.mark.parametrize("how", ["eager", "captured", "passed", "replicated"])
def test_a_right_side_that_writes_loses_no_write(tw_cluster, how):
    start = [np.nan, 1]
    v = tw.Variable(tw.replicate(start, tw_cluster.devices) if how == "replicated" else start)

    def overwrite(v):
        v[1] = 10
        return 5

    captured, passed = tw.function(lambda: overwrite(v)), tw.function(overwrite)
    right = {"captured": lambda _: captured(), "passed": passed}.get(how, overwrite)
    for first in 1, np.nan:
        v[...] = first, 1
        v[0] += right(v)
        assert_array_equal(v, [first + 5, 10])
    v[...] = 1
    with pytest.raises(InvalidArgumentError, match="would undo that write"):
        v[1] += right(v)
        v.wait()
    v.clear_error()
    assert v.tolist() == [1, 10]


def test_a_right_side_that_writes_does_not_undo_another_thread(tw_cluster):
    v = tw.Variable([1, 1], device=tw_cluster.devices[0])

    def right():
        v[1] = 10
        with ThreadPoolExecutor(1) as pool:
            pool.submit(np.add.at, v, 0, 100).result()
        return 5

    v[0] += right()
    with pytest.raises(InvalidArgumentError, match="would undo that write"):
        v.wait()
    v.clear_error()
    assert v.tolist() == [101, 10]


def test_separate_statements_store_the_value_that_was_read():
    v = tw.Variable([1, 1])
    kept = v[[0]]
    kept += 1
    v += 10
    v[[0]] = kept
    assert v.tolist() == [2, 11]


def test_dtypes_follow_numpy():
    v = tw.Variable([1, 1])
    v[0] += 1.5
    with pytest.raises(TypeError):
        v[[1]] += 1.5
    with pytest.raises(TypeError):
        np.add(v, 1.5, out=v)
    with pytest.raises(TypeError):
        v[0] += "text"
    with pytest.raises(ZeroDivisionError):
        v[0] += 1 // 0
    assert v.tolist() == [2, 1]
    v += 1
    assert not updates.UNFINISHED


def test_a_failed_update_leaves_the_value(tw_cluster):
    v = tw.Variable([1, 2], device=tw_cluster.devices[0])
    with pytest.raises(IndexError):
        v[2] += 1
    v[tw.asarray([0, 5], device=v.device)] += 1
    with pytest.raises(IndexError):
        v.wait()
    v.clear_error()
    assert v.tolist() == [1, 2]


def test_an_update_that_needs_the_elements_here_is_refused():
    v, add = tw.Variable([1.0, 2.0]), np.frompyfunc(lambda x, y: x + y, 2, 1)
    with pytest.raises(FailedPreconditionError, match="one step"):
        add(v, 1, out=v, casting="unsafe")
    with pytest.raises(FailedPreconditionError, match="one step"):
        add.at(v, [0], 1)
    add(v.read(), 1, out=v, casting="unsafe")
    assert v.tolist() == [2, 3]


@pytest.mark.parametrize("wrap", [lambda f: f, tw.function], ids=["eager", "traced"])
def test_gradients_pass_through(wrap):
    v = tw.Variable([2.0, 3.0])

    def loss(x):
        v[[1]] *= x
        np.square(v, out=v)
        return tw.sum(v)

    assert float(tw.grad(wrap(loss))(2.0)) == 36
    assert_array_equal(v, [4, 36])


def test_a_part_needs_no_second_copy(tw_cluster_factory):
    (device,) = tw_cluster_factory(1, memory_limit=48 << 20).devices
    v = tw.Variable(tw.zeros((2048, 2048), device=device))
    np.add(v, 1, out=v)
    v[0, 0] += 1
    v[[0, 1]] *= 3
    np.square(v[0], out=v[0])
    assert v[:3, :2].tolist() == [[36, 9], [3, 3], [1, 1]]


@pytest.mark.parametrize(
    ("steps", "arities", "operands", "more", "cause"),
    [
        (["Neg"], [1], [2], {}, "lacks an operand"),
        (["Neg"], [2], [1], {}, "lacks an operand"),
        (["Neg"], [1], [1, 1], {}, "no step takes"),
        (["Neg"], [1, 1], [1], {}, "2 arities"),
        (["Neg"], [1], [1], {"1.T": tw.int8}, "none of the steps"),
        (["DestroyResourceOp"], [1], [0], {}, "cannot be a step"),
        (["TwUpdateVariableBy"], [1], [0], {}, "cannot hold"),
    ],
)
def test_malformed_steps_are_refused(steps, arities, operands, more, cause):
    attrs = {"dtype": tw.float64, "steps": steps, "arities": arities, "operands": operands, **more}
    with pytest.raises(tw.errors.InvalidArgumentError, match=cause):
        tw.raw_op("TwUpdateVariableBy", tw.Variable([1.0])._resource, [1.0], **attrs)
