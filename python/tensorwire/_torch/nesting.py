"""A module's arguments and results, taken apart into tensors and a hashable *template*.

Unlike `tw.tree`, this opens any object that has attributes, and keeps track of identity: a module
may take an object such as a cache, change it, and return it.
"""

from __future__ import annotations

import collections
import enum
import functools
import operator
import types
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import torch

from .._core import tree
from .._core.tensor import Tensor

#: A tag and what it needs: `_TENSOR` and `_SEEN` a place, `_NODE` a class and `Contents`.
Template: TypeAlias = tuple[Any, ...]
#: A node's keys if it has any, its attributes' names, and then its items and attributes in a row.
Contents: TypeAlias = tuple[tuple[Any, ...] | None, tuple[str, ...], tuple[Any, ...]]

_ATOM, _CONSTANT, _TENSOR, _SEEN, _NODE = range(5)
_ATOMS = frozenset([int, bool, str, bytes, type(None), torch.dtype, torch.device])
_TENSORS = (Tensor, torch.Tensor, np.ndarray, torch.SymInt, torch.SymFloat, torch.SymBool)
_BASES = (collections.OrderedDict, dict, list, tuple, types.SimpleNamespace, object)


class _Constant:
    def __init__(self, value: Any) -> None:
        self.value, self._key = value, tree.exact(value)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return type(other) is _Constant and self._key == other._key


def _base(kind: type) -> Any:
    return next(base for base in _BASES if issubclass(kind, base))


@functools.lru_cache(maxsize=1024)
def _tag(kind: type) -> int:
    if issubclass(kind, _TENSORS):
        return _TENSOR
    if issubclass(kind, torch.Size | enum.Enum | types.ModuleType):
        return _CONSTANT
    if _base(kind) is not object:
        return _NODE
    plain = kind.__new__ is object.__new__ and (kind.__dictoffset__ or tree.slots_of(kind))
    return _NODE if plain and "__call__" not in dir(kind) else _CONSTANT


@functools.lru_cache(maxsize=1024)
def _has_only_dict(kind: type) -> bool:
    return _base(kind) is object and not tree.slots_of(kind)


def _contents(node: Any) -> Contents:
    kind: Any = type(node)
    if kind is tuple or kind is list:
        return None, (), tuple(node)
    if _has_only_dict(kind):
        return None, tuple(node.__dict__), tuple(node.__dict__.values())
    (keys, items), attributes = tree.items_of(node), tree.attributes_of(node)
    return keys, tuple(attributes), (*items, *attributes.values())


class Nest:
    """Numbers the distinct tensors and nodes of values, in the order in which it meets them."""

    def __init__(self, tensors: Sequence[Any] = (), nodes: Sequence[Any] = ()) -> None:
        self.tensors, self.nodes = list(tensors), list(nodes)
        self._places = {id(x): i for known in (tensors, nodes) for i, x in enumerate(known)}
        #: The constants and the nodes' classes, in which there may be more than a template says.
        self.opaque: dict[int, Any] = {}

    def describe(self, x: Any) -> Template:
        """Returns the template of a value, and notes what is new in it."""
        kind: Any = type(x)
        if kind in _ATOMS:
            return _ATOM, kind, x
        tag = _tag(kind)
        if tag == _CONSTANT:
            if kind is not float and kind is not torch.Size:
                self.opaque[id(x)] = x
            return tag, _Constant(x)
        if (place := self._places.get(id(x))) is not None:
            return _TENSOR if tag == _TENSOR else _SEEN, place
        if tag == _TENSOR:
            self._places[id(x)] = len(self.tensors)
            self.tensors.append(x)
            return tag, len(self.tensors) - 1
        self.opaque[id(kind)] = kind
        if not isinstance(x, tuple):
            self._places[id(x)] = len(self.nodes)
            self.nodes.append(x)
        return tag, kind, self._describe_contents(x)

    def _describe_contents(self, node: Any) -> Contents:
        keys, names, children = _contents(node)
        # This runs at each call, so the commonest child costs no frame.
        described = [
            (_ATOM, type(x), x) if type(x) in _ATOMS else self.describe(x) for x in children
        ]
        return keys, names, tuple(described)

    def build(self, template: Template) -> Any:
        """Is the inverse of `describe`, given all the tensors. It calls no constructor."""
        tag, first = template[:2]
        if tag == _ATOM:
            return template[2]
        if tag == _CONSTANT:
            return first.value
        if tag != _NODE:
            return (self.tensors if tag == _TENSOR else self.nodes)[first]
        if issubclass(first, tuple):
            _, names, children = template[2]
            built = [self.build(child) for child in children]
            count = len(built) - len(names)
            try:
                node = tuple.__new__(first, built[:count])
            except TypeError:  # one that is written in C
                return first(built[:count])
            tree.fill(node, None, (), dict(zip(names, built[count:], strict=True)))
            return node
        node = _base(first).__new__(first)
        self._places[id(node)] = len(self.nodes)
        self.nodes.append(node)
        self.fill(node, template[2])
        return node

    def fill(self, node: Any, contents: Contents) -> None:
        """Gives a node the contents that `edits` described."""
        keys, names, children = contents
        built = [self.build(child) for child in children]
        count = len(built) - len(names)
        tree.fill(node, keys, built[:count], dict(zip(names, built[count:], strict=True)))

    def snapshot(self) -> list[Contents]:
        """Returns what each node holds now."""
        return [_contents(node) for node in self.nodes]

    def edits(self, before: list[Contents]) -> list[tuple[int, Contents]]:
        """Returns the place and the contents of each node that has changed since a snapshot."""
        return [
            (place, self._describe_contents(self.nodes[place]))
            for place, old in enumerate(before)
            if not _is_same(old, _contents(self.nodes[place]))
        ]

    def forget(self, tensors: Sequence[Any]) -> None:
        """Makes these count as new where they are next met."""
        for x in tensors:
            self._places.pop(id(x), None)

    def attributes(self) -> list[tuple[Any, str, int]]:
        """Returns the node, the name and the tensor's place of each attribute that is a tensor."""
        return [
            (node, name, self._places[id(x)])
            for node in self.nodes
            for name, x in tree.attributes_of(node).items()
            if isinstance(x, _TENSORS)
        ]


def _is_same(a: Contents, b: Contents) -> bool:
    return a[:2] == b[:2] and len(a[2]) == len(b[2]) and all(map(operator.is_, a[2], b[2]))
