"""An accelerator through a worker, beside `jax.jit` in its own process and eager PyTorch.

Each side is a fresh process that has the device to itself. All get the same inputs and run the same
model code, with their own norm, attention and loss. No side uses TF32. Inputs start on the device,
and a time is the median of the turns, each of which waits for its result. Our client is another
process than its worker, so our copies also cross between the two. Every side's first result is
checked against JAX's.
"""

import argparse
import importlib.util
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

import numpy as np

from benchmarks.accelerated.cases import CASES, SIZES
from benchmarks.harness import ROOT, print_table, spread

JAX_AIM, TORCH_AIM, ADDED_AIM = 1.1, 1.0, 150e-6


def cpu_plugin() -> str:
    if not (importlib.util.find_spec("xla_plugins")):
        raise SystemExit("XLA's CPU plugin is missing: pip install xla-cpu-pjrt")
    package = importlib.util.find_spec("xla_plugins.xla_cpu_pjrt")
    return str(Path(package.origin).with_name("xla_cpu_pjrt.so"))


def run_side(python: str, side: str, request: dict) -> dict:
    done = subprocess.run(
        [python, "-m", f"benchmarks.accelerated.{side}", json.dumps(request)],
        cwd=ROOT,
        env=os.environ | {"JAX_PLATFORMS": "cuda" if request["gpu"] else "cpu"},
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        raise SystemExit(f"{side} failed:\n{done.stderr[-4000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def distance(got: list[float], wanted: list[float]) -> float:
    return float(np.linalg.norm(np.subtract(got, wanted)) / np.linalg.norm(wanted))


def judged(ratio: float, met: bool) -> str:
    return f"{ratio:.2f} ({'meets' if met else 'MISSES'})"


def report(chosen: list[str], sizes: dict, sides: dict[str, dict]) -> list[str]:
    """Prints the table, and returns what was wrong."""
    rows, wrong = [], []
    for case in chosen:
        about, tolerance, _ = CASES[case]
        found = {name: side[case] for name, side in sides.items()}
        for name, each in found.items():
            if not (error := distance(each["sample"], found["JAX"]["sample"])) <= tolerance:
                wrong.append(f"{case}: {name} is {error:.1e} from JAX, over {tolerance:.0e}")
        times = [each["times"] for each in found.values()]
        ours, jax, torch = map(statistics.median, times)
        cells = [f"{statistics.median(t) * 1e3:,.3f} ±{spread(t):.0%}" for t in times]
        ratios = [judged(ours / jax, ours <= JAX_AIM * jax), judged(ours / torch, ours < torch)]
        if case == "call":  # it has an aim of its own
            ratios = ["", ""]
        rows.append([about.format(**sizes), *cells, *ratios])
    aims = [f"Ours / JAX, at most {JAX_AIM:g}", f"Ours / PyTorch, under {TORCH_AIM:g}"]
    print_table(["Case", *(f"{name}, ms" for name in sides), *aims], rows)
    if "call" in chosen:
        whole, own = statistics.median(sides["Ours"]["call"]["times"]), sides["Ours"]["plugin"]
        print(
            f"A call adds {(whole - own) * 1e6:.0f} µs to the plugin's own {own * 1e6:.0f} µs "
            f"({'meets' if whole - own < ADDED_AIM else 'MISSES'} {ADDED_AIM * 1e6:.0f} µs)."
        )
    return wrong


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", help=f"by default all: {', '.join(CASES)}")
    parser.add_argument(
        "--cpu", action="store_true", help="XLA's CPU plugin and the peers' CPUs, at small sizes"
    )
    parser.add_argument("--turns", type=int, default=9, help="how often each side is timed")
    for peer in ("jax", "torch"):
        parser.add_argument(
            f"--{peer}-python", default=sys.executable, help=f"an interpreter that has {peer}"
        )
    options = parser.parse_args()
    if unknown := [case for case in options.cases if case not in CASES]:
        parser.error(f"there is no case {unknown[0]!r}, only {', '.join(CASES)}")
    if options.turns < 1:
        parser.error("it takes at least one turn")
    chosen, sizes = options.cases or list(CASES), SIZES["small" if options.cpu else "large"]
    request = {
        "cases": chosen,
        "sizes": sizes,
        "turns": options.turns,
        "gpu": not options.cpu,
        "accelerator": cpu_plugin() if options.cpu else "cuda",
    }
    sides = {
        "Ours": run_side(sys.executable, "on_worker", request),
        "JAX": run_side(options.jax_python, "in_jax", request),
        "PyTorch": run_side(options.torch_python, "in_torch", request),
    }
    print("; ".join(side["about"] for side in sides.values()), end="\n\n")
    wrong = report(chosen, sizes, sides)
    for line in wrong:
        print(f"WRONG: {line}")
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main())
