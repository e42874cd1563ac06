"""Draws the panels on its input, as JSON, into the file that its argument names."""

import json
import sys

from matplotlib.figure import Figure

OURS, PEERS = "#2563eb", "#9ca3af"


def main() -> None:
    panels = json.load(sys.stdin)
    figure = Figure(figsize=(14, 8), layout="constrained")
    figure.suptitle("Bars are relative to the best system, and longer is better")
    grid = figure.subplots(2, 4, sharey=True).flat
    for axes, (title, bars) in zip(grid, panels.items(), strict=True):
        names, costs, labels = zip(*reversed(bars), strict=True)
        colours = [OURS if name.startswith("Tensorwire") else PEERS for name in names]
        drawn = axes.barh(names, [min(costs) / cost for cost in costs], color=colours)
        axes.bar_label(drawn, labels, padding=3)
        axes.set(title=title, xlim=(0, 1.5), xticks=[])
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(sys.argv[1], dpi=90)


if __name__ == "__main__":
    main()
