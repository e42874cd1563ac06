"""A module's work as a list of steps, each of which applies a rule of the table to values."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .._core.dtypes import DType


@dataclasses.dataclass(eq=False)
class Value:
    """An input or a step's result, as PyTorch describes it. It never changes."""

    dtype: DType
    #: `None` stands for a size that depends on data.
    shape: tuple[Any, ...]
    #: PyTorch's strides and offset, which only `as_strided` cares about.
    layout: tuple[tuple[int, ...], int] | None = None
    step: Step | None = None
    #: Whether it is known to pass no gradient on.
    detached: bool = False


@dataclasses.dataclass(eq=False)
class Step:
    """A use of a rule, which gets the step and then its arguments, with tensors for values."""

    op: str
    #: `None` if the step is refused.
    rule: Callable[..., Any] | None
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    #: The name of the submodule that it is part of.
    module: str
    results: list[Value]
    #: Whether it runs even if nothing needs its results.
    has_effect: bool = False
    #: What errors call it.
    label: str = ""

    def __post_init__(self) -> None:
        for value in self.results:
            value.step = self

    @property
    def dtype(self) -> DType:
        """That of its first result."""
        return self.results[0].dtype

    @property
    def shape(self) -> tuple[Any, ...]:
        """That of its first result."""
        return self.results[0].shape

    def inputs(self) -> list[Value]:
        """Returns the values among its arguments."""
        return list(values_in([*self.args, *self.kwargs.values()]))

    def apply(self, tensor_of: Callable[[Value], Any]) -> list[Any]:
        """Issues its ops, and returns what the rule gives, in a list."""
        assert self.rule is not None
        kwargs = {name: substituted(x, tensor_of) for name, x in self.kwargs.items()}
        results = self.rule(self, *substituted(self.args, tensor_of), **kwargs)
        return list(results) if isinstance(results, list | tuple) else [results]


@dataclasses.dataclass(eq=False)
class Body:
    """Steps that another holds, as a branch does."""

    steps: list[Step]
    arguments: list[Value]
    constants: dict[Value, Any]
    outputs: list[Value]


def values_in(x: Any) -> Iterator[Value]:
    """Yields the values in an argument."""
    if isinstance(x, Value):
        yield x
    elif isinstance(x, list | tuple):
        for item in x:
            yield from values_in(item)


def substituted(x: Any, replace: Callable[[Value], Any]) -> Any:
    """Returns an argument with each value replaced."""
    if isinstance(x, Value):
        return replace(x)
    return [substituted(item, replace) for item in x] if isinstance(x, list | tuple) else x


def needed(steps: Sequence[Step], outputs: Sequence[Value], *, effects: bool = True) -> list[Step]:
    """Returns the steps that the outputs need, and with `effects` those that any effect does."""
    wanted, kept = set(outputs), []
    for step in reversed(steps):
        if (effects and step.has_effect) or not wanted.isdisjoint(step.results):
            wanted.update(step.inputs())
            kept.append(step)
    return kept[::-1]
