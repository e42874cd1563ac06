"""Nested state as the flat names of a checkpoint, such as "layers.0.weight"."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any

import numpy as np

from .._core import tree
from ..errors import DTypeError, InvalidArgumentError

_KINDS = (bool | np.bool_, int | np.integer, float | np.floating, complex | np.complexfloating)


def is_numbers(x: object) -> bool:
    """Whether it is a number, or lists and tuples of numbers of one kind. That is one tensor."""
    pending, seen, found = [x], set(), None
    for each in pending:
        if type(each) is list or type(each) is tuple:
            if id(each) not in seen:
                seen.add(id(each))
                pending += each
        else:
            kind = next((kind for kind in _KINDS if isinstance(each, kind)), None)
            if kind is None or found not in (None, kind):
                return False
            found = kind
    return True


def is_nested(x: object) -> bool:
    """Whether a value has parts with names of their own."""
    return isinstance(x, Mapping) or (tree.is_node(x) and not is_numbers(x))


def named(state: Any) -> dict[str, Any]:
    """Returns each leaf but `None` by its name. State that is not nested has the name ""."""
    leaves: dict[str, Any] = {}
    try:
        for name, leaf in _walk(state, ()):
            if name in leaves:
                raise InvalidArgumentError(f"two values would have the name {name!r}")
            leaves[name] = leaf
    except RecursionError:
        raise InvalidArgumentError("the state holds itself, or is nested too deeply") from None
    return leaves


def _walk(x: Any, path: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    if is_nested(x):
        for label, child in _children(x):
            yield from _walk(child, (*path, label))
    elif x is not None:
        yield ".".join(path), x


def _children(node: Any) -> list[tuple[str, Any]]:
    children = tree.labelled_children(node if tree.is_node(node) else dict(node))
    for label, _ in children:
        if not isinstance(label, str | int):
            raise DTypeError(f"a tensor's name is a str or an int, not {label!r}")
    return [(format(label), child) for label, child in children]


def replaced(x: Any, leaves: Mapping[str, Any], path: tuple[str, ...] = ()) -> Any:
    """Puts the named leaves into state: in place, or in a new node where one cannot change."""
    if not is_nested(x):
        return leaves.get(".".join(path), x)
    old = _children(x)
    new = [replaced(child, leaves, (*path, label)) for label, child in old]
    if all(a is b for a, (_, b) in zip(new, old, strict=True)):
        return x
    if not tree.is_node(x):
        items = dict(zip(x, new, strict=True))
        if not isinstance(x, MutableMapping):
            return items
        x.update(items)
        return x
    made = tree.join(*tree.split(x)[:2], new)
    frozen = getattr(getattr(x, "__dataclass_params__", None), "frozen", False)
    if frozen or isinstance(x, tuple) or type(x) in tree.REGISTERED:
        return made
    keys, values = tree.items_of(made)
    tree.fill(x, keys, list(values), tree.attributes_of(made))
    return x
