"""Gradients that follow from an op's decomposition, for the cases that no kernel serves.

The ops that compute first derivatives in one pass are differentiated again in this way.
"""

from __future__ import annotations

from .._core.decompose import decomposed
from .._core.dispatch import apply, apply_many, op
from .._core.op import COPY
from .._core.tensor import Tensor
from .registry import Gradients, Use, rule
from .rules.common import unbroadcast
from .tape import Tape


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
        results = decomposed(use.op, [(x.dtype, x.ndim) for x in inputs])(inputs)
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
