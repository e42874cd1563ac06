"""NumPy's functions that create arrays, of which there is no tensor to tell it to ask us.

Those here make their result on the device, from a few numbers. The others, such as `loadtxt` and
`hanning`, run as NumPy wrote them, and their result is uploaded.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _namespace as tw
from .._core.tensor import Tensor
from ..errors import DTypeError, InvalidArgumentError
from ._calls import as_tensors, fits_a_tensor, making_tensors

__all__ = [
    "arange",
    "array",
    "asanyarray",
    "asarray",
    "ascontiguousarray",
    "asfortranarray",
    "empty",
    "eye",
    "from_dlpack",
    "fromfunction",
    "full",
    "identity",
    "indices",
    "linspace",
    "ones",
    "require",
    "tri",
    "zeros",
]

_linspace = making_tensors(np.linspace, 2)


def _is_ours(dtype: Any) -> bool:
    return dtype is None or fits_a_tensor(np.dtype(dtype))


def _place(device: Any, like: Any) -> Any:
    return like.device if device is None and isinstance(like, Tensor) else device


def _is_fortran(order: Any, allowed: str = "CF") -> bool:
    letter = "C" if order is None else str(order).upper()
    if letter not in tuple(allowed):
        raise InvalidArgumentError(f"order must be one of {', '.join(allowed)}, not {order!r}")
    return letter == "F"


def _filled(make: Any, shape: Any, dtype: Any, order: Any, device: Any) -> Any:
    if not _is_ours(dtype):
        return getattr(np, make.__name__)(shape, dtype, order)
    filled = make(shape, dtype=dtype, device=device)
    return _in_order(filled, order) if order != "C" and _is_fortran(order) else filled


def zeros(
    shape: Any, dtype: Any = None, order: Any = "C", *, device: Any = None, like: Any = None
) -> Any:
    """Returns zeros, by default float64."""
    return _filled(tw.zeros, shape, dtype, order, _place(device, like))


def ones(
    shape: Any, dtype: Any = None, order: Any = "C", *, device: Any = None, like: Any = None
) -> Any:
    """Returns ones, by default float64."""
    return _filled(tw.ones, shape, dtype, order, _place(device, like))


def empty(
    shape: Any, dtype: Any = None, order: Any = "C", *, device: Any = None, like: Any = None
) -> Any:
    """Returns unspecified values, by default float64."""
    return _filled(tw.empty, shape, dtype, order, _place(device, like))


def full(
    shape: Any,
    fill_value: Any,
    dtype: Any = None,
    order: Any = "C",
    *,
    device: Any = None,
    like: Any = None,
) -> Any:
    """Returns one value in every element, by default in that value's dtype."""
    if not _is_ours(dtype):
        return np.full(shape, fill_value, dtype, order)
    try:
        filled = tw.full(shape, fill_value, dtype=dtype, device=_place(device, like))
    except DTypeError:
        return as_tensors(np.full(shape, fill_value, dtype, order))
    return _in_order(filled, order) if _is_fortran(order) else filled


def _in_order(x: Tensor, order: Any) -> Tensor:
    """Returns `x` if its elements lie in that order, or else a copy in which they do."""
    if _is_fortran(order, "CFAK"):
        return x if x.flags.f_contiguous else x.copy("F")
    return x.copy() if order in ("C", "c") and not x.flags.c_contiguous else x


def array(
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: Any = "K",
    subok: bool = False,
    ndmin: int = 0,
    like: Any = None,
) -> Any:
    """Makes a tensor of an array, nested lists or a number."""
    return _converted(object, dtype, copy, order, subok, ndmin, _place(None, like))


def _converted(
    value: Any, dtype: Any, copy: bool | None, order: Any, subok: bool, ndmin: int, device: Any
) -> Any:
    subclass = isinstance(value, np.ndarray) and type(value) is not np.ndarray
    if not _is_ours(dtype) or (subclass and subok):
        return np.array(value, dtype, copy=copy, order=order, subok=subok, ndmin=ndmin)
    try:
        x = tw.asarray(value, dtype=dtype, device=device, copy=copy)
    except DTypeError:  # NumPy keeps text and objects, drops a mask, and parses text as numbers
        made = np.array(value, dtype, copy=copy, order=order, ndmin=ndmin)
        if not fits_a_tensor(made.dtype):
            return made
        x = tw.asarray(made, device=device)
    if x.ndim < ndmin:
        x = tw.expand_dims(x, axis=tuple(range(ndmin - x.ndim)))
    ordered = _in_order(x, order)
    if copy is False and ordered is not x:
        raise InvalidArgumentError(f"cannot give this tensor order {order!r} without a copy")
    return ordered


def asarray(
    a: Any,
    dtype: Any = None,
    order: Any = None,
    *,
    device: Any = None,
    copy: bool | None = None,
    like: Any = None,
) -> Any:
    """Is `array`, but copies only if it must. An upload is a copy."""
    return _converted(a, dtype, copy, order or "K", False, 0, _place(device, like))


def asanyarray(
    a: Any,
    dtype: Any = None,
    order: Any = None,
    *,
    device: Any = None,
    copy: bool | None = None,
    like: Any = None,
) -> Any:
    """Is `asarray`, but leaves a subclass of NumPy's array as it is."""
    return _converted(a, dtype, copy, order or "K", True, 0, _place(device, like))


def ascontiguousarray(a: Any, dtype: Any = None, *, like: Any = None) -> Any:
    """Is `asarray` in C order, with at least one axis."""
    return _converted(a, dtype, None, "C", False, 1, _place(None, like))


def asfortranarray(a: Any, dtype: Any = None, *, like: Any = None) -> Any:
    """Is `asarray` in Fortran order, with at least one axis."""
    return _converted(a, dtype, None, "F", False, 1, _place(None, like))


def require(a: Any, dtype: Any = None, requirements: Any = None, *, like: Any = None) -> Any:
    """Is `asanyarray`, with a copy if the result would lack one of the `flags` that are named."""
    letters = {name[0].upper() for name in requirements or ()}
    if {"C", "F"} <= letters or not letters <= set("ACEFOW"):
        raise InvalidArgumentError(f"no array meets the requirements {requirements!r}")
    order = next(iter(letters & {"C", "F"}), "A")
    x = _converted(a, dtype, None, order, "E" not in letters, 0, _place(None, like))
    return x if all(x.flags[letter] for letter in letters & {"O", "W"}) else x.copy(order)


def from_dlpack(x: Any, /, *, device: Any = None, copy: bool | None = None) -> Any:
    """Makes a tensor of any CPU array that speaks DLPack."""
    return tw.from_dlpack(x, device=device, copy=copy)


def _are_numbers(*values: Any) -> bool:
    """Whether they all promote as Python's real numbers do."""
    return all(type(value) in (int, float, np.int64, np.float64) for value in values)


def _read(value: Any) -> Any:
    """Returns NumPy's scalar for a tensor of rank 0, whose value decides a size."""
    return value.numpy()[()] if isinstance(value, Tensor) and not value.ndim else value


def arange(
    start: Any = None,
    stop: Any = None,
    step: Any = None,
    dtype: Any = None,
    *,
    device: Any = None,
    like: Any = None,
) -> Any:
    """Returns evenly spaced values in `[start, stop)`, or in `[0, stop)` given one number."""
    if stop is None:
        start, stop = None, start
    bounds = _read(0 if start is None else start), _read(stop), _read(1 if step is None else step)
    device = _place(device, like)
    plain = dtype is None or np.dtype(dtype) in (np.int64, np.float64)
    if plain and _are_numbers(*bounds) and bounds[2] and max(map(abs, bounds)) < 2**63:
        return tw.arange(*bounds, dtype=dtype, device=device)
    # NumPy counts in the narrow dtype itself, which may wrap around or round at each step.
    return asarray(np.arange(*bounds, dtype=dtype), device=device)


def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> Any:
    """Returns `num` evenly spaced values from `start` to `stop`, which `endpoint` includes."""
    if _are_numbers(start, stop) and _is_ours(dtype) and not retstep and not axis:
        return tw.linspace(start, stop, num, dtype=dtype, device=device, endpoint=endpoint)
    return _linspace(start, stop, num, endpoint, retstep, dtype, axis, device=device)


def eye(
    N: Any,
    M: Any = None,
    k: int = 0,
    dtype: Any = float,
    order: Any = "C",
    *,
    device: Any = None,
    like: Any = None,
) -> Any:
    """Returns a matrix with ones on diagonal `k` and zeros elsewhere."""
    if not _is_ours(dtype):
        return np.eye(N, M, k, dtype, order)
    matrix = tw.eye(N, M, k=k, dtype=dtype, device=_place(device, like))
    return _in_order(matrix, order) if _is_fortran(order) else matrix


def identity(n: Any, dtype: Any = None, *, like: Any = None) -> Any:
    """Returns a square matrix with ones on its diagonal."""
    return eye(n, dtype=dtype, like=like)


def tri(N: Any, M: Any = None, k: int = 0, dtype: Any = float, *, like: Any = None) -> Any:
    """Returns a matrix with ones on and below diagonal `k`, and zeros above."""
    if not _is_ours(dtype):
        return np.tri(N, M, k, dtype)
    shape = max(N, 0), max(N if M is None else M, 0)
    return tw.asarray(tw.tril(ones(shape, dtype, like=like), k=k), device=_place(None, like))


def indices(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Any:
    """Returns each element's index along each axis, stacked, or with `sparse` as a tuple."""
    sizes = tuple(map(operator.index, dimensions))
    if not sizes or min(sizes) < 0 or not _is_ours(dtype):
        return as_tensors(np.indices(sizes, dtype, sparse))  # type: ignore[call-overload]
    lines = tuple(
        arange(size, dtype=dtype).reshape([size if i == axis else 1 for i in range(len(sizes))])
        for axis, size in enumerate(sizes)
    )
    return lines if sparse else tw.stack(tw.broadcast_arrays(*lines))


def fromfunction(
    function: Callable[..., Any], shape: Any, *, dtype: Any = float, like: Any = None, **kwargs: Any
) -> Any:
    """Returns what a function makes of the indices of a shape, given as one tensor an axis."""
    grids = indices(shape, dtype)
    return function(*(grids if like is None else asarray(grids, like=like)), **kwargs)
