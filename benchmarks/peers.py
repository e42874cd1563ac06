"""Every workload beside every peer and the floors, in one run. It draws build/peers.png."""

import argparse
import compileall
import json
import math
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence

from tensorwire._cli import binary_path

from .harness import ROOT, peers_python, print_table, verdict
from .systems import Results
from .systems.comparison import TITLES, advantage, figure, measure, print_results

# A workload, peers, and how many times better than their best: on one host, over TCP, and with TLS.
TARGETS: list[tuple[str, list[str], Sequence[float | None]]] = [
    ("op", ["PyTorch RPC"], (20, None, 8)),
    ("chain", ["TensorFlow sync", "TensorFlow async"], (100, 100, 100)),
    ("up", ["Dask"], (2.5, 1.4, 1)),
    ("across", ["Dask"], (8, 1.4, 1)),
    ("down", ["Dask"], (8, 1.4, 1)),
    *((leg, ["Dask, TLS"], (None, None, 2)) for leg in ("up", "across", "down")),
]
# These are variants of another system, and run only some workloads.
PARTIAL = {"Dask, TLS", "Ray, compiled", "Monarch, tensors"}


def measure_in_rounds(systems: Mapping[str, Sequence[str]], rounds: int) -> dict[str, Results]:
    """Pools each system's samples over rounds, so that a busy spell of the host falls on all."""
    pooled: dict[str, Results] = {name: {} for name in systems}
    for _ in range(rounds):
        for name, command in systems.items():
            for workload, values in measure(*command, starts=int(name not in PARTIAL)).items():
                pooled[name].setdefault(workload, []).extend(values)
    return pooled


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers", description=__doc__)
    parser.add_argument("peers", nargs="*", help="only those whose names start so, such as Ray")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    python, other = sys.executable, peers_python()
    # pip did this for the peers. Importing does not, where PYTHONDONTWRITEBYTECODE is set.
    compileall.compile_dir(ROOT / "python", quiet=1)
    with tempfile.TemporaryDirectory() as credentials:
        subprocess.run([binary_path(), "credentials", credentials], check=True, capture_output=True)
        systems = {
            "Tensorwire": (python, "ours", "shared"),
            "Dask": (other, "dask_futures"),
            "Tensorwire, TCP": (python, "ours", "tcp"),
            "PyTorch RPC": (other, "pytorch_rpc"),
            "Tensorwire, TLS": (python, "ours", "tls", credentials),
            "Dask, TLS": (other, "dask_futures", "tls"),
            "Ray": (other, "ray_actors"),
            "Ray, compiled": (other, "ray_compiled"),
            "Monarch, actors": (other, "monarch_actors"),
            "Monarch, tensors": (other, "monarch_tensors"),
            "TensorFlow sync": (python, "tensorflow_eager", "sync"),
            "TensorFlow async": (python, "tensorflow_eager", "async"),
        }
        starts = ("Tensorwire", *(options.peers or [""]))
        chosen = {name: command for name, command in systems.items() if name.startswith(starts)}
        if all(name.startswith("Tensorwire") for name in chosen):
            parser.error(f"no peer is named so, among {list(systems)}")
        measured = measure_in_rounds(chosen, options.rounds)
    ours = {name: found for name, found in measured.items() if name.startswith("Tensorwire")}
    peers = {name: found for name, found in measured.items() if name not in ours}
    floors = json.loads(subprocess.check_output(["go", "run", "./benchmarks/floors"], cwd=ROOT))
    print_results(ours | peers | floors)

    def row(
        workload: str, among: dict[str, Results], targets: Sequence[float | None]
    ) -> list[object]:
        found = [advantage(results, among, workload) for results in ours.values()]
        cells = [
            f"{ratio:.2f}x" if target is None else verdict(ratio, target)
            for (_, ratio), target in zip(found, targets, strict=True)
        ]
        return [TITLES[workload], found[0][0], *cells]

    timed = [key for key in TITLES if any(key in results for results in peers.values())]
    print_table(["", "Best peer", *ours], [row(key, peers, [None] * 3) for key in timed])
    rows = []
    for workload, names, targets in TARGETS:
        if among := {name: peers[name] for name in names if name in peers}:
            rows.append(row(workload, among, targets))
    print_table(["Targets", "Peer", *ours], rows)

    panels = {
        title: [
            (name, cost := statistics.median(results[key]), figure(key, cost))
            if key in results
            else (name, math.inf, "")
            for name, results in (ours | peers).items()
        ]
        for key, title in TITLES.items()
    }
    chart = ROOT / "build" / "peers.png"
    chart.parent.mkdir(exist_ok=True)
    draw = [other, "-m", "benchmarks.systems.chart", chart]
    subprocess.run(draw, cwd=ROOT, input=json.dumps(panels), text=True, check=True)
    print(f"drew {chart}")


if __name__ == "__main__":
    main()
