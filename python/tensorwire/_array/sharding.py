"""The layout of an array on a mesh, and its copies."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TypeVar

from .. import _bridge
from .._core import tree
from .._core.convert import TensorLike, as_tensor
from .._core.device import CPU
from .._core.dispatch import apply, op
from .._core.mesh import Mesh
from .._core.scope import current_scope
from .._core.sites import site
from .._core.tensor import Tensor, wrap
from .._values.variable import Variable
from ..errors import DTypeError, FailedPreconditionError, InvalidArgumentError

Sharding = Sequence[str | None]
_Nest = TypeVar("_Nest")


def shard(x: TensorLike, sharding: Sharding, *, mesh: Mesh | None = None) -> Tensor:
    """Returns a copy of `x` that is laid out so, in even pieces.

    `sharding` names for each axis of `x` the axis of the mesh that splits it, or has `None`. The
    mesh is by default that of `x`, or else the enclosing scope's.
    """
    x = as_tensor(x)
    choices = [getattr(x, "device", None), current_scope().device] if mesh is None else [mesh]
    mesh = next((choice for choice in choices if isinstance(choice, Mesh)), None)
    if mesh is None:
        raise DTypeError("shard needs an array on a mesh, or a tw.Mesh as its `mesh`")
    result = apply(op("TwShard", axes=_split_axes(mesh, sharding, x.ndim)), x, device=mesh)
    result._zero_d = not x._is_scalar
    return result


def _split_axes(mesh: Mesh, sharding: Sharding, rank: int) -> tuple[int, ...]:
    """Returns for each axis of the mesh the array's axis that it splits, or -1."""
    if not isinstance(sharding, list | tuple) or len(sharding) != rank:
        raise InvalidArgumentError(
            f"the sharding of an array of rank {rank} is a tuple of that length, not {sharding!r}"
        )
    for name in sharding:
        if name is not None and name not in mesh.axis_names:
            raise InvalidArgumentError(f"the mesh has no axis {name!r}, only {mesh.axis_names}")
        if name is not None and sharding.count(name) > 1:
            raise InvalidArgumentError(f"the mesh's axis {name!r} cannot split two axes")
    return tuple(sharding.index(name) if name in sharding else -1 for name in mesh.axis_names)


def assemble(mesh: Mesh, pieces: Sequence[Tensor], sharding: Sharding) -> Tensor:
    """Returns the array that has a plain tensor on each of `mesh._hosts()`. It moves nothing."""
    axes = _split_axes(mesh, sharding, pieces[0].ndim)
    values = [piece._concrete() for piece in pieces]
    return wrap(_bridge.assemble(mesh._id, [x._h for x in values], axes))


def persist(x: _Nest, copies: int = 2) -> _Nest:
    """Returns `x` once each of its shards is on that many workers. It then needs no history.

    `x` is an array or a variable on a mesh, or any nesting of those. Of a variable, the present
    value is kept. What is in this process needs no copy, and is left as it is.
    """
    if isinstance(copies, bool) or not hasattr(copies, "__index__") or not 0 < copies < 2**31:
        raise InvalidArgumentError(f"copies must be a positive number of workers, not {copies!r}")
    if (trace := current_scope().trace) is not None:
        raise FailedPreconditionError(
            f"persist waits for a value, which it cannot while {trace.name} is traced; "
            "persist the function's result"
        )
    for leaf in tree.flatten(x)[0]:
        if not isinstance(leaf, Tensor):
            continue
        root = leaf._root  # a view needs its base, and nothing more
        if root._packed:
            raise InvalidArgumentError("only an array on a mesh can be persisted, not a packed one")
        if root.device != CPU:
            held = root._resource if isinstance(root, Variable) else root._concrete()
            _bridge.persist(held._h, operator.index(copies), site())
    return x
