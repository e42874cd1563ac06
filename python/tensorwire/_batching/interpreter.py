"""The interpreter of `vmap`, which turns each op on an example into ops on the batch."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

from .. import _bridge
from .._core.convert import ints, scalar
from .._core.device import Device
from .._core.dispatch import HERE, apply, apply_here, apply_in_place, apply_many, op, per_call
from .._core.dtypes import as_dtype, int64
from .._core.interpreters import Interpreter, Routine, issue
from .._core.op import COPY, Op
from .._core.parts import overwrite
from .._core.scope import device as on_device
from .._core.sizes import shape_vector
from .._core.tensor import Tensor
from .._function.custom import Custom
from .._function.signature import Arguments
from .._function.staging import Pure, call_as_routine, spread_seed
from .._function.traced import Traced
from .._values.batched import Batch, Batched
from ..errors import DTypeError, FailedPreconditionError, UnimplementedError
from . import draws, groups  # noqa: F401 - for their rules
from .by_axes import batch_by_axes
from .rewrites import rewritten
from .rules import RULES, WRITES
from .stacks import described, repeated
from .use import Use

#: Ops that give their first input, whatever its shape and their other inputs.
_PASSING = frozenset(["Copy", "Identity", "StopGradient", "TwAfter"])

#: Outputs, and for each whether it is a stack.
Marked = tuple[Sequence[Tensor], Sequence[bool]]


@functools.singledispatch
def batch_routine(
    routine: Routine, batch: Batch, inputs: Sequence[Tensor], marked: Sequence[bool]
) -> Marked:
    """Issues a routine for the batch. `routines` has the rule for each class."""
    raise NotImplementedError


def unwrapped(batch: Batch, x: Any) -> tuple[Any, bool]:
    """Returns what the enclosing interpreter has for a value, and whether that is a stack."""
    return (x._inner, x._stacked) if type(x) is Batched and x._batch is batch else (x, False)


def stacked(batch: Batch, x: Tensor) -> Tensor:
    """Returns the stack of each example's value, even if all are the same."""
    inner, is_stacked = unwrapped(batch, x)
    return inner if is_stacked else repeated(inner, batch.size)


class Batching(Interpreter):
    """Runs a function on all examples of a batch. Several may serve one batch, in turn."""

    def __init__(self, batch: Batch) -> None:
        super().__init__()
        self._batch = batch

    def _unwrap(self, values: Sequence[Tensor]) -> tuple[list[Tensor], list[bool]]:
        pairs = [unwrapped(self._batch, x) for x in values]
        return [x for x, _ in pairs], [mark for _, mark in pairs]

    def apply(self, op: Op, inputs: Sequence[Tensor], device: Device | None) -> tuple[Tensor, ...]:
        """Issues an op for the batch."""
        for x in inputs:
            if not isinstance(x, Tensor):
                raise DTypeError(f"{op.name} takes tensors, not {type(x).__name__}")
            if x._is_variable or x._packed:
                return x._apply(op, inputs, device)
        batch, (inner, marked) = self._batch, self._unwrap(inputs)
        with self.passing_on():
            if op.name in _PASSING or not any(marked):
                outputs, stack = apply_many(op, *inner, device=device), any(marked[:1])
            elif op.name in ("Shape", "Size", "Rank"):
                outputs, stack = (_describe(op, inner[0]),), False
            else:
                outputs, stack = _batch_op(op, inner, marked, batch.size, device), True
        # Any array that is made here may be written to, and so come to differ among the examples.
        wraps = stack or op is COPY or op.name == "Fill" or Batched in map(type, inputs)
        return tuple(
            [
                Batched(batch, x, stack) if x.dtype != object and (wraps or _is_array(x)) else x
                for x in outputs
            ]
        )

    def overwrite(self, x: Tensor, value: Tensor) -> None:
        """Makes the object `x` hold `value`."""
        if x._is_variable or x._packed or x._source is not None:
            return x._rebind(value)  # which comes back here as a write, or member by member
        value = value._single(x.device)
        value = apply(COPY, value, device=None if value.device == x.device else x.device)
        inner, is_stacked = unwrapped(self._batch, value)
        own = isinstance(x, Batched) and x._batch is self._batch
        if isinstance(x, Batched) and own and not x._frozen:
            x._inner, x._stacked = inner, is_stacked
            return _bridge.written(x)
        if own or is_stacked:
            raise FailedPreconditionError(
                "under vmap, a function cannot write to a mapped argument, nor store what differs "
                "among the examples in a tensor from outside; write to tw.asarray(x, copy=True)"
            )
        with self.passing_on():
            return overwrite(x, inner)

    def update(self, op: Op, x: Tensor, others: Sequence[Tensor]) -> None:
        """Writes to a part of a stack at the cost of that part."""
        own = isinstance(x, Batched) and x._batch is self._batch and not x._frozen
        plain = not any(other._is_variable or other._packed for other in others)
        if own and plain and op.name in WRITES and self.trace is None:
            inner, marked = self._unwrap([x, *[other._value() for other in others]])
            _bridge.written(x)
            with self.passing_on():
                if not any(marked):
                    return apply_in_place(op, *inner)
                use = Use(op, inner, marked, self._batch.size, HERE)
                use.in_place = True
                if marked[0] and RULES[op.name](use):
                    return None
        return super().update(op, x, others)

    def per_call(self, make: Callable[[], Tensor]) -> Tensor:
        """Gives each example a random seed of its own."""
        with self.passing_on():
            return Batched(self._batch, spread_seed(per_call(make), self._batch.size), True)

    def call(self, traced: Traced, arguments: Arguments) -> Any:
        """Makes a call as a routine."""
        return call_as_routine(traced, arguments, per_call)

    def issue(self, routine: Routine, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        """Issues a routine for the batch."""
        inner, marked = self._unwrap(inputs)
        with self.passing_on():
            if any(marked) or (isinstance(routine, Custom) and not routine.closed):
                outputs, stacks = batch_routine(routine, self._batch, inner, marked)
            else:
                outputs = issue(routine, inner)
                stacks = [False] * len(outputs)
        return [Batched(self._batch, *pair) for pair in zip(outputs, stacks, strict=True)]

    def differentiates(self, x: Tensor) -> bool:
        """Whether a tape around this follows what a value is made of."""
        return super().differentiates(unwrapped(self._batch, x._root)[0])


def _is_array(x: Tensor) -> bool:
    return getattr(x, "_sizes", True) is None or x.ndim > 0


def _describe(describing: Op, stack: Tensor) -> Tensor:
    """Returns the shape, size or rank of an example."""
    dtype = describing.attrs.get("out_type", "int32")
    result = apply_here(op("Slice"), shape_vector(stack), ints((1,)), ints((-1,)))
    if describing.name == "Size":
        result = apply_here(op("Prod"), result, ints((0,)))
    elif describing.name == "Rank":
        result = scalar(stack.ndim - 1, int64)
    return apply_here(op("Cast", DstT=as_dtype(dtype)), result)


def _batch_op(
    own: Op, inputs: Sequence[Tensor], marked: Sequence[bool], size: int, device: Device | None
) -> tuple[Tensor, ...]:
    if own.name == "Assert":
        holds = apply_here(op("All"), inputs[0], ints(range(inputs[0].ndim)))
        return apply_many(own, holds, *inputs[1:], device=device)
    if own.stateful:
        does = "store in a variable" if inputs[0].dtype == object else f"give {own.name}"
        raise UnimplementedError(
            f"vmap cannot {does} a value that differs among the examples; return it, and do that "
            "with the batch"
        )
    use = Use(own, inputs, marked, size, device)
    stacks = RULES[own.name](use) if own.name in RULES else None
    stacks = stacks or batch_by_axes(use, frugal=True) or _batch_otherwise(use)
    shapes = [out.shape for out in use.operands.outputs]
    return tuple(
        [
            x if shape is None else described(x, (size, *shape))
            for x, shape in zip(stacks, shapes, strict=True)
        ]
    )


def _batch_otherwise(use: Use) -> Sequence[Tensor]:
    """Batches the ops that this one stands for, or else repeats what the examples share."""
    shapes = [out.shape for out in use.operands.outputs]
    varies = any(shape is None or None in shape for shape in shapes)
    vague = any(
        None in spec.shape or (not mark and spec.values is None and spec.dtype.kind == "i")
        for spec, mark in zip(use.specs, use.marked, strict=True)
    )
    if vague or not varies:
        if (steps := rewritten(use)) is not None:
            where = use.inputs[0].device if use.device is HERE else use.device
            with contextlib.nullcontext() if where is None else on_device(where):
                return Mapped(steps, Batch(use.size), use.marked, True)(use.inputs)
        if stacks := batch_by_axes(use, frugal=False):
            return stacks
    if varies:
        raise UnimplementedError(
            f"vmap cannot batch {use.op.name} here, since the shape of its result may differ "
            "among the examples; use tw.where in place of a mask, and x[i + tw.arange(n)] in "
            "place of x[i : i + n]"
        )
    names = _bridge.op_input_names(use.op.id, len(use.inputs))
    mapped = dict.fromkeys(name for name, mark in zip(names, use.marked, strict=True) if mark)
    raise UnimplementedError(
        f"vmap cannot batch {use.op.name} where the examples differ in its {', '.join(mapped)}; "
        "use tw.scan to take them in turn"
    )


class Mapped:
    """A function of one example as one of a batch, whose `marked` inputs are stacks.

    Its outputs are stacks where the examples differ, and where they are `forced` to be.
    """

    #: Which outputs of the last call were stacks.
    stacks: list[bool]

    def __init__(
        self, f: Pure, batch: Batch, marked: Sequence[bool], forced: Sequence[bool] | bool = ()
    ) -> None:
        self._f, self._batch, self._marked, self._forced = f, batch, marked, forced

    def __call__(self, inputs: Sequence[Any]) -> list[Any]:
        """Calls the function. None may stand for an input or an output."""
        batch = self._batch
        examples = [
            Batched(batch, x, True) if mark and x is not None else x
            for x, mark in zip(inputs, self._marked, strict=True)
        ]
        with Batching(batch).active():
            outputs = self._f(examples)
        forced = [self._forced] * len(outputs) if isinstance(self._forced, bool) else self._forced
        stacks = [unwrapped(batch, x)[1] or any(forced[i : i + 1]) for i, x in enumerate(outputs)]
        self.stacks = stacks
        return [
            stacked(batch, x) if mark and x is not None else unwrapped(batch, x)[0]
            for x, mark in zip(outputs, stacks, strict=True)
        ]
