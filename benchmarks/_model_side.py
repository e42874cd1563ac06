"""One side of one case of `benchmarks.models`. It answers each line of input with one of JSON."""

import contextlib
import ctypes
import gc
import json
import os
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import torch

from benchmarks._model_cases import CASES
from benchmarks.harness import resident_bytes

#: A turn repeats the work for at least this many seconds.
TURN = 0.3


def peak_bytes(pid: int) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) << 10


def forget_loading(module: torch.nn.Module) -> int:
    """Leaves the weights in memory once, restarts the peak, and returns what else is resident."""
    # Mapped weights would count only where they are touched, and converted ones twice.
    for parameter in module.parameters():
        parameter.data = parameter.data.clone()
    gc.collect()
    with contextlib.suppress(AttributeError):  # only glibc has it
        ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    return resident_bytes(os.getpid()) - sum(p.nbytes for p in module.parameters())


class Side:
    def __init__(self, name: str, side: str, cleanup: contextlib.ExitStack):
        torch.set_num_threads(len(os.sched_getaffinity(0)))
        torch.manual_seed(0)
        self.case, self.side, self.pids = CASES[name](), side, [os.getpid()]
        self.idle = forget_loading(self.case.module)
        if side == "ours":
            import tensorwire as tw

            self.tw, self.cluster = tw, cleanup.enter_context(tw.LocalCluster(1))
            self.pids.append(self.cluster.workers[0].pid)
            self.idle = resident_bytes(self.pids[-1])

    def first(self, path: str) -> float:
        """Stores what is checked, and returns the seconds from the loaded module to a result."""
        start = time.perf_counter()
        if self.side == "ours":
            self.work = self.case.on_worker(self.tw, self.cluster.devices[0])
        else:
            self.work = self.case.in_torch(compiled=self.side == "compiled")
        result = self.work.run()
        seconds = time.perf_counter() - start
        np.savez(path, *self.work.checked(result))
        del result
        self.work.run()
        return seconds

    def cpu_time(self) -> float:
        return time.process_time() + sum(
            sum(psutil.Process(p).cpu_times()[:2]) for p in self.pids[1:]
        )

    def turn(self) -> tuple[float, float]:
        """Returns the seconds of one run, by the clock and of the processors."""
        self.work.run()  # it has been idle during the other sides' turns
        cpu, start, runs = self.cpu_time(), time.perf_counter(), 0
        while time.perf_counter() - start < TURN:
            self.work.run()
            runs += 1
        return (time.perf_counter() - start) / runs, (self.cpu_time() - cpu) / runs

    def memory(self) -> tuple[int, int, int]:
        peaks = [peak_bytes(pid) for pid in self.pids]
        return peaks[-1] - self.idle, peaks[-1], sum(peaks)

    def profile(self) -> str:
        with self.tw.profile() as profile:
            self.work.run()
        return str(profile.summary())


def main() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # libraries print too
    with contextlib.ExitStack() as cleanup:
        side = Side(*sys.argv[1:], cleanup)
        print("null", file=answers, flush=True)
        for line in sys.stdin:
            method, *args = json.loads(line)
            print(json.dumps(getattr(side, method)(*args)), file=answers, flush=True)


if __name__ == "__main__":
    main()
