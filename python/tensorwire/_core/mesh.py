"""Meshes: grids of devices that act as one."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import _bridge
from ..errors import DTypeError, InvalidArgumentError
from .device import Device, register_device
from .scope import as_device

MIN_SPLIT_BYTES = 65536


class _Grid(NamedTuple):
    numbers: tuple[int, ...]
    shape: tuple[int, ...]
    axis_names: tuple[str, ...]
    min_split_bytes: int


#: By device number. It holds nothing that keeps a cluster open.
_GRIDS: dict[int, _Grid] = {}


class Mesh(Device):
    """Devices of one cluster, in a list or nested lists, as one device.

    An array on it has its whole shape. A new one is split along its first axis over the mesh's
    first axis, or replicated if it is smaller than `min_split_bytes`.
    """

    __slots__ = ()

    def __init__(
        self,
        devices: Sequence[Any],
        axis_names: Sequence[str] | str | None = None,
        *,
        min_split_bytes: int = MIN_SPLIT_BYTES,
    ) -> None:
        if not isinstance(devices, list | tuple | np.ndarray):
            raise DTypeError(f"a mesh takes a list of devices, or nested lists, not {devices!r}")
        grid = np.array(devices, object)
        if any(isinstance(entry, list | tuple) for entry in grid.flat):
            raise InvalidArgumentError("the nested lists of a mesh's devices differ in length")
        members = [as_device(entry) for entry in grid.flat]
        names = _checked_names(axis_names, grid.ndim)
        if not hasattr(min_split_bytes, "__index__") or not 0 <= min_split_bytes < 2**63:
            raise InvalidArgumentError(
                f"min_split_bytes must be a count of bytes, not {min_split_bytes!r}"
            )
        numbers = tuple(member._id for member in members)
        described = _Grid(numbers, grid.shape, names, operator.index(min_split_bytes))
        sizes = ", ".join(f"{name}={n}" for name, n in zip(names, grid.shape, strict=True))
        number = _bridge.mesh(f"mesh({sizes})", numbers, grid.shape, described.min_split_bytes)
        _GRIDS[number] = described
        register_device(number, f"mesh({sizes})", members[0]._owner)
        super().__init__(number)

    @property
    def devices(self) -> list[Any]:
        """The devices, nested as they were given."""
        nested: list[Any] = self._members
        for size in reversed(self.shape[1:]):
            nested = [nested[i : i + size] for i in range(0, len(nested), size)]
        return nested

    @property
    def _members(self) -> list[Device]:
        return [Device(number) for number in _GRIDS[self._id].numbers]

    def _hosts(self) -> list[Device]:
        """Returns the devices that do the members' work now. Others stand in for lost ones."""
        return [Device(number) for number in _bridge.mesh_hosts(self._id)]

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of devices along each axis."""
        return _GRIDS[self._id].shape

    @property
    def axis_names(self) -> tuple[str, ...]:
        """The axes' names, which `tw.shard` takes."""
        return _GRIDS[self._id].axis_names

    @property
    def min_split_bytes(self) -> int:
        """The size from which a new array is split."""
        return _GRIDS[self._id].min_split_bytes

    def __repr__(self) -> str:
        return "M" + str(self)[1:]


def _checked_names(given: Sequence[str] | str | None, rank: int) -> tuple[str, ...]:
    if given is None:
        return ("workers",) if rank == 1 else tuple(f"axis{i}" for i in range(rank))
    names = tuple(given) if isinstance(given, list | tuple) else (given,)
    checked = [name for name in names if isinstance(name, str) and name and name.isprintable()]
    if len(set(checked)) != rank or len(names) != rank:
        raise InvalidArgumentError(
            f"a mesh of {rank} axes needs as many distinct names, not {given!r}"
        )
    return tuple(checked)


def numbered(number: int) -> Device:
    """Returns the device, which may be a mesh, that the core knows by a number."""
    if number not in _GRIDS:
        return Device(number)
    mesh = Mesh.__new__(Mesh)
    Device.__init__(mesh, number)
    return mesh


def shares(size: int, mesh: Mesh) -> list[range]:
    """Returns for each of a mesh's devices its rows of a new array that is split."""
    parts = mesh.shape[0]
    bounds = [size // parts * i + min(i, size % parts) for i in range(parts + 1)]
    each = len(_GRIDS[mesh._id].numbers) // parts
    return [range(bounds[i], bounds[i + 1]) for i in range(parts) for _ in range(each)]
