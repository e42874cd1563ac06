"""Functions whose gradient the user gives."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, TypeAlias

from .._core import tree
from .._core.convert import as_tensor, cast
from .._core.dispatch import apply, per_call
from .._core.dtypes import kind
from .._core.interpreters import Routine, issue
from .._core.interrupts import Block
from .._core.op import COPY
from .._core.scope import current_scope
from .._core.tensor import Tensor
from .._values.shape_only import ShapeOnly
from .._values.variable import read_variables
from ..errors import DTypeError, FailedPreconditionError, InvalidArgumentError, UnimplementedError
from .function import name_of
from .nests import Nest, Slot, of_leaves, path_of, take_apart
from .reach import Traceable
from .replay import as_pure, written_by
from .staging import Closure, Pure, Staged

#: Takes the residuals and then a gradient for each output. It gives each argument one, or None.
Backward: TypeAlias = Pure
#: Takes the inputs, and gives the outputs, the residuals and what uses those.
Forward: TypeAlias = Callable[
    [Sequence[Tensor]], tuple[Sequence[Tensor], Sequence[Tensor], Backward]
]

#: A rule usually calls the function that it is for. So a trace keeps rules only so many deep.
_MOST_ORDERS = 2
_order = ContextVar("tensorwire_rule_order", default=0)


class Custom(Routine):
    """A function with a rule for its gradient. Each of its parts gives new objects.

    At first the parts run the user's Python, which may capture anything. Once it is `closed` they
    are graphs, and what those capture follows the `count` arguments among the inputs.
    """

    def __init__(
        self, name: str, primal: Pure, forward: Forward, count: int, *, closed: bool = False
    ) -> None:
        self.name, self.primal, self.forward = name, primal, forward
        self.count, self.closed = count, closed

    def run(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        """Calls the function. A trace keeps its rule too, for whoever differentiates a call."""
        if current_scope().trace is None:
            return self.primal(inputs)
        if not self.closed:
            return issue(*self.close(inputs))
        return Staged(self.primal, self.name, meaning=functools.partial(issue, self))(inputs)

    def close(self, inputs: Sequence[Tensor]) -> tuple[Custom, list[Tensor]]:
        """Traces the parts, and returns the closed routine and its inputs."""
        closing = _Closing(self.name, inputs)
        outputs: list[Tensor] = []

        def noting_outputs(values: Sequence[Tensor]) -> Sequence[Tensor]:
            outputs.extend(map(ShapeOnly.of, results := self.primal(values)))
            return results

        primal = closing.part(noting_outputs, inputs)
        try:
            forward = closing.rule(self.forward, outputs)
        except Exception as error:  # which matters only if a gradient is asked for
            forward = _failing(primal, self.count, error)
        count = self.count  # so that the graph holds nothing of the user's
        closed = Custom(self.name, lambda xs: primal(xs[:count], xs), forward, count, closed=True)
        return closed, closing.inputs


#: Takes its own arguments, and then all inputs of the closed routine.
_Part: TypeAlias = Callable[[Sequence[Tensor], Sequence[Tensor]], Sequence[Tensor]]


class _Closing:
    """Traces the parts of a `Custom`, and collects what they capture."""

    def __init__(self, name: str, arguments: Sequence[Tensor]) -> None:
        self._name, self._arguments, self.inputs = name, arguments, list(arguments)
        self._seeds: list[Tensor] = []

    def part(self, f: Pure, likes: Sequence[Tensor], *, own_draws: bool = False) -> _Part:
        """The function and its forward rule draw alike, since one takes the other's place."""
        closure = Closure(f, self._name, [ShapeOnly.of(x) for x in likes])
        if written_by(closure.traced.graph):
            raise UnimplementedError(
                f"{self._name} has a custom gradient and is traced, so it cannot write to variables"
            )
        earlier = iter([] if own_draws else list(self._seeds))

        def seed(make: Callable[[], Tensor]) -> Tensor:
            if (found := next(earlier, None)) is None:
                self._seeds.append(found := per_call(make))
            return found

        captured = closure.captured(seed)
        pure = as_pure(closure.traced.graph, [*likes, *captured])
        span = slice(len(self.inputs), len(self.inputs) + len(captured))
        self.inputs += read_variables(captured)
        return lambda own, inputs: pure([*own, *inputs[span]])

    def rule(self, python: Forward, outputs: Sequence[Tensor]) -> Forward:
        """Returns the forward part, whose residuals end with what the backward one captures."""
        if (order := _order.get()) >= _MOST_ORDERS:
            raise UnimplementedError(
                f"a trace keeps the custom gradient of {self._name} only to order {_MOST_ORDERS}; "
                "put tw.function around the higher derivative, and not inside it"
            )
        count = len(self._arguments)
        residuals: list[Tensor] = []
        backwards: list[Backward] = []
        given: list[int] = []

        def forward(values: Sequence[Tensor]) -> list[Tensor]:
            results, kept, backward = python(values)
            residuals.extend(map(ShapeOnly.of, kept))
            backwards.append(backward)
            return [*results, *kept]

        def backward(values: Sequence[Tensor]) -> list[Tensor]:
            gradients = backwards.pop()(values)
            given.extend([i for i, g in enumerate(gradients) if g is not None])
            return [gradients[i] for i in given]

        with Block(lambda: ({_order: order + 1}, None)):
            ahead = self.part(forward, self._arguments)
            first = len(self.inputs)
            back = self.part(backward, [*residuals, *outputs], own_draws=True)
        kept, split = len(residuals), len(outputs)

        def pull(values: Sequence[Tensor]) -> list[Tensor | None]:
            end = len(values) - split
            padded: list[Any] = [*[None] * first, *values[kept:end]]
            found = dict(zip(given, back([*values[:kept], *values[end:]], padded), strict=True))
            return [found.get(i) for i in range(count)]

        def closed(inputs: Sequence[Tensor]) -> Any:
            results = ahead(inputs[:count], inputs)
            return results[:split], [*results[split:], *inputs[first:]], pull

        return closed


def _failing(primal: _Part, count: int, error: Exception) -> Forward:
    # Its frames would keep the ended trace's values alive.
    error = error.with_traceback(None)

    def fail(_: Sequence[Tensor]) -> Any:
        raise error

    return lambda inputs: (primal(inputs[:count], inputs), (), fail)


class CustomVJP(Traceable):
    """A function whose gradient is given by `defvjp`."""

    def __init__(self, f: Callable[..., Any], nondiff_argnums: Sequence[int]) -> None:
        functools.update_wrapper(self, f, updated=())
        self._name, self._fixed, self._roots = name_of(f), nondiff_argnums, (f,)

    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        """Gives the rule. `fwd(*args)` returns the result and the residuals, which may be nested.

        `bwd(residuals, g)` gets the result's gradient, and returns a tuple with that of each
        argument, or `None` for zeros. Any arguments of `nondiff_argnums` come first, and get none.
        """
        if not (callable(fwd) and callable(bwd)):
            raise DTypeError("defvjp takes two functions")
        self._roots = self._roots[0], fwd, bwd

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Calls the function, or under `grad` its forward rule."""
        f = self._roots[0]
        if current_scope().interpreter is None:
            return f(*args, **kwargs)
        use = _Use(self._name, self._roots, _positional(f, args, kwargs), self._fixed)
        custom = Custom(self._name, use.primal, use.forward, len(use.arguments))
        outputs = issue(custom, use.take_arguments())
        assert use.result is not None
        return use.result.build(outputs)

    def __repr__(self) -> str:
        return f"<tensorwire.custom_vjp {self._name}>"


def _positional(f: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Returns all arguments by position, defaults too, since the rule has a gradient for each."""
    try:
        signature = inspect.signature(f)
    except ValueError:  # as for some functions that are written in C
        signature = inspect.signature(lambda *args: None)
    bound = signature.bind(*args, **kwargs)
    bound.apply_defaults()
    if named := [name for name in kwargs if name in bound.kwargs]:
        raise DTypeError(
            f"{name_of(f)} has a custom gradient, so it cannot take {named[0]} by keyword only"
        )
    return bound.args


def _is_array(x: object) -> bool:
    return isinstance(x, Tensor) or tree.is_array(x)


def _copies(values: Sequence[Tensor]) -> list[Tensor]:
    return [x if x._weak else apply(COPY, x) for x in values]


class _Use:
    """The user's functions for one call, as the parts of a `Custom`."""

    def __init__(
        self, name: str, functions: Sequence[Any], args: Sequence[Any], fixed: Sequence[int]
    ) -> None:
        if any(not 0 <= i < len(args) for i in fixed):
            raise InvalidArgumentError(
                f"nondiff_argnums is {tuple(fixed)}, but {name} has {len(args)} arguments"
            )
        self._name, self._functions = name, functions
        self._fixed = {i: args[i] for i in sorted(fixed)}
        others = tuple([x for i, x in enumerate(args) if i not in fixed])
        self.arguments, self._nest = take_apart(others, _is_array)
        self._weak = [x._weak for x in self.arguments]
        #: Known once the function or its forward rule has run.
        self.result: Nest | None = None
        self._outputs: Sequence[Tensor] = ()

    def take_arguments(self) -> Sequence[Tensor]:
        """Returns the tensors among the arguments, and keeps only their descriptions."""
        taken = self.arguments
        self.arguments = [ShapeOnly(x.dtype, x._static_shape, x.device) for x in taken]
        return taken

    def _call(self, f: Callable[..., Any], inputs: Sequence[Any]) -> Any:
        own = [
            x._twin(x._trace, weak) if weak and hasattr(x, "_twin") else apply(COPY, x)
            for x, weak in zip(inputs, self._weak, strict=True)
        ]
        args = list(self._nest.build(own))
        for i, x in self._fixed.items():
            args.insert(i, x)
        return f(*args)

    def _outputs_of(self, result: Any) -> list[Tensor]:
        if self.result is None:
            outputs, self.result = take_apart(result)
            self._outputs = [ShapeOnly(x.dtype, x._static_shape, x.device) for x in outputs]
        else:
            complaint = f"{self._name} and its forward rule nest their results differently"
            structure = self.result.structure
            outputs, _ = of_leaves(tree.flatten_like(structure, result, complaint), structure)
            specs = [[(x.dtype, x._static_shape) for x in xs] for xs in (self._outputs, outputs)]
            if specs[0] != specs[1]:
                raise InvalidArgumentError(
                    f"{self._name} gives {specs[0]}, but its forward rule gives {specs[1]}"
                )
        return [apply(COPY, x) for x in outputs]

    def primal(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        """Calls the function itself."""
        return self._outputs_of(self._call(self._functions[0], inputs))

    def forward(self, inputs: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor], Backward]:
        """Calls the forward rule."""
        if len(self._functions) == 1:
            raise FailedPreconditionError(
                f"{self._name} has no gradient until its defvjp is called"
            )
        pair = self._call(self._functions[1], inputs)
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise DTypeError(
                f"the forward rule of {self._name} must return a pair, the result and the "
                f"residuals, not {tree.show(tree.flatten(pair)[1])}"
            )
        residuals, nest = take_apart(pair[1], _is_array)
        backward = functools.partial(self._backward, nest, len(residuals))
        return self._outputs_of(pair[0]), _copies(residuals), backward

    def _backward(self, nest: Nest, count: int, values: Sequence[Tensor]) -> list[Tensor | None]:
        assert self.result is not None
        own = _copies(values)
        seeds = self.result._replace(leaves=[_unequal(x) for x in self.result.leaves])
        given = self._functions[2](
            *self._fixed.values(), nest.build(own[:count]), seeds.build(own[count:])
        )
        structure = self._nest.structure
        assert structure is not None
        if not isinstance(given, tuple | list) or len(given) != len(structure[2]):
            raise InvalidArgumentError(
                f"the backward rule of {self._name} must return a tuple of {len(structure[2])}, "
                f"with each argument's gradient or None, not {tree.show(tree.flatten(given)[1])}"
            )
        complaint = f"an argument of {self._name} and its gradient are nested differently"
        leaves = [
            leaf
            for own, g in zip(structure[2], given, strict=True)
            for leaf in _leaves_like(own, g, complaint)
        ]
        owners = self._nest.owners()
        return [
            self._checked(x, leaves[leaf], leaf, i - owners.index(leaf))
            for i, (x, leaf) in enumerate(zip(self.arguments, owners, strict=True))
        ]

    def _checked(self, x: Tensor, gradient: Any, leaf: int, member: int) -> Tensor | None:
        if gradient is None or kind(x.dtype) not in "fc":
            return None
        (g,) = read_variables([as_tensor(gradient)])
        if self._nest.leaves[leaf].members and g._packed:
            g = g._to_members()[0][member]
        wanted, shape = x._static_shape, g._static_shape
        pairs = zip(wanted, shape, strict=False)
        fits = len(wanted) == len(shape) and all(a == b or None in (a, b) for a, b in pairs)
        if not fits or g._packed or (kind(g.dtype), kind(x.dtype)) == ("c", "f"):
            raise InvalidArgumentError(
                f"the backward rule of {self._name} gives {'packed ' * g._packed}{g.dtype} of "
                f"shape {shape} for args{path_of(self._nest.structure, leaf)}, which is {x.dtype} "
                f"of shape {wanted}"
            )
        return apply(COPY, cast(g, x.dtype))


def _unequal(leaf: Any) -> Any:
    """The members of a replicated value may have different gradients."""
    return leaf._replace(replicated=False) if isinstance(leaf, Slot) else leaf


def _leaves_like(structure: tree.Structure, gradient: Any, complaint: str) -> list[Any]:
    if gradient is None:
        return [None] * len(tree.paths(structure))
    return tree.flatten_like(structure, gradient, complaint)


def custom_vjp(f: Callable[..., Any], nondiff_argnums: Sequence[int] = ()) -> CustomVJP:
    """Makes a function like `f`, to which `.defvjp(fwd, bwd)` gives a gradient of your own.

    `nondiff_argnums` lists the positions of arguments that the rule takes as they are, and gives
    no gradient for, such as functions and options.
    """
    if not callable(f):
        raise DTypeError(f"custom_vjp takes a function, not {type(f).__name__}")
    try:
        fixed = tuple(map(operator.index, nondiff_argnums))
    except TypeError:
        raise DTypeError(f"nondiff_argnums must be integers, not {nondiff_argnums!r}") from None
    return CustomVJP(f, fixed)
