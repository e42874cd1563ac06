"""The memory limit bounds the process, and workers share their cgroup."""

import contextlib
import os
import socket
import subprocess
import time

import psutil
import pytest

import tensorwire as tw
from tests.support import apart, eventually, peak_memory, worker

MIB = 1 << 20


def fill(device, size, total):
    """Makes tensors of one size until they hold `total` bytes or fail, and returns them."""
    kept = []
    with contextlib.suppress(tw.errors.ResourceExhaustedError):
        while batch := min(total // size - len(kept), 200):
            made = [tw.ones(size, dtype=tw.uint8, device=device) for _ in range(batch)]
            kept.extend(x.wait() for x in made)
    return kept


@pytest.mark.parametrize(
    ("sizes", "usable"),
    [
        pytest.param([60 * MIB, 100 * MIB, 45 * MIB, 300 * MIB], 1, id="idle buffers"),
        pytest.param([2 * MIB + 1], 1, id="rounding to huge pages"),
        pytest.param([16 << 10, 300 * MIB, 8 << 10], 1, id="free slabs"),
        pytest.param([(12 << 10) + 1], 0.75, id="rounding of small tensors"),
    ],
)
def test_the_limit_bounds_the_process(tw_cluster_factory, sizes, usable):
    cluster = tw_cluster_factory(1, memory_limit="320MiB")
    for size in sizes:
        assert len(fill(cluster.devices[0], size, 300 * MIB)) >= usable * (300 * MIB // size)
    assert peak_memory(cluster.workers[0].pid) < (320 + 64) * MIB


def test_the_limit_counts_what_is_not_tensors(tw_cluster_factory):
    cluster = tw_cluster_factory(1, memory_limit="160MiB")
    (device,) = cluster.devices
    one = tw.ones((), device=device)
    many = [one + one for _ in range(200_000)]
    assert len(fill(device, 4 * MIB, 160 * MIB)) > 10
    assert peak_memory(cluster.workers[0].pid) < (160 + 64) * MIB
    assert float(many[-1]) == 2


@contextlib.contextmanager
def container(folder, files):
    """Gives a function that starts a worker which finds these files in place of its cgroups."""
    two = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    if "," not in two or subprocess.run(["env", "unshare", "-mn", "true"], check=False).returncode:
        pytest.skip("needs two cores and namespaces")
    version_1 = any("/" in name for name in files)
    for name, text in {"own": "2:cpu:/a\n1:memory:/a" if version_1 else "0::/a", **files}.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(f"{text}\n")
    mounts = 'mount --bind "$0" /sys/fs/cgroup && mount --bind "$0/own" /proc/$$/cgroup'
    prefix = ["unshare", "-m", "taskset", "-c", two, "sh", "-c", f'{mounts} && exec "$@"', folder]
    with contextlib.ExitStack() as stack:
        yield lambda *options, outer=(): stack.enter_context(
            worker(*options, prefix=[*outer, *prefix])
        )


def limits(*workers):
    with tw.connect([each.address for each in workers]) as cluster:
        return [stats["memory_limit"] // MIB for stats in cluster.stats()]


@pytest.mark.parametrize("name", ["memory.max", "memory/memory.limit_in_bytes"])
def test_workers_share_the_memory_of_their_cgroup(tmp_path, name):
    with container(tmp_path, {name: 1200 * MIB}) as start:
        first = start()
        assert limits(first) == [960]
        second, third, fixed = start(), start(), start("--memory-limit=100MiB")
        eventually(lambda: limits(first, second, third, fixed) == [240, 240, 240, 100])
        first.kill()  # it kept the count
        eventually(lambda: limits(second, third) == [320, 320])
        third.kill()
        eventually(lambda: limits(second) == [480])


@pytest.mark.parametrize(
    "files",
    [
        {"memory.max": 1000 * MIB, "memory.stat": f"anon {800 * MIB}\nfile {150 * MIB}"},
        {
            "memory/memory.limit_in_bytes": 1000 * MIB,
            "memory/memory.stat": f"shmem {99 * MIB}\ntotal_rss {800 * MIB}\ntotal_shmem 0",
        },
    ],
)
def test_what_other_processes_hold_of_a_cgroup_is_not_taken(tmp_path, files):
    with container(tmp_path, files) as start, tw.connect(start().address) as cluster:
        tw.ones(100 * MIB, dtype=tw.uint8, device=cluster.devices[0]).wait()
        with pytest.raises(tw.errors.ResourceExhaustedError, match="cgroup"):
            tw.ones(300 * MIB, dtype=tw.uint8, device=cluster.devices[0]).wait()


@pytest.mark.parametrize(
    "files",
    [
        {"cpu.max": "100000 100000"},
        {"cpu/cpu.cfs_quota_us": 50000, "cpu/cpu.cfs_period_us": 50000},
    ],
)
def test_threads_keep_to_the_quota_of_a_cgroup(tmp_path, files):
    with container(tmp_path, files) as start:
        process = start(outer=apart())
        eventually(lambda: "workers=1 threads=1" in process.log)


def descriptors(process):
    """Counts all but the sockets by which workers count each other, as other tests' do."""
    links = []
    for number in os.listdir(f"/proc/{process.pid}/fd"):
        with contextlib.suppress(FileNotFoundError):
            links.append(os.readlink(f"/proc/{process.pid}/fd/{number}"))
    streams = [c for c in process.net_connections("all") if c.type == socket.SOCK_STREAM]
    return len(streams) + sum(not link.startswith("socket:") for link in links)


def test_idle_workers_keep_no_connections_to_each_other(tw_cluster_factory):
    """Whatever each did for every other would grow with the square of their number."""
    cluster = tw_cluster_factory(4, failure_timeout=1)
    processes = [psutil.Process(each.pid) for each in cluster.workers]
    alone = list(map(descriptors, processes))
    for source in cluster.devices:
        for target in cluster.devices:
            tw.ones(1, device=source).to_device(target).wait()
    eventually(lambda: all(descriptors(p) <= n + 2 for p, n in zip(processes, alone, strict=True)))
    assert tw.ones(1, device=cluster.devices[0]).to_device(cluster.devices[1]).tolist() == [1]


def test_an_idle_worker_polls_nothing():
    """The end of its start, such as a first collection, may fall in one second, but not in all."""
    with worker(prefix=apart()) as idle:
        process = psutil.Process(idle.pid)

        def bytes_read_in_a_second():
            before = process.io_counters().read_chars
            time.sleep(1.1)
            return process.io_counters().read_chars - before

        eventually(lambda: "msg=serving" in idle.log)
        eventually(lambda: bytes_read_in_a_second() < 100)  # Go rereads its quota
