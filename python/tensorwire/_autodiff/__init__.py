"""Reverse-mode gradients. The tape and its rules are imported when first needed."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from .._core import tree
from .._core.convert import as_tensor
from .._core.dispatch import apply_here, op
from ..errors import DTypeError, InvalidArgumentError

_STOP = op("StopGradient")


def grad(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Callable[..., Any]:
    """Makes a function that returns the gradient of the real scalar that `f` returns.

    `argnums` gives the position of an argument, or several for a tuple of gradients. Each may be
    nested lists, tuples and dicts of floating-point tensors and variables; its gradient is nested
    alike, and on the same devices. A replicated scalar counts once, and any other packed one as the
    sum of its members.

    With `has_aux`, `f` returns `(scalar, aux)` and the result is `(gradient, aux)`.
    """
    both = value_and_grad(f, argnums, has_aux=has_aux)

    @functools.wraps(f, updated=())
    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, gradients = both(*args, **kwargs)
        return (gradients, value[1]) if has_aux else gradients

    return gradient


def value_and_grad(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """Is `grad`, but the function returns what `f` returned and the gradient."""
    if not callable(f):
        raise DTypeError(f"grad takes a function, not {type(f).__name__}")
    several = isinstance(argnums, Sequence)
    listed: Any = argnums if several else [argnums]
    try:
        positions = [operator.index(i) for i in listed]
    except TypeError:
        raise DTypeError(f"argnums must be an integer or several, not {argnums!r}") from None

    @functools.wraps(f, updated=())
    def value_and_gradient(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        from .differentiate import differentiate

        if not all(-len(args) <= i < len(args) for i in positions):
            raise InvalidArgumentError(
                f"argnums is {argnums}, but the call has {len(args)} positional arguments"
            )
        chosen = [i % len(args) for i in positions]
        if len(set(chosen)) < len(chosen):
            raise InvalidArgumentError(f"argnums is {argnums}, which names an argument twice")
        value, gradients = differentiate(functools.partial(f, **kwargs), args, chosen, has_aux)
        return value, tuple(gradients) if several else gradients[0]

    return value_and_gradient


def stop_gradient(x: Any, /) -> Any:
    """Returns the same values, which may be nested, as constants to every enclosing `grad`."""
    return tree.map_leaves(
        lambda leaf: leaf if leaf is None else apply_here(_STOP, as_tensor(leaf)), x
    )
