"""Issues the ops of a graph again, so that a transform sees them, with values for its variables.

Branches and loops come back as routines, and so does a graph that has a `meaning`.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any

from .. import _bridge
from .._core.device import Device
from .._core.dispatch import HERE, apply, apply_here, apply_many, op
from .._core.interpreters import Routine, issue
from .._core.mesh import numbered
from .._core.op import BY_NUMBER, COPY, Op
from .._core.parts import cast_here
from .._core.scope import device
from .._core.tensor import Tensor, wrap
from .._values.rehearsal import SEQUENCE, steps_of
from .._values.variable import Variable
from ..errors import UnimplementedError
from .control import cond, while_loop
from .staging import Pure, Staged
from .trace import Graph

_ARITHMETIC = {"AssignAddVariableOp": op("AddV2"), "AssignSubVariableOp": op("Sub")}
_LEAVING_VALUES = "TwMarkVariable", "DisableCopyOnRead"


class Choice(Routine):
    """A branch. Its first input chooses a function of the others."""

    def __init__(self, if_true: Pure, if_false: Pure) -> None:
        self.branches = if_true, if_false

    def run(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        """Makes the choice where the first input is."""
        p, *values = inputs
        if_true, if_false = (functools.partial(f, values) for f in self.branches)
        return cond(p, if_true, if_false)  # type: ignore[no-any-return]


class Loop(Routine):
    """A loop. Both parts take all inputs, of which `step` replaces the first `count`."""

    def __init__(self, test: Pure, step: Pure, count: int) -> None:
        self.test, self.step, self.count = test, step, count

    def run(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        """Returns the last values of the inputs that change."""
        fixed = inputs[self.count :]
        return while_loop(  # type: ignore[no-any-return]
            lambda state: self.test([*state, *fixed])[0],
            lambda state: list(self.step([*state, *fixed])),
            list(inputs[: self.count]),
        )


class State:
    """Stands for a variable."""

    def __init__(self, value: Tensor) -> None:
        self.value = value


def values_of(given: Sequence[Any]) -> list[Tensor]:
    """Returns the inputs with its value in place of each `State`."""
    return [x.value if isinstance(x, State) else x for x in given]


def written_by(graph: Graph) -> list[int]:
    """Returns the places, among the inputs of a call, of the variables that it may write to."""
    if graph.written is None and graph.effects.writes:
        graph.written = _Body(graph, (), graph).written(graph.arguments)
    return graph.written or []


def as_pure(graph: Graph, inputs: Sequence[Any]) -> Pure:
    """Returns the graph as a function that takes values for the variables among such inputs.

    It gives the results, and then the last value of each variable that is `written_by` the graph.
    """
    variables = [isinstance(x, Variable | State) for x in inputs]
    return functools.partial(_run_pure, graph, variables, written_by(graph))


def _run_pure(
    graph: Graph, variables: Sequence[bool], written: Sequence[int], inputs: Sequence[Tensor]
) -> list[Tensor]:
    given = _boxed(inputs, variables)
    return [*_replay(graph, given), *[given[i].value for i in written]]


def _replay(graph: Graph, given: Sequence[Any]) -> Sequence[Tensor]:
    with device(None):
        if graph.meaning is not None:
            return graph.meaning(given)
        return _flat(_Body(graph, (), graph).run(_grouped(given, graph.arguments)))


def _call(graph: Graph, arguments: Sequence[Any]) -> list[Any]:
    given = _flat(arguments)
    if graph.recomputed:  # which stays a call, for a tape to see as one step
        staged = Staged(as_pure(graph, given), "remat", recomputed=True)
        results = _stored(staged(values_of(given)), given, written_by(graph))
    else:
        results = _replay(graph, given)
    return _grouped(results, [len(shapes or ()) for shapes in graph.results])


def _stored(outputs: Sequence[Tensor], given: Sequence[Any], written: Sequence[int]) -> Any:
    """Gives the written variables the last of the outputs, and returns the rest."""
    count = len(outputs) - len(written)
    for i, value in zip(written, outputs[count:], strict=True):
        given[i].value = value
    return outputs[:count]


def _flat(values: Sequence[Any]) -> list[Any]:
    """Puts the members of packed values, which are lists here, in a row."""
    return [member for x in values for member in (x if isinstance(x, list) else [x])]


def _grouped(values: Sequence[Any], counts: Sequence[int]) -> list[Any]:
    """Undoes `_flat`. A count is 0 for what is not packed."""
    rest = iter(values)
    return [list(itertools.islice(rest, count)) if count else next(rest) for count in counts]


def _places(marks: Sequence[bool], counts: Sequence[int]) -> list[int]:
    """Returns where `_flat` puts the marked values."""
    each = [mark for mark, count in zip(marks, counts, strict=True) for _ in range(count or 1)]
    return [i for i, mark in enumerate(each) if mark]


def _boxed(inputs: Sequence[Tensor], variables: Sequence[bool]) -> list[Any]:
    return [State(x) if boxed else x for x, boxed in zip(inputs, variables, strict=True)]


class _Body:
    """The function that `path` leads to in the graph `root`, and that was traced as `graph`.

    In the core a branch or a part of a loop takes more arguments than it was traced with.
    """

    def __init__(self, root: Graph, path: tuple[int, ...], graph: Graph) -> None:
        self._root, self._path, self._graph = root, path, graph
        self.shown = _bridge.trace_body(root.id, path)
        self._constants = [wrap(number) for number in self.shown.constants]

    def written(self, counts: Sequence[int]) -> list[int]:
        """Is `written_by`, for arguments with these numbers of members."""
        return _places(self.shown.written, counts)

    def run(self, arguments: Sequence[Any]) -> list[Any]:
        """Issues its ops, and returns its results."""
        leaves = {"_Arg": iter(arguments), "Const": iter(self._constants)}
        callees = iter(self._graph.callees)
        values: list[Any] = []
        for i, node in enumerate(self.shown.nodes):
            inputs = [values[number] for number in node.inputs]
            if node.op >= 0:
                target = HERE if node.beside else None if node.device < 0 else numbered(node.device)
                values += apply_to_states(BY_NUMBER[node.op], inputs, target)
            elif node.name in leaves:
                values.append(next(leaves[node.name]))
            elif node.name == "TwPackedMember":
                values.append(inputs[0][node.member])
            elif node.name == "TwPackMembers":
                values.append(inputs)
            elif node.name == "If":
                values += _Control(self._parts(i, next(callees)), inputs[1:]).choose(inputs[0])
            elif node.name == "While":
                values += _Control(self._parts(i, next(callees)), inputs).loop()
            else:
                values += _call(next(callees)[0], inputs)
        return [values[number] for number in self.shown.results]

    def _parts(self, node: int, graphs: Sequence[Graph]) -> list[_Body]:
        return [_Body(self._root, (*self._path, node, i), each) for i, each in enumerate(graphs)]


def apply_to_states(op: Op, inputs: Sequence[Any], target: Device | None) -> Sequence[Any]:
    """Is `apply_many` for inputs that may be lists of members, or a `State`."""
    if packed := next((x for x in inputs if isinstance(x, list)), None):
        shares = [
            apply_many(op, *[x[i] if isinstance(x, list) else x for x in inputs], device=at.device)
            for i, at in enumerate(packed)
        ]
        return [list(members) for members in zip(*shares, strict=True)]
    if inputs and isinstance(state := inputs[0], State):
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
                values += apply_to_states(step, [values[number] for number in operands], target)
        elif op.name not in _LEAVING_VALUES:
            raise UnimplementedError(
                f"{op.name} cannot be differentiated, since it updates variables in its own way"
            )
        return []
    if op.name == "TwWriteFile":
        return []
    copies = op.name == "Identity" and target is not None and target is not HERE
    return apply_many(COPY if copies else op, *inputs, device=target)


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


class _Part:
    """A callee of a branch or a loop, as a function of its operands' members and states.

    It takes them in the given `order`. It gives the `results` at these places, or all if that is
    `None`, and then the `written` variables' last values.
    """

    def __init__(self, body: _Body, operands: list[Any], order: Sequence[int]) -> None:
        self._body, self._order = body, order
        self._counts = [len(x) if isinstance(x, list) else 0 for x in operands]
        self._variables = [isinstance(x, State) for x in _flat(operands)]

    def run(
        self, results: Sequence[int] | None, written: Sequence[int], inputs: Sequence[Tensor]
    ) -> list[Tensor]:
        placed = dict(zip(self._order, inputs, strict=True))
        given = _boxed([placed[i] for i in range(len(placed))], self._variables)
        outputs = _flat(self._body.run(_grouped(given, self._counts)))
        chosen = outputs if results is None else [outputs[i] for i in results]
        return chosen + [given[i].value for i in written]


class _Control:
    """Issues a branch or a loop as a routine, and updates the variables that it writes."""

    def __init__(self, bodies: list[_Body], operands: list[Any]) -> None:
        self._bodies, self._operands, self._given = bodies, operands, _flat(operands)
        self._counts = [len(x) if isinstance(x, list) else 0 for x in operands]
        self._written = sorted({i for body in bodies for i in body.written(self._counts)})

    def choose(self, p: Tensor) -> Sequence[Tensor]:
        """Returns the outputs of a branch."""
        parts = [_Part(body, self._operands, range(len(self._given))) for body in self._bodies]
        choice = Choice(*[functools.partial(part.run, None, self._written) for part in parts])
        outputs = issue(choice, [p, *values_of(self._given)])
        return _stored(outputs, self._given, self._written)  # type: ignore[no-any-return]

    def loop(self) -> list[Any]:
        """Returns the outputs of a loop, one for each operand."""
        if self._bodies[0].written(self._counts):
            raise UnimplementedError("under grad, a while_loop's condition cannot write variables")
        # What the body only hands on stays out of the state, so that constants remain known.
        moving = _places([not kept for kept in self._bodies[1].shown.handed_on], self._counts)
        state = moving + self._written
        order = state + sorted(set(range(len(self._given))).difference(state))
        test, step = (_Part(body, self._operands, order).run for body in self._bodies)
        loop = Loop(
            functools.partial(test, None, ()),
            functools.partial(step, moving, self._written),
            len(state),
        )
        last = issue(loop, values_of([self._given[i] for i in order]))
        outputs = list(self._given)
        for i, value in zip(moving, _stored(last, self._given, self._written), strict=True):
            outputs[i] = value
        return _grouped(outputs, self._counts)
