"""Checks what each test leaves behind, and keeps the shared cluster fit for the next."""

from __future__ import annotations

import gc
import signal
from collections.abc import Sequence
from typing import Any

import pytest

from tensorwire import LocalCluster, _bridge, errors
from tensorwire._clusters.heap import reachable
from tensorwire._clusters.local import LocalWorker

from . import _leaks

_FIXTURES = frozenset(["tw_cluster", "tw_cluster_factory"])
_SHARED_WORKERS = 2
_LOG_LINES = 40
# How far into a fixture's value to look for the shared cluster.
_SEARCHED_OBJECTS = 5000


def _take_unseen() -> str | None:
    """Returns the earliest error that no one has seen, and forgets the others."""
    try:
        _bridge.take_unseen()
    except errors.Error as error:
        return f"{type(error).__name__}: {error}"
    return None


def _log(worker: LocalWorker) -> tuple[str, str]:
    code = worker._process.popen.poll()
    state = "running" if code is None else f"ended with status {code}"
    lines = [f"pid {worker.pid}, {state}", *worker.log.splitlines()[-_LOG_LINES:]]
    return f"Captured log of Tensorwire worker {worker.address}", "\n".join(lines)


class Auditor:
    """The plugin's state in one pytest process. It is made when a fixture is first used."""

    def __init__(self, settle_timeout: float) -> None:
        self.shared: LocalCluster | None = None
        self._settle_timeout = settle_timeout
        self._wider: set[pytest.FixtureDef[Any]] = set()
        # Whether each wider fixture's present value holds the shared cluster.
        self._holds_shared: dict[pytest.FixtureDef[Any], bool] = {}
        self.begin()

    def begin(self) -> None:
        """Starts a test, which is not to blame for what is there already."""
        self.passed = True
        #: Those whose logs a failure shows.
        self.workers: list[LocalWorker] = list(self.shared.workers) if self.shared else []
        self._before = self.held()
        self._ended_logs: list[tuple[str, str]] | None = None
        self._covered = self._timed_out = False
        _take_unseen()

    def start_shared(self) -> LocalCluster:
        """Returns a new shared cluster."""
        self.shared = LocalCluster(_SHARED_WORKERS)
        self.workers.extend(self.shared.workers)
        return self.shared

    @staticmethod
    def held() -> set[int]:
        """Returns the numbers of the remote tensors and variables that are alive."""
        return set(_bridge.remote_tensors())

    def note_fixture(self, fixture: pytest.FixtureDef[Any], before: set[int] | None) -> None:
        """Records a wider fixture that was just set up, and what was `held` before that."""
        self._before |= self.held() - (before or set())
        self._wider.add(fixture)
        self._holds_shared.pop(fixture, None)

    def covers(self, item: pytest.Item) -> bool:
        """Returns whether a test uses our fixtures, itself or through another."""
        if not self._covered:
            # Only the request knows of those that `getfixturevalue` brought in.
            names = set(getattr(getattr(item, "_request", None), "fixturenames", ()))
            self._covered = not names.isdisjoint(_FIXTURES) or any(
                fixture.argname in names and self._leads_to_shared(fixture)
                for fixture in self._wider
            )
        return self._covered

    def _leads_to_shared(self, fixture: pytest.FixtureDef[Any]) -> bool:
        if self.shared is None or fixture.cached_result is None:
            return False
        if fixture not in self._holds_shared:
            reached = reachable([fixture.cached_result[0]], _SEARCHED_OBJECTS)
            self._holds_shared[fixture] = id(self.shared._connection) in reached
        return self._holds_shared[fixture]

    def fixture_values(self, item: pytest.Item) -> list[object]:
        """Returns the values of the wider fixtures that are set up."""
        # Those that were set up before the first cluster are known only to the request.
        used = getattr(getattr(item, "_request", None), "_fixture_defs", {}).values()
        self._wider.update(fixture for fixture in used if fixture.scope != "function")
        return [f.cached_result[0] for f in self._wider if f.cached_result is not None]

    def settle(self) -> None:
        """Gives unfinished work its time to end, once in a test."""
        if not self._timed_out:
            self._timed_out = not _bridge.settle(self._settle_timeout)

    def end(self, item: pytest.Item, kept: Sequence[object]) -> list[str]:
        """Ends a test after its teardown, and returns its faults. `kept` may hold tensors."""
        if self.shared is not None:
            for worker in self.shared.workers:
                worker._process.popen.send_signal(signal.SIGCONT)
        self.settle()
        mark = item.get_closest_marker("tw_allow")
        allowed = mark.kwargs if mark else {}
        faults = []
        unseen = _take_unseen()
        # A test that did not pass has been reported, and its traceback holds its tensors.
        if self.passed and unseen and not allowed.get("errors"):
            faults.append(f"The test left an error that no one saw:\n  {unseen}")
        if self.passed and not allowed.get("leaks"):
            faults.extend(self._find_leaks(item, kept))
        if faults or not self.passed:
            self._ended_logs = self.logs()
        if self.shared is not None:
            self._repair(self.shared)
        return faults

    def _find_leaks(self, item: pytest.Item, kept: Sequence[object]) -> list[str]:
        if self.held() <= self._before:
            return []
        # pytest holds the test's arguments until later, and its `self` for good.
        getattr(item, "funcargs", {}).clear()
        if isinstance(item.parent, pytest.Class):
            instance = getattr(item, "instance", None)
            attributes = getattr(instance, "__dict__", {})
            for name in [name for name, value in attributes.items() if _leaks.holds_tensor(value)]:
                del attributes[name]
        for generation in range(3):
            gc.collect(generation)
            if not (new := self.held() - self._before):
                return []
        return _leaks.report(set(map(int, new)), kept, getattr(item, "module", None))

    def _repair(self, cluster: LocalCluster) -> None:
        own = [worker.address for worker in cluster.workers]
        if cluster._teardown.done or cluster.addresses[: len(own)] != own:
            cluster.close()
            LocalCluster.__init__(cluster, _SHARED_WORKERS)  # pytest has cached this object
            self._holds_shared.clear()
            return
        if self._timed_out:
            cluster.cancel()
        for address in cluster.addresses[len(own) :]:
            cluster.remove_worker(address)
        for worker in cluster.workers:
            if worker._process.popen.poll() is not None:
                worker.restart()

    def logs(self) -> list[tuple[str, str]]:
        """Returns a report's section for each worker of the test."""
        return self._ended_logs or [_log(worker) for worker in self.workers]
