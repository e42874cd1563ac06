"""Issues the ops from which the core computes another."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .. import _bridge
from .convert import ints
from .dispatch import apply_many, op
from .dtypes import BY_CODE, CODES, DType
from .op import Op
from .tensor import Tensor, wrap

_READERS: dict[str, Any] = {"bool": bool, "int": int, "dtype": BY_CODE.__getitem__}


def decomposed(
    of: Op, like: Sequence[tuple[DType, int]]
) -> Callable[[Sequence[Tensor]], list[Tensor]]:
    """Returns the op as a function of inputs of these dtypes and ranks.

    It raises `UnimplementedError` if there is no such decomposition.
    """
    dtypes, ranks = [CODES[dtype] for dtype, _ in like], [rank for _, rank in like]
    shown = _bridge.decompose(of.id, dtypes, ranks)
    constants = [wrap(number) for number in shown.constants]

    def issue_steps(inputs: Sequence[Tensor]) -> list[Tensor]:
        values, unused = list(inputs), iter(constants)
        for step in shown.steps:
            attrs = {attr.name: _READERS[attr.kind](attr.ints[0]) for attr in step.attrs}
            given: list[Any] = [values[i] for i in step.inputs]
            if step.name == "Const":
                values.append(next(unused))
            elif step.name == "Shape" and None not in given[0]._static_shape:
                values.append(ints(given[0]._static_shape, attrs["out_type"]))
            else:
                values += apply_many(op(step.name, **attrs), *given)
        return [values[i] for i in shown.results]

    return issue_steps
