"""A bounded cache."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import Generic, TypeVar

_T = TypeVar("_T")


class Recent(Generic[_T]):
    """Keeps the values that were put in last. Its user has a lock."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._values: dict[Hashable, _T] = {}

    def __iter__(self) -> Iterator[_T]:
        """Yields the latest first."""
        return reversed(self._values.values())

    def take(self, key: Hashable) -> _T | None:
        """Removes a value and returns it, if it is there."""
        return self._values.pop(key, None)

    def put(self, key: Hashable, value: _T) -> None:
        """Makes a value the latest, and may drop the oldest."""
        self.take(key)
        self._values[key] = value
        if len(self._values) > self._most:
            del self._values[next(iter(self._values))]
