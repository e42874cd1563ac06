"""Rules by the name of an ATen op, such as `add`, or of one overload, such as `max.dim`.

A rule gets its step, whose `dtype` and `shape` are those of the result, and then all the arguments
of the op's schema, but for dtypes, devices and memory formats. Its results are cast as PyTorch's
are. It never changes an argument: an op in place uses the rule of the op without the underscore.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from ..steps import values_in

Rule = Callable[..., Any]
_R = TypeVar("_R", bound=Rule)

RULES: dict[str, Rule] = {}
#: Python's functions of numbers that were read from tensors.
NUMBERS: dict[str, Rule] = {}
#: The ops that draw random numbers.
RANDOM: set[str] = set()
#: The ops that only tell an exporter or a profiler something.
SKIPPED = frozenset(
    [
        "_assert_tensor_metadata",
        "profiler::_record_function_enter_new",
        "profiler::_record_function_exit",
        "sym_constrain_range",
        "sym_constrain_range_for_size",
    ]
)
_OBJECTIONS: dict[Rule, Callable[..., str | None]] = {}
#: The rules that take their sizes from the result, and so need none that depend on data.
_SIZELESS: set[Rule] = set()


def rule(
    names: str,
    *,
    unless: Callable[..., str | None] | None = None,
    random: bool = False,
    sizeless: bool = False,
) -> Callable[[_R], _R]:
    """Registers a rule. `unless` gets the positional arguments, and says which it cannot take."""

    def register(function: _R) -> _R:
        for name in names.split():
            assert name not in RULES, name
            RULES[name] = function
            if random:
                RANDOM.add(name.partition(".")[0])
        if unless is not None:
            _OBJECTIONS[function] = unless
        if sizeless:
            _SIZELESS.add(function)
        return function

    return register


def rules(table: Mapping[str, Any], *, random: bool = False) -> None:
    """Registers several."""
    for names, function in table.items():
        rule(names, random=random)(function)


@functools.cache
def _overloaded() -> frozenset[str]:
    return frozenset([name.partition(".")[0] for name in RULES if "." in name])


def has(name: str) -> bool:
    """Whether any overload of an op has a rule."""
    return name in RULES or name in _overloaded()


def find(name: str, overload: str, *, has_out: bool = False) -> Rule | None:
    """Returns an op's rule. An overload with `out=` does not say which of the others it is."""
    if has_out and name in _overloaded():
        return None
    return RULES.get(f"{name}.{overload}") or RULES.get(name)


_signature = functools.cache(inspect.signature)


def binds(function: Rule, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    """Whether a rule takes these arguments, which those of an unforeseen overload may not be."""
    try:
        _signature(function).bind(None, *args, **kwargs)
    except TypeError:
        return False
    return True


def objection(function: Rule, args: Sequence[Any], sizes: Sequence[Any]) -> str | None:
    """Says why a rule cannot take these arguments, of which `sizes` must be plain integers."""
    if function not in _SIZELESS and any(values_in(sizes)):
        return "with sizes that depend on data"
    return _OBJECTIONS[function](*args) if function in _OBJECTIONS else None
