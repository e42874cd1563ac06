"""Turning PyTorch's views and writes into steps on values, which never change."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

from .ops import state
from .steps import Step, Value


@dataclasses.dataclass(eq=False)
class Slot:
    """One of PyTorch's tensors, whose value changes when it, or any alias, is written to."""

    #: `None` for an input that has to be read.
    value: Value | None
    #: For an input, what stands for the variable or the tensor itself.
    holder: Value | None = None
    #: For a view: what it is of, which result of which step makes it, and the value that it shows.
    base: Slot | None = None
    view: tuple[Step, int] | None = None
    shown: Value | None = None

    @property
    def root(self) -> Slot:
        """The tensor that owns the memory."""
        return self if self.base is None else self.base.root


def like(value: Value) -> Value:
    """Returns a new value of the same dtype, shape and layout."""
    return Value(value.dtype, value.shape, value.layout)


class Builder:
    """Collects steps."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        #: The submodule of the next steps, and what errors call them if not by their own op.
        self.module, self.label = "", ""
        #: For each input that is written to, the submodule that first does.
        self.written: dict[Value, str] = {}

    def add(
        self,
        op: str,
        rule: Callable[..., Any] | None,
        args: Any,
        results: list[Value],
        kwargs: dict[str, Any] | None = None,
    ) -> Step:
        """Adds a step."""
        step = Step(op, rule, tuple(args), kwargs or {}, self.module, results, label=self.label)
        self.steps.append(step)
        return step

    def read(self, slot: Slot) -> Value:
        """Returns a tensor's present value."""
        if slot.base is not None and slot.view is not None:
            if (base := self.read(slot.base)) is not slot.shown:
                view, index = slot.view
                results = [like(value) for value in view.results]
                self.add(view.op, view.rule, (base, *view.args[1:]), results, view.kwargs)
                slot.value, slot.shown = results[index], base
        elif slot.holder is not None and slot.value is None:
            slot.value = self.add("read", state.read, [slot.holder], [like(slot.holder)]).results[0]
        assert slot.value is not None
        return slot.value

    def write(self, slot: Slot, value: Value) -> None:
        """Gives a tensor a new value, and so changes its aliases."""
        if slot.base is not None and slot.view is not None:
            base, (view, index) = self.read(slot.base), slot.view
            args = base, value, view, index
            step = self.add("put_back", state.put_back, args, [like(base)])
            if view.dtype != base.dtype:
                step.rule, step.label = None, f"a write through aten.{view.op} of another dtype"
            self.write(slot.base, step.results[0])
            slot.value, slot.shown = value, self.read(slot.base)
        elif slot.holder is not None:
            self._store(slot.holder, slot.value, value)
            slot.value = None
        else:
            slot.value = value

    def _store(self, holder: Value, old: Value | None, new: Value) -> None:
        """Writes to an input, and only the part that changes if the step has one."""
        self.written.setdefault(holder, self.module)
        step = new.step
        if step is not None and state.is_partial(step) and step.args[0] is old:
            args = step, holder, *step.args[1:]
            store = self.add("store_part", state.store_part, args, [], step.kwargs)
        else:
            store = self.add("store", state.store, (holder, new), [])
        store.has_effect = True
