"""Lets a cluster close once a notebook has replaced it.

IPython keeps every cell's result and the last traceback, so a cluster that was shown, or whose
tensors were, would stay reachable for good. Once there is a newer cluster and no variable leads to
the older one, the entries that do are dropped. It then closes like any unreachable cluster.
"""

from __future__ import annotations

import gc
import re
import sys
import weakref
from typing import TYPE_CHECKING, Any

from .heap import reachable

if TYPE_CHECKING:
    from .connection import Connection, Teardown

_RESULT_NAME = re.compile(r"_{1,3}|_\d+")
_CACHE_NAMES = ("Out", "_oh")
_ERROR_NAMES = ("last_exc", "last_value", "last_traceback", "last_type")
# These bound the time that is added to a cell while several clusters are open.
_SEARCHED_VARIABLES, _SEARCHED_RESULT = 50_000, 5_000

# Oldest first.
_watched: list[tuple[weakref.ref[Connection], Teardown]] = []


def watch(connection: Connection, teardown: Teardown) -> None:
    """Takes note of a new cluster, if this is an IPython shell."""
    shell = getattr(sys.modules["IPython"], "get_ipython", lambda: None)()
    if shell is not None:
        _watched.append((weakref.ref(connection), teardown))
        if _after_cell not in shell.events.callbacks["post_run_cell"]:
            shell.events.register("post_run_cell", _after_cell)


def _after_cell(_: object = None) -> None:
    _watched[:] = [entry for entry in _watched if entry[0]() is not None and not entry[1].done]
    if len(_watched) < 2:
        return
    shell = sys.modules["IPython"].get_ipython()
    replaced = {id(entry[0]()) for entry in _watched[:-1]} - _in_use(shell)
    if replaced:
        _watched[:] = [entry for entry in _watched if id(entry[0]()) not in replaced]
        _forget(shell, replaced)
        gc.collect()


def _in_use(shell: Any) -> set[int]:
    """Returns the ids of the objects that the user's own variables lead to."""
    variables = [
        value
        for name, value in list(shell.user_ns.items())
        if name not in _CACHE_NAMES and not _RESULT_NAME.fullmatch(str(name))
    ]
    return set(reachable(variables, _SEARCHED_VARIABLES, avoiding=[shell.user_ns]))


def _forget(shell: Any, connections: set[int]) -> None:
    """Drops the results, and the last error, that lead to any of these."""
    namespace = shell.user_ns

    def leads_there(value: object) -> bool:
        return not connections.isdisjoint(
            reachable([value], _SEARCHED_RESULT, avoiding=[namespace])
        )

    results = namespace.get("_oh", {})
    for number in [number for number, value in results.items() if leads_there(value)]:
        del results[number]
    # The display hook stops updating `_` if the copies that it keeps differ.
    for cache in (namespace, shell.user_ns_hidden, vars(shell.displayhook)):
        for name, value in list(cache.items()):
            if _RESULT_NAME.fullmatch(str(name)) and leads_there(value):
                if name[-1].isdigit():
                    del cache[name]
                else:
                    cache[name] = ""
    if leads_there(getattr(sys, "last_value", None)):
        for name in _ERROR_NAMES:
            vars(sys).pop(name, None)
        shell.InteractiveTB.tb = None
