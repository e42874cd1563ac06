"""Gradients that follow from an op's decomposition, for the cases that no kernel serves.

The ops that compute first derivatives in one pass are differentiated again in this way.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .. import _bridge
from .._core.dispatch import apply, apply_many, op
from .._core.dtypes import BY_CODE, CODES
from .._core.op import COPY, Op
from .._core.tensor import Tensor, wrap
from .registry import Gradients, Use, rule
from .rules.common import unbroadcast
from .tape import Tape

_READERS: dict[str, Any] = {"bool": bool, "int": int, "dtype": BY_CODE.__getitem__}


def _issue_steps(of: Op, inputs: Sequence[Tensor]) -> list[Tensor]:
    shown = _bridge.decompose(of.id, [CODES[x.dtype] for x in inputs], [x.ndim for x in inputs])
    values, constants = list(inputs), iter([wrap(number) for number in shown.constants])
    for step in shown.steps:
        if step.name == "Const":
            values.append(next(constants))
        else:
            attrs = {attr.name: _READERS[attr.kind](attr.ints[0]) for attr in step.attrs}
            values += apply_many(op(step.name, **attrs), *(values[i] for i in step.inputs))
    return [values[i] for i in shown.results]


@rule("TwSiluGrad", "TwGeluGrad", "TwGeluTanhGrad", "TwSoftmaxGrad")
@rule("TwNormGrad", "TwNormWeightGrad", "TwAttentionGrad")
def through_decomposition(use: Use, *gradients: Tensor | None) -> Gradients:
    """The rule of any op that has a decomposition, which it computes again."""
    tape, inputs, cells = Tape(), list(use.inputs), {}
    for i, wanted in enumerate(use.wanted):
        if wanted:
            inputs[i] = apply(COPY, inputs[i])  # one value may be several of the inputs
            cells[i] = tape.watch(inputs[i])
    with tape.active():
        results = _issue_steps(use.op, inputs)
    tape.backward(results, gradients)
    return [cells[i].gradient if i in cells else None for i in range(len(inputs))]


@rule("TwAttention")
def _attention(use: Use, g: Tensor | None, _: Tensor | None) -> Gradients:
    """The statistics count as constants. A mask's gradient needs all the scores at once."""
    if g is None:
        return []
    if use.wanted[3]:
        return through_decomposition(use, g, None)
    attrs = {name: value for name, value in use.op.attrs.items() if name != "U"}
    whole = apply_many(op("TwAttentionGrad", **attrs), *use.inputs, *use.outputs, g)
    return [
        unbroadcast(gradient, x) if wanted else None
        for gradient, x, wanted in zip(whole, use.inputs, use.wanted, strict=False)
    ]
