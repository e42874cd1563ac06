"""What is known of whether the members of a packed variable are equal."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._core.scope import current_scope
from .rehearsal import is_rehearsing


class Equality:
    """Whether the members of a packed variable are known to be equal. They share one of these.

    A trace keeps its own view, which takes effect when the function is called.
    """

    __slots__ = ("__weakref__", "check", "holds", "lock")

    def __init__(self, holds: bool = False, lock: Any = None) -> None:
        #: What this process's own writes have left.
        self.holds = holds
        #: Once other clients can write too, this finds out whether the members are equal now.
        self.check: Callable[[], bool] | None = None
        #: Held while a read or a write is issued, so that all members get them in one order.
        #: A variable that is no member has none.
        self.lock = lock

    def now(self) -> bool:
        """Returns whether it holds outside any trace."""
        return self.holds and (self.check is None or self.check())

    def get(self) -> bool:
        """Returns whether it holds at this point of the program."""
        trace = current_scope().trace
        return self.now() if trace is None else trace.variables.agrees(self)

    def expected(self) -> bool:
        """Is `get` without a look at what other clients have done, and so never waits."""
        return self.holds if current_scope().trace is None else self.get()

    def set(self, holds: bool) -> None:
        """Records what a write has left."""
        scope = current_scope()
        if scope.interpreter is not None and is_rehearsing():
            return
        if (trace := scope.trace) is None:
            self.holds = holds
        else:
            trace.variables.note(self, holds, certain=trace.parent is None)
