"""Variables that several threads or clients write to."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tensorwire as tw
from tests import support

LOOK_UP = """
    cluster = tw.connect(sys.argv[1:])
    v = cluster.lookup("v")
"""


@pytest.fixture(scope="module")
def addresses():
    with support.worker() as first, support.worker() as second:
        yield [first.address, second.address]


@pytest.fixture
def cluster(addresses):
    with tw.connect(addresses) as cluster:
        yield cluster


@pytest.fixture
def publish(cluster):
    yield lambda x: cluster.publish("v", x)
    cluster.unpublish("v")


def test_two_clients_lose_no_write(cluster, publish):
    v = tw.Variable(np.zeros((3, 300)), device=cluster.devices[0])
    publish(v)
    source = f"""{LOOK_UP}
    print(flush=True)
    for i in range(300):
        v[1, i] = 1
        v[2, :] += 1
        v[2, 0] += 1
        v[[2], [1]] += 1
        v.wait()
    """
    with support.client(source, *cluster.addresses) as other:
        other.stdout.readline()
        for i in range(300):
            v[0, i] = 1
            v[2, :] += 1
            v[2, 0] += 1
            np.subtract(v[2, 1:2], -1, out=v[2, 1:2], where=[True])
            v.wait()
        assert other.wait() == 0
    assert v.tolist() == [[1] * 300, [1] * 300, [1200] * 2 + [600] * 298]


def test_another_client_makes_replicas_differ(cluster, publish, tmp_path):
    v = tw.Variable(tw.replicate(np.array([1.0, np.nan]), cluster.devices))
    captured, passed = tw.function(lambda: v + 1), tw.function(lambda v: v + 1)
    assert captured().replicated and passed(v).replicated
    publish(v)
    found = cluster.lookup("v")
    v += 1
    assert v.replicated and found.replicated and captured().replicated and float(v[0]) == 2

    source = f"{LOOK_UP}\n    tw.unpack(v)[1].assign(5).wait()"
    support.run_client(source, *cluster.addresses)
    for p in v, found, v + 1, v[:1] + 1, captured(), passed(v), tw.Variable(v):
        assert not p.replicated
    with pytest.raises(tw.errors.InvalidArgumentError, match="may differ"):
        v.tolist()
    with pytest.raises(tw.errors.InvalidArgumentError, match="may differ"):
        tw.save(tmp_path / "x", {"v": v})
    with tw.connect(cluster.addresses) as later:
        assert not later.lookup("v").replicated
        later.lookup("v").assign(3).wait()
    assert v.tolist() == [3, 3]


def test_a_published_member_may_be_written_alone(cluster, publish):
    v = tw.Variable(tw.replicate(1.0, cluster.devices))
    publish(tw.unpack(v)[0])
    cluster.lookup("v").assign(2)
    assert not v.replicated


def test_threads_write_to_all_members_in_one_order(cluster):
    v = tw.Variable(tw.replicate(0, cluster.devices))
    traced = tw.function(lambda: v.assign(-1).read())

    def work(write):
        return [write(i) for i in range(150)]

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor() as pool:
            writes = [lambda i: v.assign(i).read(), lambda i: v.assign_add(i).read()]
            rows = list(pool.map(work, [*writes, lambda _: traced()]))
    finally:
        sys.setswitchinterval(interval)
    for p in [p for row in rows for p in row]:
        first, second = map(int, tw.unpack(p))
        assert p.replicated and first == second
