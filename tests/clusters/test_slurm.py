"""SlurmCluster against a real Slurm with one node."""

import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import psutil
import pytest

import tensorwire as tw
from tests.clusters import daemons
from tests.support import client, command, eventually, is_gone, within


@pytest.fixture(scope="module")
def variables():
    # The path of a Unix socket must be short.
    with tempfile.TemporaryDirectory() as folder, daemons.slurm(Path(folder)) as variables:
        yield variables


@pytest.fixture(autouse=True)
def slurm(variables, monkeypatch):
    for name in [name for name in os.environ if name.startswith("SLURM")]:
        monkeypatch.delenv(name)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    yield
    eventually(lambda: not queue())


def queue(*options):
    listing = ["squeue", "--noheader", "--format=%T", *options]
    return subprocess.run(listing, capture_output=True, text=True, check=True).stdout.split()


def pids(cluster):
    def logged():
        found = sorted(re.findall(r"(\d+): .* pid=(\d+)", cluster.log))
        return len(found) == len(cluster.addresses) and [int(pid) for _, pid in found]

    return eventually(logged)


def test_a_job_is_submitted_used_and_ended():
    with tw.SlurmCluster(2, srun_options="--time=5 -c 2", shared_memory=False) as cluster:
        assert queue("--jobs", cluster.job_id) == ["RUNNING"]
        first, second = cluster.devices
        a = np.random.default_rng(0).normal(size=(50, 50))
        x = tw.asarray(a, device=first).to_device(second)
        np.testing.assert_allclose(tw.linalg.inv(x).numpy() @ a, np.eye(50), atol=1e-9)

        workers = [psutil.Process(pid) for pid in pids(cluster)]
        token = Path(cluster.credentials, "token").read_text().strip()
        for worker in workers:
            assert daemons.listening(worker.pid) == {"127.0.0.1"}
            assert "--threads=2" in worker.cmdline()
            assert token not in str([worker.cmdline(), worker.environ()])
        assert "TLS" in command("status", cluster.addresses[0]).stdout
    assert all(is_gone(worker.pid) for worker in workers)
    eventually(lambda: queue("--states=all", "--jobs", cluster.job_id) == ["COMPLETED"])


def test_the_end_of_a_worker_or_of_the_job_is_reported_at_once():
    with tw.SlurmCluster(2, failure_timeout=100) as cluster, within(60):
        lost, kept = (tw.ones(2, device=device).wait() for device in cluster.devices)
        os.kill(pids(cluster)[0], signal.SIGKILL)
        with pytest.raises(tw.errors.UnavailableError, match="has exited"):
            lost.numpy()
        assert kept.tolist() == [1, 1]

        survivor = pids(cluster)[1]
        subprocess.run(["scancel", cluster.job_id], check=True)
        eventually(lambda: is_gone(survivor))
        with pytest.raises(tw.errors.UnavailableError):
            kept.numpy()


def test_workers_outlast_the_warning_to_checkpoint():
    with tw.SlurmCluster(1, srun_options="--signal=USR1@60") as cluster:
        x = tw.ones(2, device=cluster.devices[0]).wait()
        worker = psutil.Process(pids(cluster)[0])
        subprocess.run(["scancel", "--signal=USR1", cluster.job_id], check=True)
        for name in ("USR1", "USR2", "HUP", "ALRM", "XCPU"):  # scancel does not wait for delivery
            for process in (worker.parent(), worker):
                process.send_signal(signal.Signals[f"SIG{name}"])
        assert x.tolist() == [1, 1]
        worker.kill()
        eventually(lambda: is_gone(worker.pid))
        with pytest.raises(tw.errors.UnavailableError, match="status 137"):  # the shell says so
            x.numpy()


@pytest.mark.parametrize(
    "options", ["--output={}/%j.log", "-o {}/%j.log", "-o/dev/null --error {}/%j.log"]
)
def test_the_log_goes_to_the_file_that_is_named(options, tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_STDOUTMODE", os.devnull)
    with tw.SlurmCluster(1, srun_options=options.format(tmp_path), queue_timeout=30) as cluster:
        assert float(tw.ones((), device=cluster.devices[0])) == 1
    assert "pid=" in (tmp_path / f"{cluster.job_id}.log").read_text()


def test_an_allocation_is_used_and_left_running():
    source = """if True:
        import os, subprocess, tensorwire as tw
        with tw.SlurmCluster(2) as cluster:
            assert cluster.job_id == os.environ["SLURM_JOB_ID"]
            print(sum(float(tw.ones((), device=d)) for d in cluster.devices), flush=True)
        subprocess.run(["squeue", "--noheader", "--format=%T"])
    """
    # The client is itself a step, which holds every CPU of the job.
    job = ["salloc", "--ntasks=1", "--cpus-per-task=2", "srun", sys.executable, "-c", source]
    done = subprocess.run(job, capture_output=True, text=True, timeout=100)
    assert done.stdout.split() == ["2.0", "RUNNING"], done.stderr


@pytest.mark.parametrize(("options", "state"), [("", "RUNNING"), ("--hold", "PENDING")])
def test_a_killed_client_leaves_no_job(options, state):
    source = """
        print("starting")
        cluster = tw.SlurmCluster(1, srun_options=sys.argv[1])
        input("up\\n")
    """
    with client(source, options) as process:
        assert process.stdout.readline() == "starting\n"
        assert state == "PENDING" or process.stdout.readline() == "up\n"
        eventually(lambda: queue() == [state])
        helpers = [child.pid for child in psutil.Process(process.pid).children(recursive=True)]
    eventually(lambda: not queue() and all(map(is_gone, helpers)))


@pytest.mark.parametrize(
    ("options", "output"),
    [
        ({"srun_options": ["--partition=none"]}, "Invalid partition name"),
        ({"data_dir": "/no/such/folder"}, "cannot use the data directory"),
        ({"srun_options": ["--hold"], "queue_timeout": 1}, "did not start in time"),
    ],
)
def test_a_failed_start_shows_the_error_output(options, output):
    with pytest.raises(tw.errors.Error, match=output):
        tw.SlurmCluster(2, **options)


def test_a_task_has_its_accelerator(plugin):
    with tw.SlurmCluster(1, accelerator=plugin, accelerator_memory_limit=1 << 20) as cluster:
        assert [each["memory_limit"] for each in cluster.stats()[0]["accelerators"]] == [1 << 20]
