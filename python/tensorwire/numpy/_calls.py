"""How a call through this namespace reaches NumPy's function, and how it comes to give tensors.

Given a tensor, NumPy hands the call to our version. So all there is to do is to turn the first
operand into a tensor, and any of NumPy's arrays in the result. A call on Python's own values is
left to NumPy, so that `np.sqrt(2)` and `np.prod(x.shape)` are numbers that cost no round trip.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .._bridge import dtype_code
from .._core.convert import asarray, holds_tensors
from .._core.device import CPU, Device
from .._core.dtypes import CODES, is_bfloat16
from .._core.scope import as_device, current_scope
from .._core.scope import device as device_scope
from .._core.tensor import Tensor
from .._numpy.table import signature
from ..errors import DTypeError, InvalidArgumentError

#: These write into their first argument, which must stay what it is.
_WRITERS = (np.copyto, np.fill_diagonal, np.place, np.put, np.put_along_axis, np.putmask)
#: The first argument of these is a sequence of arrays, which need not make up one.
_OF_SEVERAL = (
    *(np.block, np.column_stack, np.concatenate, np.dstack, np.histogramdd, np.hstack, np.lexsort),
    *(np.linalg.multi_dot, np.ravel_multi_index, np.select, np.stack, np.vstack),
)
#: These make much of little, so even a list is better sent than their result.
_GROWING = (np.broadcast_to, np.pad, np.repeat, np.resize, np.tile)
#: These would make their result beside their operand, whatever the scope.
_LIKE = (np.empty_like, np.full_like, np.ones_like, np.zeros_like)


def fits_a_tensor(dtype: np.dtype[Any]) -> bool:
    """Returns whether a tensor can have the dtype."""
    return dtype in CODES or is_bfloat16(dtype)


def making_tensors(function: Callable[..., Any], operands: int | None = None) -> Any:
    """Returns a function of NumPy's, changed to work on the scope's device and to give tensors.

    `operands` says how many leading arguments may be turned into tensors.
    """
    if operands is None:
        dispatches = hasattr(function, "_implementation")
        whole = dispatches and function not in _WRITERS and function not in _OF_SEVERAL
        operands = 2 if function is np.einsum else int(whole)
    grows, like = function in _GROWING, function in _LIKE

    @functools.wraps(function, updated=())
    def wrapper(*args: Any, **options: Any) -> Any:
        if (device := options.pop("device", None)) is not None:  # NumPy knows only "cpu"
            with device_scope(device):
                result = wrapper(*args, **options)
            return result.to_device(device) if _is_elsewhere(result, device) else result
        if not args and operands and (parameters := signature(function)):
            first = next(iter(parameters.parameters))
            args = (options.pop(first),) if first in options else ()
        given = (*args, *options.values())
        if not args or not isinstance(args[0], Tensor):
            if any(map(_is_foreign, given)):
                return function(*args, **options)
            args = _with_a_tensor(args, operands, grows or holds_tensors(given))
            if (
                function is np.lexsort and args and isinstance(args[0], list)
            ):  # it looks only into a tuple
                args = (tuple(args[0]), *args[1:])
            if function is np.copy and args and isinstance(args[0], Tensor):
                args = (asarray(args[0], device=current_scope().device), *args[1:])
        if like and args and isinstance(args[0], Tensor):
            options["device"] = current_scope().device
        result = function(*args, **options)
        return result if isinstance(result, Tensor) else as_tensors(result, given)

    return wrapper


def _is_elsewhere(result: Any, device: Any) -> bool:
    return isinstance(result, Tensor) and not result._is_on(as_device(device))


def _is_foreign(value: object) -> bool:
    """Whether it is an array with ways of its own, such as a table, a masked array or text."""
    if type(value) is np.ndarray:
        return not fits_a_tensor(value.dtype)
    return not isinstance(value, Tensor) and hasattr(type(value), "__array_ufunc__")


def _with_a_tensor(args: tuple[Any, ...], operands: int, lists: bool) -> tuple[Any, ...]:
    """Turns operands into tensors. An array is shared, so only an op that needs it uploads it."""
    converted = list(args)
    for i, value in enumerate(args[:operands]):
        if type(value) is np.ndarray:
            converted[i] = asarray(value, device=CPU)
        elif lists and isinstance(value, list | tuple) and value:
            try:
                converted[i] = asarray(value)
            except (DTypeError, InvalidArgumentError):  # text, or ragged: NumPy knows what to do
                return args
    return tuple(converted)


def as_tensors(result: Any, given: Iterable[Any] = ()) -> Any:
    """Puts a result's arrays on the scope's device, or beside the tensors that a call was given.

    One that was given, such as an `out`, stays as it is.
    """
    if isinstance(result, list | tuple):
        parts = [as_tensors(part, given) for part in result]
        return getattr(type(result), "_make", type(result))(parts)
    if type(result) is not np.ndarray or not fits_a_tensor(result.dtype):
        return result
    if any(result is value for value in _leaves(given)):
        return result
    device = current_scope().device or _first_device(given)
    return asarray(result, device=device, copy=None if result.flags.writeable else True)


def _leaves(values: Iterable[Any]) -> Iterable[Any]:
    """Gives arguments, and the items of those that are sequences of arrays."""
    for value in values:
        if isinstance(value, list | tuple) and len(value) <= 64:
            yield from value
        else:
            yield value


def _first_device(given: Iterable[Any]) -> Device | None:
    tensors = (x for x in _leaves(given) if isinstance(x, Tensor) and not x._packed)
    return next((x.device for x in tensors), None)


class UFunc:
    """One of NumPy's ufuncs, which gives tensors. It has that one's methods and attributes."""

    def __init__(self, ufunc: np.ufunc) -> None:
        self.__wrapped__, self.__doc__ = ufunc, ufunc.__doc__
        self._call = making_tensors(ufunc, ufunc.nin)
        self.outer = making_tensors(ufunc.outer, 2)
        self.reduce = making_tensors(ufunc.reduce, 1)
        self.accumulate = making_tensors(ufunc.accumulate, 1)
        self.reduceat = making_tensors(ufunc.reduceat, 1)

    @staticmethod
    @functools.cache
    def of(ufunc: np.ufunc) -> UFunc:
        """Returns the one object for a ufunc, which may have several names."""
        return UFunc(ufunc)

    def __call__(self, *args: Any, **options: Any) -> Any:
        """Applies the ufunc."""
        if args and not options and all(map(dtype_code, args)):
            result = self.__wrapped__(*args)
            return result if isinstance(result, Tensor) else as_tensors(result, args)
        return self._call(*args, **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return UFunc.of, (self.__wrapped__,)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)
