"""Files on the workers' own disks. Only their descriptions pass through the client."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import _bridge
from .._core import scope
from .._core.convert import as_tensor
from .._core.device import CPU, Device, DeviceLike
from .._core.dispatch import op
from .._core.dtypes import BY_CODE, DType, int64
from .._core.mesh import Mesh
from .._core.sites import site
from .._core.tensor import Tensor, wrap
from ..errors import DTypeError, InvalidArgumentError
from . import disk, plans, shares, staged
from .formats import format_named
from .snapshot import Contents, snapshot
from .tasks import Task, bytes_tensor, finish, json_tensor, persevering

#: The most tensors that one op reads. Their checksums are one more output.
BATCH = (1 << 16) - 1
_DIRECTORY = 2  # as TwFetchFile reports it


class _Wanted(NamedTuple):
    """The rows of a stored array that each device reads. One of rank 0 counts as one row."""

    dtype: DType
    row_bytes: int
    rows: list[range]
    split: bool


def read(
    path: disk.PathLike,
    *,
    device: DeviceLike,
    rows: slice | None = None,
    columns: Iterable[str] | None = None,
) -> Any:
    """Reads .npy, safetensors, Parquet or Zarr from beneath a worker's `--data-dir`.

    A .npy file or a Zarr array gives a tensor, and the others a dict. The files that a pattern
    matches are joined along the first axis. Only the `rows` of that axis and the named `columns`
    are read. Each worker of a mesh reads its own share. This returns once all is in their memory.
    """
    path, target = disk.decoded(path), scope.as_device(device)
    if rows is not None and not isinstance(rows, slice):
        raise DTypeError(f"rows must be a slice, not {type(rows).__name__}")
    with scope.device(None):
        reading = _Reading(path, target, rows, _names(columns))
        tensors = persevering(target, reading.attempt)
    if reading.source["Single"]:
        return tensors[0]
    return {a["Name"]: x for a, x in zip(reading.source["Arrays"], tensors, strict=True)}


class _Reading:
    """One call of `read`. An attempt keeps the shares that earlier ones have read."""

    def __init__(self, path: str, target: Device, rows: slice | None, names: Tensor) -> None:
        self._path, self._target, self._rows, self._names = path, target, rows, names
        self._lister: Device | None = None
        self._issued: dict[int, list[Task]] = {}

    def _list(self, device: Device) -> None:
        (self._listing,) = Task(op("TwListFile"), self._path, self._names, device=device).results
        self._text = self._listing.numpy().tobytes()
        if isinstance(self._target, Mesh):  # it must outlive that worker
            self._listing = bytes_tensor(self._text)
        self.source = json.loads(self._text)
        with disk.explained(f"cannot read {self._path!r}"):
            self._wanted = [_wanted(a, self._rows, self._target) for a in self.source["Arrays"]]
        self._lister = device

    def attempt(self) -> list[Tensor]:
        """Returns the arrays."""
        devices, issued = shares.hosts(self._target), self._issued
        if self._lister is None:
            self._list(devices[0])
        elif self._lister != devices[0]:  # only a worker that has listed a file can check it
            before = self._text
            self._list(devices[0])
            if self._text != before:
                issued.clear()
        for place, device in enumerate(devices):
            if place not in issued or not all(task.has_succeeded() for task in issued[place]):
                issued[place] = self._start(place, device)
        each = [issued[place] for place in range(len(devices))]
        tasks, parts = [task for own in each for task in own], self.source["Parts"]
        finish(tasks, "Reading", self._path)
        # One op on one open file cannot mix two versions of it.
        if len(tasks) > 1 or parts[1:] or parts[0]["Format"] == "zarr":
            Task(op("TwCheckFile"), self._path, self._listing, device=devices[0]).wait()
        if isinstance(self._target, Mesh):
            return self._assemble(self._target, each)
        return [x for task in tasks for x in task.results]

    def _start(self, place: int, device: Device) -> list[Task]:
        tasks, sums = [], isinstance(self._target, Mesh)
        for first in range(0, len(self._wanted), BATCH):
            batch = self._wanted[first : first + BATCH]
            dtypes = tuple(w.dtype for w in batch)
            reader = op("TwReadFile", dtypes=dtypes + (int64,) * sums, first=first, sums=sums)
            rows = as_tensor(np.array([_start_step_count(w.rows[place]) for w in batch], np.int64))
            nbytes = sum(len(w.rows[place]) * w.row_bytes for w in batch)
            inputs = self._listing, rows
            tasks.append(Task(reader, self._path, *inputs, device=device, nbytes=nbytes))
        return tasks

    def _assemble(self, mesh: Mesh, each: Sequence[Sequence[Task]]) -> list[Tensor]:
        pieces = [[x._h for task in own for x in task.results[:-1]] for own in each]
        fetched = [[task.results[-1].to_device(CPU) for task in own] for own in each]
        sums = [[n for x in own for n in x.tolist()] for own in fetched]
        arrays = [
            (
                self.source["Arrays"][i]["DType"],
                [own[i] for own in pieces],
                [0 if wanted.split else -1] + [-1] * (len(mesh.shape) - 1),
                [n for rows in wanted.rows for n in _start_step_count(rows)],
                [own[i] for own in sums],
            )
            for i, wanted in enumerate(self._wanted)
        ]
        path = os.fsencode(self._path)
        return list(map(wrap, _bridge.assemble_read(mesh._id, path, self._text, arrays, site())))


def _names(columns: Iterable[str] | None) -> Tensor:
    if columns is None:
        return json_tensor(None)
    if isinstance(columns, str | bytes) or not isinstance(columns, Iterable):
        raise DTypeError(f"columns must be a list of names, not {columns!r}")
    names = list(columns)
    for name in names:
        if not isinstance(name, str):
            raise DTypeError(f"a column's name is a str, not {name!r}")
    return json_tensor(list(dict.fromkeys(names)))


def _wanted(array: Mapping[str, Any], rows: slice | None, target: Device) -> _Wanted:
    dtype, shape = BY_CODE[array["DType"]], array["Shape"] or ()
    chosen, row_bytes = _selection(rows, shape), math.prod(shape[1:]) * dtype.itemsize
    split = shares.is_split(target, len(shape), len(chosen) * row_bytes)
    each = [chosen[part.start : part.stop] for part in shares.new_rows(target, len(chosen), split)]
    return _Wanted(dtype, row_bytes, each, split)


def _selection(rows: slice | None, shape: Sequence[int]) -> range:
    if rows is None:
        return range(shape[0] if shape else 1)
    if not shape:
        raise InvalidArgumentError("it holds a tensor of rank 0, which has no rows")
    try:
        return range(shape[0])[rows]
    except TypeError as error:
        raise DTypeError(f"rows is {rows}: {error}") from None
    except ValueError as error:
        raise InvalidArgumentError(f"rows is {rows}: {error}") from None


def _start_step_count(rows: range) -> tuple[int, int, int]:
    return rows.start if rows else 0, rows.step if len(rows) > 1 else 1, len(rows)


def write(
    path: disk.PathLike, tensors: Contents, *, device: DeviceLike, zarr_format: int = 3
) -> None:
    """Writes beneath a worker's `--data-dir`, in the format that `path` ends in.

    That is ".npy" for a tensor, ".parquet" for a dict of columns, ".zarr" for either, and anything
    else for a dict as safetensors. What was at `path` stays whole until the new data is.
    The workers of a mesh each write their share. One worker holds all the tensors as it writes.
    """
    path, target = disk.decoded(path), scope.as_device(device)
    if zarr_format not in (2, 3):
        raise InvalidArgumentError(f"zarr_format must be 2 or 3, not {zarr_format!r}")
    if format_named(path.rstrip("/")) in ("parquet", "zarr"):
        path = path.rstrip("/")
    with scope.device(None):
        with disk.explained(f"cannot write {path!r}"):
            held = snapshot(path, tensors)
            plan = plans.plan(path, held, int(zarr_format), parts=isinstance(target, Mesh))
        if isinstance(target, Mesh):
            staged.write(path, plan, list(held.values()), target)
            return
        inputs, nbytes = (json_tensor(plan), *held.values()), sum(x.nbytes for x in held.values())
        finish(
            [Task(op("TwWriteFile"), path, *inputs, device=target, nbytes=nbytes)], "Writing", path
        )


def fetch(path: str, device: Device, start: int, stop: int) -> bytes | list[str] | None:
    """Returns a slice of a file on a worker, a directory's names, or `None` if there is neither."""
    with scope.entered(scope.Scope(None, False, None)):
        bounds, first = as_tensor(np.array([start, stop], np.int64)), shares.hosts(device)[0]
        kind, data = Task(op("TwFetchFile"), path, bounds, device=first).results
        found = data.numpy().tobytes()
        return json.loads(found) if kind.item() == _DIRECTORY else found if kind.item() else None
