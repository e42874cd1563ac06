"""A stock client's contexts on our workers, and our worker as its parameter server."""

import contextlib
import subprocess
import time

import numpy as np
import pytest

from tensorwire._cli import binary_path
from tests.stock.clients import OurWorker, StockClient
from tests.stock.servers import free_address


@pytest.fixture
def started():
    """Takes a process, and ends it with the test."""
    with contextlib.ExitStack() as stack:

        def own(process):
            stack.callback(process.kill)
            return process

        yield own


def status(worker):
    command = [binary_path(), "status", worker.address]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_parameter_server(stock_servers, started):
    computing, stock_ps = (server.address for server in stock_servers)
    ours = [started(OurWorker("--job", "ps")).address for _ in range(2)]
    clients = [started(StockClient()) for _ in range(2)]
    (want_losses, want_weights, _), (losses, weights, devices) = (
        client.run("training.parameter_server", {"worker": [computing], "ps": ps})
        for client, ps in zip(clients, ([stock_ps], ours), strict=True)
    )
    assert {device.removesuffix("/device:CPU:0") for device in devices} == {
        f"/job:ps/replica:0/task:{task}" for task in range(2)
    }
    assert losses[-1] < losses[0]
    np.testing.assert_allclose(losses, want_losses, rtol=1e-5)
    for got, want in zip(weights, want_weights, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6)


def test_a_cluster_that_changes(started):
    client, own = started(StockClient()), free_address()
    first, second, third = (started(OurWorker()) for _ in range(3))
    client.run("cluster.connect_with_keep_alive", own, [first.address], 600)
    client.run("cluster.keep", "a", 0, 1.0)

    client.run("cluster.update", own, [first.address, second.address])
    client.run("cluster.keep", "b", 1, 2.0)
    assert client.run("cluster.double_kept", "a", 1) == 2
    assert client.run("cluster.double_kept", "b", 0) == 4

    second.kill()
    assert not client.run("cluster.is_alive", 1)
    second.start()
    client.run("cluster.update", own, [first.address, second.address])
    client.run("cluster.keep", "b", 1, 3.0)
    assert client.run("cluster.double_kept", "b", 0) == 6

    client.run("cluster.update", own, [first.address])
    second.wait_for_log("the context was closed")
    assert client.run("cluster.double_kept", "a", 0) == 2

    client.run("cluster.forget")
    client.run("cluster.connect", [third.address])
    first.wait_for_log("the context was closed")
    client.run("cluster.keep", "c", 0, 4.0)
    client.run("cluster.connect", [third.address])
    assert client.run("cluster.read_kept", "c") == 4


def test_handles_are_deleted_and_an_abandoned_context_expires(started):
    client, worker = started(StockClient()), started(OurWorker())
    client.run("cluster.connect_with_keep_alive", free_address(), [worker.address], 2)
    # An array, since the client caches Python numbers, and with them their copies on workers.
    client.run("cluster.keep", "a", 0, np.ones(1, "float32"))
    client.run("cluster.idle", 3)
    assert client.run("cluster.read_kept", "a") == 1
    assert " 0 tensors" not in status(worker)

    client.run("cluster.forget")
    deadline = time.monotonic() + 20
    while " 0 tensors" not in (shown := status(worker)):  # nothing announces a deletion
        assert time.monotonic() < deadline, shown

    client.kill()
    worker.wait_for_log("idle for 2s")
    assert "TensorFlow" not in status(worker)
