"""A write that the workers of a mesh share."""

from __future__ import annotations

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
from .tasks import Task, finish, json_tensor, persevering


class _UncertainError(Exception):
    """Carries the loss of a worker that may yet commit a write, which must not be repeated."""


def write(path: str, plan: Mapping[str, Any], tensors: Sequence[Tensor], mesh: Mesh) -> None:
    """Has the first worker stage the plan, each write its share, and the first commit."""
    try:
        persevering(mesh, lambda: _attempt(path, plan, tensors, mesh))
    except _UncertainError as uncertain:
        raise uncertain.args[0] from None


def _attempt(path: str, plan: Mapping[str, Any], tensors: Sequence[Tensor], mesh: Mesh) -> None:
    hosts = dict(zip(mesh._members, mesh._hosts(), strict=True))
    first, described = hosts[mesh._members[0]], json_tensor(plan)
    staging = Task(op("TwStageFile"), path, described, device=first)
    stage, name = staging.wait()
    writers: list[Task] = []
    commit = None
    try:
        for member, own in _pieces(plan, tensors, mesh).items():
            places = as_tensor(np.array([(i, block.rows.start) for i, block in own], np.int64))
            pieces = [block.tensor for _, block in own]
            inputs, nbytes = (described, name, places, *pieces), sum(x.nbytes for x in pieces)
            share = Task(op("TwWriteShare"), path, *inputs, device=hosts[member], nbytes=nbytes)
            writers.append(share)
        # As on one worker, Ctrl-C ends the wait and not the work.
        done = [task.results[0] for task in writers]
        commit = Task(op("TwCommitFile"), path, stage, *done, device=first)
        finish([*writers, commit], "Writing", path)
    except errors.Error as error:
        discard = Task(op("TwCommitFile", discard=True), path, stage, device=first)
        discarded = discard.has_succeeded()
        if isinstance(error, errors.UnavailableError):
            if commit is not None and commit.has_succeeded():
                return
            if commit is not None and not discarded and staging.has_succeeded():
                raise _UncertainError(error) from None  # the worker is not known to be dead
            for x in tensors:
                if isinstance(x.device, Mesh):
                    x.wait()  # which says why, if it cannot be restored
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
