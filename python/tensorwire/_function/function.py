"""`tw.function`: a Python function, and its traces by signature."""

from __future__ import annotations

import functools
import os
import sys
import threading
import warnings
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, overload

from .._device import Device
from .._interrupts import finalize
from .._scope import current_scope
from .._tensor import DEVICE_MASK, DEVICE_SHIFT, DTYPE_MASK, Tensor
from ..errors import DTypeError
from .signature import Arguments
from .traced import OutputDevices, Traced

if TYPE_CHECKING:
    from .plan import Plan

_DTYPE_AND_DEVICE = DEVICE_MASK << DEVICE_SHIFT | DTYPE_MASK
#: The trace at which a function is said to keep retracing.
_MANY_TRACES = 8


class RetracingWarning(RuntimeWarning):
    """A function is traced again and again, which is slow and holds memory on the workers."""


class Function:
    """A function that is traced once per signature, and then runs on the workers."""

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
        self._options = output_devices, soft_placement
        self._lock = threading.RLock()
        self._traces: dict[tuple[Any, ...], list[Traced]] = {}
        #: Those of the traces that take only plain tensors, under a key that is quicker to make.
        self._direct: dict[tuple[Any, ...], Traced] = {}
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
                key += (x._h & _DTYPE_AND_DEVICE, x._shape or x.shape)
                numbers.append(x._h)
            else:
                traced = self._direct.get(key)
                if traced is not None:
                    return traced.start(numbers, args, False)
        interpreter = scope.interpreter
        arguments = Arguments(args, kwargs, scope.device_id)
        traced = self._traced(arguments)
        if interpreter is not None:
            return interpreter.call(traced, arguments)
        if key is not None and traced.direct:
            self._direct[key] = traced
        return traced.run(arguments, scope.synchronous)

    def _find(self, arguments: Arguments) -> Traced | None:
        for traced in self._traces.get(arguments.key, ()):
            if traced.accepts(arguments):
                return traced
        return None

    def _traced(self, arguments: Arguments) -> Traced:
        if traced := self._find(arguments):
            return traced
        with self._lock:
            if traced := self._find(arguments):
                return traced
            traced = Traced(self._function, self._name, arguments, *self._options)
            if traced.lasting:
                previous = next(reversed(self._traces), None)
                self._traces.setdefault(arguments.key, []).append(traced)
                if previous and sum(map(len, self._traces.values())) == _MANY_TRACES:
                    _warn_of_retracing(self._name, previous, arguments.key)
            return traced

    def explain(self, /, *args: Any, **kwargs: Any) -> Plan:
        """Returns the plan of a call with these arguments, and runs nothing."""
        from .plan import Plan

        traced = self._traced(Arguments(args, kwargs, current_scope().device_id))
        return Plan(self._name, traced)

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
                    return Method(self, instance, (instance,))
                methods[key] = Function(
                    functools.wraps(function)(lambda *a, **k: function(held(), *a, **k)),
                    *self._options,
                )
                finalize(instance, methods.pop, key, None)
            return Method(methods[key], instance, ())

    def __repr__(self) -> str:
        return f"<tensorwire.function {self._name}>"


class Method:
    """A traced method, bound to an instance."""

    def __init__(self, function: Function, instance: object, first: tuple[object, ...]) -> None:
        self._function, self.__self__, self._first = function, instance, first
        self.__name__, self.__doc__ = function._name, function.__doc__

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Starts a call, and returns its results at once."""
        return self._function(*self._first, *args, **kwargs)

    def explain(self, /, *args: Any, **kwargs: Any) -> Plan:
        """Returns the plan of a call with these arguments, and runs nothing."""
        return self._function.explain(*self._first, *args, **kwargs)


def name_of(function: object) -> str:
    """Returns what messages call a function."""
    while isinstance(function, functools.partial):
        function = function.func
    return str(getattr(function, "__name__", type(function).__name__))


def _warn_of_retracing(name: str, previous: tuple[Any, ...], latest: tuple[Any, ...]) -> None:
    if previous[0] != latest[0]:
        cause = "the enclosing tw.device changed"
    elif previous[1] != latest[1]:
        cause = "the arguments were nested differently"
    else:
        changes = (
            pair for pair in zip(previous[2:], latest[2:], strict=True) if pair[0] != pair[1]
        )
        change = next(changes, None)
        cause = "its variables were related differently"
        if change is not None:
            cause = f"an argument went from {_show(change[0])} to {_show(change[1])}"
    level, frame, package = 1, sys._getframe(), os.path.dirname(os.path.dirname(__file__)) + os.sep
    while frame.f_back is not None and frame.f_code.co_filename.startswith(package):
        level, frame = level + 1, frame.f_back
    warnings.warn(
        f"{name} keeps retracing: it has been traced {_MANY_TRACES} times, last because {cause}. "
        "Pass a number that varies as a float or a tensor, and pad arrays to a few shapes",
        RetracingWarning,
        stacklevel=level,
    )


def _show(part: tuple[Any, ...]) -> str:
    match part:
        case ("constant", _, value):
            return repr(value)
        case ("device", number):
            return str(Device(number))
        case ("tensor" | "variable" as kind, dtype, shape, number, _):
            return f"a {dtype} {kind} of shape {shape} on {Device(number)}"
    return f"a packed value of ({', '.join(map(_show, part[2:]))})"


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

    Arguments and results may be nested lists, tuples and dicts. Tensors, variables, NumPy values
    and Python floats are inputs; other arguments are constants of the trace. Captured tensors keep
    their value from the trace, and captured variables are live. Calls are asynchronous.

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
