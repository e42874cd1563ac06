"""Memory passed to and from other libraries through DLPack.

NumPy makes and consumes the capsules. It has no bfloat16, which therefore passes it as uint16.
"""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core.convert import asarray
from .._core.device import CPU, DeviceLike
from .._core.downloads import check_constant
from .._core.dtypes import as_dtype
from .._core.tensor import Tensor
from ..errors import InvalidArgumentError
from .sharing import can_lend, lend

_HOST = (1, 0)
_UINT, _BFLOAT = 1, 4
_IS_COPIED = 2
#: The latest DLPack that NumPy speaks. Before 1.0, memory cannot be marked read-only.
_VERSION = (1, 0) if np.lib.NumpyVersion(np.__version__) >= "2.1.0" else None


class _Tensor(ctypes.Structure):
    """The start of a DLTensor."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
    )


class _Versioned(ctypes.Structure):
    """The start of a DLManagedTensorVersioned."""

    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("context", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


_is_capsule, _pointer = (
    ctypes.PYFUNCTYPE(result, ctypes.py_object, ctypes.c_char_p)((name, ctypes.pythonapi))
    for result, name in (
        (ctypes.c_int, "PyCapsule_IsValid"),
        (ctypes.c_void_p, "PyCapsule_GetPointer"),
    )
)


class _Capsule:
    """A capsule that no one has consumed yet, as a producer of itself."""

    def __init__(self, capsule: object) -> None:
        self._capsule, self.is_copy = capsule, False
        if _is_capsule(capsule, b"dltensor"):
            self.tensor = _Tensor.from_address(_pointer(capsule, b"dltensor"))
        elif _is_capsule(capsule, b"dltensor_versioned"):
            managed = _Versioned.from_address(_pointer(capsule, b"dltensor_versioned"))
            if managed.major != 1:
                raise BufferError(f"DLPack {managed.major} is not supported")
            self.tensor, self.is_copy = managed.tensor, bool(managed.flags & _IS_COPIED)
        else:
            raise BufferError(f"__dlpack__ gave {capsule!r}, which is no unused DLPack capsule")

    def __dlpack__(self, **_: object) -> Any:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, ...]:
        return tuple(self.tensor.device)


def from_dlpack(
    x: object, /, *, device: DeviceLike | None = None, copy: bool | None = None
) -> Tensor:
    """Makes a tensor from any array that speaks DLPack, sharing its memory if it can.

    With a `device`, an array that is elsewhere, as on a GPU, is asked for a copy in this process.
    """
    if not hasattr(x, "__dlpack__"):
        raise AttributeError(f"{type(x).__name__} has no __dlpack__ method; try asarray")
    source: object = x
    if not isinstance(x, Tensor) and type(x) is not np.ndarray:
        capsule = _ask(x, None if device is None else _HOST, copy)
        source = _consume(capsule)
        if copy and capsule.is_copy:
            copy = None
    try:
        result = asarray(source, device=device, copy=copy)
    except InvalidArgumentError as error:
        if copy is False and "without a copy" in str(error):
            raise BufferError(str(error)) from None
        raise
    return result[...] if result is x else result


def _ask(x: Any, dl_device: tuple[int, int] | None, copy: bool | None) -> _Capsule:
    try:
        return _Capsule(x.__dlpack__(max_version=_VERSION, dl_device=dl_device, copy=copy))
    except TypeError:  # it is older than those options
        return _Capsule(x.__dlpack__())


def _consume(capsule: _Capsule) -> NDArray[Any]:
    is_bfloat16 = (capsule.tensor.code, capsule.tensor.bits) == (_BFLOAT, 16)
    if is_bfloat16:
        capsule.tensor.code = _UINT
    try:
        array = np.from_dlpack(capsule)  # type: ignore[arg-type, unused-ignore]
    except (BufferError, RuntimeError) as error:  # which one depends on NumPy's release
        if "device" in str(error):
            raise BufferError(
                "the array is not in this process's memory; pass a `device` to have it copied"
            ) from None
        raise BufferError(f"cannot make a tensor: {error}") from None
    return array.view(as_dtype("bfloat16")) if is_bfloat16 else array


def to_dlpack(
    x: Tensor,
    stream: None,
    max_version: tuple[int, int] | None,
    dl_device: tuple[int, int] | None,
    copy: bool | None,
) -> Any:
    """Implements `__dlpack__`.

    Some consumers write to read-only memory, so none is given memory that `x` has in common with
    its copies.
    """
    if dl_device is not None and tuple(dl_device) != _HOST:
        raise BufferError(f"a tensor is handed over in this process's memory, not on {dl_device}")
    versioned = _VERSION is not None and max_version is not None and max_version[0] >= 1
    shared = versioned and not copy and can_lend(x)
    if copy is False and not shared:
        raise BufferError(f"the tensor cannot be handed over without a copy: {_obstacle(x)}")
    if shared:
        check_constant(x)
    array = lend(x) if shared else x.numpy()
    if x.dtype.name == "bfloat16":
        array = array.view(np.uint16)
    if versioned:
        # A download is fresh memory already.
        copy = bool(copy) or not (shared or _is_remote(x))
        capsule = array.__dlpack__(stream=stream, max_version=max_version, copy=copy)
    else:
        capsule = array.copy().__dlpack__(stream=stream)
    if x.dtype.name == "bfloat16":
        _Capsule(capsule).tensor.code = _BFLOAT
    return capsule


def _is_remote(x: Tensor) -> bool:
    return not x._packed and x.device != CPU


def _obstacle(x: Tensor) -> str:
    if _is_remote(x):
        return f"it is on {x.device}"
    if can_lend(x):
        return "marking memory read-only takes a consumer of DLPack 1.0, and NumPy 2.1"
    return "it has no memory of its own that could be shared"
