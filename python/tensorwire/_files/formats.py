"""The headers of .npy and safetensors files. Nothing here unpickles or evaluates anything."""

from __future__ import annotations

import io
import json
import math
import re
import reprlib
from collections.abc import Mapping
from typing import IO, Any, NamedTuple

import numpy as np

from .._dtypes import DType, as_dtype
from ..errors import DTypeError, InvalidArgumentError

NPY_MAGIC = b"\x93NUMPY"
_MAX_NPY_HEADER = 10_000
_MAX_SAFETENSORS_HEADER = 100_000_000
_METADATA = "__metadata__"
# Millions of numbers would take seconds to read. Inside a JSON string, a quote has a backslash.
_LONG_LIST = rb'"(?:shape|data_offsets)"\s*:\s*\[(?:[^][,]*+,){64}'

# Dtypes go by name, so that bfloat16 is loaded only for a file that holds it.
_SAFETENSORS_DTYPES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    "C64": "complex64",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}
_SAFETENSORS_NAMES = {dtype: name for name, dtype in _SAFETENSORS_DTYPES.items()}
_NPY_DTYPES = {*_SAFETENSORS_NAMES, "complex128"} - {"bfloat16"}


class Entry(NamedTuple):
    """How a tensor is stored. The dtype has the file's byte order."""

    dtype: DType
    shape: tuple[int, ...]
    fortran: bool = False

    @property
    def nbytes(self) -> int:
        """The size of the data."""
        return math.prod(self.shape) * self.dtype.itemsize


def encode_npy(entry: Entry) -> bytes:
    """Returns all of a .npy file that comes before the data."""
    if entry.dtype.name not in _NPY_DTYPES:
        raise DTypeError(f"a .npy file cannot hold {entry.dtype}: pass a dict, for safetensors")
    header = io.BytesIO()
    fields = {"descr": entry.dtype.str, "fortran_order": False, "shape": entry.shape}
    np.lib.format.write_array_header_1_0(header, fields)
    return header.getvalue()


def encode_safetensors(entries: Mapping[str, Entry]) -> bytes:
    """Returns all of a safetensors file that comes before the data, which follows in order."""
    items, offset = {}, 0
    for name, entry in entries.items():
        if name == _METADATA or any("\ud800" <= c <= "\udfff" for c in name):
            raise InvalidArgumentError(f"safetensors does not allow the name {name!r}")
        if entry.dtype.name not in _SAFETENSORS_NAMES:
            raise DTypeError(
                f"safetensors cannot hold {name!r}, which is {entry.dtype}: "
                "store its real and imaginary parts, or the tensor alone in a .npy file"
            )
        items[name] = {
            "dtype": _SAFETENSORS_NAMES[entry.dtype.name],
            "shape": entry.shape,
            "data_offsets": (offset, offset + entry.nbytes),
        }
        offset += entry.nbytes
    text = json.dumps(items, separators=(",", ":"), ensure_ascii=False).encode()
    text += b" " * (-len(text) % 8)
    if len(text) > _MAX_SAFETENSORS_HEADER:
        raise InvalidArgumentError("the tensors' names are more than a safetensors header holds")
    return len(text).to_bytes(8, "little") + text


def _damaged(reason: object) -> InvalidArgumentError:
    return InvalidArgumentError(f"its header is damaged: {reason!s:.200}")


def _require(size: int, needed: int) -> None:
    if size < needed:
        raise InvalidArgumentError(f"it is truncated: it has {size} bytes of at least {needed}")


def foreign() -> InvalidArgumentError:
    """The error for a file in no format that we know."""
    return InvalidArgumentError("it is not a safetensors, .npy or .npz file")


def _checked_shape(shape: Any) -> tuple[int, ...]:
    if (
        not isinstance(shape, list | tuple)
        or len(shape) > 64
        or not all(type(n) is int and n >= 0 for n in shape)
        or math.prod(n or 1 for n in shape) > 2**44
    ):
        raise _damaged(f"no tensor has shape {reprlib.repr(shape)}")
    return tuple(shape)


def parse_npy(file: IO[bytes], size: int) -> Entry:
    """Reads a .npy file of `size` bytes up to its data, which is all there."""
    prefix = file.read(8)
    if prefix[:6] != NPY_MAGIC:
        raise InvalidArgumentError("it is not a .npy file")
    _require(len(prefix), 8)
    major, minor = prefix[6:]
    if major not in (1, 2, 3) or minor:
        raise InvalidArgumentError(f"its format version is {major}.{minor}, not 1.0, 2.0 or 3.0")
    length_bytes = 2 if major == 1 else 4
    length = int.from_bytes(file.read(length_bytes), "little")
    if length > _MAX_NPY_HEADER:
        raise _damaged(f"it claims to take {length} bytes")
    start = 8 + length_bytes + length
    _require(size, start)
    # Versions differ only in the field that was just read, and in how field names are encoded.
    header = io.BytesIO(length.to_bytes(4, "little") + file.read(length))
    try:
        shape, fortran, dtype = np.lib.format.read_array_header_2_0(header)
    except Exception as error:  # NumPy lets through whatever Python's tokenizer and parser raise.
        raise _damaged(error) from None
    if dtype.hasobject:
        raise DTypeError("it holds pickled Python objects, which are never loaded")
    if dtype.name not in _NPY_DTYPES:
        raise DTypeError(f"it holds dtype {dtype}, which a tensor cannot")
    entry = Entry(dtype, _checked_shape(shape), fortran)
    _require(size, start + entry.nbytes)
    return entry


def parse_safetensors(file: IO[bytes], size: int) -> dict[str, Entry]:
    """Reads a safetensors file of `size` bytes up to its data, and lists that in order."""
    length = int.from_bytes(file.read(8), "little")
    if length > _MAX_SAFETENSORS_HEADER:
        raise foreign()
    _require(size, 8 + length)
    text = file.read(length)
    if re.search(_LONG_LIST, text):
        raise _damaged("no tensor has so long a shape or so many data_offsets")
    try:
        items = json.loads(text.decode())
    except (ValueError, RecursionError):
        items = None
    if not isinstance(items, dict):
        raise _damaged("it is not a JSON object in UTF-8")
    items.pop(_METADATA, None)
    placed = [(*_safetensors_item(name, item), name) for name, item in items.items()]
    entries, end = {}, 0
    for offsets, entry, name in sorted(placed, key=lambda found: found[0]):
        if offsets != [end, end + entry.nbytes]:
            raise _damaged(f"the data_offsets of {name!r} do not fit its shape and its neighbours")
        entries[name], end = entry, offsets[1]
    _require(size, 8 + length + end)
    if extra := size - (8 + length + end):
        raise InvalidArgumentError(f"it has {extra} bytes after its last tensor")
    return entries


def _safetensors_item(name: str, item: Any) -> tuple[list[int], Entry]:
    match item:
        case {"dtype": str(dtype), "shape": shape, "data_offsets": [int(begin), int(end)]}:
            if dtype not in _SAFETENSORS_DTYPES:
                raise DTypeError(f"{name!r} has dtype {dtype!r:.40}, which a tensor cannot hold")
            return [begin, end], Entry(as_dtype(_SAFETENSORS_DTYPES[dtype]), _checked_shape(shape))
    raise _damaged(f"{name!r} needs a dtype, a shape and two data_offsets")
