"""`x.flat`: the elements in row-major order."""

from __future__ import annotations

import sys
from typing import Any, Self

import numpy as np

from .._core.convert import as_tensor
from .._core.op import SCATTER
from .._core.picking import update_places
from .._core.sizes import flat_positions
from .._core.tensor import Tensor, known_shape
from .._core.updates import Augmented, is_augmenting
from ..errors import OutOfRangeError
from . import own, reshapes_as_view


class Flat:
    """Iterates over a tensor's elements, and reads and writes them by their row-major positions."""

    def __init__(self, base: Tensor) -> None:
        self.base, self.index = base, 0

    def __len__(self) -> int:
        return self.base.nbytes // self.base.itemsize

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Tensor:
        if self.index == len(self):
            raise StopIteration
        element = self.base[self.coords]
        self.index += 1
        return element

    @property
    def coords(self) -> tuple[int, ...]:
        """The index of the next element."""
        return self._unravelled(self.index)

    def _unravelled(self, position: int) -> tuple[int, ...]:
        if not -len(self) <= position < len(self):
            raise OutOfRangeError(f"index {position} is out of range for size {len(self)}")
        return tuple(map(int, np.unravel_index(position % len(self), known_shape(self.base))))

    def __getitem__(self, key: Any) -> Tensor:
        if self.base._root._is_variable and is_augmenting(sys._getframe(1)):
            return Augmented(self.base, self, key)  # type: ignore[return-value]
        if type(key) is int:
            return self.base[self._unravelled(key)]
        return own(self.base.reshape(-1)[key])

    def __setitem__(self, key: Any, value: Any) -> None:
        base = self.base
        if type(value) is Augmented:
            value.store()
            return
        if type(key) is int:
            base[self._unravelled(key)] = value
            return
        direct = base.ndim > 0 and reshapes_as_view(base, (-1,))
        line = base.reshape(-1) if direct else base.flatten()
        values = as_tensor(value, base.dtype)
        if values.ndim:
            # Unlike an array's, these values repeat or are cut to fit.
            if not values.size:
                return
            shape = line[key].shape
            if shape != values.shape:
                values = np.resize(values, shape)  # type: ignore[assignment]
        if not direct and base._root._is_variable:
            update_places(base, flat_positions(base).reshape(-1)[key], SCATTER, values)
            return
        line[key] = values
        if not direct:
            base[...] = line.reshape(base.shape)

    def copy(self) -> Tensor:
        """Returns the elements as a vector of their own."""
        return self.base.flatten()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return self.copy().__array__(dtype, copy)


def _comparison(name: str) -> Any:
    return lambda self, other: getattr(self.copy(), name)(other)


for _name in ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__"):
    setattr(Flat, _name, _comparison(_name))
