"""The values of a function under `vmap`."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from typing import Any, NoReturn, Self

from .._core.device import Device
from .._core.dispatch import apply_many
from .._core.dtypes import DType
from .._core.op import Op
from .._core.scope import current_scope
from .._core.tensor import Tensor
from ..errors import DTypeError, FailedPreconditionError


class Batch:
    """The examples of one call of a mapped function. Values know it by its identity."""

    __slots__ = ("ended", "size")

    def __init__(self, size: int) -> None:
        self.size, self.ended = size, False


class Batched(Tensor):
    """Looks like one example's value.

    If it is `_stacked`, `_inner` has each example's along its first axis. Otherwise all share
    `_inner`, until a write makes them differ. Unless this is `_frozen`, no one else holds that.
    """

    __slots__ = ("_batch", "_frozen", "_inner", "_stacked")

    def __init__(self, batch: Batch, inner: Tensor, stacked: bool) -> None:
        self._batch, self._inner, self._stacked, self._frozen = batch, inner, stacked, False

    @property
    def dtype(self) -> DType:
        """The element type."""
        return self._inner.dtype

    @property
    def device(self) -> Device:
        """Where the examples are."""
        return self._inner.device

    @property
    def sharding(self) -> tuple[str | None, ...]:
        """For each axis of an example, the name of the mesh's axis that splits it, or `None`."""
        return self._inner.sharding[self._stacked :]

    @property
    def _static_shape(self) -> tuple[int | None, ...]:
        return self._inner._static_shape[self._stacked :]

    @property
    def shape(self) -> tuple[Any, ...]:
        """The sizes of one example."""
        return self._inner.shape[self._stacked :]

    def _is_on(self, device: Device) -> bool:
        return self._inner._is_on(device)

    def _escape(self) -> NoReturn:
        raise FailedPreconditionError(
            "a value that vmap has batched is used outside the mapped function; return it from "
            "there, instead of keeping it"
        )

    def _concrete(self) -> Tensor:
        if not self._stacked:
            return self._inner._concrete()
        if self._batch.ended:
            self._escape()
        raise DTypeError(
            "under vmap this value differs among the examples, so Python cannot read it; use tw "
            "functions, tw.where, tw.cond and tw.while_loop, or give it None in in_axes"
        )

    def _apply(self, op: Op, inputs: Sequence[Tensor], device: Device | None) -> tuple[Tensor, ...]:
        if self._stacked:
            self._escape()
        return apply_many(op, *[self._inner if x is self else x for x in inputs], device=device)

    def _rebind(self, value: Tensor) -> None:
        if (trace := current_scope().trace) is not None:
            raise trace.refusal_to_write()
        self._escape()

    def clear_error(self) -> None:
        """Forgets a failed write, so that the elements from before it can be used again."""
        self._inner.clear_error()

    def is_ready(self) -> bool:
        """Returns whether `wait` would return or raise at once."""
        return self._inner.is_ready()

    def wait(self, timeout: float | None = None) -> Self:
        """Returns this once every example is computed, or raises the error of one."""
        self._inner.wait(timeout)
        return self

    def __await__(self) -> Generator[Any, None, Self]:
        yield from self._inner.__await__()
        return self


def of_all_examples(x: Tensor) -> Tensor:
    """Returns a value with one more axis for each `vmap` whose examples differ in it."""
    while isinstance(x, Batched):
        x = x._inner
    return x
