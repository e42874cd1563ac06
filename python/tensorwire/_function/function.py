"""`tw.function`: a Python function, and its traces by signature."""

from __future__ import annotations

import functools
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any, overload

from .._bridge import run_checks
from .._core.interrupts import finalize
from .._core.scope import current_scope
from .._core.tensor import Tensor
from ..errors import DTypeError, InvalidArgumentError
from .cache import Cache, Entry
from .feeds import Feeds
from .names import package_of
from .plan import Plan
from .reach import DTYPE_AND_DEVICE, Traceable
from .signature import Arguments
from .traced import OutputDevices, Traced


class Function(Traceable):
    """A function that is traced once per signature, and then runs on the workers."""

    _warns = True

    def __init__(
        self,
        function: Callable[..., Any],
        output_devices: OutputDevices,
        soft_placement: bool,
        name: str | None = None,
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._name = name or name_of(function)
        self._settings = output_devices, soft_placement
        self._roots = (function,)
        self._cache = Cache(
            self._name, package_of(getattr(_inner(function), "__module__", None)), warns=self._warns
        )
        self._direct = self._cache.direct
        self._lock = threading.RLock()
        self._methods: dict[int, Function] = {}

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Starts a call, and returns its results at once."""
        scope = current_scope()
        key: tuple[Any, ...] | None = None
        if scope.plain and not kwargs:
            key, numbers = (scope.device_id,), []
            for x in args:
                if type(x) is not Tensor:
                    key = None
                    break
                key += (x._h & DTYPE_AND_DEVICE, x._shape or x.shape)
                numbers.append(x._h)
            else:
                if (entry := self._direct.get(key)) is not None:
                    found = run_checks(entry.program, self._roots)
                    if found is not None and (entry.pins is None or entry.is_pinned(found)):
                        return entry.traced.start(numbers, args, found)
        arguments, entry = self._prepare(args, kwargs, scope.device_id)
        traced = entry.traced
        if scope.interpreter is not None:
            return scope.interpreter.call(traced, arguments)
        if key is not None and traced.direct and traced.lasting:
            self._direct[key] = entry
        return traced.run(arguments, scope.synchronous)

    def _prepare(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], device: int
    ) -> tuple[Arguments, Entry]:
        arguments = Arguments(args, kwargs, device)
        entry = self._cache.entry(self._roots, arguments, self._trace)
        # A snapshot serves for any view of its shape, but would miss the function's own writes.
        if arguments.viewed and entry.traced.may_write(arguments):
            if entry.has_effect:
                raise InvalidArgumentError(
                    f"{self._name} writes to a variable of which it is passed a view, and changes "
                    "Python objects too; pass the variable, or a copy of the view"
                )
            arguments = Arguments(args, kwargs, device, live_views=True)
            entry = self._cache.entry(self._roots, arguments, self._trace)
        return arguments, entry

    def _trace(self, arguments: Arguments, feeds: Feeds) -> Traced:
        return Traced(self._function, self._name, arguments, *self._settings, feeds)

    def explain(self, /, *args: Any, **kwargs: Any) -> Plan:
        """Returns the plan of a call with these arguments, and runs nothing."""
        arguments, entry = self._prepare(args, kwargs, current_scope().device_id)
        return Plan(self._name, entry.traced.explain(arguments))

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        """Makes a method, which has traces of its own for each instance, and none after it."""
        if instance is None:
            return self
        key, function, methods = id(instance), self._function, self._methods
        with self._lock:
            if key not in methods:
                try:
                    held = weakref.ref(instance)
                except TypeError:
                    return Method(self, self, instance)
                method = type(self)(
                    functools.wraps(function)(lambda *a, **k: function(held(), *a, **k)),
                    *self._settings,
                )
                method._roots = function, held
                methods[key] = method
                finalize(instance, methods.pop, key, None)
            return Method(self, methods[key], instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        """Pickles and copies it without its traces: by name if it has one, as a function is."""
        name = getattr(self, "__qualname__", "")
        found: Any = sys.modules.get(self.__module__)
        for part in name.split("."):
            found = getattr(found, part, None)
        if found is self:
            return name
        # The state comes second, since the function may be a method of what holds this.
        return object.__new__, (type(self),), (self._function, *self._settings, self._name)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        Function.__init__(self, *state)

    def __repr__(self) -> str:
        return f"<tensorwire.function {self._name}>"


class Method(Traceable):
    """A traced method, bound to an instance."""

    def __init__(self, unbound: Function, function: Function, instance: object) -> None:
        self._function, self.__self__ = function, instance
        self._first = (instance,) if function is unbound else ()
        self._roots = unbound, instance
        self.__name__, self.__doc__ = function._name, function.__doc__

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Starts a call, and returns its results at once."""
        return self._function(*self._first, *args, **kwargs)

    def explain(self, /, *args: Any, **kwargs: Any) -> Plan:
        """Returns the plan of a call with these arguments, and runs nothing."""
        return self._function.explain(*self._first, *args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return Function.__get__, self._roots


def name_of(function: object) -> str:
    """Returns what messages call a function."""
    function = _inner(function)
    return str(getattr(function, "__name__", type(function).__name__))


def _inner(function: object) -> object:
    while isinstance(function, functools.partial):
        function = function.func
    return function


@overload
def function(
    f: Callable[..., Any], /, *, output_devices: OutputDevices = None, soft_placement: bool = False
) -> Function: ...
@overload
def function(
    *, output_devices: OutputDevices = None, soft_placement: bool = False
) -> Callable[[Callable[..., Any]], Function]: ...
def function(
    f: Callable[..., Any] | None = None,
    *,
    output_devices: OutputDevices = None,
    soft_placement: bool = False,
) -> Any:
    """Makes a function that is traced once per signature, split by device and run on the workers.

    Arguments and results may be nested lists, tuples, dicts and dataclasses. Tensors, variables,
    NumPy values and Python floats are inputs; other arguments are constants of the trace. Each call
    checks what the function captures: a changed tensor is fed in, and anything else that changed
    makes a new trace. Calls are asynchronous.

    `output_devices` has a device, or `None`, for each tensor among the results. With
    `soft_placement`, a device name that matches nothing means the call's default device.
    """
    if f is None:
        return functools.partial(
            function, output_devices=output_devices, soft_placement=soft_placement
        )
    if not callable(f):
        raise DTypeError(f"tw.function takes a function, not {type(f).__name__}")
    if isinstance(output_devices, list):
        output_devices = tuple(output_devices)
    return Function(f, output_devices, bool(soft_placement))
