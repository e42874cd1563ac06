"""The connection that leads to a worker's port, and stops the worker in the end."""

import os
import threading
import time
from collections.abc import Sequence

from ..._core.process import WorkerProcess, last_will
from ...errors import Error
from .hosts import Host

_READY = "tensorwire-tunnel"
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 5.0
#: The status of ssh when it is the connection that failed.
SSH_FAILED = 255


def _watch_script(pid: int, mark: str) -> str:
    """Returns a script that stops the worker if a line comes, but not if its input just ends."""
    return (
        f"ours() {{ grep -qs {mark} /proc/{pid}/environ; }}; echo {_READY}; "
        f"read -r order && ours || exit 0; kill {pid}; kill -CONT {pid}; n=0; "
        f"while ours; do [ $n -lt 100 ] || kill -KILL {pid}; n=$((n+1)); sleep 0.02; done"
    )


class Tunnel:
    """Keeps a loopback port forwarded to a worker, on a new connection whenever one breaks."""

    def __init__(
        self, host: Host, ssh: Sequence[str], target: str, pid: int, mark: str, max_silence: float
    ) -> None:
        import socket  # slow to import, and rarely needed

        self._host, self._ssh = host, ssh
        # Bound but not listening, it lets ssh have the port and keeps it from being handed out.
        self._reservation = socket.socket()
        self._reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reservation.bind(("127.0.0.1", 0))
        #: This end of the tunnel.
        self.address = f"127.0.0.1:{self._reservation.getsockname()[1]}"
        self._forward = f"-L{self.address}:{target}"
        self._command = host.command(
            ssh,
            self._forward,
            "-oClearAllForwardings=no",
            "-oExitOnForwardFailure=no",  # the config's own forwards may be in use
            f"-oServerAliveInterval={int(min(max(max_silence / 5, 1), 30))}",
            "-oServerAliveCountMax=2",
            f"-oConnectTimeout={int(min(max(max_silence, 5), 30))}",
            script=_watch_script(pid, mark),
        )
        # Its output is the input of each ssh in turn.
        self._order = last_will("echo", "stop")
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._dial()

    def _dial(self) -> None:
        name = f"the tunnel to {self._host.text}"
        self.process = WorkerProcess(self._command, name=name, stdin=self._order.popen.stdout)

    def await_open(self, deadline: float) -> None:
        """Returns once the tunnel is open, and keeps it so from then on."""
        self.process.expect(_READY, deadline)
        threading.Thread(target=self._keep_open, name="tensorwire-tunnel", daemon=True).start()

    def _keep_open(self) -> None:
        pause = _FIRST_PAUSE
        while True:
            since = time.monotonic()
            self.process.popen.wait()
            lasted = time.monotonic() - since > _LONGEST_PAUSE
            pause = _FIRST_PAUSE if lasted else min(2 * pause, _LONGEST_PAUSE)
            self._closing.wait(pause)
            with self._lock:
                if self._closing.is_set():
                    return
                self.process.kill()
                self._dial()

    def ask_to_stop(self) -> None:
        """Sends the order to stop the worker, on a new connection if there is none."""
        with self._lock:
            self._closing.set()
            if self.process.popen.poll() is not None:
                self.process.kill()
                self._dial()
        self._order.ask_to_stop()

    def stop(self, deadline: float) -> None:
        """Waits for the order to take effect, and closes the tunnel."""
        self.process.stop(deadline)
        self._order.kill()
        self._reservation.close()
        self._cancel_forward()

    def _cancel_forward(self) -> None:
        """Takes the forward from a ControlMaster of the user's, which would keep it."""
        settings = WorkerProcess(self._host.command(self._ssh, "-G"))
        try:
            path = settings.expect("controlpath ", time.monotonic() + _LONGEST_PAUSE)
        except Error:  # there is none
            return
        finally:
            settings.kill()
        # With the user's config and options, ssh would cancel the forwards in those too.
        bare = [self._ssh[0], "-F", os.devnull, "-S", path.replace("%", "%%")]
        WorkerProcess(self._host.command(bare, "-Ocancel", self._forward)).stop()
