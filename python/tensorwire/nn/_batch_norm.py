"""Batch normalisation."""

from __future__ import annotations

import math
from typing import Any

from .. import _namespace as tw
from .._array.reducing import widened
from .._core.convert import TensorLike, as_tensor, cast
from .._core.dispatch import apply, apply_many, op
from .._core.dtypes import kind
from .._core.sizes import sizes_of
from .._core.tensor import Tensor
from .._values.variable import read_variables
from ..errors import DTypeError, InvalidArgumentError
from ._arguments import agree, real
from ._windows import real_floats

_MOMENTS, _CONSTANT = op("TwChannelMoments"), op("StopGradient")


def batch_norm(
    x: TensorLike,
    running_mean: TensorLike | None,
    running_var: TensorLike | None,
    weight: TensorLike | None = None,
    bias: TensorLike | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """`(x - mean) / sqrt(variance + eps) * weight + bias`, for each channel on axis 1.

    In training the statistics are those of the batch, all of it on a mesh. The running ones may
    then be None. If not, they are variables or tensors, and move in place by `momentum` towards
    the batch's mean and unbiased variance. Out of training the running statistics are used.
    """
    (x,) = read_variables([real_floats(as_tensor(x), "batch_norm")])
    momentum, eps = real(momentum, "momentum"), real(eps, "eps", 0)
    if x.ndim < 2:
        raise InvalidArgumentError(
            f"batch_norm needs an input of shape (batch, channels, ...), not {x._static_shape}"
        )
    wide = widened(x)

    def per_channel(name: str, value: TensorLike) -> Tensor:
        vector = real_floats(as_tensor(value), "batch_norm")
        agree(name, vector, x._static_shape[1:2])
        return cast(vector, wide.dtype)

    weights = None if weight is None else per_channel("weight", weight)
    offsets = [] if bias is None else [per_channel("bias", bias)]
    running = []
    if running_mean is not None and running_var is not None:
        running = [
            per_channel("running_mean", running_mean),
            per_channel("running_var", running_var),
        ]
    elif running_mean is not None or running_var is not None or not training:
        raise InvalidArgumentError(
            "batch_norm needs both running_mean and running_var, or in training neither"
        )
    if training:
        batch, _, *space = sizes_of(wide)
        count: Any = math.prod(space, start=batch)
        if isinstance(count, int) and count == 1:
            raise InvalidArgumentError(
                f"in training, each channel needs more than one value, not shape {x._static_shape}"
            )
        mean, variance = apply_many(_MOMENTS, wide)
        if running:
            _track([running_mean, running_var], mean, variance, count, momentum)
    else:
        mean, variance = running
    scale = (1 if weights is None else weights) / tw.sqrt(variance + eps)
    steps = ("centre", "scale", "offset")[: 2 + len(offsets)]
    return cast(apply(op("TwScaleChannels", steps=steps), wide, mean, scale, *offsets), x.dtype)


def _track(running: list[Any], mean: Tensor, variance: Tensor, count: Any, momentum: float) -> None:
    """Moves the running statistics towards those of `count` values, unless there are none."""
    if not all(isinstance(state, Tensor) and kind(state.dtype) == "f" for state in running):
        raise DTypeError(
            "in training, batch_norm writes to running_mean and running_var, "
            "so they must be variables or tensors of floats"
        )
    if isinstance(count, Tensor):
        count = cast(count, mean.dtype)
    elif count == 0:
        return
    for state, new in zip(running, [mean, variance * (count / (count - 1))], strict=True):
        old = cast(state, new.dtype)
        moved = old * (1 - momentum) + apply(_CONSTANT, new) * momentum
        if isinstance(count, Tensor):
            moved = tw.where(count > 1, moved, old)
        state[...] = cast(moved, state.dtype)
