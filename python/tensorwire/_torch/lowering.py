"""From an exported program to steps.

`torch.export` gives the ops as the module called them, with views and writes. Having PyTorch remove
those and decompose the rest would trace everything again, and lose `no_grad`. So aliases are
followed here, and only an op that the table lacks is traced again, by itself.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch.export.graph_signature import InputKind
from torch.fx.node import map_arg

from .._core.dispatch import apply
from .._core.dtypes import WEAK, kind
from .._core.op import COPY
from ..errors import DTypeError, UnimplementedError
from . import control, patterns
from .aliasing import Builder, Slot, like
from .decomposing import decomposed, traced
from .functions import MARKER, Use
from .leftovers import Leftover, varies
from .ops import state, table
from .placement import some
from .program import Graph
from .steps import Body, Step, Value, needed
from .tensors import our_dtype, ours

#: The name of the user's module within the one that is exported.
WRAPPED = "wrapped"
#: Arguments that the result's description makes needless, or that mean nothing here.
_IGNORED = frozenset(["device", "dtype", "layout", "memory_format", "non_blocking", "pin_memory"])
_SYMBOLS: dict[type, type] = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}
_BATCH_NORMS = frozenset(["batch_norm", "native_batch_norm", "_native_batch_norm_legit"])
_MAX_DEPTH = 12


def lower(
    program: Any,
    name: str,
    uses: Sequence[Use],
    first_names: dict[str, str],
    cached: Sequence[Leftover],
) -> Graph:
    """Returns the steps of an exported program, or raises with all that it cannot run.

    Its last outputs are the `cached` tensors, which must be alike in every call.
    """
    lowering, graph = _Lowering(uses), Graph([], [], {}, {}, [], {})
    nodes = [node for node in program.graph.nodes if node.op == "placeholder"]
    holders = [_described(node.meta["val"]) for node in nodes]
    names = {}
    for holder, spec in zip(holders, program.graph_signature.input_specs, strict=True):
        names[holder] = (spec.target or "").removeprefix(f"{WRAPPED}.")
        if spec.kind == InputKind.USER_INPUT:
            graph.arguments.append(holder)
        elif spec.kind == InputKind.CONSTANT_TENSOR:
            graph.constants[holder] = apply(COPY, ours(program.constants[spec.target]))
        else:
            graph.state[holder] = first_names.get(names[holder], names[holder])
            if spec.kind == InputKind.PARAMETER:
                lowering.parameters.add(holder)
    # Tied weights may have several placeholders, but a write to one changes them all.
    slots: dict[object, Slot] = {}
    inputs = [slots.setdefault(graph.state.get(x, x), Slot(None, x)) for x in holders]
    outputs = lowering.inline(program.graph_module, inputs)
    graph.outputs = [lowering.read(slot) for slot in outputs]
    for leftover in reversed(cached):
        if varies(graph.outputs.pop(), {*graph.arguments, *lowering.written}):
            raise leftover.refusal()
    graph.constants |= lowering.constants
    for holder in lowering.written.keys() & graph.constants.keys():
        lowering.module = lowering.written[holder]
        lowering.refuse(
            f"a write to {names[holder]}, which is not a buffer", [], []
        ).has_effect = True
    graph.written = {
        place: lowering.written[holder]
        for place, holder in enumerate(graph.arguments)
        if holder in lowering.written
    }
    graph.steps = needed(lowering.steps, graph.outputs)
    if refusals := _refusals(graph.steps, name):
        raise UnimplementedError(f"from_torch cannot run these parts of {name}:{refusals}")
    patterns.rewrite(graph)
    graph.steps = needed(graph.steps, graph.outputs)
    used = {value for step in graph.steps for value in step.inputs()}
    graph.state = {value: name for value, name in graph.state.items() if value in used}
    return graph


def _all_steps(steps: Sequence[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        for body in step.args:
            if isinstance(body, Body):
                yield from _all_steps(body.steps)


def _refusals(steps: Sequence[Step], name: str) -> str:
    """Returns a line for each op that is refused, with its submodules."""
    refused: dict[str, dict[str, None]] = {}
    for step in _all_steps(steps):
        if step.rule is None:
            refused.setdefault(step.label, {})[step.module or name] = None
    return "".join(f"\n  {label}, in {some(list(modules))}" for label, modules in refused.items())


class _Lowering(Builder):
    def __init__(self, uses: Sequence[Use]) -> None:
        super().__init__()
        self._uses = uses
        self.parameters: set[Value] = set()
        self.constants: dict[Value, Any] = {}
        self._differentiable, self._depth = True, 0

    def inline(self, module: Any, inputs: Sequence[Any]) -> Any:
        """Adds the steps of a graph module, and returns its results, with slots for tensors."""
        given, found = iter(inputs), dict[Any, Any]()
        for node in module.graph.nodes:
            if node.op == "placeholder":
                found[node] = next(given)
            elif node.op == "get_attr":
                found[node] = self._attribute(operator.attrgetter(node.target)(module))
            elif node.op == "output":
                return map_arg(node.args[0], found.__getitem__)
            else:
                if stack := node.meta.get("nn_module_stack"):
                    path = next(reversed(stack.values()))[0]
                    self.module = path.removeprefix(WRAPPED).removeprefix(".")
                found[node] = self._call(node, found)
        raise AssertionError("a graph ends with its output")

    def _attribute(self, x: Any) -> Any:
        if not torch.is_tensor(x):
            return x
        holder = _described(x)
        self.constants[holder] = apply(COPY, ours(x))
        return Slot(None, holder)

    def refuse(self, label: str, args: Any, results: list[Value]) -> Step:
        """Adds a step that is reported if anything needs it."""
        step = self.add("refused", None, args, results)
        step.label = self.label or label
        return step

    def _call(self, node: Any, found: dict[Any, Any]) -> Any:
        target, example = node.target, node.meta.get("val")
        args = map_arg(node.args, found.__getitem__)
        if target is operator.getitem:
            return args[0][args[1]]
        name = getattr(target, "__name__", str(target))
        if isinstance(target, torch._ops.OpOverload) and target.name() != MARKER:
            return self._op(node, found)
        if name == "wrap_with_set_grad_enabled":
            outer, self._differentiable = self._differentiable, args[0]
            results = self.inline(args[1], args[2:])
            self._differentiable = outer
            return results
        if name == "wrap_with_autocast":  # the results' dtypes show what it does
            return self.inline(args[4], args[5:])
        if name == "_set_grad_enabled":
            self._differentiable = args[0]
            return None
        args = self._operands(args)
        rule: table.Rule | None
        if name == "cond":
            rule, args[1:3] = control.branch, [self._body(each, args[3]) for each in args[1:3]]
        elif name == "while_loop":
            rule, args[:2] = (
                control.loop,
                [self._body(each, args[2] + args[3]) for each in args[:2]],
            )
        elif isinstance(target, torch._ops.OpOverload):
            rule, args[3] = control.own_gradient, self._backward(node, args[2] + args[0])
        else:
            rule = table.NUMBERS.get(name)
        step = self.add(name, rule, args, _results(example))
        step.label, step.has_effect = self.label or name, rule is None and not step.results
        return _arranged(example, [Slot(value) for value in step.results])

    def _body(self, module: Any, operands: Sequence[Any]) -> Body:
        """Returns the steps of a graph module by themselves."""
        inner = _Lowering(self._uses)
        inner.module = self.module
        arguments = [like(x) if isinstance(x, Value) else _described(x) for x in operands]
        results = inner.inline(module, [Slot(value) for value in arguments])
        outputs = inner._operands(results if isinstance(results, list | tuple) else [results])
        return Body(needed(inner.steps, outputs), arguments, inner.constants, outputs)

    def _backward(self, marker: Any, operands: Sequence[Value]) -> Body | str:
        """Returns a function's backward pass, or what to tell whoever needs it."""
        results, _, saved, number = marker.args
        use = self._uses[number]
        failure = f"from_torch cannot run the backward pass of {use.name}:"
        try:
            body = self._body(traced(lambda *xs: use.backward(*xs), [*saved, *results]), operands)
        except Exception as error:  # it is the user's code, and may never be needed
            return f"{failure} {error}"
        refusals = _refusals(body.steps, use.name)
        return failure + refusals if refusals else body

    def _operands(self, x: Any) -> Any:
        """Returns an argument with values for slots."""
        if isinstance(x, list | tuple):
            return [self._operands(item) for item in x]
        if not isinstance(x, Slot):
            return x
        value = self.read(x)
        if self._differentiable or value.detached or kind(value.dtype) not in "fc":
            return value
        return self.add("detach", table.RULES["detach"], [value], [like(value)]).results[0]

    def _op(self, node: Any, found: dict[Any, Any]) -> Any:
        op, example = node.target, node.meta.get("val")
        name, overload = op._schema.name.removeprefix("aten::"), op._overloadname
        if name in table.SKIPPED:
            return None
        named = _named(op._schema, *map_arg((node.args, node.kwargs), found.__getitem__))
        targets = [x for formal, x in named if formal.is_write and isinstance(x, Slot)]
        reshapes = torch.Tag.inplace_view in op.tags
        if targets and (pure := _pure_name(name)) != name and (reshapes or table.has(pure)):
            name = pure
        if name in _BATCH_NORMS:
            targets = []  # not every schema admits that running statistics change
        rule = table.find(name, overload, has_out=any(formal.is_out for formal, _ in named))
        args, kwargs = self._arguments(named)
        try:
            results = _results(example)
        except DTypeError as error:
            results = [Value(WEAK[float], ()) for _ in _leaves(example)]
            self.refuse(f"{op} ({error})", [*args, *kwargs.values()], results)
            return _arranged(example, [Slot(value) for value in results])
        if rule is None or not table.binds(rule, args, kwargs):
            if (inlined := self._decompose(node, found, targets)) is not NotImplemented:
                return inlined
            step = self.refuse(str(op), [*args, *kwargs.values()], results)
        elif reason := table.objection(rule, args, self._sizes(named)):
            step = self.refuse(f"{op} {reason}", [*args, *kwargs.values()], results)
        else:
            step = self.add(name, rule, args, results, kwargs)
        step.has_effect = not op._schema.returns or (step.rule is None and op._schema.is_mutable)
        for value in results:
            value.detached = not self._differentiable or name == "detach"
        if step.rule is not None and name in _BATCH_NORMS:
            self._update_statistics(step, {formal.name: x for formal, x in named})
        if targets and not reshapes:
            for slot, value in zip(targets, results, strict=False):
                self._overwrite(slot, value)
            return _arranged(example, targets)
        return _arranged(example, self._slots(step, node, named))

    def _arguments(self, named: list[tuple[Any, Any]]) -> tuple[list[Any], dict[str, Any]]:
        args, kwargs = [], {}
        for formal, x in named:
            if formal.name in _IGNORED or (formal.name == "generator" and x is None):
                continue
            if not formal.kwarg_only:
                args.append(self._operands(x))
            elif not formal.is_out:
                kwargs[formal.name] = self._operands(x)
        return args, kwargs

    def _sizes(self, named: list[tuple[Any, Any]]) -> list[Any]:
        return [self._operands(x) for formal, x in named if "int" in str(formal.type)]

    def _slots(self, step: Step, node: Any, named: list[tuple[Any, Any]]) -> list[Slot]:
        """Returns a step's results, which are views if they share the memory of its input."""
        first = node.args[0] if node.args else None
        source = first.meta.get("val") if isinstance(first, torch.fx.Node) else None
        slots = []
        for index, example in enumerate(_leaves(node.meta.get("val"))):
            value = step.results[index]
            if not (torch.is_tensor(source) and _shares_memory(source, example)):
                slots.append(Slot(value))
            elif step.op != "detach" and _identity(source) == _identity(example):
                slots.append(named[0][1])
            else:
                base = named[0][1]
                slots.append(Slot(value, base=base, view=(step, index), shown=self.read(base)))
        return slots

    def _overwrite(self, slot: Slot, value: Value) -> None:
        """Writes. Under `no_grad` the tensor keeps its history, as if nothing had happened."""
        holder = slot.root.holder
        if not self._differentiable and (holder is None or holder in self.parameters):
            old = self.read(slot)
            if kind(old.dtype) == "f" and not old.detached:
                value = self.add("graft", state.graft, [old, value], [like(old)]).results[0]
        self.write(slot, value)

    def _update_statistics(self, step: Step, named: dict[str, Any]) -> None:
        """Stores the running statistics, which the rule gives after the op's own results."""
        if named.get("training") and named.get("running_mean") is not None:
            for slot in named["running_mean"], named["running_var"]:
                value = like(self.read(slot))
                value.step = step
                step.results = [*step.results, value]
                self.write(slot, value)

    def _decompose(self, node: Any, found: dict[Any, Any], targets: list[Slot]) -> Any:
        """Adds the steps of PyTorch's definition of an op, or returns `NotImplemented`."""
        op = node.target
        packet = getattr(torch.ops.aten, _pure_name(op._schema.name.removeprefix("aten::")), None)
        pure = getattr(packet, op._overloadname, None) if len(targets) == 1 else None
        if pure is op or torch.Tag.inplace_view in op.tags:
            pure = None
        definition = decomposed(pure or op, node) if self._depth < _MAX_DEPTH else None
        if definition is None:
            return NotImplemented
        outer, self.label, self._depth = self.label, self.label or str(op), self._depth + 1
        results = self.inline(definition[0], [found[each] for each in definition[1]])
        self.label, self._depth = outer, self._depth - 1
        if pure is None:
            return results
        args = [self.read(targets[0]), self.read(results)]
        self._overwrite(
            targets[0], self.add("copy", table.RULES["copy"], args, [like(args[0])]).results[0]
        )
        return targets[0]


def _pure_name(name: str) -> str:
    """Returns the name of the op that gives what an op in place stores."""
    if name.startswith("__"):
        return name.replace("__i", "__", 1)
    return name.removesuffix("_")


def _named(schema: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> list[tuple[Any, Any]]:
    """Pairs each of an op's formal arguments with what it is given, or its default."""
    return [
        (formal, args[i] if i < len(args) else kwargs.get(formal.name, formal.default_value))
        for i, formal in enumerate(schema.arguments)
    ]


def _leaves(example: Any) -> list[Any]:
    items = example if isinstance(example, list | tuple) else [example]
    return [x for x in items if x is not None]


def _arranged(example: Any, slots: Sequence[Slot]) -> Any:
    """Is the inverse of `_leaves`."""
    rest = iter(slots)
    if isinstance(example, list | tuple):
        return [None if x is None else next(rest) for x in example]
    return None if example is None else next(rest)


def _results(example: Any) -> list[Value]:
    return [_described(x) for x in _leaves(example)]


def _described(x: Any) -> Value:
    if not torch.is_tensor(x):
        return Value(WEAK[_SYMBOLS.get(type(x), type(x))], ())
    shape = tuple([size if type(size) is int else None for size in x.shape])
    known = None not in shape and x.layout == torch.strided
    return Value(our_dtype(x.dtype), shape, (x.stride(), x.storage_offset()) if known else None)


def _shares_memory(a: Any, b: Any) -> bool:
    return torch.is_tensor(b) and bool(torch._C._is_alias_of(a, b))


def _identity(x: Any) -> object:
    """Returns what is equal for tensors that are the same elements of the same memory."""
    layout = x.shape, x.stride(), x.storage_offset()
    return x.untyped_storage()._cdata, x.dtype, x.is_conj(), x.is_neg(), str(layout)
