"""Branches and loops that run on the workers."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from .._array.manipulation import broadcast_to
from .._core import tree
from .._core.convert import as_tensor, cast, ints, promotes_as
from .._core.device import CPU, Device
from .._core.dispatch import apply
from .._core.dtypes import WEAK, DType, int64, result_dtype
from .._core.dtypes import bool as bool_
from .._core.op import ADD, COPY
from .._core.scope import current_scope, device
from .._core.tensor import Tensor
from .._values.packed import Packed, common_shape
from .._values.tracer import Shape, Tracer
from .._values.variable import Variable
from ..errors import DTypeError, InvalidArgumentError
from .function import name_of
from .signature import Arguments, is_value
from .trace import Trace
from .traced import Traced

#: An odd number whose powers are far apart. One for each depth of loop steps the random seeds.
_SEED_STEP = 0x9E3779B97F4A7C15


def cond(p: Any, if_true: Callable[..., Any], if_false: Callable[..., Any], *args: Any) -> Any:
    """Returns `if_true(*args)` if the scalar `p` holds, and otherwise `if_false(*args)`.

    The choice is made where `p` is, so nothing waits for it. Both branches are traced, and must
    give results that agree in nesting, dtype and rank; only the chosen one has effects.
    """
    _check_callable("cond", if_true, if_false)
    if type(p) is bool:
        return (if_true if p else if_false)(*args)
    return _control(
        "cond", lambda trace: _trace_cond(trace, _predicate(p), (if_true, if_false), args)
    )


def while_loop(cond: Callable[[Any], Any], body: Callable[[Any], Any], state: Any) -> Any:
    """Replaces `state` by `body(state)` as long as `cond(state)` holds, and returns the last state.

    The loop runs on the workers. The state may be nested and span devices, and keeps its dtypes and
    shapes; a Python number in it takes those that the body gives it.
    """
    _check_callable("while_loop", cond, body)
    return _control("while_loop", lambda trace: _Loop(trace, cond, body, state).record())


def _check_callable(what: str, *functions: object) -> None:
    for function in functions:
        if not callable(function):
            raise DTypeError(f"{what} takes functions, not a {type(function).__name__}")


def _control(name: str, record: Callable[[Trace], Any]) -> Any:
    """Outside a trace, control flow is a function. It is traced each time, as captures change."""
    scope = current_scope()

    def call() -> Any:
        arguments = Arguments((), {}, scope.device_id)
        return Traced(lambda: _control(name, record), name, arguments).call(arguments)

    return call() if scope.interpreter is None else scope.interpreter.control(record, call)


def _predicate(p: Any) -> Tensor:
    if not is_value(p):
        raise DTypeError(f"a condition must be a scalar, not {type(p).__name__}")
    x = _snapshot(p)._single(CPU)
    if x.ndim:
        raise InvalidArgumentError(
            f"a condition must be a scalar, not of shape {x.shape}; use tw.any or tw.all"
        )
    return cast(x, bool_)


def _snapshot(x: Any) -> Tensor:
    return x.read() if isinstance(x, Variable) else as_tensor(x)._value()


def _values(nested: Any) -> Any:
    """Puts values in place of the views."""
    return tree.map_leaves(lambda x: x._value() if isinstance(x, Tensor) else x, nested)


def _weakness(x: Any) -> type | None:
    return type(x) if type(x) in WEAK else getattr(x, "_weak", None)


@contextlib.contextmanager
def _nested(trace: Trace, function: object) -> Iterator[Trace]:
    name = name_of(function)
    inner = Trace(trace.name if name == "<lambda>" else f"{trace.name}/{name}", trace)
    try:
        yield inner
    finally:
        inner.close()


def _own(x: Any) -> Any:
    """Returns an argument of a branch as an object that the branch may write to."""
    if not isinstance(x, Tensor) or isinstance(x, Variable) or x._weak:
        return x
    value = x._value()
    if isinstance(value, Packed):
        own: Tensor = Packed(map(_own, value._members), replicated=value.replicated)
    else:
        own = apply(COPY, value)
    own._zero_d = not x._is_scalar
    return own


def _members(x: Tensor, devices: Sequence[Device] | None) -> Sequence[Tensor]:
    """Returns `x` as a list of one, or of a member for each device, to which a plain one goes."""
    if devices is None:
        return [x]
    if isinstance(x, Packed) and x.devices != devices:
        raise InvalidArgumentError(
            "a packed value must keep its devices through a branch or a loop, "
            f"not go from {devices} to {x.devices}"
        )
    return [apply(COPY, x, device=d) for d in devices]


def _trace_cond(
    trace: Trace, p: Tensor, functions: Sequence[Callable[..., Any]], args: Sequence[Any]
) -> Any:
    with _nested(trace, functions[0]) as first, _nested(trace, functions[1]) as second:
        with first.active():
            yes, structure = tree.flatten(_values(functions[0](*tree.map_leaves(_own, args))))
        with second.active():
            result = _values(functions[1](*tree.map_leaves(_own, args)))
        no = tree.flatten_like(structure, result, "the branches' results are nested differently")
        rows = [_reconcile((first, second), pair) for pair in zip(yes, no, strict=True)]
        pairs = [pair for row in rows for pair in row]
        first.finish([a for a, _ in pairs])
        second.finish([b for _, b in pairs])
        outputs = iter(trace.add_control("cond", [first.graph, second.graph], trace.places([p])))
    results: list[Any] = []
    for a, b, row in zip(yes, no, rows, strict=True):
        members = [next(outputs) for _ in row]
        if not row:
            results.append(a)
        elif len(row) > 1 or isinstance(a, Packed) or isinstance(b, Packed):
            replicated = all(getattr(x, "replicated", True) for x in (a, b))
            results.append(Packed(members, replicated=replicated))
        else:
            results.append(_weakened(members[0], a, b))
    return tree.unflatten(structure, results)


def _weakened(x: Tracer, *sources: Any) -> Tracer:
    """Returns `x`, standing for a Python number if all its sources do."""
    if not all(map(_weakness, sources)):
        return x
    return x._twin(x._trace, next(kind for kind, dtype in WEAK.items() if dtype == x.dtype))


def _reconcile(branches: Sequence[Trace], pair: tuple[Any, Any]) -> list[tuple[Tracer, Tracer]]:
    """Returns one result's values in both branches, for each member; none if it is a constant."""
    a, b = pair
    if isinstance(a, Variable) and a is b:
        return []
    if not (is_value(a) and is_value(b)):
        if is_value(a) or is_value(b) or a != b:
            raise InvalidArgumentError(f"one branch gives {a!r} where the other gives {b!r}")
        return []
    values = []
    for branch, x in zip(branches, pair, strict=True):
        with branch.active():
            values.append(x if type(x) in WEAK else _snapshot(x))
    dtype = result_dtype(*map(promotes_as, values))
    if any(not _weakness(x) and x.dtype != dtype for x in values):
        dtypes = " and ".join(str(as_tensor(x).dtype) for x in values)
        raise DTypeError(f"the branches give different dtypes, {dtypes}; convert one with astype")
    devices = next((x.devices for x in values if isinstance(x, Packed)), None)
    sides = []
    for branch, x in zip(branches, values, strict=True):
        with branch.active():
            sides.append([branch.lift(m) for m in _members(as_tensor(x, dtype), devices)])
    if sides[0][0].ndim != sides[1][0].ndim:
        shapes = f"{sides[0][0].shape} and {sides[1][0].shape}"
        raise InvalidArgumentError(f"the branches give shapes of different rank, {shapes}")
    return list(zip(*sides, strict=True))


class _Carried(NamedTuple):
    """What a loop assumes of one value of its state in every iteration."""

    dtype: DType
    #: One, or one for each member.
    shapes: tuple[Shape, ...]
    weak: type | None
    #: None unless it is packed.
    devices: list[Device] | None
    replicated: bool

    @classmethod
    def of(cls, x: Any) -> _Carried:
        value = as_tensor(x)
        if isinstance(value, Packed):
            shapes = tuple(member.shape for member in value._members)
            return cls(value.dtype, shapes, None, value.devices, value.replicated)
        return cls(value.dtype, (value.shape,), _weakness(x), None, True)

    def widened(self, x: Any, number: int) -> _Carried:
        """Returns the assumption that also holds for `x`, which the body gave."""
        new = _Carried.of(x)
        if new.weak:
            dtype = result_dtype(self.weak() if self.weak else self.dtype, new.weak())
            if self.weak:
                return new if new.dtype == dtype else self
            new = self._replace(dtype=dtype)
        if self.weak and result_dtype(self.weak(), new.dtype) == new.dtype:
            return new
        if new.dtype != self.dtype:
            raise DTypeError(
                f"the loop's body turns value {number} of the state from {self.dtype} into "
                f"{new.dtype}; start from that dtype, or convert with astype"
            )
        count = max(len(self.shapes), len(new.shapes))
        shapes = []
        for pair in zip((self.shapes * count)[:count], (new.shapes * count)[:count], strict=True):
            if len(pair[0]) != len(pair[1]) or any(
                a != b and None not in (a, b) for a, b in zip(*pair, strict=True)
            ):
                raise InvalidArgumentError(
                    f"the loop's body turns value {number} of the state from shape {pair[0]} "
                    f"into {pair[1]}; start from the full shape, and write into it"
                )
            shapes.append(common_shape(pair))
        devices, replicated = self.devices or new.devices, self.replicated and new.replicated
        return _Carried(self.dtype, tuple(shapes), None, devices, replicated)

    def conform(self, x: Any) -> Sequence[Tensor]:
        """Returns the values that carry `x`."""
        members = _members(as_tensor(x, self.dtype), self.devices)
        if not _weakness(x):
            return members
        stretched = []
        for member, shape in zip(members, self.shapes, strict=True):
            sizes = tuple(1 if size is None else size for size in shape)
            with device(member.device if self.devices else current_scope().device):
                stretched.append(broadcast_to(member, sizes) if sizes else member)
        return stretched


class _Loop:
    """Traces a loop, again if its body shows that the state is less narrow than it started."""

    def __init__(
        self, trace: Trace, cond: Callable[[Any], Any], body: Callable[[Any], Any], state: Any
    ) -> None:
        self.trace, self.cond, self.body = trace, cond, body
        self.start, self.structure = tree.flatten(_values(state))
        #: By place in the state. The others, variables and constants, must stay as they are.
        self.carried = {
            i: _Carried.of(x)
            for i, x in enumerate(self.start)
            if is_value(x) and not isinstance(x, Variable)
        }

    def record(self) -> Any:
        """Adds the loop to the trace, and returns the last state."""
        while True:
            first = [
                self.trace.lift(value)
                for i, carried in self.carried.items()
                for value in carried.conform(self.start[i])
            ]
            with _nested(self.trace, self.cond) as test, _nested(self.trace, self.body) as step:
                if self._attempt(test, step, first):
                    places = self.trace.places([*first, ints((0, 0))])
                    last = self.trace.add_control("while", [test.graph, step.graph], places)
                    return self._state(last)

    def _attempt(self, test: Trace, step: Trace, first: Sequence[Tracer]) -> bool:
        """Traces both parts. It returns False after widening what is assumed."""
        lapses = self.trace.variables.lapses
        with test.active():
            test.finish([_predicate(self.cond(self._enter(test, first)))])
        with step.active():
            result = self.body(self._enter(step, first))
            leaves = tree.flatten_like(
                self.structure, result, "the body nests the state differently"
            )
            widened = self._widened(leaves)
            if widened != self.carried or self.trace.variables.lapses != lapses:
                self.carried = widened
                return False
            last = [step.lift(x) for i, c in self.carried.items() for x in c.conform(leaves[i])]
            offset: Any = step.seed_offset
            if test.draws or step.draws:
                offset = apply(ADD, offset, ints((_seed_step(step), 0)))
            step.finish([*last, offset])
            return True

    def _widened(self, leaves: list[Any]) -> dict[int, _Carried]:
        widened = {}
        for i, (before, after) in enumerate(zip(self.start, leaves, strict=True)):
            if i in self.carried and is_value(after):
                leaves[i] = after if type(after) in WEAK else _snapshot(after)
                widened[i] = self.carried[i].widened(leaves[i], i)
            elif after is not before and (is_value(before) or is_value(after) or after != before):
                raise InvalidArgumentError(
                    f"the loop's body cannot turn value {i} of the state, {before!r}, into "
                    f"{after!r}; a variable or a constant there must be returned as it is"
                )
        return widened

    def _enter(self, trace: Trace, first: Sequence[Tracer]) -> Any:
        """Adds the state to the condition or the body as its arguments."""
        specs = [(c.dtype, shape) for c in self.carried.values() for shape in c.shapes]
        values = [trace.argument(*spec, x._device) for spec, x in zip(specs, first, strict=True)]
        trace.seed_offset = trace.argument(int64, (2,), 0)
        return self._state(values)

    def _state(self, values: Sequence[Tracer]) -> Any:
        leaves, rest = list(self.start), iter(values)
        for i, carried in self.carried.items():
            members = [next(rest) for _ in carried.shapes]
            if carried.devices is None:
                leaves[i] = members[0]._twin(members[0]._trace, carried.weak)
            else:
                leaves[i] = Packed(members, replicated=carried.replicated)
        return tree.unflatten(self.structure, leaves)


def _seed_step(trace: Trace) -> int:
    depth = 0
    while trace.parent is not None:
        depth, trace = depth + 1, trace.parent
    return pow(_SEED_STEP, depth, 2**64) - 2**63
