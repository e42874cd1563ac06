"""Numbers for the states of all that an export depends on besides its inputs and weights."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from .._bridge import run_checks
from .._function.cache import KEPT_VARIANTS
from .._function.reach import Reach, draws_of
from .reach import ModuleWalk, Sources
from .recent import Recent
from .weights import Weights


class State(NamedTuple):
    """What some objects reach, as far as the exports that have its number can tell."""

    number: int
    reach: Reach
    generators: Sequence[Any]

    def draws(self) -> list[str]:
        """Returns the states of the random generators that it has."""
        return draws_of(self.generators)


class Settings:
    """Numbers the states that a module, or what it is given, has been in."""

    def __init__(self, weights: Weights, sources: Sources) -> None:
        self._weights, self._sources, self._numbers = weights, sources, itertools.count()
        self._known = Recent[State](KEPT_VARIANTS)

    def state(self, root: object) -> State:
        """Returns the present state."""
        holding = (s for s in self._known if run_checks(s.reach.program, (root,)) is not None)
        if (state := next(holding, None)) is None:
            # What has changed may be equal to what was there.
            walk = self._walk(root)
            equal = (s.number for s in self._known if s.reach.key == walk.reach.key)
            state = State(next(equal, next(self._numbers)), walk.reach, walk.generators)
        self._known.put(state.number, state)
        return state

    def refine(self, state: State, root: object) -> None:
        """Gives the present state, which keeps its number, all that the sources now lead to."""
        walk = self._walk(root)
        self._known.put(state.number, State(state.number, walk.reach, walk.generators))

    def forget(self, state: State) -> None:
        """Gives a state a new number when it is next met."""
        self._known.take(state.number)

    def _walk(self, root: object) -> ModuleWalk:
        return ModuleWalk(root, self._sources, self._weights.names_by_id())
