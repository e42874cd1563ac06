"""Looks at a tensor without disturbing anything.

It goes straight to the core, so no trace, tape or device scope sees it. It marks no error as seen
and leaves none unseen. With a finite timeout it fetches a bounded number of elements in a bounded
time; with an infinite one, all that NumPy's text shows.
"""

from __future__ import annotations

import dataclasses
import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _bridge
from .._core import handoff
from .._core.convert import ints, scalar
from .._core.dtypes import int64
from .._core.mesh import Mesh
from .._core.native import exception
from .._core.op import Op, op
from .._core.tensor import Tensor, wrap
from .._values.variable import Variable
from ..errors import Error

READY, PENDING, FAILED = "ready", "pending", "failed"

_MAX_ELEMENTS = 4096
_MAX_LOCAL_ELEMENTS = 1_000_000
_FETCH_TIME = 0.5
# After a wait has run out, the next few are brief, so that a list of tensors is quick to show.
_BRIEF_TIME, _BRIEF_PERIOD = 0.002, 0.25
_last_timeouts: dict[tuple[str, str], float] = {}


class Shard(NamedTuple):
    """What could be learned of one device's part of an array."""

    device: str
    state: str
    shape: tuple[int | None, ...] | None


class Spread(NamedTuple):
    """How an array lies on a mesh."""

    mesh: Mesh
    #: For each axis of the mesh, the array's axis that it splits, or -1.
    axes: tuple[int, ...]
    shards: list[Shard]

    def sharding(self, rank: int) -> tuple[str | None, ...]:
        """Returns what `Tensor.sharding` would."""
        names = dict(zip(self.axes, self.mesh.axis_names, strict=True))
        return tuple(map(names.get, range(rank)))


@dataclasses.dataclass
class Preview:
    """What could be learned of a plain tensor or variable."""

    state: str
    #: None if even the rank is unknown.
    shape: tuple[int | None, ...] | None
    #: With `edge`, each longer axis has that many items from each end, and a filler between.
    values: NDArray[Any] | None = None
    edge: int | None = None
    #: Set if the values are the ends of the flattened tensor, which has too many corners.
    flattened: bool = False
    #: The error, or why there are no values.
    remark: str = ""
    error: Error | None = None
    spread: Spread | None = None


class _TimedOut(Exception):
    pass


class _Failed(Exception):
    """Carries the error of the work that was looked at."""


class _TimedCalls:
    """Calls of the core that share a deadline."""

    def __init__(self, device: str, purpose: str, seconds: float) -> None:
        self._key, now = (device, purpose), time.monotonic()
        brief = (
            seconds < math.inf and now - _last_timeouts.get(self._key, -math.inf) < _BRIEF_PERIOD
        )
        self._deadline = now + (min(seconds, _BRIEF_TIME) if brief else seconds)

    def _call(self, function: Callable[..., _bridge.Attempt], *args: object) -> int:
        result = function(*args, max(self._deadline - time.monotonic(), 0.0))
        if result.timed_out:
            _last_timeouts[self._key] = time.monotonic()
            raise _TimedOut
        if result.failure:
            raise _Failed(exception(result.failure))
        return result.tensor

    def wait(self, x: Tensor) -> None:
        self._call(_bridge.preview_wait, x._h)

    def apply(self, operation: Op, *inputs: Tensor) -> Tensor:
        numbers = [x._h for x in inputs]
        return wrap(self._call(_bridge.preview_execute, operation.id, numbers))

    def download(self, x: Tensor) -> NDArray[Any]:
        local = wrap(self._call(_bridge.preview_download, x._h))
        self.wait(local)
        return handoff.export(local._h, x.dtype, 0)


def shape_now(x: Tensor) -> tuple[int | None, ...] | None:
    """Returns what is known of a plain tensor's or variable's shape, without waiting."""
    return x._shape if isinstance(x, Variable) else _bridge.shape(x._h)


def _ends(size: int, edge: int) -> list[int]:
    """Returns the positions that are shown along an axis, with a filler for those left out."""
    if size <= 2 * edge:
        return list(range(size))
    return [*range(edge), 0, *range(size - edge, size)]


def _choose(seen: Preview, shape: tuple[int, ...], most: float) -> NDArray[np.int64] | None:
    """Returns the flat positions of the elements to show, or None for all, as NumPy would."""
    options = np.get_printoptions()
    if math.prod(shape) <= min(options["threshold"], most):
        return None
    exact, asked = most == math.inf, options["edgeitems"]
    if exact and (asked < 1 or all(size <= 2 * asked for size in shape)):
        return None
    for edge in range(asked if exact else min(max(asked, 1), 100), 0, -1):
        axes = [_ends(size, edge) for size in shape]
        if exact or math.prod(map(len, axes)) <= _MAX_ELEMENTS:
            seen.edge = edge
            strides = (math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
            grids = np.ix_(*axes)
            return np.asarray(sum(g * n for g, n in zip(grids, strides, strict=True)), np.int64)
    seen.edge, seen.flattened = 3, True
    return np.array(_ends(math.prod(shape), seen.edge), np.int64)


def _fetch(x: Tensor, seen: Preview, shape: Any, seconds: float) -> NDArray[Any]:
    most = _MAX_ELEMENTS if x.device._id else _MAX_LOCAL_ELEMENTS
    positions = _choose(seen, shape, most if seconds < math.inf else math.inf)
    if not x.device._id:
        whole = handoff.export(x._h, x.dtype, 0)
        return whole if positions is None else np.asarray(whole.reshape(-1)[positions])
    calls = _TimedCalls(str(x.device), "fetch", seconds)
    if positions is None:
        return calls.download(x)
    if isinstance(x.device, Mesh):  # where flattening could move every element
        picks = np.stack(np.unravel_index(positions.reshape(-1), shape), axis=-1)
        picked = calls.apply(op("GatherNd"), x, wrap(handoff.copy_in(picks)))
    else:
        flat = calls.apply(op("Reshape"), x, ints((-1,)))
        places = wrap(handoff.copy_in(positions.reshape(-1)))
        picked = calls.apply(op("GatherV2"), flat, places, scalar(0, int64))
    return calls.download(picked).reshape(positions.shape)


def _shard(x: Tensor) -> Shard:
    outcome = _bridge.preview_wait(x._h, 0.0)
    state = PENDING if outcome.timed_out else FAILED if outcome.failure else READY
    return Shard(str(x.device), state, shape_now(x))


def _spread(x: Tensor) -> Spread | None:
    mesh = x.device
    if not isinstance(mesh, Mesh) or isinstance(x, Variable):
        return None
    pieces, axes = list(map(wrap, _bridge.shards(x._h, False))), tuple(_bridge.split_axes(x._h))
    return Spread(mesh, axes, list(map(_shard, pieces))) if axes else None


def preview(x: Tensor, timeout: float) -> Preview:
    """Looks at a plain tensor or variable, waiting `timeout` seconds for it to be computed."""
    calls = _TimedCalls(str(x.device), "wait", timeout)
    seen = Preview(PENDING, shape_now(x))
    try:
        if isinstance(x, Variable):
            x = calls.apply(x._read, x._resource)
        calls.wait(x)
        seen.state, seen.shape = READY, shape_now(x)
        if x.dtype.kind != "O":
            seen.values = _fetch(x, seen, seen.shape, max(timeout, _FETCH_TIME))
    except _TimedOut:
        seen.remark = "the worker is busy or out of reach" if seen.state == READY else ""
    except _Failed as failure:
        seen.state, (seen.error,) = FAILED, failure.args
        seen.remark = f"{type(seen.error).__name__}: {seen.error}"
    seen.spread = _spread(x)
    return seen
