"""Starts the Go core, and turns the failures that it reports into exceptions."""

import json
import os
import threading
from typing import Any, NoReturn

from . import _bridge, errors
from ._cli import OPENBLAS_VARIABLE, openblas_path
from ._sites import locate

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


def error(number: int) -> errors.Error:
    """Returns the exception for a negative result of the bridge."""
    return exception(json.loads(_bridge.take_error(number)))


def exception(report: dict[str, Any]) -> errors.Error:
    """Returns the exception for one of the core's errors."""
    place = " on ".join(filter(None, (report["Op"], report["Device"])))
    message = f"{place}: {report['Msg']}" if place else report["Msg"]
    if source := locate(report["Site"]):
        message += f" (issued at {source[0]}:{source[1]})"
    kind, code = _KINDS.get(report["Code"], (errors.InternalError, None))
    made = kind(message.replace(CLIENT_DEVICE, "cpu"))
    if code:
        made.code = code
    return made


def checked(result: int) -> int:
    """Returns an integer from the bridge, or raises the failure that it stands for."""
    if result < 0:
        raise error(result)
    return result


def checked_text(result: str) -> str:
    """Returns text from the bridge, or raises the failure that it stands for."""
    if result.startswith("!"):
        raise error(int(result[1:]))
    return result


def checked_json(result: str) -> Any:
    """Returns a JSON document from the bridge, or raises the failure that it stands for."""
    return json.loads(checked_text(result))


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


_bridge.start(
    threading.main_thread().native_id or os.getpid(),
    "" if OPENBLAS_VARIABLE in os.environ else str(openblas_path() or ""),
)
os.register_at_fork(after_in_child=_disable_bridge)
