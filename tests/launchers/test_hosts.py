"""SSHCluster, a mesh and recovery on three hosts and a client's, with 10 ms round trips."""

import ast
import contextlib
import subprocess
from pathlib import Path

import pytest

from tests.clusters.daemons import Sshd, need
from tests.launchers.network import Network
from tests.support import client, eventually

ADDRESSES = ["10.214.0.1", "10.214.0.2", "10.214.0.3"]
CLIENT = "10.214.0.9"
# Runs each line of its input, and answers with the value of `answer`.
INTERPRETER = """
    import os, socket, time

    cluster = tw.SSHCluster(sys.argv[1], ssh_options=sys.argv[2:], timeout=60, failure_timeout=3)

    def advance(x, steps):
        for _ in range(steps):
            x = (x + x[::-1] * 3 + x.sum(0)) % 1009
        return x

    def first(xp, **where):
        return xp.reshape(xp.arange(90_000, **where), (900, 100))

    for line in sys.stdin:
        answer = None
        exec(line)
        print(repr(answer))
"""


class Site:
    """The hosts, each with an sshd, and a client that has launched workers on them."""

    def __init__(self, stack, folder):
        self.network = stack.enter_context(Network(delay=0.005))
        sshd = Sshd(folder, addresses=ADDRESSES)
        sshd.configure()
        self.hosts = [self.network.add(f"node{i}", x, sshd.home) for i, x in enumerate(ADDRESSES)]
        self.desk = self.network.add("desk", CLIENT, sshd.home)
        for host in self.hosts:  # it binds the one address that its host has, and detaches
            subprocess.run([*host.prefix, need("sshd"), "-f", folder / "sshd_config"], check=True)
        arguments = [",".join(ADDRESSES), *sshd.options]
        self.client = stack.enter_context(client(INTERPRETER, *arguments, prefix=self.desk.prefix))
        stack.callback(self.desk.power_off)
        self.run("pass")

    def run(self, line):
        print(line, file=self.client.stdin, flush=True)
        answer = self.client.stdout.readline()
        assert answer, self.client.stderr.read()
        return ast.literal_eval(answer.strip())

    def is_right(self, steps):
        return self.run(f"answer = np.array_equal(x.numpy(), advance(first(np), {steps}))")


@pytest.fixture
def site(tmp_path):
    with contextlib.ExitStack() as stack:
        yield Site(stack, tmp_path)


def test_a_mesh_spans_hosts_in_secret_and_ends_with_its_client(site):
    network = site.network
    for host in site.hosts:
        (worker,) = host.workers()
        assert Path(worker.exe()).parts[-4:-2] == (".cache", "tensorwire")
        assert f"--listen={host.address}:0" in worker.cmdline()

    token = Path(site.run("answer = cluster.credentials"), "token").read_text().strip()
    text = b"plain as day. "
    network.sought = {text, token.encode()}
    site.run(f"y = tw.asarray(np.frombuffer({text} * 30_000, 'u1'), device=cluster.mesh)")
    assert site.run(f"answer = tw.roll(y, 200_004).numpy().tobytes() == {text} * 30_000")
    site.run("x = advance(first(tw, device=cluster.mesh), 3)")
    assert site.is_right(3)
    for a, b in [(0, 2), (2, 0)]:  # directly, and not through memory that they share
        assert network.carried[ADDRESSES[a], ADDRESSES[b]] > 3 * 240_000
    assert not network.seen

    # The search does find what travels in the clear.
    site.run(f"socket.socket(type=socket.SOCK_DGRAM).sendto({text}, ('{ADDRESSES[0]}', 9))")
    eventually(lambda: network.seen == {text})

    print("os.kill(os.getpid(), 9)", file=site.client.stdin, flush=True)
    eventually(lambda: not any(host.workers() for host in site.hosts))


def test_a_job_outlives_a_cut_a_killed_worker_and_a_host_that_vanishes(site):
    site.run("x = advance(first(tw, device=cluster.mesh), 2).wait()")

    site.network.unplugged = {ADDRESSES[0]}
    site.run("x = advance(x, 2); time.sleep(0.5)")
    site.network.unplugged = set()
    assert site.is_right(4)

    site.run("x = advance(x, 2)")
    site.hosts[1].workers()[0].kill()
    site.run("x = advance(x, 2)")
    assert site.is_right(8)

    site.network.unplugged = {ADDRESSES[2]}  # so that no one is told
    site.hosts[2].power_off()
    site.run("x = advance(x, 2)")
    assert site.is_right(10)

    site.run("cluster.close()")
    assert not site.hosts[0].workers()
