"""Runs NumPy's ufuncs, and a few of SciPy's, on the devices of the tensors that they are given."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import tensorwire as tw
from tensorwire._array import elementwise
from tensorwire._array._rules import Binary, Unary, check_fits, converted, inexact, is_weak, numeric
from tensorwire._array.indexing import add_at
from tensorwire._convert import as_tensor, cast
from tensorwire._dtypes import as_dtype, kind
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


def _fmod(x: Any, y: Any) -> Tensor:
    x, y = converted(numeric, x, y)
    if kind(x.dtype) == "f":
        return tw.copysign(abs(x) % abs(y), x)
    rest = x % y
    return tw.where((rest != 0) & ((x < 0) != (y < 0)), rest - y, rest)


def _modf(x: Any) -> tuple[Tensor, Tensor]:
    x = _floats(x)
    whole = tw.trunc(x)
    return tw.copysign(tw.where(tw.isinf(x), 0, x - whole), x), whole


def _cbrt(x: Any) -> Tensor:
    x = _floats(x)
    root = tw.copysign(abs(x) ** (1 / 3), x)
    # A third is not exact, so one step of Newton's method mends the last digits.
    better = root - (root - x / root / root) / 3
    return tw.where(tw.isnan(better), root, better)


_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    **{name: getattr(elementwise, name) for name in elementwise.__all__},
    **{name: getattr(elementwise, ours) for name, ours in _RENAMED.items()},
    "cbrt": _cbrt,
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
    "fmod": _fmod,
    "heaviside": _heaviside,
    "modf": _modf,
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
    if method == "at" and name in ("add", "subtract") and isinstance(inputs[0], Tensor):
        x, key, amount = inputs
        return add_at(x, key, amount if name == "add" else -as_tensor(amount, x.dtype))
    for option, default in _DEFAULT_OPTIONS.items():
        if isinstance(options.get(option), type(default)) and options[option] == default:
            del options[option]
    outs, dtype = options.pop("out", ()), options.pop("dtype", None)
    if dtype is not None:
        inputs = tuple(x if is_weak(x) else cast(as_tensor(x), as_dtype(dtype)) for x in inputs)

    masked = method == "__call__" and len(outs) == 1 and "where" in options
    where = options.pop("where") if masked else True
    result = _compute(name, method, inputs, options, dtype)
    if result is None or options:
        what = name if method == "__call__" else f"{name}.{method}"
        given = f" with {', '.join(options)}" if result is not None else ""
        raise DTypeError(f"the ufunc {what}{given} does not run on tensors; pass x.numpy() to it")
    if not outs:
        return result
    if isinstance(result, tuple):
        return tuple(r if o is None else store(r, o) for r, o in zip(result, outs, strict=True))
    return store(tw.where(where, result, outs[0]) if masked else result, outs[0])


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
    if name == "matvec":
        return tw.matmul(inputs[0], tw.expand_dims(inputs[1], axis=-1))[..., 0]
    if name == "vecmat":
        return tw.matmul(tw.expand_dims(tw.conj(inputs[0]), axis=-2), inputs[1])[..., 0, :]
    if name == "matmul":
        return tw.matmul(*inputs)
    return _ELEMENTWISE[name](*inputs) if name in _ELEMENTWISE else None


def store(result: Tensor, out: Any) -> Any:
    """Writes `result` to a tensor, or downloads it into a NumPy array, and returns that."""
    if not isinstance(out, Tensor):
        if not isinstance(out, np.ndarray):
            raise DTypeError(f"out must be a tensor or an array, not {type(out).__name__}")
        np.copyto(out, np.asarray(result))
        return out
    check_fits(out, result._static_shape, result.dtype)
    out[...] = result
    return out
