"""Memory passed between NumPy and the core: shared through Arrow's C data interface, or copied."""

from __future__ import annotations

import functools
import importlib
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from .. import _bridge
from . import layouts
from .dtypes import CODES, DType

if TYPE_CHECKING:
    from .tensor import Tensor


@functools.cache
def _arrow() -> tuple[Any, Any]:
    """Returns nanoarrow's array functions and the schema of bytes, imported at first use."""
    arrays = importlib.import_module("nanoarrow.c_array")
    nanoarrow = importlib.import_module("nanoarrow")
    return arrays, nanoarrow.c_schema(nanoarrow.uint8())


def is_shareable(array: NDArray[Any]) -> bool:
    """Returns whether the core can read the array's memory as it is."""
    flags = array.flags
    return flags.c_contiguous and flags.aligned and array.dtype.isnative


def copy_in(array: NDArray[Any]) -> int:
    """Returns the number of a local tensor that holds a copy of a shareable array."""
    return _bridge.copy_buffer(array, CODES[array.dtype])


def borrow(array: NDArray[Any], *, writable: bool = False) -> Tensor:
    """Returns a local tensor that shares a shareable array's memory.

    Writes to it change the array if `writable`, and otherwise give it memory of its own first.
    """
    if not array.size:
        return _bridge.wrap(copy_in(array))
    arrays, schema = _arrow()
    buffers = [None, array.reshape(-1).view(np.uint8)]
    exported = arrays.c_array_from_buffers(
        schema, array.nbytes, buffers, null_count=0, validation_level="none"
    )
    x = _bridge.wrap(_bridge.borrow(CODES[array.dtype], array.shape, exported._addr(), writable))
    x._borrowed = array if writable else True
    return x


def borrow_strided(array: NDArray[Any]) -> Tensor | None:
    """Returns a tensor that shares the memory of a writable array, if its strides allow that."""
    size, flags = array.itemsize, array.flags
    plain = type(array) is np.ndarray and array.dtype in CODES and flags.aligned
    if not plain or layouts.may_overlap(array.shape, array.strides) or not flags.writeable:
        return None
    if any(stride % size for stride in array.strides):
        return None
    strides = [stride // size for stride in array.strides]
    reached = layouts.extent(0, array.shape, strides)
    lowest = array[tuple(slice(-1, None) if stride < 0 else slice(1) for stride in strides)]
    memory = borrow(as_strided(lowest, (len(reached),), (size,)), writable=True)
    return _bridge.window(memory, layouts.at(-reached.start, array.shape, strides))


def copy_out(number: int, dtype: DType, shape: tuple[int, ...], site: int) -> NDArray[Any]:
    """Waits for a tensor and returns a read-only copy."""
    array = np.empty(shape, dtype)
    _bridge.copy_out(number, _bridge.address(array), array.nbytes, site)
    array.setflags(write=False)
    return array


def export(number: int, dtype: DType, site: int) -> NDArray[Any]:
    """Waits for a tensor and returns a read-only view, which keeps the memory alive by itself."""
    arrays, schema = _arrow()
    imported = arrays.allocate_c_array(schema)
    shape = _bridge.export(number, imported._addr(), site)
    if 0 in shape:
        array = np.empty(shape, dtype)
        array.flags.writeable = False
        return array
    return np.frombuffer(imported.view().buffer(1), dtype).reshape(shape)
