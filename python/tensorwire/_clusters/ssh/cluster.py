"""Starting workers over SSH, and connecting to them."""

import os
import time
from collections.abc import Sequence

from ... import _bridge
from ...errors import InvalidArgumentError, UnavailableError
from ..cluster import Cluster, connection_options
from ..connection import Teardown
from ..launch import (
    join_address,
    program,
    remote_credentials,
    share_of_gpus,
    start_time,
    words,
    worker_options,
)
from ..spec import Task
from .bundle import openblas_bundle, worker_bundle
from .hosts import Host, is_loopback, parse_hosts
from .shell import Shell
from .tunnel import SSH_FAILED, Tunnel

# By default, sshd starts to refuse when ten logins are under way. The hosts may share a jump host.
_LOGINS_AT_ONCE = 8
_STOP_WAIT = 5.0


class SSHWorker:
    """One of an `SSHCluster`'s processes."""

    def __init__(self, host: Host, shell: Shell) -> None:
        self._host, self._shell = host, shell
        self._tunnel: Tunnel | None = None
        self._mark = os.urandom(16).hex()  # tells the worker from a later process with its id
        self._target = ""
        #: The host, as it was given.
        self.host = host.text
        #: The process id on that host.
        self.pid = 0
        #: This end of the tunnel to the worker.
        self.address = ""

    @property
    def log(self) -> str:
        """The last lines that the worker and its ssh connections logged."""
        return self._shell.process.log + (self._tunnel.process.log if self._tunnel else "")

    def _network_options(self, advertise: str | None, one_machine: bool) -> list[str]:
        """Chooses where to listen: on one address if other workers can use that, else on all."""
        host = advertise or self._shell.arrived_on
        if not advertise and is_loopback(host) and not one_machine:
            host = advertise = self._shell.hostname
        everywhere = advertise and not is_loopback(host)
        self._target = "127.0.0.1" if everywhere else host
        return [f"--listen={join_address('' if everywhere else host, 0)}", f"--advertise={host}"]

    def _open_tunnel(
        self, ssh: Sequence[str], teardown: Teardown, wait: float, max_silence: float
    ) -> Tunnel:
        self.pid, port = self._shell.await_serving(wait)
        target = join_address(self._target, port)
        tunnel = self._tunnel = Tunnel(self._host, ssh, target, self.pid, self._mark, max_silence)
        self.address = tunnel.address
        popen = self._shell.process.popen

        def report(how: str) -> None:
            if 0 <= popen.returncode < SSH_FAILED:  # otherwise the worker may well be alive
                _bridge.worker_exited(teardown.cluster, tunnel.address, f"on {self.host} {how}")

        self._shell.process.on_exit = report
        return tunnel

    def __repr__(self) -> str:
        return f"<SSHWorker {self.host} pid={self.pid}>"


def _stop_all(workers: Sequence[SSHWorker]) -> None:
    for worker in workers:
        worker._shell.process.ask_to_stop()
        if worker._tunnel:
            worker._tunnel.ask_to_stop()
        elif not worker._shell.hostname:  # it is still logging in
            worker._shell.process.kill()
    deadline = time.monotonic() + _STOP_WAIT
    for worker in workers:
        if worker._tunnel:
            worker._tunnel.stop(deadline)
        worker._shell.process.stop(deadline)


class SSHCluster(Cluster):
    """Starts a worker on each host with the system's `ssh` and its config, and connects.

    A host is `"host"` or `"user@host:port"`, and may be listed more than once. It needs no Python:
    the worker and OpenBLAS are copied to its `cache_dir` (`~/.cache/tensorwire`) if they are
    missing. This process needs only the SSH port. Workers dial each other at the addresses that
    SSH arrived on, or at those in `advertise`, one for each host. They end with the client.

    `ssh_options` are more arguments for `ssh`. `timeout` bounds each login and each stall of a
    copy. The other options are `LocalCluster`'s, with paths on the hosts. A host's `python3` is
    asked where the plugin for `accelerator="cuda"` is.
    """

    def __init__(
        self,
        hosts: str | Sequence[str],
        *,
        ssh_options: str | Sequence[str] = (),
        advertise: Sequence[str] | None = None,
        cache_dir: str | os.PathLike[str] | None = None,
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
        listed = parse_hosts("hosts", hosts)
        names = None if advertise is None else parse_hosts("advertise", advertise)
        if names and (len(names) != len(listed) or any(x.user or x.port for x in names)):
            raise InvalidArgumentError("advertise must list a name or IP address for each host")
        connection = connection_options(timeout, failure_timeout, lease, shared_memory)
        timeout, max_silence = connection["timeout"], connection["failure_timeout"]
        cache = None if cache_dir is None else os.fspath(cache_dir)
        options = worker_options(
            devices_per_worker,
            memory_limit,
            data_dir,
            spill_dir,
            accelerator,
            accelerator_memory_limit,
        )
        if any(character in "".join([*options, cache or ""]) for character in "\n\0"):
            raise InvalidArgumentError("an option for another host cannot hold a line break or NUL")
        options += ["--linger", "--credentials=-"]
        ssh = [program("ssh", "SSHCluster"), *words("ssh_options", ssh_options)]
        binary, openblas = worker_bundle(), openblas_bundle()
        bundles = [binary, openblas] if openblas else [binary]
        batches = [slice(i, i + _LOGINS_AT_ONCE) for i in range(0, len(listed), _LOGINS_AT_ONCE)]

        teardown = Teardown()
        started: list[SSHWorker] = []
        #: The processes, in the order of their hosts.
        self.workers: Sequence[SSHWorker] = started
        try:
            credentials, secrets = remote_credentials(credentials, teardown)
            teardown.steps.append(lambda: _stop_all(started))
            for batch in batches:
                for host in listed[batch]:
                    started.append(SSHWorker(host, Shell(host, ssh, timeout)))
                    started[-1]._shell.ask(cache, bundles)
                for worker in started[batch]:
                    worker._shell.hear(bundles)
            machines = [worker._shell.hostname for worker in started]
            one_machine = len(set(machines)) == 1
            for i, worker in enumerate(started):
                network = worker._network_options(names[i].name if names else None, one_machine)
                worker._shell.install()
                share = share_of_gpus(machines, i) if accelerator else []
                arguments = [*options, *network, *share, f"--task={i}"]
                worker._shell.start(binary, openblas, arguments, worker._mark, secrets)
            for batch in batches:
                for tunnel in [
                    worker._open_tunnel(
                        ssh, teardown, start_time(timeout, accelerator), max_silence
                    )
                    for worker in started[batch]
                ]:
                    tunnel.await_open(time.monotonic() + timeout)
        except BaseException:
            teardown.run()
            raise
        tasks = [Task("worker", i, worker.address) for i, worker in enumerate(started)]
        try:
            super().__init__(tasks, credentials=credentials, _teardown=teardown, **connection)
        except UnavailableError as error:
            logs = [_summary(worker) for worker in started if worker.address in str(error)]
            raise UnavailableError("\n".join([str(error), *logs])) from None


def _summary(worker: SSHWorker) -> str:
    lines = worker.log.strip().splitlines()[-5:]
    return "\n".join([f"that is the tunnel to {worker.host}, whose last output was:", *lines])
