"""How each call makes the results that the Python function gave in the trace.

Results share elements with one another, and with arguments and captures, as they did there.
"""

from __future__ import annotations

import collections
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._bridge import window
from .._core.convert import as_tensor, asarray
from .._core.device import Device
from .._core.layouts import Layout, Order
from .._core.tensor import Tensor
from .._values.packed import Packed, PackedVariable
from .._values.tracer import Tracer
from .._values.variable import Variable
from .._views import Computed as ComputedView
from .._views import View, Window
from ..errors import DTypeError
from .feeds import Feeds
from .signature import is_value, with_members


class Call:
    """What one call's results are made of."""

    def __init__(
        self, outputs: Sequence[Tensor], leaves: Sequence[Any], found: Sequence[Tensor]
    ) -> None:
        self.outputs, self.leaves, self.found = outputs, leaves, found
        #: By the place of the first member among the outputs.
        self.packs: dict[int, Packed] = {}


class Fixed(NamedTuple):
    """A result that is the same object at each call: a constant or a capture."""

    value: Any

    def build(self, call: Call) -> Any:
        """Returns the result of one call."""
        return self.value


class Passed(NamedTuple):
    """A result that is one of the variables among the arguments, as `with_members` lists them."""

    place: int

    def build(self, call: Call) -> Any:
        """Returns the result of one call."""
        return with_members(call.leaves)[self.place]


class Given(NamedTuple):
    """A result that is one of the arguments' leaves, and an array."""

    place: int

    def build(self, call: Call) -> Any:
        """Returns the result of one call."""
        leaf = call.leaves[self.place]
        return leaf if isinstance(leaf, Tensor) else asarray(leaf, device="cpu")


class Found(NamedTuple):
    """A result that is a captured tensor: whichever is in that slot at the time of the call."""

    slot: int

    def build(self, call: Call) -> Any:
        """Returns the result of one call."""
        return call.found[self.slot]


class Grouped(NamedTuple):
    """A packed variable that the function made of others."""

    members: tuple[Result, ...]

    def build(self, call: Call) -> Any:
        """Returns the result of one call."""
        members = [member.build(call) for member in self.members]
        return object.__new__(PackedVariable)._join(members, None)


class Computed(NamedTuple):
    """A result that is one output, or a packed value of several."""

    place: int
    members: int = 0
    replicated: bool = False

    def build(self, call: Call) -> Any:
        """Returns the result of one call."""
        if not self.members:
            return call.outputs[self.place]
        members = call.outputs[self.place : self.place + self.members]
        return call.packs.setdefault(self.place, Packed(members, replicated=self.replicated))


class Viewing(NamedTuple):
    """A result that is a window on another."""

    source: Result
    layout: Layout

    def build(self, call: Call) -> Any:
        """Returns the result of one call."""
        source = self.source.build(call)
        if isinstance(source, View):  # the layout counts its elements, and not its base's
            source = ComputedView(
                source, lambda view: view._value(), on_layout=lambda same: same, contiguous=True
            )
        return window(source, self.layout)


class Ordered(NamedTuple):
    """A computed result whose axes NumPy would not have in row-major order."""

    result: Computed
    order: Order

    def build(self, call: Call) -> Any:
        """Returns the result of one call."""
        result = self.result.build(call)
        result._order = self.order
        return result


Result = Fixed | Passed | Given | Found | Grouped | Computed | Viewing | Ordered


class Description:
    """The `results` for what a function returned, and the `outputs` that they need."""

    def __init__(self, returned: Sequence[Any], stand_ins: Sequence[Any], feeds: Feeds) -> None:
        self.outputs: list[Tensor] = []
        #: What the results hold on to.
        self.held: list[object] = []
        self._stand_ins, self._feeds, self._places = stand_ins, feeds, 0
        self._computed: dict[int, Computed] = {}
        self._uses = collections.Counter(id(x._root) for x in returned if isinstance(x, Tensor))
        self.results = [self._describe(x) for x in returned]

    def _describe(self, x: Any) -> Result:
        if isinstance(x, View):
            if type(x) is Window and x._source._source is None and self._is_shared(x._source):
                return Viewing(self._describe(x._source), x._layout)
            return _ordered(self._output(x._value(), share=False), x._copy_order)
        if isinstance(x, Variable):
            return self._variable(x)
        if isinstance(x, Tensor) and not x._is_scalar:
            if (place := _place(x, self._stand_ins)) is not None:
                return Given(place)
            if (slot := self._feeds.slot(x)) is not None:
                return Found(slot)
            if _is_captured(x):
                return self._fixed(x)
            return _ordered(self._output(x, share=True), x._order)
        if is_value(x):
            return self._output(as_tensor(x), share=False)
        if x is None or isinstance(x, str | bytes | np.dtype | Device):
            return self._fixed(x)
        raise DTypeError(
            f"a traced function cannot return a {type(x).__name__}; it returns tensors, variables, "
            "numbers, strings, None, and lists, tuples, dicts and dataclasses of those"
        )

    def _is_shared(self, base: Tensor) -> bool:
        """Whether the caller can reach a view's base in some other way."""
        outside = isinstance(base, Variable) or _is_captured(base)
        return outside or self._uses[id(base)] > 1 or _place(base, self._stand_ins) is not None

    def _fixed(self, value: object) -> Fixed:
        self.held.append(value)
        return Fixed(value)

    def _variable(self, x: Variable) -> Result:
        if (place := _place(x, with_members(self._stand_ins))) is not None:
            return Passed(place)
        if isinstance(x, PackedVariable) and not x._owns_members:
            return Grouped(tuple(map(self._variable, x._members)))
        return self._fixed(x)

    def _output(self, x: Tensor, *, share: bool) -> Computed:
        if share and id(x) in self._computed:
            return self._computed[id(x)]
        result = Computed(self._places)
        if isinstance(x, Packed):
            result = Computed(self._places, len(x._members), x.replicated)
        self.outputs.append(x)
        self._places += result.members or 1
        if share:
            self._computed[id(x)] = result
        return result


def _ordered(result: Computed, order: Order) -> Result:
    return result if order is None else Ordered(result, order)


def _place(x: object, among: Sequence[object]) -> int | None:
    return next((place for place, other in enumerate(among) if other is x), None)


def _is_captured(x: Tensor) -> bool:
    return not isinstance(x._members[0] if isinstance(x, Packed) else x, Tracer)
