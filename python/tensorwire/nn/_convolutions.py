"""Convolutions over 1 to 3 axes of space."""

from __future__ import annotations

from typing import Literal

from .._array.reducing import widened
from .._core.convert import TensorLike, as_tensor, cast, promote
from .._core.dispatch import apply, op
from .._core.sizes import integer, known_size, sizes_of, vector
from .._core.tensor import Tensor
from ..errors import InvalidArgumentError
from ._windows import PerAxis, Sliding, batched, per_axis, ranked_like, real_floats


def conv(
    x: TensorLike,
    weight: TensorLike,
    bias: TensorLike | None = None,
    stride: PerAxis = 1,
    padding: PerAxis | Literal["same", "valid"] = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Tensor:
    """Correlates `x`, of shape `(batch, channels, *space)`, with each output's weight.

    `weight` has shape `(outputs, channels / groups, *window)`, and `x` may lack the batch.
    `padding` adds so many zeros at both ends of an axis. With `"same"`, which needs a stride of 1,
    the space keeps its sizes, and an odd zero goes at the end.
    """
    x, weight, biases = _operands("conv", x, weight, bias)
    rank = weight.ndim - 2
    images = batched(widened(x), rank, "conv")
    strides = per_axis(stride, rank, "stride", 1)
    dilations = per_axis(dilation, rank, "dilation", 1)
    if not isinstance(padding, str):
        before = after = per_axis(padding, rank, "padding", 0)
    elif padding == "valid":
        before = after = (0,) * rank
    elif padding != "same":
        raise InvalidArgumentError(f"padding must be numbers, 'same' or 'valid', not {padding!r}")
    elif max(strides) > 1:
        raise InvalidArgumentError(f"padding='same' needs a stride of 1, not {stride}")
    else:
        extra = [d * max(known_size(weight, i + 2) - 1, 0) for i, d in enumerate(dilations)]
        before, after = tuple(n // 2 for n in extra), tuple(n - n // 2 for n in extra)
    convolve = op(
        "TwConv",
        **Sliding(strides, dilations, before, after)._asdict(),
        groups=integer(groups, "groups"),
        steps=("bias",) * len(biases),
    )
    return ranked_like(cast(apply(convolve, images, weight, *biases), x.dtype), x)


def conv_transpose(
    x: TensorLike,
    weight: TensorLike,
    bias: TensorLike | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
) -> Tensor:
    """The gradient of `conv` with respect to its input, where `x` is that of its result.

    `weight` has shape `(channels, outputs / groups, *window)`. An axis of `n` elements gives
    `(n - 1) * stride - 2 * padding + dilation * (window - 1) + output_padding + 1`.
    """
    x, weight, biases = _operands("conv_transpose", x, weight, bias)
    rank = weight.ndim - 2
    images = batched(widened(x), rank, "conv_transpose")
    strides = per_axis(stride, rank, "stride", 1)
    dilations = per_axis(dilation, rank, "dilation", 1)
    before = per_axis(padding, rank, "padding", 0)
    extra = per_axis(output_padding, rank, "output_padding", 0)
    if any(n >= max(s, d) for n, s, d in zip(extra, strides, dilations, strict=True)):
        raise InvalidArgumentError(
            f"output_padding must be less than the stride or the dilation, not {output_padding}"
        )
    after = tuple(p - n for p, n in zip(before, extra, strict=True))
    sizes = [
        (n - 1) * strides[i] + (taps - 1) * dilations[i] + (1 - before[i] - after[i])
        for i, (n, taps) in enumerate(zip(sizes_of(images)[2:], sizes_of(weight)[2:], strict=True))
    ]
    if any(isinstance(n, int) and n < 1 for n in sizes):
        raise InvalidArgumentError(
            f"padding {padding} leaves nothing of an input of shape {x._static_shape}"
        )
    attrs = Sliding(strides, dilations, before, after)._asdict()
    spread = op("TwConvTranspose", **attrs, groups=integer(groups, "groups"))
    y = apply(spread, images, weight, vector(sizes))
    if biases:
        y = apply(op("TwScaleChannels", steps=("bias",)), y, *biases)
    return ranked_like(cast(y, x.dtype), x)


def _operands(
    name: str, x: TensorLike, weight: TensorLike, bias: TensorLike | None
) -> tuple[Tensor, Tensor, list[Tensor]]:
    """Returns `x` in the result's dtype, and the weight and any bias in that of the arithmetic."""
    given = [as_tensor(value) for value in ((x, weight) if bias is None else (x, weight, bias))]
    x, weight, *biases = (real_floats(value, name) for value in promote(*given))
    return x, widened(weight), [widened(value) for value in biases]
