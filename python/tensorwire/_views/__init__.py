"""Views: tensors that show another's elements, as NumPy's do.

The core's tensors stay dense values. A view turns each read and write into ops on its base, so
workers, traces and gradients need to know nothing of views.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._bridge import quick_layout, window
from .._core import layouts
from .._core.convert import asarray
from .._core.dispatch import apply
from .._core.layouts import Layout
from .._core.op import COPY
from .._core.scope import current_scope
from .._core.tensor import Tensor
from . import ordering as ordering
from .base import View as View
from .base import awaited_shape
from .base import true_layout as true_layout
from .kinds import Computed as Computed
from .kinds import Converted, Member
from .kinds import Window as Window


def viewable(x: Any) -> Tensor:
    """Returns the tensor that a view of `x` shows. A scalar has no views, so it is copied."""
    if not isinstance(x, Tensor) or x._is_scalar:
        x = asarray(x)
    if x._packed and (where := current_scope().device) is not None:
        return Member(x, where)
    return x  # type: ignore[no-any-return]


def layout_of(x: Tensor) -> Layout | None:
    """Returns the layout that a window on `x` starts from, or None if a size is unknown."""
    if type(x) is Window:
        return x._layout  # type: ignore[no-any-return]
    if (layout := quick_layout(x)) is not None:
        return layout  # type: ignore[no-any-return]
    if type(x) is Converted:
        return layout_of(x._source)
    shape = x._static_shape
    return None if None in shape else layouts.dense(shape)


def changed_layout(x: Tensor, layout: Layout, change: Callable[[Layout], Layout]) -> Tensor:
    """Returns the view of a viewable `x` that a function makes of its `layout`."""
    if type(x) is Converted:
        return x._of(changed_layout(x._source, layout, change))
    return window(x, change(layout))


def view(
    x: Tensor,
    on_layout: Callable[[Layout], Layout],
    on_tensor: Callable[[Tensor], Tensor],
    **options: Any,
) -> Tensor:
    """Returns the view of a viewable `x` that NumPy's function gives, or else the ops.

    The ops serve where a size is unknown, and to refuse what NumPy refuses. The options are those
    of `Computed`.
    """
    if (layout := layout_of(x)) is not None:
        try:
            return changed_layout(x, layout, on_layout)
        except (ValueError, IndexError, TypeError, OverflowError):
            pass
    return Computed(x, on_tensor, on_layout=on_layout, **options)


def reshapes_as_view(x: Tensor, shape: tuple[int, ...]) -> bool | None:
    """Whether NumPy would reshape a viewable `x` without a copy, or None if a trace cannot tell.

    It waits for sizes that matter.
    """
    if (layout := true_layout(x)) is None:
        old = [size for size in x._static_shape if size != 1]
        new = [size for size in shape if size != 1]
        kept = len(old) == len(new) and all(n in (m, -1) for m, n in zip(old, new, strict=True))
        if x._contiguous or kept or len(old) <= 1:  # which holds for any strides
            return True
        layout = true_layout(x, awaited_shape)
    return None if layout is None else layouts.can_reshape(layout, shape)


def is_contiguous(x: Tensor) -> bool | None:
    """Whether NumPy's array would be row-major with no gaps, or None if a trace cannot tell."""
    if x._contiguous:
        return True
    layout = true_layout(x, awaited_shape)
    return None if layout is None else layouts.is_contiguous(layout)


def is_same_window(a: Tensor, b: Tensor) -> bool:
    """Whether two tensors are known to show the same elements in the same way."""
    if type(a) is Converted and type(b) is Converted:
        return (a._convert is b._convert) and is_same_window(a._source, b._source)
    if type(a) is not Window or type(b) is not Window:
        return a is b
    source: Tensor = b._source
    if type(source) is Member and source._device == current_scope().device:
        source = source._source
    return a._source is source and layouts.same(a._layout, b._layout)


def is_transposed(x: Tensor) -> bool:
    """Whether `x` is a window on matrices whose elements lie column by column."""
    if type(x) is not Window or len(shape := x._layout.shape) < 2 or 1 in shape[-2:]:
        return False
    strides = x._layout.strides
    return bool(0 < abs(strides[-2]) < abs(strides[-1]))


def read_only(x: Tensor) -> Tensor:
    """Returns a view of all of `x` that refuses writes."""
    return view(
        viewable(x),
        lambda layout: np.broadcast_to(layout, layout.shape),
        lambda source: source._value(),
        readonly=True,
    )


def own(x: Tensor) -> Tensor:
    """Returns the elements of a view as a tensor of their own, and any other tensor as it is."""
    return x if x._source is None else apply(COPY, x)


def own_in_order(x: Tensor, order: layouts.Order) -> Tensor:
    """Is `own` for a new result, to which it gives an order."""
    return ordering.with_order(own(x), order)
