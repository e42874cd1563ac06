"""Turns the ops of a statement that reads and writes a variable into one op for its worker."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

from .. import _bridge
from .._core.device import Device
from .._core.dispatch import HERE, apply_many
from .._core.dtypes import BY_CODE, CODES, DType
from .._core.interpreters import Interpreter
from .._core.op import COPY, Op, bind
from .._core.scope import current_scope
from .._core.sites import site
from .._core.tensor import Tensor
from ..errors import FailedPreconditionError

SEQUENCE = "TwUpdateVariableBy"
#: Local integers up to this many may be sizes or axes, which shape rules need to see.
_MOST_SIZES = 64


def refuse(*_: Any, **__: Any) -> NoReturn:
    """Raises the error for an update that cannot be one step."""
    raise FailedPreconditionError(
        "this update needs the variable's elements in this process, so it cannot be one step on "
        "the worker; if no one else writes meanwhile, compute from v.read() and store the result"
    )


class Pending(Tensor):
    """A value that depends on the variable, and so will exist only during the update."""

    __slots__ = ("_device", "_dtype", "_place", "_sizes")

    def __init__(self, place: int, dtype: DType, sizes: Any, device: Device) -> None:
        self._place, self._dtype, self._sizes, self._device = place, dtype, sizes, device

    @property
    def dtype(self) -> DType:
        """The element type."""
        return self._dtype

    @property
    def device(self) -> Device:
        """Where the program takes it to be."""
        return self._device

    @property
    def _static_shape(self) -> tuple[int | None, ...]:
        return refuse() if self._sizes is None else self._sizes  # type: ignore[no-any-return]

    shape = _static_shape

    @property
    def _is_scalar(self) -> bool:
        return self._sizes == () and not self._zero_d

    _apply = _concrete = __bool__ = is_ready = wait = refuse


class Rehearsal(Interpreter):
    """Notes the ops that depend on one variable, and passes the others on.

    A graph in the core checks each, and gives its shapes. Values are known by their places there.
    """

    def __init__(self, variable: Any, handles: Sequence[Tensor]) -> None:
        """`handles` are all that may stand for the variable among an op's inputs."""
        super().__init__()
        self.variable, self._handles = variable, handles
        self._graph = 0
        self._resource = 0
        self._args: dict[int, Tensor] = {}
        self._lengths: dict[int, int] = {}
        self._steps: list[tuple[Op, list[int], Sequence[_bridge.Value]]] = []

    def run(self, update: Callable[[], object]) -> tuple[Op, list[Tensor]]:
        """Returns the op that does what `update` would, and its inputs after the handle."""
        self._graph = _bridge.trace_begin("update", 0)
        try:
            self._resource = self._argument("variable", self.variable)
            with self.active():
                update()
        finally:
            _bridge.release_trace(self._graph)
        results = [value for _, _, values in self._steps for value in values]
        places = [self._resource, *self._args, *(value.place for value in results)]
        numbers = {place: i for i, place in enumerate(places)}
        attrs = {
            "dtype": self.variable.dtype,
            "lengths": [self._lengths.get(place, -1) for place in self._args],
            "steps": [op.name for op, _, _ in self._steps],
            "arities": [len(inputs) for _, inputs, _ in self._steps],
            "operands": [numbers[place] for _, inputs, _ in self._steps for place in inputs],
        }
        for i, (op, _, _) in enumerate(self._steps):
            attrs |= {f"{i}.{name}": value for name, value in op.attrs.items()}
        return bind(SEQUENCE, attrs), list(self._args.values())

    def _argument(self, kind: str, x: Tensor) -> int:
        (value,) = _bridge.trace_argument(self._graph, kind, CODES[x.dtype], x._static_shape, [0])
        return value.place

    def _is_handle(self, x: Tensor) -> bool:
        return any(x is handle for handle in self._handles)

    def _place(self, x: Tensor) -> int:
        if isinstance(x, Pending):
            return x._place
        if self._is_handle(x):
            return self._resource
        known: Any = x if type(x) is Tensor else getattr(x, "_known", None)
        local = known is not None and not known.device._id and known.dtype.kind == "i"
        if local and known._known_shape is not None and known.size <= _MOST_SIZES:
            place = _bridge.trace_constant(self._graph, known._h, site())[0].place
            self._lengths[place] = known.size if known.ndim == 1 else -1
        else:
            place = self._argument("tensor", x)
        self._args[place] = x
        return place

    def apply(self, op: Op, inputs: Sequence[Tensor], device: Device | None) -> tuple[Tensor, ...]:
        """Notes an op, or passes it on."""
        for x in inputs:
            if x._is_variable or x._packed:
                return x._apply(op, inputs, device)
        if not any(isinstance(x, Pending) or self._is_handle(x) for x in inputs):
            return super().apply(op, inputs, device)
        first = inputs[0]
        where = first.device if device is HERE else device or self.variable.device
        if op is COPY:
            assert isinstance(first, Pending)
            return (Pending(first._place, first._dtype, first._sizes, where),)
        places = [self._place(x) for x in inputs]
        results = _bridge.trace_op(self._graph, op.id, places, -1, False, site())
        self._steps.append((op, places, results))
        return tuple([Pending(v.place, BY_CODE[v.dtype], v.shape, where) for v in results])

    def overwrite(self, x: Tensor, value: Tensor) -> None:
        """Makes the object `x` hold `value`."""
        if isinstance(x, Pending):
            x._place = self._place(value._single(x.device))
            _bridge.written(x)
        elif x._root._is_variable or x._root._packed or x._source is not None:
            x._rebind(value)
        elif isinstance(value._root, Pending):
            refuse()
        else:
            for place in [place for place, arg in self._args.items() if arg is x]:
                (self._args[place],) = super().apply(COPY, [x], None)
            super().overwrite(x, value)

    call = control = issue = refuse


def is_rehearsing() -> bool:
    """Whether writes to a variable are being noted, to be issued later."""
    return isinstance(current_scope().interpreter, Rehearsal)


def rehearse(
    variable: Any, update: Callable[[], object], operands: Sequence[Tensor]
) -> Callable[[], object]:
    """Returns what issues all that `update` does to a plain variable, as one op."""
    roots: list[Any] = [x._root for x in operands if x._root._is_variable]
    members = [each for root in roots for each in (root._members if root._packed else [root])]
    same = [each for each in (variable, *members) if each._identity == variable._identity]
    op, args = Rehearsal(variable, [each._handle() for each in same]).run(update)
    return lambda: apply_many(op, variable._handle(), *args, device=HERE)


def steps_of(sequence: Op) -> Iterator[tuple[Op, list[int]]]:
    """Yields the ops that one from a rehearsal runs, with the numbers of their operands."""
    attrs = sequence.attrs
    given: list[dict[str, Any]] = [{} for _ in attrs["steps"]]
    for key, value in attrs.items():
        number, _, name = key.partition(".")
        if name:
            given[int(number)][name] = value
    operands = iter(attrs["operands"])
    for name, own, arity in zip(attrs["steps"], given, attrs["arities"], strict=True):
        yield bind(name, own), list(itertools.islice(operands, arity))
