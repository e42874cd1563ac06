"""Where every op is issued, whether it is run, traced or differentiated."""

from collections.abc import Callable, Sequence
from typing import Any

from .. import _bridge
from ..errors import DTypeError
from . import scope as _scope
from .device import Device, DeviceLike
from .dtypes import BY_CODE
from .op import COPY
from .op import Op as Op
from .op import op as op
from .parts import overwrite, update_eagerly
from .placement_log import log_op
from .scope import as_device, current_scope
from .sites import site
from .tensor import Tensor, wrap

# These are C. They issue an op on plain tensors themselves, and leave the rest to _apply_slowly.
apply = _bridge.apply
apply_here = _bridge.apply_here
apply_in_place = _bridge.apply_in_place
_ANYWHERE, _HERE, _IN_PLACE = range(3)
_note_order: Callable[[Tensor, tuple[Any, ...]], None]


def _apply_slowly(mode: int, device: DeviceLike | None, call: tuple[Any, ...]) -> Tensor | None:
    if mode == _IN_PLACE and _is_eager(call[1:]):
        update_eagerly(*call)
        return None
    if mode == _IN_PLACE and (interpreter := current_scope().interpreter) is not None:
        interpreter.update(call[0], call[1], call[2:])
        return None
    result = apply_many(*call, device=device if mode == _ANYWHERE else HERE)[0]
    if mode == _IN_PLACE:
        overwrite(call[1], result)
        return None
    if _bridge.any_turned(*call):
        _note_order(result, call)
    return result


def bind_orders(note: Callable[[Tensor, tuple[Any, ...]], None]) -> None:
    """Has `apply` call this with its result and its arguments, unless those are all row-major."""
    global _note_order
    _note_order = note
    _bridge.bind_orders(note)


def _is_eager(inputs: Sequence[Tensor]) -> bool:
    """Whether an op in place on the first input can go to the core as one."""
    plain = type(inputs[0]) is Tensor and not any(x._packed for x in inputs)
    return plain and current_scope().interpreter is None and not _scope.LOG_PLACEMENT


_bridge.bind_dispatch(_scope._scope, _apply_slowly)

#: As an op's device: that of its first input.
HERE = Device.__new__(Device)
HERE._id, HERE._owner = -1, None


def apply_many(op: Op, *inputs: Tensor, device: DeviceLike | None = None) -> tuple[Tensor, ...]:
    """Issues an op, on `device`, or else the scope's, or else where its inputs are."""
    if device is not None and not isinstance(device, Device):
        device = as_device(device)
    for x in inputs:
        if type(x) is not Tensor and getattr(x, "_source", None) is not None:
            inputs = tuple([x._value() if isinstance(x, Tensor) else x for x in inputs])
            break
    interpreter = current_scope().interpreter
    if interpreter is not None:
        return interpreter.apply(op, inputs, device)
    return apply_eagerly(op, inputs, device)


def apply_eagerly(op: Op, inputs: Sequence[Tensor], device: Device | None) -> tuple[Tensor, ...]:
    """Is `apply_many` with no interpreter."""
    for x in inputs:
        if type(x) is not Tensor:
            if not isinstance(x, Tensor):
                raise DTypeError(f"{op.name} takes tensors, not {type(x).__name__}")
            return x._apply(op, inputs, device)
    scope = current_scope()
    where = site()
    if op is COPY:
        number = _bridge.copy(inputs[0]._h, -1 if device is None else device._id, where)
        outputs: tuple[Tensor, ...] = (wrap(number),)
    else:
        if device is HERE:
            device = inputs[0].device
        target = scope.device_id if device is None else device._id
        outputs = tuple(map(wrap, _bridge.execute(op.id, [x._h for x in inputs], target, where)))
    if _scope.LOG_PLACEMENT:
        log_op(op, inputs, outputs, device or scope.device)
    if scope.synchronous:
        finish(outputs, where)
        if not outputs and inputs and inputs[0].dtype == object:
            _check_variable(inputs[0])
    return outputs


def _check_variable(resource: Tensor) -> None:
    """Raises the error of a variable's failed write, even if that has been seen."""
    code = _bridge.holds(resource._h).dtype
    apply_eagerly(op("ReadVariableOp", dtype=BY_CODE[code]), [resource], HERE)


def finish(outputs: Sequence[Tensor], where: int) -> None:
    """Waits for the work just issued from a site, and raises its error."""
    for output in outputs:
        output.wait()
    if not outputs:
        _bridge.wait_for_effects(where)


def per_call(make: Callable[[], Tensor]) -> Tensor:
    """Returns `make()`. In a trace, it stands for what `make` gives at each call.

    That must be a random seed: two int64 values in this process.
    """
    interpreter = current_scope().interpreter
    return make() if interpreter is None else interpreter.per_call(make)
