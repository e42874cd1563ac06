"""The tensor: a handle to a value that is on some device, or will be."""

from __future__ import annotations

import math
from collections.abc import Callable, Generator, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from .. import _bridge
from ..errors import DTypeError, InvalidArgumentError
from . import downloads, handoff
from .device import OWNERS, Device, DeviceLike
from .dtypes import BY_CODE, DType, kind
from .layouts import Order
from .mesh import Mesh, numbered
from .op import COPY, Op, op
from .parts import Part, rebind, update_eagerly, update_in_steps
from .scope import as_device, current_scope, without_interpreter
from .sites import base_of, site

if TYPE_CHECKING:
    from .._methods import Methods as _Methods
else:
    _Methods = object  # the layer `_methods` adds them to the class

# A tensor's number in the core holds its dtype in the low bits, and its device above them.
DTYPE_MASK = 31
DEVICE_SHIFT = 5
DEVICE_MASK = (1 << 20) - 1

# Up to this size, a download is quicker copied than handed over.
_COPIED_BYTES = 4096
_FIRST_PAUSE, _LONGEST_PAUSE = 0.0002, 0.02


class Tensor(_bridge.Handle, _Methods):
    """An array on a device. Its value may still be being computed, or may have failed.

    Make one with `asarray` or a creation function.
    """

    __slots__ = ("__weakref__",)
    #: The class of the Python number that a traced value stands for, and promotes like.
    _weak: type | None = None
    _packed = False
    _is_variable = False

    def __init__(self) -> None:
        raise DTypeError("make a tensor with tensorwire.asarray, not by calling its class")

    @property
    def dtype(self) -> DType:
        """The element type, as a NumPy dtype."""
        return BY_CODE[self._h & DTYPE_MASK]

    @property
    def device(self) -> Device:
        """Where the value is."""
        return numbered(self._h >> DEVICE_SHIFT & DEVICE_MASK)

    @property
    def sharding(self) -> tuple[str | None, ...]:
        """For each axis, the name of the mesh's axis that splits it, or `None`."""
        mesh, x = self.device, self._concrete()
        names = mesh.axis_names if isinstance(mesh, Mesh) else ()
        split = dict(zip(_bridge.split_axes(x._h), names, strict=True))
        return tuple(split.get(axis) for axis in range(x.ndim))

    @property
    def shards(self) -> list[Tensor]:
        """A copy of what each device of the mesh has, in row-major order. Nothing is moved."""
        x = self._concrete()
        return [wrap(number) for number in _bridge.shards(x._h, True)]

    @property
    def _static_shape(self) -> tuple[int | None, ...]:
        """The shape as far as it is known. It waits only if even the rank is not."""
        if (known := self._known_shape) is not None:
            return known
        shape = _bridge.shape(self._h)
        return self.wait()._static_shape if shape is None else shape

    @property
    def shape(self) -> tuple[Any, ...]:
        """The sizes. It waits only for one that depends on data.

        `None` appears only in traces and packed values.
        """
        shape = self._known_shape
        if shape is not None:
            return shape
        return self.wait()._static_shape if None in (known := self._static_shape) else known

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return len(self._known_shape or self._static_shape)

    @property
    def size(self) -> Any:
        """The number of elements, or `None` where `shape` holds a `None`."""
        shape = self.shape
        return None if None in shape else math.prod(shape)

    @property
    def itemsize(self) -> int:
        """The bytes of one element."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes of all elements."""
        return math.prod(known_shape(self)) * self.dtype.itemsize

    def _is_on(self, device: Device) -> bool:
        """Returns whether the value is known to be on a device, and nowhere else."""
        return self.device == device

    @property
    def _is_scalar(self) -> bool:
        """Whether it is a value, like NumPy's scalars, and not an array that `+=` writes to."""
        return not (self._shape or self._zero_d or self.ndim)

    @property
    def _writable(self) -> bool:
        return True

    @property
    def _contiguous(self) -> bool:
        """Whether the elements are known to follow one another in row-major order."""
        return self._order is None

    @property
    def _root(self) -> Tensor:
        """The tensor that holds the elements: this one, unless it is a view."""
        return self

    @property
    def _notes_writes(self) -> bool:
        """Whether `_version` changes whenever the elements do."""
        return self._borrowed is None

    def _value(self) -> Tensor:
        """Returns this, or for a view a tensor with its elements that must not be written to."""
        return self

    def _concrete(self) -> Tensor:
        """Returns the plain tensor that holds this one's value now, or raises if none does."""
        if (trace := current_scope().trace) is not None:
            trace.feeds.pin(self)
        return self

    def _single(self, near: Device) -> Tensor:
        """Returns this, or the one value that a packed one stands for, best on a given device."""
        return self

    def _apply(self, op: Op, inputs: Sequence[Tensor], device: Device | None) -> tuple[Tensor, ...]:
        """Does what `apply_many` does, for inputs among which is this tensor of a subclass."""
        raise NotImplementedError

    def _to_members(self) -> tuple[list[Tensor], str]:
        """Returns the plain tensors or variables that make this one up, and a word for how."""
        return [self], "single"

    def _rebind(self, value: Tensor) -> None:
        """Makes this object hold `value`, on the device where it is now."""
        rebind(self, value)

    def _read_part(self, part: Part) -> Tensor:
        """Returns a snapshot of a part."""
        return _bridge.apply_here(part.read, self, *part.indices)

    def _update(self, part: Part, value: Tensor, combine: Op | None = None) -> None:
        """Stores a value of this dtype in a part, or else `combine(part, value)` in any dtype."""
        update_in_steps(self, part, value, combine)

    def _atomically(self, update: Callable[[], object], operands: Sequence[Any] = ()) -> None:
        """Calls `update`, which reads and writes this root. For a variable, that is one step.

        `operands` holds every other tensor that it uses. It may be called once for each member.
        """
        update()

    def clear_error(self) -> None:
        """Forgets a failed write, so that the elements from before it can be used again."""
        update_eagerly(op("TwClearError"), self)

    def to_device(self, device: DeviceLike, /, *, stream: None = None) -> Tensor:
        """Starts a copy to a device, and returns it at once."""
        if stream is not None:
            raise InvalidArgumentError("to_device takes no stream")
        return self._copied(as_device(device))

    def _copied(self, device: Device | None = None) -> Tensor:
        """Returns a copy whose axes lie as this one's do, by NumPy's order "K"."""
        copy = _bridge.apply(COPY, self, device=device)
        copy._order = self._copy_order
        return copy

    @property
    def _copy_order(self) -> Order:
        return self._order

    def is_ready(self) -> bool:
        """Returns whether `wait` would return or raise at once."""
        return _bridge.is_done(self._h)

    def wait(self, timeout: float | None = None) -> Self:
        """Returns this tensor once it is computed, or raises its error. Nothing is downloaded.

        A timeout, in seconds, or Ctrl-C ends the wait and not the work.
        """
        if timeout is not None and not timeout >= 0:
            raise InvalidArgumentError(f"timeout must be None or at least 0, not {timeout!r}")
        _bridge.wait(self._h, -1.0 if timeout is None else float(timeout))
        return self

    def __await__(self) -> Generator[Any, None, Self]:
        import asyncio

        # It polls, so that any number of waits need no thread and can be cancelled at once.
        pause = _FIRST_PAUSE
        while not self.is_ready():
            yield from asyncio.sleep(pause).__await__()
            pause = min(pause * 1.5, _LONGEST_PAUSE)
        return self.wait()

    def numpy(self) -> NDArray[Any]:
        """Waits and returns the value as a read-only array. A local tensor is not copied."""
        x = downloads.leaving(self)
        number, dtype = x._h, BY_CODE[x._h & DTYPE_MASK]
        shape = x._known_shape if number >> DEVICE_SHIFT & DEVICE_MASK else None
        if shape is not None and math.prod(shape) * dtype.itemsize <= _COPIED_BYTES:
            return handoff.copy_out(number, dtype, shape, site())
        return handoff.export(number, dtype, site())

    def to_numpy(self) -> NDArray[Any]:
        """Is `numpy`, under the name that Matplotlib looks for."""
        return self.numpy()

    def item(self, *index: Any) -> Any:
        """Waits and returns a Python scalar: the only element, or that at a (flat) index."""
        x = self._concrete()
        if current_scope().interpreter is not None:
            downloads.check_item(self)
        if len(index) == 1 and isinstance(index[0], tuple):
            (index,) = index
        if index:
            with without_interpreter():
                x = (x.reshape(-1)[index[0]] if len(index) == 1 else x[index])._concrete()
        if x.size != 1:
            raise InvalidArgumentError(f"a tensor of shape {x.shape} is not one element")
        return handoff.copy_out(x._h, x.dtype, (), site()).item()

    def tolist(self) -> Any:
        """Waits and returns the value as nested lists of Python scalars."""
        return self.numpy().tolist()

    def _scalar(self, kinds: str, target: str) -> Any:
        x = self._concrete()
        if x.ndim or kind(x.dtype) not in kinds:
            raise DTypeError(f"a {x.dtype} tensor of shape {x.shape} cannot be used as {target}")
        return handoff.copy_out(x._h, x.dtype, (), site()).item()

    def __bool__(self) -> bool:
        x = self._concrete()
        if x.size != 1:
            raise InvalidArgumentError(
                f"the truth of a tensor of shape {x.shape} is ambiguous; use any() or all()"
            )
        return bool(handoff.copy_out(x._h, x.dtype, (), site()).item())

    def __int__(self) -> int:
        return int(self._scalar("biuf", "an int"))

    def __index__(self) -> int:
        return int(self._scalar("iu", "an index"))

    def __float__(self) -> float:
        downloads.check_constant(self)
        return float(self._scalar("biuf", "a float"))

    def __complex__(self) -> complex:
        downloads.check_constant(self)
        return complex(self._scalar("biufc", "a complex"))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles the value, which is loaded into the process that reads it."""
        order = self._copy_order if self.flags.fnc else None
        return _unpickle, (np.array(self.numpy()), not self._is_scalar, order)

    def __copy__(self) -> Tensor:
        copy = self._copied()
        copy._zero_d = not self._is_scalar
        return copy

    def __hash__(self) -> int:
        """Is a scalar's value's, which it waits for. Any other tensor is known by its identity."""
        if not self._is_scalar or not getattr(self, "replicated", True):
            return object.__hash__(self)
        value = downloads.inspected(self).item()
        return hash(value) if value == value else object.__hash__(self)

    def __deepcopy__(self, memo: object) -> Tensor:
        return self.__copy__()


def _unpickle(array: NDArray[Any], zero_d: bool = False, order: Order = None) -> Tensor:
    x = wrap(handoff.copy_in(array))
    x._zero_d, x._order = zero_d, order
    return x


_bridge.bind_tensors(Tensor, OWNERS, base_of)
wrap = _bridge.wrap


def known_shape(x: Tensor) -> tuple[int, ...]:
    """Returns `x.shape`, or raises if a size in it is unknown."""
    shape = x.shape
    if None in shape:
        raise InvalidArgumentError(
            f"this needs every size of shape {shape}, but in a trace a size that depends on "
            "data is unknown, as is one that differs among the members of a packed value"
        )
    return shape
