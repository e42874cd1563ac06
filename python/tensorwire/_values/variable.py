"""Mutable state on a device."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator, Sequence
from typing import Any, Self

from .. import _bridge
from .._core.convert import TensorLike, as_tensor, ints
from .._core.device import CPU, Device, DeviceLike
from .._core.dispatch import HERE, apply, apply_here, apply_many
from .._core.dtypes import BY_CODE, WEAK, DType, kind
from .._core.mesh import Mesh
from .._core.op import ADD, BROADCAST_TO, Op, op
from .._core.parts import WHOLE, Part, check_fits, update_in_steps
from .._core.scope import as_device, current_scope
from .._core.tensor import Tensor, known_shape
from .._core.updates import UNFINISHED, before_writing
from ..errors import DTypeError, Error, FailedPreconditionError, InvalidArgumentError
from .equality import Equality
from .rehearsal import is_rehearsing, rehearse

_ASSIGN = op("AssignVariableOp")
_ASSIGN_ADD = op("AssignAddVariableOp")
_ASSIGN_SUB = op("AssignSubVariableOp")
_SUB = op("Sub")
_CLEAR_ERROR = op("TwMarkVariable")

#: TensorFlow's shared name for a variable that is shared with no one.
_ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"
_ROUND_TRIP = 0.02
_KIND_ORDER = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}


class Variable(Tensor):
    """State on a device, of fixed shape and dtype. An op on it takes a snapshot.

    Writes take effect in program order. A failed write leaves the stored value, and this client's
    later reads and updates raise its error until `assign` succeeds or `clear_error` is called.
    One made from a packed value is packed.
    """

    # _identity is the same for all handles to one state, those from `lookup` included.
    __slots__ = ("_dtype", "_equality", "_identity", "_read", "_resource")
    _shape: tuple[int, ...]
    _is_variable = True
    _is_scalar = _notes_writes = False

    def __new__(cls, value: TensorLike, *, device: DeviceLike | None = None) -> Self:
        if (trace := current_scope().trace) is not None:
            raise FailedPreconditionError(
                f"a Variable cannot be made while {trace.name} is traced, since that happens once "
                "and not at each call; make it outside, and capture it or pass it in"
            )
        everywhere = device is None and current_scope().device is None
        if everywhere and isinstance(value, Tensor) and value._packed:
            return value._root._new_variable()  # type: ignore[attr-defined, no-any-return]
        return object.__new__(cls)

    def __init__(self, value: TensorLike, *, device: DeviceLike | None = None) -> None:
        initial = as_tensor(value)
        where = current_scope().device if device is None else as_device(device)
        if where is None:
            where = initial.device if isinstance(value, Tensor) else CPU
        if initial._packed:
            initial = initial.to_device(where)
        shape = known_shape(initial)
        if isinstance(where, Mesh):
            initial = initial.to_device(where)
            resource = apply_here(op("TwVariableLike", shared_name=_ANONYMOUS), initial)
        else:
            make = op("VarHandleOp", dtype=initial.dtype, shape=shape, shared_name=_ANONYMOUS)
            resource = apply(make, device=where)
        self._adopt(resource, initial.dtype, shape)
        self.assign(initial)

    def _adopt(
        self, resource: Tensor, dtype: DType, shape: tuple[int, ...], identity: str | None = None
    ) -> None:
        self._identity: str = identity or os.urandom(12).hex()
        self._equality = Equality()
        self._resource, self._dtype, self._shape = resource, dtype, shape
        self._read = op("ReadVariableOp", dtype=dtype)

    @classmethod
    def _from_resource(cls, resource: Tensor, identity: str | None = None) -> Variable:
        """Returns the variable that a handle from the core stands for."""
        code, shape = _bridge.holds(resource._h)
        variable = object.__new__(cls)
        variable._adopt(resource, BY_CODE[code], shape, identity)
        return variable

    @property
    def dtype(self) -> DType:
        """The element type."""
        return self._dtype

    @property
    def device(self) -> Device:
        """Where the state is."""
        return self._resource.device

    def _handle(self) -> Tensor:
        """Returns what stands for the state among an op's inputs."""
        trace = current_scope().trace
        return self._resource if trace is None else trace.variables.handle(self)

    def read(self) -> Tensor:
        """Returns a snapshot, on the variable's device."""
        return apply(self._read, self._handle(), device=HERE)

    def assign(self, value: TensorLike) -> Self:
        """Stores a value of the variable's shape, or a scalar in every element."""
        return self._write(_ASSIGN, value)

    def assign_add(self, value: TensorLike) -> Self:
        """Adds to the stored value, atomically among all clients."""
        return self._write(_ASSIGN_ADD, value)

    def assign_sub(self, value: TensorLike) -> Self:
        """Subtracts from the stored value, atomically among all clients."""
        return self._write(_ASSIGN_SUB, value)

    def clear_error(self) -> None:
        """Forgets a failed write, so that the stored value can be used again."""
        self._alone(self._forget_error)

    def _forget_error(self) -> None:
        apply_many(_CLEAR_ERROR, self._handle(), device=HERE)

    def _alone(self, write: Callable[..., object], *args: Any) -> None:
        """Makes a write that the other members of a packed variable, if this is one, do not get."""
        if UNFINISHED:
            before_writing([self])
        equality = self._equality
        if equality.lock is None:
            equality.set(False)
            write(*args)
        else:
            with equality.lock:
                equality.set(False)
                write(*args)

    def _atomically(self, update: Callable[[], object], operands: Sequence[Any] = ()) -> None:
        if is_rehearsing():
            update()
        else:
            self._issue_rehearsed(update, operands)

    def _issue_rehearsed(self, update: Callable[[], object], operands: Sequence[Tensor]) -> None:
        self._alone(rehearse(self, update, operands))

    def _write(self, write: Op, value: TensorLike) -> Self:
        self._alone(self._store, write, self._conform(value, write))
        return self

    def _store(self, write: Op, value: Tensor) -> None:
        if value._shape == self._shape or write is _ASSIGN or self._matches(value):
            apply_many(write, self._handle(), value, device=HERE)
        else:
            self._update_at_once(WHOLE, value, ADD if write is _ASSIGN_ADD else _SUB)

    def _matches(self, x: Tensor) -> bool:
        """Whether a value has the variable's shape, as far as is known."""
        shape = x._static_shape
        return shape == self._shape or (None in shape and len(shape) == len(self._shape))

    def _read_part(self, part: Part) -> Tensor:
        if current_scope().interpreter is not None:
            return super()._read_part(part)
        read = op("TwReadVariablePart", dtype=self._dtype, read=part.read.name, **part.read.attrs)
        return apply_here(read, self._resource, *part.indices)

    def _update(self, part: Part, value: Tensor, combine: Op | None = None) -> None:
        if part is WHOLE and combine is None:
            return update_in_steps(self, part, value, combine)
        return self._alone(self._update_at_once, part, value, combine)

    def _update_at_once(self, part: Part, value: Tensor, combine: Op | None) -> None:
        steps = {"write": part.write.name, **part.write.attrs}
        if combine is not None and part is WHOLE and value.dtype == self._dtype:
            steps["write"] = combine.name
        elif combine is not None:
            steps.update(part.read.attrs, read=part.read.name, combine=combine.name)
        inputs = [x._single(self.device) for x in (*part.indices, value)]
        update = op("TwUpdateVariable", dtype=self._dtype, **steps)
        apply_many(update, self._handle(), *inputs, device=HERE)

    def _conform(self, value: TensorLike, write: Op) -> Tensor:
        """Returns the value as `_store` takes it, if that loses no kind of number."""
        given = WEAK.get(type(value))
        if given is None:
            value = as_tensor(value)
            if type(value) is not Tensor:
                value = value._single(self.device)
            given = value.dtype
        if _KIND_ORDER[kind(given)] > _KIND_ORDER[kind(self._dtype)]:
            raise DTypeError(f"a variable of dtype {self._dtype} cannot take {given} values")
        x = as_tensor(value, self._dtype)
        if x._shape == self._shape or self._matches(x):
            return x
        if write is _ASSIGN and x.ndim:
            raise InvalidArgumentError(
                f"the variable has shape {self._shape}, not {x._static_shape}"
            )
        if write is not _ASSIGN:
            check_fits(self, x._static_shape, self._dtype)
            return x  # which the update broadcasts, with no copy of the variable's size
        return apply(BROADCAST_TO, x, ints(self._shape), device=self.device)

    def __iadd__(self, value: Any) -> Self:
        return self.assign_add(value)

    def __isub__(self, value: Any) -> Self:
        return self.assign_sub(value)

    def _concrete(self) -> Tensor:
        return self.read()._concrete()

    def _apply(self, op: Op, inputs: Sequence[Tensor], device: Device | None) -> tuple[Tensor, ...]:
        return apply_many(op, *read_variables(inputs), device=device)

    def _rebind(self, value: Tensor) -> None:
        self.assign(value)

    def _to_members(self) -> tuple[list[Tensor], str]:
        # If this is a member, other clients can now write to it alone.
        self._equality.check = self._equality.check or (lambda: False)
        return super()._to_members()

    def is_ready(self) -> bool:
        """Returns whether the writes issued so far have ended, after a round trip at most."""
        if current_scope().trace is not None:
            return self.read().is_ready()
        try:
            self.wait(_ROUND_TRIP)
        except TimeoutError:
            return False
        except Error:
            pass
        return True

    def wait(self, timeout: float | None = None) -> Self:
        """Returns this variable once the writes issued so far have ended, or raises their error."""
        self.read().wait(timeout)
        return self

    def __await__(self) -> Generator[Any, None, Self]:
        yield from self.read().__await__()
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Variable, (self.read(),)

    def __copy__(self) -> Variable:
        return Variable(self, device=self.device)


def read_variables(inputs: Sequence[Tensor]) -> list[Tensor]:
    """Returns the inputs with the present value in place of each variable and each view."""
    return [x.read() if isinstance(x, Variable) else x._value() for x in inputs]
