"""Finds the objects that hold tensors. It walks the heap, so it runs only on suspicion."""

from __future__ import annotations

import collections
import gc
import sys
from collections.abc import Sequence
from types import ModuleType

from tensorwire import Tensor, Variable
from tensorwire._clusters.heap import Reached, reachable
from tensorwire._display.preview import shape_now
from tensorwire._function.traced import Traced

_LISTED = 10


def holds_tensor(obj: object) -> bool:
    """Returns whether an object is a tensor or leads to one."""
    return any(issubclass(type(held), Tensor) for held, _ in reachable([obj]).values())


def _step(holder: object, held: object) -> str:
    """Returns how Python spells the way from an object to one that it holds."""
    if isinstance(holder, dict):
        return next((f"[{key!r}]" for key, value in holder.items() if value is held), "<key>")
    if isinstance(holder, list | tuple | collections.deque):
        return next((f"[{i}]" for i, value in enumerate(holder) if value is held), "")
    attributes = getattr(holder, "__dict__", {})
    name = next((key for key, value in attributes.items() if value is held), None)
    return f"<{type(holder).__name__}>" if name is None else f".{name}"


def _path(x: object, reached: Reached) -> str:
    """Returns the way to `x` from a module's globals, which are the roots."""
    steps = []
    while (holder := reached[id(x)][1]) is not None:
        if reached[id(holder)][1] is None and isinstance(holder, dict):
            name = next((key for key, value in holder.items() if value is x), "?")
            steps.append(f"{holder.get('__name__')}.{name}")
        else:
            steps.append(_step(holder, x))
        x = holder
    return "".join(reversed(steps))


def _describe(x: Tensor, reached: Reached) -> str:
    text = f"{type(x).__name__} of shape {shape_now(x)}, {x.dtype}, on {x.device}"
    return f"{text}, held by {_path(x, reached)}" if id(x) in reached else text


def report(numbers: set[int], kept: Sequence[object], module: ModuleType | None) -> list[str]:
    """Describes the tensors with these numbers that neither `kept` nor a trace leads to."""
    everything = gc.get_objects()
    traces = [obj for obj in everything if type(obj) is Traced]
    excused = reachable([*kept, *traces])
    tensors: list[Tensor] = [obj for obj in everything if issubclass(type(obj), Tensor)]
    del everything
    variables = {id(getattr(x, "_resource", None)): x for x in tensors if type(x) is Variable}
    leaked = [
        variables.get(id(x), x)
        for x in tensors
        if type(x) is Tensor and getattr(x, "_h", None) in numbers and id(x) not in excused
    ]
    if not leaked:
        return []
    modules = [m for m in (module, *sys.modules.values()) if type(m) is ModuleType]
    reached = reachable(map(vars, modules), into_classes=True)
    lines = [f"  {_describe(x, reached)}" for x in leaked[:_LISTED]]
    if len(leaked) > _LISTED:
        lines.append(f"  and {len(leaked) - _LISTED} more")
    count = f"{len(leaked)} remote tensor{'s' if len(leaked) > 1 else ''}"
    return [f"The test leaked {count}:", *lines]
