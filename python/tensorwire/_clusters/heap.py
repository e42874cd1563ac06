"""Finds what Python objects keep alive."""

from __future__ import annotations

import collections
import gc
from collections.abc import Iterable
from types import FunctionType, ModuleType

from .._bridge import Handle

#: By id: an object, and the one that it was reached from.
Reached = dict[int, tuple[object, object]]

# Like modules, the objects of these packages lead to everything.
_HOSTS = ("_pytest.", "pluggy.", "IPython.", "ipykernel.")


def _referents(obj: object, into_classes: bool) -> list[object]:
    kind = type(obj)
    if issubclass(kind, ModuleType) or (issubclass(kind, type) and not into_classes):
        return []
    if str(kind.__module__).startswith(_HOSTS):
        return []
    found = gc.get_referents(obj)
    if issubclass(kind, Handle):  # the collector is not told of its cluster
        found.append(getattr(obj, "_owner", None))
    if type(obj) is FunctionType:
        shared = (id(obj.__globals__), id(getattr(obj, "__builtins__", None)))
        return [held for held in found if id(held) not in shared]
    return found


def reachable(
    roots: Iterable[object],
    limit: int = 1_000_000,
    *,
    into_classes: bool = False,
    avoiding: Iterable[object] = (),
) -> Reached:
    """Returns the containers that the roots lead to, nearest first, up to about `limit`.

    It does not go through modules, or the globals of functions.
    """
    avoided = set(map(id, avoiding))
    reached: Reached = {id(root): (root, None) for root in roots if id(root) not in avoided}
    queue = collections.deque(root for root, _ in reached.values())
    while queue and len(reached) < limit:
        holder = queue.popleft()
        for obj in filter(gc.is_tracked, _referents(holder, into_classes)):
            if id(obj) not in reached and id(obj) not in avoided:
                reached[id(obj)] = (obj, holder)
                queue.append(obj)
    return reached
