"""One step of an optimizer, as ops in a trace."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _array as xp
from .._array.sharding import shard
from .._core.convert import as_tensor, cast
from .._core.device import Device
from .._core.dispatch import HERE, apply, apply_many, op
from .._core.mesh import Mesh
from .._core.op import COPY, Op
from .._core.tensor import Tensor
from .._values.packed import Composite, PackedVariable, pack, replicate
from .._values.variable import Variable, read_variables

_AFTER = op("TwAfter")


def members(x: Any) -> Sequence[Any]:
    """Returns the members of a packed value, or else the value alone."""
    return x._members if isinstance(x, Composite) else [x]


def scalar_beside(variable: Variable, value: Any) -> Variable:
    """Returns a new variable of one number, on every device that has a part of `variable`."""
    if isinstance(variable, PackedVariable):
        return Variable(replicate(value, variable.devices))
    return Variable(value, device=variable.device)


def zeros_beside(variable: Variable) -> Variable:
    """Returns a new variable of zeros that is laid out like `variable`."""
    if isinstance(variable, PackedVariable) and not variable.replicated:
        return Variable(pack([xp.zeros_like(member) for member in variable._members]))
    return Variable(xp.zeros_like(variable))


class Step:
    """Updates all the variables, or if a gradient has failed, none.

    A worker may still fail or be stopped between two updates. `unfinished` is true from before the
    first until after the last, so it tells those failures from the harmless ones.
    """

    def __init__(
        self, rule: Op, rate: Variable, numbers: Sequence[float], rows: Sequence[Sequence[Variable]]
    ) -> None:
        """Each row has a variable, the count of its steps and its moments, as `rule` takes them."""
        self.rule, self.rate, self.numbers, self.rows = rule, rate, numbers, rows
        self.unfinished = Variable(False, device=members(rows[0][0])[0].device)

    def step(self, *gradients: Tensor | None) -> None:
        """Adds the step to the trace. A variable whose gradient is `None` is left out."""
        work = [
            (row, _shares(gradient, row[0]), _is_uniform(gradient))
            for row, gradient in zip(self.rows, gradients, strict=True)
            if gradient is not None
        ]
        home = self.unfinished.device
        rate = cast(self.rate.read()._single(home), np.dtype(np.float64))
        self._mark(True, [rate, *[share for _, shares, _ in work for share in shares]])
        rate = apply(_AFTER, rate, self.unfinished.read(), device=home)
        numbers = [rate, *[as_tensor(np.float64(number)) for number in self.numbers]]
        for row, shares, uniform in work:
            self._update(row, shares, numbers, uniform)
        self._mark(False, [count.read() for row, _, _ in work for count in members(row[1])])

    def _update(
        self,
        row: Sequence[Any],
        shares: Sequence[Tensor],
        numbers: Sequence[Tensor],
        uniform: bool,
    ) -> None:
        uniform = uniform and all(map(_is_uniform, row))
        for i, share in enumerate(shares):
            handles = [members(variable)[i]._handle() for variable in row]
            apply_many(self.rule, *handles, share, *numbers, device=HERE)
        for variable in (row[0], *row[2:]):
            if isinstance(variable, PackedVariable):
                variable._write_each(variable._members, lambda _: None, uniform=uniform)
            else:
                variable._alone(lambda: None)

    def _mark(self, unfinished: bool, awaited: Sequence[Tensor]) -> None:
        """Sets the flag once some values exist. Only a byte from each device moves for that."""
        by_device: dict[Device, list[Tensor]] = {}
        for x in awaited:
            by_device.setdefault(x.device, []).append(x)
        tokens = [apply(_AFTER, _token(d), *values, device=d) for d, values in by_device.items()]
        tokens = [xp.any(token) if token.ndim else token for token in tokens]
        flag = apply(_AFTER, as_tensor(unfinished), *tokens, device=self.unfinished.device)
        self.unfinished.assign(flag)


def _token(device: Device) -> Tensor:
    """Returns an array of which each part of a device has an element."""
    if isinstance(device, Mesh):
        return shard(np.zeros(device.shape, bool), device.axis_names, mesh=device)
    return as_tensor(False)


def _is_uniform(x: Tensor) -> bool:
    return not isinstance(x, Composite) or x.replicated


def _shares(gradient: Tensor, variable: Variable) -> list[Tensor]:
    """Returns the gradient of each member of a variable, in its dtype and on its device."""
    (value,), targets = read_variables([gradient]), members(variable)
    if isinstance(value, Composite) and isinstance(variable, PackedVariable):
        given = list(value._members)
    else:
        given = [value._single(target.device) for target in targets]
    return [
        apply(COPY, cast(x, target.dtype), device=target.device)
        for x, target in zip(given, targets, strict=True)
    ]
