"""The interpreter that records ops in a graph instead of running them."""

from __future__ import annotations

import contextvars
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _bridge
from .._core.device import Device
from .._core.dispatch import HERE, apply
from .._core.downloads import inspected
from .._core.dtypes import BY_CODE, CODES, DType, int64
from .._core.interpreters import Interpreter, Routine
from .._core.interrupts import Block, finalize
from .._core.op import ADD, COPY, IDENTITY, Op
from .._core.scope import Scope, current_scope, entered
from .._core.sites import site
from .._core.tensor import Tensor, wrap
from .._values.batched import Batched
from .._values.packed import Composite
from .._values.tracer import Shape, Tracer
from .._values.variable import Variable
from ..errors import DTypeError, FailedPreconditionError
from . import composite
from .feeds import CONSTANT_BYTES, Feeds
from .variables import Variables

if TYPE_CHECKING:
    from .signature import Arguments
    from .traced import Traced


#: What gives an argument that the caller does not pass: a tensor, a variable, a slot of `Feeds`,
#: or a maker of seeds.
Capture = Tensor | int | Callable[[], Tensor]


class Graph:
    """Owns a trace in the core."""

    __slots__ = (
        "__weakref__",
        "arguments",
        "callees",
        "effects",
        "id",
        "meaning",
        "recomputed",
        "results",
        "written",
    )

    #: Known once it is finished.
    effects: _bridge.Effects

    def __init__(self, name: str, parent: Graph | None) -> None:
        #: For each argument, its number of members if it is packed, and otherwise 0.
        self.arguments: list[int] = []
        #: For each result, its members' shapes if it is packed.
        self.results: list[list[Shape] | None] = []
        #: Those of each call, branch and loop in it, in order.
        self.callees: list[Sequence[Graph]] = []
        #: What a replay calls in place of issuing the nodes, if transforms must see them as one.
        self.meaning: Callable[[Sequence[Any]], Sequence[Tensor]] | None = None
        #: Whether a gradient must compute its values again, and not keep them.
        self.recomputed = False
        #: Kept by `replay.written_by`.
        self.written: list[int] | None = None
        printable = "".join(c if c.isprintable() else "?" for c in name)
        self.id: int = _bridge.trace_begin(printable, parent.id if parent else 0)
        finalize(self, _bridge.release_trace, self.id)


class Trace(Interpreter):
    """The trace of a function, or with a `parent` that of a branch or a part of a loop.

    It knows devices by number only, so that it keeps no cluster open.
    """

    def __init__(
        self,
        name: str,
        parent: Trace | None = None,
        *,
        soft: bool = False,
        feeds: Feeds | None = None,
    ) -> None:
        super().__init__()
        if parent is not None:
            self.outer = parent.outer
        #: The trace that was under way when this function's began.
        self.enclosing, self.trace = None if parent else self.trace, self
        self.name, self.parent, self.ended = name, parent, False
        self.graph: Graph = Graph(name, parent.graph if parent else None)
        #: Added to random seeds, so that a loop's iterations draw different numbers.
        self.seed_offset: Tracer | None = None
        self.draws = False
        #: The places of the arguments whose `+=` gave a new value, as only a scalar's does.
        self.rebound: set[int] = set()
        self.home: int = parent.home if parent else max(current_scope().device_id, 0)
        self.soft: bool = parent.soft if parent else soft
        self.variables: Variables = parent.variables if parent else Variables(self)
        #: Whether it serves one call from an enclosing trace, which then decides what is fed.
        self._borrows = feeds is None and self.enclosing is not None
        lender = parent or (self.enclosing if self._borrows else None)
        self.feeds: Feeds = lender.feeds if lender else feeds or Feeds()
        self.captures: list[Capture] = []
        self._captured: dict[object, tuple[Tensor, Tracer]] = {}
        #: By its members' places, that of each value on a composite device.
        self.wholes: dict[tuple[int, ...], int] = {}
        #: Whether it has captured a value that a transform around it follows.
        self.holds_followed = False
        self._outside = contextvars.copy_context()

    @property
    def root(self) -> Trace:
        """The trace of the function that this is part of."""
        return self if self.parent is None else self.parent.root

    def active(self) -> Block:
        """Sends the enclosed ops here. The enclosing device scope stays in force."""
        return entered(Scope(current_scope().device, False, self))

    def finish(self, results: Iterable[Tensor]) -> list[Tracer]:
        """Gives the graph its results, and returns them with a packed one's members in a row."""
        groups = [
            [self.lift(member) for member in (x._members if isinstance(x, Composite) else [x])]
            for x in [x._value() for x in results]
        ]
        if self.parent is None:
            places = composite.results(self, groups)
        else:
            places = [x._place for members in groups for x in members]
        self.graph.effects = _bridge.trace_finish(self.graph.id, places)
        return [x for members in groups for x in members]

    def close(self) -> None:
        """Lets go of everything, since a value that escaped may keep this object alive."""
        self.ended = True
        self.captures, self._captured, self.seed_offset, self.enclosing = [], {}, None, None
        self.feeds = Feeds()
        del self.graph, self.variables, self._outside
        self.outer = self.trace = None

    def resolve(self, name: str) -> Device:
        """Returns the device that a full or partial name means here."""
        self._check_open()
        return Device(_bridge.trace_resolve(self.graph.id, name, self.home, self.soft))

    def refusal_to_write(self) -> FailedPreconditionError:
        """Returns the error for a write that the caller would never see."""
        return FailedPreconditionError(
            f"{self.name} is traced, so it cannot write to an argument or a captured tensor; make "
            "that a tw.Variable, or write `x = x + y`, or write to tw.asarray(x, copy=True)"
        )

    def _check_open(self) -> None:
        if self.ended:
            raise FailedPreconditionError(f"the trace of {self.name} has ended")

    def adopt(self, described: Iterable[_bridge.Value]) -> list[Tracer]:
        """Returns the values that the core has just added and described."""
        return [Tracer(self, v.place, BY_CODE[v.dtype], v.shape, v.device) for v in described]

    def places(self, values: Iterable[Tensor]) -> list[int]:
        """Lists plain tensors for the core."""
        return [self.lift(x)._place for x in values]

    def argument(self, dtype: DType, shape: Shape, device: int, kind: str = "tensor") -> Tracer:
        """Adds the next argument. For a "variable", it gives the handle."""
        described = _bridge.trace_argument(
            self.graph.id, kind, CODES.get(dtype, 0), shape, [device]
        )
        self.graph.arguments.append(0)
        return self.adopt(described)[0]

    def capture(self, source: Capture, *spec: Any) -> Tracer:
        """Adds an argument that `source` gives at each call. `spec` is as for `argument`."""
        tracer = self.argument(*spec)
        self.captures.append(source)
        return tracer

    def lift(self, x: Tensor) -> Tracer:
        """Returns a plain tensor as a value of this function, with the value that it has now."""
        root, x = self.root, x._value()
        if isinstance(x, Tracer):
            if x._trace.ended:
                raise x._escape_error()
            if x._trace.root is root:
                return x
        followed, slot = isinstance(x, Batched) or root.differentiates(x), self.feeds.slot(x)
        if slot is not None and (followed or self.feeds.is_fed(x)):
            return root._capture_followed(x) if root._borrows else root._capture_fed(x, slot)
        if followed:
            return root._capture_followed(x)
        if isinstance(x, Tracer):
            return root._capture_traced(x)
        self.feeds.pin(x)
        if x.device._id == 0 and x.nbytes <= CONSTANT_BYTES:
            return self.adopt(_bridge.trace_constant(self.graph.id, x._h, site()))[0]
        return root._capture_tensor(x)

    def _capture_fed(self, x: Tensor, slot: int) -> Tracer:
        key = "fed", slot
        if key not in self._captured:
            self._captured[key] = x, self.capture(slot, x.dtype, x.shape, x.device._id)
        return self._captured[key][1]

    def _capture_followed(self, x: Tensor) -> Tracer:
        """Takes in a value by way of the transforms around this trace, which must see its use."""
        key = "followed", id(x)
        if key not in self._captured:
            source = self._outside.run(apply, COPY, x)
            self._captured[key] = x, self.capture(source, x.dtype, x.shape, x.device._id)
            self.holds_followed = True
        return self._captured[key][1]

    def _capture_traced(self, x: Tracer) -> Tracer:
        """Takes in a value of the function that this one is defined in."""
        if self.enclosing is None:
            raise x._escape_error()
        outer = self.enclosing.lift(x)
        if outer._place not in self._captured:
            source = outer._twin(outer._trace)
            tracer = self.capture(source, outer.dtype, outer.shape, outer._device)
            self._captured[outer._place] = source, tracer
        return self._captured[outer._place][1]

    def _capture_tensor(self, x: Tensor) -> Tracer:
        # Memory in this process may be an array's, and so may have changed since its last use.
        view = None if x.device._id else inspected(x)
        key = ("remote", x._h) if view is None else (view.ctypes.data, view.shape, view.dtype)
        kept = self._captured.get(key)
        if kept is None or (view is not None and not _same_bytes(view, kept[0].numpy())):
            snapshot = wrap(_bridge.copy(x._h, -1, site()))
            tracer = self.capture(snapshot, x.dtype, x.shape, x.device._id)
            # Holding a remote tensor keeps its number from being used again.
            kept = self._captured[key] = (x if view is None else snapshot), tracer
        return kept[1]

    def apply(self, op: Op, inputs: Sequence[Tensor], device: Device | None) -> tuple[Tensor, ...]:
        """Records an op."""
        self._check_open()
        for x in inputs:
            if not isinstance(x, Tensor):
                raise DTypeError(f"{op.name} takes tensors, not {type(x).__name__}")
        for x in inputs:
            if isinstance(x, Variable | Composite):
                anywhere = (device is None or device is HERE) and current_scope().device is None
                packs = composite.apply(self, op, inputs) if anywhere and op is not COPY else None
                return x._apply(op, inputs, device) if packs is None else packs
        if op is COPY:
            return (self.copy(inputs[0], device),)
        return tuple(self.add(op, self.places(inputs), device or current_scope().device))

    def add(self, op: Op, places: list[int], device: Device | None) -> list[Tracer]:
        """Adds a node to the graph, and returns its outputs."""
        target = -1 if device is None else device._id
        return self.adopt(
            _bridge.trace_op(self.graph.id, op.id, places, target, device is HERE, site())
        )

    def copy(self, x: Tensor, device: Device | None) -> Tracer:
        """Records a copy of a plain tensor to a device, or else to its own."""
        value = self.lift(x)
        if device is None or device is HERE:
            copy = value._twin(self)
        else:
            copy = self.add(IDENTITY, [value._place], device)[0]
        if isinstance(x, Tracer):
            copy._known = x._known
        elif type(x) is Tensor and not x.device._id and x.nbytes <= CONSTANT_BYTES:
            fed = self.feeds.is_fed(x)  # then reading the copy must pin the tensor itself
            copy._known = x if fed else wrap(_bridge.copy(x._h, -1, site()))
        return copy

    def per_call(self, make: Callable[[], Tensor]) -> Tensor:
        """Returns what stands for a random seed that `make` gives at each call."""
        self._check_open()
        seed: Tensor = self.root.capture(make, int64, (2,), 0)
        trace: Trace | None = self
        while trace is not None:
            trace.draws = True
            if trace.seed_offset is not None:
                seed = apply(ADD, seed, trace.seed_offset)
            trace = trace.parent
        return seed

    def call(self, traced: Traced, arguments: Arguments) -> Any:
        """Records a call of a traced function, and returns its results."""
        captures = traced.captured(arguments, self.per_call)
        outputs = traced.launch(arguments.inputs + captures, arguments.leaves, False)
        return traced.deliver(outputs, arguments)

    def overwrite(self, x: Tensor, value: Tensor) -> None:
        """Makes the object `x` hold `value`, which it refuses unless it is of this trace."""
        x._rebind(value)

    def control(self, record: Callable[[Trace], Any], call: Callable[[], Any]) -> Any:
        """Records a branch or a loop."""
        return record(self)

    def issue(self, routine: Routine, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        """Records what a routine does."""
        return routine.run(inputs)

    def add_control(self, kind: str, callees: list[Graph], places: list[int]) -> list[Tracer]:
        """Records a "call", a "cond" or a "while"."""
        ids = [callee.id for callee in callees]
        outputs = _bridge.trace_control(self.graph.id, kind, ids, places, site())
        self.graph.callees.append(callees)
        return self.adopt(outputs)


def _same_bytes(a: Any, b: Any) -> bool:
    if a.ctypes.data == b.ctypes.data:
        return True
    return bool(np.array_equal(a.reshape(-1).view(np.uint8), b.reshape(-1).view(np.uint8)))
