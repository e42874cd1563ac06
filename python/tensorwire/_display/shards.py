"""Pictures of a mesh, and of the blocks into which it divides an array."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from .._core.mesh import Mesh
from . import style
from .preview import FAILED, PENDING, Shard, Spread

_WIDTH, _HEIGHT = 400, 160
#: With more blocks than this along a side, only their tooltips describe them.
_LABELLED = 12
_NAMED_COPIES = 4
_OUTLINES = {PENDING: f"1px dashed {style.WARNING}", FAILED: f"2px solid {style.BAD}"}

_Place = tuple[int, ...]


class _Side(NamedTuple):
    """One axis of a picture."""

    caption: str
    #: For each block, its text and its share of the side.
    labels: list[str]
    shares: list[float]


_UNUSED = _Side("", [""], [0.0])


def _tracks(side: _Side, pixels: int) -> str:
    return " ".join(f"minmax({max(share * pixels, 4):.0f}px,auto)" for share in side.shares)


def _label(text: str, side: str) -> str:
    return f'<div style="align-self:center;text-align:{side}">{style.muted(text)}</div>'


def _panel(rows: _Side, columns: _Side, cells: list[list[str]], labelled: bool) -> str:
    items = [_label("", "right"), *(_label(text * labelled, "center") for text in columns.labels)]
    for text, line in zip(rows.labels, cells, strict=True):
        items += [_label(text * labelled, "right"), *line]
    return (
        '<div style="display:inline-grid;gap:3px;margin:4px 12px 0 0;font-size:11px;'
        f"white-space:nowrap;grid-template-columns:auto {_tracks(columns, _WIDTH)};"
        f'grid-template-rows:auto {_tracks(rows, _HEIGHT)}">{"".join(items)}</div>'
    )


def _picture(sides: Sequence[_Side], cell: Callable[[_Place, bool], str]) -> str:
    """Draws the last two sides as a grid, once for each block of the others."""
    *outer, rows, columns = [_UNUSED, _UNUSED, *sides][-max(len(sides), 2) :]
    labelled = all(len(side.labels) <= _LABELLED for side in sides)
    arrows = zip(("↓", "→"), (rows.caption, columns.caption), strict=True)
    parts = [style.note("    ".join(f"{arrow} {text}" for arrow, text in arrows if text))]
    for panel in np.ndindex(*(len(side.labels) for side in outer)):
        places = [
            [(*panel, i, j)[2 - len(sides) + len(outer) :] for j in range(len(columns.labels))]
            for i in range(len(rows.labels))
        ]
        if outer:
            which = zip(outer, panel, strict=True)
            parts.append(style.note("; ".join(f"{s.caption}: {s.labels[i]}" for s, i in which)))
        cells = [[cell(place, labelled) for place in line] for line in places]
        parts.append(_panel(rows, columns, cells, labelled))
    return "".join(parts)


def _box(colours: Sequence[str], outline: str, tooltip: str, body: str) -> str:
    """Returns a block with a stripe of each colour."""
    stripes = ",".join(
        f"color-mix(in srgb,{colour} 25%,transparent) {i / len(colours):.0%} "
        f"{(i + 1) / len(colours):.0%}"
        for i, colour in enumerate(colours)
    )
    fill = f"background:linear-gradient(90deg,{stripes});" if colours else ""
    return (
        f'<div title="{style.escape(tooltip)}" style="{fill}border:{outline};border-radius:3px;'
        "display:flex;flex-wrap:wrap;gap:0 10px;align-items:center;align-content:center;"
        f'justify-content:center;padding:{"2px 8px" if body else 0}">{body}</div>'
    )


def _name(device: str, colour: str) -> str:
    return f"<span>{style.dot(colour)}{style.escape(style.short_name(device))}</span>"


def _block(copies: list[Shard], itemsize: int, colours: dict[str, str], labelled: bool) -> str:
    """Draws a block of an array, of which each of some devices has a copy."""
    shape, states = copies[0].shape, {copy.state for copy in copies}
    sized = shape is not None and None not in shape
    size = math.prod(shape) * itemsize if sized else None  # type: ignore[arg-type]
    facts = "size unknown" if size is None else f"{shape}, {style.format_bytes(size)}"
    facts = "empty" if size == 0 else f"{facts} each" if size and len(copies) > 1 else facts
    worst = next((state for state in (FAILED, PENDING) if state in states), None)
    words = [_name(copy.device, colours[copy.device]) for copy in copies[:_NAMED_COPIES]]
    if len(copies) > _NAMED_COPIES:
        words.append(style.muted(f"and {len(copies) - _NAMED_COPIES} more"))
    words.append(style.muted(facts))
    if worst:
        words.append(style.badge(worst, style.BAD if worst == FAILED else style.WARNING))
    tooltip = "\n".join([facts, *(f"{copy.device}: {copy.state}" for copy in copies)])
    fill = [] if size == 0 else [colours[copy.device] for copy in copies]
    return _box(fill, _OUTLINES.get(worst or "", style.RULE), tooltip, "".join(words) * labelled)


def _side(axis: int, name: str | None, sizes: list[int | None]) -> _Side:
    caption = f"axis {axis}" if name is None else f"axis {axis}, split over {name}"
    known = [size for size in sizes if size is not None]
    if len(known) < len(sizes):
        return _Side(caption, ["?"] * len(sizes), [1 / len(sizes)] * len(sizes))
    bounds = itertools.pairwise([0, *itertools.accumulate(known)])
    shares = [size / max(sum(known), 1) for size in known]
    return _Side(caption, [f"{start}:{end}" for start, end in bounds], shares)


def array_html(spread: Spread, rank: int, itemsize: int) -> str:
    """Draws the axes that are split, and others until there are two."""
    mesh, split = spread.mesh, [axis for axis in spread.axes if axis >= 0]
    whole = [axis for axis in range(rank) if axis not in split]
    drawn = sorted(split + whole[: max(2 - len(split), 0)])
    blocks: dict[_Place, list[Shard]] = {}
    for position, shard in zip(np.ndindex(*mesh.shape), spread.shards, strict=True):
        index = dict(zip(spread.axes, position, strict=True))
        blocks.setdefault(tuple(index.get(axis, 0) for axis in drawn), []).append(shard)
    sides = []
    for k, axis in enumerate(drawn):
        shapes = {place[k]: copies[0].shape for place, copies in blocks.items()}
        sizes = [shape[axis] if shape else None for _, shape in sorted(shapes.items())]
        sides.append(_side(axis, spread.sharding(rank)[axis], sizes))
    colours = style.colours(shard.device for shard in spread.shards)
    return _picture(sides, lambda at, labelled: _block(blocks[at], itemsize, colours, labelled))


def mesh_bundle(mesh: Mesh) -> dict[str, str]:
    """Returns a mesh's text and HTML forms by their MIME types. It asks no worker."""
    devices = dict(zip(np.ndindex(*mesh.shape), map(str, mesh._members), strict=True))
    colours = style.colours(devices.values())

    def cell(place: _Place, labelled: bool) -> str:
        device = devices[place]
        return _box(
            [colours[device]], style.RULE, device, _name(device, colours[device]) * labelled
        )

    sides = [
        _Side(name, list(map(str, range(size))), [min(1 / size, 0.25)] * size)
        for name, size in zip(mesh.axis_names, mesh.shape, strict=True)
    ]
    facts = [
        style.escape(style.plural(len(devices), "device")),
        style.muted(f"splits new arrays from {style.format_bytes(mesh.min_split_bytes)}"),
    ]
    return {"text/plain": repr(mesh), "text/html": style.card("Mesh", facts, _picture(sides, cell))}
