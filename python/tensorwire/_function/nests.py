"""Nested values as the lists of plain tensors that routines take and give."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from .._core import tree
from .._core.convert import as_tensor
from .._core.tensor import Tensor
from .._values.packed import Packed
from .._values.variable import read_variables
from .signature import is_scalar, is_value


class Slot(NamedTuple):
    """A leaf that is a tensor."""

    #: How many it has if it is packed, and otherwise 0.
    members: int
    replicated: bool
    scalar: bool


class Nest(NamedTuple):
    """A nested value without its tensors."""

    structure: tree.Structure
    #: For each leaf a `Slot`, or else the leaf itself.
    leaves: Sequence[Any]

    def build(self, tensors: Iterable[Tensor]) -> Any:
        """Returns the nested value with these tensors, which it takes over."""
        rest = iter(tensors)

        def leaf(slot: Slot) -> Tensor:
            members = itertools.islice(rest, slot.members)
            x = Packed(members, replicated=slot.replicated) if slot.members else next(rest)
            x._zero_d = not slot.scalar
            return x

        return tree.unflatten(
            self.structure, [leaf(x) if isinstance(x, Slot) else x for x in self.leaves]
        )

    def owners(self) -> list[int]:
        """Returns for each tensor the place of its leaf."""
        slots = [(i, x) for i, x in enumerate(self.leaves) if isinstance(x, Slot)]
        return [i for i, slot in slots for _ in range(slot.members or 1)]


def take_apart(value: Any, counts: Callable[[Any], bool] = is_value) -> tuple[list[Tensor], Nest]:
    """Returns the present values of the leaves that count, with members in a row, and the rest."""
    return of_leaves(*tree.flatten(value), counts)


def of_leaves(
    leaves: Sequence[Any], structure: tree.Structure, counts: Callable[[Any], bool] = is_value
) -> tuple[list[Tensor], Nest]:
    """Is `take_apart` for a value that has been flattened."""
    tensors: list[Tensor] = []
    slots = []
    for leaf in leaves:
        if counts(leaf):
            (x,) = read_variables([as_tensor(leaf)])
            members = x._members if isinstance(x, Packed) else ()
            tensors += members or [x]
            leaf = Slot(len(members), isinstance(x, Packed) and x.replicated, is_scalar(leaf))
        slots.append(leaf)
    return tensors, Nest(structure, slots)


def path_of(structure: tree.Structure, leaf: int) -> str:
    """Returns text such as `[0]['w']`, which leads to a leaf."""
    return "".join(f"[{key!r}]" for key in tree.paths(structure)[leaf])
