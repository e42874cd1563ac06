"""A write that the workers of a mesh share."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .. import errors
from .._core.convert import as_tensor
from .._core.device import Device
from .._core.dispatch import op
from .._core.mesh import Mesh
from .._core.tensor import Tensor
from . import shares
from .tasks import Task, finish, json_tensor


def write(path: str, plan: Mapping[str, Any], tensors: Sequence[Tensor], mesh: Mesh) -> None:
    """Has the first worker stage the plan, each write its share, and the first commit."""
    first, described = mesh._members[0], json_tensor(plan)
    stage, name = Task(op("TwStageFile"), path, described, device=first).wait()
    try:
        tasks = []
        for device, own in _pieces(plan, tensors, mesh).items():
            places = as_tensor(np.array([(i, block.rows.start) for i, block in own], np.int64))
            pieces = [block.tensor for _, block in own]
            inputs, nbytes = (described, name, places, *pieces), sum(x.nbytes for x in pieces)
            tasks.append(Task(op("TwWriteShare"), path, *inputs, device=device, nbytes=nbytes))
        # As on one worker, Ctrl-C ends the wait and not the work.
        done = [task.results[0] for task in tasks]
        tasks.append(Task(op("TwCommitFile"), path, stage, *done, device=first))
        finish(tasks, "Writing", path)
    except errors.Error:
        with contextlib.suppress(errors.Error):
            Task(op("TwCommitFile", discard=True), path, stage, device=first).wait()
        raise


def _pieces(
    plan: Mapping[str, Any], tensors: Sequence[Tensor], mesh: Mesh
) -> dict[Device, list[tuple[int, shares.Block]]]:
    """Returns what each device writes, with the numbers of the arrays."""
    held = [shares.blocks(x) for x in tensors]
    pieces: dict[Device, list[tuple[int, shares.Block]]] = {}
    for i, writers in enumerate(_writers(plan, held, mesh)):
        for device, rows in writers.items():
            pieces.setdefault(device, []).extend(
                (i, b) for b in shares.covering(held[i], rows, device)
            )
    return pieces


def _writers(
    plan: Mapping[str, Any], held: Sequence[Sequence[shares.Block]], mesh: Mesh
) -> Iterator[dict[Device, range]]:
    if plan.get("Format") == "parquet":
        # A part has the same rows of every column. The most finely split column says which.
        finest = max(held, key=lambda blocks: len({block.rows for block in blocks}))
        yield from [shares.writers(finest, mesh, 1)] * len(held)
        return
    # A chunk of Zarr has one writer, to which its neighbours send the rest of it.
    for blocks, chunk in zip(held, plan.get("Chunks", [()] * len(held)), strict=True):
        yield shares.writers(blocks, mesh, chunk[0] if chunk else 1)
