"""Memory passed to and from other libraries through DLPack."""

from __future__ import annotations

from typing import Any

import numpy as np

from ._convert import asarray
from ._device import DeviceLike
from ._dispatch import apply
from ._op import COPY
from ._tensor import Tensor
from .errors import InvalidArgumentError


def from_dlpack(
    x: object, /, *, device: DeviceLike | None = None, copy: bool | None = None
) -> Tensor:
    """Makes a tensor from any CPU array that speaks DLPack, sharing its memory if it can."""
    if not hasattr(x, "__dlpack__"):
        raise AttributeError(f"{type(x).__name__} has no __dlpack__ method; try asarray")
    source = x if isinstance(x, Tensor) else np.from_dlpack(x)  # type: ignore[arg-type, unused-ignore]
    try:
        result = asarray(source, device=device, copy=copy)
    except InvalidArgumentError as error:
        if copy is False and "without a copy" in str(error):
            raise BufferError(str(error)) from None
        raise
    return apply(COPY, result) if result is x else result


def to_dlpack(
    x: Tensor,
    stream: None,
    max_version: tuple[int, int] | None,
    dl_device: tuple[int, int] | None,
    copy: bool | None,
) -> Any:
    """Implements `__dlpack__`."""
    if copy is False and x.device._id:
        raise BufferError(f"a tensor on {x.device} cannot be handed over without a copy")
    array = x.numpy()
    if max_version is None or max_version[0] < 1:
        # Such a consumer cannot be told that the memory is read-only.
        if copy is False:
            raise BufferError("a consumer older than DLPack 1.0 can only be given a copy")
        array, copy = array.copy(), None
    return array.__dlpack__(stream=stream, max_version=max_version, dl_device=dl_device, copy=copy)
