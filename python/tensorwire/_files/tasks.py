"""File ops on workers, and waiting for them with a progress bar."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from .. import _bridge, errors
from .._core.convert import as_tensor
from .._core.device import Device
from .._core.dispatch import Op, apply, apply_many, op
from .._core.mesh import Mesh
from .._core.progress import Progress
from .._core.sites import site
from .._core.tensor import Tensor

#: The seconds between two questions to the workers about how far they are.
POLL = 0.25
#: How often a file op on a mesh may lose a worker, which it may be killing, before it fails.
_LOSSES = 3

_T = TypeVar("_T")


def bytes_tensor(data: bytes) -> Tensor:
    """Returns bytes as the file ops take them."""
    return as_tensor(np.frombuffer(data, np.uint8))


def json_tensor(value: object) -> Tensor:
    """Returns JSON as the file ops take it."""
    return bytes_tensor(json.dumps(value, separators=(",", ":")).encode())


class Task:
    """A file op that has been issued, and that reads or writes `nbytes` of tensors."""

    def __init__(
        self, file_op: Op, path: str, *inputs: Tensor, device: Device, nbytes: int = 0
    ) -> None:
        self.device, self.nbytes = device, nbytes
        self._ticket = bytes_tensor(os.urandom(8))
        name = bytes_tensor(os.fsencode(path))
        self.results = apply_many(file_op, name, self._ticket, *inputs, device=device)

    def wait(self) -> tuple[Tensor, ...]:
        """Returns the results once they exist."""
        return tuple([x.wait() for x in self.results])

    def ends_within(self, seconds: float) -> bool:
        """Returns whether it has succeeded or failed by then."""
        with contextlib.suppress(errors.Error):
            self.results[0].wait(seconds)
        return self.results[0].is_ready()

    def has_succeeded(self) -> bool:
        """Waits for its end, and returns whether its results exist."""
        try:
            self.wait()
        except errors.Error:
            return False
        return True

    def progress(self) -> int:
        """Returns the bytes that are done, or 0 if the worker does not say so at once."""
        if self.results[0].is_ready():
            return self.nbytes
        with contextlib.suppress(errors.Error):
            return int(apply(op("TwFileProgress"), self._ticket, device=self.device).wait(POLL))
        return 0


def finish(tasks: Sequence[Task], verb: str, path: str) -> None:
    """Waits until all have ended, and raises the error of the first that failed."""
    total = sum(task.nbytes for task in tasks)
    with Progress(f"{verb} {os.path.basename(path.rstrip('/'))}", total) as progress:
        for task in tasks:
            while not task.ends_within(POLL):
                progress.reach(sum(each.progress() for each in tasks), total)
        for task in tasks:
            task.wait()
        progress.reach(total, total)


def persevering(device: Device, attempt: Callable[[], _T]) -> _T:
    """Returns what `attempt` does. On a mesh it is called again if it has lost a worker."""
    for _ in range(_LOSSES - 1 if isinstance(device, Mesh) else 0):
        try:
            return attempt()
        except errors.UnavailableError:
            _bridge.forget_losses(site())
    return attempt()
