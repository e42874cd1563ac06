"""The table of where a profile's time went."""

from __future__ import annotations

from . import style
from .events import COMPILE, COPY, OP, WAIT, Activity, Timeline

_HEADER = ("What", "Device", "Count", "Total", "Each", "Bytes", "Source")
_ALIGNMENTS = "<<>>>><"


def headline(timeline: Timeline) -> str:
    """Returns the profile's length and its counts."""

    def count(kind: str) -> int:
        return sum(total.count for what, total in timeline.totals.items() if what.kind == kind)

    counts = (
        style.plural(count(OP), "op"),
        style.plural(count(COPY), "copy", "copies"),
        style.plural(count(WAIT), "wait"),
        *([style.plural(count(COMPILE), "compile")] if count(COMPILE) else []),
    )
    return f"{style.format_time(timeline.nanos)}: {', '.join(counts)}"


def _rows(timeline: Timeline, limit: int) -> tuple[list[tuple[Activity, list[str]]], list[str]]:
    """Returns the rows that took longest, and the remarks that go under them."""
    ranked = sorted(timeline.totals.items(), key=lambda item: -item[1].nanos)
    rows = []
    for activity, total in ranked[:limit]:
        cells = [
            f"copy {activity.name}" if activity.kind == COPY else activity.name,
            style.short_name(activity.device),
            f"{total.count:,}",
            style.format_time(total.nanos),
            style.format_time(total.nanos / max(total.count, 1)),
            style.format_bytes(total.size) if activity.kind == COPY else "",
            " in ".join(filter(None, (activity.source, activity.function))),
        ]
        rows.append((activity, cells))
    rest = len(ranked) - len(rows)
    more = [f"and {style.plural(rest, 'more row')}"] * (rest > 0)
    found = _host_ops(timeline) + _changes(timeline, limit) + _downloads(timeline, limit)
    return rows, more + found + timeline.remarks


def _host_ops(timeline: Timeline) -> list[str]:
    """Names them all, since the slowest rows may hold none."""
    ran = {what: total.count for what, total in timeline.totals.items() if what.accelerator}
    names = ", ".join(sorted({what.name.split()[0] for what in ran}))
    count = style.plural(sum(ran.values()), "op")
    return [f"{count} ran on a CPU in an accelerator's place: {names}"] if ran else []


def _changes(timeline: Timeline, limit: int) -> list[str]:
    ranked = sorted(timeline.changes.items(), key=lambda item: -item[1].size)
    lines = [
        f"{total.count:,} {kind} of {style.format_bytes(total.size)}"
        f"{' in all' * (total.count > 1)} for {op}{f' at {source}' if source else ''}"
        for (kind, op, source), total in ranked[:limit]
    ]
    rest = sum(total.count for _, total in ranked[limit:])
    return lines + [f"and {rest:,} more of these"] * (rest > 0)


def _downloads(timeline: Timeline, limit: int) -> list[str]:
    ranked = sorted(timeline.downloads.items(), key=lambda item: -item[1].size)
    lines = [
        f"{style.plural(total.count, 'download')} of {style.format_bytes(total.size)}"
        f"{' in all' * (total.count > 1)} by {taker}{f' at {source}' if source else ''}"
        for (taker, source), total in ranked[:limit]
    ]
    rest = sum(total.count for _, total in ranked[limit:])
    return lines + [f"and {style.plural(rest, 'more download')}"] * (rest > 0)


def table_html(timeline: Timeline, limit: int) -> str:
    """Returns the table and its remarks."""
    rows, remarks = _rows(timeline, limit)
    colours = style.colours({activity.device for activity in timeline.totals})
    lines = []
    for activity, cells in rows:
        lines.append(list(map(style.escape, cells)))
        lines[-1][1] = style.dot(colours[activity.device]) + lines[-1][1]
    table = style.html_table(_HEADER, lines, _ALIGNMENTS) if lines else ""
    return table + "".join(map(style.note, remarks))


class Summary(str):
    """Text that a prompt shows without quotes, and a notebook as a table."""

    _html: str | None = None

    @classmethod
    def of(cls, timeline: Timeline, limit: int) -> Summary:
        """Returns the summary of a profile, with at most `limit` rows."""
        rows, remarks = _rows(timeline, limit)
        table = style.text_table([_HEADER, *(cells for _, cells in rows)], _ALIGNMENTS)
        lines = [f"Profile of {headline(timeline)}", *(table if rows else ())]
        summary = cls("\n".join([*lines, *map(style.printable, remarks)]))
        facts = [style.muted(headline(timeline))]
        summary._html = style.card("Profile", facts, table_html(timeline, limit))
        return summary

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str | None:
        return self._html
