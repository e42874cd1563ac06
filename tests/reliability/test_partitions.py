"""Partitions between hosts, in network namespaces that the test makes and removes."""

import contextlib
import os
import shutil
import subprocess
import sys

import pytest

from tests.support import command, worker

PROGRAM = """if True:
    import subprocess, sys
    import tensorwire as tw
    from tests.support import unstalled_time
    first, second, credentials, namespace = sys.argv[1:]

    def route(action, address):
        host = address.split(":")[0]
        subprocess.run(["ip", "-n", namespace, "route", action, "blackhole", host], check=True)

    def outcome(make):
        start = unstalled_time()
        try:
            return make().tolist()[:2]
        except tw.errors.UnavailableError as error:
            assert unstalled_time() - start < 1 + 2
            return str(error)

    with tw.connect([first, second], credentials=credentials, failure_timeout=1) as cluster:
        w0, w1 = cluster.devices
        x = tw.arange(100_000, device=w0)
        assert outcome(lambda: x.to_device(w1)) == [0, 1]

        route("add", second)  # the workers lose each other, but the client reaches both
        message = outcome(lambda: x.to_device(w1))
        assert "cannot reach worker /job:worker/replica:0/task:1" in message
        assert outcome(lambda: x + 1) == [1, 2]
        route("del", second)
        assert outcome(lambda: x.to_device(w1)) == [0, 1]

        route("add", "10.213.0.1")  # the first worker loses the client
        assert first in outcome(lambda: x + 1)
        assert outcome(lambda: tw.ones(2, device=w1)) == [1, 1]
        route("del", "10.213.0.1")
        while not cluster.stats()[0]["alive"]:
            pass
        assert outcome(lambda: x) == [0, 1]
"""


def ip(*args):
    return subprocess.run(["ip", *args], capture_output=True, check=True)


@pytest.fixture
def hosts():
    """Three namespaces on a bridge that lies in the first, with addresses ending in 1, 2 and 3."""
    if shutil.which("ip") is None or os.geteuid() != 0:
        pytest.skip("network namespaces need iproute2 and root")
    names = [f"tensorwire-{os.getpid()}-{i}" for i in range(3)]
    with contextlib.ExitStack() as stack:
        for name in names:
            try:
                ip("netns", "add", name)
            except subprocess.CalledProcessError as error:
                pytest.skip(f"cannot make a network namespace: {error.stderr.decode()}")
            stack.callback(ip, "netns", "delete", name)
        hub = names[0]
        ip("-n", hub, "link", "add", "net", "type", "bridge")
        for i, name in enumerate(names):
            if i:
                ip("-n", hub, "link", "add", f"to{i}", "type", "veth", "peer", "net", "netns", name)
                ip("-n", hub, "link", "set", f"to{i}", "master", "net", "up")
            ip("-n", name, "address", "add", f"10.213.0.{i + 1}/24", "dev", "net")
            ip("-n", name, "link", "set", "net", "up")
        yield names


def test_partitions_fail_waits_and_heal(hosts, tmp_path):
    def inside(host):
        return ["ip", "netns", "exec", host]

    keys = tmp_path / "keys"
    command("credentials", keys)
    with (
        worker("--credentials", keys, listen="10.213.0.2:0", prefix=inside(hosts[1])) as first,
        worker("--credentials", keys, listen="10.213.0.3:0", prefix=inside(hosts[2])) as second,
        worker("--insecure", listen="0.0.0.0:0", prefix=inside(hosts[2])) as insecure,
    ):
        assert insecure.address.startswith("0.0.0.0:")
        arguments = [first.address, second.address, keys, hosts[1]]
        done = subprocess.run(
            [*inside(hosts[0]), sys.executable, "-c", PROGRAM, *arguments],
            capture_output=True,
            text=True,
            timeout=60,
            check=False,
        )
        assert done.returncode == 0, done.stderr
