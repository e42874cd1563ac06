"""Starts the Go core, and turns the failures that it reports into exceptions."""

import os
import threading
from typing import NoReturn

from .. import _bridge, errors
from .._cli import OPENBLAS_VARIABLE, openblas_path
from .sites import locate

#: What the core calls this process's device.
CLIENT_DEVICE = "/job:localhost/replica:0/task:0/device:CPU:0"

# By the core's code: the class, and the code's name if the class stands for several.
_KINDS: dict[int, tuple[type[errors.Error], str | None]] = {
    1: (errors.CancelledError, None),
    2: (errors.InternalError, "UNKNOWN"),
    3: (errors.InvalidArgumentError, None),
    4: (errors.DeadlineExceededError, None),
    5: (errors.NotFoundError, None),
    6: (errors.FailedPreconditionError, "ALREADY_EXISTS"),
    7: (errors.FailedPreconditionError, "PERMISSION_DENIED"),
    8: (errors.ResourceExhaustedError, None),
    9: (errors.FailedPreconditionError, None),
    10: (errors.UnavailableError, "ABORTED"),
    11: (errors.OutOfRangeError, None),
    12: (errors.UnimplementedError, None),
    14: (errors.UnavailableError, None),
    15: (errors.InternalError, "DATA_LOSS"),
    16: (errors.UnauthenticatedError, None),
    64: (errors.DTypeError, None),
    65: (errors.LinAlgError, None),
    66: (errors._AxisError, None),
}


def exception(report: _bridge.Error) -> errors.Error:
    """Returns the exception for one of the core's errors."""
    place = " on ".join(filter(None, (report.op, report.device)))
    message = f"{place}: {report.msg}" if place else report.msg
    if source := locate(report.site):
        message += f" (issued at {source[0]}:{source[1]})"
    kind, code = _KINDS.get(report.code, (errors.InternalError, None))
    made = kind(message.replace(CLIENT_DEVICE, "cpu"))
    if code:
        made.code = code
    return made


def _refuse_after_fork(*_: object) -> NoReturn:
    raise errors.FailedPreconditionError(
        "Tensorwire cannot be used in a forked process; "
        "start it with multiprocessing.get_context('spawn')"
    )


def _disable_bridge() -> None:
    """Keeps a forked child out of Go, whose threads it lacks. Finalizers do nothing there."""
    for name, value in vars(_bridge).items():
        if callable(value) and not name.startswith("_"):
            finalizer = name.startswith("release")
            setattr(_bridge, name, (lambda *_: None) if finalizer else _refuse_after_fork)


_bridge.bind_errors(exception)
_bridge.start(
    threading.main_thread().native_id or os.getpid(),
    "" if OPENBLAS_VARIABLE in os.environ else str(openblas_path() or ""),
)
os.register_at_fork(after_in_child=_disable_bridge)
