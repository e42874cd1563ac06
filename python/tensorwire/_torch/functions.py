"""Keeping the backward pass of a `torch.autograd.Function`, which `torch.export` would drop.

While a module is exported, each use of one leaves a marker among the ops. Its backward pass is
traced afterwards, by itself.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import torch

MARKER = "tensorwire::own_gradient"
torch.library.define(
    MARKER, "(Tensor[] results, Tensor[] inputs, Tensor[] saved, int use) -> Tensor[]"
)
torch.library.impl(MARKER, "CompositeExplicitAutograd")(
    lambda results, *_: [x.clone() for x in results]
)


def _is_float(x: Any) -> bool:
    return bool(torch.is_tensor(x) and (x.is_floating_point() or x.is_complex()))


class _Context:
    """Stands for the `ctx` of a function's methods."""

    saved_tensors: Sequence[Any] = ()
    non_differentiable: Sequence[Any] = ()

    def __init__(self, args: Sequence[Any]) -> None:
        self.needs_input_grad = tuple(map(_is_float, args))

    def save_for_backward(self, *tensors: Any) -> None:
        self.saved_tensors = tensors

    def mark_dirty(self, *tensors: Any) -> None:
        pass

    def mark_non_differentiable(self, *tensors: Any) -> None:
        self.non_differentiable = tensors

    def save_for_forward(self, *tensors: Any) -> None:
        pass

    def set_materialize_grads(self, value: bool) -> None:
        pass


class Use:
    """One call of a function, which this makes."""

    def __init__(self, function: Any, forward: Any, args: Sequence[Any], number: int) -> None:
        self.name, self._function, self._context = function.__name__, function, _Context(args)
        context, self._args = self._context, args
        detached = tuple([x.detach() if _is_float(x) else x for x in args])
        if _has_setup(function):
            function.setup_context(context, detached, result := forward(*detached))
        else:
            result = forward(context, *detached)
        self._results = list(result) if isinstance(result, tuple) else [result]
        constant = {id(x) for x in context.non_differentiable}
        self._places = [
            i for i, x in enumerate(self._results) if _is_float(x) and id(x) not in constant
        ]
        held = [*context.saved_tensors, *vars(context).values()]
        self._saved = list({id(x): x for x in held if torch.is_tensor(x)}.values())
        results = list(self._results)
        inputs = [x for x in args if _is_float(x)]
        if inputs and self._places:
            floats = [results[i] for i in self._places]
            marked = torch.ops.tensorwire.own_gradient(floats, inputs, self._saved, number)
            for i, x in zip(self._places, marked, strict=True):
                results[i] = x
        self.result = tuple(results) if isinstance(result, tuple) else results[0]

    def backward(self, *tensors: Any) -> list[Any]:
        """Takes the saved tensors and the results' gradients, and gives those of the inputs."""
        given = dict(zip(map(id, self._saved), tensors, strict=False))
        context = _Context(())
        vars(context).update({name: given.get(id(x), x) for name, x in vars(self._context).items()})
        context.saved_tensors = tuple([given.get(id(x)) for x in self._context.saved_tensors])
        seeds = dict(zip(self._places, tensors[len(self._saved) :], strict=True))
        gradients = self._function.backward(
            context, *[seeds[i] if i in seeds else _zeros(x) for i, x in enumerate(self._results)]
        )
        gradients = gradients if isinstance(gradients, tuple) else (gradients,)
        return [
            _zeros(x) if gradients[i] is None else gradients[i].sum_to_size(x.shape).to(x.dtype)
            for i, x in enumerate(self._args)
            if _is_float(x)
        ]


def _zeros(x: Any) -> Any:
    return torch.zeros(x.shape, dtype=x.dtype) if torch.is_tensor(x) else None


def _has_setup(function: Any) -> bool:
    return function.setup_context is not torch.autograd.Function.setup_context


@contextlib.contextmanager
def _with_gradients() -> Iterator[None]:
    """Undoes, unseen by export, how `apply` turns gradients off, which it does not see either.

    Otherwise the end of a `no_grad` in a function would seem to turn them off for good.
    """
    was = torch.is_grad_enabled()
    with torch._C.DisableTorchFunction():
        torch._C._set_grad_enabled(True)
    try:
        yield
    finally:
        with torch._C.DisableTorchFunction():
            torch._C._set_grad_enabled(was)


@contextlib.contextmanager
def noting_uses() -> Iterator[list[Use]]:
    """Gives the uses in this thread, by the numbers that their markers have.

    `apply` may have been looked up long ago, but it looks `forward` up at each call.
    """
    uses: list[Any] = []
    threads = {threading.get_ident()}
    metaclass: Any = type(torch.autograd.Function)

    def look_up(function: Any, name: str) -> Any:
        found = type.__getattribute__(function, name)
        # PyTorch's own are mathematically plain, or are its means of tracing.
        if name != "forward" or function.__module__.startswith("torch."):
            return found

        @functools.wraps(found)
        def forward(*args: Any, **kwargs: Any) -> Any:
            if threading.get_ident() not in threads:
                return found(*args, **kwargs)
            if kwargs:
                args = inspect.signature(found).bind(*args, **kwargs).args
            number = len(uses)
            uses.append(None)  # its forward pass may use others
            with _with_gradients():
                uses[number] = Use(function, found, args[not _has_setup(function) :], number)
            return uses[number].result

        return forward

    metaclass.__getattribute__ = look_up
    try:
        yield uses
    finally:
        del metaclass.__getattribute__
        threads.clear()
