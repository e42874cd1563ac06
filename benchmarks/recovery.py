"""A job that loses one of four workers half way, beside `dask.array`; and what history costs.

Each run is a fresh process. The worker gets SIGKILL when half of that system's undisturbed time
has passed. Dask keeps its defaults, so its nanny starts another worker; ours go on with three.
"""

import contextlib
import functools
import json
import os
import signal
import statistics
import sys
import threading
import time

import numpy as np

from benchmarks import harness

WORKERS, ROWS, COLUMNS, CLUSTERS, ROUNDS = 4, 1_000_000, 32, 8, 20  # 256 MB of float64
TURNS = int(os.environ.get("TURNS", "3"))


def k_means(x, system):
    """Its data never changes, and the client sees each round's result."""
    centres = np.eye(CLUSTERS, COLUMNS)
    for _ in range(ROUNDS):
        nearest = ((centres**2).sum(axis=1) - 2 * (x @ centres.T)).argmin(axis=1)
        members = (nearest[:, None] == np.arange(CLUSTERS)).astype(x.dtype)
        centres = system.value(members.T @ x / members.sum(axis=0)[:, None])
    return centres


def relaxation(x, system):
    """Each round replaces the data, and needs all of it."""
    for _ in range(ROUNDS):
        x = system.kept(np.tanh(x - x.mean(axis=0)) * 2)
    return system.value(x.std(axis=0))


JOBS = {"k-means": k_means, "Relaxation": relaxation}


class Tensorwire(contextlib.ExitStack):
    def __init__(self):
        super().__init__()
        import tensorwire

        self.tw = tensorwire
        self.cluster = self.enter_context(tensorwire.LocalCluster(WORKERS))
        self.victim = self.cluster.workers[1].pid

    def drawn(self, rows):
        options = {"dtype": self.tw.float64, "device": self.cluster.mesh, "key": np.array([0, 1])}
        return self.tw.random.normal((rows, COLUMNS), **options)

    value, kept = staticmethod(np.asarray), staticmethod(lambda x: x)


class Dask(contextlib.ExitStack):
    def __init__(self):
        super().__init__()
        import dask.array
        import distributed

        self.array = dask.array
        options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0}
        cluster = distributed.LocalCluster(n_workers=WORKERS, threads_per_worker=1, **options)
        client = self.enter_context(distributed.Client(self.enter_context(cluster)))
        self.victim = sorted(client.run(os.getpid).values())[1]

    def drawn(self, rows):
        chunks = (-(-rows // (2 * WORKERS)), COLUMNS)
        return (
            self.array.random.default_rng(0).normal(size=(rows, COLUMNS), chunks=chunks).persist()
        )

    def value(self, x):
        return x.compute()

    def kept(self, x):
        return x.persist()


def measure(system, job, kill_after):
    """Returns the time of a job, with the making of its data, and its result."""
    job(system.drawn(10_000), system)  # loads what is loaded on first use
    killer = threading.Timer(kill_after, os.kill, (system.victim, signal.SIGKILL))
    start = time.perf_counter()
    if kill_after:
        killer.start()
    result = job(system.drawn(ROWS), system)
    seconds = time.perf_counter() - start
    if kill_after and not killer.finished.is_set():
        raise RuntimeError("the job ended before the worker did")
    return {"time": seconds, "result": result.tolist()}


def calm_and_disturbed(python, system, job):
    def runs(kill_after):
        arguments = python, __spec__.name, system, job, str(kill_after)
        return [harness.run_module(*arguments) for _ in range(TURNS)]

    calm = runs(0)
    seconds = statistics.median(run["time"] for run in calm)
    disturbed = runs(seconds / 2)
    for run in disturbed:
        tolerance = 0 if system == "tensorwire" else 1e-8
        np.testing.assert_allclose(run["result"], calm[0]["result"], rtol=tolerance)
    return seconds, statistics.median(run["time"] for run in disturbed)


def lost_worker():
    table = []
    for job in JOBS:
        calm, disturbed = calm_and_disturbed(sys.executable, "tensorwire", job)
        peer = calm_and_disturbed(harness.peers_python(), "dask", job)
        ratio = f"{disturbed / calm:.2f} ({'meets' if disturbed <= 1.6 * calm else 'MISSES'} 1.6)"
        times = [f"{seconds:.2f}" for seconds in (calm, disturbed, *peer)]
        table.append([job, *times[:2], ratio, *times[2:], harness.verdict(peer[1] / disturbed, 1)])
    header = ["Job", "Ours, s", "With a loss", "Ratio", "Dask, s", "With a loss", "Speed with it"]
    harness.print_table(header, table)


def cost_of_history():
    import tensorwire as tw
    from tensorwire import _bridge

    def chain(count, x):
        for _ in range(count):
            x = x + x
        return x.wait()

    table = []
    with tw.LocalCluster(2) as cluster:
        usual = _bridge.set_history_span(0)
        with tw.connect(cluster.addresses, credentials=cluster.credentials) as without:
            _bridge.set_history_span(usual)
            # Both chains are long enough for several checkpoints.
            for name, size, count in ("16 B", 4, 20_000), ("4 MiB", 1 << 20, 400):
                work = [
                    functools.partial(chain, count, tw.zeros(size, device=each.mesh))
                    for each in (without, cluster)
                ]
                pairs = [[harness.median_time(w, turns=1, warm=0) for w in work] for _ in range(31)]
                cost = 1 - statistics.median(bare / kept for bare, kept in pairs)
                rates = [f"{count / statistics.median(t):,.0f}" for t in zip(*pairs, strict=True)]
                table.append([name, *rates, f"{cost:.1%}", "meets" if cost < 0.1 else "MISSES"])
    header = ["Array", "Ops/s without history", "With it", "Cost", "Under 10%"]
    harness.print_table(header, table)


def main():
    if len(sys.argv) == 4:
        name, job, kill_after = sys.argv[1:]
        with Tensorwire() if name == "tensorwire" else Dask() as system:
            print(json.dumps(measure(system, JOBS[job], float(kill_after))))
        return
    lost_worker()
    cost_of_history()


if __name__ == "__main__":
    main()
