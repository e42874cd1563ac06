"""Stretches of consecutive positions along an axis, such as `reduceat` folds."""

from __future__ import annotations

from typing import Any

from .._core.convert import as_tensor
from .._core.device import CPU
from .._core.dispatch import apply, op
from .._core.sizes import home, positions, sizes_of
from .._core.tensor import Tensor
from .indexing import take
from .manipulation import reshape

_REPEAT = op("TwRepeatIndices")


def members(starts: Any, lengths: Any, x: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the run and the position of each member of some runs of the rows of `x`.

    With the lengths in a NumPy array, the number of members is known at once.
    """
    device = None if home(x) == CPU else home(x)
    runs = apply(_REPEAT, as_tensor(lengths), device=device)
    if not isinstance(lengths, Tensor):
        runs = reshape(runs, (int(lengths.sum()),))
    offsets = take(starts + lengths - lengths.cumsum(), runs)
    return runs, positions(sizes_of(runs)[0], home(runs)) + offsets
