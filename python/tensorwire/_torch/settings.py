"""What an export depends on in a module besides its weights: attributes, hooks and submodules."""

from __future__ import annotations

import copy
import itertools
import operator
from typing import Any, TypeAlias

import numpy as np
import torch

from .._core import tree
from .._core.same import Same
from .._function.cache import KEPT_TRACES
from .nesting import is_opened

#: A module's tables that never decide what a forward pass does.
_IGNORED = frozenset(
    name
    for name in vars(torch.nn.Module())
    if name.startswith("_") and not name.startswith(("_forward", "_modules"))
)
#: How many objects deep a module's attributes are read. Two reach a configuration's parts.
_DEPTH = 2

#: A submodule, one of its attributes, and the value that a forward pass gives that.
Assignment: TypeAlias = tuple[Any, str, Any]


class _Reading:
    """A description of a module, and a quick way to tell that it still holds."""

    def __init__(self, module: Any) -> None:
        self._holders: list[Any] = []
        self._empty: list[Any] = []
        self._arrays: list[Any] = []
        self._seen: dict[int, int] = {}
        self.description = self._describe(module, 0)
        self._held, self._states = self._holdings(), self._array_states()

    def holds(self) -> bool:
        now = self._holdings()
        same = len(now) == len(self._held) and all(map(operator.is_, now, self._held))
        return same and not any(self._empty) and self._array_states() == self._states

    def _holdings(self) -> list[Any]:
        return list(itertools.chain.from_iterable(self._holders))

    def _array_states(self) -> list[object]:
        return list(map(_state_of, self._arrays))

    def _describe(self, x: Any, depth: int) -> object:
        if isinstance(x, torch.Tensor | np.ndarray):
            self._arrays.append(x)
            return Same(x), _state_of(x)
        if isinstance(x, tuple):
            return type(x), *[self._describe(item, depth) for item in x]
        if id(x) in self._seen:
            return self._seen[id(x)]
        if isinstance(x, list | set | dict):
            return self._describe_container(x, depth)
        is_module = isinstance(x, torch.nn.Module)
        if not is_module and (depth == _DEPTH or not is_opened(x) or not hasattr(x, "__dict__")):
            return tree.exact(x)
        self._seen[id(x)] = len(self._seen)
        self._holders.append(vars(x).values())
        return type(x), *[
            (name, self._describe(value, 0 if is_module else depth + 1))
            for name, value in vars(x).items()
            if not (is_module and name in _IGNORED)
        ]

    def _describe_container(self, x: Any, depth: int) -> object:
        """Ignores which containers are one object, since export replaces them by copies."""
        if not x:
            self._empty.append(x)
            return type(x)
        self._holders += [x.keys(), x.values()] if isinstance(x, dict) else [x]
        self._holders.append((None,))  # so that an item that moves to the next one shows
        self._seen[id(x)] = len(self._seen)
        items = [self._describe(item, depth) for item in (x.items() if isinstance(x, dict) else x)]
        del self._seen[id(x)]
        return type(x), *items


def _state_of(x: Any) -> object:
    if isinstance(x, np.ndarray):
        return x.tobytes()
    return x.tolist() if x.is_inference() else x._version


class Settings:
    """Numbers the states that a module has been in."""

    def __init__(self, module: Any) -> None:
        self._module, self._numbers = module, itertools.count()
        self._known: dict[object, int] = {}
        self._last: tuple[_Reading, int] | None = None

    def number(self) -> int:
        """Returns the number of the present state."""
        last = self._last
        if last is None or not last[0].holds():
            reading = _Reading(self._module)
            number = self._known.pop(reading.description, next(self._numbers))
            self._known[reading.description] = number
            if len(self._known) > KEPT_TRACES:
                del self._known[next(iter(self._known))]
            last = self._last = reading, number
        return last[1]

    def forget(self) -> None:
        """Gives every state a new number."""
        self._known, self._last = {}, None


def plain_attributes(module: Any) -> dict[tuple[Any, str], object]:
    """Describes each attribute of each submodule that is numbers and strings, however nested."""
    return {
        (each, name): tree.exact(value)
        for each in module.modules()
        for name, value in vars(each).items()
        if name not in _IGNORED and _is_plain(value)
    }


def assignments_since(before: dict[tuple[Any, str], object], module: Any) -> list[Assignment]:
    """Returns what has changed since `plain_attributes`."""
    return [
        (each, name, copy.deepcopy(vars(each)[name]))
        for (each, name), value in plain_attributes(module).items()
        if before.get((each, name)) != value
    ]


def assign(assignments: list[Assignment]) -> None:
    """Makes the changes again, since export undoes them."""
    for each, name, value in assignments:
        each.__dict__[name] = copy.deepcopy(value)


def _is_plain(x: Any) -> bool:
    if type(x) in (tuple, list, set, dict):
        return all(map(_is_plain, x.items() if type(x) is dict else x))
    return isinstance(x, int | float | complex | str | np.generic | None)
