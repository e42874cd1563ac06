"""Workers beside those of a Dask cluster."""

import contextlib
import functools
import os
from collections.abc import Sequence
from typing import Any

from ...errors import FailedPreconditionError, InvalidArgumentError, UnavailableError
from ..cluster import connection_options
from ..connection import Teardown
from ..launch import start_time, worker_options
from .keeper import Report
from .roster import HostedCluster, Roster, optional

_STOP_WAIT = 10.0


def _check(client: Any) -> None:
    if not isinstance(client, optional("distributed", "dask", "DaskCluster").Client):
        raise InvalidArgumentError(f"DaskCluster takes a distributed.Client, not {client!r}")
    if client.asynchronous:
        raise InvalidArgumentError("DaskCluster takes a client without asynchronous=True")
    if client.status != "running":
        raise FailedPreconditionError(f"the Dask client is {client.status}")


def _install(
    client: Any,
    options: Sequence[str],
    timeout: float,
    roster: Roster,
    secrets: bytes,
    teardown: Teardown,
) -> list[str]:
    """Has every Dask worker, now and later, keep one of ours. Returns those that there are now."""
    import cloudpickle

    from . import dask_plugins

    def hear(event: tuple[float, Sequence[Any]]) -> None:
        parent, *report = event[1]
        roster.post(parent, Report(*report))

    cloudpickle.register_pickle_by_value(dask_plugins)
    name = f"tensorwire-{os.urandom(8).hex()}"
    client.subscribe_topic(name, hear)
    teardown.steps.append(lambda: _uninstall(client, name))
    try:
        client.register_plugin(dask_plugins.InScheduler(name, client.id))
        parents = list(client.nthreads())
        client.register_plugin(dask_plugins.InWorker(name, options, secrets, timeout))
    except OSError as error:
        raise UnavailableError(f"Dask could not start the workers: {error}") from None
    return parents


def _uninstall(client: Any, name: str) -> None:
    """Returns when the workers are gone. Once the client has closed, the scheduler sees to it."""
    for request in ("unregister_worker_plugin", "unregister_scheduler_plugin"):
        with contextlib.suppress(Exception):  # Dask has no one class for a lost peer
            if client.status == "running":
                ask = getattr(client.scheduler, request)
                client.sync(ask, name=name, callback_timeout=_STOP_WAIT)
    with contextlib.suppress(Exception):
        client.unsubscribe_topic(name)


class DaskCluster(HostedCluster):
    """Starts a worker beside each worker of a `distributed.Client`'s cluster, and connects.

    Each has its Dask worker's threads and GPUs and, unless `memory_limit` is given, 80% of its
    memory limit. The cluster grows and shrinks with Dask's, and its workers end with the client.
    If Dask has no worker yet, this waits for one for `queue_timeout` seconds, or without end.
    Dask's workers need Tensorwire installed, and this process must reach their hosts' ports.

    The other options are `LocalCluster`'s, with directories on the workers' hosts.
    """

    def __init__(
        self,
        client: Any,
        *,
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
        _check(client)
        start = functools.partial(
            _install, client, options, start_time(connection["timeout"], accelerator)
        )
        super().__init__(start, queue_timeout, credentials, connection)
