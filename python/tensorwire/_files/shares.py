"""Which rows of an array each device has, reads or writes."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._array.sharding import assemble, shard
from .._core.device import Device
from .._core.mesh import Mesh, shares
from .._core.tensor import Tensor, known_shape


class Block(NamedTuple):
    """A plain tensor that is some whole rows of an array. One of rank 0 counts as one row."""

    rows: range
    tensor: Tensor
    #: The device, or the mesh's, whose piece it is.
    member: Device


def hosts(device: Device) -> list[Device]:
    """Returns the devices that do a mesh's work now, in its order, or any other device alone."""
    return device._hosts() if isinstance(device, Mesh) else [device]


def is_split(device: Device, rank: int, nbytes: int) -> bool:
    """Whether a new array on the device is split by rows."""
    return isinstance(device, Mesh) and rank > 0 and nbytes >= device.min_split_bytes


def new_rows(device: Device, count: int, split: bool) -> list[range]:
    """Returns the rows of a new array that each of `hosts(device)` has."""
    if not isinstance(device, Mesh):
        return [range(count)]
    return shares(count, device) if split else [range(count)] * len(device._members)


def joined(device: Device, pieces: Sequence[Tensor], split: bool) -> Tensor:
    """Returns the new array of which each of `hosts(device)` has a piece."""
    if not isinstance(device, Mesh):
        return pieces[0]
    return assemble(device, pieces, by_rows(device, pieces[0].ndim, split))


def by_rows(mesh: Mesh, rank: int, split: bool = True) -> list[str | None]:
    """Returns the sharding of a new array."""
    return [mesh.axis_names[0] if split and axis == 0 else None for axis in range(rank)]


def has_whole_rows(x: Tensor) -> bool:
    """Whether no axis but the first is split."""
    return not isinstance(x.device, Mesh) or not any(x.sharding[1:])


def blocks(x: Tensor) -> list[Block]:
    """Returns what each of an array's devices has, after a change of layout if rows are cut."""
    mesh, everything = x.device, range(known_shape(x)[0] if x.ndim else 1)
    if not isinstance(mesh, Mesh):
        return [Block(everything, x, mesh)]
    if not has_whole_rows(x):
        x = shard(x, by_rows(mesh, x.ndim))
    if not any(x.sharding):
        return [Block(everything, *piece) for piece in zip(x.shards, mesh._members, strict=True)]
    pieces, axis = x.shards, mesh.axis_names.index(x.sharding[0])
    places = np.indices(mesh.shape)[axis].ravel().tolist()
    counts = {place: known_shape(piece)[0] for place, piece in zip(places, pieces, strict=True)}
    bounds = [0, *itertools.accumulate(counts.values())]
    return [
        Block(range(*bounds[i : i + 2]), piece, member)
        for i, piece, member in zip(places, pieces, mesh._members, strict=True)
    ]


def writers(held: Sequence[Block], mesh: Mesh, multiple: int) -> dict[Device, range]:
    """Divides an array's rows among a mesh's devices, at multiples of a number.

    As far as that allows, a device gets rows that it has.
    """
    total = max(block.rows.stop for block in held)
    holders: dict[range, list[Device]] = {}
    for block in held:
        holders.setdefault(block.rows, []).append(block.member)
    if any(block.member not in mesh._members for block in held):
        holders = {range(total): mesh._members}
    chosen = {}
    for rows, devices in holders.items():
        for i, device in enumerate(devices):
            even = [rows.start + len(rows) * k // len(devices) for k in (i, i + 1)]
            start, stop = (min(-(-bound // multiple) * multiple, total) for bound in even)
            if start < stop:
                chosen[device] = range(start, stop)
    return chosen or {mesh._members[0]: range(0)}


def covering(held: Sequence[Block], rows: range, near: Device | None = None) -> list[Block]:
    """Returns consecutive blocks with just those rows, from the device `near` where it has them."""
    held = sorted(held, key=lambda block: block.member != near)
    if not rows:
        return [Block(rows, held[0].tensor[:0], held[0].member)]
    found, start = [], rows.start
    while start < rows.stop:
        has, tensor, member = next(block for block in held if start in block.rows)
        some = range(start, min(has.stop, rows.stop))
        part = tensor if some == has else tensor[some.start - has.start : some.stop - has.start]
        found.append(Block(some, part, member))
        start = some.stop
    return found
