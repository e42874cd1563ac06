"""Waiting for a tensor without blocking an event loop."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .tensor import Tensor

_FIRST_PAUSE = 0.0002
_LONGEST_PAUSE = 0.02


async def until_ready(x: Tensor) -> None:
    """Returns once `x` is ready or failed.

    It polls, so that any number of waits need no thread and can be cancelled at once.
    """
    pause = _FIRST_PAUSE
    while not x.is_ready():
        await asyncio.sleep(pause)
        pause = min(pause * 1.5, _LONGEST_PAUSE)
