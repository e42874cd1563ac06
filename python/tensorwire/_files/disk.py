"""Atomic replacement of files, and errors that name them."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
from collections.abc import Iterator
from typing import IO

from .. import errors
from .._core.process import last_will

#: What a file may be named by.
PathLike = str | bytes | os.PathLike[str]


# The system's errors stay what Python's own file functions raise, as well as being ours.
class MissingFileError(errors.NotFoundError, FileNotFoundError):
    """A file or its folder does not exist."""


class DiskFullError(errors.ResourceExhaustedError, OSError):
    """The disk or the quota has no room."""


class FileAccessError(errors.FailedPreconditionError, OSError):
    """The system refused or failed in some other way."""


_KINDS = {
    errno.ENOENT: MissingFileError,
    errno.ENOSPC: DiskFullError,
    errno.EDQUOT: DiskFullError,
    errno.EFBIG: DiskFullError,
}


@contextlib.contextmanager
def explained(context: str) -> Iterator[None]:
    """Puts `context` before the message of an error, and makes the system's errors ours."""
    try:
        yield
    except errors.Error as error:
        error.args = (f"{context}: {error}",)
        raise
    except MemoryError as error:
        raise errors.ResourceExhaustedError(f"{context}: {error}") from None
    except OSError as error:
        kind = _KINDS.get(error.errno or 0, FileAccessError)
        raise kind(f"{context}: {error.strerror or error}") from error


def decoded(path: PathLike) -> str:
    """Returns a path as text."""
    try:
        text = os.fsdecode(path)
    except TypeError:
        raise errors.DTypeError(f"expected a path, not {type(path).__name__}") from None
    if not text or "\0" in text:
        raise errors.InvalidArgumentError(f"{text!r} is not a valid path")
    return text


def check_regular(status: os.stat_result) -> None:
    """Refuses directories, pipes and devices."""
    if stat.S_ISDIR(status.st_mode):
        raise errors.InvalidArgumentError("it is a directory")
    if not stat.S_ISREG(status.st_mode):
        raise errors.InvalidArgumentError("it is not a regular file")


@contextlib.contextmanager
def replacing(path: str) -> Iterator[IO[bytes]]:
    """Gives a new file, which takes the place of `path` once it is whole and on the disk."""
    path = os.path.realpath(path)
    old = os.stat(path) if os.path.exists(path) else None
    if old is not None:
        check_regular(old)
    partial = f".tensorwire-{os.urandom(12).hex()}.partial"
    folder = os.open(os.path.dirname(path), os.O_RDONLY | os.O_DIRECTORY)
    sweeper = None
    try:
        if (unnamed := _open_unnamed(folder)) is None:  # as on NFS
            sweeper = last_will("rm", "-f", os.path.join(os.path.dirname(path), partial))
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        descriptor = os.open(partial, flags, 0o666, dir_fd=folder) if unnamed is None else unnamed
        with open(descriptor, "wb") as file:
            if old is not None:
                with contextlib.suppress(OSError):  # some file systems have no modes
                    os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
            yield file
            file.flush()
            os.fsync(descriptor)
            if unnamed is not None:
                os.link(f"/proc/self/fd/{unnamed}", partial, dst_dir_fd=folder)
        os.replace(partial, path, src_dir_fd=folder)
        with contextlib.suppress(OSError):  # not every file system can
            os.fsync(folder)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(partial, dir_fd=folder)
        raise
    finally:
        os.close(folder)
        if sweeper is not None:
            sweeper.kill()


def _open_unnamed(folder: int) -> int | None:
    """Opens a file that vanishes if this process is killed, where one can be named later."""
    if not hasattr(os, "O_TMPFILE"):
        return None
    probe = f".tensorwire-{os.urandom(12).hex()}.partial"
    try:
        with open(os.open(".", os.O_TMPFILE | os.O_WRONLY, dir_fd=folder), "wb") as file:
            os.link(f"/proc/self/fd/{file.fileno()}", probe, dst_dir_fd=folder)
        os.unlink(probe, dir_fd=folder)
        return os.open(".", os.O_TMPFILE | os.O_WRONLY, 0o666, dir_fd=folder)
    except OSError:
        return None
