"""Workers that are processes of this machine."""

import os
import shutil
import tempfile
import time
from collections.abc import Sequence

from .. import _bridge
from .._cli import binary_path, worker_environment
from .._core.process import WorkerProcess
from ..errors import FailedPreconditionError
from .cluster import Cluster, connection_options
from .connection import Teardown
from .launch import count, share_of_gpus, start_time, worker_options
from .spec import Task


class LocalWorker:
    """One of a `LocalCluster`'s processes."""

    def __init__(self, options: Sequence[str], teardown: Teardown, timeout: float) -> None:
        self._options, self._teardown, self._timeout = options, teardown, timeout
        #: The worker's `host:port`, which a restart keeps.
        self.address = "127.0.0.1:0"
        self._launch()

    def _launch(self) -> None:
        command = [str(binary_path()), "worker", "--listen", self.address, *self._options]
        self._process = WorkerProcess(command, worker_environment())

    def _await_serving(self, deadline: float) -> None:
        address = self.address = self._process.await_address(deadline)
        teardown = self._teardown
        self._process.on_exit = lambda how: _bridge.worker_exited(teardown.cluster, address, how)

    @property
    def pid(self) -> int:
        """The process id, which a restart changes."""
        return self._process.popen.pid

    @property
    def log(self) -> str:
        """The last lines that the worker logged."""
        return self._process.log

    def kill(self) -> None:
        """Kills the worker, and returns once it is dead."""
        self._process.kill()

    def restart(self) -> None:
        """Kills the worker, starts another on its address, and returns once that serves."""
        if self._teardown.done:
            raise FailedPreconditionError("the cluster is closed")
        self.kill()
        self._launch()
        self._await_serving(time.monotonic() + self._timeout)

    def __repr__(self) -> str:
        return f"<LocalWorker {self.address} pid={self.pid}>"


def _make_token() -> str:
    """Returns a private credentials directory. Loopback needs no TLS."""
    directory = tempfile.mkdtemp(prefix="tensorwire-")
    path = os.path.join(directory, "token")
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "w", encoding="ascii") as file:
        file.write(os.urandom(32).hex() + "\n")
    return directory


def _stop_all(workers: Sequence[LocalWorker]) -> None:
    for worker in workers:
        worker._process.ask_to_stop()
    for worker in workers:
        worker._process.stop()


class LocalCluster(Cluster):
    """Starts worker processes on free loopback ports, with a fresh token, and connects.

    The workers share this machine's cores, and end with the client. `memory_limit` is for each,
    in bytes or as text such as `"2GiB"`. `data_dir` is the directory that `read` and `write` may
    use. Tensors that do not fit the limit go to an unnamed file in `spill_dir`.

    With `accelerator="cuda"` the workers divide the visible GPUs among them. It may also be the
    path of a PJRT plugin. `accelerator_memory_limit` is for each device. The other options are
    `connect`'s.
    """

    def __init__(
        self,
        workers: int = 2,
        *,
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
        workers, timeout = count("workers", workers), start_time(connection["timeout"], accelerator)
        data_dir = None if data_dir is None else os.path.abspath(data_dir)
        spill_dir = None if spill_dir is None else os.path.abspath(spill_dir)
        options = worker_options(
            devices_per_worker,
            memory_limit,
            data_dir,
            spill_dir,
            accelerator,
            accelerator_memory_limit,
        )

        teardown = Teardown()
        started: list[LocalWorker] = []
        #: The processes, in the order of their tasks.
        self.workers: Sequence[LocalWorker] = started
        try:
            if credentials is None:
                directory = credentials = _make_token()
                teardown.steps.append(lambda: shutil.rmtree(directory, ignore_errors=True))
                options.append("--remove-credentials")
            options.append(f"--credentials={os.path.abspath(credentials)}")
            teardown.steps.append(lambda: _stop_all(started))
            for i in range(workers):
                share = share_of_gpus(["localhost"] * workers, i) if accelerator else []
                started.append(LocalWorker([*options, *share, f"--task={i}"], teardown, timeout))
            deadline = time.monotonic() + timeout
            for worker in started:
                worker._await_serving(deadline)
        except BaseException:
            teardown.run()
            raise
        tasks = [Task("worker", i, worker.address) for i, worker in enumerate(started)]
        super().__init__(tasks, credentials=credentials, _teardown=teardown, **connection)
