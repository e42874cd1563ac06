"""Tensors that a forward pass leaves in plain attributes, where no export can keep them.

To lose one is harmless if the next call does not read it, or if it is a cache that each call would
fill alike. Otherwise it is state, and is refused. Running the forward pass once more tells which.
"""

from __future__ import annotations

import collections
import weakref
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import torch
from torch.fx.experimental.proxy_tensor import disable_proxy_modes_tracing

from ..errors import UnimplementedError
from .attributes import Attributes, Change
from .nesting import Nest
from .ops import table
from .steps import Value

_NUMBERS = (torch.SymInt, torch.SymFloat, torch.SymBool)
#: Ops that take only a shape or a dtype from any tensor but their first.
_OF_FIRST = frozenset(["expand_as", "reshape_as", "to", "type_as", "view_as"])


class Leftover(NamedTuple):
    """A tensor, and the change that leaves it."""

    tensor: Any
    change: Change

    def refusal(self) -> UnimplementedError:
        """Returns the error for one that is state."""
        return UnimplementedError(
            f"from_torch cannot keep a tensor in {type(self.change.module).__name__}."
            f"{self.change.name}, which is not a buffer, from one call to the next; use "
            "register_buffer, or return the tensor and pass it in"
        )


def leftovers(changes: Sequence[Change], module: Any) -> list[Leftover]:
    """Returns the tensors that the changes hold, but for weights."""
    weights = set(map(id, [*module.parameters(), *module.buffers()]))
    return [
        Leftover(x, change)
        for change in changes
        for x in tensors_in(change.value)
        if id(x) not in weights
    ]


def read_again(left: Sequence[Leftover], module: Any, call: Callable[[], Any]) -> list[Leftover]:
    """Returns those that the next call reads, and raises if it changes their submodule too."""
    attributes, versions = Attributes(module), [getattr(x, "_version", 0) for x, _ in left]
    with disable_proxy_modes_tracing(), _Reads() as reads:
        marks = _marks(call())
    changed = {id(change.module) for change in attributes.changes()}
    read = []
    for each, version in zip(left, versions, strict=True):
        if _marks(each.tensor) & (marks | reads.marks):
            if id(each.change.module) in changed or getattr(each.tensor, "_version", 0) != version:
                raise each.refusal()
            read.append(each)
    return read


def varies(value: Value, sources: Collection[Value]) -> bool:
    """Whether a value's elements depend on those of the sources, or on a draw."""
    pending, seen = [value], {value}
    for each in pending:
        step = each.step
        if each in sources or (step is not None and step.op in table.RANDOM):
            return True
        if step is not None and not step.op.startswith("new_") and not step.op.endswith("_like"):
            inputs = set(step.inputs()[: 1 if step.op in _OF_FIRST else None])
            pending += inputs - seen
            seen |= inputs
    return False


class _Reads(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Notes the tensors that others are made from or written with."""

    def __init__(self) -> None:
        super().__init__()
        self.marks: set[object] = set()

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **kwargs or {})
        if result is None or tensors_in(result):
            self.marks |= _marks((args, kwargs))
        return result


def tensors_in(x: Any) -> list[Any]:
    """Returns the torch tensors in a value, and the numbers that were read from such."""
    nest = Nest()
    nest.describe(list(x) if isinstance(x, collections.deque) else x)
    referents = [each() for each in nest.opaque.values() if isinstance(each, weakref.ref)]
    return [
        each for each in nest.tensors + referents if isinstance(each, (torch.Tensor, *_NUMBERS))
    ]


def _marks(x: Any) -> set[object]:
    """Returns what identifies each tensor in a value, and what each such number comes from."""
    return {
        mark
        for each in tensors_in(x)
        for mark in (each.node.expr.free_symbols if isinstance(each, _NUMBERS) else [id(each)])
    }
