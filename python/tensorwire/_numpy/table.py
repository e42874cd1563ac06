"""Which of our functions stands for which of NumPy's, and how a call to one reaches the other."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping
from inspect import Parameter
from typing import Any, TypeVar

import numpy as np

from .._core.layouts import Order
from .._core.tensor import Tensor
from .._core.updates import is_variable, writing
from .._ufuncs.outputs import delivered
from .._views import View, own
from .._views.ordering import with_order

_F = TypeVar("_F", bound=Callable[..., Any])

_NO_VALUE = np._NoValue
#: Options that change no value: they are about subclasses, or let NumPy save a copy.
_HINTS = frozenset(["subok", "overwrite_input"])
#: What an option means when NumPy's signature gives no value for it.
_IMPLIED = {"casting": "same_kind", "dtype": None, "keepdims": False, "order": "K", "where": True}
_PLAIN = (bool, int, float, str, np.bool_, np.integer)


class UnsupportedError(Exception):
    """Raised by a version, before it has had any effect, to leave the call to NumPy."""


class Version:
    """Our version of one of NumPy's functions, called as that is.

    `run` is given NumPy's required and positional-only arguments by position, and the others by
    NumPy's names. It may lack an option, which must then be at its default, and it needs no `out`.
    """

    def __init__(self, function: Callable[..., Any], run: Callable[..., Any]) -> None:
        self.function, self.run = function, run

    def __call__(self, *args: Any, **options: Any) -> Any:
        """Returns the result, or raises `UnsupportedError`."""
        plan = _plan(self, len(args), tuple(options))
        if plan is None:
            raise UnsupportedError
        values = (*args, *options.values())
        if (place := plan[3]) is not None and is_variable(values[place]):
            others = values[:place] + values[place + 1 :]
            return writing(values[place], others, lambda: self._follow(plan, values))
        result = self._follow(plan, values)
        if (rule := ORDERS.get(self.function)) is not None:
            for i, x in enumerate(result if isinstance(result, list | tuple) else [result]):
                if _is_new_matrix(x, values):
                    order = rule(x.ndim, *args, **options)
                    with_order(x, order[i] if isinstance(order, list) else order)
        return result

    def _follow(self, plan: _Plan, values: tuple[Any, ...]) -> Any:
        positional, named, lacking, _ = plan
        out = None
        for name, place, default in lacking:
            if name == "out":
                out = values[place]
            elif not _is_default(values[place], default):
                raise UnsupportedError
        result = self.run(
            *[values[place] for place in positional],
            **{name: values[place] for name, place in named if values[place] is not _NO_VALUE},
        )
        if out is not None:
            return delivered(result, out)
        return result if self.function in VIEWS else _without_views(result, values)


def _is_new_matrix(x: Any, given: tuple[Any, ...]) -> bool:
    """Whether it is a tensor of two or more axes that the call made."""
    if not isinstance(x, Tensor) or x._source is not None or x.ndim < 2:
        return False
    return not any(x is value for value in given)


#: Places among a call's values: of those passed on by position, of those passed on by name, and
#: of those that the version lacks, with their defaults. The last is that of `out`.
_Plan = tuple[list[int], list[tuple[str, int]], list[tuple[str, int, Any]], int | None]


@functools.lru_cache(maxsize=4096)
def _plan(version: Version, count: int, names: tuple[str, ...]) -> _Plan | None:
    """Works out where the arguments of a call go, or returns None if they do not fit."""
    ours, theirs = inspect.signature(version.run), signature(version.function)
    if theirs is None:  # ours stands in for it, and admits any option
        known = [each for each in ours.parameters.values() if each.kind != Parameter.VAR_KEYWORD]
        theirs = inspect.Signature([*known, Parameter("_", Parameter.VAR_KEYWORD)])
    try:
        bound = theirs.bind(*range(count), **{name: count + i for i, name in enumerate(names)})
    except TypeError:
        return None
    positional: list[int] = []
    options: dict[str, tuple[int, Any]] = {}
    for name, place in bound.arguments.items():
        parameter = theirs.parameters[name]
        required = parameter.default is Parameter.empty and parameter.kind != Parameter.KEYWORD_ONLY
        if parameter.kind == Parameter.VAR_POSITIONAL:
            positional += place
        elif parameter.kind == Parameter.VAR_KEYWORD:
            options |= {key: (each, _NO_VALUE) for key, each in place.items()}
        elif required or parameter.kind == Parameter.POSITIONAL_ONLY:
            positional.append(place)
        else:
            options[name] = place, parameter.default
    takes_any = any(each.kind == Parameter.VAR_KEYWORD for each in ours.parameters.values())
    named, lacking = [], []
    for name, (place, default) in options.items():
        if name in ours.parameters or (takes_any and name != "out"):
            named.append((name, place))
        elif name not in _HINTS:
            lacking.append(
                (name, place, _IMPLIED.get(name, default) if default is _NO_VALUE else default)
            )
    try:
        ours.bind(*positional, **dict(named))
    except TypeError:
        return None
    return positional, named, lacking, options["out"][0] if "out" in options else None


@functools.cache
def signature(function: Callable[..., Any]) -> inspect.Signature | None:
    """Returns the signature of a function of NumPy's. Before 2.4, those written in C have none."""
    try:
        return inspect.signature(function)
    except ValueError:
        return None


def _is_default(value: Any, default: Any) -> bool:
    if value is default or value is _NO_VALUE:
        return True
    return isinstance(value, _PLAIN) and isinstance(default, _PLAIN) and bool(value == default)


def _without_views(result: Any, given: tuple[Any, ...]) -> Any:
    """Makes a result of views what NumPy gives: arrays of their own, and scalars for rank 0."""
    if isinstance(result, Tensor):
        mine = result._source is not None and not any(result is value for value in given)
        return own(result) if mine else result
    if isinstance(result, list | tuple) and any(isinstance(part, View) for part in result):
        parts = [_without_views(part, given) for part in result]
        return getattr(type(result), "_make", type(result))(parts)
    return result


#: The functions whose results may be views. Those of any other are made their own.
VIEWS: set[Callable[..., Any]] = {
    *(np.diag, np.einsum, np.imag, np.meshgrid, np.moveaxis, np.real, np.real_if_close),
    *(np.reshape, np.squeeze, np.swapaxes, np.transpose, np.trim_zeros),
    *(np.linalg.diagonal, np.linalg.matrix_transpose, getattr(np, "unstack", np.diag)),
}
VERSIONS: dict[Callable[..., Any], Version] = {}
#: What `orders` says of the order of a function's results.
ORDERS: dict[Callable[..., Any], Callable[..., Order | list[Order]]] = {}


def implements(*functions: Callable[..., Any]) -> Callable[[_F], _F]:
    """Makes the decorated function our version of NumPy's `functions`."""

    def register(run: _F) -> _F:
        implement_all(dict.fromkeys(functions, run))
        return run

    return register


def implement_all(versions: Mapping[Callable[..., Any], Callable[..., Any]]) -> None:
    """Is `implements` for versions that are short enough to list."""
    VERSIONS.update({function: Version(function, run) for function, run in versions.items()})
