"""NumPy's methods that pick, order, limit and round elements."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _namespace as tw
from .._core.convert import TensorLike
from .._core.tensor import Tensor
from .._core.updates import writing
from .memory import MemoryMethods


def _like(function: Callable[..., Any], *args: Any) -> Tensor:
    """Runs our version of a function. NumPy's own would only call the method again."""
    from .._numpy.table import VERSIONS, UnsupportedError

    try:
        result: Tensor = VERSIONS[function](*args)
    except UnsupportedError:
        result = function(*(np.asarray(a) if isinstance(a, Tensor) else a for a in args))
    return result


class SelectionMethods(MemoryMethods):
    """A stateless part of `Tensor`."""

    __slots__ = ()

    def clip(
        self: Any, min: TensorLike | None = None, max: TensorLike | None = None, out: Any = None
    ) -> Tensor:
        """Limits the values to the bounds that are given, which promote the dtype."""
        return _like(np.clip, self, min, max, out)

    def round(self: Any, decimals: int = 0, out: Any = None) -> Tensor:
        """Rounds to a number of decimals, and halves to the even neighbour."""
        return _like(np.round, self, decimals, out)

    def repeat(self: Any, repeats: TensorLike, axis: int | None = None) -> Tensor:
        """Repeats each slice along an axis, or each element."""
        return _like(np.repeat, self, repeats, axis)

    def take(
        self: Any,
        indices: TensorLike,
        axis: int | None = None,
        out: Any = None,
        mode: str = "raise",
    ) -> Tensor:
        """Picks slices along an axis, or elements. `mode` may also be "wrap" or "clip"."""
        return _like(np.take, self, indices, axis, out, mode)

    def put(self: Any, indices: TensorLike, values: TensorLike, mode: str = "raise") -> None:
        """Sets the elements at flat positions to the values, which repeat if they are too few."""
        _like(np.put, self, indices, values, mode)

    def choose(self: Any, choices: Any, out: Any = None, mode: str = "raise") -> Tensor:
        """Takes each element from the choice that this tensor's element numbers."""
        return _like(np.choose, self, choices, out, mode)

    def compress(
        self: Any, condition: TensorLike, axis: int | None = None, out: Any = None
    ) -> Tensor:
        """Keeps the slices along an axis, or the elements, for which the condition is true."""
        return _like(np.compress, condition, self, axis, out)

    def nonzero(self: Any) -> tuple[Tensor, ...]:
        """Returns the indices of the elements that are not zero, as a vector per axis."""
        return tw.nonzero(self)

    def argsort(
        self: Any,
        axis: int | None = -1,
        kind: Any = None,
        order: None = None,
        *,
        stable: Any = None,
    ) -> Tensor:
        """Returns the indices that sort an axis, or all elements. Every `kind` is stable."""
        if axis is None or self.ndim == 0:
            return tw.argsort(self.reshape(-1), axis=axis or 0)
        return tw.argsort(self, axis=axis)

    def partition(
        self: Any, kth: Any, axis: int = -1, kind: Any = None, order: None = None
    ) -> None:
        """Moves the `kth` elements to their sorted places, by sorting along an axis."""
        writing(self, [self], lambda: self.__setitem__(..., _like(np.partition, self, kth, axis)))

    def argpartition(
        self: Any, kth: Any, axis: int | None = -1, kind: Any = None, order: None = None
    ) -> Tensor:
        """Returns indices that partition an axis, which are those that sort it."""
        return _like(np.argpartition, self, kth, axis)

    def searchsorted(
        self: Any, v: TensorLike, side: Any = "left", sorter: TensorLike | None = None
    ) -> Tensor:
        """Returns where the elements of `v` would go in this ascending vector."""
        return _like(np.searchsorted, self, v, side, sorter)
