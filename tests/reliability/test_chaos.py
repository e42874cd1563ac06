"""Random programs under random kills, freezes and cuts: each result is right, or a typed error."""

import contextlib
import os
import random
import signal
import subprocess
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tensorwire as tw
from tensorwire._cli import binary_path
from tests.support import Relay, eventually, ignore_unseen_errors, worker

TIMEOUT = 0.5
EXPECTED = (tw.errors.UnavailableError,)


class Host:
    """A worker behind a relay, and the harm that can come to it."""

    def __init__(self, stack, options):
        self._stack, self._options = stack, options
        self.process = stack.enter_context(worker(*options))
        self.relay = stack.enter_context(Relay(self.process.address))
        self._thaw = None

    def kill(self, _):
        self.settle()
        self.process.kill()
        successor = worker(*self._options, listen=self.process.address)
        self.process = self._stack.enter_context(successor)

    def freeze(self, rng):
        self.settle()
        os.kill(self.process.pid, signal.SIGSTOP)
        seconds = rng.choice([0.2, 1.6]) * TIMEOUT
        self._thaw = threading.Timer(seconds, os.kill, (self.process.pid, signal.SIGCONT))
        self._thaw.start()

    def cut(self, _):
        self.relay.cut()

    def silence(self, _):
        self.relay.go_silent()

    def settle(self):
        if self._thaw:
            self._thaw.join()


def step(rng, devices, functions, pool, size):
    """Returns a new tensor, and its right value."""
    here = rng.choice(devices)
    (x, a), (y, b) = rng.choice(pool), rng.choice(pool)
    match rng.randrange(6):
        case 0:
            return x.to_device(here), a
        case 1:
            with tw.device(here):
                return x - y, a - b
        case 2:
            return rng.choice(functions)(x, y), (a + b) * 3
        case 3:
            members = tw.pack([x.to_device(devices[0]), y.to_device(devices[1])])
            return rng.choice(tw.unpack(tw.all_reduce(members))), a + b
    fresh = np.arange(size) * rng.randrange(100)
    return tw.asarray(fresh, device=here), fresh


def spanning(first, second):
    def function(x, y):
        with tw.device(first):
            z = x + y
        with tw.device(second):
            return z * 3

    return tw.function(function)


@pytest.mark.filterwarnings("ignore:.*traced")
@pytest.mark.parametrize("seed", range(int(os.environ.get("TENSORWIRE_CHAOS_SEEDS", "4"))))
def test_every_result_is_right_or_a_typed_error(seed, tmp_path):
    rng, size = random.Random(seed), [5, 20_000][seed % 2]
    credentials, options = None, []
    if seed % 4 >= 2:
        credentials = tmp_path / "credentials"
        subprocess.run([binary_path(), "credentials", credentials], check=True)
        options = ["--credentials", credentials]
    with contextlib.ExitStack() as stack:
        hosts = [Host(stack, options) for _ in range(3)]
        addresses = [host.relay.address for host in hosts]
        cluster = tw.connect(addresses, credentials=credentials, failure_timeout=TIMEOUT)
        stack.enter_context(cluster)
        devices = cluster.devices
        functions = [spanning(*rng.sample(devices, 2)) for _ in range(3)]
        pool, right = [(tw.arange(size), np.arange(size))], 0
        for _ in range(300):
            if rng.random() < 0.04:
                harm = rng.choice([Host.kill, Host.freeze, Host.cut, Host.silence])
                harm(rng.choice(hosts), rng)
            with contextlib.suppress(*EXPECTED):
                pool = [*pool[-5:], step(rng, devices, functions, pool, size)]
                if rng.random() < 0.3:
                    x, expected = rng.choice(pool)
                    assert_array_equal(x.wait(20).numpy(), expected)
                    right += 1
        assert right >= 10

        for host in hosts:
            host.settle()
        ignore_unseen_errors()
        pool = x = None
        # A connection may still be on its way back.
        eventually(lambda: all(stats["alive"] for stats in cluster.stats()))
        held = [(s["alive"], s["live_tensors"], s["steps"]) for s in cluster.stats()]
        assert held == [(True, 0, 0)] * 3
