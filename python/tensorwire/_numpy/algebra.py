"""NumPy's products, `np.linalg` and `np.fft`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import tensorwire as tw

from .._convert import as_tensor
from .._tensor import Tensor
from .arrays import flat
from .table import UnsupportedError, implement_all, implements


@implements(np.inner)
def _inner(a: Any, b: Any, /) -> Tensor:
    x, y = as_tensor(a), as_tensor(b)
    return tw.tensordot(x, y, axes=((-1,), (-1,))) if x.ndim and y.ndim else x * y


@implements(np.cross)
def _cross(a: Any, b: Any, *, axis: int = -1) -> Tensor:
    x, y = as_tensor(a), as_tensor(b)
    if not x.ndim or not y.ndim or (x.shape[axis], y.shape[axis]) != (3, 3):
        raise UnsupportedError
    product = tw.linalg.cross(tw.moveaxis(x, axis, -1), tw.moveaxis(y, axis, -1))
    return tw.moveaxis(product, -1, axis)


@implements(np.linalg.norm)
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Tensor:
    if axis is None and ord is not None and x.ndim > 1:
        axis = tuple(range(x.ndim))
    if ord is None or not isinstance(axis, tuple) or len(axis) == 1:
        return tw.linalg.vector_norm(x, axis=axis, keepdims=keepdims, ord=2 if ord is None else ord)
    norm = tw.linalg.matrix_norm(tw.moveaxis(x, axis, (-2, -1)), ord=ord)
    return tw.expand_dims(norm, axis=axis) if keepdims else norm


@implements(np.linalg.qr)
def _qr(a: Any, mode: Any = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        raise UnsupportedError
    return tw.linalg.qr(a).R if mode == "r" else tw.linalg.qr(a, mode=mode)


@implements(np.linalg.svd)
def _svd(a: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    return tw.linalg.svd(a, full_matrices=full_matrices) if compute_uv else tw.linalg.svdvals(a)


def _along_one(transform: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda a, n=None, axis=-1, norm=None: transform(
        a, n=n, axis=axis, norm=norm or "backward"
    )


def _along_several(transform: Callable[..., Tensor], default: Any) -> Callable[..., Tensor]:
    return lambda a, s=None, axes=default, norm=None: transform(
        a, s=s, axes=axes, norm=norm or "backward"
    )


# These take the same arguments in the standard as in NumPy.
_LINALG = """
    cholesky cross det diagonal eigh eigvalsh inv matmul matrix_norm matrix_power matrix_rank
    matrix_transpose outer pinv slogdet solve svdvals tensordot trace vecdot vector_norm
"""

implement_all({getattr(np.linalg, name): getattr(tw.linalg, name) for name in _LINALG.split()})
for _name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"):
    implements(getattr(np.fft, _name))(_along_one(getattr(tw.fft, _name)))
for _name in ("fft", "ifft", "rfft", "irfft"):
    implements(getattr(np.fft, _name + "n"))(_along_several(getattr(tw.fft, _name + "n"), None))
    implements(getattr(np.fft, _name + "2"))(_along_several(getattr(tw.fft, _name + "n"), (-2, -1)))
implement_all(
    {
        np.dot: lambda a, b: as_tensor(a).dot(b),
        np.einsum: tw.einsum,
        np.fft.fftshift: lambda x, axes=None: tw.fft.fftshift(x, axes=axes),
        np.fft.ifftshift: lambda x, axes=None: tw.fft.ifftshift(x, axes=axes),
        np.outer: lambda a, b: tw.linalg.outer(flat(a), flat(b)),
        np.tensordot: lambda a, b, axes=2: tw.tensordot(a, b, axes=axes),
        np.trace: lambda a, offset=0, axis1=0, axis2=1, dtype=None: a.trace(
            offset, axis1, axis2, dtype
        ),
        np.vdot: lambda a, b, /: tw.vecdot(flat(a), flat(b)),
    }
)
