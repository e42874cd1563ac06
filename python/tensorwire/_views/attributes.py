"""What NumPy's attributes say of an array's memory, and the one that changes it: `shape`."""

from __future__ import annotations

from typing import Any

from .. import _bridge
from .._core import handoff, layouts
from .._core.convert import ints
from .._core.op import RESHAPE
from .._core.parts import update_eagerly
from .._core.scope import current_scope
from .._core.sizes import integers
from .._core.tensor import Tensor
from ..errors import InvalidArgumentError, UnimplementedError
from . import is_contiguous, layout_of, reshapes_as_view
from .base import awaited_shape, guessed_shape, true_layout
from .kinds import Window


def _is_contiguous(x: Tensor) -> bool:
    """In a trace, a size that depends on data counts as more than 1."""
    if (known := is_contiguous(x)) is not None:
        return known
    return (layout := true_layout(x, guessed_shape)) is not None and layouts.is_contiguous(layout)


class Flags:
    """Is NumPy's `flags`, by attribute or by key. They cannot be set."""

    __slots__ = ("_x",)
    aligned = True
    writebackifcopy = False

    def __init__(self, x: Tensor) -> None:
        self._x = x

    @property
    def c_contiguous(self) -> bool:
        """Whether the elements follow one another in row-major order."""
        return _is_contiguous(self._x)

    contiguous = c_contiguous

    @property
    def f_contiguous(self) -> bool:
        """Whether they do so in column-major order."""
        return _is_contiguous(self._x if self._x.ndim < 2 else self._x.T)

    fortran = f_contiguous

    @property
    def forc(self) -> bool:
        """Whether they are contiguous in either order."""
        return self.c_contiguous or self.f_contiguous

    @property
    def fnc(self) -> bool:
        """Whether they are contiguous in column-major order only."""
        return self.f_contiguous and not self.c_contiguous

    @property
    def owndata(self) -> bool:
        """Whether it is no view."""
        return self._x._source is None

    @property
    def writeable(self) -> bool:
        """Whether it takes writes."""
        return self._x._writable

    @writeable.setter
    def writeable(self, wanted: bool) -> None:
        if bool(wanted) != self._x._writable:
            raise UnimplementedError(
                "a tensor's flags cannot be changed; x.copy() is writable, and "
                "tw.broadcast_to(x, x.shape) is a read-only view"
            )

    def __getitem__(self, key: str) -> bool:
        names = {"C": "c_contiguous", "F": "f_contiguous", "O": "owndata", "W": "writeable"}
        try:
            return bool(getattr(self, names.get(key, key.lower())))
        except AttributeError:
            raise KeyError(key) from None

    def __repr__(self) -> str:
        keys = ("C_CONTIGUOUS", "F_CONTIGUOUS", "OWNDATA", "WRITEABLE", "ALIGNED")
        return "".join(f"  {key} : {self[key]}\n" for key in keys)


def strides(x: Tensor) -> tuple[int, ...]:
    """Returns the bytes from one element to the next along each axis, as NumPy would have them."""
    if (layout := true_layout(x, awaited_shape)) is None:
        raise UnimplementedError("only the device knows the strides of this view; copy it first")
    return tuple(stride * x.itemsize for stride in layout.strides)


def set_shape(x: Tensor, shape: Any) -> None:
    """Does `x.shape = shape`, which leaves the elements and every other view as they are."""
    sizes = integers(shape, "a size")
    if not reshapes_as_view(x, sizes):
        raise AttributeError(f"cannot give this view shape {sizes} without a copy; use reshape")
    plain = type(x) is Tensor and current_scope().interpreter is None
    own = layout_of(x) if type(x) is Window or (plain and None not in x.shape) else None
    if own is None or not layouts.can_reshape(own, sizes):
        raise UnimplementedError("the shape of this value cannot be set; use `x = x.reshape(...)`")
    try:
        layout = layouts.reshaped(own, sizes)
    except ValueError as error:
        raise InvalidArgumentError(str(error)) from None
    if x._order is not None:
        x._order = layouts.order_of(layouts.reshaped(true_layout(x), sizes))  # type: ignore[arg-type]
    if type(x) is Window:
        _bridge.written(x._root)  # which drops the value that has the old shape
    elif x._borrowed is None or x._borrowed is True:
        update_eagerly(RESHAPE, x, ints(layout.shape))
    else:
        shared = handoff.borrow(x._borrowed.reshape(layout.shape), writable=True)
        x._h, shared._h, x._borrowed = shared._h, x._h, shared._borrowed
    x._layout = layout if type(x) is Window else layouts.dense(layout.shape)
    x._shape, x._zero_d = layout.shape, True
