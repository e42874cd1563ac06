"""What a trace knows of the variables that it uses."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING

from .._core.dtypes import DType
from .._values.equality import Equality
from .._values.tracer import Tracer
from .._values.variable import Variable

if TYPE_CHECKING:
    from .trace import Trace


class Variables:
    """Gives each variable one handle in a function, however many ways it is reached.

    Program order within the function relies on that.
    """

    def __init__(self, trace: Trace) -> None:
        self._trace = weakref.ref(trace)
        self._handles: dict[str, Tracer] = {}
        #: The variables that were used without being passed, by `id`.
        self.captured: dict[int, Variable] = {}
        #: Each equality as the function found it, if that mattered, and as it leaves it.
        self.assumed: dict[Equality, bool] = {}
        self.left: dict[Equality, bool] = {}
        #: How often one that was taken to hold has ceased to.
        self.lapses = 0

    @property
    def _root(self) -> Trace:
        trace = self._trace()
        assert trace is not None  # only it and its branches hold this
        return trace

    def stand_in(
        self, identity: str, dtype: DType, shape: tuple[int, ...], device: int
    ) -> Variable:
        """Returns a variable for an argument. Each distinct one adds an argument to the graph."""
        if identity not in self._handles:
            self._handles[identity] = self._root.argument(dtype, shape, device, "variable")
        variable = object.__new__(Variable)
        variable._adopt(self._handles[identity], dtype, shape, identity)
        return variable

    def handle(self, variable: Variable) -> Tracer:
        """Returns the variable's handle, capturing it if it was not passed."""
        root, resource = self._root, variable._resource
        if isinstance(resource, Tracer):
            if resource._trace is root:
                return resource
            if resource._trace.ended or root.enclosing is None:
                raise resource._escape_error()
        self.captured[id(variable)] = variable
        if variable._identity not in self._handles:
            spec = variable.dtype, variable.shape, variable.device._id, "variable"
            self._handles[variable._identity] = root.capture(variable, *spec)
        return self._handles[variable._identity]

    def agrees(self, equality: Equality) -> bool:
        """Does `Equality.get`."""
        if equality in self.left:
            return self.left[equality]
        outer = self._root.enclosing
        found = equality.now() if outer is None else outer.variables.agrees(equality)
        return self.assumed.setdefault(equality, found)

    def note(self, equality: Equality, holds: bool, *, certain: bool) -> None:
        """Does `Equality.set`. A write that may not happen cannot make members agree."""
        self.lapses += not holds and self.left.get(equality, self.assumed.get(equality, False))
        if certain or not holds:
            self.left[equality] = holds
