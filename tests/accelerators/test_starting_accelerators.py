"""Finding the plugin and the GPUs, sharing them out, and saying what is missing."""

import ctypes.util
import re
import shutil

import pytest

import tensorwire as tw
from tests.accelerators import fake_cuda
from tests.clusters.daemons import Sshd, write_program
from tests.support import command, eventually


@pytest.fixture(scope="module")
def site(plugin, tmp_path_factory):
    if plugin == "cuda":
        pytest.skip("these stand in for a GPU")
    fake_cuda.install(folder := tmp_path_factory.mktemp("site packages"), plugin)
    return folder


@pytest.fixture
def host(site, monkeypatch):
    """This process and its children see four GPUs, and pip's packages for them."""
    monkeypatch.setenv("LD_LIBRARY_PATH", str(site))
    monkeypatch.syspath_prepend(site)
    for name in ("CUDA_VISIBLE_DEVICES", "TENSORWIRE_CUDA_PATH"):
        monkeypatch.delenv(name, raising=False)
    return monkeypatch


def shares(cluster):
    found = [
        eventually(lambda w=worker: re.search(r'visible="?([^\s"]*)"? sharers=(\d+)', w.log))
        for worker in cluster.workers
    ]
    return [(match[1], int(match[2])) for match in found]


@pytest.mark.parametrize(
    ("visible", "wanted"),
    [(None, [("0,1", 1), ("2,3", 1)]), ("GPU-b,GPU-a", [("GPU-b", 2), ("GPU-a", 1), ("GPU-b", 2)])],
)
def test_a_local_cluster_shares_the_gpus_out(host, visible, wanted):
    if visible:
        host.setenv("CUDA_VISIBLE_DEVICES", visible)
    with tw.LocalCluster(len(wanted), accelerator="cuda") as cluster:
        assert shares(cluster) == wanted
        cluster.workers[1].restart()
        assert shares(cluster) == wanted
        assert tw.asarray([1, 2], device=cluster.accelerators[1]).tolist() == [1, 2]


def test_workers_over_ssh_find_their_hosts_plugin_and_share_its_gpus(site, tmp_path):
    server = Sshd(tmp_path, f'SetEnv "LD_LIBRARY_PATH={site}" HOME={tmp_path} PATH={tmp_path}/bin')
    with server.running():
        write_program(server.bin / "python3", f"echo '{site}'")
        hosts, options = ["127.0.0.1", "127.0.0.2"], {"timeout": 60, "accelerator": "cuda"}
        with tw.SSHCluster(hosts, ssh_options=server.options, **options) as cluster:
            assert shares(cluster) == [("0,1", 1), ("2,3", 1)]
            assert len(cluster.accelerators) == 2


def refusal(accelerator="cuda", workers=1):
    with pytest.raises(tw.errors.FailedPreconditionError) as raised:
        tw.LocalCluster(workers, accelerator=accelerator)
    assert "\n" not in str(raised.value)
    return str(raised.value)


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("TENSORWIRE_CUDA_PATH", "", "not installed: run `pip install 'tensorwire[cuda]'`"),
        ("FAKE_GPUS", "0", "finds no GPU"),
        ("CUDA_VISIBLE_DEVICES", "", 'finds no GPU with CUDA_VISIBLE_DEVICES=""'),
        ("FAKE_VERSION", "12040", "supports CUDA 12.4, and the plugin needs CUDA 13"),
        ("FAKE_STATUS", "999", "does not start (error 999: it fell off the bus)"),
    ],
)
def test_what_is_missing_is_one_error(host, workers, name, value, cause):
    host.setenv(name, value)
    assert cause in refusal(workers=workers)


def test_a_missing_driver_or_library_is_named(host, site, tmp_path):
    if ctypes.util.find_library("cuda") or ctypes.util.find_library("cudnn"):
        pytest.skip("the system has them")
    shutil.copytree(site, lacking := tmp_path / "site", symlinks=True)
    (lacking / fake_cuda.CUDNN).unlink()
    host.setenv("TENSORWIRE_CUDA_PATH", str(lacking))
    assert "libcudnn.so.9" in refusal()
    host.delenv("LD_LIBRARY_PATH")
    assert "driver is not installed" in refusal(site / fake_cuda.PLUGIN)


def test_what_is_no_plugin_is_refused(site):
    assert 'is neither "cuda" nor the path' in refusal("gpu")
    assert "GetPjrtApi" in refusal(site / "libcuda.so.1")
    assert "cannot load" in refusal(__file__)
    done = command("worker", "--accelerator", "gpu")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)


@pytest.mark.parametrize(
    "options",
    [
        {"accelerator": True},
        {"accelerator": ""},
        {"accelerator_memory_limit": "1GiB"},
        {"accelerator": "cuda", "accelerator_memory_limit": "lots"},
        {"accelerator": "cuda", "accelerator_memory_limit": 0},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(tw.errors.InvalidArgumentError, match="accelerator"):
        tw.LocalCluster(1, **options)


def test_programs_are_dumped(plugin, tmp_path, monkeypatch):
    monkeypatch.setenv("TENSORWIRE_DUMP_PROGRAMS", str(folder := tmp_path / "programs"))
    with tw.LocalCluster(1, accelerator=plugin) as cluster:
        x = tw.asarray([1.0, 2, 3], device=cluster.accelerators[0])
        (x * x).wait()
    (program,) = folder.iterdir()
    assert program.suffix == ".mlir" and "stablehlo.multiply" in program.read_text()
