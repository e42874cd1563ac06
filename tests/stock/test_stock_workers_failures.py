"""A stock TensorFlow worker that freezes, dies or restarts never hangs our client."""

import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import tensorwire as tw
from tests import support

X = np.arange(4, dtype="float32")
equal = np.testing.assert_array_equal
Unavailable = tw.errors.UnavailableError

#: Far above the failure timeouts here, and far below the test's own limit.
PATIENCE = 30


def readable(x):
    try:
        return x.numpy() is not None
    except Unavailable:
        return False


def test_a_frozen_worker_fails_its_work_and_keeps_its_tensors(victim, stock_servers):
    with tw.connect([victim.address, stock_servers[0].address], failure_timeout=2) as cluster:
        w, other = cluster.devices
        x = tw.asarray(X, device=w).wait()
        v = tw.Variable(x).wait()
        with support.frozen(victim.process.pid):
            y, copied, unrelated = x + 1, x.to_device(other), tw.asarray(X, device=other) * 2
            v += 1
            equal(unrelated.numpy(), X * 2)
            for lost in (y, copied, v):
                with pytest.raises(Unavailable, match="not answered for 2s.*cannot be resumed"):
                    lost.wait(PATIENCE)
            with pytest.raises(Unavailable):
                (x * 3).wait(PATIENCE)
        support.eventually(lambda: readable(x))
        equal(x.to_device(other).numpy(), X)
        with pytest.raises(Unavailable, match="not answered"):
            v.numpy()
        equal(v.assign(x).numpy(), X)


def test_ctrl_c_and_close_do_not_wait_for_a_frozen_worker(victim):
    cluster = tw.connect(victim.address, failure_timeout=1000)
    x = tw.asarray(X, device=cluster.devices[0]).wait()
    with support.frozen(victim.process.pid):
        y = x + 1
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            y.numpy()
        cluster.close()
    with pytest.raises(tw.errors.CancelledError):
        y.wait()
    with pytest.raises(tw.errors.FailedPreconditionError, match="closed"):
        x.numpy()


def test_the_lease_is_renewed_until_the_client_falls_silent(victim):
    program = f"""
import os, signal, time
import tensorwire as tw
cluster = tw.connect({victim.address!r}, lease=1)
x = tw.asarray([1.0], device=cluster.devices[0]).wait()
time.sleep(2.5)
assert float(x[0]) == 1
os.kill(os.getpid(), signal.SIGSTOP)
try:
    x.numpy()
except tw.errors.FailedPreconditionError as error:
    print(error)
assert float(tw.asarray(2.0, device=cluster.devices[0]) + 1) == 3
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as client:
        try:
            assert os.WIFSTOPPED(os.waitpid(client.pid, os.WUNTRACED)[1])
            time.sleep(3.5)  # asking the worker whether the lease has ended would renew it
        finally:
            client.send_signal(signal.SIGCONT)
        assert b"lease of 1s ended" in client.communicate(timeout=PATIENCE)[0]
    assert client.returncode == 0


def test_a_killed_worker_fails_its_work_and_can_restart(victim, stock_servers):
    with tw.connect([victim.address, stock_servers[0].address]) as cluster:
        w, other = cluster.devices

        def body(n):
            with tw.device(w):
                n = n + 1
            with tw.device(other):
                return n + 1

        count = tw.function(lambda n, end: tw.while_loop(lambda n: n < end, body, n))

        def count_to(end):
            return count(tw.asarray(0, device=other), tw.asarray(end, device=other))

        x = tw.asarray(X, device=w)
        assert int(count_to(10)) == 10
        endless = count_to(2**62)
        victim.kill()
        for lost in (endless, x + 1, x.to_device(other)):
            with pytest.raises(Unavailable):
                lost.wait(PATIENCE)

        victim.start().wait()
        equal((tw.asarray(X, device=w) + 1).numpy(), X + 1)
        with pytest.raises(Unavailable, match="has restarted"):
            x.numpy()
        # The other worker's connection to it takes its own time to come back.
        support.eventually(lambda: readable(count_to(2)))
        assert int(count_to(10)) == 10
