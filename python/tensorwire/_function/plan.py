"""The plan of a call, for people."""

from __future__ import annotations

import collections
import dataclasses
import os
from collections.abc import Iterator

from .. import _bridge
from .._core.native import CLIENT_DEVICE
from .._core.sites import locate


@dataclasses.dataclass(frozen=True)
class Node:
    """One op of a graph. It refers to other nodes by their place in that graph."""

    name: str
    op: str
    #: The scope, which may be empty, until the node is placed.
    device: str
    #: For each input, the node that makes it and which of its outputs it is.
    inputs: tuple[tuple[int, int], ...]
    #: The nodes that must finish first.
    after: tuple[int, ...]
    #: Text such as `float32(2, 3)` for each output.
    outputs: tuple[str, ...]
    #: An argument's position, a loop's name, the callees, or what pairs a send and a receive.
    detail: str
    #: The file and line that traced it.
    source: tuple[str, int] | None


@dataclasses.dataclass(frozen=True, repr=False)
class Stage:
    """The graph after a pass. `task` is empty until it is in parts."""

    name: str
    task: str
    nodes: tuple[Node, ...]
    results: tuple[tuple[int, int], ...]

    def __repr__(self) -> str:
        lines = [f"{self.name} {self.task}".rstrip() + ":"]
        for i, node in enumerate(self.nodes):
            detail = f"[{node.detail}]" if node.detail else ""
            after = "".join(f" ^{before}" for before in node.after)
            where = f" on {node.device}" if node.device else ""
            lines.append(f"  %{i} = {node.op}{detail}({_values(node.inputs)}){after}{where}")
        return "\n".join([*lines, f"  return {_values(self.results)}".rstrip()])


def _values(values: tuple[tuple[int, int], ...]) -> str:
    return ", ".join(f"%{node}:{output}" if output else f"%{node}" for node, output in values)


@dataclasses.dataclass(frozen=True)
class Transfer:
    """A value that goes from one process to another during a call."""

    #: The node that makes it, and that node's op.
    node: str
    op: str
    source: str
    destination: str
    dtype: str
    #: `None` if even the rank is unknown.
    shape: tuple[int | None, ...] | None
    #: An unknown size counts as 1.
    nbytes: int
    #: Whether only the news that the node has run is sent.
    control: bool
    #: Whether it is sent in every iteration of a loop.
    in_loop: bool

    def __str__(self) -> str:
        what = "order" if self.control else f"{self.dtype}{self.shape}, {self.nbytes} bytes"
        often = ", each iteration" if self.in_loop else ""
        return f"{self.node}: {self.source} -> {self.destination} ({what}{often})"


@dataclasses.dataclass(frozen=True)
class LayoutChange:
    """A collective, such as an `all_gather`, that an op on a mesh needs."""

    kind: str
    op: str
    #: What all the devices send. An unknown size counts as 1.
    nbytes: int
    in_loop: bool
    #: The file and line that traced the op.
    source: tuple[str, int] | None

    def __str__(self) -> str:
        often = ", each iteration" if self.in_loop else ""
        return f"{self.kind} of {self.nbytes} bytes for {self.op}{_at(self.source)}{often}"


@dataclasses.dataclass(frozen=True)
class HostOp:
    """An op of an accelerator that its worker's CPU runs, on copies of the inputs."""

    op: str
    device: str
    reason: str
    #: The file and line that traced it.
    source: tuple[str, int] | None

    def __str__(self) -> str:
        return f"{self.op}{_at(self.source)} runs on the CPU: {self.reason}"


def _at(source: tuple[str, int] | None) -> str:
    return f" at {os.path.basename(source[0])}:{source[1]}" if source else ""


class Plan:
    """Where a call's ops run and what crosses between processes. It prints as text."""

    def __init__(self, name: str, plan: _bridge.Explanation) -> None:
        self.function = name
        #: By device name, the ops that it runs, in order and before any are fused.
        self.components = {_short(device): list(ops) for device, ops in plan.components.items()}
        self.transfers = [_transfer(t) for t in plan.transfers]
        #: What the ops on a mesh move among its devices, which `transfers` has piece by piece.
        self.changes = [
            LayoutChange(c.kind, c.op, c.bytes, c.in_loop, locate(c.site)) for c in plan.changes
        ]
        #: By an accelerator's name, how many programs it runs. A size that is computed there, or
        #: a loop around an op of the CPU's, makes more.
        self.programs = dict(sorted(plan.programs.items()))
        #: The ops that accelerators leave to the CPU, as far as that is known before a call.
        self.host_ops = [HostOp(h.op, h.device, h.reason, locate(h.site)) for h in plan.host_ops]
        #: The graph as traced, and after each pass.
        self.stages = [_stage(stage) for stage in plan.stages]
        #: Each process's graph, as it runs.
        self.parts = [_stage(part) for part in plan.parts]
        #: The optimisations that failed and were left out.
        self.warnings = [_short(warning) for warning in plan.warnings]

    @property
    def graph(self) -> Stage:
        """The whole graph, placed and optimised, just before it is split."""
        return [stage for stage in self.stages if not stage.task][-1]

    def _accelerator_lines(self) -> Iterator[str]:
        for device, count in self.programs.items():
            yield f"{device} runs {count} program{'s' * (count != 1)}"
            alike = collections.Counter(op for op in self.host_ops if op.device == device)
            yield from (f"  {op}{f' ({n} times)' * (n > 1)}" for op, n in alike.items())

    def _lines(self) -> Iterator[str]:
        yield f"function {self.function}"
        for device, ops in self.components.items():
            yield f"  {device}: {', '.join(ops)}"
        yield from self._accelerator_lines()
        if self.changes:
            yield "changes of layout"
            yield from (f"  {change}" for change in self.changes)
        yield "transfers" if self.transfers else "no transfers"
        yield from (f"  {transfer}" for transfer in self.transfers)
        yield from (f"warning: {warning}" for warning in self.warnings)

    def __repr__(self) -> str:
        return "\n".join(self._lines())

    def _repr_html_(self) -> str:
        from .._display.plan import plan_html

        return plan_html(self)


def _short(text: str) -> str:
    return text.replace(CLIENT_DEVICE, "cpu")


def _transfer(t: _bridge.Transfer) -> Transfer:
    route = t.node, t.op, _short(t.from_), _short(t.to)
    return Transfer(*route, t.dtype, t.shape, t.bytes, t.control, t.in_loop)


def _stage(stage: _bridge.Stage) -> Stage:
    nodes = tuple(
        Node(
            n.name,
            n.op,
            _short(n.device),
            n.inputs,
            n.after,
            n.outputs,
            _short(n.detail),
            locate(n.site),
        )
        for n in stage.nodes
    )
    task = "cpu" if stage.task and CLIENT_DEVICE.startswith(stage.task) else stage.task
    return Stage(stage.pass_, task, nodes, stage.results)
