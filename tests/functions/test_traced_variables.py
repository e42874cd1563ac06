"""Variables in functions: program order holds across eager ops, calls and workers."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tensorwire as tw


def test_order_across_eager_ops_calls_and_workers(w0, w1):
    a, b, here = tw.Variable(1, device=w0), tw.Variable(0, device=w1), tw.Variable(0)

    @tw.function
    def step():
        old = a.read()
        a.assign((a * 3 + b) % 1009)
        b.assign_add(old)
        here.assign(here + a)
        return old + b

    x, y, z, results, expected = 1, 0, 0, [], []
    for i in range(100):
        results.append(step())
        b -= i
        old, x = x, (x * 3 + y) % 1009
        y, z = y + old, z + x
        expected.append(old + y)
        y -= i
    assert [int(result) for result in results] == expected
    assert (int(a), int(b), int(here)) == (x, y, z)


def test_operators_and_items_write(w0):
    @tw.function
    def f(v, rate):
        v += 1
        v *= 3
        v[0] = rate
        v -= rate * v
        return v

    v = tw.Variable(np.zeros(2, "float32"), device=w0)
    assert f(v, 0.5) is v
    assert_array_equal(v, [0.25, 1.5])


def test_variables_of_one_kind_share_a_trace_unless_they_are_the_same(w0):
    traces = []

    @tw.function
    def f(a, b):
        traces.append(1)
        a.assign_add(1)
        b.assign(b * 10)
        return a.read()

    u, v, w = (tw.Variable(1, device=w0) for _ in range(3))
    assert [int(f(u, v)), int(f(v, u)), len(traces)] == [2, 11, 1]
    assert [int(f(w, w)), int(f(u, u)), len(traces)] == [20, 210, 2]


@pytest.mark.parametrize("same_first", [False, True])
@pytest.mark.parametrize("nested", [False, True])
def test_a_variable_that_is_both_passed_and_captured(w0, same_first, nested):
    captured, other = tw.Variable(0, device=w0), tw.Variable(0, device=w0)

    def body(v):
        v.assign(1)
        captured.assign(captured * 10 + 5)
        return v.read()

    inner = tw.function(body)
    f = tw.function(lambda v: inner(v)) if nested else inner
    cases = [(captured, 15, 15), (other, 1, 5)]
    for v, result, left in (cases if same_first else cases[::-1]) * 2:
        captured.assign(0)
        assert (int(f(v)), int(captured)) == (result, left)


def test_handles_from_lookup_are_the_same_variable(tw_cluster, w0):
    v = tw.Variable(0, device=w0)
    tw_cluster.publish("same", v)
    try:
        first, second = tw_cluster.lookup("same"), tw_cluster.lookup("same")
        f = tw.function(lambda a, b: (a.assign(2), b.assign(b * 3), v.read())[2])
        assert int(f(first, second)) == 6
        assert f.explain(first, second).components[w0].count("_Arg") == 1
    finally:
        tw_cluster.unpublish("same")


def test_an_access_stays_with_its_variable_inside_a_scope(w0, w1):
    v = tw.Variable(np.ones(2), device=w0)

    @tw.function
    def f():
        with tw.device(w1):
            return v.assign_add(1).read(), v * 2

    assert [y.device for y in f()] == [w0, w1]


def test_a_failed_call_marks_the_variables_that_it_would_have_written(w0, w1):
    v = tw.Variable([1.0], device=w0)
    f = tw.function(lambda i: v.assign_add(tw.take(tw.ones(2, device=w1), i)))
    f(np.array([5]))
    with pytest.raises(tw.errors.OutOfRangeError):
        v.numpy()
    v.clear_error()
    assert_array_equal(f(np.array([1])), [2])


def test_a_scalar_update_is_stretched_where_the_variable_is(tw_cluster, w0):
    v = tw.Variable(tw.zeros(100_000, device=w0))
    before = tw_cluster.stats()[0]["bytes_received"]
    v += 1
    tw.function(v.assign_add)(2.0)
    assert tw_cluster.stats()[0]["bytes_received"] - before < 1000
    assert float(tw.min(v)) == 3
