"""Values that leave for NumPy or Python: which may, and which a profile is told of.

Whatever reads a tensor's elements passes `leaving` or `check_constant`, except for text and for
conversions to bools and integers, which have no gradient to lose.
"""

from __future__ import annotations

import collections
import sys
from contextvars import ContextVar
from types import FrameType
from typing import TYPE_CHECKING, Any, NamedTuple

from numpy.typing import NDArray

from ..errors import FailedPreconditionError, UnimplementedError
from .interrupts import Block
from .scope import Scope, current_scope, entered
from .sites import is_users, library_of, locate, site

if TYPE_CHECKING:
    from .tensor import Tensor

_ALLOWED_BYTES = 4096
#: Who calls each protocol by which a tensor is converted.
_CONVERTERS = {"__array__": "NumPy", "__dlpack__": "DLPack", "__arrow_c_array__": "Arrow"}

_forbidden = ContextVar("tensorwire_no_downloads", default=False)


class Download(NamedTuple):
    """A download that the user's code did not spell out."""

    #: The function of NumPy's, or the library, that made it.
    taker: str
    site: int
    size: int


#: What each active profile has counted.
TALLIES: list[collections.Counter[Download]] = []


def no_downloads() -> Block:
    """Makes a NumPy function or a library raise where it would download more than 4 KiB.

    What the enclosed code spells out, such as `x.numpy()`, `x.item()` and `print(x)`, still works.
    """
    return Block(lambda: ({_forbidden: True}, None))


def leaving(x: Tensor) -> Tensor:
    """Returns the plain tensor to read for all elements of `x`, or raises if they must stay."""
    plain = x._concrete()
    if current_scope().interpreter is not None:
        check_constant(x)
    if (TALLIES or _forbidden.get()) and plain.device._id and (taker := _taker()):
        size = plain.nbytes
        if size > _ALLOWED_BYTES and _forbidden.get():
            raise FailedPreconditionError(
                f"{taker} would download {size:,} bytes from {plain.device} inside "
                f"tw.no_downloads(){_line()}; compute on the device, or pass x.numpy()"
            )
        for tally in TALLIES:
            tally[Download(taker, site(), size)] += 1
    return plain


def check_constant(x: Tensor) -> None:
    """Raises if a gradient depends on a value that is about to be read."""
    interpreter = current_scope().interpreter
    if interpreter is not None and interpreter.differentiates(x):
        raise UnimplementedError(
            f"grad cannot follow a value that {_taker() or 'Python'} reads{_line()}; use functions "
            "that run on tensors, or tw.stop_gradient(x) if the value is meant as a constant"
        )


def check_item(x: Tensor) -> None:
    """Is `check_constant` for `item`, by which the user's own code may read any number."""
    if not is_users(sys._getframe(2).f_code):
        check_constant(x)


def _taker() -> str | None:
    """Names what the user's line called that now reads a tensor, if that is not Tensorwire."""
    taker = None
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and not is_users(frame.f_code):
        name = frame.f_code.co_name
        if name in ("__array_function__", "__array_ufunc__"):
            called = frame.f_locals.get("function") or frame.f_locals.get("ufunc")
            taker = f"{getattr(called, '__module__', 'numpy')}.{getattr(called, '__name__', name)}"
        elif name in _CONVERTERS:
            taker = _CONVERTERS[name]
        elif library := library_of(frame.f_code):
            taker = "NumPy" if library == "numpy" else library
        frame = frame.f_back
    return taker


def _line() -> str:
    place = locate(site())
    return f" (at {place[0]}:{place[1]})" if place else ""


def inspected(x: Tensor) -> NDArray[Any]:
    """Is `x.numpy()` for a check, from which no value returns to a computation."""
    plain = x._concrete()
    with entered(Scope(None, False, None)):
        return plain.numpy()
