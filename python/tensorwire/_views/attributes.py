"""What NumPy's attributes say of an array's memory, and the one that changes it: `shape`."""

from __future__ import annotations

from typing import Any

from .. import _bridge
from .._core import handoff, layouts
from .._core.convert import ints
from .._core.dispatch import op
from .._core.parts import update_eagerly
from .._core.scope import current_scope
from .._core.sizes import integers
from .._core.tensor import Tensor
from ..errors import InvalidArgumentError, UnimplementedError
from . import layout_of, reshapes_as_view, true_layout
from .kinds import Converted, Window


class Flags:
    """Is NumPy's `flags`, by attribute or by key. They cannot be set."""

    __slots__ = ("_x",)
    aligned = True
    writebackifcopy = False

    def __init__(self, x: Tensor) -> None:
        self._x = x

    @property
    def c_contiguous(self) -> bool:
        """Whether the elements are known to follow one another in row-major order."""
        return self._x._contiguous

    contiguous = c_contiguous

    @property
    def f_contiguous(self) -> bool:
        """Whether they are known to do so in column-major order."""
        return self._x._contiguous if self._x.ndim < 2 else self._x.T._contiguous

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
    if type(x) is Converted:
        return strides(x._source)
    if None in x.shape or (layout := true_layout(x)) is None:
        raise UnimplementedError("only the device knows the strides of this view; copy it first")
    return tuple(stride * x.itemsize for stride in layout.strides)


def set_shape(x: Tensor, shape: Any) -> None:
    """Does `x.shape = shape`, which leaves the elements and every other view as they are."""
    sizes = integers(shape, "a size")
    if not reshapes_as_view(x, sizes):
        raise AttributeError(f"cannot give this view shape {sizes} without a copy; use reshape")
    plain = type(x) is Tensor and current_scope().interpreter is None
    if not (plain or (type(x) is Window and x._source._contiguous)) or (plain and None in x.shape):
        raise UnimplementedError("the shape of this value cannot be set; use `x = x.reshape(...)`")
    try:
        layout = layouts.reshaped(layout_of(x), sizes)  # type: ignore[arg-type]
    except ValueError as error:
        raise InvalidArgumentError(str(error)) from None
    if type(x) is Window:
        _bridge.written(x._root)  # which drops the value that has the old shape
    elif x._borrowed is None or x._borrowed is True:
        update_eagerly(op("Reshape"), x, ints(layout.shape))
    else:
        shared = handoff.borrow(x._borrowed.reshape(layout.shape), writable=True)
        x._h, shared._h, x._borrowed = shared._h, x._h, shared._borrowed
    x._layout = layout if type(x) is Window else layouts.dense(layout.shape)
    x._shape, x._zero_d = layout.shape, True
