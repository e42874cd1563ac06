"""Tensors as Arrow arrays, and Arrow arrays as NumPy's."""

from __future__ import annotations

import json
import math
from typing import Any

import nanoarrow as na
import numpy as np
from numpy.typing import NDArray

from ..errors import DTypeError, InvalidArgumentError
from .tensor import Tensor

_EXTENSION_NAME = b"ARROW:extension:name"
_EXTENSION_METADATA = b"ARROW:extension:metadata"
_FIXED_SHAPE_TENSOR = b"arrow.fixed_shape_tensor"

# By the format string of the C data interface.
_DTYPES = dict(zip("bcCsSiIlLefg", map(np.dtype, "?bBhHiIqQefd"), strict=True))
_FORMATS = {dtype: code for code, dtype in _DTYPES.items()}
_OFFSETS: dict[str, np.dtype[Any]] = {"+l": np.dtype("i4"), "+L": np.dtype("i8")}


def to_arrow(x: Tensor, requested_schema: object) -> tuple[object, object]:
    """Returns the capsules of the schema and the array, in the requested type if there is one."""
    if x.dtype not in _FORMATS and requested_schema is None:
        raise DTypeError(f"Arrow has no type for {x.dtype}")
    if not x.ndim:
        raise InvalidArgumentError("Arrow has no array of rank 0; reshape the tensor to (1,)")
    array = x.numpy()
    schema = _own_schema(array) if requested_schema is None else na.c_schema(requested_schema)
    capsules: tuple[object, object] = _build(array, schema).__arrow_c_array__()
    return capsules


def _own_schema(array: NDArray[Any]) -> Any:
    schema = na.c_schema(na.uint8()).modify(format=_FORMATS[array.dtype])
    if array.ndim == 1:
        return schema
    metadata = {
        _EXTENSION_NAME: _FIXED_SHAPE_TENSOR,
        _EXTENSION_METADATA: json.dumps({"shape": array.shape[1:]}).encode(),
    }
    return schema.modify(
        format=f"+w:{math.prod(array.shape[1:])}",
        children=[schema.modify(name="item")],
        metadata=metadata,
    )


def _build(array: NDArray[Any], schema: Any) -> Any:
    """Returns an Arrow array of numbers, or of lists or tensors of them, with a row for each."""
    code, rows = schema.format, len(array)
    if code in _DTYPES and schema.dictionary is None and array.ndim == 1:
        values = _converted(array, _DTYPES[code])
        data = np.packbits(values, bitorder="little") if values.dtype == bool else values
        return na.c_array_from_buffers(schema, rows, [None, data.view(np.uint8)], 0)
    if array.ndim > 1 and (code in _OFFSETS or code.startswith("+w:")):
        # The innermost list takes all the axes that are left.
        innermost = not schema.child(0).n_children
        rest = () if innermost else array.shape[2:]
        width = math.prod(array.shape[1:]) if innermost else array.shape[1]
        fits = code in _OFFSETS or code == f"+w:{width}"
        if layout := _tensor_layout(schema):
            shape, order = layout
            fits = array.shape[1:] == tuple(shape[axis] for axis in order)
            array = array.transpose(0, *(np.argsort(order) + 1)) if fits else array
        if fits:
            buffers: list[Any] = [None]
            if code in _OFFSETS:
                buffers.append(_converted(np.arange(rows + 1) * width, _OFFSETS[code]))
            items = _build(array.reshape(rows * width, *rest), schema.child(0))
            return na.c_array_from_buffers(schema, rows, buffers, 0, children=[items])
    raise DTypeError(
        f"values of shape {array.shape} cannot be given Arrow's type {schema._to_string()}; "
        "convert the tensor with no type, and cast the result"
    )


def _converted(values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Casts as Arrow does by default: only floats are rounded, and only to other floats."""
    if values.dtype.kind == "c":
        raise DTypeError(f"Arrow has no type for {values.dtype}")
    with np.errstate(all="ignore"):
        result = np.ascontiguousarray(values, dtype)
        exact = dtype.kind in "iu" or (dtype.kind == "f" and values.dtype.kind in "iu")
        if exact and dtype != values.dtype:
            # Either comparison alone can be fooled, by rounding or by wrapping around.
            lost = (result != values) | (result.astype(values.dtype) != values)
            if lost.any():
                raise InvalidArgumentError(f"Arrow's {dtype} cannot hold {values[lost][0]}")
    return result


def from_arrow(source: object) -> NDArray[Any]:
    """Returns a view of an Arrow array's memory; bools, columns and several chunks are copied."""
    if hasattr(source, "__arrow_c_array__"):
        return _to_numpy(na.c_array(source))
    with na.c_array_stream(source) as stream:
        schema = stream.get_schema()
        chunks = [_to_numpy(chunk) for chunk in list(stream) or [na.c_array([], schema)]]
    return chunks[0] if len(chunks) == 1 else np.concatenate(chunks)


def _to_numpy(array: Any, first: int = 0, count: int | None = None) -> NDArray[Any]:
    """Returns `count` of an array's rows, from number `first` on."""
    schema, count = array.schema, array.length if count is None else count
    start = array.offset + first
    stop = start + count
    is_list = schema.format.startswith("+w:")
    if is_list or schema.format in (*_DTYPES, "+s"):
        # The count of nulls is that of all the rows, and may be unknown.
        validity = array.null_count and count and array.buffers[0]
        if validity and not _bits(array.view().buffer(0), start, stop).all():
            raise InvalidArgumentError("the Arrow array holds nulls, which a tensor cannot")
    if is_list:
        width = int(schema.format[3:])
        rows = _to_numpy(array.child(0), start * width, count * width)
        return _shaped(rows.reshape(count, width, *rows.shape[1:]), schema)
    if schema.format == "+s":
        return _table([_to_numpy(column, start, count) for column in array.children], count)
    if schema.format not in _DTYPES or schema.dictionary is not None:
        raise DTypeError(f"a tensor cannot hold Arrow's type {na.Schema(schema).type.name}")
    dtype = _DTYPES[schema.format]
    if not count:
        return np.empty(0, dtype)
    if dtype == np.bool_:
        return _bits(array.view().buffer(1), start, stop)
    data = np.frombuffer(array.view().buffer(1), np.uint8)
    return data[start * dtype.itemsize : stop * dtype.itemsize].view(dtype)


def _bits(buffer: Any, start: int, stop: int) -> NDArray[np.bool_]:
    data = np.frombuffer(buffer, np.uint8)[start // 8 : (stop + 7) // 8]
    return np.unpackbits(data, bitorder="little")[start % 8 :][: stop - start].view(np.bool_)


def _table(columns: list[NDArray[Any]], rows: int) -> NDArray[Any]:
    """Returns the columns of a record batch side by side, in their common dtype."""
    if len({column.shape for column in columns}) > 1:
        shapes = ", ".join(str(column.shape) for column in columns)
        raise InvalidArgumentError(f"the Arrow columns differ in shape: {shapes}")
    return np.stack(columns, axis=1) if columns else np.empty((rows, 0))


def _tensor_layout(schema: Any) -> tuple[list[int], list[int]] | None:
    """Returns a `fixed_shape_tensor`'s stored shape, and the stored axis of each of its own."""
    metadata = dict(schema.metadata.items()) if schema.metadata else {}
    if metadata.get(_EXTENSION_NAME) != _FIXED_SHAPE_TENSOR:
        return None
    layout = json.loads(metadata[_EXTENSION_METADATA])
    return layout["shape"], layout.get("permutation") or list(range(len(layout["shape"])))


def _shaped(rows: NDArray[Any], schema: Any) -> NDArray[Any]:
    if (layout := _tensor_layout(schema)) is None:
        return rows
    shape, order = layout
    return rows.reshape(len(rows), *shape).transpose(0, *(axis + 1 for axis in order))
