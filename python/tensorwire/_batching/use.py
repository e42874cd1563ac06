"""What a batching rule is given: one use of an op, as a single example would make it."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import _bridge
from .._core.convert import as_tensor, ints, scalar
from .._core.device import Device
from .._core.dispatch import HERE, apply, apply_in_place, apply_many, op
from .._core.dtypes import BY_CODE, CODES, DType, int64
from .._core.handoff import copy_out
from .._core.op import Op, bind
from .._core.scope import current_scope
from .._core.tensor import Tensor
from .._function.staging import known_integers
from .stacks import repeated

Shape = tuple[Any, ...]


class Spec(NamedTuple):
    """What is known of an input."""

    dtype: DType
    shape: Shape
    #: Its elements in a row, if it is a few integers that all examples share.
    values: tuple[int, ...] | None = None

    def tensor(self) -> Tensor:
        """Returns the constant that has its `values`."""
        assert self.values is not None
        if len(self.shape) > 1:
            return as_tensor(np.array(self.values, self.dtype).reshape(self.shape))
        return ints(self.values, self.dtype) if self.shape else scalar(self.values[0], self.dtype)


class Operand(NamedTuple):
    """An input or an output, with the label that the op's `Axes` give each of its axes."""

    dtype: DType
    #: None if even the rank is unknown.
    shape: Any
    labels: Sequence[int]


class Operands(NamedTuple):
    """Those of one use of an op."""

    inputs: Sequence[Operand]
    outputs: Sequence[Operand]


@functools.lru_cache(maxsize=4096)
def operands(op: Op, specs: tuple[Spec, ...]) -> Operands:
    """Describes a use, or raises what issuing it would."""
    constants = [None if spec.values is None else spec.tensor() for spec in specs]
    described = _bridge.op_operands(
        op.id,
        [CODES[spec.dtype] for spec in specs],
        [spec.shape for spec in specs],
        [0 if x is None else x._h for x in constants],
        _bridge.site(),
    )
    every = [Operand(BY_CODE[x.dtype], x.shape, x.labels) for x in described]
    return Operands(every[: len(specs)], every[len(specs) :])


def _spec(x: Tensor, stacked: bool) -> Spec:
    if stacked:
        return Spec(x.dtype, x.shape[1:])
    if (known := known_integers(x)) is None:
        return Spec(x.dtype, x.shape)
    if (trace := current_scope().trace) is not None:
        trace.feeds.pin(known)
    values = copy_out(known._h, known.dtype, known.shape, _bridge.site())
    return Spec(x.dtype, known.shape, tuple(values.ravel().tolist()))


class Use:
    """An op and its inputs, of which those that are `marked` are stacks of `size` examples."""

    #: Whether the output replaces the first input.
    in_place = False

    def __init__(
        self, op: Op, inputs: Sequence[Tensor], marked: Sequence[bool], size: int, device: Any
    ) -> None:
        self.op, self.inputs, self.marked, self.size = op, inputs, tuple(marked), size
        self.device: Device | None = device
        #: These two describe one example.
        self.specs = tuple(map(_spec, inputs, marked))
        self.operands = operands(op, self.specs)

    @property
    def shape(self) -> Any:
        """That of one example's first output."""
        return self.operands.outputs[0].shape

    def only(self, *places: int) -> bool:
        """Whether the examples share all inputs but those at these places."""
        return not any(mark and i not in places for i, mark in enumerate(self.marked))

    def attr(self, name: str, default: Any = 0) -> Any:
        """Returns one of the op's attributes."""
        return self.op.attrs.get(name, default)

    def run(self, *inputs: Tensor, **changed: Any) -> tuple[Tensor, ...]:
        """Issues the op on other inputs, and perhaps with other attributes."""
        own = bind(self.op.name, {**self.op.attrs, **changed}) if changed else self.op
        return self.issue(own, *inputs)

    def issue(self, own: Op, *inputs: Tensor) -> tuple[Tensor, ...]:
        """Issues the op that gives the outputs."""
        if not self.in_place:
            return apply_many(own, *inputs, device=self.device)
        apply_in_place(own, *inputs)
        return inputs[:1]

    @property
    def home(self) -> Device | None:
        """Where a stack is, unless all are in this process."""
        pairs = zip(self.inputs, self.marked, strict=True)
        return next((x.device for x, mark in pairs if mark and x.device._id), None)

    def stack(self, i: int) -> Tensor:
        """Returns an input as a stack. A local, shared one is repeated where it is used."""
        x = self.inputs[i]
        if self.marked[i]:
            return x
        stays = x.device._id or (i == 0 and self.device is HERE)
        return repeated(x, self.size, HERE if stays else self.home)

    def preceded(self, i: int, first: int) -> Tensor:
        """Returns an input that has an entry for each axis, with one for the batch's in front."""
        spec = self.specs[i]
        if spec.values is not None:
            return ints((first, *spec.values), spec.dtype)
        return apply(op("ConcatV2"), ints((first,), spec.dtype), self.inputs[i], scalar(0, int64))

    def shifted(self, i: int) -> Tensor:
        """Returns an input that names axes of an example as one that names those of a stack."""
        x, spec = self.inputs[i], self.specs[i]
        return x + (x >= 0) if spec.values is None else shifted(spec).tensor()


def shifted(spec: Spec) -> Spec:
    """Is `Use.shifted` for known values."""
    assert spec.values is not None
    return spec._replace(values=tuple([axis + (axis >= 0) for axis in spec.values]))
