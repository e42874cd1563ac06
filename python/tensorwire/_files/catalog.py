"""What one of this process's checkpoints holds, found without reading any tensor's data."""

from __future__ import annotations

import contextlib
import functools
import json
import os
from collections.abc import Callable, Iterator
from typing import IO, TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..errors import Error, InvalidArgumentError
from . import disk, formats

if TYPE_CHECKING:
    from zipfile import ZipFile, ZipInfo

#: What a model's folder is opened by, in order of preference.
_IN_FOLDER = ("model.safetensors", "model.safetensors.index.json")
_MAX_INDEX = 100_000_000


class Stored(NamedTuple):
    """A tensor in a file."""

    entry: formats.Entry
    #: Gives a stream at the start of its data. Streams of one file cannot be used in turns.
    opened: Callable[[], contextlib.AbstractContextManager[IO[bytes]]]


class Catalog(NamedTuple):
    """The tensors of a checkpoint, in the order of their data."""

    #: "npy", whose tensor has an empty name, "safetensors", "zip" or "index".
    format: str
    tensors: dict[str, Stored]


@contextlib.contextmanager
def catalog(path: str) -> Iterator[Catalog]:
    """Checks every header, and keeps the files open, so that replacing one changes nothing."""
    if os.path.isdir(path):
        inside = [os.path.join(path, name) for name in _IN_FOLDER]
        if not (path := next(filter(os.path.lexists, inside), "")):
            raise InvalidArgumentError(f"it is a directory, with no {' or '.join(_IN_FOLDER)}")
    with contextlib.ExitStack() as files:
        file, size = _open(path, files)
        if _is_json(file):
            yield Catalog("index", _parts(os.path.dirname(path), _weight_map(file, size), files))
            return
        file_format, entries = formats.read_header(file, size)
        if file_format == "zip":
            yield Catalog(file_format, _members(file, size, files))
        else:
            yield Catalog(file_format, _located(file, entries, contextlib.nullcontext))


def _open(path: str, files: contextlib.ExitStack) -> tuple[IO[bytes], int]:
    disk.check_regular(os.stat(path))
    file = files.enter_context(open(path, "rb"))  # noqa: SIM115
    return file, os.fstat(file.fileno()).st_size


def _located(
    file: IO[bytes],
    entries: dict[str, formats.Entry],
    blamed: Callable[[], contextlib.AbstractContextManager[None]],
) -> dict[str, Stored]:
    """Finds the data of a file whose header has just been read."""

    @contextlib.contextmanager
    def at(offset: int) -> Iterator[IO[bytes]]:
        with blamed():
            file.seek(offset)
            yield file

    tensors, offset = {}, file.tell()
    for name, entry in entries.items():
        tensors[name] = Stored(entry, functools.partial(at, offset))
        offset += entry.nbytes
    return tensors


def _is_json(file: IO[bytes]) -> bool:
    # Safetensors may start with "{" too, but as the lowest of eight bytes that count its header.
    start = file.read(256)
    file.seek(0)
    return start.lstrip().startswith(b"{") and b"\0" not in start[:8]


def _weight_map(file: IO[bytes], size: int) -> dict[str, str]:
    """Returns the file in which an index puts each tensor."""
    if size > _MAX_INDEX:
        raise InvalidArgumentError("it is JSON, and too large for the index of a checkpoint")
    try:
        places = json.loads(file.read(), object_pairs_hook=_without_repeats).get("weight_map")
    except (ValueError, RecursionError) as error:
        raise InvalidArgumentError(f"it is a truncated or damaged index: {error}") from None
    if not isinstance(places, dict):
        raise InvalidArgumentError("it is JSON, but no checkpoint's index: it has no weight_map")
    for name, part in places.items():
        if not isinstance(part, str) or not part or not part.isprintable():
            raise InvalidArgumentError(
                f"its index puts {name!r} in {part!r}, which is no file name"
            )
        # Only the name is checked. Hugging Face's cache keeps every file as a link to elsewhere.
        if os.path.isabs(part) or os.pardir in part.split(os.sep):
            raise InvalidArgumentError(f"its index names {part!r}, which is outside its folder")
    return {name: os.path.normpath(part) for name, part in places.items()}


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"it lists {key!r} twice")
        found[key] = value
    return found


def _parts(folder: str, places: dict[str, str], files: contextlib.ExitStack) -> dict[str, Stored]:
    tensors: dict[str, Stored] = {}
    for part in sorted(set(places.values())):
        blamed = functools.partial(disk.explained, f"part {part!r}")
        with blamed():
            file, size = _open(os.path.join(folder, part), files)
            file_format, entries = formats.read_header(file, size)
            if file_format != "safetensors":
                raise InvalidArgumentError(f"it is a {file_format} file, not safetensors")
            for name in entries:
                if places.get(name) != part:
                    claim = f"puts in {places[name]!r}" if name in places else "does not list"
                    raise InvalidArgumentError(f"it holds {name!r}, which the index {claim}")
        tensors |= _located(file, entries, blamed)
    for name, part in places.items():
        if name not in tensors:
            raise InvalidArgumentError(
                f"part {part!r}: it lacks {name!r}, which the index puts there"
            )
    return tensors


@contextlib.contextmanager
def _unzipping() -> Iterator[None]:
    import zipfile
    import zlib

    try:
        yield
    except Error:
        raise
    # zipfile reports encryption as RuntimeError, and bad names as UnicodeError.
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeError) as error:
        raise InvalidArgumentError(f"it is a truncated or damaged zip archive: {error}") from None


def _members(file: IO[bytes], size: int, files: contextlib.ExitStack) -> dict[str, Stored]:
    import zipfile

    @contextlib.contextmanager
    def member(info: ZipInfo, offset: int = 0) -> Iterator[IO[bytes]]:
        with _unzipping(), disk.explained(f"member {info.filename!r}"), archive.open(info) as data:
            data.read(offset)
            yield data

    with _unzipping():
        archive = files.enter_context(zipfile.ZipFile(file))
        arrays = [info for info in archive.infolist() if _is_array(archive, info, size)]
    if (names := archive.namelist()) and not arrays:
        raise InvalidArgumentError(
            f"it is a zip archive but not .npz: it holds {names[0]!r}, and no .npy file"
        )
    tensors = {}
    for info in arrays:
        with member(info) as data:
            file_format, entries = formats.read_header(data, info.file_size)
            if file_format != "npy":
                raise InvalidArgumentError("it is not a .npy file")
            opened = functools.partial(member, info, data.tell())
        tensors[info.filename.removesuffix(".npy")] = Stored(entries[""], opened)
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
