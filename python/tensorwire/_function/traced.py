"""One trace of a function, and calling it."""

from __future__ import annotations

import contextlib
import threading
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from .. import _bridge
from .._core import tree
from .._core.convert import as_tensor, ints
from .._core.device import DeviceLike
from .._core.dispatch import apply
from .._core.interrupts import finalize
from .._core.op import COPY
from .._core.placement_log import log_call, log_function
from .._core.scope import LOG_PLACEMENT, current_scope
from .._core.sites import site
from .._core.tensor import Tensor, wrap
from .._core.updates import UNFINISHED, before_writing
from .._values.batched import Batched
from .._values.equality import Equality
from .._values.packed import Composite
from .._values.tracer import Tracer
from .._values.variable import Variable
from ..errors import InvalidArgumentError
from . import composite
from .edits import Watch
from .feeds import Feeds
from .results import Call, Computed, Description
from .signature import Arguments, is_scalar, is_value, with_members
from .trace import Trace

OutputDevices = Sequence[DeviceLike | None] | DeviceLike | None


class Traced:
    """A function traced for one signature. Its components are released when it is dropped."""

    _instance = 0
    #: The function that gives its gradients, once one was asked for.
    backward: Callable[..., Any] | None = None

    def __init__(
        self,
        function: Callable[..., Any],
        name: str,
        arguments: Arguments,
        output_devices: OutputDevices = None,
        soft_placement: bool = False,
        feeds: Feeds | None = None,
    ) -> None:
        self.name, self._lock = name, threading.Lock()
        #: What `vmap` has made of it.
        self.batched: dict[object, Any] = {}
        trace = Trace(name, soft=soft_placement, feeds=feeds)
        try:
            with trace.active():
                leaves = arguments.stand_ins(trace)
                args, kwargs = nest = tree.unflatten(arguments.structure, leaves)
                watch = Watch(arguments.structure, nest, leaves)
                results, self._structure = tree.flatten(function(*args, **kwargs))
                if output_devices is not None:
                    results = _moved(results, output_devices, name)
                self.edits, self._result_count = watch.edits(name), len(results)
                if self.edits is not None:
                    self.edits.check(arguments)
                self._keep_results(trace, [*results, *watch.values], leaves)
            self._keep_variables(trace, arguments, with_members(leaves))
            #: The leaves that must be scalars, as they were.
            self._scalars = [
                i
                for i, x in enumerate(leaves)
                if isinstance(x, Tracer) and x._place in trace.rebound
            ]
            self._keep_captures(trace)
        finally:
            trace.close()

    def _keep_results(self, trace: Trace, results: list[Any], stand_ins: list[Any]) -> None:
        described = Description(results, stand_ins, trace.feeds)
        self._results, self._returned = described.results, described.held
        values = trace.finish(described.outputs)
        self.graph, self.home = trace.graph, trace.home
        self._shapes: list[Any] = [
            None if x._sizes is None or None in x._sizes else x._sizes for x in values
        ]
        self._flat = self.edits is None and all(
            type(r) is Computed and r == Computed(i) for i, r in enumerate(self._results)
        )

    def _keep_variables(
        self, trace: Trace, arguments: Arguments, stand_ins: list[Variable]
    ) -> None:
        variables = trace.variables
        self._captured_variables = list(variables.captured.values())
        self._captured_identities = {v._identity for v in self._captured_variables}
        self._overlap = self._overlap_with(arguments)
        # A stand-in's equality stands for that of whichever variable is passed in its place.
        places = {v._equality: place for place, v in reversed(list(enumerate(stand_ins)))}
        self._assumed = [pair for pair in variables.assumed.items() if pair[0] not in places]
        # Where two of these turn out to be one, that they may differ has the last word.
        self._left: list[tuple[int | Equality, bool]] = sorted(
            [
                (places.get(key, key), holds)
                for key, holds in variables.left.items()
                if not (holds and variables.assumed.get(key))
            ],
            key=lambda pair: not pair[1],
        )
        #: The lock of the packed variables that it uses, if it uses any.
        self._order = next((key.lock for key in variables.assumed if key.lock), None)

    def _keep_captures(self, trace: Trace) -> None:
        self.captures = trace.captures
        held: list[object] = [*self.captures, *self._captured_variables, *self._returned]
        #: Whether it holds nothing of an enclosing trace or tape, and so can be used again.
        self.lasting = not trace.holds_followed and not any(map(_is_traced, held))
        #: The captures' numbers as the end of a call's list, if they are the same at each call.
        self._fixed: list[int] | None = None
        #: The captures as `list_numbers` takes them, but for the makers of seeds at `_seeds`.
        self._sources = [x._resource if isinstance(x, Variable) else x for x in self.captures]
        self._seeds = [i for i, x in enumerate(self.captures) if not isinstance(x, Tensor | int)]
        if self.lasting and all(isinstance(x, Tensor) for x in self.captures):
            self._fixed = _bridge.list_numbers([], self._sources, [])
        #: Whether a call with plain tensors needs nothing but `start`.
        self.direct = not self._assumed and not self._scalars

    def _overlap_with(self, arguments: Arguments) -> list[tuple[str, int]]:
        """Returns which of the variables that are passed are captured too."""
        return [
            pair for pair in arguments.variables.items() if pair[0] in self._captured_identities
        ]

    def accepts(self, arguments: Arguments) -> bool:
        """Returns whether this trace holds for arguments that have its signature."""
        if self._captured_identities and self._overlap_with(arguments) != self._overlap:
            return False
        if self._scalars and not all(is_scalar(arguments.leaves[i]) for i in self._scalars):
            return False
        if self.edits is not None:
            self.edits.check(arguments)
        return all(equality.get() == holds for equality, holds in self._assumed)

    def may_write(self, arguments: Arguments) -> bool:
        """Whether it may write to a variable of which the arguments have a snapshot."""
        used = self._captured_identities.union(arguments.variables)
        return self.graph.effects.writes and not used.isdisjoint(arguments.viewed)

    def captured(
        self, arguments: Arguments, per_call: Callable[[Callable[[], Tensor]], Tensor]
    ) -> list[Tensor]:
        """Returns the inputs of one call that follow the arguments."""
        found = arguments.found
        return [
            x if isinstance(x, Tensor) else found[x] if isinstance(x, int) else per_call(x)
            for x in self.captures
        ]

    def call(self, arguments: Arguments) -> Any:
        """Makes a call as the scope says, and returns its results."""
        scope = current_scope()
        if scope.interpreter is not None:
            return scope.interpreter.call(self, arguments)
        return self.run(arguments, scope.synchronous)

    def run(self, arguments: Arguments, synchronous: bool) -> Any:
        """Starts a call, and returns its results."""
        numbers = [x._h if type(x) is Tensor else _number(x) for x in arguments.inputs]
        return self.start(numbers, arguments.leaves, arguments.found, synchronous, arguments)

    def start(
        self,
        numbers: list[int],
        leaves: Sequence[Any],
        found: list[Tensor],
        synchronous: bool = False,
        arguments: Arguments | None = None,
    ) -> Any:
        """Is `run` for the inputs' numbers."""
        if UNFINISHED and self.graph.effects.writes:
            before_writing([*leaves, *found, *self._captured_variables])
        if self._fixed is not None:
            listed = numbers + self._fixed if self._fixed else numbers
        else:
            sources = self._capture_sources()  # which must live until the call has begun
            listed = _bridge.list_numbers(numbers, sources, found)
        if self._left or self._order or LOG_PLACEMENT:
            results = self._call_in_order(listed, leaves, synchronous)
        else:
            results = _bridge.call(
                self._instance or self._instantiate(listed), listed, synchronous, site()
            )
        if self._structure is None and self._flat:
            x = wrap(results[0])
            x._shape = self._shapes[0]
            return x
        outputs = [wrap(number) for number in results]
        for x, shape in zip(outputs, self._shapes, strict=True):
            x._shape = shape
        return self._deliver(outputs, leaves, found, arguments)

    def _capture_sources(self) -> list[Any]:
        sources: list[Any] = self._sources.copy() if self._seeds else self._sources
        for i in self._seeds:
            sources[i] = sources[i]()
        if not self.lasting:
            for x in sources:
                if isinstance(x, Tracer):
                    raise x._escape_error()
        return sources

    def _call_in_order(
        self, listed: list[int], leaves: Sequence[Any], synchronous: bool
    ) -> Sequence[int]:
        """Starts a call, and notes what it leaves of the equalities of variables."""
        instance = self._instance or self._instantiate(listed)
        if self._order and not (self._left or LOG_PLACEMENT):  # as in a training step
            with self._order:
                return _bridge.call(instance, listed, synchronous, site())
        left = [pair for pair in self._equalities(leaves) if pair[0].lock] if self._left else []
        with left[0][0].lock if left else self._order or contextlib.nullcontext():
            for equality, holds in left:  # the call may fail half way, or be interrupted
                equality.holds &= holds
            results = _bridge.call(instance, listed, synchronous, site())
            if LOG_PLACEMENT:
                log_call(self._logged)
            for equality, holds in left:
                equality.holds = holds
            return results

    def _instantiate(self, listed: list[int]) -> int:
        with self._lock:
            if not self._instance:
                self._instance, notes = _bridge.instantiate(self.graph.id, self.home)
                finalize(self, _bridge.release_function, self._instance)
                if LOG_PLACEMENT:
                    plan = _bridge.explain(self.graph.id, self.home, listed)
                    self._logged = log_function(self.name, plan.components)
                for note in notes:
                    warnings.warn(note, RuntimeWarning, stacklevel=2)
        return self._instance

    def explain(self, arguments: Arguments) -> _bridge.Explanation:
        """Returns the plan of a call, which on a mesh depends on the arguments' layouts."""
        inputs = arguments.inputs + self.captured(arguments, lambda _: ints((0, 0)))
        numbers = [] if any(map(_is_traced, inputs)) else [_number(x) for x in inputs]
        return _bridge.explain(self.graph.id, self.home, numbers)

    def launch(
        self, inputs: Sequence[Tensor], leaves: Sequence[Any], synchronous: bool
    ) -> Sequence[Tensor]:
        """Starts a call or adds it to the current trace. It takes the captures too, and gives
        outputs for `deliver`.
        """
        if UNFINISHED and self.graph.effects.writes:
            before_writing(inputs)
        if (trace := current_scope().trace) is not None:
            for variable in self._captured_variables:
                trace.variables.handle(variable)
            inputs = [x._handle() if isinstance(x, Variable) else x for x in inputs]
            outputs = composite.call(trace, self.graph, inputs)
            for equality, holds in self._equalities(leaves):
                equality.set(holds)
            return outputs
        listed = [_number(x) for x in inputs]
        results = self._call_in_order(listed, leaves, synchronous)
        return [wrap(number) for number in results]

    def _equalities(self, leaves: Sequence[Any]) -> list[tuple[Equality, bool]]:
        variables = with_members(leaves)
        return [
            (variables[key]._equality if isinstance(key, int) else key, holds)
            for key, holds in self._left
        ]

    def deliver(self, outputs: Sequence[Tensor], arguments: Arguments) -> Any:
        """Returns the results of a call, given its outputs."""
        return self._deliver(outputs, arguments.leaves, arguments.found, arguments)

    def _deliver(
        self,
        outputs: Sequence[Tensor],
        leaves: Sequence[Any],
        found: list[Tensor],
        arguments: Arguments | None,
    ) -> Any:
        if self._flat:
            return tree.unflatten(self._structure, outputs)
        call = Call(outputs, leaves, found)
        results = [result.build(call) for result in self._results]
        if self.edits is not None and arguments is not None:
            self.edits.make(arguments, results[self._result_count :])
        return tree.unflatten(self._structure, results)


def _number(x: Any) -> int:
    if isinstance(x, Variable):
        x = x._resource
    if isinstance(x, Tracer):
        raise x._escape_error()
    return (x._concrete() if isinstance(x, Batched) else x)._h


def _is_traced(x: object) -> bool:
    if isinstance(x, Composite):
        return any(map(_is_traced, x._members))
    return isinstance(x._resource if isinstance(x, Variable) else x, Tracer)


def _moved(results: list[Any], devices: Any, name: str) -> list[Any]:
    """Returns the results, with each tensor on its output device."""
    places = [i for i, x in enumerate(results) if is_value(x)]
    if not isinstance(devices, list | tuple):
        devices = [devices] * len(places)
    if len(devices) != len(places):
        raise InvalidArgumentError(
            f"{name} has {len(places)} results, but output_devices lists {len(devices)}"
        )
    for i, device in zip(places, devices, strict=True):
        if device is not None and not isinstance(results[i], Variable):
            if isinstance(results[i], Tensor) and results[i]._packed:
                raise InvalidArgumentError(
                    f"result {i} of {name} is packed, so its output device must be None"
                )
            results[i] = apply(COPY, as_tensor(results[i]), device=device)
    return results
