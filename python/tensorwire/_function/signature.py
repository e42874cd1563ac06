"""Arguments: what tells one trace from another, and what stands in for them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core import tree
from .._core.convert import as_tensor
from .._core.device import Device
from .._core.dtypes import BY_CODE, WEAK
from .._core.tensor import DEVICE_MASK, DEVICE_SHIFT, DTYPE_MASK, Tensor
from .._core.tree import is_array
from .._values.packed import Packed, PackedVariable
from .._values.tracer import Tracer
from .._values.variable import Variable
from .._views import View
from .._views.ordering import iteration_order
from ..errors import DTypeError
from . import composite
from .trace import Trace

_PLAIN_CONSTANTS = frozenset([int, bool, str, type(None)])


class Arguments:
    """The arguments of one call, taken apart."""

    __slots__ = (
        "_live_views",
        "found",
        "inputs",
        "key",
        "leaves",
        "nest",
        "objects",
        "structure",
        "variables",
        "viewed",
    )

    def __init__(
        self, args: Sequence[Any], kwargs: dict[str, Any], device: int, *, live_views: bool = False
    ) -> None:
        """With `live_views`, a view of a variable is passed as it is, and not as a snapshot."""
        self.nest, self._live_views = (args, kwargs), live_views
        #: What the function gets as it is, and so is checked as its captures are.
        self.objects: list[Any] = []
        #: The tensors that those and the function lead to, once they have been checked.
        self.found: list[Tensor] = []
        #: The identities of the variables that snapshots were taken of.
        self.viewed: tuple[str, ...] = ()
        self.leaves, self.structure = tree.flatten(self.nest, self.objects)
        #: The plain tensors and distinct variables that the graph takes, in order.
        self.inputs: list[Tensor] = []
        #: The distinct variables' places among themselves, by identity.
        self.variables: dict[str, int] = {}
        self.key: tuple[Any, ...] = (device, self.structure, *map(self._take, self.leaves))

    def _take(self, x: Any) -> tuple[Any, ...]:
        """Returns a leaf's part of the signature."""
        if type(x) is Tensor:
            self.inputs.append(x)
            device = x._h >> DEVICE_SHIFT & DEVICE_MASK
            return "tensor", BY_CODE[x._h & DTYPE_MASK], x._shape or x.shape, device, None, x._order
        if type(x) in (float, complex):
            self.inputs.append(as_tensor(x))
            return "tensor", WEAK[type(x)], (), 0, type(x), None
        if type(x) in _PLAIN_CONSTANTS:
            return "constant", type(x), x
        if isinstance(x, View):
            if isinstance(root := x._root, Variable):
                if self._live_views:
                    self.objects.append(x)
                    return "object", View
                plain = root._members if isinstance(root, PackedVariable) else [root]
                self.viewed += tuple([variable._identity for variable in plain])
            part = self._take(x._value())
            if part[0] in ("tensor", "packed"):
                return *part[:-1], iteration_order(x)
            return part
        if isinstance(x, PackedVariable):
            state = x.replicated if x._owns_members else None
            return "packed variable", state, *map(self._take, x._members)
        if isinstance(x, Packed):
            return "packed", x.replicated, *map(self._take, x._members), x._order
        if isinstance(x, Variable):
            if x._identity not in self.variables:
                self.variables[x._identity] = len(self.variables)
                self.inputs.append(x)
            return "variable", x.dtype, x.shape, x.device._id, self.variables[x._identity]
        if isinstance(x, Tensor):
            self.inputs.append(x)
            device = x._device if isinstance(x, Tracer) else x.device._id
            return "tensor", x.dtype, x.shape, device, x._weak, x._order
        if is_array(x):
            return self._take(as_tensor(x))
        if isinstance(x, Device):
            return "device", x._id  # the object would keep its cluster open
        self.objects.append(x)
        if tree.is_record(type(x)) and tree.has_equality(type(x)):
            return "object", type(x)
        if not tree.is_hashable(x):
            raise DTypeError(
                f"a traced function cannot take a {type(x).__name__}; it takes tensors, arrays, "
                "numbers, hashable objects, and lists, tuples, dicts and dataclasses of those"
            )
        return "constant", type(x), x

    def stand_ins(self, trace: Trace) -> list[Any]:
        """Adds the arguments to a trace, and returns the leaves that the Python function gets."""
        return [
            _stand_in(trace, part, leaf)
            for part, leaf in zip(self.key[2:], self.leaves, strict=True)
        ]


def is_scalar(x: object) -> bool:
    """Returns whether an argument is a value whose `+=` leaves the caller's as it is."""
    return x._is_scalar if isinstance(x, Tensor) else not isinstance(x, np.ndarray)


def _stand_in(trace: Trace, part: tuple[Any, ...], leaf: Any) -> Any:
    match part:
        case ("tensor", dtype, shape, device, weak, order):
            tracer = trace.argument(dtype, shape, device)._twin(trace, weak)
            tracer._frozen, tracer._zero_d, tracer._order = True, not is_scalar(leaf), order
            return tracer
        case ("variable", dtype, shape, device, _):
            return trace.variables.stand_in(leaf._identity, dtype, shape, device)
        case ("packed", replicated, *parts, order):
            layout = [(shape, device) for _, _, shape, device, *_ in parts]
            tracers = composite.argument(trace, leaf.dtype, layout)
            for tracer in tracers:
                tracer._frozen = True
            packed = Packed(tracers, replicated=replicated)
            packed._zero_d, packed._order = not is_scalar(leaf), order
            return packed
        case ("packed variable", state, *parts):
            members = [_stand_in(trace, *pair) for pair in zip(parts, leaf._members, strict=True)]
            return object.__new__(PackedVariable)._join(members, state)
    return leaf


def with_members(leaves: Sequence[Any]) -> list[Variable]:
    """Returns the variables among leaves, each packed one followed by its members."""
    found: list[Variable] = []
    for leaf in leaves:
        if isinstance(leaf, Variable):
            found.append(leaf)
            if isinstance(leaf, PackedVariable):
                found += leaf._members
    return found


def is_value(x: object) -> bool:
    """Returns whether a result is, or becomes, a tensor or a variable."""
    return isinstance(x, Tensor) or type(x) in WEAK or is_array(x)
