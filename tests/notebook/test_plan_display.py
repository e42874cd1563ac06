import pytest

import tensorwire as tw
from tensorwire._display.layout import lay_out
from tests.notebook.markup import HOSTILE, Page


def draw(f, *args):
    plan = tw.function(f).explain(*args)
    layout = lay_out(plan)
    places = [(box.device, box.row, box.column) for box in layout.boxes.values()]
    assert len(set(places)) == len(places)
    for source, target, _ in layout.arrows:
        assert source > target or layout.boxes[source].row < layout.boxes[target].row
    return Page(plan._repr_html_())


def transfers(page):
    return [group for group in page.find("g") if group.get("class") == "transfer"]


def test_devices_have_colours_and_transfers_are_marked(tw_cluster):
    w0, w1 = tw_cluster.devices

    def f(x):
        with tw.device(w0):
            h = tw.tanh(x @ x)
        with tw.device(w1):
            return tw.sum(h)

    f.__name__ = HOSTILE
    page = draw(f, tw.ones((16, 16), device=w0))
    assert {HOSTILE, "MatMul", "Tanh", "Sum", "worker 0", "worker 1", "2 KiB"} <= set(page.texts)
    assert len({rect["fill"] for rect in page.find("rect")}) == 2
    assert len(transfers(page)) == 1


def test_loops_packed_values_and_trivial_functions(tw_cluster):
    w0, w1 = tw_cluster.devices

    def step(state):
        with tw.device(w0):
            i = state[0] + 1
        with tw.device(w1):
            return i, state[1] * i

    page = draw(lambda x: tw.while_loop(lambda s: s[0] < 3, step, (0, x)), tw.ones(2, device=w1))
    assert "each iteration" in page.texts and transfers(page)
    assert draw(tw.exp, tw.replicate([1.0], [w0, w1])).texts.count("Exp") == 2
    assert len(transfers(draw(lambda x: x.to_device(w1), tw.ones(2, device=w0)))) == 1
    assert "input 0" in draw(lambda x: x, 1.0).texts
    draw(lambda: None), draw(lambda: tw.ones(2))


@pytest.mark.parametrize("run", [1, 500])
def test_a_big_graph_is_drawn_in_groups(tw_cluster, run):
    def f(x):
        for i in range(1000):
            with tw.device(tw_cluster.devices[i // run % 2]):
                x = tw.sin(x)
        return x

    page = draw(f, tw.ones(2, device=tw_cluster.devices[0]))
    assert len(page.elements) < 300
    assert page.texts.count("500 ops") == 2 if run == 500 else "999 transfers" in page.text
