"""Every workload beside every peer and the floors, in one run. It draws build/peers.png."""

import json
import statistics
import subprocess
import sys
import tempfile

from tensorwire._cli import binary_path

from .harness import ROOT, peers_python, print_table, verdict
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


def main() -> None:
    python, other = sys.executable, peers_python()
    with tempfile.TemporaryDirectory() as credentials:
        subprocess.run([binary_path(), "credentials", credentials], check=True, capture_output=True)
        ours = {
            "Tensorwire": measure(python, "ours", "shared", starts=7),
            "Tensorwire, TCP": measure(python, "ours", "tcp", starts=7),
            "Tensorwire, TLS": measure(python, "ours", "tls", credentials, starts=7),
        }
    peers = {
        "TensorFlow sync": measure(python, "tensorflow_eager", "sync", starts=2),
        "TensorFlow async": measure(python, "tensorflow_eager", "async", starts=2),
        "PyTorch RPC": measure(other, "pytorch_rpc", starts=3),
        "Dask": measure(other, "dask_futures", starts=5),
    }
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
