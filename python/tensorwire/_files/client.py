"""This process's files, moved to and from devices a piece at a time."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from .. import _array as xp
from .._array.sharding import shard
from .._core import scope
from .._core.convert import asarray
from .._core.device import CPU, Device, DeviceLike
from .._core.mesh import Mesh
from .._core.progress import Progress
from .._core.tensor import Tensor
from ..errors import InvalidArgumentError
from . import disk, formats, names, restore, shares
from .catalog import catalog
from .snapshot import Contents, header, snapshot

#: The bytes that move between two looks at the progress bar. Every element's size divides it.
PIECE = 16 << 20


def save(path: disk.PathLike, tensors: Contents) -> None:
    """Saves nested tensors as safetensors, or one tensor if `path` ends in ".npy".

    A tensor is named by the keys, fields and places that lead to it, as in "layers.0.weight".
    Variables are read at one instant, between other threads' ops and calls. This returns once the
    file is whole and on the disk; until then, an earlier file at `path` stays as it was.
    """
    path = disk.decoded(path)
    context = f"cannot save {path!r}"
    with scope.device(None):
        with disk.explained(context):
            if formats.format_named(path) in ("parquet", "zarr"):
                raise InvalidArgumentError("only tw.write writes Parquet and Zarr, on workers")
            held = snapshot(path, tensors)
            start = header(path, held)
        progress = Progress(
            f"Saving {os.path.basename(path)}", sum(x.nbytes for x in held.values())
        )
        with disk.explained(context), disk.replacing(path) as file, progress:
            file.write(start)
            for name in list(held):
                for piece in _pieces(held.pop(name)):
                    progress.advance(file.write(piece.data))


def _pieces(x: Tensor) -> Iterator[NDArray[np.uint8]]:
    if isinstance(x.device, Mesh) and x.nbytes > PIECE:
        for part in _parts(x):
            yield from _pieces(part)
    elif x.device != CPU and x.nbytes > PIECE:
        flat, count = xp.reshape(x, (-1,)), PIECE // x.itemsize
        for start in range(0, x.size, count):
            yield _bytes_of(flat[start : start + count].numpy())
    else:
        data = _bytes_of(x.numpy())
        for start in range(0, len(data), PIECE):
            yield data[start : start + PIECE]


def _parts(x: Tensor) -> Iterator[Tensor]:
    """Cuts an array on a mesh into consecutive runs of its elements, and leaves its layout."""
    if shares.has_whole_rows(x):
        held = shares.blocks(x)
        yield from (block.tensor for block in shares.covering(held, range(len(x) if x.ndim else 1)))
    elif count := PIECE // (x.nbytes // len(x)):
        yield from (x[start : start + count] for start in range(0, len(x), count))
    else:
        yield from (x[row] for row in range(len(x)))


def _bytes_of(array: NDArray[Any]) -> NDArray[np.uint8]:
    return array.reshape(-1).view(np.uint8)


def load(
    path: disk.PathLike, *, device: DeviceLike | None = None, into: Any = None, strict: bool = True
) -> Any:
    """Loads a dict of tensors from a safetensors or .npz file, or one tensor from a .npy file.

    The contents tell the format. Nothing is ever unpickled. A checkpoint of several files is
    opened by its index, or by its folder.

    `into` is nested state such as `save` takes. It is filled in place and returned, once all names,
    shapes and dtypes are known to fit. Unless `strict`, the file may hold more.
    """
    path = disk.decoded(path)
    if into is not None and device is not None:
        raise InvalidArgumentError("load takes `into` or `device`: state stays on its own devices")
    target = (scope.current_scope().device or CPU) if device is None else scope.as_device(device)
    with disk.explained(f"cannot load {path!r}"), scope.device(None), catalog(path) as found:
        stored, leaves = found.tensors, names.named(into)
        if into is not None:
            restore.check(leaves, stored, strict)
            stored = {name: each for name, each in stored.items() if name in leaves}
        total, values = sum(each.entry.nbytes for each in stored.values()), {}
        with Progress(f"Loading {os.path.basename(path.rstrip('/'))}", total) as progress:
            for name, (entry, opened) in stored.items():
                where = target if into is None else restore.home(leaves[name])
                with opened() as file:
                    x = _read_tensor(file, entry, where, progress)
                values[name] = x if into is None else restore.put(leaves[name], x)
        if into is not None:
            return names.replaced(into, values)
        return values[""] if found.format == "npy" else values


def _read_tensor(
    file: IO[bytes], entry: formats.Entry, device: Device, progress: Progress
) -> Tensor:
    # Data in Fortran order is the row-major data of the transpose.
    shape = entry.shape[::-1] if entry.fortran else entry.shape
    split = shares.is_split(device, len(shape), entry.nbytes)
    rows = shares.new_rows(device, shape[0] if shape else 1, split)
    pieces: list[Tensor] = []
    for i, member in enumerate(shares.hosts(device)):
        if i and rows[i] == rows[i - 1]:
            pieces.append(pieces[-1].to_device(member))
            continue
        share = entry._replace(shape=(len(rows[i]), *shape[1:]) if shape else ())
        # Read whole, a tensor would take twice its size here, and a shard may not fit here at all.
        in_pieces = share.nbytes > PIECE and (device == CPU or isinstance(device, Mesh))
        pieces.append(_read_share(file, share, member, in_pieces, progress))
    x = shares.joined(device, pieces, split)
    if not entry.fortran:
        return x
    x = xp.permute_dims(x, tuple(reversed(range(x.ndim))))
    return shard(x, shares.by_rows(device, x.ndim, split)) if isinstance(device, Mesh) else x


def _read_share(
    file: IO[bytes], entry: formats.Entry, device: Device, in_pieces: bool, progress: Progress
) -> Tensor:
    size = entry.nbytes // entry.dtype.itemsize
    if not in_pieces:
        array = _read_elements(file, entry, size, progress)
        return asarray(array.reshape(entry.shape), device=device, copy=True)
    x = xp.empty((size,), dtype=entry.dtype.newbyteorder("="), device=device)
    count = PIECE // x.itemsize
    for start in range(0, size, count):
        x[start : start + count] = _read_elements(file, entry, min(count, size - start), progress)
    return xp.reshape(x, entry.shape)


def _read_elements(
    file: IO[bytes], entry: formats.Entry, count: int, progress: Progress
) -> NDArray[Any]:
    """Reads numbers into this machine's byte order, and bools as 0 or 1."""
    array = np.empty(count, entry.dtype)
    data = _bytes_of(array)
    for start in range(0, len(data), PIECE):
        piece = data[start : start + PIECE]
        if file.readinto(piece) != len(piece):  # type: ignore[attr-defined]
            raise InvalidArgumentError("it is truncated: its data ends early")
        progress.advance(len(piece))
    if array.dtype.kind == "b":
        np.minimum(data, 1, out=data)
    if array.dtype.isnative:
        return array
    return array.byteswap(inplace=True).view(array.dtype.newbyteorder("="))
