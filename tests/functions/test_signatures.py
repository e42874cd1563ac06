"""What a function takes and gives, and when it is traced again."""

import collections
import functools
import gc
import threading
import warnings
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tensorwire as tw

Point = collections.namedtuple("Point", "x y")
X = np.arange(4, dtype="float32")


def counted(f, **options):
    """Returns the traced function, and a list that grows at each trace."""
    traces = []
    return tw.function(lambda *a, **k: (traces.append(1), f(*a, **k))[1], **options), traces


def test_traces_once_for_each_dtype_shape_and_device(w0, w1):
    f, traces = counted(lambda x: x + x)
    for array, device, count in [
        (X, w0, 1),
        (X + 1, w0, 1),
        (X[:2], w0, 2),
        (X.astype("int32"), w0, 3),
        (X, w1, 4),
        (X, "cpu", 5),
        (X + 2, w0, 5),
    ]:
        y = f(tw.asarray(array, device=device))
        assert_array_equal(y.numpy(), array + array, strict=True)
        assert (y.device, len(traces)) == (device, count)
    assert_array_equal(f(X), X + X)
    assert len(traces) == 5


def test_ints_bools_strings_and_none_are_constants():
    f, traces = counted(lambda x, mode: x + len(repr(mode)))
    for mode in [1, True, "one", None, 1, True, None]:
        assert_array_equal(f(X, mode), X + len(repr(mode)))
    assert len(traces) == 4


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int32", "complex64"])
def test_python_floats_are_weakly_typed_inputs(w0, dtype):
    def body(x, rate):
        rate *= 2
        return [
            x - rate * x,
            (1 - rate) ** 2 / -rate * x,
            tw.where(x == 1, x, rate),
            x * tw.asarray(rate),
            x * tw.exp(rate),
            tw.full_like(x, rate),
            tw.zeros(1, dtype=tw.result_type(x, rate)),
        ]

    f, traces = counted(body)
    x = tw.asarray(X.astype(dtype), device=w0)
    for rate in 0.25, 2.0:
        for traced, eager in zip(f(x, rate), body(x, rate), strict=True):
            assert_array_equal(traced.numpy(), eager.numpy(), strict=True)
    assert len(traces) == 1


def test_numpy_scalars_are_strongly_typed_inputs():
    f, traces = counted(lambda x, y: x * y)
    assert f(X, np.float64(2)).dtype == tw.float64
    assert_array_equal(f(X, np.float64(3)), X * 3)
    assert len(traces) == 1


def test_nesting_and_keywords_come_back_as_they_went(w0):
    @tw.function
    def f(tree, *, scale):
        return {"p": Point(tree["a"][0] * scale, [tree["b"].y]), "none": None, "n": 3, "s": "x"}

    result = f({"a": (tw.asarray(X, device=w0),), "b": Point(0, X + 1)}, scale=2.0)
    assert list(result) == ["p", "none", "n", "s"]
    assert type(result["p"]) is Point and type(result["p"].y) is list
    assert_array_equal(result["p"].x, 2 * X)
    assert_array_equal(result["p"].y[0], X + 1)
    assert (result["none"], int(result["n"]), result["s"]) == (None, 3, "x")


def test_other_objects_are_refused_by_name():
    with pytest.raises(tw.errors.DTypeError, match="cannot take a set"):
        tw.function(lambda x: x)({1})
    with pytest.raises(tw.errors.DTypeError, match="cannot return a set"):
        tw.function(set)()
    with pytest.raises(tw.errors.DTypeError, match="takes a function"):
        tw.function(3)


def test_the_enclosing_device_is_the_default_and_part_of_the_signature(w0, w1):
    f, traces = counted(lambda x: (x + 1, tw.ones(2)))
    x = tw.asarray(X, device=w0)
    assert [y.device for y in f(x)] == [w0, "cpu"]
    with tw.device(w1):
        assert [y.device for y in f(x)] == [w1, w1]
    assert [y.device for y in f(x)] == [w0, "cpu"]
    assert len(traces) == 2


@pytest.mark.parametrize("size", [4, 100_000])
def test_an_array_that_changes_during_the_trace_is_read_at_each_use(w0, size):
    buffer = np.zeros(size)

    @tw.function
    def f(x):
        for i in 1, 2, 2:
            buffer[:] = i
            x = x + buffer
        return x

    assert_array_equal(f(tw.zeros(size, device=w0)), np.full(size, 5.0))


@pytest.mark.parametrize("size", [4, 100_000])
def test_only_a_returned_argument_shares_its_array(w0, size):
    array = np.ones(size)
    same, *results = tw.function(lambda x: (x, x.to_device(w0), x + 0))(array)
    array[:] = 7
    assert_array_equal(same, array)
    for result in results:
        assert_array_equal(result, np.ones(size))


def test_a_large_capture_goes_to_a_worker_once(tw_cluster, w0):
    weights = np.ones(100_000)
    f = tw.function(lambda x: tw.sum(x * weights) + tw.sum(x + weights))
    x = tw.ones((), device=w0)
    before = tw_cluster.stats()[0]["bytes_received"]
    assert [float(f(x)) for _ in range(3)] == [300_000] * 3
    assert weights.nbytes <= tw_cluster.stats()[0]["bytes_received"] - before < 2 * weights.nbytes


def test_methods_have_traces_per_instance_that_end_with_it(w0):
    class Model:
        def __init__(self, scale):
            self.scale = tw.asarray(scale, device=w0)

        @tw.function
        def apply(self, x):
            """Scales."""
            return x * self.scale

    double, triple = Model(2.0), Model(3.0)
    assert_array_equal(double.apply(X), 2 * X)
    assert_array_equal(triple.apply(x=X), 3 * X)
    assert_array_equal(Model(4.0).apply(X), 4 * X)
    assert "Mul" in double.apply.explain(X).components[w0]
    assert (Model.apply.__name__, double.apply.__doc__) == ("apply", "Scales.")
    held = weakref.ref(double)
    del double
    assert held() is None


def test_nested_functions_are_traced_once_and_inlined(w0, w1):
    bias = tw.ones(4, dtype=tw.float32, device=w1)
    inner, traces = counted(lambda x, rate: x * rate + bias, output_devices=[w0])

    @tw.function
    def outer(x):
        closure = tw.function(lambda y: y + x)
        return closure(inner(inner(x, 2.0), 3.0))

    x = tw.asarray(X, device=w0)
    assert_array_equal(outer(x).numpy(), (X * 2 + 1) * 3 + 1 + X, strict=True)
    assert_array_equal(inner(x, 1.0), X + 1)
    assert len(traces) == 1
    assert not any("Call" in op for ops in outer.explain(x).components.values() for op in ops)


def test_a_function_may_call_itself_with_other_constants():
    @tw.function
    def power(x, n):
        return x if n == 1 else x * power(x, n - 1)

    assert_array_equal(power(X, 3), X**3)


def test_a_trace_that_holds_a_value_of_another_is_not_kept():
    box = []
    inner = tw.function(lambda: box[-1] * 2)

    def outer(x):
        box.append(x)
        return inner()

    assert_array_equal(tw.function(outer)(X), X * 2)
    assert_array_equal(tw.function(outer)(X + 1), X * 2 + 2)


def test_a_failed_trace_is_not_kept():
    attempts = []

    @tw.function
    def f(x):
        attempts.append(1)
        return x + 1 / (len(attempts) - 1)

    with pytest.raises(ZeroDivisionError):
        f(X)
    assert_array_equal(f(X), X + 1)
    assert_array_equal(tw.asarray(X) + 1, X + 1)


def test_retracing_warns_once_and_says_why():
    f = tw.function(functools.partial(lambda x, step: x + step))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for step in range(20):
            f(X, float(step))
        assert not caught
        for step in range(20):
            f(X, step)
    (warning,) = caught
    assert "keeps retracing" in str(warning.message) and "from 5 to 6" in str(warning.message)
    assert warning.filename == __file__


def test_threads_share_one_trace(w0, w1):
    def body(x):
        with tw.device(w1):
            return x * 2

    f, traces = counted(body)
    barrier, results = threading.Barrier(8), {}

    def call(i):
        x = tw.asarray(float(i), device=w0)
        barrier.wait()
        results[i] = [float(y) for y in [f(x) for _ in range(20)]]

    threads = [threading.Thread(target=call, args=(i,)) for i in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {i: [2.0 * i] * 20 for i in range(8)}
    assert len(traces) == 1


def test_a_function_keeps_a_cluster_open_only_through_its_captures():
    cluster = tw.LocalCluster(1)
    connection = weakref.ref(cluster._connection)
    f = tw.function(lambda x, device: x.to_device(device) + 1)
    with tw.device(cluster.devices[0]):
        assert float(f(tw.ones(()), cluster.devices[0])) == 2
    del cluster
    gc.collect()
    assert connection() is None
    assert float(f(1.0, "cpu")) == 2
