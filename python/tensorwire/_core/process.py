"""A child process that is, or leads to, a worker."""

import _thread
import collections
import contextlib
import os
import select
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import IO, TypeVar

from ..errors import FailedPreconditionError, InvalidArgumentError, UnavailableError

_T = TypeVar("_T")

GREETING = "listening on "
_KEPT_LINES = 200
_STOP_WAIT = 2.0
# A wait on a pipe that no event ends looks this often whether it is being closed.
_LONGEST_POLL = 1.0
# A worker that names one of these as it fails was given a bad argument.
_BAD_OPTIONS = ("-memory-limit:", "--advertise:", "data directory")
_NO_ACCELERATOR = "tensorwire: --accelerator: "


class _Popen(subprocess.Popen[bytes]):
    # Its watcher reaps it, and a finalizer in Python would swallow Ctrl-C.
    __del__ = staticmethod(tuple)  # type: ignore[assignment]


class _Late(Exception):
    pass


class _Pipe:
    """Our end of a pipe. Any thread may close it: that waits until no other has its descriptor."""

    def __init__(self, file: IO[bytes], event: int) -> None:
        os.set_blocking(file.fileno(), event == select.POLLIN)  # a child may be given an output
        self._file, self._event = file, event
        self._lock = threading.RLock()
        self._closing = False

    def use(self, act: Callable[[IO[bytes]], _T], deadline: float) -> _T:
        """Acts once that will not block. Raises `_Late`, or `BrokenPipeError` if closed."""
        with self._lock:
            while not self._closing:
                poll = select.poll()
                poll.register(self._file, self._event)
                left = deadline - time.monotonic()
                if poll.poll(1000 * min(max(left, 0), _LONGEST_POLL)) and not self._closing:
                    return act(self._file)
                if left <= 0:
                    raise _Late
        raise BrokenPipeError

    def close(self, *, forked: bool = False) -> None:
        """Closes it. After a fork, the threads that used it are gone."""
        self._closing = True
        if forked:
            self._lock = threading.RLock()
        with self._lock, contextlib.suppress(OSError):
            self._file.close()


class WorkerProcess:
    """Runs a command that stops when its input closes, so that it never outlives this process.

    Deadlines are times of the monotonic clock. `name` is what errors call the process.
    """

    def __init__(
        self,
        command: Sequence[str],
        env: Mapping[str, str] | None = None,
        *,
        name: str = "the worker",
        stdin: IO[bytes] | None = None,
    ) -> None:
        # In a session of its own, it does not get the terminal's Ctrl-C, and cannot prompt there.
        self.popen = _Popen(
            command,
            stdin=stdin or subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            env=env,
            start_new_session=True,
        )
        #: Told how the process ended, before `kill` and `stop` return.
        self.on_exit: Callable[[str], None] = lambda _: None
        self._name = name
        self._unread = b""
        self._lines: collections.deque[bytes] = collections.deque(maxlen=_KEPT_LINES)
        assert self.popen.stdout is not None
        self._output = _Pipe(self.popen.stdout, select.POLLIN)
        self._input = _Pipe(self.popen.stdin, select.POLLOUT) if self.popen.stdin else None
        self._ended = threading.Event()
        _running.add(self)
        _thread.start_new_thread(self._watch, ())  # dropping a `Thread` would run Python too

    def _watch(self) -> None:
        assert self.popen.stderr is not None
        try:
            with self.popen.stderr as pipe:
                while data := pipe.read(1 << 16):
                    self._lines.extend(data.splitlines(keepends=True))
            code = self.popen.wait()
            name = signal.strsignal(-code) if code < 0 else None
            self.on_exit(f"has exited ({name.lower() if name else f'status {code}'})")
        finally:
            self._ended.set()

    @property
    def log(self) -> str:
        """The last lines of the process's error output."""
        return b"".join(self._lines.copy()).decode(errors="replace")

    def send(self, data: bytes, stall_timeout: float) -> None:
        """Writes to the process's input, which must never stall for `stall_timeout` seconds."""
        assert self._input is not None
        left = memoryview(data)

        def write(file: IO[bytes]) -> int:
            return file.write(left) or 0

        try:
            while left:
                left = left[self._input.use(write, time.monotonic() + stall_timeout) :]
        except BrokenPipeError:
            raise self.failure() from None
        except _Late:
            raise self._lateness() from None

    def read_line(self, deadline: float) -> str | None:
        """Returns the next line of the process's output, or `None` at its end or once stopped."""
        while b"\n" not in self._unread:
            try:
                data = self._output.use(lambda file: file.read(4096), deadline)
            except BrokenPipeError:
                return None
            except _Late:
                raise self._lateness() from None
            if not data:
                return None
            self._unread += data
        line, _, self._unread = self._unread.partition(b"\n")
        return line.decode(errors="replace")

    def expect(self, marker: str, deadline: float) -> str:
        """Returns what follows a marker on its line, and skips output such as a login script's."""
        while (line := self.read_line(deadline)) is not None:
            if marker in line:
                return line.partition(marker)[2].strip()
        raise self.failure()

    def await_address(self, deadline: float) -> str:
        """Returns the address that the worker announces."""
        return self.expect(GREETING, deadline)

    def _lateness(self) -> Exception:
        return UnavailableError(f"{self._name} did not start in time\n{self.log}".strip())

    def failure(self) -> Exception:
        """Stops a process that failed to start, and returns the error, with its last words."""
        self.stop()
        log = self.log.strip()
        if lacking := log.partition(_NO_ACCELERATOR)[2].partition("\n")[0]:
            return FailedPreconditionError(f"{self._name} has no accelerator: {lacking}")
        bad_option = any(option in log for option in _BAD_OPTIONS)
        kind = InvalidArgumentError if bad_option else UnavailableError
        return kind(f"{self._name} did not start: {log or 'it gave no reason'}")

    def kill(self) -> None:
        """Ends the process at once, and returns when it is gone."""
        self.popen.kill()
        self.popen.wait()
        self._ended.wait(_STOP_WAIT)  # a child of its own may hold its error output open
        self._close_pipes()

    def ask_to_stop(self) -> None:
        """Closes the process's input, and wakes it if it is stopped."""
        if self._input is not None:
            self._input.close()
        self.popen.send_signal(signal.SIGCONT)

    def stop(self, deadline: float | None = None) -> None:
        """Ends the process, by force if it has not stopped by the deadline, or in a moment."""
        self.ask_to_stop()
        self._ended.wait(_STOP_WAIT if deadline is None else deadline - time.monotonic())
        self.kill()

    def _close_pipes(self, *, forked: bool = False) -> None:
        _running.discard(self)
        for pipe in (self._input, self._output):
            if pipe is not None:
                pipe.close(forked=forked)


def last_will(*command: str) -> WorkerProcess:
    """Runs a command when the result is stopped, or when this process ends, however it does."""
    # A scheduler sends its warnings, and its order to end, to every process of a job.
    script = 'trap "" HUP TERM USR1 USR2; read -r nothing; exec "$@"'
    return WorkerProcess(["/bin/sh", "-c", script, "sh", *command])


_running: set[WorkerProcess] = set()


def _let_go() -> None:
    """Keeps a forked child from holding the workers' inputs open after their client is gone."""
    for process in list(_running):
        process._close_pipes(forked=True)


os.register_at_fork(after_in_child=_let_go)
