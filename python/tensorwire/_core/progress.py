"""Progress bars for long transfers and waits, in terminals and notebooks only."""

from __future__ import annotations

import contextlib
import sys
import time
from typing import Any, ClassVar

from .. import _bridge

#: A transfer gets a bar once it has taken this many seconds.
DELAY = 1.0


def _is_watched() -> bool:
    isatty = getattr(sys.stderr, "isatty", None)
    return "ipykernel" in sys.modules or (isatty is not None and isatty())


class Progress:
    """Counts a transfer's bytes, as a context manager. A short one never imports tqdm."""

    _STYLE: ClassVar[dict[str, Any]] = {"unit": "B", "unit_scale": True, "unit_divisor": 1024}

    def __init__(self, description: str, total: int) -> None:
        self._description = "".join(c if c.isprintable() else "?" for c in description)
        self._total = total
        self._done = 0
        self._start = time.monotonic()
        self._bar: Any = None

    def __enter__(self) -> Progress:
        _entered.add(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _entered.discard(self)
        self.close()

    def close(self) -> None:
        """Leaves the bar, if there is one, as it stands."""
        if self._bar is not None:
            self._bar.close()

    def reach(self, done: int, total: int) -> None:
        """Records how many bytes have arrived, of a total that may have grown."""
        self._total = max(self._total, total)
        if self._bar is not None:
            self._bar.total = self._total
        self.advance(max(done - self._done, 0))

    def advance(self, count: int) -> None:
        """Records that `count` more bytes have arrived."""
        self._done += count
        if self._bar is not None:
            self._bar.update(count)
        elif self._done < self._total and time.monotonic() - self._start >= DELAY and _is_watched():
            # The text bar works in every notebook; tqdm.auto warns where there are no widgets.
            from tqdm import tqdm

            self._bar = tqdm(
                desc=self._description, total=self._total, initial=self._done, **self._STYLE
            )


class _Work(Progress):
    """Counts the ops that a wait is for. Its clock runs while one long op does."""

    _STYLE: ClassVar[dict[str, Any]] = {"unit": "op", "leave": False, "miniters": 0}

    def follow(self, left: int) -> None:
        """Records how many ops are unfinished."""
        total = max(self._total, self._done + left)
        self.reach(total - left, total)


_entered: set[Progress] = set()
# By direction: the present wait's bar, and the count of bytes at which its transfers began.
_transfers: dict[str, tuple[Progress, int]] = {}
# The bar of the present wait, while it is for work and for no transfer.
_work: list[_Work] = []


def _follow_work() -> None:
    if _transfers:
        _close_work()
        return
    if not _work:
        _work.append(_Work("waiting", 0))
    _work[0].follow(_bridge.unfinished())


def _close_work() -> None:
    with contextlib.suppress(OSError, ValueError):
        while _work:
            _work.pop().close()


def _follow_transfers() -> None:
    for name, counts in zip(("upload", "download"), _bridge.transfers(), strict=True):
        moved, left = counts.earlier + counts.done, counts.left
        if left and name not in _transfers:
            _transfers[name] = Progress(name, 0), counts.earlier
        if name in _transfers:
            progress, base = _transfers[name]
            progress.reach(moved - base, moved - base + left)


def _while_waiting(still_waiting: int) -> None:
    """Draws the transfers or the work that the main thread waits for, unless a file has a bar."""
    try:
        # A stream that cannot be written to must not fail the transfer.
        with contextlib.suppress(OSError, ValueError):
            if not _entered and _is_watched():
                _follow_transfers()
                _follow_work()
    finally:
        if not still_waiting:
            _close_work()
        while _transfers and not still_waiting:
            with contextlib.suppress(OSError, ValueError):
                _transfers.popitem()[1][0].close()


# The core keeps only the address, so a second reference outlasts a reload of this module.
_bridge.__dict__.setdefault("_callbacks", []).append(_while_waiting)
_bridge.on_progress(id(_while_waiting))
