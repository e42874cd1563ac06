"""Profiles: the ops, copies and waits of this process and its workers, on one clock."""

from __future__ import annotations

import collections
import contextlib
import os
from typing import TYPE_CHECKING, Self

from .. import _bridge
from .._core.downloads import TALLIES, Download
from .._core.sizes import count_option
from ..errors import FailedPreconditionError

if TYPE_CHECKING:
    from .events import Timeline

_MAX_EVENTS = 1_000_000


class Profile(_bridge.Guarded):
    """What `profile` gives. Once its `with` block has ended, a notebook shows it as a timeline."""

    def __init__(self, max_events: int) -> None:
        self._max_events = max_events
        self._active: list[int] = []  # the core's number for it
        self._downloads = collections.Counter[Download]()
        self._timeline: Timeline | None = None

    def _enter(self) -> Self:
        # In one call, so that Ctrl-C cannot lose the number.
        self._active.extend(map(_bridge.start_profile, [self._max_events]))
        self._timeline = None
        self._downloads = collections.Counter()
        TALLIES.append(self._downloads)
        return self

    def _exit(self, failed: bool) -> None:
        if not failed:
            _bridge.settle(-1.0)
        self._finish()

    def _finish(self) -> None:
        if self._active:
            TALLIES.clear()  # profiles do not nest
            report = _bridge.finish_profile(self._active[0])
            self._active.clear()
            from .events import read_report

            self._timeline = read_report(report, self._downloads)

    def _abandon(self) -> None:
        with contextlib.suppress(FailedPreconditionError):  # the core has ended it already
            self._finish()
        self._active.clear()

    def _finished(self) -> Timeline:
        if self._timeline is None:
            raise FailedPreconditionError("a profile can be read after its `with` block has ended")
        return self._timeline

    def summary(self, rows: int = 20) -> str:
        """Returns a table of the `rows` kinds of op, copy and wait that took the most time.

        Under it are the changes of layout on meshes, and the downloads that NumPy's functions and
        libraries made, the largest first.
        """
        from .summary import Summary

        return Summary.of(self._finished(), count_option("rows", rows, _MAX_EVENTS))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a trace in Chrome's JSON format, which https://ui.perfetto.dev opens."""
        from .perfetto import write_trace

        write_trace(self._finished(), path)

    def __repr__(self) -> str:
        return "<Profile, not finished>" if self._timeline is None else str(self.summary())

    def _repr_html_(self) -> str | None:
        from .timeline import timeline_html

        return None if self._timeline is None else timeline_html(self._timeline)


def profile(*, max_events: int = 100_000) -> Profile:
    """Records the ops, copies and waits of all threads and workers during a `with` block.

    The block ends by waiting for the work issued so far, unless it raised; it raises none of that
    work's errors. Each process keeps its first `max_events` events, and counts the others.
    """
    return Profile(count_option("max_events", max_events, _MAX_EVENTS))
