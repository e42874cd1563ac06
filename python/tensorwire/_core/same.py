"""An object's identity, as a key."""

from __future__ import annotations

import weakref
from typing import Any


class Same:
    """Stands for an object's identity in a key, weakly if the object allows."""

    __slots__ = ("_id", "held", "weak")

    def __init__(self, x: object) -> None:
        self._id = id(x)
        self.held: Any
        try:
            self.weak, self.held = True, weakref.ref(x)
        except TypeError:
            self.weak, self.held = False, x

    def get(self) -> Any:
        """Returns the object, or None if it has been freed."""
        return self.held() if self.weak else self.held

    def __hash__(self) -> int:
        return self._id

    def __eq__(self, other: object) -> bool:
        if type(other) is not Same or self._id != other._id:
            return False
        return self.get() is other.get() and (not self.weak or self.get() is not None)
