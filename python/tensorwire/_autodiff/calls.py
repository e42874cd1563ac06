"""What a call of a traced function means to a tape. `cond` and `while_loop` are such calls too."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from .._core.dispatch import apply, per_call
from .._core.interpreters import apply_opaque
from .._core.op import COPY
from .._core.scope import current_scope
from .._core.tensor import Tensor
from .._function.function import Function
from .._function.signature import Arguments
from .._function.traced import Traced
from .._values.variable import Variable, read_variables
from .registry import Gradients, Rule, Use, refusal
from .replay import pull_back, replay
from .tape import Tape


def call(tape: Tape, traced: Traced, arguments: Arguments) -> Any:
    """Makes a call, records it on the tape and on those around it, and returns its results."""
    captures = traced.captured(arguments, per_call)
    inputs, effects = [*arguments.inputs, *captures], traced.graph.effects
    synchronous = current_scope().synchronous
    if not any(map(tape.follows, inputs)):
        return traced.deliver(traced.launch(inputs, arguments.leaves, synchronous), arguments)

    variables = tuple(isinstance(x, Variable) for x in inputs)
    values = read_variables(inputs)
    outputs: Sequence[Tensor]
    if effects.draws:
        rule = refusal(traced.name, "it draws from a stateful raw_op; use tw.random")
    elif current_scope().trace is not None and not effects.writes:
        # In a trace the ops can take the call's place, so that nothing is computed twice.
        outputs = [apply(COPY, x) for x in replay(traced.graph, variables, values)]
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
        forward = functools.partial(replay, traced.graph, variables)
        backward = functools.partial(pull_back, forward)
        traced.backward = Function(backward, None, False, f"gradient of {traced.name}")
    return traced.backward(use.inputs, use.wanted, gradients)  # type: ignore[no-any-return]
