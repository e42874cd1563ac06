"""Workers in the actors of a Ray cluster."""

import contextlib
import functools
import math
import os
import queue
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ...errors import FailedPreconditionError, InvalidArgumentError
from ..cluster import connection_options
from ..connection import Teardown
from ..launch import count, start_time, worker_options
from .keeper import Allowance, Keeper, Report
from .roster import HostedCluster, Roster, optional

_STOP_WAIT = 10.0
# With these an actor would outlive its client, be shared, or not be able to answer.
_RESERVED = ("get_if_exists", "lifetime", "max_concurrency", "max_task_retries", "name")
_DEFAULTS = {"num_cpus": 1, "max_restarts": -1, "scheduling_strategy": "SPREAD"}
_ACTOR_ENDED = Report("ended", "ended with its Ray actor")


class Tensorwire:
    """The actor, under the name that Ray shows.

    Its constructor takes no credentials, because Ray stores those arguments for restarts.
    """

    def __init__(self) -> None:
        self._keeper: Keeper | None = None
        self._reports: queue.SimpleQueue[Report] = queue.SimpleQueue()

    def start(self, options: Sequence[str], secrets: bytes, timeout: float) -> None:
        """Starts a worker with the actor's resources, in place of any that it has."""
        import ray

        self.stop()
        given = ray.get_runtime_context().get_assigned_resources()
        host = ray.util.get_node_ip_address()
        allowance = Allowance(
            host, host, math.ceil(given.get("CPU", 0)), int(given.get("memory", 0))
        )
        self._reports = queue.SimpleQueue()
        self._keeper = Keeper(allowance, options, secrets, timeout, self._reports.put)

    def next_report(self) -> Report:
        """Waits for news. An actor with no keeper has been restarted."""
        return _ACTOR_ENDED if self._keeper is None else self._reports.get()

    def stop(self) -> None:
        """Returns when the worker is gone."""
        if self._keeper is not None:
            self._keeper.stop()


class _Actors:
    """Asks actors for their reports, and has those that Ray restarts start a worker again.

    No thread waits inside Ray, which would end the process if Ray were shut down meanwhile.
    """

    def __init__(self, ray: Any, order: tuple[Sequence[str], bytes, float], roster: Roster) -> None:
        self._ray, self._order, self._roster = ray, order, roster
        self._answers: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name="tensorwire-ray", daemon=True)
        self.handles: list[Any] = []
        self._thread.start()

    def add(self, actor: Any) -> None:
        """Takes over a new actor."""
        self.handles.append(actor)
        self._start(actor)

    def _serve(self) -> None:
        # A call after Ray's shutdown would start a new Ray.
        while (step := self._answers.get()) and self._ray.is_initialized():
            step()

    def _ask(self, actor: Any, then: Callable[[Any, Any], None], call: Any) -> None:
        call.future().add_done_callback(lambda done: self._answers.put(lambda: then(actor, done)))

    def _start(self, actor: Any) -> None:
        # Its retries last until Ray has restarted the actor, or has given it up.
        call = actor.start.options(max_task_retries=-1).remote(*self._order)
        self._ask(actor, self._started, call)

    def _started(self, actor: Any, done: Any) -> None:
        if error := done.exception():
            self._roster.post(actor, Report("failed", f"Ray did not start the actor: {error}"))
        else:
            self._ask(actor, self._reported, actor.next_report.remote())

    def _reported(self, actor: Any, done: Any) -> None:
        report = _ACTOR_ENDED if done.exception() else done.result()
        self._roster.post(actor, report)
        if report == _ACTOR_ENDED:
            self._start(actor)
        elif report.kind == "failed":
            self._ray.kill(actor)  # which frees its resources
        else:
            self._ask(actor, self._reported, actor.next_report.remote())

    def stop(self) -> None:
        """Ends the workers, and then the actors."""
        self._answers.put(None)
        self._thread.join()
        if not self._ray.is_initialized():
            return
        with contextlib.suppress(Exception):  # the handles may be from before a shutdown
            if calls := [each.parent.stop.remote() for each in self._roster.workers.values()]:
                self._ray.wait(calls, num_returns=len(calls), timeout=_STOP_WAIT)
            for actor in self.handles:
                self._ray.kill(actor)


def _actor_class(ray: Any, given: Mapping[str, Any] | None, needs_gpu: bool) -> Any:
    if not isinstance(given, Mapping | None):
        raise InvalidArgumentError(f"actor_options must be a dict, not {given!r}")
    if reserved := [name for name in _RESERVED if name in (given or {})]:
        raise InvalidArgumentError(f"actor_options cannot set {reserved[0]}")
    options = {**_DEFAULTS, "num_gpus": int(needs_gpu), **(given or {})}
    try:
        return ray.remote(**options, max_concurrency=4)(Tensorwire)
    except (AssertionError, TypeError, ValueError) as error:
        raise InvalidArgumentError(f"actor_options: {error}") from None


def _create(
    ray: Any,
    actor_class: Any,
    workers: int,
    options: Sequence[str],
    timeout: float,
    roster: Roster,
    secrets: bytes,
    teardown: Teardown,
) -> list[Any]:
    actors = _Actors(ray, (options, secrets, timeout), roster)
    teardown.steps.append(actors.stop)
    try:
        for _ in range(workers):
            actors.add(actor_class.remote())
    except (TypeError, ValueError) as error:
        raise InvalidArgumentError(f"actor_options: {error}") from None
    return actors.handles


class RayCluster(HostedCluster):
    """Starts workers in actors of the Ray cluster that `ray.init` has joined, and connects.

    `actor_options` are Ray's, such as `{"num_cpus": 8, "memory": 2**34}`. A worker has a thread for
    each of its actor's CPUs, its GPUs and, unless `memory_limit` is given, 80% of its memory. By
    default an actor has one CPU, and with `accelerator="cuda"` one GPU. Ray replaces those that
    die, and they end with the client. This waits for Ray to find the resources for `queue_timeout`
    seconds, or without end. The nodes need Tensorwire, and this process must reach their ports.

    The other options are `LocalCluster`'s, with directories on the nodes.
    """

    def __init__(
        self,
        workers: int,
        *,
        actor_options: Mapping[str, Any] | None = None,
        queue_timeout: float | None = None,
        devices_per_worker: int = 1,
        memory_limit: int | str | None = None,
        data_dir: str | os.PathLike[str] | None = None,
        spill_dir: str | os.PathLike[str] | None = None,
        accelerator: str | os.PathLike[str] | None = None,
        accelerator_memory_limit: int | str | None = None,
        shared_memory: bool = True,
        credentials: str | os.PathLike[str] | None = None,
        timeout: float = 10,
        failure_timeout: float = 10,
        lease: float = 3600,
    ) -> None:
        workers = count("workers", workers)
        connection = connection_options(timeout, failure_timeout, lease, shared_memory)
        options = worker_options(
            devices_per_worker,
            memory_limit,
            data_dir,
            spill_dir,
            accelerator,
            accelerator_memory_limit,
        )
        options.append("--credentials=-")
        ray = optional("ray", "ray", "RayCluster")
        actor_class = _actor_class(ray, actor_options, accelerator == "cuda")
        if not ray.is_initialized():
            raise FailedPreconditionError("RayCluster needs a Ray cluster: call ray.init() first")
        start = functools.partial(
            _create,
            ray,
            actor_class,
            workers,
            options,
            start_time(connection["timeout"], accelerator),
        )
        super().__init__(start, queue_timeout, credentials, connection)
