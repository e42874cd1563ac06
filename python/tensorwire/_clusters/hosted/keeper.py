"""What runs in a Dask worker or a Ray actor: it keeps one worker going, and says what happens."""

import threading
import time
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from ... import errors
from ..._cli import binary_path, worker_environment
from ..._core.process import WorkerProcess
from ..launch import join_address
from ..notices import warn

_RESTART_PAUSE = 0.5
_HAND_OVER_WAIT = 30.0
# The rest of a parent's allowance is for the parent itself.
_SHARE_OF_MEMORY = 0.8
_MAX_THREADS = 1024


class Report(NamedTuple):
    """News of one parent's worker.

    Another follows one that has ended, but not one that failed to start, or is leaving with its
    parent. That one may still serve, or be dead already.
    """

    kind: Literal["serving", "ended", "leaving", "failed"]
    #: The worker's address, how it ended, or why it failed.
    text: str = ""
    pid: int = 0
    #: The name of a failure's class in `errors`.
    error: str = "UnavailableError"


class Allowance(NamedTuple):
    """What a parent has been given."""

    #: The name or IP address that others reach it by, and the one to listen on ("" for all).
    host: str
    interface: str
    threads: int
    #: Bytes, or 0 without a limit.
    memory: int

    def options(self) -> list[str]:
        """Returns the arguments that hold a worker to it."""
        memory = int(self.memory * _SHARE_OF_MEMORY)
        return [
            f"--listen={join_address(self.interface, 0)}",
            f"--threads={min(self.threads, _MAX_THREADS)}",
            *([f"--memory-limit={memory}"] if memory else []),
        ]


class Keeper:
    """Runs a worker, and another whenever that ends, until one fails to start.

    `options` override the allowance. The worker gets this process's environment, and so its GPUs,
    and never outlives it. `tell` is called on another thread.
    """

    def __init__(
        self,
        allowance: Allowance,
        options: Sequence[str],
        secrets: bytes,
        timeout: float,
        tell: Callable[[Report], object],
    ) -> None:
        self._host, self._options = allowance.host, [*allowance.options(), *options]
        self._secrets, self._timeout, self._tell = secrets, timeout, tell
        self._lock = threading.Lock()  # no process starts once `_stopping` is set
        self._stopping = threading.Event()
        self._process: WorkerProcess | None = None
        self._thread = threading.Thread(target=self._keep, name="tensorwire-keeper", daemon=True)
        self._thread.start()

    def _keep(self) -> None:
        try:
            while process := self._launch():
                self._attend(process)
                self._stopping.wait(_RESTART_PAUSE)
        except errors.Error as error:
            self._tell(Report("failed", str(error), error=type(error).__name__))
        except (OSError, ValueError) as error:
            self._tell(Report("failed", f"the worker did not start: {error}"))

    def _launch(self) -> WorkerProcess | None:
        with self._lock:
            if self._stopping.is_set():
                return None
            command = [str(binary_path()), "worker", *self._options]
            self._process = WorkerProcess(command, worker_environment())
            return self._process

    def _attend(self, process: WorkerProcess) -> None:
        """Returns, or raises, when the process is gone."""
        ending: list[str] = []
        process.on_exit = ending.append
        try:
            process.send(self._secrets, self._timeout)
            port = process.await_address(time.monotonic() + self._timeout).rpartition(":")[2]
            self._tell(Report("serving", join_address(self._host, port), process.popen.pid))
            process.popen.wait()
        finally:
            process.kill()
        how = ending[0] if ending else "has exited"
        self._tell(Report("ended", how))
        if not self._stopping.is_set():
            warn(f"the worker {how}:\n{process.log}")

    def stop(self, *, hand_over: bool = False) -> None:
        """Returns when the worker is gone. It may first get time to hand its shards to others."""
        with self._lock:
            self._stopping.set()
        if self._process is not None:
            if hand_over:
                self._process.popen.terminate()
                self._thread.join(_HAND_OVER_WAIT)
            self._process.stop()
        self._thread.join()
