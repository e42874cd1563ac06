"""Which captured tensors each call feeds in, and which a trace relies on to stay as they are."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from .. import _bridge
from .._core.downloads import inspected
from .._core.tensor import Tensor
from . import checks

#: Up to this size, a captured tensor of this process is part of the graph until it has changed.
CONSTANT_BYTES = 4096


class _Pin(NamedTuple):
    """A tensor whose elements went into a trace."""

    tensor: weakref.ref[Tensor]
    version: int
    #: Its bytes, if they may change unnoticed.
    contents: bytes | None


class Feeds:
    """Decides for a trace. `found` is what its walk found, and a *slot* is a place in that.

    `varying` has the slots that an earlier trace relied on in vain.
    """

    def __init__(self, found: Sequence[Tensor] = (), varying: Iterable[int] = ()) -> None:
        self.varying = frozenset(varying)
        self._slots = {id(x): slot for slot, x in enumerate(found)}
        self._pins: dict[int, _Pin | None] = {}

    def slot(self, x: object) -> int | None:
        """Returns where each call finds what stands in the place of `x`, if it does."""
        return self._slots.get(id(x))

    def is_fed(self, x: Tensor) -> bool:
        """Whether each call passes a plain tensor anew.

        At first that spares a small one, which is quicker as a constant, and an array's memory,
        which would travel each time.
        """
        if (slot := self.slot(x)) is None:
            return False
        if x.device._id or slot in self.varying:
            return True
        return bool(self.varying) if x.nbytes <= CONSTANT_BYTES else x._notes_writes

    def pin(self, x: Tensor) -> None:
        """Notes that the trace holds only for this plain tensor, with the elements it has now."""
        key, pins = id(x), self._pins
        if key in pins or (key not in self._slots and x._is_scalar):
            return
        pins[key] = None  # reading the elements comes back here
        contents = None if x._notes_writes else inspected(x).tobytes()
        pins[key] = _Pin(weakref.ref(x, functools.partial(pins.pop, key)), x._version, contents)

    def finish(self) -> Pins | None:
        """Returns the pins of the tensors that outlive the trace, if there are any."""
        pins = [
            (x, pin) for pin in list(self._pins.values()) if pin and (x := pin.tensor()) is not None
        ]
        self._pins.clear()
        return Pins([(self.slot(x), x, pin) for x, pin in pins]) if pins else None


class Pins:
    """The tensors that a trace relies on. Its programs take what a walk has found as roots."""

    def __init__(self, pins: Sequence[tuple[int | None, Tensor, _Pin]]) -> None:
        self.tensors = [x for _, x, _ in pins]
        self.program = _program(pins)
        self._each = {pin[0]: _program([pin]) for pin in pins if pin[0] is not None}

    def broken(self, found: list[Any]) -> list[int]:
        """Returns the slots whose tensors have been replaced or written to."""
        return [i for i, each in self._each.items() if _bridge.run_checks(each, found) is None]


def _program(pins: Sequence[tuple[int | None, Tensor, _Pin]]) -> checks.Program:
    steps = checks.Steps()
    for slot, x, pin in pins:
        # An export can make its memory shared later.
        expected = x, pin.version, pin.contents is not None
        if slot is None:
            steps.add(checks.CONSTANT, 0, x, checks.VERSION, expected)
        else:
            steps.add(checks.ROOT, 0, slot, checks.VERSION, expected)
        if pin.contents:
            array = inspected(x) if x._borrowed is True else x._borrowed
            memory = array.reshape(-1).view("uint8").data
            steps.add(checks.CONSTANT, 0, memory, checks.BYTES, pin.contents)
    return steps.program()
