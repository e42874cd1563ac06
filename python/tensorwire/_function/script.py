"""What a trace did, kept in Python so that a gradient can do it again."""

from __future__ import annotations

from typing import NamedTuple

from .._core.op import Op
from .._core.tensor import Tensor

#: As an entry's device: none, or that of its first input.
ANYWHERE, BESIDE_INPUT = -1, -2


class Entry(NamedTuple):
    """An op, or a "call", "cond" or "while". Values are named by their places in the core."""

    what: Op | str
    inputs: list[int]
    outputs: list[int]
    device: int = ANYWHERE
    callees: tuple[Script, ...] = ()


class Script:
    """One graph. That of a branch or a loop also uses values of the graphs around it."""

    __slots__ = ("arguments", "constants", "entries", "has_effects", "results")

    def __init__(self) -> None:
        self.arguments: list[int] = []
        self.constants: dict[int, Tensor] = {}
        self.entries: list[Entry] = []
        self.results: list[int] = []
        self.has_effects = False

    def add(self, entry: Entry) -> None:
        """Appends an entry."""
        self.entries.append(entry)
        if entry.callees:
            self.has_effects |= any(callee.has_effects for callee in entry.callees)
        elif not entry.outputs:
            self.has_effects = True

    def free(self) -> set[int]:
        """Returns the values that it takes from the graphs around it."""
        used, made = set(self.results), {*self.arguments, *self.constants}
        for entry in self.entries:
            used.update(entry.inputs, *[callee.free() for callee in entry.callees])
            made.update(entry.outputs)
        return used - made
