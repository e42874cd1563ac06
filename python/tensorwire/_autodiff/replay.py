"""Does what a trace did again, without its effects, and so differentiates calls and branches.

The gradient of a call or a branch computes the values that it needs afresh from the inputs. That
leaves the forward graph as it was, and a branch that was not taken owes no values to anyone.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from .._core.device import Device
from .._core.dispatch import HERE, apply, apply_here, apply_many, op
from .._core.interpreters import apply_opaque
from .._core.op import COPY, Op
from .._core.parts import cast_here
from .._core.scope import device
from .._core.tensor import Tensor
from .._function.control import cond, while_loop
from .._function.script import ANYWHERE, BESIDE_INPUT, Entry, Script
from ..errors import UnimplementedError
from .registry import Gradients, Rule, Use, refusal
from .rules.common import filled
from .tape import Tape

_UPDATES = {"AssignAddVariableOp": op("AddV2"), "AssignSubVariableOp": op("Sub")}

#: From values to values, with no effects.
Pure = Callable[[Sequence[Tensor]], Sequence[Tensor]]


class _State:
    """Stands for a variable."""

    def __init__(self, value: Tensor) -> None:
        self.value = value


def replay(script: Script, variables: Sequence[bool], inputs: Sequence[Tensor]) -> list[Tensor]:
    """Returns the results, and then each variable's last value if the script has effects.

    `variables` marks the inputs that are a variable's first value.
    """
    given = _boxed(inputs, variables)
    with device(None):
        results = _run(script, dict(zip(script.arguments, given, strict=True)))
    return results + _states(given, script.has_effects)


def pull_back(
    f: Pure, inputs: Sequence[Tensor], wanted: Sequence[bool], gradients: Gradients
) -> list[Tensor | None]:
    """Returns the gradients of the wanted inputs of `f`, given those of its results."""
    tape = Tape()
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


def can_repeat(script: Script) -> bool:
    """Whether a replay gives what the first run gave."""
    return all(
        all(map(can_repeat, entry.callees)) if isinstance(entry.what, str) else not entry.what.draws
        for entry in script.entries
    )


def _boxed(inputs: Sequence[Tensor], variables: Sequence[bool]) -> list[Any]:
    return [_State(x) if boxed else x for x, boxed in zip(inputs, variables, strict=True)]


def _states(values: Sequence[Any], written: bool) -> list[Tensor]:
    return [x.value for x in values if written and isinstance(x, _State)]


def _run(script: Script, values: dict[int, Any]) -> list[Tensor]:
    values = values | script.constants
    for entry in script.entries:
        inputs = [values[place] for place in entry.inputs]
        if isinstance(entry.what, Op):
            outputs = _apply(entry.what, inputs, entry.device)
        elif entry.what == "call":
            (callee,) = entry.callees
            outputs = _run(callee, dict(zip(callee.arguments, inputs, strict=True)))
        else:
            outputs = _Control(entry, values).run(inputs)
        values.update(zip(entry.outputs, outputs, strict=True))
    return [values[place] for place in script.results]


def _apply(op: Op, inputs: Sequence[Any], where: int) -> Sequence[Tensor]:
    if inputs and isinstance(state := inputs[0], _State):
        if op.name == "ReadVariableOp":
            return [state.value]
        if op.name == "AssignVariableOp":
            state.value = apply(COPY, inputs[1], device=state.value.device)
        elif op.name in _UPDATES:
            state.value = apply_here(_UPDATES[op.name], state.value, inputs[1])
        elif op.name == "TwUpdateVariable":
            state.value = _updated(op, state.value, inputs[1:])
        return []
    if op.name == "TwWriteFile":
        return []
    target = HERE if where == BESIDE_INPUT else None if where == ANYWHERE else Device(where)
    return apply_many(op, *inputs, device=target)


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
    """A branch or a loop. What it takes from around it, variables too, become its inputs."""

    def __init__(self, entry: Entry, values: dict[int, Any]) -> None:
        self._entry = entry
        self._places = sorted(set().union(*[callee.free() for callee in entry.callees]))
        self._taken = [values[place] for place in self._places]
        self._variables = [isinstance(x, _State) for x in self._taken]
        self._writes = any(callee.has_effects for callee in entry.callees)

    def run(self, given: list[Tensor]) -> Sequence[Tensor]:
        """Returns the entry's outputs, and updates the variables."""
        taken = [x.value if isinstance(x, _State) else x for x in self._taken]
        if self._entry.what == "cond":
            forward, rule = self._choose, Rule(self._pull_choice)
        else:
            forward, rule = self._loop, refusal("while_loop", _NO_LOOPS)
        outputs = apply_opaque(rule, [*given, *taken], lambda: forward(given, taken))
        states = [x for x in self._taken if self._writes and isinstance(x, _State)]
        for state, value in zip(states, outputs[len(outputs) - len(states) :], strict=True):
            state.value = value
        return outputs[: len(self._entry.outputs)]

    def _part(
        self, which: int, arguments: Sequence[Tensor], taken: Sequence[Tensor]
    ) -> list[Tensor]:
        script, boxed = self._entry.callees[which], _boxed(taken, self._variables)
        places = [*script.arguments, *self._places]
        results = _run(script, dict(zip(places, [*arguments, *boxed], strict=True)))
        return results + _states(boxed, self._writes)

    def _choose(self, given: list[Tensor], taken: list[Tensor]) -> Any:
        return cond(given[0], lambda: self._part(0, (), taken), lambda: self._part(1, (), taken))

    def _pull_choice(self, use: Use, *gradients: Tensor | None) -> Gradients:
        (p, *taken), wanted = use.inputs, use.wanted[1:]

        def through(which: int) -> list[Tensor | None]:
            pulled = pull_back(functools.partial(self._part, which, ()), taken, wanted, gradients)
            return [
                _or_zeros(g, x) if is_wanted else None
                for g, x, is_wanted in zip(pulled, taken, wanted, strict=True)
            ]

        return None, *cond(p, lambda: through(0), lambda: through(1))

    def _loop(self, given: list[Tensor], taken: list[Tensor]) -> Any:
        if self._entry.callees[0].has_effects:
            raise UnimplementedError("under grad, a while_loop's condition cannot write variables")
        count = len(given)
        carried = [i for i, is_state in enumerate(self._variables) if is_state and self._writes]

        def part(which: int, state: list[Tensor]) -> list[Tensor]:
            now = dict(enumerate(taken)) | dict(zip(carried, state[count:], strict=True))
            return self._part(which, state[:count], list(now.values()))

        first = [*given, *[taken[i] for i in carried]]
        return while_loop(lambda state: part(0, state)[0], functools.partial(part, 1), first)


def _or_zeros(g: Tensor | None, x: Tensor) -> Tensor:
    with device(x.device):
        return filled([g], [x])[0]


_NO_LOOPS = "it keeps no values of past iterations (a Python loop can be differentiated)"
