"""Nested values: lists, tuples, dicts, dataclasses, namespaces and registered classes.

Anything else is a leaf, except `None`, which keeps its place and holds nothing.
"""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from ._core import tree as _nesting
from .errors import DTypeError, InvalidArgumentError

__all__ = ["flatten", "leaves", "map", "register", "unflatten"]

_T = TypeVar("_T")


@dataclasses.dataclass(frozen=True, repr=False)
class _Structure:
    """A nested value without its leaves."""

    nodes: _nesting.Structure
    #: For each place that is no node, whether it holds a leaf and not `None`.
    filled: tuple[bool, ...]

    def __repr__(self) -> str:
        return f"<structure {_nesting.show(self.nodes)}>"


def flatten(tree: Any) -> tuple[list[Any], _Structure]:
    """Returns the leaves in order of insertion, and a hashable record of the rest."""
    with _no_cycles():
        found, nodes = _nesting.flatten(tree)
    filled = tuple([x is not None for x in found])
    return [x for x in found if x is not None], _Structure(nodes, filled)


def unflatten(structure: _Structure, leaves: Iterable[Any]) -> Any:
    """Returns the value that has this structure and these leaves."""
    if not isinstance(structure, _Structure):
        raise DTypeError(
            f"unflatten takes a structure from flatten first, not {type(structure).__name__}"
        )
    given, wanted = list(leaves), sum(structure.filled)
    if len(given) != wanted:
        raise InvalidArgumentError(f"{structure} has {wanted} leaves, not {len(given)}")
    rest = iter(given)
    places = [next(rest) if filled else None for filled in structure.filled]
    return _nesting.unflatten(structure.nodes, places)


def leaves(tree: Any) -> list[Any]:
    """Returns the leaves in order of insertion."""
    return flatten(tree)[0]


def map(f: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """Returns `tree`'s nesting, with `f` of each leaf and of those at its place in the others.

    They must nest alike, but keys may come in any order, and a list may stand for a tuple.
    """
    with _no_cycles():
        first, nodes = _nesting.flatten(tree)
        rest = [_nesting.flatten_like(nodes, x, "the trees are nested differently") for x in others]
    results = [None if row[0] is None else f(*row) for row in zip(first, *rest, strict=True)]
    return _nesting.unflatten(nodes, results)


def register(
    cls: type[_T],
    flatten: Callable[[_T], tuple[Any, Any]],
    unflatten: Callable[[Any, Any], _T],
) -> None:
    """Makes the instances of a class nest. Its subclasses are registered separately.

    `flatten(x)` returns its children and a static rest, which tells one trace from another. The
    children are a list or a tuple, or a dict, whose keys then name them in checkpoints.
    `unflatten(static, children)` makes an instance, and must accept any objects as leaves.
    """
    if not isinstance(cls, type) or not callable(flatten) or not callable(unflatten):
        raise DTypeError("register takes a class and two functions")
    _nesting.register(cls, _nesting.Recipe(flatten, unflatten))


@contextlib.contextmanager
def _no_cycles() -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise InvalidArgumentError("the value holds itself, or is nested too deeply") from None


def __dir__() -> list[str]:
    return __all__
