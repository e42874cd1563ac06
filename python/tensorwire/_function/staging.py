"""Tracing for the transforms, whose functions take a list of plain values and give another."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from .._core.convert import cast, ints, scalar
from .._core.dispatch import apply, apply_here, apply_many, op
from .._core.dtypes import int64
from .._core.interpreters import Routine, issue
from .._core.op import BROADCAST_TO, COPY
from .._core.scope import current_scope, device
from .._core.sizes import positions
from .._core.tensor import Tensor
from .._values.shape_only import ShapeOnly
from .._values.variable import Variable
from .signature import Arguments
from .trace import Trace
from .traced import Traced

#: From values to values. It has no effects, and uses no other tensors than small constants.
Pure: TypeAlias = Callable[[Sequence[Any]], Sequence[Any]]

_KEPT_TRACES = 16


class Call(Routine):
    """A call of a traced function. Its inputs end with the captures, and may be variables."""

    def __init__(self, traced: Traced, leaves: Sequence[Any] = ()) -> None:
        self.traced, self._leaves = traced, leaves

    def run(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        """Starts the call, or records it."""
        return self.traced.launch(inputs, self._leaves, current_scope().synchronous)


def call_as_routine(
    traced: Traced, arguments: Arguments, per_call: Callable[[Callable[[], Tensor]], Tensor]
) -> Any:
    """Does `Interpreter.call` for a transform that has a rule for `Call`."""
    inputs = [*arguments.inputs, *traced.captured(arguments, per_call)]
    return traced.deliver(issue(Call(traced, arguments.leaves), inputs), arguments)


def _arguments(inputs: Sequence[Tensor]) -> Arguments:
    return Arguments(tuple(inputs), {}, current_scope().device_id)


def _trace(f: Pure, name: str, arguments: Arguments) -> Traced:
    # Copies cost nothing, and make each result an output of the graph.
    return Traced(lambda *inputs: [apply(COPY, x) for x in f(inputs)], name, arguments)


class Staged:
    """Runs a `Pure` function as a traced one. The options are those of its `Graph`."""

    def __init__(
        self, f: Pure, name: str, *, meaning: Pure | None = None, recomputed: bool = False
    ) -> None:
        self._f, self._name, self._options = f, name, (meaning, recomputed)
        self._traces: dict[object, Traced] = {}

    def __call__(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        """Makes a call."""
        with device(None):
            arguments = _arguments(inputs)
            if (traced := self._traces.get(arguments.key)) is None:
                traced = _trace(self._f, self._name, arguments)
                traced.graph.meaning, traced.graph.recomputed = self._options
                if len(self._traces) >= _KEPT_TRACES:
                    self._traces.clear()
                self._traces[arguments.key] = traced
            return issue(Call(traced, arguments.leaves), inputs)


class Closure:
    """A user's function, traced for inputs like these. What it captures follows them as inputs."""

    def __init__(self, f: Pure, name: str, inputs: Sequence[Tensor]) -> None:
        self._arguments = _arguments(inputs)
        self.traced = _trace(f, name, self._arguments)

    def captured(self, per_call: Callable[[Callable[[], Tensor]], Tensor]) -> list[Tensor]:
        """Returns the further inputs of one call, with `per_call`'s result for each seed."""
        return self.traced.captured(self._arguments, per_call)


def probe(f: Pure, inputs: Sequence[Tensor]) -> list[ShapeOnly]:
    """Describes what a function gives for inputs like these, and runs nothing."""
    trace = Trace("probe")
    try:
        with device(None), trace.active():
            return [ShapeOnly.of(x) for x in f([_stand_in(trace, x) for x in inputs])]
    finally:
        trace.close()


def _stand_in(trace: Trace, x: Tensor) -> Tensor:
    if isinstance(x, Variable):
        return x
    known = known_integers(x)
    return trace.argument(x.dtype, x.shape, x.device._id) if known is None else known


def known_integers(x: Tensor) -> Tensor | None:
    """Returns a plain tensor for `x` if that is a few integers, such as axes, which are at hand."""
    known: Any = x if type(x) is Tensor else getattr(x, "_known", None)
    if known is None or known.dtype.kind != "i" or known.device._id:
        return None
    trace, shape = current_scope().trace, known._known_shape
    if shape is None or len(shape) > 2 or known.size > 128:
        return None
    # To read one that the function captures would tie the trace to its present elements.
    return known if trace is None or not trace.feeds.is_fed(known) else None


def spread_seed(seed: Tensor, count: int) -> Tensor:
    """Returns as rows so many seeds, unrelated to those that any other seed spreads to."""
    with device(None):
        digest = cast(apply_many(op("StatelessRandomGetKeyCounter"), seed)[0], int64)
        column = apply_here(BROADCAST_TO, digest, ints((count,)))
        return apply(op("Pack", axis=1), column, positions(count, None))


def zeros(like: Tensor, *leading: int) -> Tensor:
    """Returns zeros like a value, with more axes in front. Placement has a say about local ones."""
    where = like.device if like.device._id else None
    return apply(op("Fill"), ints((*leading, *like.shape)), scalar(0, like.dtype), device=where)
