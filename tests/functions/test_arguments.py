"""Options, containers and dataclasses as arguments; the cache's bound; copies of a function."""

import collections
import copy
import dataclasses
import decimal
import pickle
import types

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tensorwire as tw

X = np.arange(4.0)


@dataclasses.dataclass(frozen=True)
class Frozen:
    value: object


@dataclasses.dataclass(slots=True)
class State:
    w: object
    step: int = 0


class Equal:
    def __init__(self, value):
        self.value = value

    def __eq__(self, other):
        return self.value == other.value

    def __hash__(self):
        return hash(self.value)


class Params(dict):
    def __init__(self, name, **items):
        super().__init__(items)
        self.name = name


class Row(list):
    pass


class Dotted(dict):
    def __init__(self, **items):
        super().__init__(items)
        self.__dict__ = self


def tagged(value):
    row = Row()
    row.value = value
    return row


OPTIONS = {
    "frozen dataclass": (Frozen, lambda o: o.value),
    "dataclass": (State, lambda o: o.w),
    "namespace": (lambda v: types.SimpleNamespace(value=v), lambda o: o.value),
    "class": (Equal, lambda o: o.value),
    "nested": (lambda v: Frozen((Frozen(v),)), lambda o: o.value[0].value),
    "frozenset": (lambda v: frozenset([v]), min),
    "key": (lambda v: {v: None}, min),
    "tuple key": (lambda v: {(v,): None}, lambda o: min(o)[0]),
    "attribute": (tagged, lambda o: o.value),
}


@pytest.mark.parametrize("holder", OPTIONS)
def test_equal_options_of_another_type_or_sign_have_their_own_trace(holder):
    hold, take = OPTIONS[holder]
    traces = []
    f = tw.function(lambda x, options: (traces.append(1), x * take(options))[1])
    x = np.int8([100])
    for value in [2, 2.0, 0.0, -0.0, True, 1] * 2:
        result, expected = f(x, hold(value)).numpy(), x * value
        assert (result.dtype, result.tobytes()) == (expected.dtype, expected.tobytes())
    assert len(traces) == 6


def test_equal_decimals_that_print_differently_have_their_own_trace():
    f = tw.function(str)
    assert [f(decimal.Decimal(text)) for text in ("2", "2.0")] == ["2", "2.0"]


def test_subclasses_keep_their_attributes(w0):
    @tw.function
    def f(params, row, dotted):
        result = Params(params.name + "!", w=params["w"] * row[0] + dotted.bias)
        result.total = row.extra + len(params.name)
        return result

    for name, extra in ("a", X), ("bc", X + 1), ("bc", X + 2):
        row = Row([2.0])
        row.extra = extra
        result = f(Params(name, w=tw.asarray(X, device=w0)), row, Dotted(bias=1.0))
        assert (type(result), result.name) == (Params, name + "!")
        assert_array_equal(result["w"], 2 * X + 1)
        assert_array_equal(result.total, extra + len(name))


def test_a_defaultdict_keeps_its_default_and_an_ordered_dict_its_order():
    f = tw.function(lambda d: (d["x"] + d["absent"], d))
    for default in 1, 2, 2:
        d = collections.defaultdict(always(default), x=X)
        y, returned = f(d)
        assert_array_equal(y, X + default)
        assert (d["absent"], len(d), returned["other"]) == (default, 2, default)
    ordered = collections.OrderedDict(a=1.0, b=2.0)
    ordered.move_to_end("a")
    result = tw.function(lambda d: d)(ordered)
    assert (type(result), list(result), float(result["a"])) == (type(ordered), ["b", "a"], 1)


def always(value):
    return lambda: value


def edit(state, log, x):
    state["n"] += 1
    state["rate"] *= 0.5
    state["w"] = state["w"] - state["rate"] * x
    state["inner"].step += 1
    state["last"] = [x, state.pop("old", None), state["inner"]]
    log.append(tw.sum(x))
    log.reverse()


@pytest.mark.parametrize("nested", [False, True])
def test_changes_to_containers_reach_the_caller(w0, nested):
    inner = tw.function(edit)
    f = tw.function(lambda *args: inner(*args)) if nested else inner
    x = tw.asarray(X.astype("float32"), device=w0)
    for _ in range(2):  # the second time from the traces
        state, log = {"n": 0, "rate": 1.0, "w": x, "inner": State(x), "old": "text"}, ["start"]
        held = state["inner"]
        f(state, log, x)
        assert (state["n"], state["rate"], held.step, "old" in state) == (1, 0.5, 1, False)
        assert (type(state["n"]), type(state["rate"])) == (int, float)
        assert_array_equal(state["w"].numpy(), X.astype("float32") / 2, strict=True)
        assert state["last"][0] is x and state["last"][1] == "text" and state["last"][2] is held
        assert (float(log[0]), log[1:]) == (6, ["start"])


def test_a_change_to_a_container_that_is_reached_twice_is_refused():
    state = {"n": 0}

    def bump(a, b):
        a["n"] += 1
        return b["n"]

    f = tw.function(bump)
    assert int(f({"n": 0}, {"n": 0})) == 0
    with pytest.raises(tw.errors.InvalidArgumentError, match="among its arguments twice"):
        f(state, state)
    for body in (lambda a: bump(a, state)), (lambda b: bump(state, b)):
        with pytest.raises(tw.errors.InvalidArgumentError, match="captures too"):
            tw.function(body)(state)


def test_dataclasses_go_through_calls_loops_and_gradients(w0):
    traces = []

    @tw.function
    def step(state):
        traces.append(1)
        slope = tw.grad(lambda s: tw.sum(s.value**2))(Frozen(state.w))
        return dataclasses.replace(state, w=state.w - slope.value / 4)

    state = State(tw.asarray(X, device=w0), tw.asarray(0, device=w0))
    state = step(step(state))
    assert (type(state), len(traces)) == (State, 1)
    last = tw.while_loop(lambda s: s.step < 3, lambda s: State(s.w * 2, s.step + 1), state)
    assert_array_equal(last.w, 2 * X)
    with pytest.raises(tw.errors.InvalidArgumentError, match=r"State\(.*\) and Frozen\(value=\*\)"):
        tw.while_loop(lambda s: s.step < 3, lambda s: Frozen(s.w), state)


@pytest.mark.parametrize("passed", [False, True])
@pytest.mark.parametrize("view", [lambda v, i: v[i : i + 2], lambda v, i: v.real[i : i + 2].T])
def test_a_view_of_a_variable_shows_the_functions_own_writes(w0, view, passed):
    v = tw.Variable(X, device=w0)

    def body(part, variable=v):
        before = part + 0
        variable.assign_add(10.0)
        return before, part + 0

    f = tw.function(body)
    for i in range(3):
        before, after = f(view(v, i), v) if passed else f(view(v, i))
        assert_array_equal([before, after], [X[i : i + 2] + 10 * i, X[i : i + 2] + 10 * i + 10])


def test_views_of_a_variable_that_is_not_written_share_a_trace(w0):
    v, traces = tw.Variable(X, device=w0), []
    f = tw.function(lambda part: (traces.append(1), part + v[0])[1])
    assert [float(f(v[i : i + 1])[0]) for i in range(4)] == [0, 1, 2, 3]
    assert len(traces) == 1


@pytest.mark.filterwarnings("ignore:.*keeps retracing")
def test_only_the_latest_traces_are_kept(tw_cluster, w0):
    traces, offset = [], 0
    f = tw.function(lambda x: (traces.append(1), x + offset)[1])
    often = tw.ones((1, 1), device=w0)
    before = tw_cluster.stats()[0]["functions"]
    for size in range(100):
        f(often), f(tw.ones(size, device=w0)).wait()
    assert len(traces) == 101
    for offset in range(80):
        assert float(f(often)[0, 0]) == 1 + offset
    assert tw_cluster.stats()[0]["functions"] - before <= 64


@tw.function
def doubled(x):
    return 2 * x


class Model:
    def __init__(self):
        self.w = tw.ones(4)
        self.compiled, self.bound = tw.function(self.forward), self.method

    def forward(self, x):
        return x * self.w

    @tw.function
    def method(self, x):
        return x * self.w


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_functions_are_pickled_and_copied_without_their_traces(clone):
    assert clone(doubled) is doubled
    moved = clone(tw.function(tw.negative, output_devices=["cpu"]))
    assert_array_equal(moved(X), -X)
    model = Model()
    model.compiled(X), model.bound(X)
    twin = clone(model)
    twin.w += 1
    for name in "compiled", "bound", "method":
        assert_array_equal([getattr(m, name)(X) for m in (model, twin)], [X, 2 * X])
        assert_array_equal(clone(getattr(twin, name))(X), 2 * X)


@pytest.mark.parametrize("value", [2.0, -2.0])
@pytest.mark.parametrize(
    "pick",
    [
        lambda a: a[a > 0],
        lambda a: a[a > 0, None],
        lambda a: a[..., a > 0],
        lambda a: tw.stack([a, a])[a > 0],
        lambda a: tw.stack([a, a])[a > 0, 1],
    ],
)
def test_a_scalar_mask_keeps_the_rank(w0, pick, value):
    a = tw.asarray(value, device=w0)
    result, rank = tw.function(lambda a: (pick(a) + 1, str(pick(a).ndim)))(a)
    expected = pick(a).numpy() + 1
    assert_array_equal(result.numpy(), expected, strict=True)
    assert rank == str(expected.ndim)
