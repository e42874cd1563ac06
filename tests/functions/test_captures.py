"""A call sees what the function captures as it is now."""

import dataclasses
import functools
import gc
import random
import sys
import types
import warnings
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tensorwire as tw

X = np.arange(4.0)
SCALE = 2
KINDS = ["array", "strided", "borrowed", "local", "remote"]


def make(kind, size, worker):
    return {
        "array": lambda: np.ones(size),
        "strided": lambda: np.ones(2 * size)[::2],
        "borrowed": lambda: tw.asarray(np.ones(size)),
        "local": lambda: tw.ones(size),
        "remote": lambda: tw.ones(size, device=worker),
    }[kind]()


def counted(f):
    """Returns the traced function, and a list that grows at each trace."""
    traces = []
    return tw.function(lambda *a: (traces.append(1), f(*a))[1]), traces


def scaled(x):
    return x * SCALE


class Layer:
    gain = 1

    def __init__(self, w):
        self.w, self.training, self.calls = w, True, 0

    @property
    def factor(self):
        return self.gain * (2 if self.training else 1)

    def __call__(self, x):
        return x * self.w * self.factor

    @tw.function
    def traced(self, x):
        return self(x)


class Slotted:
    __slots__ = ("training", "w")

    def __init__(self, w):
        self.w, self.training = w, True

    def __call__(self, x):
        return x * self.w * (2 if self.training else 1)


@dataclasses.dataclass
class Record:
    w: object
    training: bool = True

    def __call__(self, x):
        return x * self.w * (2 if self.training else 1)


def by_default(layer):
    return tw.function(lambda x, layer=layer: layer(x))


def by_keyword_default(layer):
    return tw.function(lambda x, *, layer=layer: layer(x))


def by_nested_function(layer):
    inner = tw.function(layer)
    return tw.function(lambda x: inner(x))


def by_containers(layer):
    held = {"layers": [(layer,)]}
    return tw.function(lambda x: held["layers"][0][0](x))


def by_key(layer):
    held = {(lambda x: layer(x)): None}
    return tw.function(lambda x: next(iter(held))(x))


def by_computed_name(layer):
    held, name = types.SimpleNamespace(part1=layer), 1
    return tw.function(lambda x: getattr(held, f"part{name}")(x))


ROUTES = {
    "itself": tw.function,
    "closure": lambda layer: tw.function(lambda x: layer(x)),
    "bound method": lambda layer: tw.function(layer.__call__),
    "partial": lambda layer: tw.function(functools.partial(lambda f, x: f(x), layer)),
    "argument": lambda layer: functools.partial(tw.function(lambda f, x: f(x)), layer),
    "grad": lambda layer: tw.function(tw.grad(lambda x: tw.sum(layer(x * x)) / 2)),
    "branch": lambda layer: tw.function(lambda x: tw.cond(x[1] > 0, layer, lambda x: x, x)),
    "default": by_default,
    "keyword default": by_keyword_default,
    "nested function": by_nested_function,
    "containers": by_containers,
    "key": by_key,
    "computed name": by_computed_name,
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("kind", [Layer, Slotted, Record])
def test_attributes_are_seen_however_the_object_is_reached(kind, route):
    layer = kind(tw.full(4, 3.0))
    f = ROUTES[route](layer)
    assert_array_equal(f(X), 6 * X)
    layer.training = False
    assert_array_equal(f(X), 3 * X)
    layer.w = tw.full(4, 5.0)
    assert_array_equal(f(X), 5 * X)
    layer.w += 1
    layer.training = True
    assert_array_equal(f(X), 12 * X)


def test_a_method_sees_its_instance_and_its_class(w0, monkeypatch):
    layer, x = Layer(tw.ones(4, device=w0)), tw.asarray(X, device=w0)
    assert_array_equal(layer.traced(x), 2 * X)
    layer.training = False
    assert_array_equal(layer.traced(x), X)
    monkeypatch.setattr(Layer, "gain", 3)
    assert_array_equal(layer.traced(x), 3 * X)
    layer.gain = 4
    assert_array_equal(layer.traced(x), 4 * X)
    del layer.gain
    monkeypatch.setattr(Layer, "__call__", lambda self, x: -x)
    assert_array_equal(layer.traced(x), -X)


def test_globals_modules_and_closures_may_be_rebound(monkeypatch):
    settings = types.ModuleType("settings")
    settings.offset, shift = 0, 0.0
    monkeypatch.setitem(sys.modules, "settings", settings)

    @tw.function
    def f(x):
        from settings import offset

        return scaled(x) + offset + shift

    x = tw.asarray(X)
    assert_array_equal(f(x), 2 * X)
    monkeypatch.setitem(globals(), "SCALE", 3)
    assert_array_equal(f(x), 3 * X)
    settings.offset = 1
    assert_array_equal(f(x), 3 * X + 1)
    shift = 0.5
    assert_array_equal(f(x), 3 * X + 1.5)
    monkeypatch.setitem(globals(), "scaled", tw.negative)
    assert_array_equal(f(x), 1.5 - X)


def test_containers_may_grow_and_change():
    steps, names, options = [tw.negative], {"a"}, {}
    f = tw.function(lambda x: [g(x) for g in steps][-1] + len(names) + options.get("add", 0))
    assert_array_equal(f(X), 1 - X)
    steps.append(tw.square)
    assert_array_equal(f(X), X**2 + 1)
    names.add("b")
    assert_array_equal(f(X), X**2 + 2)
    options["add"] = 5
    assert_array_equal(f(X), X**2 + 7)


@pytest.mark.parametrize("size", [4, 10_000])
@pytest.mark.parametrize("kind", KINDS)
def test_writes_to_captures_are_seen(w0, w1, kind, size):
    captured = make(kind, size, w1)
    f, traces = counted(lambda x: (x + captured, x[1:] + captured[1:]))
    x = tw.zeros(size, device=w0)
    results = []
    for _ in range(4):
        results.append(f(x))
        captured += 1
    for i, (whole, part) in enumerate(results):
        assert_array_equal(whole, np.full(size, i + 1.0))
        assert_array_equal(part, np.full(size - 1, i + 1.0))
    assert len(traces) <= (2 if isinstance(captured, tw.Tensor) else 4)


@pytest.mark.parametrize("writeable", [True, False])
@pytest.mark.parametrize("size", [4, 10_000])
def test_a_write_to_the_array_behind_a_tensor_is_seen(w0, size, writeable):
    array = np.ones(size)
    lent = array[:]
    lent.flags.writeable = writeable
    captured = tw.asarray(lent)
    f = tw.function(lambda x: x + captured)
    for value in 1, 2, 3:
        array[:] = value
        assert_array_equal(f(tw.zeros(size, device=w0)), np.full(size, value))


def test_a_write_is_seen_in_a_tensor_that_no_name_leads_to(w0):
    w = tw.ones(4, device=w0)
    source = iter(lambda: (w,), None)
    f = tw.function(lambda x: x * next(source)[0])
    assert_array_equal(f(X), X)
    w += 1
    assert_array_equal(f(X), 2 * X)


@pytest.mark.parametrize("how", ["plain", "transposed", "replicated"])
def test_replacing_weights_does_not_trace_again(tw_cluster, w0, how):
    def weight(value):
        w = tw.full((2, 2), value, device=w0)
        return {"plain": w, "transposed": w.T, "replicated": tw.replicate(w, tw_cluster.devices)}[
            how
        ]

    layers = [Layer(weight(1.0)), Layer(weight(1.0))]
    f, traces = counted(lambda x: (layers[1](layers[0](x)), layers[0].w))
    for step in range(1, 5):
        layers[0].w, layers[1].w = weight(float(step)), weight(0.5)
        layers[0].calls += 1
        y, w = f(tw.ones((2, 2)))
        assert_array_equal(y, np.full((2, 2), 2.0 * step))
        assert w._root is layers[0].w._root
    assert len(traces) == 1


def test_a_weight_of_another_shape_dtype_or_device_traces_again(w0, w1):
    layer = Layer(tw.ones(4, device=w0))
    for w in layer.w, tw.ones((2, 4), device=w0), tw.ones(4, device=w1), tw.Variable(X), 2j:
        layer.w = w
        traced, eager = layer.traced(X), layer(tw.asarray(X))
        assert_array_equal(traced.numpy(), eager.numpy(), strict=True)
        assert traced.device == eager.device


def test_tied_weights_may_part(w0):
    a = b = tw.ones(4, device=w0)
    f = tw.function(lambda: a + 2 * b)
    assert_array_equal(f(), np.full(4, 3))
    b = tw.zeros(4, device=w0)
    assert_array_equal(f(), np.ones(4))


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("remote", [False, True])
@pytest.mark.parametrize("view", [False, True])
def test_a_capture_that_python_reads_is_not_merely_fed(w0, view, remote, nested):
    n = tw.ones(2, dtype=tw.int64, device=w0 if remote else "cpu")
    read = n[:1] if view else n
    inner = tw.function(lambda x: x * read.tolist()[0] + n[0])
    f = tw.function(lambda x: inner(x)) if nested else inner
    for i in range(1, 4):
        assert_array_equal(f(X), X * i + i)
        n += 1


def test_gradients_use_the_weights_of_each_call(w0):
    layer = Layer(tw.ones(4, device=w0))

    def loss(w):
        layer.w = w
        return tw.sum(layer.traced(X) ** 2)

    for value in 1.0, 2.0:
        w = tw.full(4, value, device=w0)
        assert_allclose(tw.grad(loss)(w), 8 * value * X**2)


def test_going_back_to_an_earlier_state_uses_its_trace():
    layer = Layer(tw.ones(4))
    f, traces = counted(layer)
    for training in [True, False] * 3:
        layer.training = training
        assert_array_equal(f(X), X * (1 + training))
    assert len(traces) == 2


def test_a_function_that_changes_what_it_reads_runs_at_each_call():
    layer, a, b = Layer(1.0), tw.zeros(4), tw.ones(4)

    @tw.function
    def count(x):
        layer.calls += 1
        return x * layer.calls

    @tw.function
    def swap():
        nonlocal a, b
        a, b = b, a
        return a + 0

    assert [float(count(1.0)) for _ in range(3)] == [1, 2, 3]
    layer.calls = 0
    assert (float(count(1.0)), layer.calls) == (1, 1)
    assert [float(swap()[0]) for _ in range(3)] == [1, 0, 1]


def test_counters_and_logs_that_are_never_read_run_once():
    count, log, tally = 0, [], {"traces": 0}

    @tw.function
    def f(x):
        nonlocal count
        count += 1
        tally["traces"] += 1
        log.append("traced")
        return x

    f(X), f(X)
    assert (count, log, tally) == (1, ["traced"], {"traces": 1})


@pytest.mark.parametrize("source", ["generator", "numpy", "python"])
def test_draws_from_other_generators_are_new_at_each_call(source):
    rng = np.random.default_rng(0)
    draw = {
        "generator": lambda: rng.random(),
        "numpy": lambda: np.random.rand(),  # noqa: NPY002
        "python": lambda: random.random(),
    }[source]
    f = tw.function(lambda x: x + draw())
    assert len({float(f(0.0)) for _ in range(3)}) == 3


def test_the_warning_names_what_changed():
    model = types.SimpleNamespace(layers=[Layer(1.0)])
    f = tw.function(lambda x: model.layers[0](x))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for step in range(10):
            model.layers[0].w = float(step)
            assert float(f(1.0)) == 2 * step
    (warning,) = caught
    assert "because model.layers[0].w changed" in str(warning.message)


def test_traces_keep_neither_old_weights_nor_a_model_in_a_cycle(w0):
    layer = Layer(tw.ones(4, device=w0))
    layer.training = [layer]
    layer.traced(X)
    old = weakref.ref(layer.w)
    layer.w = tw.zeros(4, device=w0)
    assert old() is None
    held = weakref.ref(layer)
    del layer
    gc.collect()
    assert held() is None


def test_an_installed_library_is_not_walked_into_but_its_objects_weights_are_seen():
    linear_model = pytest.importorskip("sklearn.linear_model")
    model = linear_model.LinearRegression().fit(X[:, None], 2 * X)
    f, traces = counted(lambda x: x * model.predict(np.ones((1, 1))))
    assert_allclose([f(X), f(X)], [2 * X] * 2)
    assert len(traces) == 1
    model.fit(X[:, None], 3 * X)
    assert_allclose(f(X), 3 * X)
