"""NumPy's generators, changed to give tensors, and to shuffle and pick from them where they are."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _namespace as tw
from .._core.scope import current_scope
from .._core.sites import library_of
from .._core.sizes import one_axis
from .._core.tensor import Tensor
from .._core.updates import writing
from ..errors import FailedPreconditionError
from ._calls import as_tensors

#: Methods that draw nothing.
_OF_STATE = ("get_state", "seed", "set_state")


def _shuffle(source: Any, x: Tensor, axis: int = 0) -> None:
    axis = one_axis(axis, x.ndim)
    order = source.permutation(x.shape[axis])
    writing(x, [x], lambda: x.__setitem__(..., tw.take(x, order, axis=axis)))


def _permutation(source: Any, x: Tensor, axis: int = 0) -> Tensor:
    axis = one_axis(axis, x.ndim)
    return tw.take(x, source.permutation(x.shape[axis]), axis=axis)


def _choice(
    source: Any,
    a: Tensor,
    size: Any = None,
    replace: bool = True,
    p: Any = None,
    axis: int = 0,
    shuffle: bool = True,
) -> Tensor:
    if not isinstance(source, np.random.Generator) and a.ndim != 1:
        raise ValueError("a must be 1-dimensional")
    axis, more = one_axis(axis, a.ndim), {} if shuffle else {"shuffle": False}
    picks = source.choice(a.shape[axis], size, replace, p, **more)
    return a[(*[slice(None)] * axis, np.asarray(picks))]


#: These draw positions, which are the same that NumPy would move the elements by.
_BY_POSITION: dict[str, Callable[..., Any]] = {
    "choice": _choice,
    "permutation": _permutation,
    "shuffle": _shuffle,
}


def _draw(source: Any, name: str, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Calls a method of one of NumPy's generators, or a function of its module."""
    if name in _OF_STATE:
        return getattr(source, name)(*args, **options)
    if current_scope().trace is not None:
        raise FailedPreconditionError(
            "NumPy's generators cannot draw in a trace, since every call would give the same "
            "numbers; use tw.random, or pass the numbers in"
        )
    if not args and (first := next((key for key in ("a", "x") if key in options), None)):
        args = (options.pop(first),)
    if name in _BY_POSITION and args and isinstance(args[0], Tensor):
        if args[0].ndim:
            return _BY_POSITION[name](source, *args, **options)
        args = (args[0].item(), *args[1:])
    out = options.get("out")
    if isinstance(out, Tensor):
        options["out"] = np.empty(out.shape, out.dtype)
        out[...] = getattr(source, name)(*args, **options)
        return out
    result = getattr(source, name)(*args, **options)
    # A library that was handed the generator expects NumPy's arrays of it.
    if library_of(sys._getframe(2).f_code):
        return result
    return as_tensors(result, (*args, *options.values()))


def functions() -> dict[str, Callable[..., Any]]:
    """Returns the functions of `numpy.random` that use its one hidden generator."""

    def function(name: str) -> Callable[..., Any]:
        @functools.wraps(getattr(np.random, name), ("__name__", "__doc__"), ())
        def call(*args: Any, **options: Any) -> Any:
            return _draw(np.random, name, args, options)

        call.__module__, call.__qualname__ = "tensorwire.numpy.random", name
        return call

    names = [name for name in np.random.__all__ if name.islower() and name != "default_rng"]
    return {name: function(name) for name in names}


def _delegate(ours: type, theirs: type) -> None:
    """Makes methods call those of a plain `_source`, since NumPy's call each other for arrays."""

    def method(name: str) -> Callable[..., Any]:
        @functools.wraps(getattr(theirs, name), updated=())
        def call(self: Any, *args: Any, **options: Any) -> Any:
            return _draw(self._source, name, args, options)

        return call

    for name, _ in inspect.getmembers(theirs, inspect.isroutine):
        if not name.startswith("_") and name not in vars(ours):
            setattr(ours, name, method(name))


class Generator(np.random.Generator):
    """NumPy's `Generator`, giving tensors."""

    def __init__(self, bit_generator: Any) -> None:
        super().__init__(bit_generator)
        self._source = np.random.Generator(bit_generator)

    def spawn(self, n_children: int) -> list[Any]:
        """Returns independent generators."""
        return [Generator(bits) for bits in self.bit_generator.spawn(n_children)]

    def __reduce__(self) -> Any:
        return Generator, (self.bit_generator,)


class RandomState(np.random.RandomState):
    """NumPy's `RandomState`, giving tensors."""

    def __init__(self, seed: Any = None) -> None:
        self._source = np.random.RandomState(seed)
        super().__init__(self._source._bit_generator)

    def __reduce__(self) -> Any:
        return RandomState, (type(self._bit_generator)(),), self.get_state(legacy=False)

    def __setstate__(self, state: Any) -> None:
        self._source.set_state(state)


_delegate(Generator, np.random.Generator)
_delegate(RandomState, np.random.RandomState)


def default_rng(seed: Any = None) -> Generator:
    """Returns a `Generator` that draws what NumPy's does from the same seed."""
    if isinstance(seed, Generator):
        return seed
    seed = seed.numpy() if isinstance(seed, Tensor) else seed
    return Generator(np.random.default_rng(seed).bit_generator)
