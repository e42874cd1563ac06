"""Running `torch.export` on a module, whatever it takes and returns."""

from __future__ import annotations

import contextlib
import random
import threading
import traceback
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from .._core.scope import without_interpreter
from .._core.sites import is_users_file
from .._core.tensor import Tensor
from ..errors import UnimplementedError
from .functions import noting_uses
from .lowering import WRAPPED, lower
from .nesting import Contents, Nest, Template
from .program import Graph
from .settings import Assignment, assignments_since, plain_attributes
from .tensors import their_dtype

#: Exporting changes the module while it runs, and global settings of PyTorch's too.
_lock = threading.RLock()


class Export(NamedTuple):
    """In the templates, the tensors are the arguments and then the graph's outputs."""

    graph: Graph
    edits: list[tuple[int, Contents]]
    results: Template
    assignments: list[Assignment]
    #: Whether it holds a draw from NumPy's or Python's generator, and so serves one call only.
    draws: bool


class _DataAsDetach(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Export loses track of `x.data`."""

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(function, "__self__", None) is not torch.Tensor.data:
            return function(*args, **kwargs or {})
        if len(args) == 1:
            return args[0].detach()
        if (args[0].shape, args[0].dtype) != (args[1].shape, args[1].dtype):
            raise UnimplementedError("from_torch cannot give `.data` another shape or dtype")
        args[0].detach().copy_(args[1])
        return None


class _Flat(torch.nn.Module):  # type: ignore[misc]
    """Takes and gives tensors in a row, and notes how the module nests them."""

    def __init__(self, module: Any, template: Template, note: Any) -> None:
        super().__init__()
        self.add_module(WRAPPED, module)
        # Export undoes changes to attributes, and looks into those that are containers.
        self.given: Any = lambda nest: nest.build(template)
        self.note = note

    def forward(self, *tensors: Any) -> tuple[Any, ...]:
        nest = Nest(tensors)
        args, kwargs = self.given(nest)
        before, buffers = nest.snapshot(), dict(self.named_buffers(remove_duplicate=False))
        module = getattr(self, WRAPPED)
        attributes, generators = plain_attributes(module), _generator_states()
        with _DataAsDetach():
            results = module(*args, **kwargs)
        edits = nest.edits(before)
        nest.forget(tensors)  # a result is one of our tensors, even if it was an argument
        draws = _generator_states() != generators
        self.note(edits, nest.describe(results), assignments_since(attributes, module), draws)
        return self._store_assigned(buffers, nest.tensors[len(tensors) :])

    def _store_assigned(self, buffers: dict[str, Any], outputs: list[Any]) -> tuple[Any, ...]:
        """Makes a write of each assignment to a buffer, which export would forget."""
        now = dict(self.named_buffers(remove_duplicate=False))
        assigned: Any = {
            name: now.get(name) for name in buffers if now.get(name) is not buffers[name]
        }
        for name, new in assigned.items():
            if new is None or (new.shape, new.dtype) != (buffers[name].shape, buffers[name].dtype):
                raise UnimplementedError(
                    f"from_torch cannot give the buffer {name.removeprefix(f'{WRAPPED}.')} another "
                    "shape or dtype; give it a fixed size, and write to a part of it"
                )
        if assigned:  # the old values may be among these
            outputs = [x.clone() if torch.is_tensor(x) else x for x in outputs]
            for name, new in [(name, new.detach().clone()) for name, new in assigned.items()]:
                buffers[name].copy_(new)
        return tuple(outputs)


def export(
    module: Any, template: Template, arguments: Sequence[Tensor], first_names: dict[str, str]
) -> Export:
    """Exports a call, or raises if it cannot run here. No element of any tensor is read."""
    notes: list[Any] = []
    flat = _Flat(module, template, lambda *found: notes.extend(found))
    with _lock, without_interpreter(), torch.inference_mode(False), torch.enable_grad():
        examples = [torch.empty(x.shape, dtype=their_dtype(x.dtype)) for x in arguments]
        try:
            with _as_on_cpu(module), _without_stack_traces(), noting_uses() as uses:
                program = torch.export.export(flat, tuple(examples), strict=False)
        except GuardOnDataDependentSymNode as error:
            frames = traceback.extract_tb(error.__traceback__)
            last = next((f for f in reversed(frames) if is_users_file(f.filename)), frames[-1])
            raise UnimplementedError(
                f"from_torch cannot run {type(module).__name__}: the Python at {last.filename}:"
                f"{last.lineno} depends on a tensor's elements, which torch.export cannot follow; "
                "use torch.where or torch.cond there"
            ) from error
        return Export(lower(program, type(module).__name__, uses, first_names), *notes[-4:])


def _generator_states() -> object:
    numpys: Any = np.random.get_state(legacy=False)["state"]  # noqa: NPY002
    return random.getstate(), [np.asarray(x).tobytes() for x in numpys.values()]


@contextlib.contextmanager
def _without_stack_traces() -> Iterator[None]:
    """Recording one for each op would take a third of the time."""
    config = vars(torch.fx.config)
    was, config["do_not_emit_stack_traces"] = config.get("do_not_emit_stack_traces"), True
    try:
        yield
    finally:
        config["do_not_emit_stack_traces"] = was


@contextlib.contextmanager
def _as_on_cpu(module: Any) -> Iterator[None]:
    """Lends a module untouched memory in place of weights on the meta device or on a GPU."""
    lent = [
        (holder, name, x)
        for each in module.modules()
        for holder in (each._parameters, each._buffers)
        for name, x in holder.items()
        if x is not None and x.device.type != "cpu"
    ]
    try:
        for holder, name, x in lent:
            blank = torch.empty_like(x, device="cpu")
            is_parameter = isinstance(x, torch.nn.Parameter)
            holder[name] = torch.nn.Parameter(blank, x.requires_grad) if is_parameter else blank
        yield
    finally:
        for holder, name, x in lent:
            holder[name] = x
