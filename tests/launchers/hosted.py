"""Checks that the launchers for Dask and for Ray share."""

import os
from pathlib import Path

import numpy as np
import psutil

import tensorwire as tw
from tests.support import command, eventually


def running_workers():
    """The process ids of all workers. These tests have a namespace for process ids too."""
    return {
        process.pid
        for process in psutil.process_iter(["name", "status"])
        if process.info["name"] == "tensorwire" and process.info["status"] != psutil.STATUS_ZOMBIE
    }


def pids(cluster):
    return {worker.pid for worker in cluster.workers}


def await_replacement(cluster, old, count):
    eventually(lambda: len(now := pids(cluster)) == count and old.pid not in now, 60)
    assert cluster.addresses == [worker.address for worker in cluster.workers]
    assert cluster.mesh.shape == (count,)


def computed(mesh):
    """Returns an array that every worker has a shard of, and its value."""
    x = tw.reshape(tw.arange(60_000, dtype=tw.float64, device=mesh), (600, 100))
    return (x * x + 1).wait(), np.arange(60_000.0).reshape(600, 100) ** 2 + 1


def check_works(cluster):
    x, expected = computed(cluster.mesh)
    np.testing.assert_array_equal((x - x[::-1]).numpy(), expected - expected[::-1])


def check_secrecy(cluster, logs):
    """Checks that workers demand TLS, and that no process or log shows the credentials."""
    assert "TLS" in command("status", cluster.addresses[0]).stdout
    shown = [logs]
    for process in psutil.process_iter(["cmdline", "environ"]):
        shown.append(str(process.info))
    token = Path(cluster.credentials, "token").read_text().strip()
    key = Path(cluster.credentials, "key.pem").read_text().splitlines()[1]
    assert not [secret for secret in (token, key) if secret in "".join(shown)]


def threads_of(worker):
    (option,) = (x for x in psutil.Process(worker.pid).cmdline() if x.startswith("--threads="))
    return int(option.partition("=")[2])


def check_nothing_is_left(credentials):
    eventually(lambda: not running_workers() and not os.path.exists(credentials))
