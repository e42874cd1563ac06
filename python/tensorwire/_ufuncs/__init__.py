"""Runs NumPy's ufuncs, and a few of SciPy's, on the devices of the tensors that they are given.

Any other ufunc runs in this process, on operands converted as `np.asarray` does.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import _namespace as tw
from .._bridge import any_turned
from .._core.convert import as_tensor, cast
from .._core.dtypes import WEAK, as_dtype, native
from .._core.layouts import Order
from .._core.scope import current_scope
from .._core.tensor import Tensor
from .._core.updates import is_variable
from .._values.rehearsal import refuse
from .._views import own_in_order
from .._views.ordering import elementwise_order, order_from, order_letter, pattern_of
from ..errors import DTypeError, InvalidArgumentError
from . import folding
from .at import apply_at
from .functions import NUMPYS, Function, function_of, operand_type
from .outputs import into_variable, store


def call(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Implements `__array_ufunc__`."""
    usual = not options and method == "__call__" and ufunc in NUMPYS
    if usual and not any(map(_is_foreign, inputs)):
        result = NUMPYS[ufunc](*inputs)
        return _in_order(result, ufunc, inputs) if any_turned(*inputs) else result
    if method != "__call__":  # if these are given by name, NumPy passes them twice
        options = {name: options[name] for name in options.keys() - {"array", "indices"}}
    if "out" in options and any(map(is_variable, options["out"])):
        return into_variable(_call, ufunc, method, inputs, options)
    if method == "at" and is_variable(inputs[0]) and ufunc not in NUMPYS:
        refuse()
    return _call(ufunc, method, inputs, options)


def _call(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    if any(map(_is_foreign, (*inputs, options.get("dtype")) if options else inputs)):
        return _left_to_numpy(ufunc, method, inputs, options)
    if method == "at":
        if ufunc in NUMPYS and isinstance(inputs[0], Tensor):
            return apply_at(ufunc, *inputs)
    elif method in ("__call__", "outer"):
        function = function_of(ufunc, inputs)
        if function is not None and "axes" not in options:
            if method == "outer":
                x, y = map(as_tensor, inputs)
                inputs = x[(..., *[None] * y.ndim)], y
            return _called(ufunc, function, inputs, **options)
    elif ufunc in NUMPYS:
        (out,) = options.pop("out", [None])
        result = getattr(folding, method)(ufunc, *inputs, out=out, **options)
        if out is not None and out.shape != result.shape:
            raise InvalidArgumentError(f"out has shape {out.shape}, not shape {result.shape}")
        if out is None and result.ndim > 1 and method != "reduce":
            return own_in_order(result, _folded_order(method, *inputs, **options))
        return result if out is None else store(result, out, "unsafe")
    return _left_to_numpy(ufunc, method, inputs, options)


def _is_foreign(value: Any) -> bool:
    """Whether an operand or a dtype is beyond tensors, as dates, objects and masked arrays are."""
    if isinstance(value, Tensor) or value is None or type(value) in WEAK:
        return False
    if isinstance(value, np.ndarray | np.generic):
        if hasattr(value, "mask"):
            return True
        value = native(value.dtype)
    elif not isinstance(value, np.dtype | type | str):
        return False
    try:
        as_dtype(value)
    except DTypeError:
        return True
    return False


def _called(
    ufunc: np.ufunc,
    function: Function,
    inputs: tuple[Any, ...],
    *,
    out: tuple[Any, ...] = (),
    where: Any = True,
    dtype: Any = None,
    signature: Any = None,
    casting: Any = "same_kind",
    order: Any = "K",
    subok: bool = True,
    **options: Any,
) -> Any:
    """Applies `function` with the options of a ufunc."""
    operands = inputs
    wanted: Any = [None] * ufunc.nout
    if dtype is not None or signature is not None or casting not in ("same_kind", "unsafe"):
        if signature is None:
            signature = (None,) * ufunc.nin + (dtype,) * ufunc.nout
        types = (*map(operand_type, inputs), *wanted)
        loop = [*map(as_dtype, ufunc.resolve_dtypes(types, signature=signature, casting=casting))]
        inputs, wanted = tuple(map(as_tensor, inputs, loop)), loop[ufunc.nin :]
    if where is not True:
        where = _mask(where)
        # What is left out must neither fail nor make a gradient NaN.
        if ufunc is np.power or current_scope().interpreter is not None:
            inputs = tuple(x if type(x) in WEAK else _among(where, x) for x in inputs)
    computed = function(*inputs, **options)
    results = []
    for i, result in enumerate(computed if ufunc.nout > 1 else [computed]):
        result = result if wanted[i] is None else cast(result, wanted[i])
        if out and out[i] is not None:
            results.append(store(result, out[i], casting, where))
        else:
            result = result if where is True else tw.where(where, result, False)
            results.append(_in_order(result, ufunc, (*operands, where), order))
    return tuple(results) if ufunc.nout > 1 else results[0]


def _in_order(result: Any, ufunc: np.ufunc, inputs: tuple[Any, ...], order: Any = "K") -> Any:
    """Gives a ufunc's new results the order that its option names."""
    if isinstance(result, tuple):
        return tuple(_in_order(each, ufunc, inputs, order) for each in result)
    letter = "K" if order is None else order_letter(order)
    if result.ndim < 2:
        return result
    arrays = [x for x in inputs if isinstance(x, Tensor | np.ndarray)]
    if letter != "K":
        fortran = letter == "F" or (letter == "A" and all(x.flags.f_contiguous for x in arrays))
        return own_in_order(result, tuple(reversed(range(result.ndim))) if fortran else None)
    if ufunc.signature is None:
        return own_in_order(result, elementwise_order(*arrays))
    return own_in_order(result, order_from(ufunc, tuple(map(pattern_of, arrays))))


def _folded_order(method: str, x: Any, *_: Any, axis: Any = 0, **__: Any) -> Order:
    """Returns the order of the result of `accumulate` or `reduceat`."""
    if not any_turned(x) or not isinstance(axis, int | np.integer):
        return None
    extra = [(0, 0)] if method == "reduceat" else []
    return order_from(getattr(np.add, method), (pattern_of(x),), *extra, axis)


def _among(where: Tensor, x: Any) -> Any:
    return x if getattr(x, "_weak", None) else tw.where(where, x, True)


def _mask(where: Any) -> Tensor:
    if isinstance(where, Tensor | np.ndarray) and where.dtype != tw.bool:
        raise DTypeError(f"where must hold bools, not {where.dtype}")
    return as_tensor(where, tw.bool)


def _left_to_numpy(
    ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    """Runs the ufunc on arrays, and copies back what it wrote in place of a tensor."""
    targets = inputs[:1] if method == "at" else options.get("out", ())
    written = [np.array(x) if isinstance(x, Tensor) else x for x in targets]
    options = {name: _array(value) for name, value in options.items() if name != "out"}
    if method == "at":
        ufunc.at(*written, *_array(inputs[1:]))
        results = None
    else:
        outputs = {"out": tuple(written)} if written else {}
        results = getattr(ufunc, method)(*_array(inputs), **outputs, **options)
    for target, value in zip(targets, written, strict=True):
        if isinstance(target, Tensor):
            key = _array(inputs[1]) if method == "at" else ...
            if method == "__call__" and "where" in options:
                key = np.broadcast_to(options["where"], value.shape).astype(bool)
            target[key] = value[key]
    if results is None or not targets:
        return results
    if len(targets) == 1:
        return targets[0]
    return tuple(r if t is None else t for r, t in zip(results, targets, strict=True))


def _array(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_array, value))
    return np.asarray(value) if isinstance(value, Tensor) else value
