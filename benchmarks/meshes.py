"""The same array code on a mesh and on `dask.array`, with the same workers and data.

Each system runs in a fresh process. The data is on the workers before the clock starts, and the
results stay there. Dask runs with each of two sizes of chunk, and its quicker time counts.
"""

import contextlib
import functools
import gc
import itertools
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import harness

WORKERS, ROWS, COLUMNS, CLUSTERS = 2, 1_500_000, 32, 8  # 384 MB of float64
SIDE = 4096  # of the grids that the stencil and the FFT work on
PARTS, TURNS = 8, 3
SETTLING = 4  # seconds in which either system gives back the upload's buffers
DASK_CHUNKS = "128MiB", "24MiB"


def standardise(x, _):
    return (x - x.mean(axis=0)) / x.std(axis=0)


def gram(x, _):
    return x.T @ x


def k_means(x, system):
    centres = system.value(x[:CLUSTERS])
    for _ in range(3):
        nearest = ((centres**2).sum(axis=1) - 2 * (x @ centres.T)).argmin(axis=1)
        members = (nearest[:, None] == np.arange(CLUSTERS)).astype(x.dtype)
        centres = system.value(members.T @ x / members.sum(axis=0)[:, None])
    return centres


def stencil(u, _):
    for _ in range(3):
        u = (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) * 0.25
    return u


def mask(x, _):
    return x[x[:, 0] > 0]


def sort(x, system):
    return system.sort(x)


def fft(u, system):
    return system.fft2(u)


def svd(x, system):
    u, s, _ = system.svd(x)
    return u, s


def parquet(path, system):
    table = system.parquet(path, ["c0", "c1"])
    return (table["c0"] * table["c1"]).sum()


#: The name, the work, and the shape of its input for so many rows. The scan reads files.
WORKLOADS = [
    ("Standardising", standardise, lambda rows: (rows, COLUMNS)),
    ("Gram matrix", gram, lambda rows: (rows, COLUMNS)),
    ("k-means, 3 rounds", k_means, lambda rows: (rows, COLUMNS)),
    ("Stencil, 3 rounds", stencil, lambda rows: (rows * COLUMNS // SIDE, SIDE)),
    ("Mask", mask, lambda rows: (rows, COLUMNS)),
    ("Sort", sort, lambda rows: (rows * COLUMNS,)),
    ("2-D FFT", fft, lambda rows: (5400 * rows // ROWS, SIDE)),
    ("Tall SVD", svd, lambda rows: (rows, COLUMNS)),
    ("Parquet scan", parquet, None),
]


class Tensorwire(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        import tensorwire

        self.tw = tensorwire
        self.cluster = self.enter_context(tensorwire.LocalCluster(WORKERS, data_dir=folder))
        self.pids = [worker.pid for worker in self.cluster.workers]

    def place(self, array):
        return self.tw.asarray(array, device=self.cluster.mesh).wait()

    def finish(self, results):
        return [x.wait() if hasattr(x, "wait") else x for x in results]

    def forget(self):
        self.cluster.stats()

    value, sort, fft2 = map(staticmethod, (np.asarray, np.sort, np.fft.fft2))

    def svd(self, x):
        return np.linalg.svd(x, full_matrices=False)

    def parquet(self, folder, columns):
        return self.tw.read("part-*.parquet", device=self.cluster.mesh, columns=columns)


class Dask(contextlib.ExitStack):
    """It has no sort, and no FFT along a chunked axis, so those are as its users write them."""

    def __init__(self, chunk):
        super().__init__()
        import dask.array
        import dask.dataframe
        import distributed

        self.dask, self.wait, self.chunk = dask, distributed.wait, chunk
        options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0}
        cluster = distributed.LocalCluster(n_workers=WORKERS, threads_per_worker=1, **options)
        self.client = self.enter_context(distributed.Client(self.enter_context(cluster)))
        self.kept = set()
        self.pids = list(self.client.run(os.getpid).values())

    def place(self, array):
        wanted = -(-array.nbytes // self.dask.utils.parse_bytes(self.chunk))
        blocks = np.array_split(array, -(-wanted // WORKERS) * WORKERS)
        workers = sorted(self.client.nthreads())
        futures = [
            self.client.scatter(block, workers=workers[i * WORKERS // len(blocks)], hash=False)
            for i, block in enumerate(blocks)
        ]
        pieces = [
            self.dask.array.from_delayed(future, block.shape, block.dtype)
            for future, block in zip(futures, blocks, strict=True)
        ]
        (whole,) = self.finish([self.dask.array.concatenate(pieces)])
        self.kept |= {future.key for future in [*futures, *self.client.futures_of(whole)]}
        return whole

    def forget(self):
        """Waits until dropped results are gone, or Dask would give them again for the same work."""
        while not self.kept.issuperset(itertools.chain(*self.client.has_what().values())):
            gc.collect()

    def finish(self, results):
        results = self.dask.persist(*results)
        self.wait(results)
        return results

    def value(self, x):
        return x.compute() if hasattr(x, "compute") else x

    def sort(self, x):
        return x.rechunk(-1).map_blocks(np.sort)

    def fft2(self, u):
        rows = np.fft.fft(u, axis=1)
        return np.fft.fft(rows.rechunk((-1, u.shape[1] // u.numblocks[0])), axis=0)

    def svd(self, x):
        return self.dask.array.linalg.svd(x)

    def parquet(self, folder, columns):
        return self.dask.dataframe.read_parquet(folder, columns=columns)


def peak_bytes(pids):
    lines = (line for pid in pids for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return sum(int(line.split()[1]) << 10 for line in lines if line.startswith("VmHWM"))


def measure(system, folder, rows, number):
    """Returns the times of one workload, the processes' peak memory, and a digest of its result."""
    _, work, shape = WORKLOADS[number]
    x = system.place(np.random.default_rng(0).normal(size=shape(rows))) if shape else folder
    time.sleep(SETTLING)
    pids = [os.getpid(), *system.pids]
    for pid in pids:
        Path(f"/proc/{pid}/clear_refs").write_text("5")  # forgets the peak so far

    def run():
        results = work(x, system)
        return system.finish(results if isinstance(results, tuple) else [results])

    times = []
    for _ in range(1 + TURNS):
        system.forget()
        start = time.perf_counter()
        results = run()
        times.append(time.perf_counter() - start)
        del results
    peak = peak_bytes(pids)
    totals = [(abs(x) ** 3).sum() if getattr(x, "ndim", 0) else x for x in run()]
    digest = [float(system.value(total)) for total in totals]
    return {"time": statistics.median(times[1:]), "peak": peak, "digest": digest}


def write_table(folder, rows):
    import pyarrow as pa
    import pyarrow.parquet as pq

    rng = np.random.default_rng(0)
    for part in range(PARTS):
        columns = {f"c{i}": rng.normal(size=rows * COLUMNS // 4 // PARTS) for i in range(4)}
        pq.write_table(pa.table(columns), f"{folder}/part-{part}.parquet")


def ours(folder, rows, number):
    arguments = "tensorwire", folder, str(rows), str(number)
    return harness.run_module(sys.executable, __spec__.name, *arguments)


def beside_dask(folder, chosen):
    table, ratios = [], []
    for number in chosen:
        own = ours(folder, ROWS, number)
        arguments = folder, str(ROWS), str(number)
        runs = [
            harness.run_module(harness.peers_python(), __spec__.name, chunk, *arguments)
            for chunk in DASK_CHUNKS
        ]
        peer = min(runs, key=lambda run: run["time"])
        np.testing.assert_allclose(own["digest"], peer["digest"], rtol=1e-8)
        ratios.append(peer["time"] / own["time"])
        times = [f"{run['time'] * 1e3:,.0f}" for run in (own, peer)]
        peaks = [f"{run['peak'] >> 20:,}" for run in (own, peer)]
        memory = harness.verdict(peer["peak"] / own["peak"], 1)
        table.append(
            [WORKLOADS[number][0], *times, harness.verdict(ratios[-1], 1.5), *peaks, memory]
        )
    header = ["Work", "Ours, ms", "Dask, ms", "Speed", "Our peak, MiB", "Dask's", "Less memory"]
    harness.print_table(header, table)
    print(f"geometric mean: {harness.verdict(statistics.geometric_mean(ratios), 4)}\n")


def growth(chosen):
    times = []
    for rows in ROWS // 4, ROWS // 4 * 10:
        with tempfile.TemporaryDirectory() as folder:
            write_table(folder, rows)
            times.append([ours(folder, rows, number)["time"] for number in chosen])
    table = [
        [WORKLOADS[number][0], f"{large / small:.1f}", "meets" if large <= 12 * small else "MISSES"]
        for number, small, large in zip(chosen, *times, strict=True)
    ]
    harness.print_table(["Work", "Time for 960 MB over 96 MB", "At most 12"], table)


def small_ops():
    import tensorwire as tw

    def chain(x):
        for _ in range(1000):
            x = x + x
        return x.wait()

    table = []
    with tw.LocalCluster(2) as cluster:
        plain, spread = (tw.zeros(4, device=d) for d in (cluster.devices[0], cluster.mesh))
        works = [("An op in a chain", chain, 1, 1000), ("Op and fetch", _fetched, 300, 1)]
        for name, work, calls, ops in works:
            pairs = [
                [
                    harness.median_time(functools.partial(work, x), turns=3, calls=calls)
                    for x in (plain, spread)
                ]
                for _ in range(9)
            ]
            ratio = statistics.median(two / one for one, two in pairs)
            micros = [
                f"{statistics.median(each) * 1e6 / ops:.1f}" for each in zip(*pairs, strict=True)
            ]
            table.append([name, *micros, f"{ratio:.2f}", "meets" if ratio <= 3 else "MISSES"])
    harness.print_table(["", "Plain, µs", "On a mesh of two", "Ratio", "At most 3"], table)


def _fetched(x):
    return (x + x).numpy()


def main():
    if len(sys.argv) == 5:
        name, folder, rows, number = sys.argv[1:]
        with Tensorwire(folder) if name == "tensorwire" else Dask(name) as system:
            print(json.dumps(measure(system, folder, int(rows), int(number))))
        return
    chosen = range(len(WORKLOADS))
    with tempfile.TemporaryDirectory() as folder:
        write_table(folder, ROWS)
        beside_dask(folder, chosen)
    growth(chosen)
    small_ops()


if __name__ == "__main__":
    main()
