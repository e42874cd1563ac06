"""What a notebook shows of a mesh, and of an array on one."""

import numpy as np
import pytest
import xarray as xr

import tensorwire as tw
from tensorwire._array.sharding import assemble
from tensorwire._display import preview
from tensorwire._display import tensor as display
from tests.mesh.checks import layouts
from tests.notebook.markup import HOSTILE, Page
from tests.support import endless, ignore_unseen_errors


@pytest.fixture
def patient(monkeypatch):
    """Lets a display outwait a slow machine."""
    monkeypatch.setattr(display, "_REPR_TIMEOUT", 60)
    monkeypatch.setattr(preview, "_FETCH_TIME", 60)
    monkeypatch.setattr(preview, "_last_timeouts", {})


def blocks(x):
    """Gives for each drawn block, in reading order, its size and its tasks' states."""
    tooltips = [div["title"] for div in Page(x._repr_html_()).find("div") if "title" in div]
    return [
        (size, *(line.split("task:")[1][0] + line.split(":")[-1] for line in lines))
        for size, *lines in map(str.splitlines, tooltips)
    ]


def test_uneven_and_empty_shards(patient, line):
    x = tw.ones((7, 2), device=line)
    sizes = ["(3, 2), 48 B", "(2, 2), 32 B", "(2, 2), 32 B"]
    assert blocks(x) == blocks(tw.Variable(x)) == [(s, f"{i} ready") for i, s in enumerate(sizes)]
    text = Page(x._repr_html_()).text
    assert "↓ axis 0, split over workers" in text and "3:5 worker 1 (2, 2), 32 B" in text
    assert [size for size, _ in blocks(tw.ones(2, device=line))] == ["(1,), 8 B"] * 2 + ["empty"]
    assert repr(x).endswith("device=mesh(workers=3), sharding=('workers', None))")


def test_blocks_lie_as_the_array_does(patient, grid):
    def tasks(sharding):
        x = tw.shard(np.ones((4,) * len(sharding)), sharding, mesh=grid)
        return ["".join(state[0] for state in states) for _, *states in blocks(x)]

    assert tasks(("data", "model")) == ["0", "1", "2", "3"]
    assert tasks(("model", None, "data")) == ["0", "2", "1", "3"]
    assert tasks((None, None, "model")) == tasks(("model",)) == ["02", "13"]
    assert tasks((None, None)) == tasks(()) == ["0123"]


def test_three_split_axes_are_drawn_in_panels(patient, four_workers):
    a, b, c, d = four_workers.devices
    mesh = tw.Mesh([[[a, b]], [[c, d]]], ("x", "y", "z"))
    x = tw.shard(np.ones((3, 4, 5)), ("x", "y", "z"), mesh=mesh)
    sizes = [size.split("),")[0] for size, _ in blocks(x)]
    assert sizes == ["(2, 4, 3", "(2, 4, 2", "(1, 4, 3", "(1, 4, 2"]
    assert "axis 0, split over x: 2:3" in Page(x._repr_html_()).text
    assert "x: 1 0 1 0 worker 2 worker 3" in Page(mesh._repr_html_()).text


def test_pending_and_failed_shards():
    with tw.LocalCluster(3) as cluster:
        a, b, c = cluster.devices
        failed = tw.take(tw.ones(3, device=b), tw.asarray([7], device=b))
        with pytest.raises(IndexError):
            failed.wait()
        pieces = [tw.ones(1, device=a).wait(), failed, tw.ones(1, device=c) + endless(c)]
        x = assemble(cluster.mesh, pieces, ("workers",))
        assert [state for _, state in blocks(x)] == ["0 ready", "1 failed", "2 pending"]
        cluster.cancel()
        ignore_unseen_errors()


def test_only_the_corners_move(patient, mesh, four_workers):
    def sent():
        return sum(stats["bytes_sent"] for stats in four_workers.stats())

    array = np.random.default_rng(0).normal(size=(700, 500))
    for sharding in layouts(mesh, 2):
        x = tw.shard(array, sharding, mesh=mesh).wait()
        before = sent()
        assert str(x) == str(array)
        assert f"{array[-1, -1]:.4f}"[:-1] in Page(x._repr_html_()).text
        assert sent() - before < 50_000


def test_a_mesh_shows_its_devices_and_names_stay_text(patient, four_workers):
    a, b, c, d = four_workers.devices
    mesh = tw.Mesh([[d, c], [b, a]], (HOSTILE, "model"))
    bundle = mesh._repr_mimebundle_()
    assert bundle["text/plain"] == repr(mesh)
    assert Page(bundle["text/html"]).text.endswith(
        f"↓ {HOSTILE}    → model 0 1 0 worker 3 worker 2 1 worker 1 worker 0"
    )
    x = tw.shard(np.ones((2, 2)), (HOSTILE, None), mesh=mesh)
    assert f"split over {HOSTILE}" in Page(x._repr_html_()).text


def test_xarray_shows_a_line_of_values_and_the_shards(patient, line):
    x = tw.asarray(np.arange(3000.0).reshape(100, 30) / 3, device=line)
    data = xr.Dataset({"v": (("t", "x"), x), "top": ((), x.max())})
    with tw.no_downloads():
        text, html = repr(data), data.v._repr_html_()
    assert "0.0 0.3333 ... 999.3 999.7 on mesh(workers=3)" in text
    assert "8B 999.7 on mesh(workers=3)" in text
    assert "split over workers" in html
