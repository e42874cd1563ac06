"""Arranges a plan's graph in a lane for each device, with values flowing down."""

from __future__ import annotations

import collections
import dataclasses
from typing import TYPE_CHECKING, NamedTuple

from . import style

if TYPE_CHECKING:
    from .._function.plan import Node, Plan, Stage

# These only pass a value on, so they are drawn only if they move it.
_PASSING = frozenset({"Identity", "Enter", "NextIteration", "LoopCond"})
_PLUMBING = _PASSING | {"_Arg", "Const", "Merge", "Switch", "Exit", "NoOp"}
_MAX_OPS, _MAX_ROWS, _MAX_STAGE_ROWS, _MAX_SIDE_BY_SIDE = 80, 20, 12, 3


@dataclasses.dataclass
class Box:
    """An op, or the ops of one device between two transfers."""

    device: str
    title: str
    subtitle: str
    tip: str
    #: Whether it does no computing.
    faint: bool = False
    result: bool = False
    row: int = 0
    column: int = 0


class Arrow(NamedTuple):
    """A dependency, by the boxes' keys."""

    source: int
    target: int
    #: The bytes that cross between devices, if any do.
    size: int = 0


class Layout(NamedTuple):
    """What to draw, and a remark on what was simplified."""

    boxes: dict[int, Box]
    arrows: list[Arrow]
    remark: str


def _stand_in(nodes: tuple[Node, ...], place: int) -> int | None:
    """Returns the node that is drawn for a node's value, or None for a constant."""
    while nodes[place].op in _PASSING and nodes[place].inputs:
        before = nodes[place].inputs[0][0]
        if nodes[before].op != "Const" and nodes[before].device != nodes[place].device:
            break
        place = before
    return None if nodes[place].op == "Const" else place


def _box(node: Node) -> Box:
    title = f"input {node.detail}" if node.op == "_Arg" else node.op
    source = f"{node.source[0]}:{node.source[1]}" if node.source else ""
    tip = "\n".join(filter(None, (node.name, *node.outputs[:4], node.device, source)))
    subtitle = node.outputs[0] if node.outputs else ""
    return Box(node.device, title, subtitle, tip, node.op in _PLUMBING)


def _ops(plan: Plan, graph: Stage) -> tuple[dict[int, Box], list[Arrow]]:
    nodes = graph.nodes
    drawn = [_stand_in(nodes, place) for place in range(len(nodes))]
    boxes = {place: _box(node) for place, node in enumerate(nodes) if drawn[place] == place}
    for place, _ in graph.results:
        shown = drawn[place]
        boxes.setdefault(place if shown is None else shown, _box(nodes[place])).result = True
    sizes = {(t.node, t.source, t.destination): t.nbytes for t in plan.transfers if not t.control}
    arrows = {}
    for place, box in boxes.items():
        for before in (*(value[0] for value in nodes[place].inputs), *nodes[place].after):
            if (source := drawn[before]) is not None and source != place:
                size = sizes.get((nodes[before].name, nodes[before].device, box.device), 0)
                arrows[source, place] = Arrow(source, place, size)
    return dict(sorted(boxes.items())), list(arrows.values())


def _stages(boxes: dict[int, Box], arrows: list[Arrow]) -> tuple[dict[int, Box], list[Arrow]]:
    """Joins the ops of a device that have the same number of transfers behind them."""
    crossings = dict.fromkeys(boxes, 0)
    for source, target, _ in sorted(arrows, key=lambda arrow: arrow.target):
        if source < target:
            crossed = crossings[source] + (boxes[source].device != boxes[target].device)
            crossings[target] = max(crossings[target], crossed)
    groups: dict[tuple[int, str], list[int]] = {}
    for key in sorted(boxes, key=crossings.__getitem__):
        groups.setdefault((crossings[key], boxes[key].device), []).append(key)
    joined, stage_of = {}, {}
    for stage, ((_, device), keys) in enumerate(groups.items()):
        members = [boxes[key] for key in keys]
        names = collections.Counter(box.title for box in members if not box.faint).most_common()
        count = sum(n for _, n in names)
        joined[stage] = Box(
            device,
            style.plural(count, "op") if count else style.plural(len(keys), "value"),
            ", ".join(name for name, _ in names[:4]),
            "\n".join(f"{n} of {name}" for name, n in names[:20]),
            faint=not count,
            result=any(box.result for box in members),
        )
        stage_of.update(dict.fromkeys(keys, stage))
    sizes: dict[tuple[int, int], dict[int, int]] = {}
    for source, target, size in arrows:
        if stage_of[source] != stage_of[target]:
            sizes.setdefault((stage_of[source], stage_of[target]), {})[source] = size
    return joined, [Arrow(*ends, sum(sent.values())) for ends, sent in sizes.items()]


def _arrange(boxes: dict[int, Box], arrows: list[Arrow]) -> int:
    """Puts each box below those that it needs, and returns the number of rows."""
    before: dict[int, list[Box]] = {key: [] for key in boxes}
    after: dict[int, list[Box]] = {key: [] for key in boxes}
    for source, target, _ in arrows:
        if source < target:  # the others go back to the top of a loop
            before[target].append(boxes[source])
            after[source].append(boxes[target])
    taken: set[tuple[str, int, int]] = set()

    def settle(box: Box, row: int, step: int, near: list[Box]) -> None:
        wanted = next((other.column for other in near if other.device == box.device), None)
        if wanted is None:  # right under a stranger, it would seem to follow from it
            wanted = int((box.device, row - 1, 0) in taken and step > 0)
        columns = sorted(range(_MAX_SIDE_BY_SIDE), key=lambda column: abs(column - wanted))
        while not (free := [c for c in columns if (box.device, row, c) not in taken]):
            row += step
        box.row, box.column = row, free[0]
        taken.add((box.device, row, free[0]))

    # Inputs go in last, just above their first use.
    inputs = [key for key in boxes if after[key] and not before[key]]
    waiting = {id(boxes[key]) for key in inputs}
    for key, box in boxes.items():
        if id(box) not in waiting:
            placed = [other for other in before[key] if id(other) not in waiting]
            placed.sort(key=lambda other: -other.row)
            settle(box, placed[0].row + 1 if placed else 0, 1, placed)
    for key in inputs:
        users = sorted(after[key], key=lambda other: other.row)
        settle(boxes[key], users[0].row - 1, -1, users)
    top = min((box.row for box in boxes.values()), default=0)
    for box in boxes.values():
        box.row -= top
    return max((box.row + 1 for box in boxes.values()), default=0)


def lay_out(plan: Plan) -> Layout:
    """Returns a layout of bounded size: each op if there are few, or else groups of them."""
    boxes, arrows = _ops(plan, plan.graph)
    if len(boxes) <= _MAX_OPS and _arrange(boxes, arrows) <= _MAX_ROWS:
        return Layout(boxes, arrows, "")
    boxes, arrows = _stages(boxes, arrows)
    remark = "Each box holds a device's ops between two transfers."
    if _arrange(boxes, arrows) > _MAX_STAGE_ROWS:
        total = len(boxes)
        boxes = {key: box for key, box in boxes.items() if box.row < _MAX_STAGE_ROWS}
        arrows = [arrow for arrow in arrows if arrow.source in boxes and arrow.target in boxes]
        remark += f" These are the first {len(boxes)} of {total:,}."
    return Layout(boxes, arrows, remark)
