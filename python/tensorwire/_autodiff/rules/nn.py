"""Gradients of activations and losses."""

from __future__ import annotations

from ... import _array as xp
from ..._array.reducing import SUM
from ..._core.convert import cast, scalar
from ..._core.dispatch import apply_many, op
from ..._core.dtypes import bool as bool_
from ..._core.dtypes import float32, float64
from ..._core.sizes import shape_vector
from ..._core.tensor import Tensor
from ..registry import Gradients, Use, rule
from .common import expanded, filled, only, run, unbroadcast
from .elementwise import formulas

formulas("Relu", lambda g, z, x: run("ReluGrad", g, z))
formulas("Relu6", lambda g, z, x: run("Relu6Grad", g, z))
formulas("Softplus", lambda g, z, x: run("SoftplusGrad", g, x))
formulas("TwSilu", lambda g, z, x: run("TwSiluGrad", g, x))
formulas("TwGelu", lambda g, z, x: run("TwGeluGrad", g, x))
formulas("TwGeluTanh", lambda g, z, x: run("TwGeluTanhGrad", g, x))
formulas("Elu", lambda g, z, x: run("EluGrad", g, z))
formulas("ReluGrad", lambda g, z, dy, x: run("ReluGrad", g, x), None)
formulas("Relu6Grad", lambda g, z, dy, x: run("Relu6Grad", g, x), None)
formulas(
    "SoftplusGrad",
    lambda g, z, dy, x: run("SoftplusGrad", g, x),
    lambda g, z, dy, x: g * z * run("Sigmoid", -x),
)
formulas(
    "EluGrad", lambda g, z, dy, y: run("EluGrad", g, y), lambda g, z, dy, y: only(y < 0, g * dy)
)


@rule("LeakyRelu", "LeakyReluGrad")
def _leaky_relu(use: Use, g: Tensor) -> Gradients:
    return [run("LeakyReluGrad", g, use.inputs[-1], alpha=use.attr("alpha", 0.2))]


def _through_softmax(g: Tensor, probabilities: Tensor) -> Tensor:
    return run("TwSoftmaxGrad", g, probabilities, scalar(True, bool_))


@rule("Softmax")
def _softmax(use: Use, g: Tensor) -> Gradients:
    return [_through_softmax(g, use.outputs[0])]


@rule("LogSoftmax")
def _log_softmax(use: Use, g: Tensor) -> Gradients:
    return [run("TwSoftmaxGrad", g, use.outputs[0], scalar(True, bool_), log=True)]


@rule("TwMaskedSoftmax")
def _masked_softmax(use: Use, g: Tensor) -> Gradients:
    return [run("TwSoftmaxGrad", g, use.outputs[0], use.inputs[1], log=use.attr("log"))]


@rule("TwNorm")
def _norm(use: Use, g: Tensor) -> Gradients:
    x, weight, _ = use.inputs
    gradients: list[Tensor | None] = [None] * 3
    if any(use.wanted[1:]):
        wide = float64 if x.dtype == float64 else float32
        both = run("TwNormWeightGrad", g, x, U=wide, **use.op.attrs)
        for i, own in enumerate(apply_many(op("Unpack", num=2), both), 1):
            gradients[i] = cast(unbroadcast(own, use.inputs[i]), use.inputs[i].dtype)
    if use.wanted[0]:
        gradients[0] = run("TwNormGrad", g, x, weight, **use.op.attrs)
    return gradients


@rule("SoftmaxCrossEntropyWithLogits")
def _cross_entropy(use: Use, *gradients: Tensor | None) -> Gradients:
    logits, labels = use.inputs
    of_loss, of_residual = filled(gradients, use.outputs)
    logs = run("LogSoftmax", logits)
    probabilities, weighted = xp.exp(logs), expanded(of_loss, -1) * labels
    of_logits = probabilities * SUM(weighted, -1, True) - weighted
    if gradients[1] is not None:
        of_logits = of_logits + _through_softmax(of_residual, probabilities)
    of_labels = -(expanded(of_loss, -1) * logs + of_residual)
    return unbroadcast(of_logits, logits), unbroadcast(of_labels, labels)


@rule("SparseSoftmaxCrossEntropyWithLogits")
def _sparse_cross_entropy(use: Use, *gradients: Tensor | None) -> Gradients:
    (of_loss,) = filled(gradients[:1], use.outputs[:1])
    total = expanded(of_loss, -1) * use.outputs[1]
    if gradients[1] is not None:
        total = total + _through_softmax(gradients[1], run("Softmax", use.inputs[0]))
    return [total]


@rule("L2Loss")
def _l2_loss(use: Use, g: Tensor) -> Gradients:
    return [g * use.inputs[0]]


@rule("BiasAddGrad", linear=True)
def _bias_add_grad(use: Use, g: Tensor) -> Gradients:
    x = use.inputs[0]
    if use.attr("data_format") == "NCHW":
        g = expanded(g, *range(1, x.ndim - 1))
    return [run("BroadcastTo", g, shape_vector(x))]
