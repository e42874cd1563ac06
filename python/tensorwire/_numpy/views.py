"""NumPy's functions that give a view of their argument, or a plain copy."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import tensorwire as tw

from .._tensor import Tensor
from .arrays import at_least
from .table import implement_all


def _each_at_least(ndim: int) -> Callable[..., Any]:
    def version(*arys: Any) -> Tensor | tuple[Tensor, ...]:
        results = tuple(at_least(ndim, tw.asarray(a) if np.isscalar(a) else a) for a in arys)
        return results[0] if len(results) == 1 else results

    return version


implement_all(
    {
        np.astype: lambda x, dtype, /, *, copy=True: tw.astype(x, dtype, copy=copy),
        np.atleast_1d: _each_at_least(1),
        np.atleast_2d: _each_at_least(2),
        np.broadcast_arrays: tw.broadcast_arrays,
        np.broadcast_to: lambda array, shape: tw.broadcast_to(array, shape),
        np.copy: lambda a: tw.asarray(a, copy=True),
        np.diagonal: lambda a, offset=0, axis1=0, axis2=1: a.diagonal(offset, axis1, axis2),
        np.expand_dims: lambda a, axis: tw.expand_dims(a, axis=axis),
        np.flip: lambda m, axis=None: tw.flip(m, axis=axis),
        np.fliplr: lambda m: tw.flip(m, axis=1),
        np.flipud: lambda m: tw.flip(m, axis=0),
        np.ravel: lambda a, order="C": a.ravel(order),
        np.matrix_transpose: tw.matrix_transpose,
    }
)
