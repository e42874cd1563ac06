"""Ctrl-C at each moment at which Python could raise it."""

import contextlib
import functools
import gc
import inspect
import itertools
import signal
import sys
import time

import numpy as np
import pytest

import tensorwire as tw
from tensorwire._clusters.connection import _open
from tensorwire._core.downloads import _forbidden
from tensorwire._core.scope import current_scope
from tests import support


def interruptions(action):
    """Runs the action again and again, with Ctrl-C a little later each time, and yields after each.

    Python looks for signals when a function starts and when a built-in one returns.
    """
    for moment in itertools.count():
        left = moment

        def strike(frame, event, _):
            nonlocal left
            resumed = frame.f_code.co_flags & inspect.CO_GENERATOR
            if event == "c_return" or (event == "call" and not resumed):
                left -= 1
                if left < 0:
                    raise KeyboardInterrupt

        gc.disable()  # others' garbage may have finalizers
        try:
            sys.setprofile(strike)
            action()
            sys.setprofile(None)
            time.sleep(0)  # which raises an interrupt that was put off
        except KeyboardInterrupt:
            yield  # while the traceback lives, as it does in a notebook
        else:
            assert left >= 0, f"the interrupt at moment {moment} was swallowed"
            assert moment
            return
        finally:
            gc.enable()


def settings():
    return current_scope(), _forbidden.get()


def in_blocks():
    with tw.device("cpu"), tw.synchronous(), tw.no_downloads():
        tw.ones(2) + 1


class Model:
    @tw.function
    def twice(self, x):
        return x + x


ACTIONS = {
    "blocks": in_blocks,
    "decorator": tw.device("cpu")(lambda: tw.ones(2)),
    "tape": lambda: tw.grad(tw.sin)(1.0),
    "trace": lambda: tw.function(tw.sin)(1.0),
    "method": lambda: Model().twice(1.0),
    "branch": lambda: tw.cond(tw.asarray(True), lambda: 1.0, lambda: 2.0),
    "view": lambda sizes=itertools.count(5000): tw.zeros(next(sizes))[1:],  # noqa: B008
}


@pytest.mark.parametrize("name", ACTIONS)
def test_nothing_stays_in_force_and_no_interrupt_is_lost(name):
    ACTIONS[name]()  # for its imports
    before = settings()
    for _ in interruptions(ACTIONS[name]):
        assert settings() == before


def test_no_profile_stays_in_force():
    """It has a process of its own, since a profile takes in every cluster that is open."""
    support.run_client("""
        from tensorwire._core.downloads import TALLIES
        from tests.reliability.test_interrupts import interruptions

        def profiled():
            with tw.profile():  # which raises if an earlier one is in force
                pass

        profiled()
        for _ in interruptions(profiled):
            assert not TALLIES
    """)


def test_dropping_what_holds_resources_runs_no_python():
    with support.worker() as worker:
        held = [tw.connect([worker.address]), Model(), tw.function(tw.sin)]
        held += [tw.Variable(tw.replicate(1.0, held[0].devices))]
        held[0].publish("v", held[-1])
        held[1].twice(held[2](1.0))
        gc.collect()
        calls = []
        (teardown,) = [each for each in _open if each.cluster == held[0]._id]
        sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code))
        held.clear()
        gc.collect()
        sys.setprofile(None)
        support.eventually(lambda: teardown not in _open)
    # Hypothesis times each collection, once any of its tests has run.
    assert set(calls) <= {callback.__code__ for callback in gc.callbacks}


def test_dropping_a_cluster_that_started_processes_runs_no_python():
    held = [tw.LocalCluster(1)]
    held[0].close()
    gc.collect()
    calls = []
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code))
    held.clear()
    gc.collect()
    sys.setprofile(None)
    assert set(calls) <= {callback.__code__ for callback in gc.callbacks}


def members(p):
    return [member.tolist() for member in tw.unpack(p)]


def add(w, y):
    w += y


WRITES = {
    "add": add,
    "assign": lambda w, y: w.__setitem__(..., w + y),
    "rehearsed": lambda w, y: np.add(y, w, out=w),
    "part": lambda w, y: add(w[1:], y),
}


@pytest.mark.parametrize("make", [tw.Variable, lambda p: p], ids=["variable", "tensor"])
@pytest.mark.parametrize("write", WRITES)
def test_an_even_write_leaves_a_value_replicated(tw_cluster, make, write):
    w = make(tw.replicate(np.zeros(2), ["cpu", tw_cluster.devices[0]]))
    WRITES[write](w, 1.0)
    for _ in interruptions(functools.partial(WRITES[write], w, 1.0)):
        first, second = members(w)
        assert w.replicated and first == second


def on_one(w, y):
    with tw.device(w.devices[1]):
        w += 1


@pytest.mark.parametrize(
    ("make", "write"),
    [
        *itertools.product([tw.Variable, lambda p: p], [add, on_one]),
        (tw.Variable, tw.function(add)),
        (tw.Variable, lambda w, y: tw.unpack(w)[0].assign_add(1.0)),
    ],
)
def test_an_uneven_write_never_leaves_unequal_replicas(tw_cluster, make, write):
    w = make(tw.replicate(np.zeros(1), tw_cluster.devices))
    y = tw.scatter(np.arange(2.0), tw_cluster.devices)
    write(w, y)
    w[...] = 0
    for _ in interruptions(functools.partial(write, w, y)):
        assert not w.replicated or members(w) == [[0], [0]]
        w[...] = 0


@pytest.mark.parametrize("wrap", [lambda f: f, tw.function], ids=["eager", "traced"])
def test_a_real_signal_in_a_loop_of_writes(tw_cluster, wrap):
    w = tw.Variable(tw.replicate(0.0, tw_cluster.devices))
    step = wrap(lambda: w.assign_add(1.0))
    step()
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        for _ in range(30):
            with contextlib.suppress(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_VIRTUAL, 0.002)
                for _ in itertools.count():
                    step()
            first, second = members(w)
            assert w.replicated and first == second
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


def test_one_interrupt_ends_a_wait_for_room_between_two_members(tw_cluster_factory):
    cluster = tw_cluster_factory(2)
    w = tw.Variable(tw.replicate(0, cluster.devices)).wait()
    count, seen = 0, None

    def interrupt_if_stuck(*_):
        nonlocal seen
        if seen == count:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt
        seen = count

    before = signal.signal(signal.SIGALRM, interrupt_if_stuck)
    try:
        with support.frozen(cluster.workers[1].pid), contextlib.suppress(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.2, 0.2)
            while count < 100_000:
                w += 1
                count += 1
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    assert seen == count
    assert w.replicated and members(w) in ([count] * 2, [count + 1] * 2)
