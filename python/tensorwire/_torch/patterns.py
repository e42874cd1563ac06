"""Putting one step that has a kernel in place of several that spell it out.

A step is changed where it stands, and those that nothing needs any more are dropped afterwards.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._core.device import CPU
from .._core.scope import device
from .ops import table
from .program import Graph, run
from .steps import Step, Value, needed

#: A constant mask is looked at only if it has at most this many elements.
_MASK_ELEMENTS = 1 << 26


def rewrite(graph: Graph) -> None:
    """Rewrites the steps that match."""
    masks = _Masks(graph)
    for step in graph.steps:
        if step.op == "mul":
            _rms_norm(step)
            _scaled_norm(step)
            _gelu(step)
        elif step.op == "scaled_dot_product_attention":
            _shared_heads(step)
            masks.simplify(step)


def _args(value: Any, op: str) -> tuple[Any, ...] | None:
    """Returns the arguments of the step that gives a value, if it is that op."""
    step = value.step if isinstance(value, Value) else None
    return step.args if step is not None and step.op == op else None


def _become(step: Step, op: str, *args: Any) -> None:
    step.op, step.rule, step.args, step.kwargs = op, table.RULES[op], args, {}


def _rms_norm(step: Step) -> None:
    """Finds `x * rsqrt(mean(x ** 2, -1, keepdim=True) + eps)`."""
    x, factor = step.args
    if not (root := _args(factor, "rsqrt")) or not (total := _args(root[0], "add")):
        return
    mean, eps = _args(total[0], "mean"), total[1]
    if not mean or type(eps) is not float or root[0].step.kwargs != {"alpha": 1}:
        return
    if not isinstance(x, Value) or not x.shape or x.shape[-1] is None:
        return
    if mean[1:] not in (([-1], True), ([len(x.shape) - 1], True)):
        return
    square = _args(mean[0], "pow")
    if not square or square[1] != 2 or _narrow(square[0]) is not _narrow(x):
        return
    if square[0].dtype == step.dtype and step.dtype.kind == "f":
        _become(step, "rms_norm", square[0], [x.shape[-1]], None, eps)


def _narrow(x: Any) -> Any:
    """Returns the 16-bit floats that a value was widened from, or else the value."""
    cast = _args(x, "to")
    widens = cast and cast[0].dtype.itemsize == 2 and cast[0].dtype.kind in "fV"
    return cast[0] if cast and widens and x.dtype == np.float32 else x


def _scaled_norm(step: Step) -> None:
    """Finds a weight times such a norm, which may have been taken in float32."""
    if step.op != "mul":
        return
    for weight, normed in step.args, step.args[::-1]:
        cast = _args(normed, "to")
        norm = _args(cast[0] if cast else normed, "rms_norm")
        if norm and norm[2] is None and isinstance(weight, Value):
            x = _narrow(norm[0]) if cast else norm[0]
            same = x.dtype == weight.dtype == normed.dtype == step.dtype
            if same and list(weight.shape) == list(norm[1]):
                _become(step, "rms_norm", x, norm[1], weight, norm[3])
                return


def _beside(value: Any, op: str, number: float) -> Any:
    """Returns the other operand of a step that is that op of the number."""
    args = _args(value, op)
    if not args or value.step.kwargs.get("alpha", 1) != 1 or isinstance(args[1], Value):
        return None
    return args[0] if args[1] == number else None


def _gelu(step: Step) -> None:
    """Finds GPT-2's `0.5 * x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x ** 3)))`."""
    if step.op != "mul" or (x := _beside(step.args[0], "mul", 0.5)) is None:
        return
    tanh = _args(_beside(step.args[1], "add", 1), "tanh")
    inner = _beside(tanh and tanh[0], "mul", math.sqrt(2 / math.pi))
    terms = _args(inner, "add")
    if not terms or terms[0] is not x or inner.step.kwargs != {"alpha": 1}:
        return
    if _beside(_beside(terms[1], "mul", 0.044715), "pow", 3) is x and x.dtype == step.dtype:
        _become(step, "gelu", x)
        step.kwargs = {"approximate": "tanh"}


def _unrepeated(x: Value) -> Value | None:
    """Finds `k[:, :, None].expand(b, h, n, s, d).reshape(b, h * n, s, d)`, and returns `k`."""
    merged = _args(x, "reshape")
    expanded = merged and _args(merged[0], "expand")
    widened = expanded and _args(expanded[0], "unsqueeze")
    if not (merged and expanded and widened) or len(x.shape) != 4 or None in x.shape:
        return None
    (b, heads, s, d), source = x.shape, widened[0]
    h = source.shape[1] if len(source.shape) == 4 else 0
    shapes = source.shape, expanded[0].shape, merged[0].shape
    fits = h and shapes == ((b, h, s, d), (b, h, 1, s, d), (b, h, heads // h, s, d))
    return source if fits else None


def _shared_heads(step: Step) -> None:
    q, k, v, *rest = step.args
    keys, values = _unrepeated(k), _unrepeated(v)
    if keys and values and keys.shape[1] == values.shape[1] and q.shape[-3:-2] == k.shape[1:2]:
        step.args = q, keys, values, *rest


class _Masks:
    """Finds the masks that need no input, and hide nothing or only the future.

    Libraries build those while they are exported, where they would otherwise pass none.
    """

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._kinds: dict[Value, str] = {}

    def simplify(self, step: Step) -> None:
        q, k, v, mask, rate, causal = step.args
        if mask is None or mask.shape[-2:] != (q.shape[-2], k.shape[-2]) or None in mask.shape:
            return
        if mask not in self._kinds:
            self._kinds[mask] = self._kind(mask)
        if self._kinds[mask] != "other":
            step.args = q, k, v, None, rate, causal or self._kinds[mask] == "causal"

    def _kind(self, mask: Value) -> str:
        if mask.dtype != np.bool_ or np.prod(mask.shape) > _MASK_ELEMENTS:
            return "other"
        steps, tensors = needed(self._graph.steps, [mask], effects=False), {**self._graph.constants}
        for step in steps:
            if step.op in table.RANDOM or any(not (x.step or x in tensors) for x in step.inputs()):
                return "other"
        with device(CPU):
            for step in steps:
                run(step, tensors)
            seen = tensors[mask].numpy()
        if seen.all():
            return "none"
        return "causal" if (seen == np.tri(*seen.shape[-2:], dtype=np.bool_)).all() else "other"
