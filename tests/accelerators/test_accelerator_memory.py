"""An accelerator's memory: its limit, what stays in it, and what users see of it."""

import re
import urllib.request

import numpy as np
import pytest

import tensorwire as tw
from tests.support import command, eventually, ignore_unseen_errors, worker

MIB = 1 << 20


@pytest.fixture(scope="module")
def cluster(plugin):
    """The plugin alone takes more of the host's memory than this worker's limit."""
    limits = {"memory_limit": "64MiB", "accelerator_memory_limit": "32MiB"}
    with tw.LocalCluster(1, accelerator=plugin, **limits) as cluster:
        yield cluster


@pytest.fixture
def gpu(cluster):
    yield cluster.accelerators[0]
    ignore_unseen_errors()


def floats(mib):
    return np.arange(mib * MIB // 4, dtype="float32") % 7


def held(cluster):
    """The MiB in the host's memory and in the accelerator's."""
    (stats,) = cluster.stats()
    return stats["worker_bytes"] // MIB, stats["accelerators"][0]["bytes"] // MIB


def test_running_out_loses_nothing(cluster, gpu):
    x = tw.asarray(floats(12), device=gpu)
    v = tw.Variable(x + 1)
    update = tw.function(lambda x: v.assign_add(x) * x)
    for too_much in (lambda x: x * x, lambda _: tw.asarray(floats(12), device=gpu), update):
        with pytest.raises(tw.errors.ResourceExhaustedError, match="accelerator"):
            too_much(x).wait()
    v.clear_error()
    np.testing.assert_array_equal(x.numpy(), floats(12))
    np.testing.assert_array_equal(v.numpy(), floats(12) + 1)
    assert held(cluster) == (0, 24)
    del x
    np.testing.assert_array_equal((v * 2).numpy(), floats(12) * 2 + 2)


def test_a_programs_scratch_memory_counts(gpu):
    total = tw.Variable(np.float32(0), device=gpu)

    @tw.function
    def through_a_square(x):
        square = x @ x.T
        total.assign_add(tw.sum(square @ square[:, :2]))

    through_a_square(tw.ones((16, 64), dtype="float32", device=gpu))
    with pytest.raises(tw.errors.ResourceExhaustedError):
        through_a_square(tw.ones((4096, 64), dtype="float32", device=gpu))
        tw.sync()
    total.clear_error()
    assert float(total) == 16 * 2 * 16 * 64 * 64


def test_the_plugin_takes_nothing_from_the_hosts_limit(cluster, gpu):
    there = (tw.asarray(floats(12), device=gpu) * 2).wait()
    here = tw.asarray(floats(50), device=cluster.devices[0]).wait()
    assert held(cluster) == (50, 12)
    with pytest.raises(tw.errors.ResourceExhaustedError):
        (here + 1).wait()
    assert there.numpy()[1] == 2


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize("source", ["client", "host", "accelerator"])
def test_a_tensor_is_mirrored_in_the_memory_that_uses_it(cluster, gpu, source, traced):
    host = cluster.devices[0]
    home, user, kept = {
        "client": ("cpu", gpu, (0, 2)),
        "host": (host, gpu, (2, 2)),
        "accelerator": (gpu, host, (2, 2)),
    }[source]

    def square(x):
        with tw.device(user):
            return x * x

    x = tw.asarray(floats(2), device=home, copy=True)
    use = tw.function(square) if traced else square
    for _ in range(3):
        np.testing.assert_array_equal(use(x).numpy(), floats(2) ** 2)
        assert held(cluster) == kept
    x += 1
    np.testing.assert_array_equal(use(x).numpy(), (floats(2) + 1) ** 2)
    del x
    assert held(cluster) == (0, 0)


def test_a_clients_tensor_crosses_once_for_both_memories(cluster, gpu):
    x, before = tw.asarray(floats(2), copy=True), cluster.stats()[0]["bytes_received"]
    for device in (gpu, cluster.devices[0], gpu):
        with tw.device(device):
            (x * x).wait()
    assert (cluster.stats()[0]["bytes_received"] - before) // MIB == 2
    assert held(cluster) == (2, 2)


def test_a_copy_leaves_no_mirror(cluster, gpu):
    x = tw.asarray(floats(2), device=cluster.devices[0])
    x.to_device(gpu).wait()
    assert held(cluster) == (2, 0)


def test_statistics_and_tables_show_it(cluster, gpu):
    x = tw.asarray(floats(3), device=gpu).wait()
    stats = cluster.stats()[0]["accelerators"][0]
    assert (stats["device"], stats["bytes"], stats["memory_limit"]) == (gpu, x.nbytes, 32 * MIB)
    assert stats["model"] and stats["peak_bytes"] >= x.nbytes
    for shown in cluster._repr_mimebundle_().values():
        assert re.search(r"worker 0 (GPU|XLA_CPU):0", shown)
        assert stats["model"] in shown and "3 MiB of 32 MiB" in shown


def test_status_and_metrics_show_it(plugin):
    options = f"--accelerator={plugin}", "--accelerator-memory-limit=8MiB", "--metrics=127.0.0.1:0"
    with worker(*options) as process, tw.connect(process.address) as cluster:
        x = tw.asarray(floats(3), device=cluster.accelerators[0]).wait()
        name = str(x.device).rpartition("/device:")[2]
        model = cluster.stats()[0]["accelerators"][0]["model"]
        status = command("status", process.address).stdout
        assert re.search(rf"{name} +3.0 MiB of 8.0 MiB, {re.escape(model)}\n", status)
        url = eventually(lambda: re.search(r"url=(\S+)", process.log))[1]
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as answer:
            lines = answer.read().decode().splitlines()
    labels = f'{{device="{name}",model="{model}"}}'
    assert f"tensorwire_accelerator_memory_bytes{labels} {3 * MIB}" in lines
    assert f"tensorwire_accelerator_memory_limit_bytes{labels} {8 * MIB}" in lines
