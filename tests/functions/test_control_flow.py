"""`cond` and `while_loop`, outside and inside functions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tensorwire as tw
from tensorwire import errors
from tests.support import endless, frozen, ignore_unseen_errors

X = np.arange(4, dtype="float32")


@pytest.fixture(params=["eager", "traced"])
def mode(request):
    return tw.function if request.param == "traced" else lambda f: f


def test_cond_chooses_across_workers_and_has_only_its_branchs_effects(mode, w0, w1):
    taken, skipped = tw.Variable(0, device=w0), tw.Variable(0, device=w1)

    def if_true(x, extra):
        taken.assign_add(1)
        x += 1
        with tw.device(w1):
            return {"x": x * extra["k"], "n": 1, "none": None}

    def if_false(x, extra):
        skipped.assign_add(1)
        return {"none": None, "n": 2.5, "x": x}

    f = mode(lambda x: (tw.cond(tw.sum(x) > 0, if_true, if_false, x, {"k": 2}), taken.read()))
    x = tw.asarray(X, device=w0)
    for given, want, n, count in [(x, X * 2 + 2, 1, 1), (-x, -X, 2.5, 1), (x, X * 2 + 2, 1, 2)]:
        result, seen = f(given)
        assert_array_equal(result["x"].numpy(), want, strict=True)
        assert (float(result["n"]), result["none"], int(seen)) == (n, None, count)
    assert int(skipped) == 1


def test_the_branch_not_taken_cannot_fail(mode, w0):
    f = mode(lambda x, i: tw.cond(i < 4, lambda: x[i], lambda: -1.0))
    x = tw.asarray(X, device=w0)
    results = [f(x, tw.asarray(i, device=w0)) for i in (3, 9)]
    assert [(float(y), y.dtype) for y in results] == [(3, tw.float32), (-1, tw.float32)]


def test_cond_takes_python_bools_numbers_and_variables(w0):
    conditions = [True, False, 2, np.False_, tw.Variable(True, device=w0)]
    assert [int(tw.cond(p, lambda: 1, lambda: 0)) for p in conditions] == [1, 0, 1, 0, 1]


def test_branches_may_give_different_sizes(mode, w0):
    f = mode(lambda x: tw.cond(x[0] > 0, lambda: x[:1], lambda: x))
    assert [f(tw.asarray(X + i, device=w0)).shape for i in (0, 1)] == [(4,), (1,)]


def test_control_flow_does_not_wait_for_its_condition(tw_cluster, w0):
    x = endless(w0)
    y = tw.cond(x > 0, lambda: x + 1, lambda: x)
    z = tw.while_loop(lambda s: s < y, lambda s: s + 1, 0.0)
    assert not z.is_ready()
    tw_cluster.cancel()
    with pytest.raises(errors.CancelledError):
        z.wait()
    ignore_unseen_errors()


@pytest.mark.parametrize(
    ("p", "yes", "no", "message"),
    [
        (X > 0, 1, 1, "must be a scalar"),
        (None, 1, 1, "must be a scalar"),
        (np.True_, (X, X), X, r"nested differently: \(\*, \*\) and \*"),
        (np.True_, X, X.astype(int), "different dtypes, float32 and int64"),
        (np.True_, X, X[0], "different rank"),
        (np.True_, X, None, "one branch gives"),
    ],
)
def test_cond_refuses_what_does_not_fit(p, yes, no, message):
    with pytest.raises(errors.Error, match=message):
        tw.cond(p, lambda: yes, lambda: no)


def test_a_loop_spans_workers_and_starts_from_python_numbers(mode, w0, w1):
    a = tw.asarray(X, device=w0)

    def body(state):
        i, rest = state
        i += 1
        with tw.device(w0):
            h = rest["total"] * 0.5 + a * i
        with tw.device(w1):
            return i, {"name": rest["name"], "total": h + 1}

    f = mode(lambda n: tw.while_loop(lambda s: s[0] < n, body, (0, {"total": 0, "name": "x"})))
    for n in 0, 1, 7:
        total = np.zeros(4, "float32")
        for i in range(1, n + 1):
            total = total * 0.5 + X * i + 1
        i, rest = f(np.int64(n))
        assert (int(i), rest["name"], rest["total"].device) == (n, "x", w1)
        assert_array_equal(rest["total"].numpy(), total, strict=True)


def test_iterations_do_not_involve_this_process(tw_cluster, w0, w1):
    def body(state):
        return state[0] + 1, (state[1] + 1).to_device(w1).to_device(w0)

    def loop(x):
        return tw.while_loop(lambda s: s[0] < 500, body, (0, x))

    x = tw.zeros((), device=w0)
    assert not any(
        "cpu" in (t.source, t.destination) for t in tw.function(loop).explain(x).transfers
    )
    before = sum(row["bytes_to_client"] for row in tw_cluster.stats())
    _, y = loop(x)
    assert sum(row["bytes_to_client"] for row in tw_cluster.stats()) == before
    assert float(y) == 500


def test_nested_loops_and_branches_with_variables(mode, w0, w1):
    steps, longest = tw.Variable(0, device=w0), tw.Variable(0, device=w1)

    def collatz(state):
        n, length = state
        steps.assign_add(1)
        return tw.cond(n % 2 == 0, lambda: n // 2, lambda: n.to_device(w1) * 3 + 1), length + 1

    def body(start):
        _, length = tw.while_loop(lambda s: s[0] > 1, collatz, (start, 0))
        longest.assign(tw.maximum(longest, length))
        return start + 1

    f = mode(lambda x: (tw.while_loop(lambda n: n < 8, body, x), steps.read()))
    end, counted = f(tw.asarray(1, device=w0))
    assert (int(end), int(counted), int(longest)) == (8, 39, 16)


def test_a_variable_in_the_state_stays_itself(mode, w0):
    v = tw.Variable(1, device=w0)
    assert mode(lambda v: tw.while_loop(lambda v: v < 100, lambda v: v.assign(v * 2), v))(v) is v
    assert int(v) == 128


def test_a_loop_writes_into_its_state_and_may_shrink_it_by_data(mode, w0):
    def body(state):
        i, rest, out = state
        out[i] = tw.min(rest)
        return i + 1, rest[rest > out[i]], out

    f = mode(lambda x: tw.while_loop(lambda s: tw.any(s[1] > 0), body, (0, x, tw.zeros_like(x))))
    _, rest, out = f(tw.asarray([3, 1, 3, 2], device=w0))
    assert (out.tolist(), rest.shape) == ([1, 2, 3, 0], (0,))


def test_draws_differ_among_iterations_and_calls(mode, w0):
    def row(state):
        i, out = state

        def cell(state):
            j, out = state
            out[i, j] = tw.random.uniform((), device=w0)
            return j + 1, out

        return i + 1, tw.while_loop(lambda s: s[0] < 6, cell, (0, out))[1]

    f = mode(lambda: tw.while_loop(lambda s: s[0] < 6, row, (0, tw.zeros((6, 6), device=w0)))[1])
    tw.random.seed(3)
    draws = np.array([f(), f()])
    assert len(np.unique(draws)) == draws.size
    tw.random.seed(3)
    assert_allclose(f(), draws[0])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda x: (x, x), "nests the state differently"),
        (lambda x: x.astype("float64"), "from float32 into float64"),
        (lambda x: x[:2], r"from shape \(4,\) into \(2,\)"),
        (lambda x: None, "cannot turn value 0"),
    ],
)
def test_a_loop_refuses_a_body_that_changes_its_state(body, message):
    with pytest.raises(errors.Error, match=message):
        tw.while_loop(lambda x: x[0] < 0, body, X)


def test_a_branch_cannot_write_or_leak_to_the_code_around_it():
    def writes(x):
        y = x + 1
        return tw.cond(x[0] > 0, lambda: y.__iadd__(1), lambda: y)

    def leaks(x):
        kept = []
        tw.cond(x[0] > 0, lambda: kept.append(x + 1), lambda: None)
        return kept[0] + 1

    for f, message in (writes, "cannot write"), (leaks, "outside that trace"):
        with pytest.raises(errors.FailedPreconditionError, match=message):
            tw.function(f)(X)


def test_a_failure_ends_a_loop_on_every_worker(tw_cluster, w0, w1):
    x = tw.asarray(X, device=w1)
    total = tw.while_loop(
        lambda s: s[0] >= 0, lambda s: (s[0] + 1, s[1].to_device(w0) + x[s[0]]), (0, 0.0)
    )[1]
    with pytest.raises(errors.OutOfRangeError, match="while_loop"):
        total.wait()
    assert [row["steps"] for row in tw_cluster.stats()] == [0, 0]


def spinning(w0, w1, effect=lambda: None):
    def body(x):
        effect()
        return (x * 2).to_device(w1).to_device(w0)

    return tw.while_loop(lambda x: x < 1, body, tw.zeros((), device=w0))


def test_dropping_a_pure_loop_cancels_it(tw_cluster, w0, w1):
    before = [row["functions"] for row in tw_cluster.stats()]
    x = spinning(w0, w1)
    with pytest.raises(TimeoutError):
        x.wait(0.05)
    del x
    assert [(row["steps"], row["functions"]) for row in tw_cluster.stats()] == [
        (0, count) for count in before
    ]
    tw.sync()


def test_dropping_a_loop_with_effects_does_not(tw_cluster, w0):
    v = tw.Variable(0, device=w0)
    f = tw.function(
        lambda: tw.while_loop(lambda i: i < 99, lambda i: i + v.assign_add(1) * 0 + 1, 0)
    )
    f().wait()
    with frozen(tw_cluster.workers[0].pid):
        f()
    assert int(v) == 198


def test_cancel_ends_an_endless_loop(tw_cluster, w0, w1):
    v = tw.Variable(0, device=w1)
    x = spinning(w0, w1, lambda: v.assign_add(1))
    tw_cluster.cancel()
    with pytest.raises(errors.CancelledError):
        x.wait()
    assert [row["steps"] for row in tw_cluster.stats()] == [0, 0]
    assert int(v.assign(5)) == 5
    ignore_unseen_errors()
