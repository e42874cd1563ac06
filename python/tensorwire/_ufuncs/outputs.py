"""Storing a result in the `out` that a caller gave."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _namespace as tw
from .._core.convert import as_tensor, cast
from .._core.dtypes import DType, is_bfloat16
from .._core.parts import check_fits
from .._core.picking import store_where
from .._core.tensor import Tensor
from .._core.updates import identities, is_variable, writing
from .._views import is_same_window
from ..errors import DTypeError, InvalidArgumentError

#: These update a variable where it lies, with no memory for the result.
_IN_PLACE: dict[np.ufunc, Callable[[Any, Any], Any]] = {
    np.add: operator.iadd,
    np.subtract: operator.isub,
    np.multiply: operator.imul,
    np.divide: operator.itruediv,
}


def check_cast(source: DType, target: DType, casting: Any) -> None:
    """Refuses a conversion that NumPy's rule `casting` does not allow."""
    if source == target and casting == "same_kind":
        return
    if casting == "same_kind":  # NumPy does not know that bfloat16 is a kind of float
        source, target = (tw.float16 if is_bfloat16(d) else d for d in (source, target))
    if not np.can_cast(source, target, casting):
        raise DTypeError(f"cannot cast {source} to {target} by the rule {casting!r}")


def store(result: Tensor, out: Any, casting: Any = "same_kind", where: Any = True) -> Any:
    """Writes `result` to a tensor, or downloads it into a NumPy array, and returns that."""
    if not isinstance(out, Tensor):
        if not isinstance(out, np.ndarray):
            raise DTypeError(f"out must be a tensor or an array, not {type(out).__name__}")
        np.copyto(out, np.asarray(result), casting, where is True or np.asarray(where))
        return out
    check_cast(result.dtype, out.dtype, casting)
    if where is not True:
        store_where(out, as_tensor(where, tw.bool), cast(result, out.dtype))
        return out
    check_fits(out, result._static_shape, out.dtype)
    out[...] = result
    return out


def delivered(result: Tensor, out: Any, casting: Any = "same_kind") -> Tensor:
    """Is `store` for a function or a reduction, which unlike a ufunc does not broadcast."""
    given, needed = getattr(out, "shape", result.shape), result.shape
    if len(given) != len(needed) or (given != needed and None not in given + needed):
        raise InvalidArgumentError(f"out has shape {given}, but the result has shape {needed}")
    return store(result, out, casting)  # type: ignore[no-any-return]


def into_variable(
    call: Callable[..., Any],
    ufunc: np.ufunc,
    method: str,
    inputs: tuple[Any, ...],
    options: dict[str, Any],
) -> Any:
    """Returns `call` of the other arguments, as one step for the first variable among the outs."""
    outs = options["out"]
    out = next(filter(is_variable, outs))
    if len(options) == 1 and method == "__call__" and ufunc in _IN_PLACE:
        x, y = inputs
        same = x is out or (isinstance(x, Tensor) and is_same_window(out, x))
        if same and out.dtype.kind != "b" and _keeps_dtype(ufunc, out, y):
            return _IN_PLACE[ufunc](out, y)
    operands = (*inputs, options.get("where"))
    if len(outs) == 1:
        return writing(out, operands, lambda: call(ufunc, method, inputs, options.copy()))

    def only(chosen: list[Any]) -> Any:
        return call(ufunc, method, inputs, options | {"out": tuple(chosen)})

    # The other results come from a snapshot, and are stored last, since they may be inputs too.
    results = list(only([None] * len(outs)))
    own = [x if is_variable(x) and identities(x) == identities(out) else None for x in outs]
    writing(out, operands, lambda: only(own))
    for i, x in enumerate(outs):
        if x is not None and own[i] is None:
            store(results[i], x, options.get("casting", "same_kind"), options.get("where", True))
    return tuple(result if x is None else x for result, x in zip(results, outs, strict=True))


def _keeps_dtype(ufunc: np.ufunc, x: Tensor, y: Any) -> bool:
    if not isinstance(y, Tensor | np.ndarray | np.generic | int | float | complex):
        return False
    if hasattr(y, "mask") or (ufunc is np.divide and x.dtype.kind in "iu"):
        return False
    return bool(tw.result_type(x, y) == x.dtype)


def guarding_out(method: Callable[..., Any]) -> Callable[..., Any]:
    """Returns a method that is one step where its `out` shows a variable that it reads."""
    place = method.__code__.co_varnames.index("out")

    @functools.wraps(method)
    def guarded(*args: Any, **options: Any) -> Any:
        out = args[place] if len(args) > place else options.get("out")
        if out is None:
            return method(*args, **options)
        others = [*args[:place], *args[place + 1 :], *(options | {"out": None}).values()]
        return writing(out, others, lambda: method(*args, **options))

    return guarded
