"""Lets einops' own functions, such as `einops.rearrange`, take tensors.

einops looks for a backend among the subclasses of its base class. We define one as soon as that
class exists, whichever package is imported first, and never import einops ourselves.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Sequence
from typing import Any

from .. import _namespace as tw
from .loading import when_loaded


@functools.cache  # which also keeps the class alive
def _define_backend(base: Any) -> type:
    class Backend(base):  # type: ignore[misc]
        framework_name = "tensorwire"

        def is_appropriate_type(self, tensor: object) -> bool:
            return isinstance(tensor, tw.Tensor)

        def to_numpy(self, x: tw.Tensor) -> Any:
            return x.numpy()

        def stack_on_zeroth_dimension(self, tensors: Sequence[tw.Tensor]) -> tw.Tensor:
            return tw.stack(tensors)

        def add_axis(self, x: tw.Tensor, new_position: int) -> tw.Tensor:
            return tw.expand_dims(x, axis=new_position)

        def tile(self, x: tw.Tensor, repeats: tuple[int, ...]) -> tw.Tensor:
            return tw.tile(x, repeats)

        def concat(self, tensors: Sequence[tw.Tensor], axis: int) -> tw.Tensor:
            return tw.concat(tensors, axis=axis)

        def is_float_type(self, x: tw.Tensor) -> bool:
            return tw.isdtype(x.dtype, "real floating")

        def einsum(self, pattern: str, *x: tw.Tensor) -> tw.Tensor:
            return tw.einsum(pattern, *x)

    return Backend


def _join() -> bool:
    """Defines the backend if einops is there, and returns whether it was."""
    base = getattr(sys.modules.get("einops._backends"), "AbstractBackend", None)
    if base is not None:
        _define_backend(base)
    return base is not None


when_loaded("einops", _join)
