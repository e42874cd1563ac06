"""This process's files, moved to and from devices a piece at a time."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import IO, TYPE_CHECKING, Any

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
from . import disk, formats, shares
from .snapshot import Contents, header, snapshot

if TYPE_CHECKING:
    from zipfile import ZipFile, ZipInfo

#: The bytes that move between two looks at the progress bar. Every element's size divides it.
PIECE = 16 << 20


def save(path: disk.PathLike, tensors: Contents) -> None:
    """Saves a dict of tensors as safetensors, or one tensor if `path` ends in ".npy".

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


def load(path: disk.PathLike, *, device: DeviceLike | None = None) -> Any:
    """Loads a dict of tensors from a safetensors or .npz file, or one tensor from a .npy file.

    The contents tell the format. Nothing is ever unpickled.
    """
    path = disk.decoded(path)
    target = (scope.current_scope().device or CPU) if device is None else scope.as_device(device)
    with disk.explained(f"cannot load {path!r}"), scope.device(None):
        disk.check_regular(os.stat(path))
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            description = f"Loading {os.path.basename(path)}"
            file_format, entries = formats.read_header(file, size)
            if file_format == "zip":
                return _read_archive(file, size, target, description)
            with Progress(description, sum(e.nbytes for e in entries.values())) as progress:
                tensors = {k: _read_tensor(file, e, target, progress) for k, e in entries.items()}
            return tensors[""] if file_format == "npy" else tensors


def _read_archive(
    file: IO[bytes], size: int, device: Device, description: str
) -> dict[str, Tensor]:
    import zipfile
    import zlib

    tensors = {}
    try:
        with zipfile.ZipFile(file) as archive:
            members = [info for info in archive.infolist() if _is_array(archive, info, size)]
            if (names := archive.namelist()) and not members:
                raise InvalidArgumentError(
                    f"it is a zip archive but not .npz: it holds {names[0]!r}, and no .npy file"
                )
            with Progress(description, sum(info.file_size for info in members)) as progress:
                for info in members:
                    with disk.explained(f"member {info.filename!r}"), archive.open(info) as member:
                        file_format, entries = formats.read_header(member, info.file_size)
                        if file_format != "npy":
                            raise InvalidArgumentError("it is not a .npy file")
                        entry = entries[""]
                        progress.advance(info.file_size - entry.nbytes)
                        name = info.filename.removesuffix(".npy")
                        tensors[name] = _read_tensor(member, entry, device, progress)
    # zipfile reports encryption as RuntimeError, and bad names as UnicodeError.
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeError) as error:
        raise InvalidArgumentError(f"it is a truncated or damaged zip archive: {error}") from None
    return tensors


def _is_array(archive: ZipFile, info: ZipInfo, size: int) -> bool:
    """Tells an archive's arrays from its notes and folders, and from what macOS adds."""
    import zipfile

    methods = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
    if info.compress_type not in methods or not 0 <= info.header_offset < size:
        raise zipfile.BadZipFile(f"NumPy did not write {info.filename!r}")
    if info.filename.endswith(".npy") and not os.path.basename(info.filename).startswith("._"):
        return True
    with archive.open(info) as member:
        return member.read(len(np.lib.format.MAGIC_PREFIX)) == np.lib.format.MAGIC_PREFIX


def _read_tensor(
    file: IO[bytes], entry: formats.Entry, device: Device, progress: Progress
) -> Tensor:
    # Data in Fortran order is the row-major data of the transpose.
    shape = entry.shape[::-1] if entry.fortran else entry.shape
    split = shares.is_split(device, len(shape), entry.nbytes)
    rows = shares.new_rows(device, shape[0] if shape else 1, split)
    pieces: list[Tensor] = []
    for i, member in enumerate(shares.members(device)):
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
