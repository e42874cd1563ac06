"""Issuing a module's steps as ops, each on its device."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

from .._core.convert import as_tensor, cast
from .._core.device import Device
from .._core.dispatch import apply
from .._core.op import COPY
from .._core.scope import device
from .._core.tensor import Tensor
from .._function.reach import Traceable
from .._values.variable import Variable
from ..errors import Error, InternalError, InvalidArgumentError
from .placement import Placement
from .steps import Step, Value


@dataclasses.dataclass
class Graph:
    """A module's work for one signature. It holds nothing of PyTorch's."""

    steps: list[Step]
    arguments: list[Value]
    #: The parameters and buffers, by name.
    state: dict[Value, str]
    constants: dict[Value, Tensor]
    outputs: list[Value]
    #: The place of each argument that it writes to, and the submodule that first does.
    written: dict[int, str]


class Program(Traceable):
    """A graph with its variables. A traced function sees if one of those is replaced."""

    def __init__(
        self,
        graph: Graph,
        variables: Sequence[Mapping[str, Tensor]],
        placement: Placement,
    ) -> None:
        self._graph, self._placement = graph, placement
        self._roots = tuple(variables)

    def __call__(self, *arguments: Tensor) -> list[Tensor]:
        """Returns the outputs, and then each written argument that is not a variable."""
        graph = self._graph
        tensors = dict(zip(graph.arguments, arguments, strict=True)) | graph.constants
        copies = []
        for place, module in graph.written.items():
            if not isinstance(x := arguments[place], Variable):
                copy = apply(COPY, x, device=self._placement.of(module) or self._placement.first)
                tensors[graph.arguments[place]] = copy
                copies.append(copy)
        tensors |= {value: self._variable(name, value) for value, name in graph.state.items()}
        homes = {value: tensors[value].device for value in graph.state}
        where = self._placement.first
        for step in graph.steps:
            if self._placement.is_split:
                where = _home(step, homes) or self._placement.of(step.module) or where
            with device(where):
                run(step, tensors)
        return [apply(COPY, x) for x in [*[tensors[value] for value in graph.outputs], *copies]]

    def _variable(self, name: str, value: Value) -> Tensor:
        x = next((each[name] for each in self._roots if name in each), None)
        if not isinstance(x, Tensor) or (x.dtype, x.shape) != (value.dtype, value.shape):
            raise InvalidArgumentError(
                f"the module's {name} needs a variable of dtype {value.dtype} and shape "
                f"{value.shape}; if the module has changed, call from_torch again"
            )
        return x


def _home(step: Step, homes: dict[Value, Device]) -> Device | None:
    """Returns the device of the largest weight that a step uses, so that weights never move.

    What is computed from weights alone counts as one.
    """
    inputs = step.inputs()
    weights = [value for value in inputs if value in homes]
    if not weights:
        return None
    home = homes[max(weights, key=lambda value: math.prod(size or 0 for size in value.shape))]
    if len(weights) == len(inputs):
        homes.update(dict.fromkeys(step.results, home))
    return home


def run(step: Step, tensors: dict[Value, Any]) -> None:
    """Issues a step, and adds its results, in the dtypes that PyTorch gives them."""
    try:
        results = step.apply(tensors.__getitem__)
    except Error as error:
        error.add_note(f"in {step.label or step.op} of {step.module or 'the module'}")
        raise
    for value, result in zip(step.results, results, strict=False):
        x = tensors[value] = cast(as_tensor(result), value.dtype)
        if x.ndim != len(value.shape) or any(
            None not in pair and pair[0] != pair[1]
            for pair in zip(x._static_shape, value.shape, strict=True)
        ):
            raise InternalError(f"{step.op} gave shape {x._static_shape}, not {value.shape}")
