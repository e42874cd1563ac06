"""Every workload beside every peer and the floors, in one run. It draws build/peers.png."""

import compileall
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence

from tensorwire._cli import binary_path

from .harness import ROOT, peers_python, print_table, verdict
from .systems import Results
from .systems.comparison import TITLES, advantage, figure, measure, print_results

# How many times better than the best peer: with shared memory, and without.
TARGETS: dict[str, tuple[float, float | None]] = {
    "op": (4, 3),
    "chain": (40, 40),
    "call": (5, 5),
    "up": (2.5, 1.2),
    "across": (2.5, 1.2),
    "down": (2.5, 1.2),
    "start": (4, None),
    "memory": (2, None),
}
ROUNDS = 5


def measure_in_rounds(systems: Mapping[str, Sequence[str]]) -> dict[str, Results]:
    """Pools each system's samples over rounds, so that a busy spell of the host falls on all."""
    pooled: dict[str, Results] = {name: {} for name in systems}
    for _ in range(ROUNDS):
        for name, command in systems.items():
            for workload, values in measure(*command, starts=1).items():
                pooled[name].setdefault(workload, []).extend(values)
    return pooled


def main() -> None:
    python, other = sys.executable, peers_python()
    # pip did this for the peers. Importing does not, where PYTHONDONTWRITEBYTECODE is set.
    compileall.compile_dir(ROOT / "python", quiet=1)
    with tempfile.TemporaryDirectory() as credentials:
        subprocess.run([binary_path(), "credentials", credentials], check=True, capture_output=True)
        measured = measure_in_rounds(
            {
                "Tensorwire": (python, "ours", "shared"),
                "Dask": (other, "dask_futures"),
                "Tensorwire, TCP": (python, "ours", "tcp"),
                "PyTorch RPC": (other, "pytorch_rpc"),
                "Tensorwire, TLS": (python, "ours", "tls", credentials),
                "TensorFlow sync": (python, "tensorflow_eager", "sync"),
                "TensorFlow async": (python, "tensorflow_eager", "async"),
            }
        )
    ours = {name: found for name, found in measured.items() if name.startswith("Tensorwire")}
    peers = {name: found for name, found in measured.items() if name not in ours}
    floors = json.loads(subprocess.check_output(["go", "run", "./benchmarks/floors"], cwd=ROOT))
    print_results(ours | peers | floors)

    rows = []
    for workload, targets in TARGETS.items():
        row = [TITLES[workload], advantage(ours["Tensorwire"], peers, workload)[0]]
        for results, target in zip(ours.values(), (*targets, None), strict=True):
            ratio = advantage(results, peers, workload)[1]
            row.append(f"{ratio:.2f}x" if target is None else verdict(ratio, target))
        rows.append(row)
    print_table(["", "Best peer", *ours], rows)

    panels = {
        title: [
            (name, cost := statistics.median(results[key]), figure(key, cost))
            for name, results in (ours | peers).items()
        ]
        for key, title in TITLES.items()
    }
    chart = ROOT / "build" / "peers.png"
    draw = [other, "-m", "benchmarks.systems.chart", chart]
    subprocess.run(draw, cwd=ROOT, input=json.dumps(panels), text=True, check=True)
    print(f"drew {chart}")


if __name__ == "__main__":
    main()
