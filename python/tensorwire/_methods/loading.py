"""Notices another package being loaded, whether before or after ours, without importing it."""

from __future__ import annotations

import sys
from collections.abc import Callable


class _Watcher:
    """An import finder that finds nothing."""

    def __init__(self, package: str, join: Callable[[], bool]) -> None:
        self._prefix, self._join, self._joined = f"{package}.", join, False

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name.startswith(self._prefix) and not self._joined:
            self._joined = self._join()


def when_loaded(package: str, join: Callable[[], bool]) -> None:
    """Calls `join` now, and before each of a package's modules is loaded, until it returns True."""
    if not join():
        sys.meta_path.insert(0, _Watcher(package, join))
