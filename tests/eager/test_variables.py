"""Variables, and values published for other clients."""

import numpy as np
import pytest

import tensorwire as tw
from tests.support import frozen


@pytest.fixture(params=["local", "remote"])
def device(request, tw_cluster):
    return "cpu" if request.param == "local" else tw_cluster.devices[1]


@pytest.mark.covers(
    "VarHandleOp",
    "ReadVariableOp",
    "AssignVariableOp",
    "AssignAddVariableOp",
    "AssignSubVariableOp",
)
def test_writes_and_snapshots(device):
    v = same = tw.Variable(np.zeros(3, "float32"), device=device)
    snapshots = [v.read()]
    v.assign([1, 2, 3])
    snapshots.append(v + 0)
    v.assign_add(2).assign_sub(np.ones(3))
    snapshots.append(v.read())
    v += 1
    v *= 2
    v[0] = -1
    assert v is same
    assert [x.tolist() for x in (*snapshots, v)] == [[0, 0, 0], [1, 2, 3], [2, 3, 4], [-1, 8, 10]]
    assert (v.dtype, v.shape, v.device) == (tw.float32, (3,), device)


def test_shape_and_dtype_are_fixed(device):
    v = tw.Variable([1, 2], device=device)
    with pytest.raises(tw.errors.InvalidArgumentError, match=r"shape \(2,\)"):
        v.assign([1, 2, 3])
    with pytest.raises(tw.errors.DTypeError, match="int64"):
        v.assign_add(0.5)
    assert v.tolist() == [1, 2]


def test_program_order_holds_while_an_input_is_late(tw_cluster, device):
    v = tw.Variable(1.0, device=device)
    with frozen(tw_cluster.workers[0].pid):
        v.assign(tw.full((), 10.0, device=tw_cluster.devices[0]))
        first = v.read()
        v.assign_add(1)
    assert (float(first), float(v)) == (10, 11)


@pytest.mark.covers("TwMarkVariable")
def test_a_failed_write_is_remembered_and_loses_nothing(tw_cluster, device):
    w0 = tw_cluster.devices[0]
    bad = tw.take(tw.ones(1, device=w0), tw.asarray([5], device=w0))
    v = tw.Variable([1.0], device=device)
    for repair, expected in ((v.clear_error, 1), (lambda: v.assign([3]), 3)):
        v.assign_add(bad)
        v.assign_add(1)
        with pytest.raises(IndexError):
            v.numpy()
        repair()
        assert v.tolist() == [expected]


def test_published_values_outlive_their_client(tw_cluster_factory):
    cluster = tw_cluster_factory(devices_per_worker=2)
    with tw.connect(cluster.addresses, credentials=cluster.credentials) as first:
        x = tw.arange(3, device=first.devices[3])
        v = tw.Variable(0, device=first.devices[0])
        first.publish("x", x)
        first.publish("count", v)
        first.publish("<local>", np.ones(2))
        x += 1
        for _ in range(2000):
            v += 1
    assert cluster.published() == ["<local>", "count", "x"]
    assert (cluster.lookup("x").tolist(), cluster.lookup("x").device) == (
        [0, 1, 2],
        cluster.devices[3],
    )
    cluster.lookup("count").assign_add(1)
    assert int(cluster.lookup("count")) == 2001


def test_names_are_replaced_only_on_request(tw_cluster_factory):
    cluster = tw_cluster_factory()
    w0, w1 = cluster.devices
    cluster.publish("x", tw.ones(1, device=w0))
    with pytest.raises(tw.errors.FailedPreconditionError, match="replace=True"):
        cluster.publish("x", tw.zeros(1, device=w1))
    cluster.publish("x", tw.zeros(1, device=w1), replace=True)
    kept = cluster.lookup("x")
    cluster.unpublish("x")
    assert kept.tolist() == [0]
    for use in (cluster.lookup, cluster.unpublish):
        with pytest.raises(tw.errors.NotFoundError, match="'x'"):
            use("x")
    del kept
    assert [worker["worker_bytes"] for worker in cluster.stats()] == [0, 0]
