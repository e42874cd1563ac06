"""Turning Python's, NumPy's and other libraries' values into tensors."""

from __future__ import annotations

import functools
import operator
import weakref
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..errors import DTypeError, Error, InvalidArgumentError
from . import handoff, layouts
from .device import CPU, DeviceLike
from .dispatch import apply, apply_here, apply_many
from .dtypes import CODES, WEAK, DType, as_dtype, float64, int64, native, result_dtype
from .layouts import Order
from .op import COPY, Op, TensorAttr, bind, op
from .scope import as_device, current_scope
from .tensor import DTYPE_MASK, Tensor, wrap

TensorLike: TypeAlias = "Tensor | NDArray[Any] | np.generic | complex | Sequence[Any]"

# Up to this size an operand is quicker copied than shared.
COPIED_BYTES = 4096
_MAX_CONSTANTS = 4096
_INT64 = range(-(2**63), 2**63)
_scalars: dict[tuple[object, ...], Tensor] = {}


class _OverflowError(InvalidArgumentError, OverflowError):
    """A Python number does not fit its dtype, which NumPy reports as an OverflowError."""


def _to_array(obj: Any, dtype: DType | None) -> tuple[NDArray[Any], bool]:
    """Returns a shareable array of a supported dtype, and whether it shares `obj`'s memory."""
    if type(obj) is np.ndarray:
        own = obj.dtype
        if own in CODES and (dtype is None or dtype == own) and handoff.is_shareable(obj):
            return obj, True
    else:
        if isinstance(obj, np.ndarray):
            if hasattr(obj, "filled") and hasattr(obj, "mask"):
                raise DTypeError("a tensor has no mask; pass array.filled(value)")
        elif _is_arrow(obj):
            from .arrow import from_arrow

            obj = from_arrow(obj)
    try:
        literal = type(obj) in WEAK or isinstance(obj, list | tuple | range)
        with np.errstate(over="ignore"):
            array = np.asarray(obj, dtype) if literal else np.asarray(obj)
    except Error:
        raise
    except OverflowError as error:
        raise _OverflowError(str(error)) from None
    except TypeError as error:
        raise DTypeError(f"cannot make a tensor: {error}") from None
    except ValueError as error:
        raise InvalidArgumentError(f"cannot make a tensor: {error}") from None
    if array.dtype.kind == "O" and dtype is not None and array is obj:
        return _to_array(array.tolist(), dtype)
    if array.dtype.kind in "OUST":
        raise DTypeError(
            f"cannot make a tensor of {type(obj).__name__} with dtype {array.dtype}: "
            "it must hold numbers or bools"
        )
    own = as_dtype(native(array.dtype))
    target = own if dtype is None else dtype
    if array.dtype == target and handoff.is_shareable(array):
        return array, not literal and not isinstance(obj, np.generic)
    with np.errstate(all="ignore"):
        return np.array(array, target, order="C"), False


def _is_arrow(obj: object) -> bool:
    """Returns whether `obj` is Arrow's own, and not a table or series with a NumPy form."""
    if hasattr(obj, "__arrow_c_array__"):
        return True
    return hasattr(obj, "__arrow_c_stream__") and hasattr(obj, "num_chunks")


def holds_tensors(obj: object) -> bool:
    """Returns whether nested lists hold a tensor, which NumPy would download."""
    if not isinstance(obj, list | tuple):
        return isinstance(obj, Tensor)
    kinds = set(map(type, obj))
    return not kinds.issubset(WEAK) and any(map(holds_tensors, obj))


def _stack(items: Sequence[Any], dtype: DType | None) -> Tensor:
    rows = [as_tensor(item, dtype) for item in items]
    return apply(op("Pack", axis=0), *promote(*rows))


def as_tensor(obj: object, dtype: DType | None = None) -> Tensor:
    """Returns an operand as a tensor. One made from a large array shares its memory."""
    if isinstance(obj, Tensor):
        return obj if dtype is None else cast(obj, dtype)
    if type(obj) in WEAK:
        return scalar(obj, WEAK[type(obj)] if dtype is None else dtype)
    if isinstance(obj, np.generic):
        if dtype is None and obj.dtype in CODES:
            return scalar(obj.item(), obj.dtype)
    elif isinstance(obj, (list, tuple)) and holds_tensors(obj):
        return _stack(obj, dtype)
    array, shared = _to_array(obj, dtype)
    x = array_operand(array)
    if not shared and isinstance(obj, np.ndarray):
        x._order = _operand_order(obj)
    return x


def _operand_order(array: NDArray[Any]) -> Order:
    """A broadcast axis has no say in the order of a result, so it must not turn this copy."""
    return None if 0 in array.strides else layouts.order_of(array)


def array_operand(array: NDArray[Any]) -> Tensor:
    """Is `as_tensor` for an array whose dtype is one of ours."""
    if not handoff.is_shareable(array):
        x = array_operand(array.copy())
        x._order = _operand_order(array)
        return x
    small = array.nbytes <= COPIED_BYTES
    return wrap(handoff.copy_in(array)) if small else handoff.borrow(array)


def scalar(value: Any, dtype: DType) -> Tensor:
    """Returns a local constant of rank 0. It is shared, so it must not be given to the user."""
    # Zeros are equal whatever their sign, so those are told apart by their text.
    exact = type(value) is int or (value and type(value) is not complex)
    key = (value if exact else repr(value), dtype)
    constant = _scalars.get(key)
    if constant is None:
        if len(_scalars) >= _MAX_CONSTANTS:
            _scalars.clear()
        whole = dtype is int64 and type(value) is int and value in _INT64
        fits = whole or (dtype is float64 and type(value) is float)
        array = np.array(value, dtype) if fits else _to_array(value, dtype)[0]
        constant = _scalars[key] = wrap(handoff.copy_in(array))
    return constant


def ints(values: Iterable[Any], dtype: DType = int64) -> Tensor:
    """Is `scalar` for a vector of integers, such as axes or a shape."""
    try:
        return _ints(tuple(map(operator.index, values)), dtype)
    except Error:
        raise
    except TypeError as error:
        raise DTypeError(f"expected integers, not {values!r}: {error}") from None


@functools.lru_cache(maxsize=_MAX_CONSTANTS)
def _ints(values: tuple[int, ...], dtype: DType) -> Tensor:
    if dtype is int64 and values and min(values) in _INT64 and max(values) in _INT64:
        return wrap(handoff.copy_in(np.array(values, int64)))
    return wrap(handoff.copy_in(_to_array(values, dtype)[0]))


@functools.cache
def _cast_op(dtype: DType) -> Op:
    return op("Cast", DstT=dtype)


def cast(x: Tensor, dtype: DType) -> Tensor:
    """Returns `x` in a dtype: `x` itself if it has it already."""
    return x if x.dtype == dtype else apply(_cast_op(dtype), x)


def promotes_as(x: Any) -> object:
    """Returns what stands for a tensor or a Python number in `result_dtype`."""
    if not isinstance(x, Tensor):
        return x
    return x.dtype if x._weak is None else x._weak()


def promote(*operands: object) -> tuple[Tensor, ...]:
    """Returns the operands as tensors of their common dtype. Python scalars are weakly typed."""
    first = operands[0] if operands else None
    if type(first) is Tensor:
        code = first._h & DTYPE_MASK
        for x in operands:
            if type(x) is not Tensor or x._h & DTYPE_MASK != code:
                break
        else:
            return operands  # type: ignore[return-value]
    values = [x if type(x) in WEAK else as_tensor(x) for x in operands]
    dtype = result_dtype(*map(promotes_as, values))
    return tuple([cast(x, dtype) if isinstance(x, Tensor) else scalar(x, dtype) for x in values])


def asarray(
    obj: object,
    /,
    *,
    dtype: object = None,
    device: DeviceLike | None = None,
    copy: bool | None = None,
) -> Tensor:
    """Makes a tensor from a tensor, a NumPy or Arrow array, a buffer, nested lists or a scalar.

    A local tensor shares the memory of a native array, so a write to either shows in the other.
    Work issued before a write never sees it, and work issued after it does. With a worker as the
    `device`, the array has been read when this returns. `copy=False` raises if a copy is needed.
    """
    wanted = None if dtype is None else as_dtype(dtype)
    if wanted is None and isinstance(obj, np.ndarray) and not obj.dtype.isnative:
        as_dtype(obj.dtype)  # which refuses it
    if isinstance(obj, Tensor):
        result = _convert_tensor(obj, wanted, device, copy)
    else:
        result = _convert_other(obj, wanted, device, copy)
    if result is not obj:
        result._zero_d = True
        if result._source is None and isinstance(obj, Tensor | np.ndarray) and obj.ndim > 1:
            result._order = obj._copy_order if isinstance(obj, Tensor) else layouts.order_of(obj)
    return result


def _convert_other(
    obj: object, dtype: DType | None, device: DeviceLike | None, copy: bool | None
) -> Tensor:
    target = current_scope().device if device is None else as_device(device)
    remote = target is not None and target != CPU
    if isinstance(obj, list | tuple) and holds_tensors(obj):
        if copy is False:
            raise InvalidArgumentError("cannot make a tensor of several without a copy")
        stacked = _stack(obj, dtype)
        return stacked if device is None else stacked.to_device(device)
    traced = current_scope().trace is not None
    if isinstance(obj, np.ndarray) and not (obj.flags.c_contiguous or remote or copy or traced):
        same = dtype is None or dtype == obj.dtype
        if same and (view := handoff.borrow_strided(obj)) is not None:
            return view
    array, shared = _to_array(obj, dtype)
    if copy is False and (remote or not shared):
        raise InvalidArgumentError(
            f"cannot make a tensor of this {type(obj).__name__} without a copy"
        )
    if remote or traced:
        result = apply(COPY, as_tensor(array), device=target)
        if isinstance(obj, np.ndarray) and not (remote or copy) and result.dtype == obj.dtype:
            result._array = weakref.ref(_owner(obj))  # type: ignore[attr-defined]
        return result
    if shared and not copy:
        return handoff.borrow(array, writable=array.flags.writeable)
    made = wrap(handoff.copy_in(array))
    # A transform learns in this way that the array is its function's own, to write to.
    return made if current_scope().interpreter is None else apply(COPY, made)


def _owner(array: NDArray[Any]) -> NDArray[Any]:
    return array.base if isinstance(array.base, np.ndarray) else array


def _convert_tensor(
    x: Tensor, dtype: DType | None, device: DeviceLike | None, copy: bool | None
) -> Tensor:
    result = x
    if dtype is not None and dtype != x.dtype:
        result = apply_here(_cast_op(dtype), result)
    if device is not None and not x._is_on(as_device(device)):
        result = result.to_device(device)
    if result is not x and copy is False:
        raise InvalidArgumentError("cannot change a tensor's dtype or device without a copy")
    becomes_array = x._weak or (copy is None and x._is_scalar)
    return apply(COPY, x) if (copy or becomes_array) and result is x else result


def raw_op(
    name: str, /, *inputs: object, result_dtypes: object = None, **attrs: object
) -> Tensor | tuple[Tensor, ...]:
    """Runs any op that the target worker has, by its TensorFlow name.

    It gives a tensor, or a tuple of none or several. `result_dtypes`, a dtype or a list of them,
    is needed for ops that Tensorwire does not define.
    """
    device = attrs.pop("device", None)
    results = None
    if result_dtypes is not None:
        listed = result_dtypes if isinstance(result_dtypes, list | tuple) else [result_dtypes]
        results = [as_dtype(dtype) for dtype in listed]
    for key, value in attrs.items():
        if isinstance(value, Tensor | np.ndarray):
            array = _to_array(np.asarray(value), None)[0]
            attrs[key] = TensorAttr(_attribute_tensor(array.dtype, array.shape, array.tobytes())._h)
    outputs = apply_many(
        bind(name, attrs, results),
        *map(as_tensor, inputs),
        device=None if device is None else as_device(device),
    )
    return outputs[0] if len(outputs) == 1 else outputs


# An op is known by its attributes' numbers for good, so each value has one, which is never reused.
@functools.cache
def _attribute_tensor(dtype: DType, shape: tuple[int, ...], data: bytes) -> Tensor:
    return wrap(handoff.copy_in(np.frombuffer(data, dtype).reshape(shape)))
