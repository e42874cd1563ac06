"""Changes that a function makes to the lists, dicts and dataclasses among its arguments.

In the trace it changes copies. Each call then makes the same changes to the caller's.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._core import tree
from .._core.dtypes import WEAK
from .._values.tracer import Tracer, WeakTracer
from ..errors import InvalidArgumentError
from .signature import Arguments


class _Sources(NamedTuple):
    """What one call's changes are made of."""

    nodes: Sequence[Any]
    leaves: Sequence[Any]
    values: Sequence[Any]


_Maker = Callable[[_Sources], Any]


class _Contents(NamedTuple):
    """What a node holds itself."""

    keys: tuple[Any, ...] | None
    items: list[Any]
    attributes: dict[str, Any]
    structure: tree.Structure = None

    @classmethod
    def of(cls, node: object) -> _Contents:
        if type(node) in tree.REGISTERED:
            # Its children may be made anew at each look, so only its leaves can be compared.
            leaves, structure = tree.flatten(node)
            return cls(None, leaves, {}, structure)
        keys, items = tree.items_of(node)
        return cls(keys, list(items), tree.attributes_of(node))

    def identities(self) -> list[object]:
        held = [*(self.keys or ()), *self.items, *self.attributes.values()]
        return [self.structure, *self.attributes, *map(id, held)]


class Watch:
    """Looks at the copies before the function runs, and afterwards tells what it did."""

    def __init__(self, structure: tree.Structure, nest: object, leaves: Sequence[Any]) -> None:
        self._nodes, self._leaves = tree.nodes(structure, nest), leaves
        self._before = [_Contents.of(node) for node in self._nodes]
        #: What the function stored, which each call must give as it gives its results.
        self.values: list[Any] = []

    def edits(self, name: str) -> Edits | None:
        """Returns the changes, if there are any."""
        after = [_Contents.of(node) for node in self._nodes]
        changed = [
            i for i, now in enumerate(after) if now.identities() != self._before[i].identities()
        ]
        if not changed:
            return None
        for kind in {type(self._nodes[i]) for i in changed} & tree.REGISTERED.keys():
            raise InvalidArgumentError(
                f"{name} changes a {kind.__name__} among its arguments, of which it has only a "
                "copy; return a new one, or keep what changes in variables"
            )
        self._known: dict[int, _Maker] = {
            id(x): functools.partial(_pick, field, i)
            for field, held in enumerate([self._nodes, self._leaves])
            for i, x in enumerate(held)
        }
        return Edits(name, {i: self._makers(after[i], self._before[i]) for i in changed})

    def _makers(self, now: _Contents, before: _Contents) -> _Contents:
        attributes = {
            name: None
            if name in before.attributes and before.attributes[name] is x
            else self._maker(x)
            for name, x in now.attributes.items()
        }
        return _Contents(now.keys, list(map(self._maker, now.items)), attributes)

    def _maker(self, x: Any) -> _Maker:
        if id(x) in self._known:
            return self._known[id(x)]
        if type(x) in WEAK or isinstance(x, np.generic):
            return lambda _: x
        if tree.is_node(x):
            form, keys, children = tree.split(x)
            makers = list(map(self._maker, children))
            return lambda sources: tree.join(form, keys, [make(sources) for make in makers])
        place, weak = len(self.values), x._weak if isinstance(x, WeakTracer) else None
        self.values.append(x)
        if weak is None:
            return lambda sources: sources.values[place]
        return lambda sources: _number(sources.values[place], weak)


def _pick(field: int, place: int, sources: _Sources) -> Any:
    return sources[field][place]


def _number(x: Any, kind: type) -> Any:
    """Returns a result as the Python number that the function would have stored."""
    return x._twin(x._trace, kind) if isinstance(x, Tracer) else x.item()


class Edits:
    """For each changed node's place, makers of its contents. An attribute with none stays."""

    def __init__(self, name: str, changes: dict[int, _Contents]) -> None:
        self._name, self.changes = name, changes

    def check(self, arguments: Arguments) -> None:
        """Raises if the function would have seen a change through another argument."""
        nodes = tree.nodes(arguments.structure, arguments.nest)
        others = [*nodes, *arguments.objects]
        for i in self.changes:
            if sum(x is nodes[i] for x in others) > 1:
                raise InvalidArgumentError(
                    f"{self._name} changes a {type(nodes[i]).__name__} that is among its "
                    "arguments twice; pass it once"
                )

    def make(self, arguments: Arguments, values: Sequence[Any]) -> None:
        """Changes a call's arguments."""
        sources = _Sources(
            tree.nodes(arguments.structure, arguments.nest), arguments.leaves, values
        )
        for i, (keys, items, makers, _) in self.changes.items():
            node = sources.nodes[i]
            old = tree.attributes_of(node)
            new = {name: make(sources) if make else old[name] for name, make in makers.items()}
            tree.fill(node, keys, [make(sources) for make in items], new)


class Shared:
    """The nodes that a function is passed and captures too. It gets copies, so none may change."""

    def __init__(self, arguments: Arguments, is_captured: Callable[[object], bool]) -> None:
        nodes = enumerate(tree.nodes(arguments.structure, arguments.nest))
        self._nodes = [(i, x, _Contents.of(x)) for i, x in nodes if is_captured(x)]

    def check(self, name: str, edits: Edits | None) -> None:
        """Raises if the trace has changed one, or its copy."""
        for i, node, before in self._nodes:
            edited = edits is not None and i in edits.changes
            if edited or _Contents.of(node).identities() != before.identities():
                raise InvalidArgumentError(
                    f"{name} changes a {type(node).__name__} that it is passed and captures too; "
                    "use it in one of those ways"
                )
