"""Which device each submodule is on."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from .._core.device import CPU, Device, DeviceLike
from .._core.scope import as_device, current_scope
from ..errors import InvalidArgumentError


class Placement:
    """Gives a name the device of the longest listed name that it is, or lies within."""

    def __init__(
        self, device: DeviceLike | Mapping[str, DeviceLike] | None, names: Collection[str]
    ) -> None:
        if not isinstance(device, Mapping):
            device = {"": (current_scope().device or CPU) if device is None else device}
        if unknown := [name for name in device if name not in names]:
            raise InvalidArgumentError(
                f"device names {some(unknown)}, but the module has no such submodule, parameter "
                "or buffer"
            )
        if not device:
            raise InvalidArgumentError("device is an empty dict")
        self._devices = {name: as_device(each) for name, each in device.items()}
        self.first = next(iter(self._devices.values()))
        self.is_split = len(set(self._devices.values())) > 1

    def of(self, name: str) -> Device | None:
        """Returns the device of a submodule, a parameter or a buffer, if it has one."""
        while name and name not in self._devices:
            name = name.rpartition(".")[0]
        return self._devices.get(name)


def some(names: list[str], most: int = 4) -> str:
    """Lists the first few names."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more
