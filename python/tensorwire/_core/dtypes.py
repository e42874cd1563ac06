"""The dtypes, which are NumPy's own objects, and how they promote."""

import builtins
import functools
from typing import Any, TypeAlias

import numpy as np

from ..errors import DTypeError

DType: TypeAlias = np.dtype[Any]

bool: DType = np.dtype("bool")
int8: DType = np.dtype("int8")
int16: DType = np.dtype("int16")
int32: DType = np.dtype("int32")
int64: DType = np.dtype("int64")
uint8: DType = np.dtype("uint8")
uint16: DType = np.dtype("uint16")
uint32: DType = np.dtype("uint32")
uint64: DType = np.dtype("uint64")
float16: DType = np.dtype("float16")
float32: DType = np.dtype("float32")
float64: DType = np.dtype("float64")
complex64: DType = np.dtype("complex64")
complex128: DType = np.dtype("complex128")

#: The core's number for each dtype. `load_bfloat16` adds that one.
CODES: dict[DType, int] = {
    float32: 1,
    float64: 2,
    int32: 3,
    uint8: 4,
    int16: 5,
    int8: 6,
    complex64: 8,
    int64: 9,
    bool: 10,
    uint16: 17,
    complex128: 18,
    float16: 19,
    uint32: 22,
    uint64: 23,
}
_BFLOAT16_CODE = 14


class _ByCode(dict[int, DType]):
    def __missing__(self, code: int) -> DType:
        return load_bfloat16() if code == _BFLOAT16_CODE else np.dtype(object)


#: The dtype for each number. What NumPy lacks, such as a variable's handle, shows as `object`.
BY_CODE = _ByCode({code: dtype for dtype, code in CODES.items()})


@functools.cache
def load_bfloat16() -> DType:
    """Returns bfloat16. Its package takes several times as long to import as NumPy, so it waits."""
    import ml_dtypes

    dtype: DType = np.dtype(ml_dtypes.bfloat16)
    BY_CODE[_BFLOAT16_CODE] = dtype
    CODES[dtype] = _BFLOAT16_CODE
    return dtype


def is_bfloat16(dtype: DType) -> builtins.bool:
    """Returns whether a dtype is bfloat16, without loading that."""
    return dtype.type.__name__ == "bfloat16"


#: The dtype that a weakly typed Python scalar takes by itself.
WEAK: dict[type, DType] = {builtins.bool: bool, int: int64, float: float64, complex: complex128}


# The commonest ways to name each dtype.
_NAMED: dict[object, DType] = {
    name: dtype for dtype in CODES for name in (dtype, dtype.type, dtype.name)
}
_NAMED |= {dtype.str[1:]: dtype for dtype in CODES}
_NAMED |= WEAK.items()


def as_dtype(obj: object) -> DType:
    """Returns the dtype that `obj` names."""
    try:
        return _NAMED[obj]
    except (KeyError, TypeError):
        pass
    try:
        if isinstance(obj, str) and obj == "bfloat16":
            return load_bfloat16()
        dtype = np.dtype(object if obj is None else obj)  # type: ignore[call-overload]
        if is_bfloat16(dtype):
            load_bfloat16()
        known = BY_CODE[CODES[native(dtype)]]
    except (KeyError, TypeError, ValueError):
        pass
    else:
        if dtype.isnative:
            return known
        raise DTypeError(
            f"a tensor has this machine's byte order, so it cannot be {dtype.str}; ask for "
            f"dtype {known}, or use a NumPy array, as in x.numpy().astype({dtype.str!r})"
        )
    names = ", ".join(sorted({"bfloat16", *map(str, CODES)}))
    shown = str(obj) if isinstance(obj, np.dtype) else repr(obj)
    raise DTypeError(f"{shown} is not a supported dtype; those are {names}")


def native(dtype: DType) -> DType:
    """Returns a dtype in this machine's byte order, which is how NumPy computes on any."""
    return dtype if dtype.isnative else dtype.newbyteorder()


def kind(dtype: DType) -> str:
    """Returns "b", "i", "u", "f" or "c"."""
    letter = dtype.kind
    return "f" if letter == "V" else letter


def result_dtype(*operands: object) -> DType:
    """Returns the dtype that dtypes and weakly typed Python scalars promote to, as in NumPy 2."""
    if not operands:
        raise DTypeError("at least one dtype or scalar is needed")
    kinds: list[Any] = [type(x) if type(x) in WEAK else as_dtype(x) for x in operands]
    return _promote(tuple(kinds))


@functools.lru_cache(maxsize=4096)
def _promote(operands: tuple[Any, ...]) -> DType:
    samples = [x() if isinstance(x, type) else x for x in operands]
    if not any(isinstance(x, np.dtype) and is_bfloat16(x) for x in samples):
        return as_dtype(np.result_type(*samples))
    bfloat16 = load_bfloat16()
    # bfloat16 promotes as float16 does, except that the two together need float32.
    stand_in = float32 if any(x is float16 for x in samples) else float16
    result = as_dtype(np.result_type(*(stand_in if x is bfloat16 else x for x in samples)))
    return bfloat16 if result is float16 else result
