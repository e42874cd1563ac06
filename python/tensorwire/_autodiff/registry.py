"""Which ops have a gradient rule, and what a rule is given.

A rule is written with ordinary ops, so it can be traced, placed and differentiated again. The
gradient of a complex value `z` is `dL/d(real z) + 1j * dL/d(imag z)`, as in TensorFlow and PyTorch.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

from .._core.op import Op
from .._core.tensor import Tensor
from ..errors import UnimplementedError

#: One gradient for each input or output. None stands for zeros, as do any left off the end.
Gradients: TypeAlias = Sequence[Tensor | None]


class Use(NamedTuple):
    """One use of an op, and which of its inputs need a gradient."""

    op: Op
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]
    wanted: Sequence[bool]

    def attr(self, name: str, default: Any = False) -> Any:
        """Returns one of the op's attributes."""
        return self.op.attrs.get(name, default)


class Rule(NamedTuple):
    """How gradients pass back through an op."""

    #: Takes a `Use` and a gradient for each output, of which at least one is not None.
    pull: Callable[..., Gradients]
    #: Whether it needs only the shapes of floats, so that a tape need not keep their values.
    linear: bool = False
    #: For an op that reads a part of its first input: takes a `Use`, that input's gradient so far
    #: and the output's, and gives the op and further inputs that add the one into the other.
    #: It gives None where `pull` is better.
    add: Callable[[Use, Tensor, Tensor], tuple[Any, ...] | None] | None = None
    #: For a linear op that writes to a part of its first input: `pull` may write to the gradient.
    consumes: bool = False


RULES: dict[str, Rule] = {}
#: Ops whose results do not vary with their inputs, wherever they have a derivative.
CONSTANT: set[str] = set()
#: Ops without a rule, and why. Differentiating one is an error.
REFUSED: dict[str, str] = {}

_Pull = TypeVar("_Pull", bound=Callable[..., Gradients])


def rule(
    *names: str, linear: bool = False, add: Any = None, consumes: bool = False
) -> Callable[[_Pull], _Pull]:
    """Registers the decorated function as the rule of these ops."""

    def register(pull: _Pull) -> _Pull:
        RULES.update(dict.fromkeys(names, Rule(pull, linear, add, consumes)))
        return pull

    return register


def refusal(name: str, reason: str) -> Rule:
    """Returns a rule that raises, if a gradient ever reaches it."""

    def refuse(*_: object) -> Gradients:
        raise UnimplementedError(
            f"{name} has no gradient, because {reason}; "
            "pass its inputs through stop_gradient to treat it as a constant"
        )

    return Rule(refuse, linear=True)
