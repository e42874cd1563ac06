"""One run of a function on a tape: what is watched, what is seeded and what is handed back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .._core import tree
from .._core.convert import as_tensor, scalar
from .._core.dispatch import apply, apply_here, op
from .._core.dtypes import kind
from .._core.op import COPY
from .._core.scope import current_scope
from .._core.tensor import Tensor
from .._function.collectives import all_reduce
from .._function.signature import is_scalar, is_value
from .._values.packed import Composite, Packed
from .._values.variable import Variable, read_variables
from ..errors import DTypeError, InvalidArgumentError
from . import decomposed as decomposed
from .calls import GradientTape
from .rules.common import zeros_like
from .tape import Cell, Tape, beside, is_inexact

_ONES, _DIVIDE = op("OnesLike"), op("RealDiv")


class _Source:
    """A leaf of a differentiated argument."""

    def __init__(self, tape: Tape, leaf: Any, position: int) -> None:
        x = as_tensor(leaf)._value() if is_value(leaf) else None
        if x is None or not is_inexact(x):
            raise DTypeError(
                f"grad differentiates floating-point values, but argument {position} holds "
                f"{'a ' + type(leaf).__name__ if x is None else x.dtype}; "
                "convert it, or leave it out of argnums"
            )
        order = x._copy_order
        if isinstance(x, Composite) and current_scope().device is not None:
            (x,) = x._meant()
        # A tensor gets an object of its own, so that other uses of it stay constants.
        if isinstance(x, Packed):
            x = Packed([apply(COPY, member) for member in x._members], replicated=x.replicated)
        elif not isinstance(x, Variable):
            x = apply(COPY, x)
        self.value = x
        self._replicated = isinstance(x, Composite) and x.replicated
        x._zero_d = not is_scalar(leaf)
        if not isinstance(x, Variable):
            x._order = order
        self._cells = [tape.watch(member) for member in _members(x)]

    def gradient(self, copies: int | None) -> Tensor:
        """Returns a new object. `copies` is the scalar's number of members, if it was replicated.

        Each of them was seeded with 1, though together they are one value. So where nothing but
        replicated values lay between, a member has the whole gradient and needs no collective.
        """
        members = [_gradient_of(cell) for cell in self._cells]
        if copies is None or not self._replicated:
            members = [_divided(member, copies or 1) for member in members]
            return Packed(members) if isinstance(self.value, Composite) else members[0]
        if not any(cell.uneven for cell in self._cells):
            return Packed(members, replicated=True)
        return _divided(all_reduce(Packed(members)), copies)


def _divided(x: Tensor, count: int) -> Tensor:
    return x if count == 1 else apply_here(_DIVIDE, x, scalar(count, x.dtype))


def _members(x: Tensor) -> Sequence[Tensor]:
    return x._meant() if isinstance(x, Composite) else [x]


def _gradient_of(cell: Cell) -> Tensor:
    if cell.gradient is not None:
        return apply(COPY, cell.gradient)
    with beside(cell.value):
        return zeros_like(cell.value)


def _scalar(result: Any) -> Tensor:
    if not is_value(result):
        advice = "; with has_aux=True it may return a pair" if isinstance(result, tuple) else ""
        raise DTypeError(
            f"grad needs a function that returns a scalar, not {type(result).__name__}{advice}"
        )
    (x,) = read_variables([as_tensor(result)])
    if x.ndim:
        raise InvalidArgumentError(
            f"grad needs a function that returns a scalar, not shape {x._static_shape}; "
            "reduce it with tw.sum or tw.mean"
        )
    if kind(x.dtype) != "f":
        raise DTypeError(f"grad needs a function that returns a real float, not {x.dtype}")
    return x


def differentiate(
    f: Callable[..., Any], args: Sequence[Any], positions: Sequence[int], has_aux: bool
) -> tuple[Any, list[Any]]:
    """Returns what `f` returns, and the gradient of each argument at these positions."""
    tape, args = GradientTape(), list(args)
    watched = []
    for i in positions:
        leaves, structure = tree.flatten(args[i])
        sources = [None if leaf is None else _Source(tape, leaf, i) for leaf in leaves]
        args[i] = tree.unflatten(structure, [source and source.value for source in sources])
        watched.append((structure, sources))

    with tape.active():
        result = f(*args)
        if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
            raise DTypeError(
                f"with has_aux, grad needs a function that returns a pair, not {result!r}"
            )
        value = _scalar(result[0] if has_aux else result)
    members = _members(value)
    tape.backward(members, [apply_here(_ONES, member) for member in members])

    copies = len(members) if isinstance(value, Composite) and value.replicated else None
    gradients = [
        tree.unflatten(structure, [source and source.gradient(copies) for source in sources])
        for structure, sources in watched
    ]
    if type(value) is Tensor:
        value = apply(COPY, value)  # it may be a shared constant
    return (value, result[1]) if has_aux else value, gradients
