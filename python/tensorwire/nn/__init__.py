"""Functions for neural networks.

Integers and bools are taken as float64, except by `relu`. Formulas on 16-bit floats are computed
in float32 and rounded once.
"""

from ._activations import (
    dropout,
    gelu,
    log_softmax,
    logsumexp,
    one_hot,
    relu,
    sigmoid,
    silu,
    softmax,
    softplus,
)
from ._attention import attention
from ._batch_norm import batch_norm
from ._convolutions import conv, conv_transpose
from ._losses import cross_entropy
from ._norms import layer_norm, rms_norm
from ._pools import avg_pool, max_pool

__all__ = [
    "attention",
    "avg_pool",
    "batch_norm",
    "conv",
    "conv_transpose",
    "cross_entropy",
    "dropout",
    "gelu",
    "layer_norm",
    "log_softmax",
    "logsumexp",
    "max_pool",
    "one_hot",
    "relu",
    "rms_norm",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
]


def __dir__() -> list[str]:
    return __all__
