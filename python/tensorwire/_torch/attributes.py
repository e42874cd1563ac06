"""Finding, undoing and repeating what a forward pass does to its modules' attributes.

Export's own way of undoing it puts copies in the place of containers that the user may share.
"""

from __future__ import annotations

import collections
import copy
import enum
import itertools
from typing import Any, NamedTuple

import numpy as np
import torch

from .._core import tree
from .reach import TABLES

_MUTABLE = (list, dict, set, collections.deque)
_PLAIN = (int, float, complex, str, bytes, type(None), enum.Enum, np.generic, np.ndarray)


class _Gone(enum.Enum):
    GONE = enum.auto()


class Change(NamedTuple):
    """A new value of a submodule's attribute."""

    module: Any
    name: str
    value: Any
    #: Whether it is the same container, with other contents.
    in_place: bool

    def repeat(self) -> None:
        """Makes the change again."""
        attributes, value = vars(self.module), _copied(self.value)
        if value is _Gone.GONE:
            attributes.pop(self.name, None)
        elif self.in_place and isinstance(value, _MUTABLE):
            _refill(attributes[self.name], _items(value))
        else:
            attributes[self.name] = value


class _Held:
    """An object, and if it is a container all that it holds now."""

    def __init__(self, x: Any, within: tuple[int, ...] = ()) -> None:
        self.x = x
        opens = isinstance(x, (tuple, *_MUTABLE)) and id(x) not in within
        self._items = [_Held(item, (*within, id(x))) for item in _items(x)] if opens else None

    def is_intact(self) -> bool:
        return self._items is None or (self._has_items() and all(map(_Held.is_intact, self._items)))

    def restore(self) -> None:
        if self._items is not None:
            if not self._has_items():
                _refill(self.x, [item.x for item in self._items])
            for item in self._items:
                item.restore()

    def _has_items(self) -> bool:
        return list(map(id, _items(self.x))) == [id(item.x) for item in self._items or ()]


class Attributes:
    """Those of a module and its submodules, as they are now."""

    def __init__(self, module: Any) -> None:
        self._held = [
            (each, {name: _Held(x) for name, x in vars(each).items() if name not in TABLES})
            for each in module.modules()
        ]

    def changes(self) -> list[Change]:
        """Returns what has changed since."""
        changes = []
        for each, held in self._held:
            for name in dict.fromkeys([*held, *vars(each)]).keys() - TABLES:
                old, new = held.get(name) or _Held(_Gone.GONE), vars(each).get(name, _Gone.GONE)
                same = new is old.x or (_is_plain(new) and tree.exact(new) == tree.exact(old.x))
                if not (same and old.is_intact()):
                    changes.append(Change(each, name, _copied(new), new is old.x))
        return changes

    def restore(self) -> None:
        """Undoes that."""
        for each, held in self._held:
            attributes = vars(each)
            for name in attributes.keys() - held.keys() - TABLES:
                del attributes[name]
            for name, old in held.items():
                attributes[name] = old.x
                old.restore()


def _items(x: Any) -> list[Any]:
    return list(itertools.chain.from_iterable(x.items()) if isinstance(x, dict) else x)


def _refill(x: Any, items: list[Any]) -> None:
    x.clear()
    if isinstance(x, dict):
        x.update(dict(zip(items[::2], items[1::2], strict=True)))
    else:
        (x.update if isinstance(x, set) else x.extend)(items)


def _copied(x: Any) -> Any:
    if _is_plain(x):
        return copy.deepcopy(x)
    return copy.copy(x) if isinstance(x, _MUTABLE) else x


def _is_plain(x: Any, depth: int = 0) -> bool:
    """Whether it is numbers and strings, nested but not within itself."""
    if isinstance(x, (tuple, *_MUTABLE)):
        return depth < 16 and all(_is_plain(item, depth + 1) for item in _items(x))
    return isinstance(x, (*_PLAIN, torch.dtype, torch.device))
