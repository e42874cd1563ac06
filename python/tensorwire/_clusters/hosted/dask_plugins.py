"""What a `DaskCluster` installs in Dask's scheduler and workers.

These are pickled by value, and import Tensorwire only as they run. So the scheduler does not need
it, and a Dask worker that lacks it still joins Dask's cluster. A cluster has one name, for both
plugins and for the topic of its events. An event is a Dask worker's address and a `Report`.
"""

import asyncio
import contextlib
from collections.abc import Sequence
from typing import Any

from distributed import SchedulerPlugin, Status, WorkerPlugin
from distributed.comm.addressing import get_address_host


class InScheduler(SchedulerPlugin):  # type: ignore[misc]
    """Reports the Dask workers that leave, and stops our workers when their client does."""

    def __init__(self, name: str, client: str) -> None:
        self.name, self._client = name, client

    def start(self, scheduler: Any) -> None:
        """Subscribes the client, whose own request may be overtaken by the first event."""
        self._scheduler = scheduler
        scheduler.subscribe_topic(self.name, self._client)

    def remove_worker(self, scheduler: Any, worker: str, **_: Any) -> None:
        """Reports it. Even one that seems to have died may be closing, as after SIGTERM."""
        scheduler.log_event(self.name, [worker, "leaving"])

    def remove_client(self, scheduler: Any, client: str) -> None:
        """Removes both plugins if the client is ours."""
        if client == self._client:
            self._removal = asyncio.ensure_future(self._remove())

    async def _remove(self) -> None:
        # Either may be gone already, and a worker that cannot be reached ends with its parent.
        with contextlib.suppress(ValueError, OSError):
            await self._scheduler.unregister_worker_plugin(None, self.name)
        with contextlib.suppress(ValueError):
            self._scheduler.remove_plugin(self.name)


class InWorker(WorkerPlugin):  # type: ignore[misc]
    """Keeps one of our workers beside a Dask worker."""

    def __init__(self, name: str, options: Sequence[str], secrets: bytes, timeout: float) -> None:
        self.name, self._order = name, (options, secrets, timeout)
        self._keeper: Any = None

    def setup(self, worker: Any) -> None:
        """Starts it, with the Dask worker's address, threads and memory."""
        contact = worker.contact_address or worker.address

        def tell(report: Sequence[object]) -> None:
            worker.log_event(self.name, [contact, *report])

        try:
            from .keeper import Allowance, Keeper
        except Exception as error:
            tell(["failed", f"Tensorwire cannot be imported: {error}", 0, "NotFoundError"])
            return
        if contact.startswith("inproc:"):
            host = interface = "127.0.0.1"
        else:
            host = get_address_host(contact)
            interface = host if host == worker.ip else ""  # no interface may have a NAT's address
        memory = worker.memory_manager.memory_limit or 0
        allowance = Allowance(host, interface, worker.state.nthreads, memory)
        self._keeper = Keeper(allowance, *self._order, tell)

    async def teardown(self, worker: Any) -> None:
        """Stops it. If it is the Dask worker that leaves, the cluster still needs its shards."""
        if self._keeper is not None:
            await asyncio.to_thread(self._keeper.stop, hand_over=worker.status == Status.closing)
