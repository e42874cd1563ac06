"""Views and NumPy's memory: sharing it in both directions, and telling what overlaps."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from .._bridge import unshare, window, written
from .._core import handoff, layouts
from .._core.convert import ints
from .._core.dispatch import apply_here, op
from .._core.tensor import Tensor
from ..errors import UnimplementedError
from . import layout_of, true_layout
from .kinds import Computed, Converted, Member, Window

_BYTE = np.empty(1, np.uint8)


def can_lend(x: Tensor) -> bool:
    """Whether `x` is a local array, or a window on one, that another library could be given.

    A negative stride aborts PyTorch.
    """
    if type(x) is Window:
        return x._writable and min(x._layout.strides, default=0) >= 0 and can_lend(x._source)
    return type(x) is Tensor and not x.device._id and not x._is_scalar


def lend(x: Tensor) -> NDArray[Any]:
    """Returns a read-only array over the elements of `x`, which `can_lend`.

    From then on its root is like a tensor made from a writable array: the memory is shared with
    its views and with no copy, so a library that writes to it all the same harms nothing else.
    """
    root = x._root
    if not x.size:
        return x.numpy()
    if not isinstance(root._borrowed, np.ndarray):
        written(root)  # what its views have cached may be in the same memory
        unshare(root.wait()._h)
        shared = handoff.borrow(root.numpy(), writable=True)
        root._h, shared._h, root._borrowed = shared._h, root._h, shared._borrowed
    array: NDArray[Any] = _array(x)
    array.flags.writeable = False
    return array


def shares_memory(a: Any, b: Any, *, exactly: bool) -> bool:
    """Whether a write to one may show in the other."""
    overlap = np.shares_memory if exactly else np.may_share_memory
    if isinstance(a, Tensor) and isinstance(b, Tensor) and a._root is b._root:
        if exactly and not (_is_mapped(a) and _is_mapped(b)):
            raise UnimplementedError(
                "only the device knows which elements these views show; use np.may_share_memory"
            )
        if type(a) is type(b) is Converted and exactly and a._convert is not b._convert:
            return False
        mapped = _is_mapped(a) and _is_mapped(b)
        return not mapped or bool(overlap(_places(a), _places(b)))
    arrays = [_array(x) for x in (a, b)]
    return not any(array is None for array in arrays) and bool(overlap(*arrays))


def within_base(x: Tensor) -> NDArray[Any]:
    """Returns a view as NumPy would have it: a read-only view of all the elements of its base."""
    if type(x) is not Window or not _is_mapped(x):
        raise UnimplementedError("only the device knows the strides of this view; copy it first")
    return _spread(true_layout(x), np.asarray(x._source).ravel("K"))


def in_memory_order(x: Tensor) -> Tensor:
    """Returns a view like `x` whose layout counts its base's elements as NumPy would store them."""
    root = x._source if type(x) is Window else x
    if root._order is None or (layout := true_layout(x)) is None:
        return x
    axes = ints(root._order)
    stored = Computed(root, lambda source: apply_here(op("Transpose"), source, axes))
    stored._gapless = True
    return window(stored, layout if x._writable else np.broadcast_to(layout, layout.shape))


def _is_mapped(x: Tensor) -> bool:
    """Whether its layout counts the elements of its root."""
    source = x._source
    if type(x) is Converted:
        return _is_mapped(source)
    direct = source is None or (type(x) is Window and type(source) is Member)
    return (direct or (type(x) is Window and source._source is None)) and layout_of(x) is not None


def _places(x: Tensor) -> NDArray[Any]:
    """Returns an array with a byte for each element of its root that a mapped tensor shows."""
    return _places(x._source) if type(x) is Converted else _spread(true_layout(x), _BYTE)


def _spread(layout: Any, memory: NDArray[Any]) -> NDArray[Any]:
    """Returns the array with a layout over that memory. It may be unsafe to read."""
    strides = [step * memory.itemsize for step in (layouts.offset_of(layout), *layout.strides)]
    return as_strided(memory, (2, *layout.shape), strides)[1, ...]


def _array(x: Any) -> Any:
    if not isinstance(x, Tensor):
        return x
    memory = x._root._borrowed
    if not isinstance(memory, np.ndarray):
        return None
    return _spread(layout_of(x), memory.reshape(-1)) if _is_mapped(x) else memory
