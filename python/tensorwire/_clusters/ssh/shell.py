"""The connection that installs a worker on a host and starts it."""

import os
import shlex
import time
from collections.abc import Sequence

from ..._cli import OPENBLAS_VARIABLE
from ..._core.process import WorkerProcess
from ...errors import FailedPreconditionError
from .bundle import Bundle
from .hosts import Host

# `read` takes no more than its line, which leaves the input after it to that line's command.
_SHELL = 'while IFS= read -r line; do eval "$line"; done'
_REPLY = "tensorwire-reply:"
# How long a slow link may take over what ssh and the network have buffered of a file.
_DRAIN_WAIT = 120.0


class Shell:
    """A POSIX shell on a host. Commands, files and credentials all reach it through its input."""

    def __init__(self, host: Host, ssh: Sequence[str], timeout: float) -> None:
        self._host, self._timeout = host, timeout
        options = ["-oClearAllForwardings=yes", "-oServerAliveInterval=30"]
        self.process = WorkerProcess(
            host.command(ssh, *options, script=_SHELL), name=f"the worker on {host.text}"
        )
        self._missing: list[Bundle] = []
        #: What the host calls itself, and its address that the connection arrived on.
        self.hostname = self.arrived_on = ""

    def _run(self, line: str, data: bytes = b"") -> None:
        self.process.send(os.fsencode(line) + b"\n" + data, self._timeout)

    def _reply(self, wait: float = 0) -> str:
        return self.process.expect(_REPLY, time.monotonic() + max(self._timeout, wait))

    def ask(self, cache_dir: str | None, bundles: Sequence[Bundle]) -> None:
        """Asks what the host is and has, without waiting."""
        default = '"${XDG_CACHE_HOME:-$HOME/.cache}/tensorwire"'
        self._run(f"cache={shlex.quote(cache_dir) if cache_dir else default}")
        self._run('case $cache in /*) ;; *) cache="$PWD/${cache#"~/"}" ;; esac')
        self._run(f'echo "{_REPLY}$(uname -sm),$(uname -n),$SSH_CONNECTION"')
        for bundle in bundles:
            self._ask_for(bundle)

    def _ask_for(self, bundle: Bundle) -> None:
        self._run(f'test -f {_cached(bundle.main)}; echo "{_REPLY}$?"')

    def hear(self, bundles: Sequence[Bundle]) -> None:
        """Takes the answers to `ask`, and refuses a host that cannot run our binary."""
        system, self.hostname, connection = self._reply().split(",", 2)
        ours = f"{os.uname().sysname} {os.uname().machine}"
        if system != ours:
            raise FailedPreconditionError(
                f"{self._host.text} is {system}, and this installation's worker is for {ours}: "
                "install Tensorwire there, run `tensorwire worker`, and use connect()"
            )
        self.arrived_on = "".join(connection.split()[2:3]) or "127.0.0.1"
        self._missing = [bundle for bundle in bundles if self._reply() != "0"]

    def install(self) -> None:
        """Copies what the host lacks. A file takes its name only when it is whole."""
        for bundle in self._missing:
            self._ask_for(bundle)  # a host that shares this one's disk may have got it since
            if self._reply() == "0":
                continue
            for name, data in bundle.packed:
                # The host answers first, so that a refusal is not followed by megabytes.
                self._run(
                    f'file={_cached(name)}; (umask 077; mkdir -p "${{file%/*}}") && '
                    f'part=$(mktemp "$file.XXXXXX") || exit; echo {_REPLY}; '
                    f'head -c {len(data)} | gzip -d >"$part" && chmod 700 "$part" && '
                    f'mv -f "$part" "$file" || {{ rm -f "$part"; exit 1; }}; echo {_REPLY}'
                )
                self._reply()
                self.process.send(data, self._timeout)
                self._reply(_DRAIN_WAIT)

    def start(
        self,
        worker: Bundle,
        openblas: Bundle | None,
        options: Sequence[str],
        mark: str,
        line: bytes,
    ) -> None:
        """Starts the worker, with `mark` in its environment and a line of credentials as input."""
        variables = f"TENSORWIRE_LAUNCH={mark}"
        if openblas is not None:
            variables += f" {OPENBLAS_VARIABLE}={_cached(openblas.main)}"
        # The outer shell stays, since ssh reports a killed command as it does a lost connection.
        self._run(
            f"""{variables} sh -c 'echo "{_REPLY}$$"; exec "$@"' sh """
            f"{_cached(worker.main)} worker {shlex.join(options)}; exit $?",
            line,
        )

    def await_serving(self, timeout: float) -> tuple[int, int]:
        """Returns the worker's process id and port."""
        pid = int(self._reply())
        address = self.process.await_address(time.monotonic() + timeout)
        return pid, int(address.rpartition(":")[2])


def _cached(name: str) -> str:
    return f'"$cache"/{shlex.quote(name)}'
