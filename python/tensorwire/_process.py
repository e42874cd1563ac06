"""A child process that is, or leads to, a worker."""

import collections
import contextlib
import os
import selectors
import signal
import subprocess
import threading
import time
import weakref
from collections.abc import Callable, Mapping, Sequence

from .errors import InvalidArgumentError, UnavailableError

_GREETING = b"listening on "
_KEPT_LINES = 200
_STOP_WAIT = 2.0


class WorkerProcess:
    """Runs a command that stops when its input closes, so that it never outlives this process."""

    def __init__(self, command: Sequence[str], env: Mapping[str, str] | None = None) -> None:
        # In a session of its own, it does not get the terminal's Ctrl-C.
        self.popen = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            env=env,
            start_new_session=True,
        )
        #: Told how the process ended, before `kill` and `stop` return.
        self.on_exit: Callable[[str], None] = lambda _: None
        self._lines: collections.deque[bytes] = collections.deque(maxlen=_KEPT_LINES)
        self._watcher = threading.Thread(target=self._watch, name="tensorwire-worker", daemon=True)
        self._watcher.start()
        _running.add(self)

    def _watch(self) -> None:
        assert self.popen.stderr is not None
        with self.popen.stderr as pipe:
            while data := pipe.read(1 << 16):
                self._lines.extend(data.splitlines(keepends=True))
        code = self.popen.wait()
        name = signal.strsignal(-code) if code < 0 else None
        self.on_exit(f"has exited ({name.lower() if name else f'status {code}'})")

    @property
    def log(self) -> str:
        """The last lines of the process's error output."""
        return b"".join(self._lines.copy()).decode(errors="replace")

    def await_address(self, deadline: float) -> str:
        """Returns the address that the worker announces, by a time of the monotonic clock."""
        assert self.popen.stdout is not None
        text = b""
        with selectors.DefaultSelector() as selector:
            selector.register(self.popen.stdout, selectors.EVENT_READ)
            while b"\n" not in text.partition(_GREETING)[2]:
                left = deadline - time.monotonic()
                if left <= 0:
                    raise UnavailableError(f"the worker did not start in time\n{self.log}".strip())
                if not selector.select(min(left, 60)):
                    continue
                if not (data := self.popen.stdout.read(4096)):
                    self.stop()
                    raise self._failure()
                text += data
        return text.partition(_GREETING)[2].splitlines()[0].decode().strip()

    def _failure(self) -> Exception:
        bad_option = "--memory-limit" in self.log or "data directory" in self.log
        kind = InvalidArgumentError if bad_option else UnavailableError
        return kind(f"the worker did not start: {self.log.strip() or 'it gave no reason'}")

    def kill(self) -> None:
        """Ends the process at once, and returns when it is gone."""
        self.popen.kill()
        self._watcher.join()
        self._close_pipes()

    def ask_to_stop(self) -> None:
        """Closes the process's input, and wakes it if it is stopped."""
        assert self.popen.stdin is not None
        self.popen.stdin.close()
        self.popen.send_signal(signal.SIGCONT)

    def stop(self) -> None:
        """Ends the process, by force if it does not stop in a moment."""
        self.ask_to_stop()
        self._watcher.join(_STOP_WAIT)
        self.kill()

    def _close_pipes(self) -> None:
        for pipe in (self.popen.stdin, self.popen.stdout):
            if pipe is not None:
                with contextlib.suppress(OSError):
                    pipe.close()


_running: weakref.WeakSet[WorkerProcess] = weakref.WeakSet()


def _let_go() -> None:
    """Keeps a forked child from holding the workers' inputs open after their client is gone."""
    for process in list(_running):
        process._close_pipes()


os.register_at_fork(after_in_child=_let_go)
