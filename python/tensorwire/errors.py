"""The errors that Tensorwire raises.

A message names the op, the device, and the file and line that issued the op, even when the error
is raised much later.
"""

import numpy as _np

__all__ = [
    "CancelledError",
    "DTypeError",
    "DeadlineExceededError",
    "Error",
    "FailedPreconditionError",
    "InternalError",
    "InvalidArgumentError",
    "LinAlgError",
    "NotFoundError",
    "OutOfRangeError",
    "ResourceExhaustedError",
    "UnauthenticatedError",
    "UnavailableError",
    "UnimplementedError",
]


class Error(Exception):
    """The base of all of Tensorwire's errors. `code` is the name of the gRPC status code."""

    code: str = "UNKNOWN"


class InvalidArgumentError(Error, ValueError):
    """A shape, value, name or option is wrong."""

    code = "INVALID_ARGUMENT"


class LinAlgError(InvalidArgumentError, _np.linalg.LinAlgError):
    """A factorisation cannot take a matrix: it is singular, not square or not finite, say."""


class DTypeError(Error, TypeError):
    """A value has a dtype, or a Python type, that is not supported there."""

    code = "INVALID_ARGUMENT"


class OutOfRangeError(Error, IndexError):
    """An index or axis is out of range."""

    code = "OUT_OF_RANGE"


class _AxisError(OutOfRangeError, _np.exceptions.AxisError):
    """An axis is out of range. NumPy's error for that is a `ValueError` too."""


class NotFoundError(Error):
    """An op, file, worker or published name does not exist."""

    code = "NOT_FOUND"


class FailedPreconditionError(Error):
    """The call is valid, but not in the present state, such as on a closed cluster."""

    code = "FAILED_PRECONDITION"


class UnavailableError(Error):
    """A worker cannot be reached, has exited or has restarted."""

    code = "UNAVAILABLE"


class UnauthenticatedError(Error):
    """Credentials are missing or wrong."""

    code = "UNAUTHENTICATED"


class ResourceExhaustedError(Error, MemoryError):
    """A device has no memory left, or a size is over a limit."""

    code = "RESOURCE_EXHAUSTED"


class DeadlineExceededError(Error, TimeoutError):
    """A wait timed out. The work goes on."""

    code = "DEADLINE_EXCEEDED"


class CancelledError(Error):
    """The work was cancelled, or its cluster was closed, before it finished."""

    code = "CANCELLED"


class UnimplementedError(Error, NotImplementedError):
    """The device cannot do this."""

    code = "UNIMPLEMENTED"


class InternalError(Error):
    """A bug in Tensorwire or in a worker."""

    code = "INTERNAL"
