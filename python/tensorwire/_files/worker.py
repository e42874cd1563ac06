"""Files on a worker's own disk. Only their headers pass through the client."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core.convert import as_tensor
from .._core.device import DeviceLike
from .._core.dispatch import apply, apply_many, op
from .._core.dtypes import as_dtype
from .._core.scope import as_device
from .._core.tensor import Tensor
from ..errors import DTypeError, FailedPreconditionError, InvalidArgumentError
from . import disk
from .snapshot import Contents, header, snapshot

#: The most tensors that one op reads. An op has at most 65,536 results, and one is the version.
BATCH = (1 << 16) - 1


def read(path: disk.PathLike, *, device: DeviceLike, rows: slice | None = None) -> Any:
    """Reads a dict of tensors from a safetensors file on a worker, or a tensor from a .npy file.

    `path` is beneath the worker's `--data-dir`. With `rows`, only that slice of each tensor's
    first axis is read. This returns once the tensors are in the worker's memory.
    """
    path, device = disk.decoded(path), as_device(device)
    if rows is not None and not isinstance(rows, slice):
        raise DTypeError(f"rows must be a slice, not {type(rows).__name__}")
    name = _bytes_tensor(os.fsencode(path))
    listing = apply(op("TwListFile"), name, device=device)
    file_format, entries = json.loads(listing.numpy().tobytes())
    with disk.explained(f"cannot read {path!r}"):
        chosen = [] if rows is None else [_selection(rows, shape) for _, _, shape in entries]
    tensors: list[Tensor] = []
    versions = []
    for first in range(0, len(entries), BATCH):
        batch = slice(first, first + BATCH)
        dtypes = tuple(as_dtype(dtype) for _, dtype, _ in entries[batch])
        reader = op("TwReadFile", dtypes=dtypes, first=first)
        selections = as_tensor(np.array(chosen[batch], np.int64))
        *found, version = apply_many(reader, name, listing, selections, device=device)
        tensors += [x.wait() for x in found]
        versions.append(version)
    if any(version.tolist() != versions[0].tolist() for version in versions[1:]):
        raise FailedPreconditionError(
            f"cannot read {path!r}: it was replaced while it was being read"
        )
    if file_format == "npy":
        return tensors[0]
    return {entry[0]: x for entry, x in zip(entries, tensors, strict=True)}


def _selection(rows: slice, shape: Sequence[int]) -> tuple[int, int, int]:
    """Returns the start, the step and the count."""
    if not shape:
        raise InvalidArgumentError("it holds a tensor of rank 0, which has no rows")
    try:
        chosen = range(shape[0])[rows]
    except TypeError as error:
        raise DTypeError(f"rows is {rows}: {error}") from None
    except ValueError as error:
        raise InvalidArgumentError(f"rows is {rows}: {error}") from None
    return chosen.start, chosen.step if len(chosen) > 1 else 1, len(chosen)


def write(path: disk.PathLike, tensors: Contents, *, device: DeviceLike) -> None:
    """Is `save` for a file beneath a worker's `--data-dir`. Missing folders are made.

    Tensors on other workers go straight to this one, which holds them all while it writes.
    """
    path, device = disk.decoded(path), as_device(device)
    with disk.explained(f"cannot write {path!r}"):
        held = snapshot(path, tensors)
        start = header(path, held)
    name = _bytes_tensor(os.fsencode(path))
    apply(op("TwWriteFile"), name, _bytes_tensor(start), *held.values(), device=device).wait()


def _bytes_tensor(data: bytes) -> Tensor:
    return as_tensor(np.frombuffer(data, np.uint8))
