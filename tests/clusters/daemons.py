"""A real sshd and a real one-node Slurm, with their own configs and keys, on loopback only."""

import contextlib
import getpass
import os
import shutil
import socket
import subprocess
from pathlib import Path

import psutil
import pytest

from tests.support import eventually

# All that docs/clusters.md says a host needs. Python is not among them.
HOST_PROGRAMS = "chmod grep gzip head mkdir mktemp mv rm sh sleep uname".split()  # noqa: SIM905


def need(name):
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:/sbin")
    if path is None:
        pytest.skip(f"{name} is not installed")
    return path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def listening(pid):
    """Returns the IP addresses that a process listens on."""
    sockets = psutil.Process(pid).net_connections("tcp")
    return {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN}


def write_program(path, script):
    path.parent.mkdir(exist_ok=True)
    path.unlink(missing_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


@contextlib.contextmanager
def daemon(log, *command, ready, env=None):
    with open(log, "w") as output:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=env
        )
    try:
        eventually(lambda: process.poll() is not None or ready(process.pid))
        assert process.poll() is None, log.read_text()
        yield process
    finally:
        with contextlib.suppress(psutil.Error):
            for child in psutil.Process(process.pid).children(recursive=True):
                child.kill()
        process.kill()
        process.wait()


class Sshd:
    """Serves two loopback addresses. The alias `odd` has a config such as people log in with."""

    def __init__(self, folder, *settings, addresses=("127.0.0.1", "127.0.0.2")):
        self.folder, self.port, self.user = folder, free_port(), getpass.getuser()
        self.home, self.bin = folder / "home", folder / "bin"
        self.options = ["-F", str(folder / "ssh_config")]
        self._settings, self._addresses = settings, addresses

    def configure(self):
        keygen, _ = need("ssh-keygen"), need("ssh")
        folder = self.folder
        self.home.mkdir()
        self.bin.mkdir()
        for name in HOST_PROGRAMS:
            (self.bin / name).symlink_to(need(name))
        (self.home / ".bashrc").write_text("printf 'a login script that talks'\n")
        for name in ("host_key", "user_key"):
            subprocess.run([keygen, "-qt", "ed25519", "-N", "", "-f", folder / name], check=True)
        (folder / "known_hosts").write_text(f"ours {(folder / 'host_key.pub').read_text()}")
        settings = [
            *self._settings,
            *(f"ListenAddress {address}:{self.port}" for address in self._addresses),
            f"HostKey {folder}/host_key",
            f"AuthorizedKeysFile {folder}/user_key.pub",
            f"SetEnv HOME={self.home} PATH={self.bin}",
            "PermitUserRC no\nPidFile none\nStrictModes no\nUsePAM no\n",
        ]
        (folder / "sshd_config").write_text("\n".join(settings))
        (folder / "ssh_config").write_text(
            f"""
            Host odd
                HostName 127.0.0.2
                RequestTTY force
                RemoteCommand tmux attach
                LogLevel QUIET
                ExitOnForwardFailure yes
                LocalForward 127.0.0.1:{self.port} 127.0.0.1:{self.port}
            Host *
                Port {self.port}
                IdentityFile {folder}/user_key
                IdentitiesOnly yes
                IdentityAgent none
                HostKeyAlias ours
                UserKnownHostsFile {folder}/known_hosts
                KexAlgorithms curve25519-sha256
            """
        )
        if os.geteuid() == 0:  # Debian's service makes this when it starts
            Path("/run/sshd").mkdir(exist_ok=True)

    @contextlib.contextmanager
    def running(self):
        command = [need("sshd"), "-D", "-e", "-f", self.folder / "sshd_config"]
        self.configure()
        with daemon(self.folder / "log", *command, ready=lambda pid: len(listening(pid)) == 2):
            yield self


@contextlib.contextmanager
def slurm(folder):
    """Gives the variables that lead Slurm's programs to a cluster of one node with four CPUs.

    Slurm listens on every address or on that of the host's name, so its programs run where the
    host is called localhost.
    """
    munged, unshare, hostname = need("munged"), need("unshare"), need("hostname")
    programs = {name: need(name) for name in ("slurmctld", "slurmd", "srun", "salloc")}
    if os.geteuid() != 0 or subprocess.run([unshare, "--uts", "true"]).returncode != 0:
        pytest.skip("Slurm needs root, and a UTS namespace to stay on loopback")
    for name, path in programs.items():
        script = f"""exec {unshare} --uts sh -c '{hostname} localhost; exec "$@"' sh {path} "$@" """
        write_program(folder / "bin" / name, script)
    (folder / "key").write_bytes(os.urandom(128))
    (folder / "key").chmod(0o600)
    (folder / "slurm.conf").write_text(
        f"""
        ClusterName=test
        SlurmctldHost=localhost(127.0.0.1)
        SlurmctldPort={free_port()}
        SlurmdPort={free_port()}
        CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
        AuthInfo=socket={folder}/munge
        SlurmUser=root
        StateSaveLocation={folder}/state
        SlurmdSpoolDir={folder}/spool
        SlurmctldPidFile={folder}/slurmctld.pid
        SlurmdPidFile={folder}/slurmd.pid
        SlurmdParameters=config_overrides
        ProctrackType=proctrack/linuxproc
        TaskPlugin=task/none
        MpiDefault=none
        MailProg=/bin/true
        SelectType=select/cons_tres
        SelectTypeParameters=CR_CPU
        ReturnToService=2
        NodeName=localhost NodeAddr=127.0.0.1 CPUs=4
        PartitionName=main Nodes=localhost Default=YES State=UP
        """
    )
    variables = {"SLURM_CONF": f"{folder}/slurm.conf", "PATH": f"{folder}/bin:{os.environ['PATH']}"}
    env = {k: v for k, v in os.environ.items() if not k.startswith("SLURM")} | variables

    def idle(_):
        states = subprocess.run(["sinfo", "-ho%T"], env=env, capture_output=True, text=True)
        return states.stdout.strip() == "idle"

    files = [f"--{name}-file={folder}/{name}" for name in ("key", "pid", "seed")]
    munge = [munged, "--foreground", "--force", f"--socket={folder}/munge", *files]
    with (
        daemon(folder / "munged.log", *munge, ready=lambda _: (folder / "munge").exists()),
        daemon(folder / "slurmctld.log", "slurmctld", "-D", ready=listening, env=env) as controller,
        daemon(folder / "slurmd.log", "slurmd", "-D", ready=idle, env=env) as node,
    ):
        assert listening(controller.pid) == listening(node.pid) == {"127.0.0.1"}
        yield variables
