"""The optimizers' options and state, and the checks of what they are given."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from .._core import scope, tree
from .._core.convert import TensorLike, as_tensor
from .._core.dispatch import op
from .._core.dtypes import kind
from .._core.op import Op
from .._core.tensor import Tensor
from .._function.function import Function
from .._values.replicas import has_failed
from .._values.variable import Variable
from ..errors import DTypeError, FailedPreconditionError, InvalidArgumentError
from ._step import Step, members, scalar_beside, zeros_beside


class _State(dict[str, Any]):
    """Refuses to replace a variable, which the optimizer would never notice."""

    def __setitem__(self, name: str, value: Any) -> None:
        if isinstance(old := self.get(name), Variable) and value is not old:
            raise DTypeError(f"state[{name!r}] is a variable: call its assign method")
        super().__setitem__(name, value)


class Optimizer:
    """What the optimizers share. Of their options only `lr` can change."""

    __slots__ = ("__weakref__", "_call", "_moments", "_names", "_rows", "_step", "_structure")

    def __init__(
        self,
        variables: Any,
        lr: float | Variable,
        rule: Op,
        options: Sequence[float],
        moments: Sequence[str],
    ) -> None:
        leaves, self._structure = tree.flatten(_nested(variables))
        self._names = [_name(path) for path in tree.paths(self._structure)]
        _check_variables(leaves, self._names)
        self._moments = tuple(moments)
        with scope.device(None):
            #: For each leaf that is not `None`: the variable, the count of its steps, its moments.
            self._rows = [
                None
                if v is None
                else (v, scalar_beside(v, np.int64(0)), *[zeros_beside(v) for _ in moments])
                for v in leaves
            ]
            rows = [row for row in self._rows if row is not None]
            self._step = Step(rule, _rate(lr, rows[0][0]), options, rows)
        self._call = Function(self._step.step, None, False, f"{type(self).__name__}.step")

    def step(self, gradients: Any) -> None:
        """Updates the variables from gradients that nest as they do, and returns at once.

        A variable whose gradient is `None` is left alone. If a gradient has failed nothing
        changes, and the variables raise its error until `clear_error` is called.
        """
        leaves = tree.flatten_like(
            self._structure,
            _nested(gradients),
            "the variables and the gradients are nested differently",
        )
        given = [
            None if gradient is None else _checked(gradient, row[0], name)
            for gradient, row, name in zip(leaves, self._rows, self._names, strict=True)
            if row is not None
        ]
        current = scope.current_scope()
        is_traced = current.trace is not None and current.interpreter is current.trace
        with scope.device(None):
            (self._step.step if is_traced else self._call)(*given)

    @property
    def lr(self) -> Variable:
        """The learning rate, as a variable. Traced functions follow it without a new trace."""
        return self._step.rate

    @lr.setter
    def lr(self, value: TensorLike) -> None:
        if value is self._step.rate:  # after `optimizer.lr *= 0.1`
            return
        if isinstance(value, Variable):
            raise DTypeError("lr can follow a variable only from the start; assign its .read()")
        with scope.device(None):
            self._step.rate.assign(value if isinstance(value, Tensor) else _number("lr", value))

    @property
    def state(self) -> dict[str, Any]:
        """The optimizer's own variables: `lr`, then `step` and each moment, nested as it was given.

        Save it with `tw.save`, and restore it with `tw.load(path, into=...)`.
        """
        found = {
            name: tree.unflatten(self._structure, [row and row[i] for row in self._rows])
            for i, name in enumerate(("step", *self._moments), 1)
        }
        return _State(lr=self._step.rate, **found)

    def clear_error(self) -> None:
        """Makes the variables and the state usable again after a failed step. It waits.

        It raises if that step may have changed only some of them, as when a worker ran out of
        memory half way. Restore a checkpoint then.
        """
        step = self._step
        with scope.device(None):
            variables = [variable for row in step.rows for variable in row]
            failed = [v for v in variables if any(map(has_failed, members(v)))]
            step.unfinished.clear_error()
            if failed and step.unfinished.item():
                raise FailedPreconditionError(
                    "the failed step may have updated only some of the variables; "
                    "restore them and the optimizer's state from a checkpoint"
                )
            for variable in failed:
                variable.clear_error()
            if any(map(has_failed, members(step.rate))):
                step.rate.clear_error()


class SGD(Optimizer):
    """Stochastic gradient descent, as `torch.optim.SGD`, for variables in any nesting."""

    __slots__ = ()

    def __init__(
        self,
        variables: Any,
        lr: float | Variable = 0.001,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        options = [
            _number("weight_decay", weight_decay),
            _number("momentum", momentum),
            _number("dampening", dampening, low=-math.inf),
        ]
        if nesterov and (momentum == 0 or dampening != 0):
            raise InvalidArgumentError("nesterov needs a momentum, and no dampening")
        name, moments = ("TwMomentumSGD", ["momentum_buffer"]) if momentum else ("TwSGD", [])
        rule = op(name, maximize=bool(maximize), nesterov=bool(nesterov))
        super().__init__(variables, lr, rule, options, moments)


class AdamW(Optimizer):
    """Adam with decoupled weight decay, as `torch.optim.AdamW`, for variables in any nesting."""

    __slots__ = ()

    def __init__(
        self,
        variables: Any,
        lr: float | Variable = 0.001,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        if not isinstance(betas, Sequence) or len(betas) != 2:
            raise DTypeError(f"betas is a pair of numbers, not {betas!r}")
        options = [
            _number("weight_decay", weight_decay),
            *[_number(f"betas[{i}]", beta, below=1) for i, beta in enumerate(betas)],
            _number("eps", eps),
        ]
        moments = ["exp_avg", "exp_avg_sq", *["max_exp_avg_sq"] * bool(amsgrad)]
        rule = op("TwAMSGradW" if amsgrad else "TwAdamW", maximize=bool(maximize))
        super().__init__(variables, lr, rule, options, moments)


def _nested(given: Any) -> Any:
    """Takes any mapping as a dict, and any other iterable, such as `d.values()`, as a list."""
    if tree.is_node(given) or isinstance(given, Tensor | str) or tree.is_array(given):
        return given
    if isinstance(given, Mapping):
        return dict(given)
    return list(given) if isinstance(given, Iterable) else given


def _name(path: Sequence[object]) -> str:
    return repr(".".join(map(str, path))) if path else "the variable"


def _number(name: str, value: object, *, low: float = 0, below: float = math.inf) -> float:
    if not isinstance(value, numbers.Real):
        raise DTypeError(f"{name} is a number, not {type(value).__name__}")
    if not (low <= (number := float(value)) < below and math.isfinite(number)):
        raise InvalidArgumentError(f"{name} must be in [{low}, {below}), not {value}")
    return number


def _rate(lr: object, first: Variable) -> Variable:
    if isinstance(lr, Variable):
        if lr.shape != () or kind(lr.dtype) != "f":
            raise DTypeError(f"lr must hold one float, not {lr.dtype} of shape {lr.shape}")
        return lr
    if isinstance(lr, Tensor):
        raise DTypeError(
            "lr is a number or a tw.Variable, since changes to a tensor would be missed"
        )
    return scalar_beside(first, np.float64(_number("lr", lr)))


def _check_variables(leaves: Sequence[Any], names: Sequence[str]) -> None:
    seen: dict[str, str] = {}
    for leaf, name in zip(leaves, names, strict=True):
        if leaf is None:
            continue
        if not isinstance(leaf, Variable):
            raise DTypeError(
                f"an optimizer updates tw.Variables, but {name} is a {type(leaf).__name__}"
            )
        if kind(leaf.dtype) != "f":
            raise DTypeError(f"an optimizer updates real floats, but {name} holds {leaf.dtype}")
        for member in members(leaf):
            if member._identity in seen:
                raise InvalidArgumentError(
                    f"{seen[member._identity]} and {name} are one variable; list it once"
                )
            seen[member._identity] = name
    if not seen:
        raise InvalidArgumentError("an optimizer needs at least one variable")


def _checked(gradient: Any, variable: Variable, name: str) -> Tensor:
    x = as_tensor(gradient)
    if kind(x.dtype) != "f":
        raise DTypeError(f"the gradient of {name} must hold real floats, not {x.dtype}")
    if x._packed and variable._packed:
        x = x._value()
        if x.devices != variable.devices:  # type: ignore[attr-defined]
            raise InvalidArgumentError(f"the gradient of {name} is packed on other devices")
    shapes = [each._static_shape for each in members(x)]
    for i, member in enumerate(members(variable)):
        shape = shapes[i % len(shapes)]
        if shape != member.shape and (None not in shape or len(shape) != member.ndim):
            raise InvalidArgumentError(f"{name} has shape {member.shape}, but its gradient {shape}")
    return x
