"""The steps that read and write inputs, and that carry a write to a view back to its base."""

from __future__ import annotations

import math
from typing import Any

from ... import _namespace as tw
from ..._core.dispatch import apply
from ..._core.op import COPY
from ..._core.scope import current_scope
from ..._core.tensor import Tensor
from ..._values.variable import Variable
from ..steps import Step
from .indexing import IN_PLACE, writable
from .layout import along, reshape, slice_key


def read(r: Step, x: Tensor) -> Tensor:
    """Takes a snapshot. An argument moves first, since views of it would be made where it is."""
    return x.read() if isinstance(x, Variable) else apply(COPY, x, device=current_scope().device)


def store(r: Step, x: Tensor, value: Tensor) -> None:
    """Overwrites an input."""
    if isinstance(x, Variable):
        x.assign(value)
    else:
        x._zero_d = True
        x[...] = value


def is_partial(step: Step) -> bool:
    """Whether `store_part` can do a step's work on its first argument."""
    if step.op == "put_back":
        return step.args[2].op in ("select", "slice")
    return step.op in IN_PLACE and step.rule is not None


def store_part(r: Step, step: Step, x: Tensor, *args: Any, **kwargs: Any) -> None:
    """Changes part of an input in place, so that a cache is not copied."""
    IN_PLACE.get(step.op, _write_through)(x, *args, **kwargs)


def _write_through(x: Tensor, value: Tensor, view: Step, index: int) -> None:
    x[(slice_key if view.op == "slice" else along)(x, *view.args[1:])] = value


def put_back(r: Step, base: Tensor, value: Tensor, view: Step, index: int) -> Any:
    """Returns a base with a new value for one result of a step that makes views of it."""
    if view.rule is reshape or view.op == "detach":
        result = tw.reshape(value, base.shape)
        return graft(r, base, result) if view.op == "detach" else result
    if view.op in ("select", "slice"):
        _write_through(copy := writable(base), value, view, index)
        return copy
    numbers = tw.reshape(tw.arange(math.prod(base.shape)), base.shape)
    flat = writable(tw.reshape(base, (-1,)))
    flat[view.apply(lambda _: numbers)[index]] = value
    return tw.reshape(flat, base.shape)


def graft(r: Step, old: Tensor, new: Tensor) -> Any:
    """Returns `new`, whose gradient goes to `old` unchanged."""
    if not tw.isdtype(old.dtype, "real floating"):
        return new
    return tw.stop_gradient(new) + tw.where(tw.isfinite(old), old - tw.stop_gradient(old), 0)
