"""The kinds of view."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from .. import _bridge
from .._core import layouts
from .._core.convert import ints, scalar
from .._core.device import Device
from .._core.dispatch import Op, apply, apply_here, op
from .._core.dtypes import DType, int64
from .._core.layouts import Layout
from .._core.op import BROADCAST_TO, COPY, RESHAPE, SCATTER
from .._core.parts import GATHER, WHOLE, Part, check_fits
from .._core.picking import update_places, within, without_extra_axes
from .._core.scope import current_scope, device
from .._core.sizes import flat_positions, home, shape_vector
from .._core.tensor import Tensor
from ..errors import UnimplementedError
from . import lowering
from .base import Sizes, View, true_layout

#: The operands with which these ops leave a float as it is, even a zero's sign.
_NEUTRAL = {"AddV2": -0.0, "TensorScatterAdd": -0.0, "Sub": 0.0}
#: A reduction reads a window of so many elements whole, however often it shows each.
READ_AT_ONCE = 2**18


class Window(View):
    """A view whose sizes are all known, and whose `_layout` says which elements it shows.

    The bridge makes these. A window on a window has that one's source.
    """

    __slots__ = ()

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return self._layout.ndim  # type: ignore[no-any-return]

    @property
    def _writable(self) -> bool:
        return self._layout.flags.writeable and self._source._writable

    def _true_layout(self, sizes: Sizes) -> Layout | None:
        if self._source._contiguous:
            return self._layout  # type: ignore[no-any-return]
        source = true_layout(self._source, sizes)
        return None if source is None else layouts.through(self._layout, source)

    def _of(self, source: Tensor) -> Tensor:
        return _bridge.window(source, self._layout)

    def _read(self) -> Tensor:
        source, layout = self._source._value(), self._layout
        if source._is_variable:
            # A snapshot of all of it would make a write meanwhile copy all of it.
            if 2 * layout.size < source.size and (part := lowering.part(source, layout)):
                return source._read_part(part)
            source = source.read()  # type: ignore[attr-defined]
        return lowering.read(source, layout)

    def _store(self, value: Tensor, combine: Op | None) -> None:
        source, layout = self._source, self._layout
        whole = layout.shape == source._static_shape and layouts.is_contiguous(layout)
        if whole and (combine is not None or value._static_shape == layout.shape):
            return source._update(WHOLE, value, combine)
        if (part := lowering.part(source, layout)) is not None:
            return source._update(part, value, combine)
        value = apply_here(BROADCAST_TO, value, ints(layout.shape))
        return self._update(Part(GATHER, SCATTER, (ints(()),)), value, combine)

    def _update(self, part: Part, value: Tensor, combine: Op | None = None) -> None:
        if part.read is not GATHER:
            return super()._update(part, value, combine)
        self._check_writable()
        picks = lowering.coordinates(self._source, self._layout, *part.indices)
        return self._source._update(part._replace(indices=(picks,)), value, combine)

    def _update_only(self, part: Part, value: Tensor, combine: Op | None) -> None:
        update_places(self, *within(flat_positions(self), part), value, combine)


_bridge.bind_views(Window, layouts.dense, layouts.ORIGIN)


class Member(View):
    """The member that a packed value stands for inside `tw.device`, also after the scope."""

    __slots__ = ("_device",)
    _packed = False

    def __init__(self, source: Tensor, where: Device) -> None:
        self._source, self._device = source, where

    @property
    def device(self) -> Device:
        """Where the member is."""
        return self._device

    @property
    def _static_shape(self) -> tuple[int | None, ...]:
        with device(self._device):
            return self._source._static_shape

    @property
    def _contiguous(self) -> bool:
        return self._source._contiguous or super()._contiguous

    def _true_layout(self, sizes: Sizes) -> Layout | None:
        with device(self._device):
            return true_layout(self._source, sizes)

    def _is_on(self, device: Device) -> bool:
        return device == self._device and current_scope().trace is None

    def _read(self) -> Tensor:
        with device(self._device):
            return self._source._value()._single(self._device)

    def _update(self, part: Part, value: Tensor, combine: Op | None = None) -> None:
        with device(self._device):
            self._source._update(part, value, combine)


class Computed(View):
    """A view that ops describe, since a size or an index is known only to the device.

    `read` only picks and rearranges elements. `part`, if given, finds them without reading them.
    `contiguous` says that it is if its source is. `on_layout` makes a layout with its strides from
    that of its source.
    """

    __slots__ = ("_gapless", "_key", "_on_layout", "_part", "_read_from", "_readonly", "_sizes")

    def __init__(
        self,
        source: Tensor,
        read: Callable[[Tensor], Tensor],
        *,
        part: Callable[[Tensor, Tensor], tuple[Part, Tensor]] | None = None,
        key: Any = None,
        on_layout: Callable[[Layout], Layout] | None = None,
        contiguous: bool = False,
        readonly: bool = False,
    ) -> None:
        self._source, self._read_from, self._part, self._key = source, read, part, key
        self._on_layout, self._readonly = on_layout, readonly
        self._gapless = contiguous and source._contiguous
        self._sizes = self._value()._static_shape
        if None not in self._sizes:
            self._shape = self._sizes  # type: ignore[assignment]

    @property
    def _contiguous(self) -> bool:
        return self._gapless or super()._contiguous

    def _true_layout(self, sizes: Sizes) -> Layout | None:
        shape: Any = sizes(self)
        if None in shape:
            return None
        if self._gapless:
            return layouts.dense(shape)
        if self._on_layout is None or (source := true_layout(self._source, sizes)) is None:
            return None
        try:
            return layouts.at(0, shape, self._on_layout(source).strides)
        except (IndexError, TypeError, ValueError, OverflowError):  # the op says it in our words
            return None

    @property
    def _writable(self) -> bool:
        return not self._readonly and self._source._writable

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return len(self._sizes)

    @property
    def _static_shape(self) -> tuple[int | None, ...]:
        if self._shape is not None:
            return self._shape
        member = self._packed and current_scope().device is not None
        value = self._value() if member else self._cached
        shape: Any = self._sizes if value is None else value._static_shape
        if None not in shape and not self._packed:
            self._shape = shape  # windows may now be made on it, which need it after a write too
        return shape  # type: ignore[no-any-return]

    @property
    def shape(self) -> tuple[Any, ...]:
        """The sizes. It waits only for one that depends on data."""
        shape = self._static_shape
        return self._settled().shape if None in shape else shape

    def _of(self, source: Tensor) -> Tensor:
        return self._read_from(source)

    def _read(self) -> Tensor:
        value = self._of(self._source)
        if self._shape is not None and None in value._static_shape:
            return apply_here(op("EnsureShape", shape=self._shape), value)
        return value

    def _store(self, value: Tensor, combine: Op | None) -> None:
        source = self._source
        if self._part is None and self._root._is_variable:
            return self._update_only(WHOLE, value, combine)
        if combine is not None and self._part is None:
            changed = apply(COPY, self)
            changed._update(WHOLE, value, combine)
            value, combine = changed, None
        if self._part is not None:
            return source._update(*self._part(source, value), combine)
        # Reading from the source's own positions tells where each element came from.
        places = self._read_from(flat_positions(source))
        value = apply(BROADCAST_TO, value, shape_vector(places), device=home(source))
        places = apply_here(op("ExpandDims"), places, scalar(-1, int64))
        flat = apply_here(SCATTER, apply_here(RESHAPE, source, ints((-1,))), places, value)
        return source._update(WHOLE, apply_here(RESHAPE, flat, shape_vector(source)))

    def _update_only(self, part: Part, value: Tensor, combine: Op | None) -> None:
        places = self._read_from(flat_positions(self._source))
        update_places(self._source, *within(places, part), value, combine)


class Undecided(Computed):
    """A reshape that is a view or a copy, depending on sizes that a trace does not know.

    The two are alike until it or its base is written to, so that raises.
    """

    __slots__ = ("_seen",)

    def __init__(self, source: Tensor, read: Callable[[Tensor], Tensor]) -> None:
        if source._root._is_variable:  # whose writes go unnoticed
            raise _undecided()
        self._seen = source._root._version
        super().__init__(source, read)
        self._gapless = True

    def _read(self) -> Tensor:
        if self._root._version != self._seen:
            raise _undecided()
        return super()._read()

    def _update(self, part: Part, value: Tensor, combine: Op | None = None) -> None:
        raise _undecided()


def _undecided() -> UnimplementedError:
    return UnimplementedError(
        "only the device knows whether this reshape or ravel is a view or a copy, so no write to "
        "it or to its base may follow; use x.flatten() or x.reshape(shape, copy=True)"
    )


class Converted(View):
    """A view that shows each element of its source as another dtype: a part of it, or its bits.

    `restore` gives the source's new elements from the old ones and the view's. For a part of
    complex numbers, `join` is the op that takes that part from its second operand.
    """

    __slots__ = ("_convert", "_dtype", "_join", "_restore")

    def __init__(
        self,
        source: Tensor,
        dtype: DType,
        convert: Callable[[Tensor], Tensor],
        restore: Callable[[Tensor, Tensor], Tensor],
        join: Op | None = None,
    ) -> None:
        self._source, self._dtype, self._convert, self._restore = source, dtype, convert, restore
        self._join = join

    def _of(self, source: Tensor) -> Converted:
        return Converted(source, self._dtype, self._convert, self._restore, self._join)

    @property
    def dtype(self) -> DType:
        """The element type."""
        return self._dtype

    @property
    def _static_shape(self) -> tuple[int | None, ...]:
        return self._source._static_shape

    @property
    def shape(self) -> tuple[Any, ...]:
        """The sizes."""
        return self._source.shape

    @property
    def _contiguous(self) -> bool:
        single = all(size == 1 for size in self._static_shape)
        return single or (self._source._contiguous and self.itemsize == self._source.itemsize)

    def _true_layout(self, sizes: Sizes) -> Layout | None:
        if (source := true_layout(self._source, sizes)) is None:
            return None
        parts = self._source.itemsize // self.itemsize
        return layouts.at(0, source.shape, [stride * parts for stride in source.strides])

    def _read(self) -> Tensor:
        return self._convert(self._source)

    def _update(self, part: Part, value: Tensor, combine: Op | None = None) -> None:
        update = functools.partial(super()._update, part, value, combine)
        self._root._atomically(update, [self, value, *part.indices])

    def _store(self, value: Tensor, combine: Op | None) -> None:
        if self._join is not None and self._root._is_variable:
            value = without_extra_axes(value, self.ndim)
            check_fits(self, value._static_shape, self._dtype)
            return self._update_only(WHOLE, value, combine)
        changed = apply(COPY, self)
        if combine is None:
            changed[...] = value
        else:
            changed._update(WHOLE, value, combine)
        return self._source._update(WHOLE, self._restore(self._source, changed))

    def _update_only(self, part: Part, value: Tensor, combine: Op | None) -> None:
        source, plain = self._source, part._replace(write=SCATTER) if part.read is GATHER else part
        how = combine.name if combine else part.write.name
        if self._join is not None and how in _NEUTRAL and value.dtype == self._dtype:
            others = scalar(complex(_NEUTRAL[how], _NEUTRAL[how]), source.dtype)
            return source._update(part, self._restore(others, value), combine)
        if combine is not None or plain.write.name != part.write.name:
            changed = apply(COPY, self)
            changed._update(part, value, combine)
            value = changed if part is WHOLE else changed._read_part(part)
        return source._update(plain, self._restore(scalar(0, source.dtype), value), self._join)
