"""The headers of .npy and safetensors files. They are written here, and parsed in the core."""

from __future__ import annotations

import io
import json
import math
from collections.abc import Mapping
from typing import IO, NamedTuple, cast

import numpy as np

from .. import _bridge
from .._core.dtypes import BY_CODE, DType
from ..errors import DTypeError, InvalidArgumentError

_MAX_SAFETENSORS_HEADER = 100_000_000
_METADATA = "__metadata__"
_ENDINGS = {".npy": "npy", ".zarr": "zarr"} | dict.fromkeys((".parquet", ".parq", ".pq"), "parquet")

# Dtypes go by name, so that bfloat16 is loaded only for a file that holds it.
_SAFETENSORS_NAMES = {
    "bool": "BOOL",
    "bfloat16": "BF16",
    "complex64": "C64",
    **{f"float{bits}": f"F{bits}" for bits in (16, 32, 64)},
    **{f"int{bits}": f"I{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"U{bits}" for bits in (8, 16, 32, 64)},
}
_NPY_DTYPES = {*_SAFETENSORS_NAMES, "complex128"} - {"bfloat16"}


def format_named(path: str) -> str:
    """Returns the format in which a file of that name is written."""
    return _ENDINGS.get(path[path.rfind(".") :].lower(), "safetensors")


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


def read_header(file: IO[bytes], size: int) -> tuple[str, dict[str, Entry]]:
    """Reads a file of `size` bytes up to its data, which is all there, and lists that in order.

    The format is "npy", whose entry has an empty name, "safetensors" or "zip".
    """
    start = b""
    while (found := _bridge.parse_header(start, size)).needs:
        start += file.read(found.needs - len(start))
        if len(start) < found.needs:
            raise InvalidArgumentError("it is truncated: its header ends early")
    entries = {}
    for name, code, shape, _, fortran, big_endian in found.entries:
        dtype = BY_CODE[code].newbyteorder(">") if big_endian else BY_CODE[code]
        entries[name] = Entry(dtype, cast("tuple[int, ...]", shape), fortran)
    return found.format, entries
