"""Issues the ops of a graph again, without its effects, and so differentiates calls and branches.

The gradient of a call or a branch computes the values that it needs afresh from the inputs. That
leaves the forward graph as it was, and a branch that was not taken owes no values to anyone.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from .. import _bridge
from .._core.device import Device
from .._core.dispatch import HERE, apply, apply_here, apply_many, op, per_call
from .._core.interpreters import apply_opaque
from .._core.mesh import numbered
from .._core.op import BY_NUMBER, COPY, Op
from .._core.parts import cast_here
from .._core.scope import current_scope, device
from .._core.tensor import Tensor, wrap
from .._function.control import cond, while_loop
from .._function.function import Function
from .._function.signature import Arguments
from .._function.trace import Graph
from .._function.traced import Traced
from .._values.rehearsal import SEQUENCE, steps_of
from .._values.variable import Variable, read_variables
from ..errors import UnimplementedError
from .registry import REFUSED, Gradients, Rule, Use, refusal
from .registry import rule as rule_of
from .rules.common import filled, zeros_like
from .tape import UPDATES, ShapeOnly, Tape

_ARITHMETIC = {"AssignAddVariableOp": op("AddV2"), "AssignSubVariableOp": op("Sub")}

#: From values to values, with no effects.
Pure = Callable[[Sequence[Tensor]], Sequence[Tensor]]


class GradientTape(Tape):
    """A tape that differentiates calls too. `cond` and `while_loop` are such calls."""

    def call(self, traced: Traced, arguments: Arguments) -> Any:
        """Makes a call, records it here and on those around it, and returns its results."""
        captures = traced.captured(arguments, per_call)
        inputs, effects = [*arguments.inputs, *captures], traced.graph.effects
        synchronous = current_scope().synchronous
        if not any(map(self.follows, inputs)):
            return traced.deliver(traced.launch(inputs, arguments.leaves, synchronous), arguments)

        variables = tuple(isinstance(x, Variable) for x in inputs)
        values = read_variables(inputs)
        outputs: Sequence[Tensor]
        if effects.draws:
            rule = refusal(traced.name, "it draws from a stateful raw_op; use tw.random")
        elif current_scope().trace is not None and not effects.writes:
            # In a trace the ops can take the call's place, so that nothing is computed twice.
            outputs = [apply(COPY, x) for x in _replay(traced.graph, variables, values)]
            return traced.deliver(outputs, arguments)
        else:
            rule = Rule(functools.partial(_pull_call, traced, variables))
        written = [x for x in inputs if effects.writes and isinstance(x, Variable)]
        outputs = apply_opaque(
            rule, values, lambda: traced.launch(inputs, arguments.leaves, synchronous), written
        )
        return traced.deliver(outputs, arguments)


def _pull_call(
    traced: Traced, variables: Sequence[bool], use: Use, *gradients: Tensor | None
) -> Gradients:
    if traced.backward is None:
        forward = functools.partial(_replay, traced.graph, variables)
        backward = functools.partial(_pull_back, forward)
        traced.backward = Function(backward, None, False, f"gradient of {traced.name}")
    return traced.backward(use.inputs, use.wanted, gradients)  # type: ignore[no-any-return]


class _State:
    """Stands for a variable."""

    def __init__(self, value: Tensor) -> None:
        self.value = value


def _replay(graph: Graph, variables: Sequence[bool], inputs: Sequence[Tensor]) -> list[Tensor]:
    """Returns the results, and then each variable's last value if the graph writes.

    `variables` marks the inputs that are a variable's first value.
    """
    given = _boxed(inputs, variables)
    with device(None):
        results = _Body(graph, ()).run(_grouped(given, graph.arguments))
    return _flat(results) + _states(given, graph.effects.writes)


def _pull_back(
    f: Pure, inputs: Sequence[Tensor], wanted: Sequence[bool], gradients: Gradients
) -> list[Tensor | None]:
    """Returns the gradients of the wanted inputs of `f`, given those of its results."""
    tape = GradientTape()
    inputs = [
        apply(COPY, x) if is_wanted else x for x, is_wanted in zip(inputs, wanted, strict=True)
    ]
    cells = [
        tape.watch(x) if is_wanted else None for x, is_wanted in zip(inputs, wanted, strict=True)
    ]
    with tape.active():
        results = f(inputs)
    tape.backward(results, gradients)
    return [cell.gradient if cell else None for cell in cells]


def _flat(values: Sequence[Any]) -> list[Any]:
    """Puts the members of packed values, which are lists here, in a row."""
    return [member for x in values for member in (x if isinstance(x, list) else [x])]


def _grouped(values: Sequence[Any], counts: Sequence[int]) -> list[Any]:
    """Undoes `_flat`. A count is 0 for what is not packed."""
    rest = iter(values)
    return [list(itertools.islice(rest, count)) if count else next(rest) for count in counts]


def _boxed(inputs: Sequence[Tensor], variables: Sequence[bool]) -> list[Any]:
    return [_State(x) if boxed else x for x, boxed in zip(inputs, variables, strict=True)]


def _states(values: Sequence[Any], written: bool) -> list[Tensor]:
    return [x.value for x in values if written and isinstance(x, _State)]


class _Body:
    """The function of a graph that `path` leads to, as `_bridge.trace_body` shows it."""

    def __init__(self, graph: Graph, path: tuple[int, ...]) -> None:
        self._graph, self._path = graph, path
        self.shown = _bridge.trace_body(graph.id, path)
        self._constants = [wrap(number) for number in self.shown.constants]

    def run(self, arguments: Sequence[Any]) -> list[Any]:
        """Issues its ops, and returns its results."""
        leaves = {"_Arg": iter(arguments), "Const": iter(self._constants)}
        values: list[Any] = []
        for i, node in enumerate(self.shown.nodes):
            inputs = [values[number] for number in node.inputs]
            if node.op >= 0:
                target = HERE if node.beside else None if node.device < 0 else numbered(node.device)
                values += _apply(BY_NUMBER[node.op], inputs, target)
            elif node.name in leaves:
                values.append(next(leaves[node.name]))
            elif node.name == "TwPackedMember":
                values.append(inputs[0][node.member])
            elif node.name == "TwPackMembers":
                values.append(inputs)
            elif node.name == "If":
                values += _Control(self._callees(i, 2), inputs[1:]).choose(inputs[0])
            elif node.name == "While":
                values += _Control(self._callees(i, 2), inputs).loop()
            else:
                values += self._callees(i, 1)[0].run(inputs)
        return [values[number] for number in self.shown.results]

    def _callees(self, node: int, count: int) -> list[_Body]:
        return [_Body(self._graph, (*self._path, node, which)) for which in range(count)]


def _apply(op: Op, inputs: Sequence[Any], target: Device | None) -> Sequence[Any]:
    if packed := next((x for x in inputs if isinstance(x, list)), None):
        shares = [
            apply_many(op, *[x[i] if isinstance(x, list) else x for x in inputs], device=at.device)
            for i, at in enumerate(packed)
        ]
        return [list(members) for members in zip(*shares, strict=True)]
    if inputs and isinstance(state := inputs[0], _State):
        if op.name == "ReadVariableOp":
            return [state.value]
        if op.name == "AssignVariableOp":
            state.value = apply(COPY, inputs[1], device=state.value.device)
        elif op.name in _ARITHMETIC:
            state.value = apply_here(_ARITHMETIC[op.name], state.value, inputs[1])
        elif op.name == "TwUpdateVariable":
            state.value = _updated(op, state.value, inputs[1:])
        elif op.name == SEQUENCE:
            values = list(inputs)
            for step, operands in steps_of(op):
                values += _apply(step, [values[number] for number in operands], target)
        elif op.name in REFUSED:
            raise UnimplementedError(f"{op.name} cannot be differentiated: {REFUSED[op.name]}")
        return []
    if op.name == "TwWriteFile":
        return []
    copies = op.name == "Identity" and target is not None and target is not HERE
    return apply_many(COPY if copies else op, *inputs, device=target)


@rule_of(*UPDATES)
def _pull_update(use: Use, g: Tensor) -> Gradients:
    def forward(inputs: Sequence[Tensor]) -> list[Tensor]:
        state = _State(inputs[0])
        _apply(use.op, [state, *inputs[1:]], HERE)
        return [state.value]

    old, *args = use.inputs
    old = zeros_like(old) if isinstance(old, ShapeOnly) else old
    return _pull_back(forward, [old, *args], use.wanted, [g])


def _updated(update: Op, value: Tensor, args: Sequence[Tensor]) -> Tensor:
    """Returns what TwUpdateVariable stores."""
    attrs = dict(update.attrs)
    del attrs["dtype"]
    attrs.pop("overlaps", None)  # the one that a read has and its write lacks
    read, combine, write = (attrs.pop(step, None) for step in ("read", "combine", "write"))
    *index, new = args
    if combine is not None:
        old = cast_here(apply_here(op(read, **attrs), value, *index), new.dtype)
        new = cast_here(apply_here(op(combine), old, new), value.dtype)
    return apply_here(op(write, **attrs), value, *index, new)


class _Control:
    """A branch or a loop, as one step whose inputs are its operands' members and states."""

    def __init__(self, bodies: list[_Body], operands: list[Any]) -> None:
        self._bodies, self._operands = bodies, _flat(operands)
        self._counts = [len(x) if isinstance(x, list) else 0 for x in operands]
        self._variables = [isinstance(x, _State) for x in self._operands]
        self._values = [x.value if isinstance(x, _State) else x for x in self._operands]
        self._writes = any(body.shown.effects.writes for body in bodies)

    def _part(self, which: int, values: Sequence[Tensor]) -> list[Any]:
        """Returns a callee's results, and then the variables' last values if it may write."""
        boxed = _boxed(values, self._variables)
        results = self._bodies[which].run(_grouped(boxed, self._counts))
        return _flat(results) + _states(boxed, self._writes)

    def choose(self, p: Tensor) -> list[Tensor]:
        """Returns the outputs of a branch, and updates the variables."""
        branches = [functools.partial(self._part, which, self._values) for which in (0, 1)]
        rule = Rule(self._pull_choice)
        outputs = list(apply_opaque(rule, [p, *self._values], lambda: cond(p, *branches)))
        for x in reversed(self._operands):
            if self._writes and isinstance(x, _State):
                x.value = outputs.pop()
        return outputs

    def _pull_choice(self, use: Use, *gradients: Tensor | None) -> Gradients:
        (p, *taken), wanted = use.inputs, use.wanted[1:]

        def through(which: int) -> list[Tensor | None]:
            pulled = _pull_back(functools.partial(self._part, which), taken, wanted, gradients)
            return [
                _or_zeros(g, x) if is_wanted else None
                for g, x, is_wanted in zip(pulled, taken, wanted, strict=True)
            ]

        return None, *cond(p, lambda: through(0), lambda: through(1))

    def loop(self) -> list[Any]:
        """Returns the outputs of a loop, one for each operand, and updates the variables."""
        if self._bodies[0].shown.effects.writes:
            raise UnimplementedError("under grad, a while_loop's condition cannot write variables")
        # What the body only hands on stays out of the state, so that constants remain known.
        changed = [
            not kept
            for kept, count in zip(self._bodies[1].shown.handed_on, self._counts, strict=True)
            for _ in range(max(count, 1))
        ]
        moving = [i for i, changes in enumerate(changed) if changes]
        written = [i for i, is_state in enumerate(self._variables) if is_state and self._writes]

        def part(which: int, state: list[Tensor]) -> list[Any]:
            now = dict(enumerate(self._values)) | dict(zip(moving + written, state, strict=True))
            return self._part(which, list(now.values()))

        def step(state: list[Tensor]) -> list[Tensor]:
            results = part(1, state)
            return [results[i] for i in moving] + results[len(changed) :]

        first, rule = [self._values[i] for i in moving + written], refusal("while_loop", _NO_LOOPS)
        run = functools.partial(while_loop, lambda state: part(0, state)[0], step, first)
        last = apply_opaque(rule, self._values, run)
        outputs = list(self._operands)
        for i, value in zip(moving + written, last, strict=True):
            if self._variables[i]:
                outputs[i].value = value
            else:
                outputs[i] = value
        return _grouped(outputs, self._counts)


def _or_zeros(g: Tensor | None, x: Tensor) -> Tensor:
    with device(x.device):
        return filled([g], [x])[0]


_NO_LOOPS = "it keeps no values of past iterations (a Python loop can be differentiated)"
