"""Views, joins and padding."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ... import _namespace as tw
from ..._core.dispatch import apply, op
from ..._core.sizes import sizes_of
from ..._core.tensor import Tensor
from ..steps import Step, Value
from .promotion import to
from .table import rule, rules


def along(x: Tensor, axis: int, index: Any) -> tuple[Any, ...]:
    """Returns the key that indexes one axis."""
    return *[slice(None)] * (axis % x.ndim), index


def slice_key(x: Tensor, axis: int, start: Any, end: Any, step: int) -> tuple[Any, ...]:
    """Returns the key of `aten.slice`."""
    return along(x, axis, slice(start, None if end is not None and end >= 2**62 else end, step))


@rule(
    "_reshape_alias _unsafe_view flatten ravel reshape reshape_as squeeze unflatten unsqueeze "
    "view.default view_as view_copy.default",
    sizeless=True,
)
def reshape(r: Step, x: Tensor, *_: Any) -> Tensor:
    """Gives `x` the result's shape."""
    return tw.reshape(x, tuple([-1 if size is None else size for size in r.shape]))


@rule("broadcast_to expand expand_as")
def _expand(r: Step, x: Tensor, *_: Any, implicit: bool = False) -> Tensor:
    return x if x.shape == r.shape else tw.broadcast_to(x, r.shape)


@rule("chunk split split_with_sizes unsafe_chunk unsafe_split unsafe_split_with_sizes")
def _split(r: Step, x: Tensor, _: Any, axis: int) -> list[Tensor]:
    edges = itertools.accumulate([piece.shape[axis] for piece in r.results], initial=0)
    return [x[along(x, axis, slice(*pair))] for pair in itertools.pairwise(edges)]


def _windows(x: Tensor, axis: int, size: int, step: int) -> Tensor:
    windows: Any = np.lib.stride_tricks.sliding_window_view(x, size, axis)
    return windows[along(x, axis, slice(None, None, step))]  # type: ignore[no-any-return]


def _memory_order(x: Value) -> list[int] | None:
    """Returns the axes from the outermost in PyTorch's memory, if the elements have no gaps."""
    if x.layout is None:
        return None
    strides, size = x.layout[0], 1
    order = sorted(range(len(x.shape)), key=lambda axis: -strides[axis])
    for axis in reversed(order):
        if x.shape[axis] != 1 and strides[axis] != size:
            return None
        size *= x.shape[axis]
    return order


def _reaches_out(x: Value, shape: Any, strides: Any, offset: int | None) -> str | None:
    if x.layout is not None and _memory_order(x) is not None:
        first = 0 if offset is None else offset - x.layout[1]
        last = first + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
        if 0 in shape or (first >= 0 and last < math.prod(x.shape)):
            return None
    return "of memory that is not its input's"


@rule("as_strided", unless=_reaches_out)
def _as_strided(r: Step, x: Tensor, shape: Any, strides: Any, offset: int | None) -> Tensor:
    source = r.args[0]
    flat = tw.reshape(tw.permute_dims(x, tuple(_memory_order(source) or ())), (-1,))
    places = tw.asarray(0 if offset is None else offset - source.layout[1])
    for size, stride in zip(shape, strides, strict=True):
        places = places[..., None] + tw.arange(size) * stride
    return flat[places]


@rule("resize")
def _resize(r: Step, x: Tensor, _: Any) -> Tensor:
    flat, size = tw.reshape(x, (-1,)), math.prod(r.shape)
    added = tw.zeros(max(size - flat.shape[0], 0), dtype=r.dtype)
    return tw.reshape(tw.concat([flat[:size], added]), r.shape)


def _swapped(x: Tensor, a: int, b: int) -> Any:
    return x.swapaxes(a, b) if x.ndim > 1 else x


rules(
    {
        "permute": lambda r, x, axes: tw.permute_dims(x, tuple(axes)),
        "transpose swapaxes swapdims": lambda r, x, a, b: _swapped(x, a, b),
        "t mT": lambda r, x: _swapped(x, -2, -1),
        "numpy_T": lambda r, x: tw.permute_dims(x, tuple(range(x.ndim))[::-1]),
        "slice": lambda r, x, *where: x[slice_key(x, *where)],
        "select": lambda r, x, axis, index: x[along(x, axis, index)],
        "unbind": lambda r, x, axis: [x[along(x, axis, i)] for i in range(x.shape[axis])],
        "diagonal": lambda r, x, offset, a, b: x.diagonal(offset, a, b),
        "unfold": lambda r, x, *window: _windows(x, *window),
        "view.dtype": lambda r, x: x.view(r.dtype),
        "view_as_real": lambda r, x: tw.stack([tw.real(x), tw.imag(x)], axis=-1),
        "view_as_complex": lambda r, x: apply(op("Complex", Tout=r.dtype), x[..., 0], x[..., 1]),
        "flip": lambda r, x, axes: tw.flip(x, axis=tuple(axes)) if x.ndim else x,
        "roll": lambda r, x, by, axes: (
            tw.roll(x, tuple(by), axis=tuple(axes)) if axes else tw.roll(x, by[0])
        ),
        "repeat": lambda r, x, counts: tw.tile(x, tuple(counts)),
        "repeat_interleave.self_int": lambda r, x, count, axis, output_size: tw.repeat(
            x, count, axis=axis
        ),
        "repeat_interleave.self_Tensor": lambda r, x, counts, axis, output_size: tw.repeat(
            x, counts, axis=axis
        ),
        "stack": lambda r, xs, axis: tw.stack([to(x, r.dtype) for x in xs], axis=axis),
        "tril": lambda r, x, k: tw.tril(x, k=k),
        "triu": lambda r, x, k: tw.triu(x, k=k),
        "sym_size.int": lambda r, x, axis: sizes_of(x)[axis],
        "sym_numel": lambda r, x: math.prod(sizes_of(x)),
    }
)


@rule("cat concat concatenate")
def _join(r: Step, xs: Sequence[Tensor], axis: int) -> Tensor:
    # An empty vector may stand among tensors of any rank.
    kept = [to(x, r.dtype) for x in xs if x.shape != (0,)] or [xs[0]]
    return kept[0] if len(kept) == 1 else tw.concat(kept, axis=axis)


def _margins(x: Tensor, widths: Sequence[int]) -> list[tuple[int, int]]:
    """Returns what each axis gains at its ends. PyTorch lists that from the last axis."""
    pairs = list(zip(widths[::2], widths[1::2], strict=True))[::-1]
    return [(0, 0)] * (x.ndim - len(pairs)) + pairs


@rule("constant_pad_nd")
def _pad_with(r: Step, x: Tensor, widths: Sequence[int], value: Any) -> Tensor:
    margins = _margins(x, widths)
    if any(width > 0 for width in widths):
        added = [(max(a, 0), max(b, 0)) for a, b in margins]
        x = tw.asarray(np.pad(x, added, constant_values=to(value, r.dtype)))
    return x[tuple([slice(max(-a, 0), b if b < 0 else None) for a, b in margins])]


@rule("pad")
def _pad(r: Step, x: Tensor, widths: Sequence[int], mode: str, value: Any = None) -> Tensor:
    if mode == "constant":
        return _pad_with(r, x, widths, value or 0)
    how: Any = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}[mode]
    for axis, (a, b) in enumerate(_margins(x, widths)):
        if a or b:
            places = np.arange(x.shape[axis])
            if mode == "circular":
                places, a, b = places[max(-a, 0) : b if b < 0 else None], max(a, 0), max(b, 0)
            places = np.pad(places, (max(a, 0), max(b, 0)), how)
            x = tw.take(x, places[max(-a, 0) : b if b < 0 else None], axis=axis)
    return x


rules(
    {
        "reflection_pad1d reflection_pad2d reflection_pad3d": (
            lambda r, x, widths: _pad(r, x, widths, "reflect")
        ),
        "replication_pad1d replication_pad2d replication_pad3d": (
            lambda r, x, widths: _pad(r, x, widths, "replicate")
        ),
    }
)
