"""Progress bars for long transfers, in terminals and notebooks only."""

from __future__ import annotations

import sys
import time
from typing import Any

#: A transfer gets a bar once it has taken this many seconds.
DELAY = 1.0


def _is_watched() -> bool:
    isatty = getattr(sys.stderr, "isatty", None)
    return "ipykernel" in sys.modules or (isatty is not None and isatty())


class Progress:
    """Counts a transfer's bytes, as a context manager. A short one never imports tqdm."""

    def __init__(self, description: str, total: int) -> None:
        self._description = "".join(c if c.isprintable() else "?" for c in description)
        self._total = total
        self._done = 0
        self._start = time.monotonic()
        self._bar: Any = None

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def advance(self, count: int) -> None:
        """Records that `count` more bytes have arrived."""
        self._done += count
        if self._bar is not None:
            self._bar.update(count)
        elif self._done < self._total and time.monotonic() - self._start >= DELAY and _is_watched():
            # The text bar works in every notebook; tqdm.auto warns where there are no widgets.
            from tqdm import tqdm

            self._bar = tqdm(
                desc=self._description,
                total=self._total,
                initial=self._done,
                unit="B",
                unit_scale=True,
                unit_divisor=1024,
            )
