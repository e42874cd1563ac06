"""What all views have in common."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Generator
from typing import Any, Self

from .. import _bridge
from .._core import layouts
from .._core.device import Device
from .._core.dispatch import Op, apply
from .._core.dtypes import DType
from .._core.layouts import Layout, Order
from .._core.op import COPY
from .._core.parts import WHOLE, Part
from .._core.scope import current_scope, without_interpreter
from .._core.tensor import Tensor
from ..errors import InvalidArgumentError

#: Gives a tensor's shape, and decides what to do about a size that is not known yet.
Sizes = Callable[[Tensor], tuple[int | None, ...]]


def static_shape(x: Tensor) -> tuple[int | None, ...]:
    """Leaves such a size unknown."""
    return x._static_shape


def awaited_shape(x: Tensor) -> tuple[int | None, ...]:
    """Waits for it, unless this is a trace."""
    return x.shape


def guessed_shape(x: Tensor) -> tuple[int, ...]:
    """Takes a size that most reshapes and indices fit. The order of the axes is that of any."""
    return tuple([5040 if size is None else size for size in x._static_shape])


def true_layout(x: Tensor, sizes: Sizes = static_shape) -> Layout | None:
    """Returns a layout with the sizes and strides that NumPy's array would have, if they are known.

    It decides what is a view and what a copy. Only a window's offset has a meaning.
    """
    if isinstance(x, View):
        return x._true_layout(sizes)
    shape: Any = sizes(x)
    return None if None in shape else layouts.ordered(shape, x._order)


class View(Tensor):
    """Shows elements of its `_source`: a read sees them as they are now, and a write changes them.

    No op takes a view. It is given the view's `_value()`, which is kept until the next write.
    """

    __slots__ = ()
    _source: Tensor
    _is_scalar = False

    def _read(self) -> Tensor:
        """Returns the elements as they are now, as a tensor that must not be written to."""
        raise NotImplementedError

    def _applied_to(self, root: Tensor) -> Tensor:
        """Returns what this view would show of another root, such as a snapshot of its own."""
        source = self._source
        return self._of(source._applied_to(root) if isinstance(source, View) else root)

    def _of(self, source: Tensor) -> Tensor:
        """Returns what this view would show of another source."""
        raise NotImplementedError

    def _store(self, value: Tensor, combine: Op | None) -> None:
        """Does `_update` for the whole view. The value broadcasts."""
        raise NotImplementedError

    def _true_layout(self, sizes: Sizes) -> Layout | None:
        raise NotImplementedError

    @property
    def _contiguous(self) -> bool:
        return (layout := true_layout(self)) is not None and layouts.is_contiguous(layout)

    @property
    def _copy_order(self) -> Order:
        layout = true_layout(self, guessed_shape)
        return None if layout is None else layouts.order_of(layout)

    @property
    def _root(self) -> Tensor:
        return self._source._root

    @property
    def _writable(self) -> bool:
        return self._source._writable

    @property
    def _packed(self) -> bool:  # type: ignore[override]
        return self._source._packed

    @property
    def dtype(self) -> DType:
        """The element type."""
        return self._source.dtype

    @property
    def device(self) -> Device:
        """Where the elements are."""
        return self._source.device

    @property
    def devices(self) -> list[Device]:
        """Where the members are, if this is a view of a packed value."""
        return self._source.devices  # type: ignore[attr-defined, no-any-return]

    @property
    def replicated(self) -> bool:
        """Whether the members are known to be equal, if this is a view of a packed value."""
        return self._source.replicated  # type: ignore[attr-defined, no-any-return]

    def _is_on(self, device: Device) -> bool:
        return self._source._is_on(device)

    def _value(self) -> Tensor:
        scope = current_scope()
        # A trace or a tape has to see the ops itself.
        reader = scope.interpreter and weakref.ref(scope.interpreter)
        value = self._cached
        if value is not None and self._cached_by is reader:
            return value
        root = self._source if type(self._source) is Tensor else self._root
        version, value = root._version, self._read()
        one_member = scope.device is not None and self._packed
        if value is not root and root._notes_writes and not one_member:
            _bridge.cache_value(self, root, version, value, reader)
        return value

    def _update(self, part: Part, value: Tensor, combine: Op | None = None) -> None:
        self._check_writable()
        if part is WHOLE:
            return self._store(value, combine)
        if self._root._is_variable:
            return self._update_only(part, value, combine)
        changed = apply(COPY, self)
        changed._update(part, value, combine)
        return self._store(changed, None)

    def _update_only(self, part: Part, value: Tensor, combine: Op | None) -> None:
        """Does `_update` with no write to elements outside the part, as a variable needs."""
        raise NotImplementedError

    def _check_writable(self) -> None:
        if not self._writable:
            raise InvalidArgumentError(
                "this view is read-only, as NumPy's is; write to its base, or to a copy"
            )

    def _rebind(self, value: Tensor) -> None:
        self._update(WHOLE, value)

    def _settled(self) -> Tensor:
        """Returns the value for Python to read or wait for, which a trace need not record."""
        if current_scope().interpreter is not None and type(self._root) is Tensor:
            self._root._concrete()  # a trace must know that it relies on the elements
            with without_interpreter():
                return self._value()
        return self._value()

    def _concrete(self) -> Tensor:
        return self._settled()._concrete()

    def _single(self, near: Device) -> Tensor:
        return self._value()._single(near)

    def _to_members(self) -> tuple[list[Tensor], str]:
        return self._value()._to_members()

    def clear_error(self) -> None:
        """Forgets a failed write to the base."""
        self._source.clear_error()

    def is_ready(self) -> bool:
        """Returns whether `wait` would return or raise at once."""
        return (self._settled() if self._root._notes_writes else self._root).is_ready()

    def wait(self, timeout: float | None = None) -> Self:
        """Returns this view once its elements are computed, or raises their error."""
        self._settled().wait(timeout)
        return self

    def __await__(self) -> Generator[Any, None, Self]:
        yield from self._settled().__await__()
        return self

    def __bool__(self) -> bool:
        return bool(self._settled())
