"""NumPy's functions that give a view of their argument, or a plain copy."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from .. import _namespace as tw
from .._core import layouts
from .._core.convert import as_tensor
from .._core.dtypes import WEAK, result_dtype
from .._core.sizes import distinct_axes, integer, integers, known_size, one_axis
from .._core.tensor import Tensor, known_shape
from .._core.updates import writing
from .._ufuncs.outputs import store
from .._views import changed_layout, layout_of, viewable
from .._views.kinds import Converted, Window
from .._views.sharing import in_memory_order, shares_memory
from ..errors import DTypeError, InvalidArgumentError, OutOfRangeError, UnimplementedError
from .operands import along
from .table import VIEWS, UnsupportedError, implement_all

#: By rank, the index that gives a view of the rank that `atleast_3d` does.
_TO_THREE = [(None, None, None), (None, ..., None), (..., None)]


def _each_at_least(ndim: int) -> Callable[..., Any]:
    def raised(a: Any) -> Tensor:
        x = tw.asarray(a)
        if x.ndim >= ndim:
            return x
        return x[_TO_THREE[x.ndim] if ndim == 3 else (None,) * (ndim - x.ndim)]

    return lambda *arys: raised(arys[0]) if len(arys) == 1 else tuple(map(raised, arys))


def _broadcast_arrays(*args: Any) -> tuple[Tensor, ...]:
    try:
        return tw.broadcast_arrays(*args)
    except DTypeError:  # Matplotlib passes None and text among them
        raise UnsupportedError from None


def _array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    x = viewable(ary)
    axis = one_axis(axis, x.ndim)
    if np.ndim(indices_or_sections):
        bounds = [None, *indices_or_sections, None]
    else:
        count = int(indices_or_sections)
        if count <= 0:
            raise InvalidArgumentError(f"cannot split into {count} sections")
        each, extra = divmod(known_size(x, axis), count)
        bounds = [i * each + min(i, extra) for i in range(count + 1)]
    return [x[along(axis, slice(*pair))] for pair in itertools.pairwise(bounds)]


def _split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    x = viewable(ary)
    count = 0 if np.ndim(indices_or_sections) else int(indices_or_sections)
    if count and (size := known_size(x, one_axis(axis, x.ndim))) % count:
        raise InvalidArgumentError(f"{size} does not split into {count} equal parts")
    return _array_split(x, indices_or_sections, axis)


def _splitting(axis: int, least: int) -> Callable[..., list[Tensor]]:
    def version(ary: Any, indices_or_sections: Any) -> list[Tensor]:
        if np.ndim(ary) < least:
            raise InvalidArgumentError(f"this split needs {least} or more axes, not {np.ndim(ary)}")
        return _split(ary, indices_or_sections, min(axis, np.ndim(ary) - 1))

    return version


def _rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> Tensor:
    x = viewable(m)
    if len(axes) != 2:
        raise InvalidArgumentError(f"rot90 takes two axes, not {axes}")
    first, second = distinct_axes(axes, x.ndim)
    turns = integer(k, "k") % 4
    flipped = tw.flip(x, axis=[(), (second,), (first, second), (first,)][turns])
    return flipped.swapaxes(first, second) if turns % 2 else flipped


def _rollaxis(a: Any, axis: int, start: int = 0) -> Tensor:
    x = viewable(a)
    axis = one_axis(axis, x.ndim)
    if not -x.ndim <= start <= x.ndim:
        raise OutOfRangeError(f"start {start} is out of range for rank {x.ndim}")
    start += x.ndim if start < 0 else 0
    return tw.moveaxis(x, axis, start - (axis < start))


def _known_layout(x: Tensor) -> layouts.Layout:
    known_shape(x)
    return layout_of(x)  # type: ignore[return-value]


def _sliding(x: Any, window_shape: Any, axis: Any = None, *, writeable: bool = False) -> Tensor:
    x = viewable(x)
    layout, sizes = _known_layout(x), integers(window_shape, "a window's size")
    axes = None if axis is None else tuple(one_axis(a, x.ndim) for a in integers(axis, "an axis"))
    try:
        slide = functools.partial(
            sliding_window_view, window_shape=sizes, axis=axes, writeable=writeable
        )
        return changed_layout(x, layout, slide)
    except ValueError as error:
        raise InvalidArgumentError(f"sliding_window_view of shape {x.shape}: {error}") from None


def _as_strided(x: Any, shape: Any = None, strides: Any = None, writeable: bool = True) -> Tensor:
    x = inner = in_memory_order(viewable(x))
    while type(inner) is Converted:
        inner = inner._source
    layout = _known_layout(x)
    sizes = layout.shape if shape is None else integers(shape, "a size")
    if strides is None:
        in_order = x._contiguous or shape is not None
        strides = [s * x.itemsize for s in layouts.dense_strides(sizes)] if in_order else x.strides
    steps = integers(strides, "a stride")
    if len(steps) != len(sizes) or min(sizes, default=0) < 0:
        raise InvalidArgumentError(f"strides {steps} do not fit shape {sizes}")
    source = inner._source if type(inner) is Window else inner
    if any(step % inner.itemsize for step in steps) or not source._contiguous:
        raise UnimplementedError(f"strides {steps} must be whole elements of a known layout")
    steps = tuple(step // inner.itemsize for step in steps)
    reached = layouts.extent(layouts.offset_of(layout), sizes, steps)
    if reached and (reached.start < 0 or reached.stop > source.size):
        raise OutOfRangeError(f"shape {sizes} with these strides reaches outside the base")
    return changed_layout(x, layout, lambda own: as_strided(own, sizes, steps, writeable=writeable))


def _copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    if not isinstance(dst, Tensor):
        np.copyto(dst, np.asarray(src), casting, np.asarray(where))
        return
    # A Python number takes the dtype that it would have beside `dst`.
    x = as_tensor(src, result_dtype(dst.dtype, src)) if type(src) in WEAK else as_tensor(src)
    extra = max(x.ndim - dst.ndim, 0)
    source = tw.squeeze(x, axis=tuple(range(extra))) if extra else x
    writing(dst, [source, where], lambda: store(source, dst, casting, where))


_VERSIONS: dict[Any, Callable[..., Any]] = {
    as_strided: _as_strided,
    np.array_split: _array_split,
    np.astype: lambda x, dtype, /, *, copy=True: x.astype(dtype, copy=copy),
    np.atleast_1d: _each_at_least(1),
    np.atleast_2d: _each_at_least(2),
    np.atleast_3d: _each_at_least(3),
    np.broadcast_arrays: _broadcast_arrays,
    np.broadcast_to: lambda array, shape: tw.broadcast_to(array, shape),
    np.copy: lambda a, order="K": tw.asarray(a).copy(order),
    np.copyto: _copyto,
    np.diagonal: lambda a, offset=0, axis1=0, axis2=1: a.diagonal(offset, axis1, axis2),
    np.dsplit: _splitting(2, 3),
    np.expand_dims: lambda a, axis: tw.expand_dims(a, axis=axis),
    np.flip: lambda m, axis=None: tw.flip(m, axis=axis),
    np.fliplr: lambda m: tw.flip(m, axis=1),
    np.flipud: lambda m: tw.flip(m, axis=0),
    np.hsplit: _splitting(1, 1),
    np.matrix_transpose: tw.matrix_transpose,
    np.may_share_memory: lambda a, b, /: shares_memory(a, b, exactly=False),
    np.ravel: lambda a, order="C": a.ravel(order),
    np.rollaxis: _rollaxis,
    np.rot90: _rot90,
    np.shares_memory: lambda a, b, /: shares_memory(a, b, exactly=True),
    np.split: _split,
    np.vsplit: _splitting(0, 2),
    sliding_window_view: _sliding,
}
implement_all(_VERSIONS)
VIEWS.update(_VERSIONS)
