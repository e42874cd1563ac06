"""Losses."""

from __future__ import annotations

from typing import Literal

from .. import _namespace as tw
from .._array.reducing import SUM, inexact, widened
from .._core.convert import TensorLike, as_tensor, cast
from .._core.dispatch import apply, apply_many, op
from .._core.dtypes import int64, kind
from .._core.op import RESHAPE
from .._core.sizes import integer, known_size, shape_vector, sizes_of, vector
from .._core.tensor import Tensor
from ..errors import DTypeError, InvalidArgumentError
from ._activations import log_softmax
from ._arguments import agree, real

_OF_LABELS = op("SparseSoftmaxCrossEntropyWithLogits")


def cross_entropy(
    logits: TensorLike,
    target: TensorLike,
    weight: TensorLike | None = None,
    *,
    ignore_index: int = -100,
    reduction: Literal["mean", "sum", "none"] = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The cross entropy of `softmax(logits)`, whose classes are on axis 1, or 0 of a vector.

    `target` holds classes' indices, or floats of the shape of `logits` that are their
    probabilities. `weight` has a number for each class. Targets that equal `ignore_index` add
    nothing, and do not count towards a mean. `label_smoothing` is the share of each target that
    is spread evenly over the classes.
    """
    logits, target = inexact(as_tensor(logits)), as_tensor(target)
    smoothing = real(label_smoothing, "label_smoothing", 0, 1)
    if reduction not in ("mean", "sum", "none"):
        raise InvalidArgumentError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}")
    if kind(logits.dtype) != "f" or kind(target.dtype) not in "iuf":
        raise DTypeError(
            "cross_entropy takes real logits, and indices or probabilities, "
            f"not {logits.dtype} and {target.dtype}"
        )
    if logits.ndim == 0:
        raise InvalidArgumentError("cross_entropy needs an axis of classes, not a scalar")
    rows, weights = _classes_last(widened(logits)), None
    if weight is not None:
        weights = cast(as_tensor(weight), rows.dtype)
        agree("weight", weights, rows._static_shape[-1:])
    ignored = integer(ignore_index, "ignore_index")
    if kind(target.dtype) == "f":
        if ignored >= 0:
            raise InvalidArgumentError("ignore_index is for indices, not probabilities")
        agree("a target of probabilities", target, logits._static_shape)
        shares = _classes_last(cast(target, rows.dtype))
        losses, counts = _of_probabilities(rows, shares, weights, smoothing), None
    else:
        agree("a target of indices", target, rows._static_shape[:-1])
        losses, counts = _of_indices(rows, cast(target, int64), weights, smoothing, ignored)
    if reduction == "mean":
        losses = tw.mean(losses) if counts is None else SUM(losses, None) / SUM(counts, None)
    elif reduction == "sum":
        losses = SUM(losses, None)
    return cast(losses, logits.dtype)


def _classes_last(x: Tensor) -> Tensor:
    return tw.moveaxis(x, 1, -1) if x.ndim > 2 else x


def _weighted_logs(rows: Tensor, weights: Tensor | None) -> Tensor:
    return log_softmax(rows) if weights is None else log_softmax(rows) * weights


def _of_probabilities(
    rows: Tensor, shares: Tensor, weights: Tensor | None, smoothing: float
) -> Tensor:
    if smoothing:
        shares = shares * (1 - smoothing) + smoothing / max(known_size(rows, -1), 1)
    return -SUM(_weighted_logs(rows, weights) * shares, -1)


def _of_indices(
    rows: Tensor, target: Tensor, weights: Tensor | None, smoothing: float, ignored: int
) -> tuple[Tensor, Tensor]:
    """Returns the losses, and how much each counts towards their mean."""
    counted = target != ignored
    labels = tw.where(counted, target, 0)
    if rows.ndim == 2:
        losses = apply_many(_OF_LABELS, rows, labels)[0]
    else:
        matrix = apply(RESHAPE, rows, vector([-1, sizes_of(rows)[-1]]))
        losses = apply_many(_OF_LABELS, matrix, tw.reshape(labels, (-1,)))[0]
        losses = apply(RESHAPE, losses, shape_vector(labels))
    if weights is None:
        counts = cast(counted, rows.dtype)
    else:
        counts = tw.where(counted, weights[labels], 0)
        losses = losses * counts
    if smoothing:
        spread = tw.mean(_weighted_logs(rows, weights), axis=-1)
        losses = losses * (1 - smoothing) - spread * smoothing
    return tw.where(counted, losses, 0), counts
