import collections
import inspect
import itertools
import json

import numpy as np
import pytest

import tensorwire as tw
from tests.notebook.markup import HOSTILE, Page
from tests.support import endless, frozen, ignore_unseen_errors, within


@pytest.fixture
def slices(tmp_path):
    """Gives a profile's saved events by name, after checking the trace's form."""

    def read(profile):
        profile.save(tmp_path / "trace.json")
        records = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
        names = {(r["pid"], r.get("tid")): r["args"]["name"] for r in records if r["ph"] == "M"}
        events, lanes = collections.defaultdict(list), collections.defaultdict(list)
        for record in (r for r in records if r["ph"] == "X"):
            assert record["ts"] >= 0 and record["dur"] >= 0
            record.update(process=names[record["pid"], None], end=record["ts"] + record["dur"])
            events[record["name"]].append(record)
            lanes[record["pid"], record["tid"]].append(record)
        for key, lane in lanes.items():
            assert key in names
            assert all(a["end"] <= b["ts"] + 1e-3 for a, b in itertools.pairwise(lane))
        return events

    return read


def test_ops_copies_and_waits_are_on_one_clock(tw_cluster, slices):
    w0, w1 = tw_cluster.devices
    tw.cos(tw.ones(1, device=w0)).wait()
    with tw.profile() as p:
        a = tw.sin(np.ones((500, 500))).to_device(w0)
        b, line = a @ a, inspect.currentframe().f_lineno
        tw.tanh(b.to_device(w1)).numpy()
    tw.cos(a).wait()
    events = slices(p)
    story = ["Sin", "cpu → worker 0", "MatMul", "worker 0 → worker 1", "Tanh", "worker 1 → cpu"]
    assert set(events) == {*story, "wait"}
    chain = [event for name in story for event in events[name]]
    assert len(chain) == len(story)
    assert all(a["end"] <= b["ts"] + 1e-3 for a, b in itertools.pairwise(chain))
    assert [event["process"].split(" (")[0] for event in chain] == (
        ["client"] + ["worker 0"] * 2 + ["worker 1"] * 2 + ["client"]
    )
    assert [event["args"]["bytes"] for event in chain[1::2]] == [a.nbytes] * 3
    assert chain[2]["args"] == {"device": str(w0), "source": f"test_profile.py:{line}"}
    assert f"test_profile.py:{line + 1}" in [e["args"].get("source") for e in events["wait"]]
    for form in (p.summary(), repr(p), Page(p.summary()._repr_html_()).text):
        assert "3 ops, 3 copies" in form and all(name in form for name in story)
    assert "more rows" in p.summary(2)
    assert "worker 1 copies in" in Page(p._repr_html_()).texts


def test_functions_are_recorded_and_the_block_waits_for_its_work(tw_cluster, slices):
    w0, w1 = tw_cluster.devices

    def f(x):
        return tw.while_loop(lambda s: s[0] < 3, lambda s: (s[0] + 1, tw.sin(s[1])), (0, x))

    def g(x):
        return tw.sum(f(x)[1].to_device(w1))

    g.__name__ = HOSTILE
    with tw.profile() as p:
        total = tw.function(g)(tw.ones(4, device=w0))  # dropping it would cancel the loop
    assert total.is_ready()
    events = slices(p)
    assert [len(events[name]) for name in ("Sin", "worker 0 → worker 1", "Sum")] == [3, 1, 1]
    assert events["Sum"][0]["args"]["function"].startswith(HOSTILE)
    assert HOSTILE in Page(p._repr_html_()).text


def test_events_and_the_drawing_are_bounded_but_totals_are_whole(tw_cluster, slices):
    x = tw.ones(1, device=tw_cluster.devices[0]).wait()
    with tw.profile(max_events=10_000) as p:
        for _ in range(12_000):
            x + x
    assert len(slices(p)["AddV2"]) == 10_000
    assert "12,000 ops" in p.summary() and "last 2,000 events of worker 0" in p.summary()
    assert len(Page(p._repr_html_()).find("rect")) < 3000


def test_workers_may_come_and_go(tw_cluster_factory, slices):
    with tw.profile() as p, tw_cluster_factory(2) as cluster:
        tw.exp(tw.ones(2, device=cluster.devices[0])).wait()
        cluster.workers[1].kill()
    assert len(slices(p)["Exp"]) == 1
    assert "Nothing from worker 1" in p.summary()


def test_a_block_that_raises_waits_for_no_work_and_no_frozen_worker(tw_cluster):
    w0 = tw_cluster.devices[0]
    freezing = frozen(tw_cluster.workers[1].pid)
    with within(20), pytest.raises(KeyError), tw.profile(max_events=10) as p:
        running = endless(w0)
        freezing.__enter__()
        raise KeyError
    freezing.__exit__(None, None, None)
    assert "worker 1" in p.summary() and "does not answer" in p.summary()
    assert not running.is_ready()
    tw_cluster.cancel()
    ignore_unseen_errors()


def test_errors_stay_unseen(tw_cluster):
    w0 = tw_cluster.devices[0]
    with tw.profile():
        tw.take(tw.ones(3, device=w0), tw.asarray([7], device=w0))
    with pytest.raises(IndexError):
        tw.sync()


def test_misuse(slices):
    for bad in (0, -1, 1.5, True, "9", 10**7):
        with pytest.raises(tw.errors.InvalidArgumentError, match="max_events"):
            tw.profile(max_events=bad)
    with tw.profile() as p:
        with pytest.raises(tw.errors.FailedPreconditionError, match="nest"), tw.profile():
            pass
        with pytest.raises(tw.errors.FailedPreconditionError, match="after"):
            p.summary()
        assert "not finished" in repr(p) and p._repr_html_() is None
    assert not slices(p) and "0 ops" in Page(p._repr_html_()).text
    with pytest.raises(tw.errors.InvalidArgumentError, match="rows"):
        p.summary(-1)
