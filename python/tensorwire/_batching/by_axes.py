"""Batches an op by how its axes relate, which its definition in the core says.

There are two ways. The batch may become a *new* axis, if the op then treats that as independent and
the other axes as before. Or it may be *folded* into an axis along which the op is independent
already, as the rows of a matrix product are. The op's own shape rule and labels check each.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .. import _bridge
from .._core.dispatch import apply_here, apply_many
from .._core.dtypes import kind
from .._core.op import BROADCAST_TO, Op, bind
from .._core.sizes import sizes_of, vector
from .._core.tensor import Tensor
from ..errors import Error
from .stacks import aligned, folded, moved, reshaped, unfolded
from .use import Operand, Operands, Shape, Spec, Use, operands, shifted

_WHOLE = -1
#: The inputs that name axes.
_AXES = frozenset(["axis", "dim", "dimension", "reduction_indices"])
#: A size that stands for the batch's in a check, since no other is likely to be the same.
_SOME = 101


class _NewAxis(NamedTuple):
    op: Op
    #: For each input that is given as a stack, the rank of its examples. The others have None.
    ranks: Sequence[int | None]
    #: The inputs that name axes, and are replaced.
    constants: dict[int, Spec]
    last: bool
    #: For each output, whether it is a stack, and not an empty one that was not asked for.
    stacks: Sequence[bool]

    def run(self, use: Use) -> Sequence[Tensor]:
        inputs = list(use.inputs)
        for i, rank in enumerate(self.ranks):
            if rank is not None:
                inputs[i] = moved(aligned(use.stack(i), rank), 0, rank if self.last else 0)
        for i, spec in self.constants.items():
            inputs[i] = spec.tensor()
        outputs = apply_many(self.op, *inputs, device=use.device)
        return [
            moved(x, x.ndim - 1 if self.last else 0, 0) if is_stack else _none(x, use.size)
            for x, is_stack in zip(outputs, self.stacks, strict=True)
        ]


def _none(empty: Tensor, size: int) -> Tensor:
    return reshaped(empty, (size, *empty.shape))


class _Fold(NamedTuple):
    #: For each operand the axis that takes the batch in, or None. It has `length` in an example.
    inputs: Sequence[int | None]
    outputs: Sequence[int]
    length: int | None
    #: The bytes that are repeated, and those that are only rearranged.
    repeats: int
    moves: int

    def run(self, use: Use) -> Sequence[Tensor]:
        inputs = list(use.inputs)
        for i, axis in enumerate(self.inputs):
            if axis is not None:
                x = use.stack(i)
                if use.specs[i].shape[axis] != self.length:
                    x = apply_here(
                        BROADCAST_TO, x, vector(_resized(sizes_of(x), axis + 1, self.length))
                    )
                inputs[i] = folded(x, axis)
        pairs = zip(use.run(*inputs), self.outputs, strict=True)
        return [unfolded(x, axis, use.size, self.length) for x, axis in pairs]


def _resized(shape: Shape, axis: int, size: int | None) -> Shape:
    return *shape[:axis], size, *shape[axis + 1 :]


def _is_inner(shape: Shape, axis: int) -> bool:
    """Whether elements change their order when the batch goes in front of this axis."""
    return any(size != 1 for size in shape[:axis])


def batch_by_axes(use: Use, *, frugal: bool) -> Sequence[Tensor] | None:
    """Returns the stacks of the op's outputs, or None if it has no room for a batch.

    To be `frugal` is to give None too where much that the examples share would be repeated.
    """
    plan = _plan(use.op, use.specs, use.marked, use.size, frugal)
    return None if plan is None else plan.run(use)


@functools.lru_cache(maxsize=4096)
def _plan(
    op: Op, specs: tuple[Spec, ...], marked: tuple[bool, ...], size: int, frugal: bool
) -> _NewAxis | _Fold | None:
    """Chooses the way that copies least."""
    example = operands(op, specs)
    if not example.outputs or any(out.shape is None for out in example.outputs):
        return None
    names = _bridge.op_input_names(op.id, len(specs))
    lists = {name for name, mark in zip(names, marked, strict=True) if mark}
    data = [
        name in lists or kind(spec.dtype) in "fc" or max(given.labels, default=_WHOLE) != _WHOLE
        for name, spec, given in zip(names, specs, example.inputs, strict=True)
    ]
    attempt = functools.partial(_new_axis, op, specs, names, data)
    if plan := attempt(marked):
        return plan
    fold = min(_folds(op, specs, marked, size), key=lambda f: f.repeats + f.moves, default=None)
    if fold is not None and not fold.repeats:
        return fold
    # To repeat what the examples share is worth it only while it is not most of the work.
    own = [*[x for x, mark in zip(example.inputs, marked, strict=True) if mark], *example.outputs]
    most = max(4 * size * sum(map(_bytes, own)), 1 << 20) if frugal else math.inf
    shared = [x for x, mark, ok in zip(example.inputs, marked, data, strict=True) if ok > mark]
    if size * sum(map(_bytes, shared)) <= most and (plan := attempt(data)):
        return plan
    if plan := attempt(marked, last=True) or attempt(_values(specs, marked), last=True):
        return plan
    return fold if fold is not None and fold.repeats <= most else None


def _values(specs: Sequence[Spec], marked: Sequence[bool]) -> list[bool]:
    """Marks the inputs that have the dtype of a marked one, such as the updates of a table."""
    dtypes = {spec.dtype for spec, mark in zip(specs, marked, strict=True) if mark}
    return [spec.dtype in dtypes for spec in specs]


def _bytes(x: Operand) -> int:
    return int(math.prod([size or 1 for size in x.shape])) * x.dtype.itemsize


def _tried(op: Op, specs: Sequence[Spec]) -> Operands | None:
    try:
        return operands(op, tuple(specs))
    except Error:
        return None


def _new_axis(
    op: Op,
    specs: Sequence[Spec],
    names: Sequence[str],
    data: Sequence[bool],
    stacks: Sequence[bool],
    *,
    last: bool = False,
) -> _NewAxis | None:
    example, constants = operands(op, tuple(specs)), {}
    if not last:
        named = [i for i, name in enumerate(names) if name in _AXES and not stacks[i]]
        constants = {i: shifted(specs[i]) for i in named if specs[i].values is not None}
        if (axis := _bridge.op_axis(op.id)) and axis[0] >= 0:
            op = bind(op.name, {**op.attrs, "axis": axis[0] + 1})
    highest = max(len(spec.shape) for spec, is_data in zip(specs, data, strict=True) if is_data)
    for least in dict.fromkeys([0] if last else [highest, 0]):
        ranks = [
            max(len(spec.shape), least) if is_stack else None
            for spec, is_stack in zip(specs, stacks, strict=True)
        ]
        given = [constants.get(i, spec) for i, spec in enumerate(specs)]
        for i, rank in enumerate(ranks):
            if rank is not None:
                shape = (1,) * (rank - len(specs[i].shape)) + specs[i].shape
                given[i] = Spec(specs[i].dtype, (*shape, _SOME) if last else (_SOME, *shape))
        if (batch := _tried(op, given)) is not None:
            pairs = zip(example.outputs, batch.outputs, strict=True)
            outputs = [old.shape != new.shape or 0 not in old.shape for old, new in pairs]
            if _is_batch_of(example, batch, [*stacks, *outputs], last):
                return _NewAxis(op, ranks, constants, last, outputs)
    return None


def _is_batch_of(example: Operands, batch: Operands, stacks: Sequence[bool], last: bool) -> bool:
    """Whether only the stacks have one more label, and the others relate as in the example."""
    for old, new, is_stack in zip(
        example.outputs, batch.outputs, stacks[len(example.inputs) :], strict=True
    ):
        if is_stack and new.shape != ((*old.shape, _SOME) if last else (_SOME, *old.shape)):
            return False
    own, pairs = set(), {(_WHOLE, _WHOLE)}
    every = zip([*example.inputs, *example.outputs], [*batch.inputs, *batch.outputs], strict=True)
    for i, (old, new) in enumerate(every):
        labels = list(new.labels)
        if stacks[i]:
            own.add(labels.pop(-1 if last else 0))
        if stacks[i] or i < len(example.inputs):
            pairs.update(zip(reversed(old.labels), reversed(labels), strict=False))
    olds, news = ({pair[side] for pair in pairs} for side in (0, 1))
    return len(own) == 1 and not own & news and len(olds) == len(news) == len(pairs)


def _folds(op: Op, specs: Sequence[Spec], marked: Sequence[bool], size: int) -> Iterator[_Fold]:
    example = operands(op, tuple(specs))
    every, count = [*example.inputs, *example.outputs], len(specs)
    first = example.outputs[0]
    for label, length in zip(first.labels, first.shape, strict=True):
        axes = [x.labels.index(label) if label in x.labels else None for x in every]
        needed = [*marked, *[True] * len(example.outputs)]
        if label == _WHOLE or not all(
            not need if axis is None else _can_hold(x, axis, length)
            for x, axis, need in zip(every, axes, needed, strict=True)
        ):
            continue
        # Of several unknown sizes, one might turn out to be 1 and broadcast.
        if length is None and count - axes[:count].count(None) > 1:
            continue
        # A shared input of size 1 along the label need not be repeated, if the op broadcasts it.
        lean = [
            axis if axis is not None and (need or x.shape[axis] != 1) else None
            for x, axis, need in zip(every, axes, needed, strict=True)
        ]
        for chosen in lean, axes:
            shapes = [
                x.shape if axis is None else _resized(x.shape, axis, length and _SOME * length)
                for x, axis in zip(every, chosen, strict=True)
            ]
            given = [
                spec if axis is None else Spec(spec.dtype, shape)
                for spec, axis, shape in zip(specs, chosen, shapes, strict=False)
            ]
            batch = _tried(op, given)
            if batch is not None and [out.shape for out in batch.outputs] == shapes[count:]:
                held = [(i, axis) for i, axis in enumerate(chosen) if axis is not None]
                repeats = sum(_bytes(every[i]) for i, _ in held if not needed[i])
                moves = sum(_bytes(every[i]) for i, at in held if _is_inner(every[i].shape, at))
                outputs = [axis for i, axis in held if i >= count]
                yield _Fold(chosen[:count], outputs, length, size * repeats, size * moves)
                break


def _can_hold(x: Operand, axis: int, length: int | None) -> bool:
    return x.shape[axis] in (1, length) and x.labels.count(x.labels[axis]) == 1
