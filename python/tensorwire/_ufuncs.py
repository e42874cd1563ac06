"""Runs NumPy's ufuncs, and a few of SciPy's, on the devices of the tensors that they are given."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import tensorwire as tw
from tensorwire._array import elementwise
from tensorwire._array._rules import Binary, Unary, check_fits, converted, inexact, is_weak
from tensorwire._convert import as_tensor, cast
from tensorwire._dtypes import as_dtype
from tensorwire._tensor import Tensor
from tensorwire.errors import DTypeError

# The standard's names for the ufuncs that NumPy names otherwise.
_RENAMED = {
    "absolute": "abs",
    "arccos": "acos",
    "arccosh": "acosh",
    "arcsin": "asin",
    "arcsinh": "asinh",
    "arctan": "atan",
    "arctan2": "atan2",
    "arctanh": "atanh",
    "conjugate": "conj",
    "invert": "bitwise_invert",
    "left_shift": "bitwise_left_shift",
    "power": "pow",
    "right_shift": "bitwise_right_shift",
}
_REDUCTIONS = {
    "add": "sum",
    "multiply": "prod",
    "maximum": "max",
    "minimum": "min",
    "logical_and": "all",
    "logical_or": "any",
}
_ACCUMULATIONS = {"add": "cumulative_sum", "multiply": "cumulative_prod"}
_DEFAULT_OPTIONS = {"where": True, "casting": "same_kind", "order": "K", "subok": True}


def _floats(x: Any) -> Tensor:
    x = as_tensor(x)
    return cast(x, inexact(x.dtype))


def _skipping_nan(choose: Callable[[Any, Any], Tensor]) -> Callable[[Any, Any], Tensor]:
    def function(x: Any, y: Any) -> Tensor:
        return tw.where(tw.isnan(x), y, tw.where(tw.isnan(y), x, choose(x, y)))

    return function


def _heaviside(x: Any, at_zero: Any) -> Tensor:
    x, at_zero = converted(inexact, x, at_zero)
    return tw.where(x == 0, at_zero, tw.maximum(tw.sign(x), 0))


_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    **{name: getattr(elementwise, name) for name in elementwise.__all__},
    **{name: getattr(elementwise, ours) for name, ours in _RENAMED.items()},
    "deg2rad": lambda x: _floats(x) * (math.pi / 180),
    "degrees": lambda x: _floats(x) * (180 / math.pi),
    "divmod": lambda x, y: (tw.floor_divide(x, y), tw.remainder(x, y)),
    "erf": Unary("Erf", inexact).run,
    "erfc": Unary("Erfc", inexact).run,
    "exp2": lambda x: 2 ** _floats(x),
    "expit": Unary("Sigmoid", inexact).run,
    "fabs": lambda x: abs(_floats(x)),
    "float_power": Binary("Pow", lambda dtype: tw.result_type(dtype, np.float64)).run,
    "fmax": _skipping_nan(elementwise.maximum),
    "fmin": _skipping_nan(elementwise.minimum),
    "heaviside": _heaviside,
    "rad2deg": lambda x: _floats(x) * (180 / math.pi),
    "radians": lambda x: _floats(x) * (math.pi / 180),
    "rint": lambda x: tw.round(_floats(x)),
    "xlogy": Binary("Xlogy", inexact).run,
}


def call(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Implements `__array_ufunc__`."""
    name = ufunc.__name__
    if not options and method == "__call__" and name in _ELEMENTWISE:
        return _ELEMENTWISE[name](*inputs)
    for option, default in _DEFAULT_OPTIONS.items():
        if isinstance(options.get(option), type(default)) and options[option] == default:
            del options[option]
    outs, dtype = options.pop("out", ()), options.pop("dtype", None)
    if dtype is not None:
        inputs = tuple(x if is_weak(x) else cast(as_tensor(x), as_dtype(dtype)) for x in inputs)

    result = _compute(name, method, inputs, options, dtype)
    if result is None or options:
        what = name if method == "__call__" else f"{name}.{method}"
        given = f" with {', '.join(options)}" if result is not None else ""
        raise DTypeError(f"the ufunc {what}{given} does not run on tensors; pass x.numpy() to it")
    if not outs:
        return result
    if isinstance(result, tuple):
        return tuple(r if o is None else store(r, o) for r, o in zip(result, outs, strict=True))
    return store(result, outs[0])


def _compute(
    name: str, method: str, inputs: tuple[Any, ...], options: dict[str, Any], dtype: Any
) -> Any:
    """Returns the result, or None if there is no such function. Removes the options it uses."""
    if method == "reduce" and name in _REDUCTIONS:
        x = as_tensor(inputs[0])
        axis, keepdims = options.pop("axis", 0 if x.ndim else None), options.pop("keepdims", False)
        result = getattr(tw, _REDUCTIONS[name])(x, axis=axis, keepdims=keepdims)
        return result if dtype is None else cast(result, x.dtype)
    if method == "accumulate" and name in _ACCUMULATIONS:
        return getattr(tw, _ACCUMULATIONS[name])(*inputs, axis=options.pop("axis", 0), dtype=dtype)
    if method == "outer":
        x, y = map(as_tensor, inputs)
        inputs = x[(..., *[None] * y.ndim)], y
    elif method != "__call__":
        return None
    if name == "vecdot":
        return tw.vecdot(*inputs, axis=options.pop("axis", -1))
    if name == "matmul":
        return tw.matmul(*inputs)
    return _ELEMENTWISE[name](*inputs) if name in _ELEMENTWISE else None


def store(result: Tensor, out: Any) -> Any:
    """Writes `result` to a tensor, or downloads it into a NumPy array, and returns that."""
    if not isinstance(out, Tensor):
        np.copyto(out, result.numpy())
        return out
    check_fits(out, result._static_shape, result.dtype)
    out[...] = result
    return out
