"""Workers that are the tasks of one `srun`."""

import math
import os
import re
import threading
import time
from collections.abc import Sequence

from .. import _bridge
from .._cli import CUDA_VARIABLE, OPENBLAS_VARIABLE, binary_path, worker_environment
from .._core.process import GREETING, WorkerProcess, last_will
from .cluster import Cluster, connection_options, seconds
from .connection import Teardown
from .launch import (
    count,
    join_address,
    program,
    remote_credentials,
    words,
    worker_options,
)
from .spec import Task

# A node is dialed by the address that Slurm itself uses. It listens on all of its own, since a
# host often resolves its own name to loopback. The signals that warn a job of its end go to every
# process, and the workers must stay for the checkpoint.
_TASK = """
trap "" HUP USR1 USR2 ALRM XCPU
node=$(sinfo --noheader --all --Node --nodes="$SLURMD_NODENAME" --format=%o | head -n 1)
node=${node:-$(uname -n)}
case $node in 127.* | localhost) listen=$node ;; ::1) listen="[::1]" ;; *) listen= ;; esac
echo "running on $node $SLURM_JOB_ID"
"$@" --listen="$listen:0" --task="$SLURM_PROCID" --threads="${SLURM_CPUS_PER_TASK:-0}"
status=$?
echo "exited with $status"
exit $status
"""
_REPORT = rf"\s*([0-9]+): (running on |{GREETING}|exited with )(.*)"
_SHAPE_OF_TASKS = (
    "SLURM_CPUS_PER_TASK",
    "SLURM_NTASKS_PER_NODE",
    "SLURM_TRES_PER_TASK",
    "SRUN_CPUS_PER_TASK",
)
_STOP_WAIT = 10.0


def _environment(workers: int) -> dict[str, str]:
    """Returns srun's environment, less what describes this process's step rather than ours."""
    stale: tuple[str, ...] = ("SLURM_CPU_BIND", "SLURM_MEM_BIND")
    if "SLURM_JOB_ID" in os.environ and str(workers) != os.environ.get("SLURM_NTASKS", "1"):
        stale += _SHAPE_OF_TASKS
    return {name: value for name, value in os.environ.items() if not name.startswith(stale)}


def _log_options(srun_options: Sequence[str]) -> list[str]:
    """Sends the workers' log to the file named for their output, which we must read ourselves."""
    named = re.findall(
        r"\0(?:--out(?:p|pu|put)?[=\0]|-o\0?)([^\0]+)", "\0".join(["", *srun_options])
    )
    return [f"--error={name}" for name in named]


class _Step:
    """An srun. It copies its input to every task, so that they all end when this process does."""

    def __init__(self, workers: int, srun_options: Sequence[str], options: Sequence[str]) -> None:
        srun, scancel = program("srun", "SlurmCluster"), program("scancel", "SlurmCluster")
        inside = "SLURM_JOB_ID" in os.environ
        name = f"tensorwire-{os.urandom(8).hex()}"
        found = worker_environment()
        libraries = [f"{name}={found.get(name, '')}" for name in (OPENBLAS_VARIABLE, CUDA_VARIABLE)]
        command = [
            *(srun, *(["--overlap"] if inside else []), *_log_options(srun_options), *srun_options),
            *(f"--ntasks={workers}", f"--job-name={name}"),
            *("--label", "--input=all", "--output=all"),
            *("--kill-on-bad-exit=0", "--wait=0", "--no-kill"),  # one worker's end is not all's
            *("/bin/sh", "-c", _TASK, "sh", "env", *libraries),
            *(str(binary_path()), "worker", *options),
        ]
        self.process = WorkerProcess(command, _environment(workers), name="the Slurm job")
        # A job that is still in the queue reads no input. An allocation that we are in is not ours.
        cancel = [scancel, f"--user={os.getuid()}", f"--name={name}"]
        self._cancel = None if inside else last_will(*cancel)
        self._workers = workers
        self.job_id = ""
        self.addresses: dict[int, str] = {}

    def _next_report(self, deadline: float) -> tuple[int, str, str] | None:
        while (line := self.process.read_line(deadline)) is not None:
            if match := re.fullmatch(_REPORT, line):
                return int(match[1]), match[2], match[3].strip()
        return None

    def await_serving(self, deadline: float) -> None:
        """Returns once every worker has announced its address."""
        nodes: dict[int, str] = {}
        while len(self.addresses) < self._workers:
            report = self._next_report(deadline)
            if report is None or report[1] == "exited with ":
                raise self.process.failure()
            task, kind, text = report
            if kind == GREETING:
                self.addresses[task] = join_address(nodes[task], text.rpartition(":")[2])
            else:
                nodes[task], self.job_id = text.split()

    def report_exits(self, cluster: int) -> None:
        """Tells the core of each worker that ends, until srun does."""
        while report := self._next_report(math.inf):
            how = f"has exited (status {report[2]})"
            _bridge.worker_exited(cluster, self.addresses[report[0]], how)
        for address in self.addresses.values():
            _bridge.worker_exited(cluster, address, f"ended with Slurm job {self.job_id}")

    def stop(self) -> None:
        """Lets running workers end, so that the job completes, and cancels what is left."""
        deadline = time.monotonic() + _STOP_WAIT
        if not self.job_id:
            self.process.popen.terminate()
        self.process.stop(deadline)
        if self._cancel is not None:
            self._cancel.stop(time.monotonic() + _STOP_WAIT)


class SlurmCluster(Cluster):
    """Starts workers as the tasks of a Slurm job, and connects.

    Inside an allocation it uses that. Elsewhere it submits a job, and waits for it for
    `queue_timeout` seconds, or without end. The workers and a submitted job end with the client.
    The nodes must see this installation at the same path, and this process must reach their ports.

    `srun_options` are more arguments for `srun`, such as `["--time=30", "--cpus-per-task=8"]`. The
    other options are `LocalCluster`'s.
    """

    def __init__(
        self,
        workers: int,
        *,
        srun_options: str | Sequence[str] = (),
        queue_timeout: float | None = None,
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
        workers, srun_options = count("workers", workers), words("srun_options", srun_options)
        wait = math.inf if queue_timeout is None else seconds("queue_timeout", queue_timeout)
        connection = connection_options(timeout, failure_timeout, lease, shared_memory)
        options = worker_options(
            devices_per_worker,
            memory_limit,
            data_dir,
            spill_dir,
            accelerator,
            accelerator_memory_limit,
        )
        options.append("--credentials=-")

        teardown = Teardown()
        try:
            credentials, secrets = remote_credentials(credentials, teardown)
            step = self._step = _Step(workers, srun_options, options)
            teardown.steps.append(step.stop)
            step.process.send(secrets, connection["timeout"])
            step.await_serving(time.monotonic() + wait)
        except BaseException:
            teardown.run()
            raise
        tasks = [Task("worker", i, step.addresses[i]) for i in range(workers)]
        super().__init__(tasks, credentials=credentials, _teardown=teardown, **connection)
        threading.Thread(
            target=step.report_exits, args=[teardown.cluster], name="tensorwire-slurm", daemon=True
        ).start()

    @property
    def job_id(self) -> str:
        """The Slurm job that the workers run in."""
        return self._step.job_id

    @property
    def log(self) -> str:
        """The last lines that `srun` and the workers logged, each with its task's number."""
        return self._step.process.log
