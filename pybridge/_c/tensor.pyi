from collections.abc import Callable, Mapping
from contextvars import ContextVar
from types import CodeType
from typing import Any

from tensorwire._convert import TensorLike
from tensorwire._device import DeviceLike
from tensorwire._op import Op
from tensorwire._tensor import Tensor

class Handle:
    """Owns the number of a tensor in the core, and releases it when it is freed."""

    _h: int
    #: Keeps the tensor's cluster open.
    _owner: object
    #: None until the shape has been asked for and is known.
    _shape: tuple[int, ...] | None

    @property
    def _known_shape(self) -> tuple[int, ...] | None:
        """`_shape`, which for a plain tensor is first asked for."""

    def __getitem__(self, key: Any, /) -> Tensor: ...
    def __setitem__(self, key: Any, value: TensorLike, /) -> None: ...

class Operator:
    """A binary method that issues `op` itself if both operands have one dtype among `dtypes`.

    They must be plain tensors, or the second a small array.
    """

    def __init__(self, op: int, dtypes: int, method: Callable[..., object], /) -> None: ...

def apply(op: Op, /, *inputs: Tensor, device: DeviceLike | None = None) -> Tensor:
    """Issues an op of one output."""

def apply_here(op: Op, x: Tensor, /, *others: Tensor) -> Tensor:
    """Is `apply` on `x`'s device, even inside a scope."""

def apply_in_place(op: Op, x: Tensor, /, *others: Tensor) -> None:
    """Rebinds `x` to an op's output, which has its shape and dtype and may take over its memory."""

def try_reshape(x: object, shape: object, /) -> Tensor | None:
    """Reshapes by a shortcut, or returns None if that takes an op."""

def try_zeros(shape: object, dtype: int, /) -> Tensor | None:
    """Is like `try_reshape`, for `zeros` on the scope's device."""

def reverse_axes(x: Tensor, /) -> Tensor:
    """Is the getter of `x.T`."""

def transpose_matrix(x: Tensor, /) -> Tensor:
    """Is the getter of `x.mT`."""

def address(array: object, /) -> int:
    """Returns where a contiguous array's memory starts, at a tenth of the cost of `ctypes`."""

def copy_buffer(array: object, dtype: int, /) -> int:
    """Is `copy_in` for a contiguous array."""

def wrap(number: int, /) -> Tensor:
    """Returns the tensor that takes over a number from the core."""

def site() -> int:
    """Returns the site of the nearest caller outside this package, or 0."""

def bind_tensors(
    tensor: type[Handle],
    owners: Mapping[int, Callable[[], object]],
    base_of: Callable[[CodeType], int],
    /,
) -> None: ...
def bind_dispatch(
    scope: ContextVar[Any],
    apply_slowly: Callable[..., object],
    error: Callable[[int], Exception],
    /,
) -> None: ...
def bind_arrays(array: type, codes: dict[Any, int], copied_bytes: int, /) -> None: ...
def bind_shortcuts(
    get: Callable[..., Tensor],
    set: Callable[..., None],
    reverse: Callable[[Tensor], Tensor],
    transpose: Callable[[Tensor], Tensor],
    /,
) -> None: ...
