"""The drawing of a function's plan."""

from __future__ import annotations

import collections
from collections.abc import Iterator
from typing import TYPE_CHECKING

from . import style
from .layout import Arrow, Box, Layout, lay_out

if TYPE_CHECKING:
    from .._function.plan import Plan

_BOX_WIDTH, _BOX_HEIGHT = 140, 34
_GUTTER, _ROW_GAP, _LANE_GAP, _HEAD = 20, 28, 10, 42
_TITLE_LETTERS, _SUBTITLE_LETTERS = 19, 24
_MAX_ARROWS, _MAX_ROUTES = 400, 12


def _clipped(text: str, letters: int) -> str:
    return style.escape(text if len(text) <= letters else text[: letters - 1] + "…")


class _Drawing:
    def __init__(self, layout: Layout, colours: dict[str, str]) -> None:
        self._layout, self._colours = layout, colours
        columns: dict[str, int] = {}
        for box in layout.boxes.values():
            columns[box.device] = max(columns.get(box.device, 0), box.column + 1)
        #: By device, the left edge and the width.
        self._lanes: dict[str, tuple[int, int]] = {}
        left = 0
        for device in sorted(columns, key=style.device_order):
            self._lanes[device] = left, columns[device] * (_BOX_WIDTH + _GUTTER) + _GUTTER
            left += self._lanes[device][1] + _LANE_GAP
        self._width = left - _LANE_GAP
        self._height = max(self._corner(box)[1] for box in layout.boxes.values()) + _BOX_HEIGHT + 22

    def _corner(self, box: Box) -> tuple[int, int]:
        x = self._lanes[box.device][0] + _GUTTER + box.column * (_BOX_WIDTH + _GUTTER)
        return x, _HEAD + box.row * (_BOX_HEIGHT + _ROW_GAP)

    def _lane(self, device: str) -> str:
        (left, width), colour = self._lanes[device], self._colours[device]
        return (
            f'<g><title>{style.escape(device)}</title><rect x="{left}" width="{width}" '
            f'height="{self._height}" rx="6" fill="{colour}" fill-opacity=".07"/>'
            f'<rect x="{left + 10}" y="10" width="9" height="9" rx="2" fill="{colour}"/>'
            f'<text x="{left + 25}" y="19" font-weight="600">'
            f"{_clipped(style.short_name(device), width // 8)}</text></g>"
        )

    def _box(self, box: Box) -> str:
        (x, y), colour = self._corner(box), self._colours[box.device]
        middle = x + _BOX_WIDTH // 2
        tip = style.escape(box.tip + ("\nis a result" if box.result else ""))
        return (
            f'<g text-anchor="middle"><title>{tip}</title><rect x="{x}" y="{y}" '
            f'width="{_BOX_WIDTH}" height="{_BOX_HEIGHT}" rx="{16 if box.faint else 4}" '
            f'fill="{colour}" fill-opacity="{0.06 if box.faint else 0.25}" stroke="{colour}" '
            f'stroke-width="{3 if box.result else 1}"/>'
            f'<text x="{middle}" y="{y + (15 if box.subtitle else 21)}">'
            f"{_clipped(box.title, _TITLE_LETTERS)}</text>"
            f'<text x="{middle}" y="{y + 27}" font-size="10" opacity=".7">'
            f"{_clipped(box.subtitle, _SUBTITLE_LETTERS)}</text></g>"
        )

    def _route(self, arrow: Arrow, entry: float) -> tuple[str, float, float]:
        """Returns a path that keeps to the gaps between boxes, and the point where it ends."""
        source, target = self._layout.boxes[arrow.source], self._layout.boxes[arrow.target]
        (x0, y0), (x1, y1) = self._corner(source), self._corner(target)
        start, end = x0 + _BOX_WIDTH / 2, x1 + entry * _BOX_WIDTH
        y0, y1 = y0 + _BOX_HEIGHT, y1 - 5
        bend = _ROW_GAP - 5
        if target.row == source.row + 1:
            return f"M{start} {y0}C{start} {y0 + 18} {end} {y1 - 16} {end} {y1}", end, y1
        inset = 5 + arrow.source % 3 * 5
        rightwards = x0 > x1 or target.row <= source.row
        side = x1 + _BOX_WIDTH + inset if rightwards else x1 - inset
        if target.row > source.row:
            leave = f"C{start} {y0 + 20} {side} {y0 + 4} {side} {y0 + _ROW_GAP}"
            arrive = f"V{y1 - bend}C{side} {y1 - 4} {end} {y1 - 18} {end} {y1}"
        else:
            leave = f"C{start} {y0 + 16} {side} {y0 + 20} {side} {y0}"
            arrive = f"V{y1 + 5}C{side} {y1 - 16} {end} {y1 - 16} {end} {y1}"
        return f"M{start} {y0}{leave}{arrive}", end, y1

    def _arrows(self) -> Iterator[str]:
        boxes = self._layout.boxes
        into: dict[int, list[Arrow]] = collections.defaultdict(list)
        for arrow in self._layout.arrows[:_MAX_ARROWS]:
            into[arrow.target].append(arrow)
        labelled: dict[int, int] = {}
        for arrows in into.values():
            arrows.sort(key=lambda a: (a.source > a.target, self._corner(boxes[a.source])[0]))
            for i, arrow in enumerate(arrows):
                source, target = boxes[arrow.source], boxes[arrow.target]
                path, x, y = self._route(arrow, round((i + 1) / (len(arrows) + 1), 2))
                head = f'<path d="M{x - 4:.1f} {y - 2}h8l-4 7z" stroke="none"/>'
                if source.device == target.device:
                    line = f'<path d="{path}" fill="none"/>'
                    yield f'<g stroke="currentColor" opacity=".45">{line}{head}</g>'
                    continue
                colour = self._colours[source.device]
                yield (
                    f'<g class="transfer" stroke="{colour}" fill="{colour}"><title>'
                    f"{style.escape(f'transfer from {source.device} to {target.device}')}</title>"
                    f'<path d="{path}" fill="none" stroke-width="2" stroke-dasharray="5 3"/>'
                    f"{head}</g>"
                )
                if arrow.size and arrow.source not in labelled:
                    labelled[arrow.source] = arrow.size
                    yield self._label(source, target, arrow.size)

    def _label(self, source: Box, target: Box, size: int) -> str:
        """Returns a size, under its source and on the side that the arrow leaves free."""
        x, y = self._corner(source)
        anchor, shift = ("end", -6) if self._corner(target)[0] > x else ("start", 6)
        return (
            f'<text x="{x + _BOX_WIDTH // 2 + shift}" y="{y + _BOX_HEIGHT + 13}" font-size="10" '
            f'font-weight="600" text-anchor="{anchor}">{style.format_bytes(size)}</text>'
        )

    def svg(self) -> str:
        boxes = map(self._box, self._layout.boxes.values())
        return (
            '<svg xmlns="http://www.w3.org/2000/svg" role="img" aria-label="Graph" '
            f'width="{self._width}" height="{self._height}" font-size="12" fill="currentColor" '
            'style="display:block;max-width:none;margin-top:8px">'
            f"{''.join([*map(self._lane, self._lanes), *self._arrows(), *boxes])}</svg>"
        )


def _routes(plan: Plan, colours: dict[str, str]) -> str:
    """Returns a table of what crosses between each pair of devices."""
    routes = collections.defaultdict(list)
    for transfer in plan.transfers:
        routes[transfer.source, transfer.destination, transfer.in_loop].append(transfer.nbytes)
    ranked = sorted(routes.items(), key=lambda route: -sum(route[1]))
    rows = [
        [
            *(style.dot(colours[d]) + style.escape(style.short_name(d)) for d in (source, target)),
            f"{len(sizes):,}",
            style.format_bytes(sum(sizes)),
            "each iteration" if in_loop else "once",
        ]
        for (source, target, in_loop), sizes in ranked[:_MAX_ROUTES]
    ]
    table = style.html_table(("From", "To", "Transfers", "Bytes", "When"), rows, "<<>><")
    rest = len(ranked) - len(rows)
    return table + (style.note(f"and {style.plural(rest, 'more route')}") if rest else "")


def plan_html(plan: Plan) -> str:
    """Returns the graph with a lane and a colour for each device, and its transfers dashed."""
    layout = lay_out(plan)
    ends = (device for t in plan.transfers for device in (t.source, t.destination))
    colours = style.colours({*plan.components, *ends, *(b.device for b in layout.boxes.values())})
    body = _Drawing(layout, colours).svg() if layout.boxes else ""
    remarks = [layout.remark, *plan._accelerator_lines(), *map(str, plan.changes), *plan.warnings]
    if len(layout.arrows) > _MAX_ARROWS:
        remarks.append(f"Only {_MAX_ARROWS} of {len(layout.arrows):,} arrows are drawn.")
    body += "".join(style.note(remark) for remark in remarks if remark)
    if plan.transfers:
        body += _routes(plan, colours)
    counts = (
        style.plural(len(plan.components), "device"),
        style.plural(len(plan.transfers), "transfer"),
    )
    legend = "dashed: a transfer; bold: a result" if plan.transfers else "bold: a result"
    return style.card(plan.function, [", ".join(counts), style.muted(legend)], body)
