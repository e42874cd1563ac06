"""A profile in Chrome's trace event format."""

from __future__ import annotations

import codecs
import json
import os
from collections.abc import Iterator

from .._files import disk
from .events import COPY, Event, Timeline, tracks


def _arguments(event: Event) -> dict[str, object]:
    activity = event.activity
    if activity.kind == COPY:
        return {"from": activity.origin, "to": activity.device, "bytes": event.size}
    named = {"device": activity.device, "function": activity.function, "source": activity.source}
    return {name: value for name, value in named.items() if value}


def _records(timeline: Timeline) -> Iterator[dict[str, object]]:
    """Gives each lane a thread of its own, since a thread's slices may not overlap."""
    processes: dict[str, int] = {}
    all_tracks = tracks(timeline.events)
    thread = len(all_tracks)  # above every pid, since a thread with its process's id is special
    for track, lanes in all_tracks.items():
        if track.process not in processes:
            pid = processes[track.process] = len(processes) + 1
            yield {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": track.process}}
        for lane in lanes:
            thread += 1
            place = {"pid": processes[track.process], "tid": thread}
            yield {"ph": "M", "name": "thread_name", **place, "args": {"name": track.label}}
            for event in lane:
                yield {
                    "ph": "X",
                    "name": event.activity.name,
                    "cat": event.activity.kind,
                    "ts": event.start / 1000,
                    "dur": event.nanos / 1000,
                    **place,
                    "args": _arguments(event),
                }


def write_trace(timeline: Timeline, path: str | os.PathLike[str]) -> None:
    """Writes the trace, with a line for each event. An earlier file stays until it is whole."""
    path = disk.decoded(path)
    with disk.explained(f"cannot save {path!r}"), disk.replacing(path) as raw:
        file = codecs.getwriter("ascii")(raw)
        about = json.dumps({"remarks": timeline.remarks})
        file.write(f'{{"displayTimeUnit": "ns", "otherData": {about}, "traceEvents": [')
        for i, record in enumerate(_records(timeline)):
            file.write(("\n" if i == 0 else ",\n") + json.dumps(record))
        file.write("\n]}\n")
