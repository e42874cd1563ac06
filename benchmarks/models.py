"""Real models on one worker, through `tw.from_torch`, beside eager PyTorch and `torch.compile`.

Each side of each case is a fresh process, held to the same cores, with a thread for each. Our
client and its worker share them. The sides take turns, each of which starts with a run that is not
timed. A time is the median of the turns, from inputs in the client to a result in the client. CPU
time is the client's and the worker's together. Each side's first result is checked against eager
PyTorch's; for training that is the loss, a sample of each parameter's change, and the next loss.

Memory is the kernel's record of peak resident memory, from when the module has been loaded until
the last turn, so it includes export and compilation. It is counted in three ways:

  Model      Weights and all that running them adds. For us, the worker's peak less its size when
             it started. For PyTorch, its peak less what it held besides the weights after loading.
  Computing  The whole process that computes: our worker, or Python with PyTorch.
  All        For us, the worker's peak plus that of the client, which has PyTorch and the module.

The compilers that `torch.compile` starts are not counted, and it keeps its cache between runs.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.harness import ROOT, print_table, spread, verdict

#: What each case is, and how far a result may be from PyTorch's, as a fraction of its norm.
#: Rounding alone moves ResNet-18's gradients by a few thousandths, in PyTorch too.
CASES = {
    "resnet": ("ResNet-18, 8 images of 224 x 224", 1e-4),
    "vit": ("ViT-B/16, 2 images of 224 x 224", 1e-4),
    "minilm": ("MiniLM-L6, 16 texts padded to 128 tokens", 1e-4),
    "prefill-f32": ("SmolLM2-135M, a prompt of 128 tokens, float32", 1e-4),
    "prefill-bf16": ("the same in bfloat16", 5e-2),
    "decode-f32": ("SmolLM2-135M, 16 tokens one by one after that prompt, float32", 1e-4),
    "decode-bf16": ("the same in bfloat16", 5e-2),
    "train-resnet": ("a step of SGD with momentum on ResNet-18, 8 images", 1e-2),
    "train-transformer": ("a step of AdamW on a GPT-2 of 4 layers of 256, 8 x 128 tokens", 1e-2),
}
MEAN_TARGET, EACH_TARGET = 1.1, 0.9
COUNTS = "Model", "Computing", "All"


class SideError(Exception):
    pass


class Process:
    """A side of a case, which starts to load its model at once."""

    def __init__(self, case: str, side: str, folder: Path):
        self.side, self.log = side, folder / f"{side}.log"
        with self.log.open("w") as log:
            self.popen = subprocess.Popen(
                [sys.executable, "-m", "benchmarks._model_side", case, side],
                cwd=ROOT,
                env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )

    def answer(self) -> Any:
        if line := self.popen.stdout.readline():
            return json.loads(line)
        raise SideError(f"{self.side} failed:\n{self.log.read_text()[-4000:]}")

    def ask(self, *request: str) -> Any:
        with contextlib.suppress(BrokenPipeError):
            os.write(self.popen.stdin.fileno(), json.dumps(request).encode() + b"\n")
        return self.answer()

    def close(self) -> None:
        with self.popen:
            self.popen.kill()  # a worker ends with its client


class Figures(NamedTuple):
    first: float
    error: float
    times: Sequence[float]
    cpu: float
    memory: Sequence[int]

    @property
    def time(self) -> float:
        return statistics.median(self.times)


def distance(got: Path, wanted: Path) -> float:
    """Returns the greatest error among stored arrays, each as a fraction of its norm."""
    with np.load(got) as xs, np.load(wanted) as ys:
        pairs = list(zip(xs.values(), ys.values(), strict=True))
    if any(x.shape != y.shape for x, y in pairs):
        return np.inf
    return float(np.max([np.linalg.norm(x - y) / np.linalg.norm(y) for x, y in pairs]))


def measure(case: str, sides: Sequence[str], turns: int, profile: bool) -> dict[str, Figures]:
    """The first side is the reference. A fault of torch.compile's costs only its own figures."""
    with contextlib.ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        processes = {
            side: cleanup.enter_context(contextlib.closing(Process(case, side, folder)))
            for side in sides
        }
        for process in processes.values():
            process.answer()
        firsts = {}
        for side, process in processes.items():
            try:
                seconds = process.ask("first", str(stored := folder / f"{side}.npz"))
                error = distance(stored, folder / f"{sides[0]}.npz")
                if not error <= CASES[case][1]:
                    raise SideError(f"{side} is off by {error:.1e}, over {CASES[case][1]:.0e}")
                firsts[side] = seconds, error
            except SideError as failure:
                if side != "compiled":
                    raise
                print(f"{case}: {failure}", flush=True)
        rounds = [{side: processes[side].ask("turn") for side in firsts} for _ in range(turns)]
        found = {}
        for side, first in firsts.items():
            times, cpu = zip(*[each[side] for each in rounds], strict=True)
            memory = processes[side].ask("memory")
            found[side] = Figures(*first, times, statistics.median(cpu), memory)
        if profile:
            print(processes["ours"].ask("profile"), flush=True)
        return found


def milliseconds(figures: Figures | None) -> str:
    return f"{figures.time * 1e3:,.1f} ±{spread(figures.times):.0%}" if figures else ""


def report(results: dict[str, dict[str, Figures]]) -> None:
    times, rest, speedups, over_compiled = [], [], {}, []
    for case, found in results.items():
        ours, eager, compiled = found["ours"], found["eager"], found.get("compiled")
        speedups[case] = eager.time / ours.time
        row = [case, milliseconds(ours), milliseconds(eager), f"{speedups[case]:.2f}"]
        row += [f"{eager.cpu / ours.cpu:.2f}", milliseconds(compiled), "", f"{ours.error:.0e}"]
        if compiled:
            over_compiled.append(compiled.time / ours.time)
            row[-2] = f"{over_compiled[-1]:.2f}"
        times.append(row)
        sides = [side for side in (ours, eager, compiled) if side]
        peaks = [" / ".join(f"{s.memory[i] >> 20:,}" for s in sides) for i in range(len(COUNTS))]
        rest.append([case, *peaks, " / ".join(f"{side.first:.1f}" for side in sides)])
    header = ["Case", "Ours, ms", "Eager, ms", "Times as fast", "By CPU time", "Compiled, ms"]
    print_table([*header, "Times as fast", "Our error"], times)
    print("Ours / eager" + " / compiled" * bool(over_compiled) + ":")
    print_table(["Case", *[f"{count}, MiB" for count in COUNTS], "First result, s"], rest)

    mean, worst = statistics.geometric_mean(speedups.values()), min(speedups, key=speedups.get)
    print(f"Geometric mean of {len(speedups)} beside eager: {verdict(mean, MEAN_TARGET)}")
    print(f"The worst, {worst}: {verdict(speedups[worst], EACH_TARGET)}")
    if over_compiled:
        mean = statistics.geometric_mean(over_compiled)
        print(f"Geometric mean of {len(over_compiled)} beside torch.compile: {mean:.2f}x")
    for i, count in enumerate(COUNTS):
        over = [case for case, f in results.items() if f["ours"].memory[i] > f["eager"].memory[i]]
        print(f"{count} memory is above eager's in: {', '.join(over) or 'none'}")


def main() -> int:
    cores = sorted(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="cases:\n" + "\n".join(f"  {name:19}{about}" for name, (about, _) in CASES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("cases", nargs="*", help="the starts of their names; by default all")
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile")
    parser.add_argument("--threads", type=int, default=len(cores), help="by default, every core")
    parser.add_argument("--turns", type=int, default=7, help="how often each side is timed")
    parser.add_argument("--profile", action="store_true", help="print a profile of our side")
    options = parser.parse_args()
    for start in options.cases:
        if not any(case.startswith(start) for case in CASES):
            parser.error(f"no case starts with {start!r}; there are {', '.join(CASES)}")
    if not 1 <= options.threads <= len(cores) or options.turns < 1:
        parser.error(f"it takes 1 to {len(cores)} threads, and at least one turn")
    os.sched_setaffinity(0, cores[-options.threads :])
    os.environ["OMP_NUM_THREADS"] = str(options.threads)
    print(f"Threads on each side: {options.threads}. --help says what is run and counted.")
    if (load := os.getloadavg()[0]) > len(cores):
        print(f"The load is {load:.0f}, so trust only CPU times, and those only with --threads 1.")

    sides = ["eager", "ours", *["compiled"] * (not options.no_compile)]
    chosen = [case for case in CASES if case.startswith(tuple(options.cases or [""]))]
    results = {}
    for case in chosen:
        try:
            found = results[case] = measure(case, sides, options.turns, options.profile)
            outcome = ", ".join(f"{side} {milliseconds(f)}" for side, f in found.items()) + " ms"
        except SideError as failure:
            outcome = str(failure)
        print(f"{case}: {outcome}", flush=True)
    if results:
        print()
        report(results)
    if failed := [case for case in chosen if case not in results]:
        print(f"FAILED: {', '.join(failed)}")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
