"""Nested lists, tuples and dicts, taken apart into leaves and put together again."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

from ..errors import InvalidArgumentError

#: `None` for a leaf, or else a container's class, its keys if it has any, and its children.
Structure: TypeAlias = "tuple[Any, tuple[Any, ...] | None, tuple[Structure, ...]] | None"

_CONTAINERS = (list, tuple, dict)


def flatten(value: Any) -> tuple[list[Any], Structure]:
    """Returns the leaves in order, and a hashable record of the containers."""
    leaves: list[Any] = []
    return leaves, _flatten(value, leaves)


def _flatten(value: Any, leaves: list[Any]) -> Structure:
    if not isinstance(value, _CONTAINERS):
        leaves.append(value)
        return None
    keys, items = (tuple(value), value.values()) if isinstance(value, dict) else (None, value)
    children: list[Structure] = []
    for item in items:  # this runs at each call of a function, so a leaf costs no frame
        if isinstance(item, _CONTAINERS):
            children.append(_flatten(item, leaves))
        else:
            leaves.append(item)
            children.append(None)
    return type(value), keys, tuple(children)


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    """Is the inverse of `flatten`."""
    return _unflatten(structure, iter(leaves))


def _unflatten(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind, keys, children = structure
    items = [next(leaves) if child is None else _unflatten(child, leaves) for child in children]
    if keys is None:
        return kind(*items) if hasattr(kind, "_fields") else kind(items)
    entries = dict(zip(keys, items, strict=True))
    if kind is dict:
        return entries
    return kind(None, entries) if kind is collections.defaultdict else kind(entries)


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    """Returns the same containers, with a function applied to each leaf."""
    leaves, structure = flatten(value)
    return unflatten(structure, map(function, leaves))


def flatten_like(structure: Structure, value: Any, complaint: str) -> list[Any]:
    """Returns the leaves in the order of a structure. Lists pass for tuples, and keys may move."""
    leaves: list[Any] = []
    if not _match(structure, value, leaves):
        raise InvalidArgumentError(f"{complaint}: {show(structure)} and {show(flatten(value)[1])}")
    return leaves


def _match(structure: Structure, value: Any, leaves: list[Any]) -> bool:
    if structure is None:
        return _flatten(value, leaves) is None
    _, keys, children = structure
    if not isinstance(value, list | tuple if keys is None else dict) or len(value) != len(children):
        return False
    if keys is not None and set(keys) != set(value):
        return False
    items = value if keys is None else [value[key] for key in keys]
    return all(_match(child, item, leaves) for child, item in zip(children, items, strict=True))


def show(structure: Structure) -> str:
    """Returns text such as `(*, {'w': *})`."""
    if structure is None:
        return "*"
    kind, keys, children = structure
    parts = list(map(show, children))
    if keys is not None:
        return "{" + ", ".join(f"{k!r}: {part}" for k, part in zip(keys, parts, strict=True)) + "}"
    return f"[{', '.join(parts)}]" if issubclass(kind, list) else f"({', '.join(parts)})"
