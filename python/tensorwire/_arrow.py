"""Tensors as Arrow arrays, and Arrow arrays as NumPy's."""

import json
import math
from typing import Any

import nanoarrow as na
import numpy as np
from numpy.typing import NDArray

from ._tensor import Tensor
from .errors import DTypeError, InvalidArgumentError

_EXTENSION_NAME = b"ARROW:extension:name"
_EXTENSION_METADATA = b"ARROW:extension:metadata"
_FIXED_SHAPE_TENSOR = b"arrow.fixed_shape_tensor"

# By the format string of the C data interface.
_DTYPES = dict(zip("bcCsSiIlLefg", map(np.dtype, "?bBhHiIqQefd"), strict=True))
_FORMATS = {dtype: code for code, dtype in _DTYPES.items()}


def to_arrow(x: Tensor, requested_schema: object) -> tuple[object, object]:
    """Returns the capsules of the schema and the array."""
    if x.dtype not in _FORMATS:
        raise DTypeError(f"Arrow has no type for {x.dtype}")
    if not x.ndim:
        raise InvalidArgumentError("Arrow has no array of rank 0; reshape the tensor to (1,)")
    array = x.numpy()
    values = array.reshape(-1)
    data = np.packbits(values, bitorder="little") if array.dtype == bool else values
    schema = na.c_schema(na.uint8()).modify(format=_FORMATS[array.dtype])
    exported = na.c_array_from_buffers(schema, array.size, [None, data.view(np.uint8)], 0)
    if array.ndim > 1:
        metadata = {
            _EXTENSION_NAME: _FIXED_SHAPE_TENSOR,
            _EXTENSION_METADATA: json.dumps({"shape": array.shape[1:]}).encode(),
        }
        schema = schema.modify(
            format=f"+w:{math.prod(array.shape[1:])}",
            children=[schema.modify(name="item")],
            metadata=metadata,
        )
        exported = na.c_array_from_buffers(schema, len(array), [None], 0, children=[exported])
    capsules: tuple[object, object] = exported.__arrow_c_array__()
    return capsules


def from_arrow(source: object) -> NDArray[Any]:
    """Returns a view of an Arrow array's memory; bools and several chunks are copied."""
    if hasattr(source, "__arrow_c_array__"):
        return _to_numpy(na.c_array(source))
    with na.c_array_stream(source) as stream:
        schema = stream.get_schema()
        chunks = [_to_numpy(chunk) for chunk in list(stream) or [na.c_array([], schema)]]
    return chunks[0] if len(chunks) == 1 else np.concatenate(chunks)


def _to_numpy(array: Any) -> NDArray[Any]:
    schema = array.schema
    if array.view().null_count:
        raise InvalidArgumentError("the Arrow array holds nulls, which a tensor cannot")
    start, stop = array.offset, array.offset + array.length
    if schema.format.startswith("+w:"):
        width = int(schema.format[3:])
        rows = _to_numpy(array.child(0)[start * width : stop * width])
        return _shaped(rows.reshape(array.length, width, *rows.shape[1:]), schema)
    if schema.format not in _DTYPES or schema.dictionary is not None:
        raise DTypeError(f"a tensor cannot hold Arrow's type {na.Schema(schema).type.name}")
    dtype = _DTYPES[schema.format]
    if not array.length:
        return np.empty(0, dtype)
    data = np.frombuffer(array.view().buffer(1), np.uint8)
    if dtype == np.bool_:
        return np.unpackbits(data, count=stop, bitorder="little")[start:].view(dtype)
    return data[start * dtype.itemsize : stop * dtype.itemsize].view(dtype)


def _shaped(rows: NDArray[Any], schema: Any) -> NDArray[Any]:
    metadata = dict(schema.metadata.items()) if schema.metadata else {}
    if metadata.get(_EXTENSION_NAME) != _FIXED_SHAPE_TENSOR:
        return rows
    layout = json.loads(metadata[_EXTENSION_METADATA])
    physical = rows.reshape(len(rows), *layout["shape"])
    order = layout.get("permutation") or range(len(layout["shape"]))
    return physical.transpose(0, *(axis + 1 for axis in order))
