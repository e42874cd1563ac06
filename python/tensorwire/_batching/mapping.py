"""One call of a mapped function: which axes of its arguments and results are the batch's."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from .._core import tree
from .._core.convert import as_tensor
from .._core.dispatch import apply
from .._core.op import COPY
from .._core.sizes import integer, known_size
from .._core.tensor import Tensor
from .._function.signature import is_value
from .._values.batched import Batch, Batched
from .._values.packed import Packed
from .._values.variable import read_variables
from ..errors import DTypeError, InvalidArgumentError, _AxisError
from . import routines as routines
from .interpreter import Batching, stacked, unwrapped
from .stacks import moved


def map_over(
    f: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    in_axes: Any,
    out_axes: Any,
    axis_size: int | None,
) -> Any:
    """Does what the function that `vmap` makes does."""
    sizes = {} if axis_size is None else {integer(axis_size, "axis_size"): "axis_size"}
    batch = Batch(0)

    def enter(x: Tensor, axis: int, name: str) -> Tensor:
        axis = _counted(axis, x.ndim, name)
        sizes.setdefault(known_size(x, axis), name)
        example = Batched(batch, moved(x, axis, 0), True)
        example._frozen = True
        return example

    def argument(leaf: Any, axis: int | None, name: str) -> Any:
        if leaf is None or axis is None:
            return leaf
        if not is_value(leaf):
            raise DTypeError(
                f"vmap maps arrays, but {name} is a {type(leaf).__name__}; give it None in in_axes"
            )
        return _by_member(_value(leaf), lambda x: enter(x, axis, name))

    def leave(x: Tensor, axis: int | None, name: str) -> Tensor:
        inner, is_stacked = unwrapped(batch, x)
        if axis is not None:
            inner = moved(stacked(batch, x), 0, _counted(axis, x.ndim + 1, name))
        elif is_stacked:
            raise InvalidArgumentError(
                f"out_axes is None for {name}, but the examples differ in it"
            )
        return apply(COPY, inner)

    def result(leaf: Any, axis: int | None, name: str) -> Any:
        if not is_value(leaf) or (axis is None and not isinstance(leaf, Tensor)):
            return leaf
        with batching.active():
            value = _value(leaf)
        return _by_member(value, lambda x: leave(x, axis, name))

    args = _with_axes(argument, tuple(args), in_axes, "args", "in_axes", shared_as_is=True)
    kwargs = _with_axes(argument, kwargs, 0, "kwargs", "in_axes")
    batch.size, batching = _one_size(sizes), Batching(batch)
    try:
        with batching.active():
            returned = f(*args, **kwargs)
        return _with_axes(result, returned, out_axes, "result", "out_axes")
    finally:
        batch.ended = True


def _value(leaf: Any) -> Tensor:
    return read_variables([as_tensor(leaf)])[0]


def _by_member(x: Tensor, change: Callable[[Tensor], Tensor]) -> Tensor:
    if not isinstance(x, Packed):
        return change(x)
    return Packed(map(change, x._members), replicated=x.replicated)


def _counted(axis: int, rank: int, name: str) -> int:
    if not -rank <= axis < rank:
        advice = "" if rank else "; give it None in in_axes"
        raise _AxisError(f"vmap cannot map axis {axis} of {name}, which has rank {rank}{advice}")
    return axis % rank


def _one_size(sizes: dict[int, str]) -> int:
    if not sizes:
        raise InvalidArgumentError("vmap needs an argument to map, or an axis_size")
    if len(sizes) > 1:
        listed = " and ".join(f"{size} for {name}" for size, name in sizes.items())
        raise InvalidArgumentError(f"vmap needs one number of examples, but has {listed}")
    if (size := next(iter(sizes))) < 0:
        raise InvalidArgumentError(f"axis_size cannot be negative, but is {size}")
    return size


def _with_axes(
    change: Callable[[Any, int | None, str], Any],
    value: Any,
    axes: Any,
    name: str,
    option: str,
    *,
    shared_as_is: bool = False,
) -> Any:
    """Changes each leaf, given its axis and its name. `axes` is nested as the value's top is."""
    if axes is None and shared_as_is:
        return value
    if not tree.is_node(axes):
        axis = _axis(axes, option)
        if not tree.is_node(value):
            return change(value, axis, name)
    elif not tree.is_node(value):
        raise _mismatch(value, axes, name, option)
    form, keys, children = tree.split(value)
    labelled = tree.labelled(form, keys, list(children))
    own = dict.fromkeys([label for label, _ in labelled], axes)
    if tree.is_node(axes):
        axes_form, axes_keys, entries = tree.split(axes)
        given = dict(tree.labelled(axes_form, axes_keys, list(entries)))
        if given.keys() != own.keys():
            raise _mismatch(value, axes, name, option)
        own = given
    changed = [
        _with_axes(change, x, own[key], f"{name}[{key[1]!r}]", option, shared_as_is=shared_as_is)
        for key, x in labelled
    ]
    return tree.join(form, keys, changed)


def _axis(axis: Any, option: str) -> int | None:
    try:
        return None if axis is None else operator.index(axis)
    except TypeError:
        raise DTypeError(f"{option} holds integers and None, not {axis!r}") from None


def _mismatch(value: Any, axes: Any, name: str, option: str) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"{option} has {axes!r} for {name}, which is nested as {tree.show(tree.flatten(value)[1])}"
    )
