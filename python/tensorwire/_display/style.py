"""Wording and HTML that the displays share.

Styles are inline and take the page's own text colour over translucent fills, so they suit light
and dark themes alike, and cannot change the rest of the page.
"""

from __future__ import annotations

import html
import re
from collections.abc import Iterable, Sequence

from .._core.native import CLIENT_DEVICE

GOOD, WARNING, BAD, GREY = "#2e9e5b", "#d9930d", "#e5484d", "#8b8d98"
RULE = "1px solid rgba(128,128,128,.3)"
FONT = "font-family:var(--jp-ui-font-family,system-ui,sans-serif)"
MONOSPACE = "font-family:var(--jp-code-font-family,ui-monospace,monospace)"

_PALETTE = ("#3b82f6", "#f0802b", "#22a699", "#a970e8", "#e5589b", "#8aa624", "#2fb3e0", "#b5835a")
_GOLDEN_ANGLE = 137.5
_NAME = re.compile(r"/job:([^/]*)/replica:(\d+)/task:(\d+)(?:/device:([^:]*):(\d+))?")


def printable(text: object) -> str:
    """Returns text with its control characters spelled out."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def escape(text: object) -> str:
    """Returns HTML that shows the text as it is."""
    return html.escape("\n".join(map(printable, str(text).split("\n"))))


def is_client(device: str) -> bool:
    """Returns whether a device's name means this process."""
    return device in ("cpu", CLIENT_DEVICE)


def short_name(device: str) -> str:
    """Returns a label such as `worker 1` or `worker 1 GPU:0` for a device or a task."""
    if is_client(device):
        return "cpu"
    if not (match := _NAME.fullmatch(device)):
        return device
    job, _, task, kind, index = match.groups()
    usual = kind is None or (kind, index) == ("CPU", "0")
    return f"{job} {task}" if usual else f"{job} {task} {kind}:{index}"


def device_order(device: str) -> tuple[object, ...]:
    """Sorts this process first, and task 2 before task 10."""
    parts = re.split(r"(\d+)", device)
    return not is_client(device), *(int(p) if i % 2 else p for i, p in enumerate(parts))


def colours(devices: Iterable[str]) -> dict[str, str]:
    """Gives each device its own colour, which is its task's usual one if that is free."""
    chosen: dict[str, str] = {}
    taken: set[int] = set()
    matches = {device: _NAME.fullmatch(device) for device in sorted(devices, key=device_order)}
    for device, match in sorted(matches.items(), key=lambda m: bool(m[1] and int(m[1][5] or 0))):
        if is_client(device):
            chosen[device] = GREY
            continue
        place = int(match[3]) if match else 0
        while place in taken:
            place += 1
        taken.add(place)
        hue = f"hsl({place * _GOLDEN_ANGLE % 360:.0f},55%,52%)"
        chosen[device] = _PALETTE[place] if place < len(_PALETTE) else hue
    return chosen


def format_bytes(count: float) -> str:
    """Returns a size such as `1.5 MiB`."""
    from humanize import naturalsize

    return re.sub(r"\.0\b|ytes?", "", naturalsize(count, binary=True))  # no "2.0", and no "Bytes"


def format_time(nanos: float) -> str:
    """Returns a duration such as `1.5 ms`."""
    for unit in ("ns", "µs", "ms", "s"):
        if nanos < 999.5 or unit == "s":
            break
        nanos /= 1000
    return f"{nanos:.0f} {unit}" if nanos >= 100 else f"{nanos:.3g} {unit}"


def plural(count: int, one: str, many: str = "") -> str:
    """Returns a count and its noun."""
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def dot(colour: str) -> str:
    """Returns a small square of a device's colour."""
    return (
        '<span style="display:inline-block;width:9px;height:9px;border-radius:2px;'
        f'margin-right:6px;background:{colour}"></span>'
    )


def badge(text: str, colour: str) -> str:
    """Returns a word on a tint of a `#rrggbb` colour."""
    return (
        f'<span style="padding:1px 8px;border-radius:9px;font-size:11px;white-space:nowrap;'
        f'border:1px solid {colour};background:{colour}26">{escape(text)}</span>'
    )


def muted(text: object) -> str:
    """Returns text that is of less interest."""
    return f'<span style="opacity:.7">{escape(text)}</span>'


def note(text: object) -> str:
    """Returns a paragraph of text that is of less interest."""
    return f'<div style="margin-top:6px;max-width:720px;white-space:pre-wrap">{muted(text)}</div>'


def card(title: str, facts: Sequence[str], body: str) -> str:
    """Returns a frame with a heading. `title` is text; the others are HTML."""
    heading = "".join(
        f'<span style="margin-right:12px">{part}</span> '
        for part in (f"<b>{escape(title)}</b>", *facts)
    )
    return (
        f'<div class="tensorwire tex2jax_ignore mathjax_ignore" style="{FONT};font-size:13px;'
        "line-height:1.5;display:inline-block;max-width:100%;box-sizing:border-box;"
        f'overflow-x:auto;padding:8px 12px;border:{RULE};border-radius:6px">'
        f"<div>{heading}</div>{body}</div>"
    )


def html_table(header: Sequence[str], rows: Iterable[Sequence[str]], alignments: str) -> str:
    """Returns a table of HTML cells under a header of text. An alignment is `<` or `>`."""

    def line(tag: str, cells: Iterable[str], style: str) -> str:
        return '<tr style="background:none">{}</tr>'.format(
            "".join(
                f'<{tag} style="text-align:{"left" if side == "<" else "right"};'
                f'padding:3px 16px 3px 0;white-space:nowrap;{style}">{cell}</{tag}>'
                for cell, side in zip(cells, alignments, strict=True)
            )
        )

    body = "".join(line("td", row, f"border-top:{RULE}") for row in rows)
    return (
        '<table style="border-collapse:collapse;margin:6px 0 0;font-size:12px;color:inherit;'
        f'font-variant-numeric:tabular-nums">{line("th", map(muted, header), "font-weight:500")}'
        f"{body}</table>"
    )


def text_table(rows: Sequence[Sequence[str]], alignments: str) -> list[str]:
    """Returns the lines of a table."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(
            f"{c:{side}{n}}" for c, side, n in zip(row, alignments, widths, strict=True)
        ).rstrip()
        for row in cells
    ]
