"""Remembers how basic indices are encoded, since that costs more than a small op does."""

from __future__ import annotations

from typing import Any

from .._convert import ints
from .._dispatch import Op
from .._tensor import Tensor
from .keys import slicing
from .sizes import HUGE

_MAX_PLANS = 4096
_BOUNDS = frozenset({int, type(None)})

_Slicing = tuple[Op, Tensor, Tensor, Tensor]


class Plan:
    """The ops and constant inputs for one key, whatever tensor it indexes."""

    __slots__ = ("_entries", "depth", "position", "reading", "writing")

    def __init__(self, entries: tuple[Any, ...]) -> None:
        self._entries, self.depth = entries, len(entries)
        #: The key as coordinates, if it holds only ints that count from the front.
        self.position: Tensor | None = None
        self.reading: _Slicing | None = None
        self.writing: _Slicing | None = None
        for entry in entries:
            if type(entry) is not int or not 0 <= entry < HUGE:
                return
        if entries:
            self.position = ints(entries)

    def prepare_reading(self) -> _Slicing:
        """Sets and returns `reading`."""
        self.reading = slicing("StridedSlice", self._entries)
        return self.reading

    def prepare_writing(self) -> _Slicing:
        """Sets and returns `writing`."""
        self.writing = slicing("TensorStridedSliceUpdate", self._entries)
        return self.writing


_plans: dict[object, Plan] = {}


def plan_of(key: Any) -> Plan | None:
    """Returns the plan for a key of Python ints, slices of them, None and `...`, or else None."""
    name: object = key
    if type(key) is not int:
        # Types are checked first, because `True` and `1.0` would find the plan for `1`.
        parts: list[object] = []
        for entry in key if type(key) is tuple else (key,):
            if type(entry) is int or entry is None or entry is ...:
                parts.append(entry)
            elif type(entry) is slice:  # which Python 3.11 cannot hash
                start, stop, step = bounds = entry.start, entry.stop, entry.step
                if not (type(start) in _BOUNDS and type(stop) in _BOUNDS and type(step) in _BOUNDS):
                    return None
                parts.append(bounds)
            else:
                return None
        name = tuple(parts)
    plan = _plans.get(name)
    if plan is None:
        if len(_plans) >= _MAX_PLANS:
            _plans.clear()
        plan = _plans[name] = Plan(key if type(key) is tuple else (key,))
    return plan
