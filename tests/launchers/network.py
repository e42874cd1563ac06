"""Hosts for tests, and a slow network between them. It needs root.

A host has its own network, name, process ids and home folder. None of those namespaces has a name,
and all end with the host's first process, which ends with this one. So nothing can be left behind.

Not every kernel has netem, so packets pass through TUN devices and this process, which delays
them, counts them, and can drop them.
"""

import collections
import contextlib
import ctypes
import fcntl
import os
import select
import socket
import struct
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.clusters.daemons import need

_CLONE_NEWNET, _TUNSETIFF, _IFF_TUN, _IFF_NO_PI = 0x40000000, 0x400454CA, 0x1, 0x1000
_MTU = 9000
# `cat` holds the host up, while the shell reaps orphans.
_FIRST_PROCESS = """
set -e
hostname "$1"
mount -t tmpfs home "$2"
ip link set lo up
ip address add "$3/24" dev net
ip link set net mtu $4 txqueuelen 4096 up
echo ready
cat
exit
"""


class Host:
    def __init__(self, name, address, home):
        self.name, self.address = name, address
        command = [need("unshare"), "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
        command += ["sh", "-c", _FIRST_PROCESS, "sh", name, home, address, str(_MTU)]
        with ThreadPoolExecutor(1) as thread:  # only that thread moves to the new network
            self.device, self._process = thread.submit(self._boot, command).result()
        assert self._process.stdout.readline() == b"ready\n"
        (self._first,) = psutil.Process(self._process.pid).children()
        #: What runs a command on the host.
        self.prefix = [need("nsenter"), f"--target={self._first.pid}", "--net", "--uts", "--pid"]
        self.prefix += ["--mount", f"--wd={os.getcwd()}"]

    @staticmethod
    def _boot(command):
        if ctypes.CDLL(None).unshare(_CLONE_NEWNET):
            pytest.skip("cannot make a network namespace")
        try:
            device = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
        except OSError as error:
            pytest.skip(f"cannot make a TUN device: {error}")
        fcntl.ioctl(device, _TUNSETIFF, struct.pack("16sH22x", b"net", _IFF_TUN | _IFF_NO_PI))
        env = os.environ | {"PATH": f"{os.environ['PATH']}:{os.path.dirname(need('ip'))}"}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        return device, subprocess.Popen(command, env=env, **pipes)

    def workers(self):
        """Returns the host's workers, with the process ids that they have outside it."""
        space = os.readlink(f"/proc/{self._first.pid}/ns/pid")
        found = []
        for process in psutil.process_iter(["name"]):
            with contextlib.suppress(OSError):
                ours = process.info["name"] == "tensorwire"
                if ours and os.readlink(f"/proc/{process.pid}/ns/pid") == space:
                    found.append(process)
        return found

    def power_off(self):
        """Ends every process of the host."""
        self._process.communicate()


class Network:
    """Carries IPv4 packets between hosts, each after `delay` seconds."""

    def __init__(self, delay):
        self.delay = delay
        #: Bytes by source and destination.
        self.carried = collections.Counter()
        #: Addresses that send and get nothing.
        self.unplugged = set()
        #: Every packet is searched for these, and `seen` has those that were found.
        self.sought, self.seen = set(), set()
        self._hosts = {}
        self._running = True
        self._thread = threading.Thread(target=self._route, daemon=True)

    def __enter__(self):
        if os.geteuid() != 0:
            pytest.skip("network namespaces need root")
        self._thread.start()
        return self

    def add(self, name, address, home):
        host = Host(name, address, home)
        self._hosts = self._hosts | {address: host}
        return host

    def _route(self):
        travelling = collections.deque()
        while self._running:
            wait = max(travelling[0][0] - time.monotonic(), 0) if travelling else 0.02
            devices = [host.device for host in self._hosts.values()]
            for device in select.select(devices, [], [], wait)[0]:
                travelling.append((time.monotonic() + self.delay, os.read(device, _MTU)))
            while travelling and travelling[0][0] <= time.monotonic():
                self._deliver(travelling.popleft()[1])

    def _deliver(self, packet):
        ends = socket.inet_ntoa(packet[12:16]), socket.inet_ntoa(packet[16:20])
        if packet[0] >> 4 == 4 and ends[1] in self._hosts and self.unplugged.isdisjoint(ends):
            self.carried[ends] += len(packet)
            self.seen.update(text for text in self.sought if text in packet)
            os.write(self._hosts[ends[1]].device, packet)

    def __exit__(self, *_):
        self._running = False
        self._thread.join()
        for host in self._hosts.values():
            if host._process.returncode is None:
                host.power_off()
            os.close(host.device)
