"""Random programs on meshes give the bits of a calm run under kills, freezes, cuts and SIGTERM."""

import contextlib
import functools
import os
import random
import signal
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tensorwire as tw
from tensorwire import _bridge
from tests.support import Relay, eventually, worker

#: A busy machine needs more, or it loses every worker at once.
TIMEOUT = float(os.environ.get("TENSORWIRE_CHAOS_TIMEOUT", "1"))
WORKERS, STEPS, ROWS, COLUMNS = 4, 40, 24, 4
#: The work between checkpoints: so little that these programs have some, and so much that none do.
SHORT_SPAN, LONG_SPAN = 4 << 20, 1 << 40


class Host:
    """A worker, perhaps behind a relay, and the harm that can come to it."""

    def __init__(self, stack, folder, relayed):
        self._folder, self._life, self._timer = folder, contextlib.ExitStack(), None
        stack.callback(self._life.close)
        self._start("127.0.0.1:0")
        self.relay = stack.enter_context(Relay(self.process.address)) if relayed else None
        self.address = (self.relay or self.process).address
        stack.callback(self._wait)

    def _start(self, address):
        self._life.close()
        options = "--data-dir", self._folder, "--threads=1"
        self.process = self._life.enter_context(worker(*options, listen=address))

    def _wait(self):
        if self._timer:
            self._timer.join()

    def _for_a_while(self, rng, end):
        self._timer = threading.Timer(rng.choice([0.02, 0.02, 1.2]) * TIMEOUT, end)
        self._timer.start()

    def heal(self):
        self._wait()
        if self.process.popen.poll() is not None:
            self._start(self.process.address)

    def restart(self, *_):
        self._start(self.process.address)

    def vanish(self, *_):
        self.process.kill()

    def kill(self, _, cluster):
        """Tells the client, as a launcher does."""
        self.process.kill()
        _bridge.worker_exited(cluster._id, self.address, "has exited")

    def preempt(self, *_):
        self.process.popen.terminate()
        assert self.process.popen.wait(60) == 0

    def freeze(self, rng, _):
        pid = self.process.pid
        os.kill(pid, signal.SIGSTOP)
        self._for_a_while(rng, lambda: os.kill(pid, signal.SIGCONT))

    def cut(self, *_):
        self.relay.cut()

    def silence(self, *_):
        self.relay.go_silent()

    def cut_off(self, rng, _):
        outage = contextlib.ExitStack()
        outage.enter_context(self.relay.down())
        self._for_a_while(rng, outage.close)


HARMS = [Host.restart, Host.kill, Host.freeze] * 2 + [Host.vanish, Host.preempt]
RELAYS_HARMS = [Host.cut, Host.cut, Host.silence, Host.cut_off]


@tw.function
def centred(x, y):
    return tw.tanh(x - y.mean(0))


@tw.function
def relaxed(x):
    return tw.while_loop(
        lambda s: s[0] < 2, lambda s: (s[0] + 1, tw.sin(s[1] + s[1].max())), (0, x)
    )[1]


def descend(weights, sums, steps, batch):
    weights.assign_sub(0.1 * tw.grad(lambda w: (tw.tanh(batch @ w) ** 2).mean())(weights))
    sums.assign_add(batch @ weights)
    steps.assign_add(1)


descend_traced = tw.function(descend)


class Program:
    """Arrays and variables, to which a seed does the same each time."""

    def __init__(self, seed, mesh):
        self.rng, self.numbers, self.mesh = random.Random(seed), np.random.default_rng(seed), mesh
        self.pool = [self.fresh() for _ in range(3)]
        self.weights = tw.Variable(tw.shard(np.eye(COLUMNS), (None, None), mesh=mesh))
        self.sums = tw.Variable(tw.zeros((ROWS, COLUMNS), dtype=tw.float64, device=mesh))
        self.steps, self.taken = tw.Variable(0, device=mesh), 0
        self.seen = []

    def fresh(self):
        match self.rng.randrange(4):
            case 0:
                return tw.read("rows.npy", device=self.mesh)
            case 1:
                key = self.numbers.integers(100, size=2)
                return tw.random.normal(
                    (ROWS, COLUMNS), dtype=tw.float64, device=self.mesh, key=key
                )
        return tw.asarray(self.numbers.normal(size=(ROWS, COLUMNS)), device=self.mesh)

    def step(self):
        x, y = self.rng.choice(self.pool), self.rng.choice(self.pool)
        match self.rng.randrange(14):
            case 0:
                x = self.fresh()
            case 1:
                x = tw.sin(x * 2 + y) - 0.5
            case 2:
                x = tw.roll(x, 5, axis=0) / (1 + abs(y).sum(0))
            case 3:
                x = tw.sort(x.reshape(-1)).reshape(x.shape)
            case 4:
                x[1::3, 1:] = y[2::3, :-1] * 0.5
            case 5:
                x += tw.cos(y[y[:, 0] > 0].sum(0))
            case 6:
                x = centred(x, y)
            case 7:
                x = relaxed(x)
            case 8 | 9 | 10 as kind:
                train = descend if kind == 8 else descend_traced
                train(self.weights, self.sums, self.steps, x)
                self.taken += 1
            case 11:
                x = tw.tanh(self.sums @ self.weights)
            case 12:
                self.seen.append(x.to_device("cpu"))
            case 13:
                self.seen.append(x.numpy())
        if not any(x is known for known in self.pool):
            self.pool = [*self.pool[-3:], x]

    def results(self):
        assert self.steps.item() == self.taken
        return [np.asarray(x) for x in (*self.seen, *self.pool, self.weights, self.sums)]


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    """Gives the hosts, and clusters of them: without checkpoints, with many, and for calm runs."""
    folder = tmp_path_factory.mktemp("data")
    np.save(folder / "rows.npy", np.random.default_rng(0).normal(size=(ROWS, COLUMNS)))
    with contextlib.ExitStack() as stack:
        hosts = [Host(stack, folder, relayed=i % 2 == 0) for i in range(WORKERS)]

        def connect(span):
            usual = _bridge.set_history_span(span)
            try:
                cluster = tw.connect([host.address for host in hosts], failure_timeout=TIMEOUT)
            finally:
                _bridge.set_history_span(usual)
            return stack.enter_context(cluster)

        calm = stack.enter_context(tw.LocalCluster(1, devices_per_worker=WORKERS, data_dir=folder))
        yield hosts, [connect(LONG_SPAN), connect(SHORT_SPAN)], calm


def mesh_of(cluster, seed):
    a, b, c, d = cluster.devices
    return tw.Mesh([[a, b], [c, d]] if seed % 3 == 2 else [a, b, c, d], min_split_bytes=256)


@pytest.mark.filterwarnings("ignore:.*traced")
@pytest.mark.parametrize("seed", range(int(os.environ.get("TENSORWIRE_CHAOS_SEEDS", "4"))))
def test_every_result_is_right(seed, rig, request):
    hosts, clusters, calm = rig
    rng, checkpoints = random.Random(-seed), seed % 2
    cluster = clusters[checkpoints]
    mesh = mesh_of(cluster, seed)
    request.addfinalizer(functools.partial(_bridge.defer_from, _bridge.defer_from(ROWS)))

    def held():
        return sum(stats["live_tensors"] + stats["steps"] for stats in cluster.stats())

    def heal():
        for host in hosts:
            host.heal()
        eventually(lambda: mesh._hosts() == cluster.devices)
        tw.sync()

    def run(mesh, harmed_at):
        program, harmed = Program(seed, mesh), []
        for i in range(STEPS):
            if i in harmed_at:
                # A checkpoint outlives one worker at a time, and an op two.
                if len(harmed) == 2 - checkpoints:
                    heal()
                    harmed.clear()
                harmed.append(rng.choice([host for host in hosts if host not in harmed]))
                rng.choice(HARMS + RELAYS_HARMS * bool(harmed[-1].relay))(harmed[-1], rng, cluster)
            program.step()
        return program.results()

    heal()
    failed = request.session.testsfailed  # then a traceback holds tensors
    expected = run(mesh_of(calm, seed), ())
    try:
        found = run(mesh, rng.sample(range(STEPS), 3))
    finally:
        heal()
    for a, b in zip(found, expected, strict=True):
        assert_array_equal(a, b)
    eventually(lambda: failed or held() == 0)
