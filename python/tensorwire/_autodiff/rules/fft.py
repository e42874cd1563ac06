"""Gradients of Fourier transforms."""

from __future__ import annotations

import numpy as np

from ... import _array as xp
from ... import fft
from ..._core.convert import cast
from ..._core.tensor import Tensor
from ..registry import Gradients, Use, rule
from .common import numbers, run


def _fitted(g: Tensor, x: Tensor) -> Tensor:
    """Undoes a transform's cropping or padding of `x`."""
    return fft._resized(g, fft._size(g, -1), fft._size(x, -1))


@rule("FFT", linear=True)
def _fft(use: Use, g: Tensor) -> Gradients:
    return [run("IFFT", g) * fft._size(g, -1)]


@rule("IFFT", linear=True)
def _ifft(use: Use, g: Tensor) -> Gradients:
    return [run("FFT", g) / fft._size(g, -1)]


@rule("TwColumnFFT", linear=True)
def _column_fft(use: Use, g: Tensor) -> Gradients:
    axis, inverse = use.attr("axis", 0), use.attr("inverse")
    back, size = run("TwColumnFFT", g, axis=axis, inverse=not inverse), fft._size(g, axis)
    return [back / size if inverse else back * size]


@rule("RFFT", linear=True)
def _rfft(use: Use, g: Tensor) -> Gradients:
    x, length = use.inputs
    return [_fitted(xp.real(fft.ifft(g, n=numbers(length)[0], norm="forward")), x)]


@rule("IRFFT", linear=True)
def _irfft(use: Use, g: Tensor) -> Gradients:
    x, length = use.inputs
    (n,) = numbers(length)
    # Each frequency stands for its mirror image too, unless it is its own.
    mirrored = np.where(2 * np.arange(n // 2 + 1) % n == 0, 1, 2).astype(g.dtype)
    return [_fitted(cast(fft.rfft(g, norm="forward") * mirrored, x.dtype), x)]
