"""Where calls run, how they fail, and what they leave behind."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tensorwire as tw
from tensorwire import errors
from tests.support import frozen

X = np.arange(4.0)


def held(cluster):
    keys = "live_tensors", "live_bytes", "functions", "steps"
    return [[row[key] for key in keys] for row in cluster.stats()]


def test_edges_both_ways_and_through_this_process(w0, w1):
    @tw.function
    def f(x):
        for device in w0, w1, w0, "cpu", w1, w0:
            with tw.device(device):
                x = x * 2 + 1
        return x

    results = [f(X + i) for i in range(50)]
    for i, y in enumerate(results):
        assert y.device == w0
        assert_array_equal(y, (X + i) * 64 + 63)


def test_several_devices_of_one_worker(tw_cluster_factory):
    a, b, c, _ = tw_cluster_factory(2, devices_per_worker=2).devices
    f = tw.function(lambda x: [(x.to_device(d) + i) for i, d in enumerate([b, c, a])])
    results = f(tw.asarray(X, device=a))
    assert [y.device for y in results] == [b, c, a]
    assert_array_equal(results, [X, X + 1, X + 2])


def test_trivial_functions(w0):
    x, v = tw.asarray(X, device=w0), tw.Variable(0, device=w0)
    assert tw.function(lambda: None)() is None
    assert tw.function(lambda x: ())(x) == ()
    same, again = tw.function(lambda x: (x, x))(x)
    same += 1
    assert again.device == w0
    assert same is again is x  # as in Python
    assert_array_equal(x, X + 1)
    assert tw.function(lambda: (v.assign_add(1), None)[1])() is None
    assert int(v) == 1


def test_a_call_returns_before_its_workers_have_run(tw_cluster, w0, w1):
    f = tw.function(lambda x: x.to_device(w1) + 1)
    x = tw.asarray(X, device=w0)
    f(x).wait()
    with frozen(tw_cluster.workers[0].pid):
        y = f(f(x + 1).to_device(w0))
        assert (y.shape, y.device, y.is_ready()) == ((4,), w1, False)
    assert_array_equal(y, X + 3)


def test_output_devices(w0, w1):
    v = tw.Variable(X, device=w0)
    x = tw.asarray(X, device=w0)

    def body(x):
        return x + 1, {"v": v, "same": x}, x * 2

    moved, rest, stayed = tw.function(body, output_devices=["/task:1", w1, "cpu", None])(x)
    assert (moved.device, rest["same"].device, stayed.device) == (w1, "cpu", w0)
    assert rest["v"] is v
    with pytest.raises(errors.InvalidArgumentError, match="4 results, but output_devices lists 1"):
        tw.function(body, output_devices=[w1])(x)


def test_partial_names(tw_cluster, w0, w1):
    def on(name, **options):
        def body():
            with tw.device(name):
                return tw.ones(2) + tw.ones(2, device=name)

        return tw.function(body, **options)

    assert on("/job:worker/task:1")().device == w1
    for soft in False, True:
        with pytest.raises(errors.InvalidArgumentError, match=r"several tasks.*task:0.*task:1"):
            on("/job:worker", soft_placement=soft)()
    with pytest.raises(errors.InvalidArgumentError, match="no device matches"):
        on("/device:GPU:0")()
    with pytest.raises(errors.InvalidArgumentError, match="not a device name"):
        on("nonsense", soft_placement=True)()
    assert on("/device:GPU:0", soft_placement=True)().device == "cpu"
    with tw.device(w1):
        assert on("/job:worker")().device == w1
        assert on("/device:GPU:0", soft_placement=True)().device == w1


def test_a_traced_value_knows_its_device(w0, w1):
    @tw.function
    def f(small, large):
        y = small[0] + large
        return tw.zeros(1, device=y.device), tw.zeros_like(small)

    assert [y.device for y in f(tw.ones(2, device=w0), tw.ones(9, device=w1))] == [w1, w0]


def test_clusters_do_not_mix(w0, tw_cluster_factory):
    other = tw_cluster_factory(1).devices[0]
    with pytest.raises(errors.InvalidArgumentError, match="different clusters"):
        tw.function(lambda x: x.to_device(other))(tw.ones(2, device=w0))


def test_sizes_that_depend_on_data(w0, w1):
    @tw.function
    def f(x):
        chosen = x[x > 1].to_device(w1)
        assert chosen.shape == (None,)
        return chosen, tw.mean(chosen), tw.unique_values(tw.concat([chosen, chosen]))

    for array in X, X + 1:
        chosen, mean, unique = f(tw.asarray(array, device=w0))
        assert chosen.shape == array[array > 1].shape
        assert float(mean) == array[array > 1].mean()
        assert_array_equal(unique, array[array > 1])
    assert_array_equal(tw.function(lambda x: x * x.shape[0])(f(X)[0]), [4, 6])


def test_values_made_in_a_trace_can_be_written(w0):
    def body(x):
        made = [tw.asarray([1.0, 2, 3, 4]), tw.zeros(4), x + 0, tw.asarray(x, copy=True)]
        before = [tw.asarray(y, copy=True) for y in made]
        for y in made:
            y[1] = x[2]
            y += x
            y[y > 3] = 0.5
        return made + before

    x = tw.asarray(X, device=w0)
    f = tw.function(body)
    for _ in range(2):
        for traced, eager in zip(f(x), body(x), strict=True):
            assert traced.device == eager.device
            assert_array_equal(traced, eager)


def test_draws_without_a_key_advance_and_agree_with_eager(w0):
    def inner():
        return tw.random.integers(3, high=1000, device=w0)

    def body(nested):
        return tw.random.normal(3, device=w0), nested(), tw.random.uniform(3)

    tw.random.seed(1)
    eager = [body(inner) for _ in range(3)]
    f, nested = tw.function(body), tw.function(inner)
    tw.random.seed(1)
    f.explain(nested)
    assert_array_equal([f(nested) for _ in range(3)], eager)
    assert not np.array_equal(eager[0], eager[1])


def test_scalars_and_seeds_travel_with_the_call(w0):
    f = tw.function(lambda x, rate: x * (1 - rate) + tw.random.normal(4, device=w0))
    plan = f.explain(tw.ones(4, dtype=tw.float32, device=w0), 0.5)
    assert (list(plan.components), plan.transfers) == ([w0], [])


def failing(w0, w1):
    @tw.function
    def lookup(x, i):
        with tw.device(w1):
            picked = tw.take(x, i)
        return picked.to_device(w0) + 1, x + 1

    return lookup, inspect.getsourcelines(lookup.__wrapped__)[1] + 3


def test_the_root_cause_names_function_node_device_and_line(tw_cluster, w0, w1):
    before = held(tw_cluster)
    f, line = failing(w0, w1)
    x = tw.asarray(X, device=w0)
    for result in f(x, np.array([9])):
        with pytest.raises(errors.OutOfRangeError) as caught:
            result.numpy()
        for part in "function lookup", "node GatherV2_", str(w1), f"{__file__}:{line}":
            assert part in str(caught.value)
    assert_array_equal(f(x, np.array([2]))[0], [3])
    del f, x, result, caught
    assert held(tw_cluster) == before


def test_a_failed_argument_fails_the_call_with_its_own_error(w0, w1):
    bad = tw.take(tw.asarray(X, device=w0), tw.asarray([9], device=w0))
    with pytest.raises(errors.OutOfRangeError):
        tw.function(lambda x: x.to_device(w1) + 1)(bad).wait()


def test_synchronous_calls_raise_at_once(w0, w1):
    f, _ = failing(w0, w1)
    v = tw.Variable([0.0], device=w1)
    effect = tw.function(lambda i: (v.assign(tw.take(X, i.to_device(w0))), None)[1])
    with tw.synchronous():
        assert all(y.is_ready() for y in f(X, np.array([1])))
        for call in lambda: f(X, np.array([9])), lambda: effect(np.array([9])):
            with pytest.raises(errors.OutOfRangeError):
                call()


def test_a_failure_that_no_result_shows_reaches_sync(w0):
    v = tw.Variable([0.0], device=w0)
    tw.function(lambda i: (v.assign(tw.take(X, i.to_device(w0))), None)[1])(np.array([9]))
    with pytest.raises(errors.OutOfRangeError):
        tw.sync()


def test_shape_mistakes_raise_while_tracing():
    with pytest.raises(errors.InvalidArgumentError, match=f"MatMul.*{__file__}"):
        tw.function(lambda x: x @ x)(np.ones((2, 3)))


@pytest.mark.parametrize(
    ("use", "advice"),
    [
        (lambda x: 1 if x[0] > 0 else 2, r"Python bool.*tw\.cond.*tw\.while_loop"),
        (lambda x: x.numpy(), "return it"),
        (np.asarray, "return it"),
        (lambda x: float(x[0]), "return it"),
        (lambda x: range(x[0].astype(int)), "tw.while_loop"),
        (lambda x: x.wait(), "return it"),
    ],
)
def test_reading_a_traced_value_shows_the_fix(use, advice):
    with pytest.raises(errors.DTypeError, match=advice):
        tw.function(use)(X)


def test_a_value_that_escaped_its_trace_shows_the_fix():
    kept = []

    @tw.function
    def leaky(x):
        kept.append(x + 1)

    leaky(X)
    (x,) = kept
    identity, closure = tw.function(lambda y: y), tw.function(lambda: x + 1)
    for use in x.numpy, closure, lambda: x + 1, lambda: bool(x), lambda: identity(x):
        with pytest.raises(errors.FailedPreconditionError, match="return it from leaky"):
            use()


def test_writes_that_the_caller_would_not_see_are_refused(w0):
    captured, packed = tw.ones(4, device=w0), tw.replicate(X, [w0])

    def add(target):
        target += 1

    def set_item(target):
        target[0] = 1

    for write in add, set_item:
        for target in captured, packed:
            for f in tw.function(write), tw.function(lambda _, w=write, t=target: w(t)):
                with pytest.raises(errors.FailedPreconditionError, match=r"tw\.Variable"):
                    f(target)
    with pytest.raises(errors.FailedPreconditionError, match="make it outside"):
        tw.function(tw.Variable)(X)
    assert_array_equal(captured, np.ones(4))


def test_a_thousand_dropped_functions_leave_nothing(tw_cluster, w0, w1):
    x = tw.asarray(X, device=w0)
    before = held(tw_cluster)
    for i in range(1000):
        f = tw.function(lambda x, i=i: (x + i).to_device(w1) * 2)
        y = f(x)
    assert [row["functions"] for row in tw_cluster.stats()] == [row[2] + 1 for row in before]
    del f
    assert_array_equal(y, (X + 999) * 2)
    del y
    assert held(tw_cluster) == before


def test_calls_survive_their_function(tw_cluster, w0, w1):
    f = tw.function(lambda x: (x + 1).to_device(w1) * 2)
    x = tw.asarray(X, device=w0)
    f(x).wait()
    with frozen(tw_cluster.workers[0].pid):
        y = f(x)
        del f
    assert_array_equal(y, (X + 1) * 2)


def test_a_function_outlives_a_workers_restart(tw_cluster_factory):
    cluster = tw_cluster_factory(2)
    a, b = cluster.devices
    f = tw.function(lambda x: (x.to_device(a) + 1).to_device(b) * 2)
    assert_array_equal(f(X), (X + 1) * 2)
    cluster.workers[0].kill()
    with pytest.raises(errors.UnavailableError):
        f(X).wait()
    cluster.workers[0].restart()
    assert_array_equal(f(X), (X + 1) * 2)
    cluster.close()
    with pytest.raises(errors.FailedPreconditionError, match="closed"):
        f(X)
