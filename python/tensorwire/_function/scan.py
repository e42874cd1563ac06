"""A loop over the rows of arrays, which has a gradient."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Sequence
from typing import Any

from .._core import tree
from .._core.convert import cast, ints, scalar
from .._core.dispatch import apply, apply_here, op, per_call
from .._core.dtypes import WEAK, int64, result_dtype
from .._core.interpreters import Routine, issue
from .._core.mesh import Mesh
from .._core.op import ADD, BROADCAST_TO, COPY, RESHAPE, SCATTER
from .._core.sizes import integer, known_size
from .._core.tensor import Tensor
from .._values.shape_only import ShapeOnly
from .._values.variable import read_variables
from ..errors import DTypeError, InvalidArgumentError
from .control import while_loop
from .function import name_of
from .nests import Nest, Slot, of_leaves, path_of, take_apart
from .replay import as_pure, values_of, written_by
from .staging import Call, Closure, Pure, Staged, probe, spread_seed, zeros

_ROW = op("GatherV2")


class Role(enum.Enum):
    """What the steps of a scan get of one input."""

    #: The value that the step before gave.
    CARRIED = enum.auto()
    ROWS = enum.auto()
    FIXED = enum.auto()


class Scan(Routine):
    """`step` takes a value for each role. It gives the carried ones, and then rows to stack."""

    def __init__(self, step: Pure, roles: Sequence[Role], length: int, reverse: bool) -> None:
        self.step, self.roles, self.length, self.reverse = step, roles, length, reverse
        self.carried = [i for i, role in enumerate(roles) if role is Role.CARRIED]

    def run(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        """Returns the last carried values, and then the stacks."""
        return Staged(self.loop, "scan", meaning=functools.partial(issue, self))(inputs)

    def first_step(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        """Returns what stands for the inputs of a step in `probe`."""
        return [
            x if role is Role.FIXED else ShapeOnly(x.dtype, x.shape[role is Role.ROWS :], x.device)
            for x, role in zip(inputs, self.roles, strict=True)
        ]

    def loop(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        """Records the loop. Each stack is one buffer, whose rows are written in place."""
        count, stride = len(self.carried), -1 if self.reverse else 1
        first, end = (self.length - 1, -1) if self.reverse else (0, self.length)

        def step(i: Tensor, carry: Sequence[Tensor]) -> Sequence[Tensor]:
            carried = iter(carry)
            given = [
                next(carried) if role is Role.CARRIED else x if role is Role.FIXED else _row(x, i)
                for x, role in zip(inputs, self.roles, strict=True)
            ]
            return self.step(given)

        def advance(state: list[Tensor]) -> list[Tensor]:
            i, *values = state
            results, place = step(i, values[:count]), apply_here(RESHAPE, i, ints((1,)))
            pairs = zip(values[count:], results[count:], strict=True)
            stacks = [apply(SCATTER, stack, place, row) for stack, row in pairs]
            return [apply(ADD, i, scalar(stride, int64)), *results[:count], *stacks]

        start = [inputs[i] for i in self.carried]
        if self.length and any(isinstance(x.device, Mesh) for x in inputs):
            # Only a row can say how its stack should be split, so one step comes before the loop.
            results, first = step(scalar(first, int64), start), first + stride
            stacks = [_stack_of(row, self.length) for row in results[count:]]
            start = [*results[:count], *stacks]
        else:
            rows = probe(self.step, self.first_step(inputs))[count:]
            start += [zeros(row, self.length) for row in rows]
        if first == end:
            return start
        last = while_loop(lambda state: state[0] != end, advance, [scalar(first, int64), *start])
        return last[1:]  # type: ignore[no-any-return]


def _stack_of(row: Tensor, length: int) -> Tensor:
    """On a mesh tiling keeps the row's split, where broadcasting would split the new axis."""
    one = apply_here(op("ExpandDims"), row, scalar(0, int64))
    return apply_here(op("Tile"), one, ints((length, *[1] * row.ndim)))


def _row(x: Tensor, i: Tensor) -> Tensor:
    return apply_here(_ROW, x, i, scalar(0, int64))


def scan(
    f: Callable[[Any, Any], Any],
    init: Any,
    xs: Any = None,
    length: int | None = None,
    *,
    reverse: bool = False,
) -> tuple[Any, Any]:
    """Runs `carry, y = f(carry, x)` for each row `x` of `xs`, and gives the last carry and the ys.

    The carry starts as `init`, and keeps its dtypes and shapes; a Python number in it takes those
    that `f` gives it. The ys are stacked, each in the place of its `x`, also with `reverse`. All
    may be nested. `length` is needed if `xs` holds no array. `f` is traced, and the loop runs on
    the workers. Its gradient keeps each step's carry, and computes the rest of the step again.
    """
    if not callable(f):
        raise DTypeError(f"scan takes a function, not a {type(f).__name__}")
    rows, row_nest = take_apart(xs)
    length = _length(rows, row_nest, length)
    step = _Step(f, init, row_nest)
    closure = step.settle([ShapeOnly(x.dtype, x.shape[1:], x.device) for x in rows])
    captured = closure.captured(lambda make: spread_seed(per_call(make), length))
    roles = [Role.CARRIED] * len(step.start) + [Role.ROWS] * len(rows)
    roles += [Role.FIXED if isinstance(x, Tensor) else Role.ROWS for x in closure.traced.captures]
    inputs, graph = [*step.start, *rows, *captured], closure.traced.graph
    if (written := written_by(graph)) or graph.effects.draws:  # which no replay can stand in for
        real = Scan(Call(closure.traced).run, roles, length, bool(reverse))
        meaning = functools.partial(_carry_variables, real, as_pure(graph, inputs), written)
        outputs = Staged(real.loop, "scan", meaning=meaning)(inputs)
    else:
        pure = Scan(as_pure(graph, inputs), roles, length, bool(reverse))
        outputs = issue(pure, read_variables(inputs))
    count = len(step.start)
    return step.nest.build(outputs[:count]), step.stacks.build(outputs[count:])


def _carry_variables(
    real: Scan, step: Pure, written: Sequence[int], given: Sequence[Any]
) -> list[Tensor]:
    """Issues a scan that writes variables as one that carries their values."""
    count, more = len(real.carried), len(written)

    def reordered(inputs: Sequence[Tensor]) -> list[Tensor]:
        outputs = step(inputs)
        end = len(outputs) - more
        return [*outputs[:count], *outputs[end:], *outputs[count:end]]

    roles = [Role.CARRIED if i in written else role for i, role in enumerate(real.roles)]
    outputs = issue(Scan(reordered, roles, real.length, real.reverse), values_of(given))
    for i, value in zip(written, outputs[count:], strict=False):
        given[i].value = value
    return [*outputs[:count], *outputs[count + more :]]


def _length(rows: Sequence[Tensor], nest: Nest, length: int | None) -> int:
    for i, leaf in enumerate(nest.leaves):
        if leaf is not None and not isinstance(leaf, Slot):
            where = path_of(nest.structure, i)
            raise DTypeError(f"scan runs over arrays, but xs{where} is a {type(leaf).__name__}")
    lengths = {} if length is None else {integer(length, "length"): "length"}
    for x, leaf in zip(rows, nest.owners(), strict=True):
        if not x.ndim:
            raise InvalidArgumentError(
                f"scan runs over the first axis, but xs{path_of(nest.structure, leaf)} has none"
            )
        if known_size(x, 0) not in lengths:
            lengths[known_size(x, 0)] = f"xs{path_of(nest.structure, leaf)}"
    if not lengths:
        raise InvalidArgumentError("scan needs an array in xs, or a length")
    if len(lengths) > 1:
        listed = " and ".join(f"{size} for {name}" for size, name in lengths.items())
        raise InvalidArgumentError(f"scan needs one length, but has {listed}")
    if (size := next(iter(lengths))) < 0:
        raise InvalidArgumentError(f"length cannot be negative, but is {size}")
    return size


class _Step:
    """Traces the user's function, again while it shows that the carry must start otherwise."""

    #: Known once the function has been traced.
    stacks: Nest

    def __init__(self, f: Callable[[Any, Any], Any], init: Any, rows: Nest) -> None:
        self._f, self._rows = f, rows
        leaves, structure = tree.flatten(init)
        self.start, self.nest = of_leaves(leaves, structure)
        self._likes = [
            ShapeOnly(x.dtype, x.shape, x.device, _weakness(leaves[leaf]))
            for x, leaf in zip(self.start, self.nest.owners(), strict=True)
        ]
        self._settled = False

    def settle(self, rows: Sequence[Tensor]) -> Closure:
        """Returns the last trace, and makes `start` fit it."""
        while True:
            self._settled = True
            closure = Closure(self._run, name_of(self._f), [*self._likes, *rows])
            if self._settled:
                self.start = [
                    _conformed(*pair) for pair in zip(self.start, self._likes, strict=True)
                ]
                return closure

    def _run(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        count = len(self.start)
        own = [x if x._weak else apply(COPY, x) for x in inputs[:count]]  # to write to
        result = self._f(self.nest.build(own), self._rows.build(inputs[count:]))
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise DTypeError(
                "scan needs a function that returns a pair, the carry and what to stack (which may "
                f"be None), not {tree.show(tree.flatten(result)[1])}"
            )
        carry = self._next_carry(result[0])
        ys, stacks = take_apart(result[1])
        for y, leaf in zip(ys, stacks.owners(), strict=True):
            if None in y.shape:
                raise InvalidArgumentError(
                    f"scan cannot stack y{path_of(stacks.structure, leaf)}, whose shape {y.shape} "
                    "depends on data; if it is the same at each step, say so with tw.reshape"
                )
        self.stacks = stacks
        return carry + ys

    def _next_carry(self, carry: Any) -> list[Tensor]:
        structure = self.nest.structure
        leaves = tree.flatten_like(structure, carry, "scan's function nests the carry differently")
        values, nest = of_leaves(leaves, structure)
        slots = []
        for i, (old, new) in enumerate(zip(self.nest.leaves, nest.leaves, strict=True)):
            if isinstance(old, Slot) and isinstance(new, Slot) and old.members == new.members:
                slots.append(old._replace(replicated=old.replicated and new.replicated))
            elif isinstance(old, Slot) or isinstance(new, Slot) or old != new:
                raise InvalidArgumentError(
                    f"scan's function cannot turn carry{path_of(structure, i)} from "
                    f"{_kind(old)} into {_kind(new)}; start from a value like the one it gives"
                )
            else:
                slots.append(old)
        if slots != list(self.nest.leaves):
            self.nest, self._settled = Nest(structure, slots), False
        owners = self.nest.owners()
        return [self._fitted(i, x, _weakness(leaves[owners[i]])) for i, x in enumerate(values)]

    def _fitted(self, i: int, x: Tensor, weak: type | None) -> Tensor:
        """Returns a carried value as the next step takes it, or notes that it must take another."""
        like = self._likes[i]
        dtype, shape, where = like.dtype, like.shape, like.device if like.device._id else x.device
        if like._weak:
            dtype, shape = result_dtype(like._weak(), weak() if weak else x.dtype), x.shape
        stays = next((k for k, own in WEAK.items() if own == dtype and like._weak and weak), None)
        if (dtype, shape, where, stays) != (like.dtype, like.shape, like.device, like._weak):
            self._likes[i], self._settled = ShapeOnly(dtype, shape, where, stays), False
            return x
        if weak and result_dtype(dtype, weak()) == dtype:
            return _conformed(x, like)
        name = f"carry{path_of(self.nest.structure, self.nest.owners()[i])}"
        if x.dtype != dtype:
            raise DTypeError(
                f"scan's function turns {name} from {dtype} into {x.dtype}; start from that dtype, "
                "or convert with astype"
            )
        pairs = zip(shape, x.shape, strict=False)
        if None in shape or x.ndim != len(shape) or any(b not in (a, None) for a, b in pairs):
            raise InvalidArgumentError(
                f"scan's function turns {name} from shape {shape} into {x.shape}, but a carry "
                "keeps one shape, which does not depend on data"
            )
        return x if x.shape == shape else apply_here(op("EnsureShape", shape=shape), x)


def _weakness(x: Any) -> type | None:
    return type(x) if type(x) in WEAK else getattr(x, "_weak", None)


def _kind(leaf: Any) -> str:
    if not isinstance(leaf, Slot):
        return repr(leaf)
    return f"a packed value of {leaf.members} members" if leaf.members else "a tensor"


def _conformed(x: Tensor, like: Tensor) -> Tensor:
    x = cast(x, like.dtype)
    if x.shape != like.shape:
        return apply(BROADCAST_TO, x, ints(like.shape), device=like.device)
    return x if x.device == like.device else apply(COPY, x, device=like.device)
