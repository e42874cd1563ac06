"""A profile as a drawing, whose size does not grow with the number of events."""

from __future__ import annotations

import collections
import math
from collections.abc import Iterator

from . import style, summary
from .events import COPY, WAIT, Event, Timeline, Track, tracks

_LABEL_WIDTH, _WIDTH = 150, 700
_AXIS_HEIGHT, _LANE_HEIGHT, _TRACK_GAP = 22, 18, 6
_MAX_LANES, _MAX_TRACKS = 4, 48
_MAX_BOXES = 4000
_CHARACTER_WIDTH = 6.2
_TABLE_ROWS = 8


def _boxes(lane: list[Event], span: float) -> Iterator[list[Event]]:
    """Groups each event with those that end within `span` nanoseconds of its start."""
    group: list[Event] = []
    end = 0.0
    for event in lane:
        # Events overlap only in a folded lane, where they are drawn as one.
        if group and event.start >= end and event.start + event.nanos > group[0].start + span:
            yield group
            group = []
        group.append(event)
        end = max(end, event.start + event.nanos)
    if group:
        yield group


def _tip(group: list[Event]) -> str:
    first, took = group[0], style.format_time(sum(event.nanos for event in group))
    when = f"{took}, from {style.format_time(first.start)}"
    if len(group) > 1:
        names = collections.Counter(event.activity.name for event in group).most_common(3)
        return "\n".join([*(f"{count} of {name}" for name, count in names), when])
    size = style.format_bytes(first.size) if first.activity.kind == COPY else ""
    lines = (first.activity.name, size, when, first.activity.function, first.activity.source)
    return "\n".join(filter(None, lines))


def _box(group: list[Event], scale: float, y: int, colours: dict[str, str]) -> str:
    first, activity = group[0], group[0].activity
    x = _LABEL_WIDTH + first.start * scale
    width = max((max(e.start + e.nanos for e in group) - first.start) * scale, 1)
    colour = colours[activity.origin or activity.device]
    outline = ' stroke-dasharray="3 2"' if activity.kind == COPY and width > 8 else ""
    tint = ".2" if activity.kind in (COPY, WAIT) else ".45"
    label = f"from {style.short_name(activity.origin)}" if activity.origin else activity.name
    text = ""
    if len(group) == 1 and len(label) * _CHARACTER_WIDTH + 6 < width:
        text = f'<text x="{x + 4:.1f}" y="{y + 12}">{style.escape(label)}</text>'
    return (
        f"<g><title>{style.escape(_tip(group))}</title>"
        f'<rect x="{x:.1f}" y="{y}" width="{width:.1f}" height="{_LANE_HEIGHT - 2}" rx="2" '
        f'fill="{colour}" fill-opacity="{tint}" stroke="{colour}"{outline}/>{text}</g>'
    )


def _axis(nanos: int, scale: float, height: int) -> Iterator[str]:
    power = 10 ** math.floor(math.log10(max(nanos / 8, 1)))
    step = next(power * n for n in (1, 2, 5, 10) if power * n * 8 >= nanos)
    for tick in range(0, nanos + 1, step):
        x = _LABEL_WIDTH + tick * scale
        yield (
            f'<path d="M{x:.1f} 16V{height}" stroke="currentColor" opacity=".12"/>'
            f'<text x="{x:.1f}" y="11" text-anchor="middle" opacity=".7">'
            f"{style.format_time(tick) if tick else 0}</text>"
        )


def _folded(lanes: list[list[Event]]) -> list[list[Event]]:
    """Puts the lanes that there is no room for into the last."""
    rest = sorted(event for lane in lanes[_MAX_LANES - 1 :] for event in lane)
    return lanes if len(lanes) <= _MAX_LANES else [*lanes[: _MAX_LANES - 1], rest]


def _drawing(timeline: Timeline, shown: dict[Track, list[list[Event]]]) -> str:
    nanos = max(timeline.nanos, 1)
    scale = _WIDTH / nanos
    colours = style.colours({d for a in timeline.totals for d in (a.device, a.origin) if d})
    busy_lanes = sum(len(lane) > 50 for lanes in shown.values() for lane in lanes)
    span = max(2, busy_lanes * _WIDTH / _MAX_BOXES) / scale
    parts, y = [], _AXIS_HEIGHT
    for track, lanes in shown.items():
        parts.append(
            f'<path d="M0 {y - 4}H{_LABEL_WIDTH + _WIDTH}" stroke="currentColor" opacity=".12"/>'
            f'<rect y="{y + 4}" width="9" height="9" rx="2" fill="{colours[track.device]}"/>'
            f'<text x="15" y="{y + 12}"><title>{style.escape(track.process)}</title>'
            f"{style.escape(track.label)}</text>"
        )
        for lane in lanes:
            parts.extend(_box(group, scale, y, colours) for group in _boxes(lane, span))
            y += _LANE_HEIGHT
        y += _TRACK_GAP
    width = _LABEL_WIDTH + _WIDTH + 24
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" aria-label="Timeline" width="{width}" '
        f'viewBox="0 0 {width} {y}" font-size="11" fill="currentColor" '
        'style="display:block;max-width:100%;height:auto;margin-top:8px">'
        f"{''.join(_axis(nanos, scale, y - 4))}{''.join(parts)}</svg>"
    )


def timeline_html(timeline: Timeline) -> str:
    """Returns the drawing, above the first rows of the summary."""
    found = list(tracks(timeline.events).items())
    shown = {track: _folded(lanes) for track, lanes in found[:_MAX_TRACKS]}
    body = _drawing(timeline, shown) if shown else ""
    if len(found) > len(shown):
        body += style.note(f"save() has {style.plural(len(found) - len(shown), 'more track')}.")
    facts = [style.muted(summary.headline(timeline))]
    return style.card("Profile", facts, body + summary.table_html(timeline, _TABLE_ROWS))
