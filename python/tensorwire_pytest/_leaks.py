"""Finds the objects that hold tensors. It walks the heap, so it runs only on suspicion."""

from __future__ import annotations

import collections
import gc
import sys
from collections.abc import Iterable, Sequence
from types import FunctionType, ModuleType

from tensorwire import Tensor, Variable

_LISTED = 10
_SEARCHED_OBJECTS = 1_000_000

#: By id: an object, and the one that it was reached from.
Reached = dict[int, tuple[object, object]]


def _referents(obj: object, into_classes: bool) -> list[object]:
    """Returns what an object holds, short of the modules and runner that lead to everything."""
    kind = type(obj)
    if issubclass(kind, ModuleType) or (issubclass(kind, type) and not into_classes):
        return []
    if str(kind.__module__).startswith(("_pytest", "pluggy")):
        return []
    found = gc.get_referents(obj)
    if type(obj) is FunctionType:
        shared = (id(obj.__globals__), id(obj.__builtins__))
        return [held for held in found if id(held) not in shared]
    return found


def reachable(
    roots: Iterable[object], limit: int = _SEARCHED_OBJECTS, *, into_classes: bool = False
) -> Reached:
    """Returns the containers that the roots lead to, nearest first, up to about `limit`."""
    reached: Reached = {id(root): (root, None) for root in roots}
    queue = collections.deque(root for root, _ in reached.values())
    while queue and len(reached) < limit:
        holder = queue.popleft()
        for obj in _referents(holder, into_classes):
            if id(obj) not in reached and gc.is_tracked(obj):
                reached[id(obj)] = (obj, holder)
                queue.append(obj)
    return reached


def holds_tensor(obj: object) -> bool:
    """Returns whether an object is a tensor or leads to one."""
    return any(issubclass(type(held), Tensor) for held, _ in reachable([obj]).values())


def _is_trace(obj: object) -> bool:
    kind = type(obj)
    return kind.__name__ == "Trace" and str(kind.__module__).startswith("tensorwire.")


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
    shape = x._shape if x._shape is not None or not x.is_ready() else _shape_of(x)
    shaped = "" if shape is None else f" of shape {shape}"
    text = f"{type(x).__name__}{shaped}, {x.dtype}, on {x.device}"
    return f"{text}, held by {_path(x, reached)}" if id(x) in reached else text


def _shape_of(x: Tensor) -> object:
    try:
        return x._static_shape
    except Exception:  # it failed before its rank was known
        return None


def report(numbers: set[int], kept: Sequence[object], module: ModuleType | None) -> list[str]:
    """Describes the tensors with these numbers that neither `kept` nor a trace leads to."""
    everything = gc.get_objects()
    excused = reachable([*kept, *filter(_is_trace, everything)])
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
