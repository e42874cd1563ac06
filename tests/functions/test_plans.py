"""Placements and partitions, against the files in `plans/`.

After a change that is meant, write them anew with TENSORWIRE_UPDATE_PLANS=1 and review the diff.
"""

import os
from pathlib import Path

import numpy as np
import pytest

import tensorwire as tw

PLANS = Path(__file__).parent / "plans"


def two_stages(w0, w1):
    a, b = tw.ones((8, 8), device=w0), tw.ones((8, 2), device=w1)

    def pipeline(x):
        with tw.device(w0):
            h = tw.tanh(x @ a)
        with tw.device(w1):
            return tw.sum(h @ b), h * h

    return pipeline, np.ones((4, 8))


def eager_rule(w0, w1):
    def unscoped(small, large, here):
        return small + large, small + here, small * large[0], here + 1

    return unscoped, tw.ones(4, device=w0), tw.ones((8, 4), device=w1), tw.ones((64, 4))


def simplified(w0, w1):
    def wasteful(x):
        tw.exp(x)
        return tw.sin(x) * tw.sin(x) + tw.sum(tw.asarray([1.0, 2.0]) * 3)

    return wasteful, tw.ones(4, device=w1)


def variables(w0, w1):
    total = tw.Variable(0.0, device=w1)

    def step(weights, rate):
        total.assign_add(tw.sum(weights))
        weights -= rate * total
        return weights

    return step, tw.Variable(np.ones(4), device=w0), 0.1


def loop(w0, w1):
    def doubling(x):
        return tw.while_loop(lambda x: x < 100, lambda x: (x.to_device(w1) * 2).to_device(w0), x)

    return doubling, tw.ones((), device=w0)


@pytest.mark.parametrize("case", [two_stages, eager_rule, simplified, variables, loop])
def test_plan(w0, w1, case):
    function, *args = case(w0, w1)
    text = str(tw.function(function).explain(*args)) + "\n"
    text = text.replace(str(w0), "w0").replace(str(w1), "w1")
    golden = PLANS / f"{case.__name__}.txt"
    if os.environ.get("TENSORWIRE_UPDATE_PLANS"):
        golden.write_text(text)
    assert text == golden.read_text()


def test_explain_shows_every_stage_and_runs_nothing(tw_cluster, w0, w1):
    function, *args = variables(w0, w1)
    before = [(row["ops_run"], row["functions"]) for row in tw_cluster.stats()]
    plan = tw.function(function).explain(*args)
    assert [(row["ops_run"], row["functions"]) for row in tw_cluster.stats()] == before
    assert [stage.name for stage in plan.stages][:4] == ["trace", "inline", "prune", "place"]
    assert [part.task for part in plan.parts] == [f"/job:worker/replica:0/task:{i}" for i in (0, 1)]
    (total,) = (node for node in plan.graph.nodes if node.op == "Sum")
    assert (total.device, total.outputs, total.source[0]) == (w0, ("float64()",), __file__)
    assert plan.graph.nodes[total.inputs[0][0]].op == "ReadVariableOp"
    assert f"= Sum(%{total.inputs[0][0]}, " in str(plan.graph)
    assert {(t.source, t.destination) for t in plan.transfers} == {(w0, w1), (w1, w0)}


def test_equal_folded_constants_are_sent_once(w0):
    @tw.function
    def caches(x):
        return [tw.concat([tw.zeros((64, 64)), x * i]) for i in (2, 3, 4)]

    x = tw.ones((1, 64), device=w0)
    (part,) = caches.explain(x).parts
    assert [n.op for n in part.nodes if any("(64, 64)" in out for out in n.outputs)] == ["Const"]
    assert [float(y.sum()) for y in caches(x)] == [128, 192, 256]
