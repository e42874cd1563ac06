"""Eager ops and transfers beside stock TensorFlow's remote eager mode, in its better mode."""

import sys

from .harness import print_table, verdict
from .systems.comparison import TITLES, advantage, measure, print_results

TARGETS = {"chain": 10, "op": 3, "up": 2, "across": 2, "down": 2}


def main() -> None:
    ours = measure(sys.executable, "ours", "shared")
    stock = {
        f"TensorFlow {mode}": measure(sys.executable, "tensorflow_eager", mode)
        for mode in ("sync", "async")
    }
    print_results({"Tensorwire": ours} | stock)
    rows = []
    for workload, target in TARGETS.items():
        best, ratio = advantage(ours, stock, workload)
        rows.append([TITLES[workload], best, verdict(ratio, target)])
    print_table(["", "Beside", "Tensorwire"], rows)


if __name__ == "__main__":
    main()
