"""The op that batches any other, by running its kernel on each example where the batch is."""

from __future__ import annotations

from collections.abc import Sequence

from .._core.dispatch import apply_many
from .._core.op import Op, bind
from .._core.sizes import sizes_of
from .._core.tensor import Tensor
from ..errors import UnimplementedError
from .stacks import moved, repeated, reshaped
from .use import Use


def batch_each(use: Use) -> Sequence[Tensor]:
    """Returns the stacks of the outputs of any op, unless their sizes may differ."""
    if use.op.name == "TwEach":
        return _twice(use)
    pairs = zip(use.specs, use.marked, strict=True)
    vague = any(
        None in spec.shape or (not mark and spec.values is None and spec.dtype.kind == "i")
        for spec, mark in pairs
    )
    for out in use.operands.outputs:
        if out.shape is None or (None in out.shape and not vague):
            raise UnimplementedError(
                f"vmap cannot batch {use.op.name} here, since the shape of its result may differ "
                "among the examples; use tw.where in place of a mask, and x[i + tw.arange(n)] in "
                "place of x[i : i + n]"
            )
    attrs = {f"0.{name}": value for name, value in use.op.attrs.items()}
    dtypes = [out.dtype for out in use.operands.outputs]
    each = bind("TwEach", {**attrs, "steps": [use.op.name], "stacked": use.marked, "Tout": dtypes})
    return apply_many(each, *use.inputs, device=use.device)


def step_of(each: Op) -> Op:
    """Returns the op that a `TwEach` runs."""
    attrs = {name[2:]: value for name, value in each.attrs.items() if name.startswith("0.")}
    return bind(each.attrs["steps"][0], attrs)


def _twice(use: Use) -> Sequence[Tensor]:
    """Runs over the pairs of an outer example and an inner one."""
    count, inputs, stacked = use.shape[0], [], []
    for i, inner in enumerate(use.op.attrs["stacked"]):
        x = use.inputs[i]
        if inner or use.marked[i]:
            x = use.stack(i) if inner else moved(repeated(x, count), 0, 1)
            x = reshaped(x, (use.size * count, *sizes_of(x)[2:]))
        inputs.append(x)
        stacked.append(inner or use.marked[i])
    each = bind("TwEach", {**use.op.attrs, "stacked": stacked})
    outputs = apply_many(each, *inputs, device=use.device)
    return [reshaped(x, (use.size, count, *sizes_of(x)[1:])) for x in outputs]
