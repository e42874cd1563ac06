"""The standard's inspection API."""

from __future__ import annotations

from typing import Any

from .._core.device import CPU, OWNERS, Device, DeviceLike
from .._core.dtypes import CODES, DType, complex128, float16, float64, int64, is_bfloat16
from .._core.mesh import Mesh, numbered
from .._core.scope import as_device, current_scope
from ..errors import Error
from .data_types import isdtype

__all__ = ["__array_namespace_info__"]


class Info:
    """What the namespace offers. Every device has the same dtypes."""

    def capabilities(self) -> dict[str, Any]:
        """Returns which of the standard's optional features are there."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 64}

    def default_device(self) -> Device:
        """Returns where new tensors go: the enclosing scope's device, or else this process."""
        return current_scope().device or CPU

    def devices(self) -> tuple[Device, ...]:
        """Returns this process, and then the open clusters' devices and the meshes made of them."""
        owners = [(number, reference()) for number, reference in list(OWNERS.items())]
        return CPU, *(numbered(number) for number, owner in owners if _is_open(number, owner))

    def default_dtypes(self, *, device: DeviceLike | None = None) -> dict[str, DType]:
        """Returns the dtypes that Python's numbers and indices get."""
        _check(device)
        return {
            "real floating": float64,
            "complex floating": complex128,
            "integral": int64,
            "indexing": int64,
        }

    def dtypes(
        self, *, device: DeviceLike | None = None, kind: str | tuple[str, ...] | None = None
    ) -> dict[str, DType]:
        """Returns the standard's dtypes by name; `float16` and `bfloat16` are not among them."""
        _check(device)
        standard = [d for d in list(CODES) if d != float16 and not is_bfloat16(d)]
        standard.sort(key=lambda d: (d.kind, d.itemsize))
        return {dtype.name: dtype for dtype in standard if kind is None or isdtype(dtype, kind)}


def _is_open(number: int, connection: Any) -> bool:
    """A device outlives its cluster and its worker's removal, but its name then finds nothing."""
    if connection is None:
        return False
    device = numbered(number)
    if isinstance(device, Mesh):
        return all(_is_open(member._id, connection) for member in device._members)
    try:
        return as_device(str(device), connection.id) == device
    except Error:
        return False


def _check(device: DeviceLike | None) -> None:
    if device is not None:
        as_device(device)


def __array_namespace_info__() -> Info:
    """Returns the object that describes the namespace's devices, dtypes and capabilities."""
    return Info()
