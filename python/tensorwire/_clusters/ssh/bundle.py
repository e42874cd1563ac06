"""The files that a host needs, in folders that are named by their content."""

import functools
from collections.abc import Sequence
from pathlib import Path

from ..._cli import binary_path, openblas_path


class Bundle:
    """Files beneath `root` that keep their relative places. The first is the one that is used."""

    def __init__(self, root: Path, files: Sequence[Path]) -> None:
        import hashlib  # slow to import, and rarely needed

        self._root = root
        self._names = [file.relative_to(root).as_posix() for file in files]
        digest = hashlib.sha256()
        for name in self._names:
            with open(root / name, "rb") as file:
                digest.update(name.encode() + b"\0" + hashlib.file_digest(file, "sha256").digest())
        self._folder = digest.hexdigest()[:32]
        #: The first file's place in a host's cache. It is put there last, so it stands for all.
        self.main = f"{self._folder}/{self._names[0]}"

    @functools.cached_property
    def packed(self) -> list[tuple[str, bytes]]:
        """Each file's place in the cache and its gzipped content, in the order to copy them."""
        import gzip

        return [
            (f"{self._folder}/{name}", gzip.compress((self._root / name).read_bytes(), 1))
            for name in reversed(self._names)
        ]


def worker_bundle() -> Bundle:
    """Returns the worker binary."""
    return Bundle(binary_path().parent, [binary_path()])


def openblas_bundle() -> Bundle | None:
    """Returns OpenBLAS, if it is installed, with the libraries that it finds relative to itself."""
    if (library := openblas_path()) is None:
        return None
    package = library.parents[1]
    folders = [library.parent, package.with_name(f"{package.name}.libs")]
    others = {file for folder in folders for file in folder.glob("*.so*")} - {library}
    return Bundle(package.parent, [library, *sorted(others)])
