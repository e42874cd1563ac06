"""A tensor's description, in the form of a tensor."""

from __future__ import annotations

from typing import Any

from .._core.device import Device
from .._core.dtypes import DType
from .._core.tensor import Tensor


class ShapeOnly(Tensor):
    """Stands for a value of which no more is needed than the dtype, shape and device."""

    __slots__ = ("_device", "_dtype", "_weak")

    def __init__(
        self, dtype: DType, shape: tuple[Any, ...], device: Device, weak: type | None = None
    ) -> None:
        self._dtype, self._shape, self._device, self._weak = dtype, shape, device, weak

    @classmethod
    def of(cls, x: Tensor) -> ShapeOnly:
        """Describes a value that is not packed."""
        return cls(x.dtype, x.shape, x.device)

    @property
    def dtype(self) -> DType:
        """The element type."""
        return self._dtype

    @property
    def device(self) -> Device:
        """Where the value is."""
        return self._device

    @property
    def shape(self) -> tuple[Any, ...]:
        """The sizes, with `None` for those that a trace does not know."""
        return self._static_shape
