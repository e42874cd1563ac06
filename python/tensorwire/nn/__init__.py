"""Functions for neural networks.

Integers and bools are taken as float64, except by `relu`. Formulas on 16-bit floats are computed
in float32 and rounded once.
"""

from ._activations import dropout, gelu, log_softmax, logsumexp, one_hot, relu, sigmoid, softmax

__all__ = ["dropout", "gelu", "log_softmax", "logsumexp", "one_hot", "relu", "sigmoid", "softmax"]


def __dir__() -> list[str]:
    return __all__
