"""What a worker is to write, as the JSON of the core's `files.Plan`."""

from __future__ import annotations

import base64
from collections.abc import Mapping
from typing import Any

from .._core.dtypes import CODES
from .._core.tensor import Tensor, known_shape
from ..errors import InvalidArgumentError
from .formats import format_named
from .snapshot import header

#: The most bytes in a chunk of Zarr, before it is compressed.
CHUNK = 4 << 20


def plan(path: str, tensors: Mapping[str, Tensor], zarr_format: int, parts: bool) -> dict[str, Any]:
    """Describes a snapshot's file. With `parts`, Parquet is a directory of files."""
    arrays = [
        {"Name": name, "DType": CODES[x.dtype], "Shape": known_shape(x)}
        for name, x in tensors.items()
    ]
    file_format = format_named(path)
    if file_format in ("npy", "safetensors"):
        return {"Arrays": arrays, "Header": base64.b64encode(header(path, tensors)).decode()}
    for name in tensors:
        if any("\ud800" <= c <= "\udfff" for c in name):
            raise InvalidArgumentError(f"the name {name!r} is not valid Unicode")
    if file_format == "parquet":
        return {"Arrays": arrays, "Format": "parquet", "Directory": parts}
    return {
        "Arrays": arrays,
        "Format": "zarr",
        "Directory": True,
        "Single": list(tensors) == [""],
        "Version": zarr_format,
        "Chunks": [_chunk_shape(known_shape(x), x.itemsize) for x in tensors.values()],
    }


def _chunk_shape(shape: tuple[int, ...], itemsize: int) -> list[int]:
    """Takes whole axes from the last, then an even part of one, so that a chunk is one run."""
    room, chunk = max(CHUNK // itemsize, 1), []
    for size in reversed(shape):
        size = max(size, 1)
        count = -(-size // room)
        chunk.append(-(-size // count))
        room = room // size if count == 1 else 1
    return chunk[::-1]
