"""Turns the processes' recordings into one timeline."""

from __future__ import annotations

import dataclasses
import heapq
import os
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from .. import _bridge
from .._core.downloads import Download
from .._core.sites import locate
from . import style

OP, COPY, WAIT, COMPILE, LAYOUT = "op", "copy", "wait", "compile", "layout"
CLIENT = "client"


class Activity(NamedTuple):
    """What the events that are counted together have in common."""

    kind: str
    name: str
    #: The process that ran it, or for a copy the one that received it.
    process: str
    device: str
    #: Where a copy came from.
    origin: str = ""
    function: str = ""
    source: str = ""
    #: The accelerator in whose place a CPU ran it.
    accelerator: str = ""


class Event(NamedTuple):
    """Times are nanoseconds since the profile began."""

    start: int
    nanos: int
    size: int
    activity: Activity


@dataclasses.dataclass
class Total:
    """Counts include the events that were dropped."""

    count: int = 0
    nanos: int = 0
    size: int = 0


@dataclasses.dataclass
class Timeline:
    """A finished profile, with its events in the order that they started."""

    nanos: int
    events: list[Event] = dataclasses.field(default_factory=list)
    totals: dict[Activity, Total] = dataclasses.field(default_factory=dict)
    #: The downloads that the code did not spell out, by who made them and the user's line.
    downloads: dict[tuple[str, str], Total] = dataclasses.field(default_factory=dict)
    #: The changes of layout on meshes, by their kind, the op that needed them and the user's line.
    changes: dict[tuple[str, str, str], Total] = dataclasses.field(default_factory=dict)
    #: What is missing, and why.
    remarks: list[str] = dataclasses.field(default_factory=list)

    def total(self, activity: Activity) -> Total:
        """Returns an activity's total, which starts at nothing."""
        return self.totals.setdefault(activity, Total())


def _device(name: str) -> str:
    return "cpu" if not name or style.is_client(name) else name


def _source(site: int) -> str:
    place = locate(site)
    return f"{os.path.basename(place[0])}:{place[1]}" if place else ""


def _activity(series: _bridge.Recording_Series, process: str) -> Activity:
    device = _device(series.device)
    if series.kind == "send":
        peer = _device(series.peer)
        name = f"{style.short_name(device)} → {style.short_name(peer)}"
        return Activity(COPY, name, process, peer, origin=device)
    source = _source(series.site)
    name = series.name or series.kind
    if series.kind == COMPILE:
        name = f"compile {name}"
    elif series.peer:
        name = f"{name} for {series.peer.rpartition('/device:')[2]}"
    return Activity(series.kind, name, process, device, "", series.function, source, series.peer)


def read_report(report: _bridge.Report, downloads: Mapping[Download, int]) -> Timeline:
    """Reads what the core gathered. A copy lasts from its send until its last byte has arrived."""
    began = report.began
    timeline = Timeline(report.ended - began)
    for download, count in downloads.items():
        total = timeline.downloads.setdefault((download.taker, _source(download.site)), Total())
        total.count += count
        total.size += count * download.size
    sends: dict[int, Event] = {}
    arrivals: dict[int, tuple[int, str]] = {}
    for part in report.processes:
        process = f"{style.short_name(part.task)} ({part.address})" if part.task else CLIENT
        if (recording := part.recording) is None:
            timeline.remarks.append(f"Nothing from {process}: {part.fault}")
            continue
        if dropped := recording.dropped:
            timeline.remarks.append(
                f"The timeline lacks the last {style.plural(dropped, 'event')} of {process}. "
                "The totals count them, except for the time of copies."
            )
        activities = [_activity(series, process) for series in recording.series]
        for activity, series in zip(activities, recording.series, strict=True):
            if activity.kind == LAYOUT:
                key = activity.name, activity.function, activity.source
                total = timeline.changes.setdefault(key, Total())
            elif activity.kind in (OP, COPY, WAIT, COMPILE):
                total = timeline.total(activity._replace(process=""))
            else:
                continue
            total.count += series.count
            total.nanos += series.nanos
            total.size += series.bytes
        columns = (
            recording.places,
            recording.starts,
            recording.nanos,
            recording.bytes,
            recording.tags,
        )
        for place, start, nanos, size, tag in zip(*columns, strict=False):
            event = Event(max(start - began, 0), nanos, size, activities[place])
            if event.activity.kind == COPY:
                sends[tag] = event
            elif event.activity.kind == "arrival":
                arrivals[tag] = event.start, process
            else:
                timeline.events.append(event)
    for tag, send in sends.items():
        end, process = arrivals.get(tag, (send.start, send.activity.process))
        nanos = max(end - send.start, 0)
        timeline.total(send.activity._replace(process="")).nanos += nanos
        timeline.events.append(
            Event(send.start, nanos, send.size, send.activity._replace(process=process))
        )
    timeline.events.sort()
    timeline.nanos = max([timeline.nanos, *(e.start + e.nanos for e in timeline.events)])
    return timeline


class Track(NamedTuple):
    """The events of one kind on one device."""

    process: str
    device: str
    kind: str

    @property
    def label(self) -> str:
        """Such as `worker 0 ops`."""
        what = {OP: "ops", COPY: "copies in", WAIT: "waits", COMPILE: "compiles"}[self.kind]
        return f"{style.short_name(self.device)} {what}"


def tracks(events: Iterable[Event]) -> dict[Track, list[list[Event]]]:
    """Sorts events, which are in order, into tracks and then into lanes where none overlap."""
    lanes: dict[Track, list[list[Event]]] = {}
    busy: dict[Track, list[tuple[int, int]]] = {}
    free: dict[Track, list[int]] = {}
    for event in events:
        track = Track(event.activity.process, event.activity.device, event.activity.kind)
        if track not in lanes:
            lanes[track], busy[track], free[track] = [], [], []
        while busy[track] and busy[track][0][0] <= event.start:
            heapq.heappush(free[track], heapq.heappop(busy[track])[1])
        if not free[track]:
            free[track].append(len(lanes[track]))
            lanes[track].append([])
        lane = heapq.heappop(free[track])
        lanes[track][lane].append(event)
        heapq.heappush(busy[track], (event.start + event.nanos, lane))

    def order(track: Track) -> tuple[object, ...]:
        kinds = (WAIT, COMPILE, OP, COPY)
        return style.device_order(track.device), track.process, kinds.index(track.kind)

    return {track: lanes[track] for track in sorted(lanes, key=order)}
