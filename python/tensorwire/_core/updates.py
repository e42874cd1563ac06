"""Recognises the statements that read a variable and write it back, so that each is one step.

Python runs `v[key] += y` as a read, an operator and a write. Unless the read gives a view, it gives
an `Augmented` in place of a tensor, which does all three when it is stored.
"""

from __future__ import annotations

import dis
import operator
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from types import FrameType
from typing import Any

from .dispatch import apply_many, op
from .dtypes import DType
from .scope import current_scope, entered
from .tensor import Tensor

#: What comes before the read of an augmented assignment to an item, and nowhere else.
_COPIES = bytes([dis.opmap["COPY"], 2] * 2)
_CACHE = dis.opmap["CACHE"]
_RING = operator.iadd, operator.isub, operator.imul
_CHANGED = (
    "the elements changed while the right side of this statement ran, and storing its result "
    "would undo that write; compute the right side in a statement of its own"
)

#: The statements whose right sides are being evaluated, in any thread.
UNFINISHED: list[weakref.ref[Augmented]] = []


def tensors_in(values: Iterable[Any]) -> Iterator[Tensor]:
    """Yields the tensors among some values, and those in their tuples, lists and slices."""
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif type(value) in (tuple, list):
            yield from tensors_in(value)
        elif type(value) is slice:
            yield from tensors_in((value.start, value.stop, value.step))


def identities(x: Tensor) -> set[str]:
    """Returns what names the variables that `x` is or shows, whichever handle reaches them."""
    root: Any = x._root
    if not root._is_variable:
        return set()
    return {each._identity for each in (root._members if root._packed else [root])}


def is_variable(x: Any) -> bool:
    """Whether it is a variable, or a view of one."""
    return type(x) is not Tensor and isinstance(x, Tensor) and x._root._is_variable


def writing(out: Any, operands: Iterable[Any], write: Callable[[], Any]) -> Any:
    """Returns `write()`, which stores in `out` and returns it. That is one step for a variable."""
    if is_variable(out):
        own, tensors = identities(out), list(tensors_in(operands))
        if any(own & identities(x) for x in tensors):
            out._root._atomically(write, [out, *tensors])
            return out
    return write()


def is_augmenting(frame: FrameType) -> bool:
    """Whether a frame is reading the item that a statement such as `x[key] += y` changes."""
    code, at = frame.f_code.co_code, frame.f_lasti
    while code[at] == _CACHE:
        at -= 2
    return code.endswith(_COPIES, 0, at)


class Augmented:
    """Stands for `holder[key]` during an augmented assignment. `x` is the tensor that it is of."""

    __slots__ = ("__weakref__", "_combine", "_holder", "_key", "_old", "_scope", "_thread", "_x")

    def __init__(self, x: Tensor, holder: Any, key: Any) -> None:
        self._x, self._holder, self._key = x, holder, key
        self._scope, self._thread = current_scope(), threading.get_ident()
        self._old: Any = None
        self._combine: tuple[Callable[[Any, Any], Any], Any]
        UNFINISHED.append(weakref.ref(self))

    def store(self) -> None:
        """Ends the statement."""
        _forget(weakref.ref(self))
        holder, key, old, (combine, operand) = self._holder, self._key, self._old, self._combine

        def update() -> None:
            now = holder[key]
            if old is not None:
                same = ((now == old) | ((now != now) & (old != old))).all()
                apply_many(op("Assert", _message=_CHANGED), same, same)
            holder[key] = combine(now, operand)

        x, position = self._x, key if type(key) is tuple else (key,)
        element = old is None and holder is x and all(type(each) is int for each in position)
        if element and combine in _RING and _is_of_dtype(operand, x.dtype):
            combine(x[(*position, ...)], operand)  # a view's operator is one op, and quicker
            return None
        return x._root._atomically(update, list(tensors_in([x, key, operand, old])))


def _is_of_dtype(operand: Any, dtype: DType) -> bool:
    """Whether it is one number, with which arithmetic stays in a dtype."""
    if isinstance(operand, Tensor):
        return operand._shape == () and operand.dtype == dtype and dtype.kind != "b"
    return dtype.kind in {int: "iufc", float: "fc"}.get(type(operand), "")


def _noting(combine: Callable[[Any, Any], Any]) -> Callable[[Augmented, Any], Augmented]:
    def method(self: Augmented, operand: Any) -> Augmented:
        self._combine = combine, operand
        return self

    return method


for _name in "add and floordiv lshift matmul mod mul or pow rshift sub truediv xor".split():  # noqa: SIM905
    setattr(Augmented, f"__i{_name}__", _noting(getattr(operator, f"i{_name}")))


def _forget(entry: weakref.ref[Augmented]) -> None:
    try:  # noqa: SIM105
        UNFINISHED.remove(entry)
    except ValueError:  # another thread has found it dead
        pass


def before_writing(values: Iterable[Any]) -> None:
    """Makes the reads that this thread has put off of the variables among some values.

    The right side of `v[key] += f()` may write to `v`. If `v[key]` changes, NumPy's answer would
    lose a write, so the statement then fails.
    """
    written = set().union(*map(identities, tensors_in(values)))
    for entry in UNFINISHED.copy():
        statement = entry()
        if statement is None:  # its right side raised
            _forget(entry)
        elif statement._thread == threading.get_ident() and written & identities(statement._x):
            _forget(entry)
            with entered(statement._scope):
                statement._old = statement._holder[statement._key]
