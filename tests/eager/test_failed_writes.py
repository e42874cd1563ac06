"""A write that fails on the device keeps the elements, as a variable's does."""

import numpy as np
import pytest

import tensorwire as tw
from tests.support import endless, frozen, ignore_unseen_errors

GRID = np.arange(6.0, dtype="float32").reshape(2, 3)

WRITES = {
    "index": "x[bad] = 1",
    "index of a view": "x.T[bad] = 1",
    "view at an index": "x[bad[0]][1] += 1",
    "operand": "x += x[bad[0]]",
    "out": "np.add(x[bad[0]], x, out=x)",
    "at": "np.add.at(x, bad, 1)",
}


@pytest.fixture(autouse=True)
def _errors_are_seen():
    yield
    ignore_unseen_errors()


@pytest.fixture(scope="module", params=["remote", "stock"])
def device(request):
    if request.param == "remote":
        yield request.getfixturevalue("tw_cluster").devices[0]
        return
    # The shared stock cluster would stay open, and make other tests' partial names ambiguous.
    with tw.connect([request.getfixturevalue("stock_servers")[0].address]) as cluster:
        yield cluster.devices[0]


@pytest.mark.covers("TwClearError")
@pytest.mark.parametrize("known", [False, True], ids=["ahead", "seen"])
@pytest.mark.parametrize("write", WRITES)
def test_the_elements_stay(device, write, known):
    x = tw.asarray(GRID, device=device) - 1
    row = x[0]
    x += 1
    exec(WRITES[write], {"np": np, "x": x, "bad": tw.asarray([7], device=device)})
    if known:
        with pytest.raises(tw.errors.Error):
            x.wait()
    x[0, 0] = 100
    for read in x.numpy, row.numpy, x.sum().item:
        with pytest.raises(tw.errors.Error):
            read()
    row.clear_error()
    np.testing.assert_array_equal(x, GRID)
    row[1] = 9
    assert x[0].tolist() == [0, 9, 2]


def test_a_mask_that_picks_another_length(tw_cluster):
    x = tw.asarray(GRID, device=tw_cluster.devices[0]).wait()
    with frozen(tw_cluster.workers[0].pid):  # or else the lengths could be known at the call
        x[x > 1] = x[x > 3]
    with pytest.raises(ValueError, match="cannot broadcast"):
        x.numpy()
    x.clear_error()
    np.testing.assert_array_equal(x, GRID)


@pytest.mark.covers("TwAssign")
def test_a_write_of_every_element_clears_the_error(device):
    x = tw.asarray(GRID, device=device)
    x[tw.asarray([7], device=device)] = 1
    x[...] = -GRID
    np.testing.assert_array_equal(x, -GRID)


def test_a_local_tensor_and_its_array_outlive_a_workers_failure(tw_cluster):
    failed = tw.ones(3, device=tw_cluster.devices[0])[tw.asarray([7], device=tw_cluster.devices[0])]
    x, array = tw.ones(3), np.ones(3)
    x += failed
    with pytest.raises(IndexError):
        x.numpy()
    x.clear_error()
    with pytest.raises(IndexError):
        tw.asarray(array)[:1] = failed
    assert x.tolist() == array.tolist() == [1, 1, 1]


def test_members_keep_their_elements(tw_cluster):
    devices = tw_cluster.devices[:2]
    p = tw.replicate(GRID, devices)
    p[tw.pack([tw.asarray([i], device=d) for i, d in zip((0, 7), devices, strict=True)])] = -1
    with pytest.raises(IndexError):
        p.wait()
    p.clear_error()
    assert [member[0].tolist() for member in tw.unpack(p)] == [[-1] * 3, [0, 1, 2]]
    assert not p.replicated


def test_no_memory_for_a_write():
    with tw.LocalCluster(1, memory_limit=96 << 20) as cluster:
        x = tw.ones(8 << 20, device=cluster.devices[0])
        sharing = x.copy()
        x[0] = 2
        with pytest.raises(tw.errors.ResourceExhaustedError):
            x.wait()
        del sharing
        x.clear_error()
        x[1] = 3
        assert x[:3].tolist() == [1, 3, 1]


def test_a_cancelled_write(tw_cluster):
    x = tw.ones(3, device=tw_cluster.devices[0]).wait()
    x += endless(tw_cluster.devices[0]).astype(x.dtype)
    tw_cluster.cancel()
    with pytest.raises(tw.errors.CancelledError):
        x.wait()
    x.clear_error()
    assert x.tolist() == [1, 1, 1]


def test_what_was_never_computed_cannot_be_brought_back(tw_cluster):
    x = tw.ones(3, device=tw_cluster.devices[0])[tw.asarray([7], device=tw_cluster.devices[0])]
    x.clear_error()
    with pytest.raises(IndexError):
        x.numpy()
