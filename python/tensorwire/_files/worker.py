"""Files on the workers' own disks. Only their descriptions pass through the client."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._core import scope
from .._core.convert import as_tensor
from .._core.device import Device, DeviceLike
from .._core.dispatch import op
from .._core.dtypes import BY_CODE, DType
from .._core.tensor import Tensor
from ..errors import DTypeError, InvalidArgumentError
from . import disk, plans
from .formats import format_named
from .snapshot import Contents, snapshot
from .tasks import Task, finish, json_tensor

#: The most tensors that one op reads.
BATCH = 1 << 16


class _Wanted(NamedTuple):
    """Some rows of a stored array. One of rank 0 counts as one row."""

    dtype: DType
    shape: Sequence[int]
    rows: range

    @property
    def nbytes(self) -> int:
        return len(self.rows) * math.prod(self.shape[1:]) * self.dtype.itemsize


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
    are read. This returns once the tensors are in the worker's memory.
    """
    path, target = disk.decoded(path), scope.as_device(device)
    if rows is not None and not isinstance(rows, slice):
        raise DTypeError(f"rows must be a slice, not {type(rows).__name__}")
    with scope.device(None):
        (listing,) = Task(op("TwListFile"), path, _names(columns), device=target).results
        source = json.loads(listing.numpy().tobytes())
        with disk.explained(f"cannot read {path!r}"):
            wanted = [
                _Wanted(BY_CODE[a["DType"]], a["Shape"] or (), _selection(rows, a["Shape"]))
                for a in source["Arrays"]
            ]
        tasks = _start_reading(path, listing, wanted, target)
        finish(tasks, "Reading", path)
        # One op on one open file cannot mix two versions of it.
        if len(tasks) > 1 or source["Parts"][1:] or source["Parts"][0]["Format"] == "zarr":
            Task(op("TwCheckFile"), path, listing, device=target).wait()
    tensors = [x for task in tasks for x in task.results]
    if source["Single"]:
        return tensors[0]
    return {a["Name"]: x for a, x in zip(source["Arrays"], tensors, strict=True)}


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


def _start_reading(
    path: str, listing: Tensor, wanted: Sequence[_Wanted], device: Device
) -> list[Task]:
    tasks = []
    for first in range(0, len(wanted), BATCH):
        batch = wanted[first : first + BATCH]
        reader = op("TwReadFile", dtypes=tuple(w.dtype for w in batch), first=first)
        rows = as_tensor(np.array([_start_step_count(w.rows) for w in batch], np.int64))
        nbytes = sum(w.nbytes for w in batch)
        tasks.append(Task(reader, path, listing, rows, device=device, nbytes=nbytes))
    return tasks


def _start_step_count(rows: range) -> tuple[int, int, int]:
    return rows.start if rows else 0, rows.step if len(rows) > 1 else 1, len(rows)


def write(
    path: disk.PathLike, tensors: Contents, *, device: DeviceLike, zarr_format: int = 3
) -> None:
    """Writes beneath a worker's `--data-dir`, in the format that `path` ends in.

    That is ".npy" for a tensor, ".parquet" for a dict of columns, ".zarr" for either, and anything
    else for a dict as safetensors. What was at `path` stays whole until the new data is. Tensors on
    other workers go straight to this one, which holds them all while it writes.
    """
    path, target = disk.decoded(path), scope.as_device(device)
    if zarr_format not in (2, 3):
        raise InvalidArgumentError(f"zarr_format must be 2 or 3, not {zarr_format!r}")
    if format_named(path.rstrip("/")) in ("parquet", "zarr"):
        path = path.rstrip("/")
    with scope.device(None):
        with disk.explained(f"cannot write {path!r}"):
            held = snapshot(path, tensors)
            plan = json_tensor(plans.plan(path, held, int(zarr_format), parts=False))
        nbytes = sum(x.nbytes for x in held.values())
        task = Task(op("TwWriteFile"), path, plan, *held.values(), device=target, nbytes=nbytes)
        finish([task], "Writing", path)
