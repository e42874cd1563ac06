"""`tw.from_torch`. The modules beneath this one are loaded, with PyTorch, by its first call."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from .._core.device import DeviceLike
from ..errors import DTypeError

if TYPE_CHECKING:
    from .model import Model


def from_torch(
    module: Any, *, device: DeviceLike | Mapping[str, DeviceLike] | None = None
) -> Model:
    """Returns a callable that runs a `torch.nn.Module` as a traced function.

    The module's parameters and buffers are copied once, into the variables in `.parameters` and
    `.buffers`. `device` is a device, a mesh, or a dict from submodules' names to those, in which
    `""` names whatever the others leave. The callable takes torch tensors, arrays and tensors, and
    gives tensors in the module's nesting. It follows the module's `train()` and `eval()`.
    """
    torch = sys.modules.get("torch")  # there is no module without it
    if torch is None or not isinstance(module, torch.nn.Module):
        raise DTypeError(f"from_torch takes a torch.nn.Module, not {type(module).__name__}")
    from .model import Model

    return Model(module, device)
