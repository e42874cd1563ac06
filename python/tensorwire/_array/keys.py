"""Reads an index, as in `x[key]`, into the inputs of the slicing, gathering and scattering ops."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from types import EllipsisType
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._core.convert import as_tensor, cast, holds_tensors, scalar
from .._core.device import CPU
from .._core.dispatch import apply, apply_here, apply_many, op
from .._core.dtypes import int32, int64, uint64
from .._core.op import BROADCAST_TO
from .._core.scope import current_scope
from .._core.sizes import HUGE, home, integer, mesh_of, positions, sizes_of
from .._core.slicing import bound, slicing
from .._core.tensor import Tensor
from ..errors import InvalidArgumentError, OutOfRangeError
from .creation import arange
from .manipulation import broadcast_shapes, common_shape, expand_dims, reshape

#: Integers or a mask, on the client or on a device.
Array: TypeAlias = NDArray[Any] | Tensor
Entry: TypeAlias = int | slice | EllipsisType | Array | None

ALL = slice(None)

#: Up to this many coordinates are cheaper to work out on the client than to ask for.
_FEW_COORDINATES = 4096

_WHERE = op("Where")


def entries_of(key: Any) -> tuple[list[Entry], bool]:
    """Returns the key's entries, and whether all are basic: ints, slices, None and ellipses."""
    entries, basic = list(key) if isinstance(key, tuple) else [key], True
    for i, entry in enumerate(entries):
        if not (type(entry) in (int, slice) or entry is None or entry is ...):
            entry = entries[i] = _unusual_entry(entry)
            basic = basic and type(entry) is int
    return entries, basic


def _unusual_entry(entry: Any) -> int | Array:
    if not isinstance(entry, bool | np.ndarray | Tensor) and hasattr(entry, "__index__"):
        return integer(entry, "an index")
    array = as_array(entry)
    if array.dtype.kind not in "biu":
        what = f"an array of {array.dtype}" if array.ndim else f"a {type(entry).__name__}"
        raise OutOfRangeError(
            f"an index must be integers, slices, None, an ellipsis or a boolean mask, not {what}"
        )
    if isinstance(array, np.ndarray) and array.ndim == 0 and array.dtype.kind != "b":
        return int(array)
    return array


def as_array(indices: Any) -> Array:
    """Leaves indices where they are: those on the client become a NumPy array, to be checked."""
    if isinstance(indices, Tensor | np.ndarray):
        return indices
    if holds_tensors(indices):
        return as_tensor(indices)
    try:
        array = np.asarray(indices)
    except ValueError as error:
        raise InvalidArgumentError(f"cannot use this as an index: {error}") from None
    return array if array.size else array.astype(int64)


def checked(indices: Array, axis: int, size: int | None) -> Array:
    """Makes integer indices int32 or int64. Those on the client are checked, and wrapped."""
    if isinstance(indices, Tensor):
        if indices.dtype == uint64:  # or else a huge index would become a negative one
            indices = apply(op("Minimum"), indices, scalar(HUGE, uint64))
        return indices if indices.dtype == int32 else cast(indices, int64)
    lowest, highest = (int(indices.min()), int(indices.max())) if indices.size else (0, -1)
    limit = HUGE if size is None else size
    if lowest < -limit or highest >= limit:
        raise out_of_range(lowest if lowest < -limit else highest, axis, size)
    indices = indices.astype(int64, copy=False)
    return np.where(indices < 0, indices + size, indices) if lowest < 0 and size else indices


def out_of_range(index: int, axis: int, size: int | None) -> OutOfRangeError:
    """The error for an index that is out of range, in the kernels' words."""
    return OutOfRangeError(f"index {index} is out of range for axis {axis} of size {size}")


def gives_view(key: Any) -> bool:
    """Whether a valid key holds no array. To NumPy even one of rank 0 asks for a copy."""
    return all(map(_is_basic, key)) if isinstance(key, tuple) else _is_basic(key)


def _is_basic(entry: Any) -> bool:
    if type(entry) in (int, slice) or entry is None or entry is ...:
        return True
    if isinstance(entry, Tensor):
        return entry._is_scalar and not is_mask(entry)
    return hasattr(entry, "__index__") and not isinstance(entry, bool | np.bool_ | np.ndarray)


def is_position(entry: Entry) -> bool:
    """Whether an entry is one integer."""
    return type(entry) is int or (isinstance(entry, Tensor) and not (entry.ndim or is_mask(entry)))


def has_tensor_bound(entry: Entry) -> bool:
    """Whether an entry is a slice with a bound on a device."""
    return type(entry) is slice and any(
        isinstance(each, Tensor) for each in (entry.start, entry.stop, entry.step)
    )


def keeps_contiguous(entries: Sequence[Entry]) -> bool:
    """Whether a view by these entries is contiguous whatever the sizes, if its source is."""
    rest = list(itertools.dropwhile(is_position, [e for e in entries if e is not None]))
    if rest and type(rest[0]) is slice and rest[0].step is None:
        del rest[0]
    return all(entry is ... or is_whole(entry) for entry in rest)


def same(a: Any, b: Any) -> bool:
    """Whether two lists of entries, or two entries, are known to be equal without a wait."""
    if type(a) is list and type(b) is list:
        return len(a) == len(b) and all(map(same, a, b))
    if type(a) is slice and type(b) is slice:
        return same([a.start, a.stop, a.step], [b.start, b.stop, b.step])
    return a is b or (type(a) is type(b) is int and a == b)


def is_mask(entry: Entry) -> bool:
    """Whether an entry is a boolean array."""
    return isinstance(entry, np.ndarray | Tensor) and entry.dtype.kind == "b"


def _axes_taken(entry: Any) -> int:
    return 0 if entry is None or entry is ... else entry.ndim if is_mask(entry) else 1


def is_whole(part: Any) -> bool:
    """Whether an entry is the slice `:`."""
    return type(part) is slice and part.start is part.stop is part.step is None


class Selection:
    """What a key that holds arrays picks from a tensor, by NumPy's rules.

    The key's integers and arrays broadcast together into one block of the result's axes.
    """

    def __init__(self, x: Tensor, entries: Sequence[Entry]) -> None:
        self.x, self.shape = x, x.shape
        #: What indexes each axis of `x`.
        self.parts: list[slice | Array] = []
        #: Arrays that only take part in the broadcast; they come from 0-d masks.
        self.extras: list[Array] = []
        #: The result's axes: a sliced axis of `x`, None for a new one, and `...` for the block.
        self.layout: list[int | EllipsisType | None] = []

        spare = x.ndim - sum(map(_axes_taken, entries))
        ellipses = sum(entry is ... for entry in entries)
        if spare < 0:
            raise OutOfRangeError(f"too many indices: {x.ndim - spare} for shape {self.shape}")
        if ellipses > 1:
            raise OutOfRangeError("an index can have only one ellipsis")
        members: list[int] = []
        block_at = 0
        for i, entry in enumerate(entries if ellipses else [*entries, ...]):
            if entry is None:
                self.layout.append(None)
            elif entry is ... or isinstance(entry, slice):
                for part in [ALL] * spare if entry is ... else [entry]:
                    self.layout.append(len(self.parts))
                    self.parts.append(part)
            else:
                # The block takes its members' place if they stand together, and else comes first.
                together = not members or members[0] + len(members) == i
                block_at = len(self.layout) if together else 0
                members.append(i)
                self._add(entry)
        self.layout.insert(block_at, ...)

    def _add(self, entry: int | Array) -> None:
        axis = len(self.parts)
        if isinstance(entry, int):
            if not -HUGE < entry < HUGE:
                raise out_of_range(entry, axis, self.shape[axis])
            entry = np.asarray(entry)
        if not is_mask(entry):
            self.parts.append(checked(entry, axis, self.shape[axis]))
        elif entry.ndim == 0:
            self.extras += _nonzero(
                reshape(entry, (1,)) if isinstance(entry, Tensor) else entry[None]
            )
        else:
            check_mask(entry, self.shape, axis)
            self.parts += _nonzero(entry)

    def block_rank(self) -> int:
        """How many of the result's axes the arrays make."""
        arrays = [part for part in self.parts if not isinstance(part, slice)] + self.extras
        shapes = [a.shape if isinstance(a, np.ndarray) else a._static_shape for a in arrays]
        try:
            return len(broadcast_shapes(*shapes))
        except InvalidArgumentError as error:
            raise OutOfRangeError(f"the index arrays do not fit together: {error}") from None

    def coordinates(self) -> Tensor:
        """The picked positions, as the last axis of an array shaped like the result.

        Axes at the end that are taken whole are left out of both.
        """
        layout, depth = self.layout.copy(), len(self.parts)
        while layout[-1] == depth - 1 and is_whole(self.parts[depth - 1]):
            layout.pop()
            depth -= 1
        block_rank = self.block_rank()
        rank, block_at = len(layout) - 1 + block_rank, layout.index(...)

        def placed(array: Array, at: int) -> Array:
            """Gives an array an axis of size 1 for each of the result's that follows its own."""
            after = len(layout) - 1 - at + (block_rank - 1 if at < block_at else 0)
            axes = tuple(range(-after, 0))
            if isinstance(array, np.ndarray):
                return np.expand_dims(array, axes)
            return expand_dims(array, axes) if after and array.ndim else array

        columns = [
            placed(self._positions(axis, part), layout.index(axis))
            if isinstance(part, slice)
            else placed(part, block_at)
            for axis, part in enumerate(self.parts[:depth])
        ]
        extras = [placed(extra, block_at) for extra in self.extras]
        return _stacked(columns, [*extras, np.empty((1,) * rank, bool)], self.x)

    def _positions(self, axis: int, part: slice) -> Array:
        size, bounds = self.shape[axis], (part.start, part.stop, part.step)
        if size is not None and not any(isinstance(each, Tensor) for each in bounds):
            start, stop, step = (None if each is None else bound(each) for each in bounds)
            if step == 0:
                raise InvalidArgumentError("a slice's step cannot be zero")
            picked = slice(start, stop, step).indices(size)
            if len(range(*picked)) > _FEW_COORDINATES and (mesh := mesh_of(self.x)):
                return arange(*picked, device=mesh)
            return np.arange(*picked)
        operation, *inputs = slicing("StridedSlice", [part])
        return apply_here(operation, positions(sizes_of(self.x)[axis], home(self.x)), *inputs)


def check_mask(mask: Array, shape: tuple[int | None, ...], first_axis: int) -> None:
    """Refuses a mask that does not match the axes that it indexes."""
    covered = shape[first_axis : first_axis + mask.ndim]
    if len(covered) < mask.ndim or any(
        own not in (size, 0, None) and size is not None
        for own, size in zip(mask.shape, covered, strict=True)
    ):
        raise OutOfRangeError(
            f"a mask of shape {mask.shape} does not match shape {shape} from axis {first_axis}"
        )


def _nonzero(mask: Array) -> Sequence[Array]:
    if isinstance(mask, np.ndarray):
        return np.nonzero(mask)
    return apply_many(op("Unpack", num=mask.ndim, axis=1), apply(_WHERE, mask))


def _stacked(columns: list[Array], extras: list[Array], x: Tensor) -> Tensor:
    """Broadcasts the columns against each other and the extras, and stacks them last."""
    arrays = columns + extras
    on_client = [array for array in arrays if isinstance(array, np.ndarray)]
    if len(on_client) == len(arrays):
        shape = np.broadcast_shapes(*(array.shape for array in on_client))
        count = math.prod(shape)
        # An outer product is left to the device, rather than sent to it.
        if not columns or count <= max(_FEW_COORDINATES, *(array.size for array in on_client)):
            coordinates = np.empty((*shape, len(columns)), int64)
            for i, column in enumerate(columns):
                coordinates[..., i] = column
            return as_tensor(coordinates)
    tensors = [as_tensor(array) for array in arrays]
    device = home(x)
    if not columns:
        # Broadcasting keeps the last size known, on which the rank of what is picked depends.
        none = as_tensor(np.empty(0, int64))
        for t in tensors:
            column = apply_here(op("ExpandDims"), cast(t, int64), scalar(-1, int64))
            none = apply(op("AddV2"), none, column, device=device)
        return none
    wanted = broadcast_shapes(*(t._static_shape for t in tensors))
    if None in wanted and mesh_of(x):  # which cannot share out an unknown shape
        zeros = sum(apply_here(op("TwFillLike"), t, scalar(0, int64)) for t in tensors)
        added = (cast(t, int64) + zeros for t in tensors[: len(columns)])
        return apply(op("Pack", axis=len(wanted)), *added, device=device)
    common = common_shape(tensors)
    spread = [
        t
        if t._static_shape == wanted and None not in wanted
        else apply(BROADCAST_TO, t, common, device=device)
        for t in (cast(t, int64) for t in tensors[: len(columns)])
    ]
    # Coordinates that stay on the client are checked at the call, before `x` depends on them.
    if current_scope().plain and all(type(t) is Tensor and t._is_on(CPU) for t in spread):
        device = CPU
    return apply(op("Pack", axis=len(wanted)), *spread, device=device)
