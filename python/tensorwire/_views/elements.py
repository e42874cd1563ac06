"""Views of the same elements as another dtype: complex numbers' parts, and bits."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from .._core import layouts
from .._core.convert import ints
from .._core.dispatch import Op, apply, apply_here, op
from .._core.dtypes import DType
from .._core.layouts import Layout
from .._core.op import COPY, RESHAPE, SCATTER
from .._core.parts import Part, cast_here
from .._core.picking import update_places, within
from .._core.sizes import flat_positions
from .._core.tensor import Tensor, known_shape
from ..errors import InvalidArgumentError
from . import viewable
from .base import Sizes, true_layout
from .kinds import Converted


def _part_dtype(z: Tensor) -> DType:
    return np.finfo(z.dtype).dtype


def _real(z: Tensor) -> Tensor:
    return apply_here(op("Real", Tout=_part_dtype(z)), z)


def _imag(z: Tensor) -> Tensor:
    return apply_here(op("Imag", Tout=_part_dtype(z)), z)


def _with_real(z: Tensor, real: Tensor) -> Tensor:
    return apply_here(op("Complex", Tout=z.dtype), real, _imag(z))


def _with_imag(z: Tensor, imag: Tensor) -> Tensor:
    return apply_here(op("Complex", Tout=z.dtype), _real(z), imag)


def complex_part(z: Tensor, *, imaginary: bool) -> Tensor:
    """Returns a view of one part of complex numbers, or that part of a scalar."""
    convert, restore = (_imag, _with_imag) if imaginary else (_real, _with_real)
    if z._is_scalar:
        return convert(z)
    join = op("TwWithImag" if imaginary else "TwWithReal")
    return Converted(viewable(z), _part_dtype(z), convert, restore, join)


@functools.cache
def _bits_as(dtype: DType) -> Callable[[Tensor], Tensor]:
    def convert(x: Tensor) -> Tensor:
        # A bool is stored as a byte, and the kernels take no other bytes than 0 and 1 for one.
        x = cast_here(x, np.dtype(np.uint8)) if x.dtype.kind == "b" else x
        bits = np.dtype(np.uint8) if dtype.kind == "b" else dtype
        return cast_here(apply_here(op("Bitcast", type=bits), x), dtype)

    return convert


class Regrouped(Converted):
    """A view of bytes as elements of another size, so that its last axis has another length."""

    __slots__ = ()

    @property
    def _static_shape(self) -> tuple[int, ...]:
        assert self._shape is not None
        return self._shape

    shape = _static_shape

    def _of(self, source: Tensor) -> Converted:
        view = Regrouped(source, self._dtype, self._convert, self._restore)
        view._shape = self._shape
        return view

    @property
    def _contiguous(self) -> bool:
        return self._source._contiguous

    def _true_layout(self, sizes: Sizes) -> Layout | None:
        if (source := true_layout(self._source, sizes)) is None:
            return None
        steps = [step * self._source.itemsize // self.itemsize for step in source.strides[:-1]]
        return layouts.at(0, self._static_shape, [*steps, 1])

    def _update_only(self, part: Part, value: Tensor, combine: Op | None) -> None:
        source, changed = self._source, apply(COPY, self)
        changed._update(part, value, combine)
        starts = within(flat_positions(self), part)[0] * self.itemsize
        # The source's elements that hold any of those bytes.
        places = (
            starts[..., None] + np.arange(0, self.itemsize, source.itemsize)
        ) // source.itemsize
        update_places(source, places, SCATTER, self._restore(source, changed).reshape(-1)[places])


def _regrouped(x: Tensor, dtype: DType, shape: tuple[int, ...]) -> Tensor:
    if dtype.itemsize > x.itemsize:
        x = apply_here(RESHAPE, x, ints((*shape, dtype.itemsize // x.itemsize)))
    return apply_here(RESHAPE, _bits_as(dtype)(x), ints(shape))


def reinterpreted(x: Tensor, dtype: DType) -> Tensor:
    """Returns a view of the bytes of `x` as another dtype."""
    if dtype.itemsize == x.itemsize:
        if x._is_scalar:
            return _bits_as(dtype)(x)
        return Converted(
            viewable(x), dtype, _bits_as(dtype), lambda old, new: _bits_as(old.dtype)(new)
        )
    own = known_shape(x)
    if not own or own[-1] * x.itemsize % dtype.itemsize:
        raise InvalidArgumentError(
            f"the last axis of {x.dtype} shape {own} is no whole number of {dtype}"
        )
    if x.size and own[-1] > 1 and not x[(*[0] * (x.ndim - 1), slice(None))]._contiguous:
        raise InvalidArgumentError(
            "the last axis must be contiguous to change the size of the dtype"
        )
    shape = (*own[:-1], own[-1] * x.itemsize // dtype.itemsize)
    view = Regrouped(
        viewable(x),
        dtype,
        lambda source: _regrouped(source, dtype, shape),
        lambda old, new: _regrouped(new, old.dtype, own),
    )
    view._shape = shape
    return view
