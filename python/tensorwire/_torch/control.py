"""The rules of steps that hold steps of their own: branches, loops and custom gradients."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .. import _namespace as tw
from .._core.tensor import Tensor
from .._function.control import cond, while_loop
from .._function.custom import custom_vjp
from ..errors import UnimplementedError
from .ops.promotion import to
from .program import run
from .steps import Body, Step


def _call(body: Body, arguments: Sequence[Tensor]) -> list[Tensor]:
    tensors = dict(zip(body.arguments, arguments, strict=True)) | body.constants
    for step in body.steps:
        run(step, tensors)
    return [tensors[value] for value in body.outputs]


def _truth(x: Any) -> Tensor:
    return tw.reshape(to(x, tw.bool), ())


def branch(r: Step, p: Any, if_true: Body, if_false: Body, operands: list[Tensor]) -> Any:
    """Is `torch.cond`."""
    return cond(_truth(p), lambda: _call(if_true, operands), lambda: _call(if_false, operands))


def loop(r: Step, test: Body, body: Body, state: list[Tensor], others: list[Tensor]) -> Any:
    """Is `torch.while_loop`."""
    return while_loop(
        lambda now: _truth(_call(test, [*now, *others])[0]),
        lambda now: _call(body, [*now, *others]),
        state,
    )


def own_gradient(
    r: Step,
    results: list[Tensor],
    inputs: list[Tensor],
    saved: list[Tensor],
    backward: Body | str,
) -> Any:
    """Gives the results a backward pass, or else the reason why they have none."""

    def pull(saved: list[Tensor], gradients: list[Tensor]) -> tuple[Any, ...]:
        if isinstance(backward, str):
            raise UnimplementedError(backward)
        return None, _call(backward, [*saved, *gradients]), None

    function = custom_vjp(lambda results, inputs, saved: results)
    function.defvjp(lambda results, inputs, saved: (results, saved), pull)
    return function(results, inputs, saved)
