"""The `tensorwire` command, as an operator uses it."""

import contextlib
import http.client
import json
import os
import re
import ssl
import subprocess
import time
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import tensorwire as tw
from tensorwire._cli import binary_path
from tensorwire._core.process import WorkerProcess
from tests.clusters.daemons import free_port, listening
from tests.support import command, eventually, worker


@pytest.fixture(scope="module")
def credentials(tmp_path_factory):
    folder = tmp_path_factory.mktemp("credentials")
    assert command("credentials", folder).returncode == 0
    return folder


@contextlib.contextmanager
def by_hand(*options, **variables):
    """Runs a worker that reads its environment, as one that a person starts does."""
    process = WorkerProcess([binary_path(), "worker", *options], variables)
    try:
        process.address = process.await_address(time.monotonic() + 30)
        yield process
    finally:
        process.kill()


def test_worker_links_parquet_without_arrows_compute_kernels():
    program = Path(binary_path()).read_bytes()
    linked = [name in program for name in (b"/parquet/file.", b"/compute/internal/kernels.")]
    assert linked == [True, False]


def test_help_and_version():
    assert command("--version").stdout == f"tensorwire {tw.__version__}\n"
    for name in ("worker", "credentials", "status"):
        assert name in command("--help").stdout
        done = command(name, "--help")
        assert (done.returncode, done.stdout.split()[:3]) == (0, ["Usage:", "tensorwire", name])
    assert "launched" not in command("worker", "--help").stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "Usage"),
        ("wroker", "unknown command"),
        ("worker --nope", "--help"),
        ("worker --advertise a:b", "--advertise"),
        ("worker --metrics many", "--metrics"),
        ("worker --metrics 0.0.0.0:0", "beyond loopback"),
        ("status", "name a worker"),
        ("status nowhere", "not an address"),
    ],
)
def test_mistakes_are_named(arguments, cause):
    done = command(*arguments.split())
    assert (done.returncode > 0, done.stdout) == (True, "")
    assert cause in done.stderr


def test_status_shows_devices_memory_and_clients(credentials):
    with (
        worker("--devices=2", "--memory-limit=1GiB", "--credentials", credentials) as process,
        tw.connect(process.address, credentials=credentials) as cluster,
    ):
        x = tw.zeros(1 << 17, device=cluster.devices[0])
        cluster.publish("red\x1b[31m", x)
        done = command("status", f"grpc://{process.address}", "--credentials", credentials)
        assert done.returncode == 0
        for fact in ("devices    2", "1.0 MiB of 1.0 GiB", r"red\x1b[31m", "connected, 1 tensor"):
            assert fact in done.stdout

        dead = f"127.0.0.1:{free_port()}"
        done = command("status", "--credentials", credentials, dead, process.address)
        assert (done.returncode, "1 of 2 workers" in done.stderr) == (1, True)
        assert re.match(f"{dead}  no status: .*\n{process.address}  tensorwire", done.stdout)
        assert "needs its credentials" in command("status", process.address).stdout


def test_a_worker_takes_its_place_from_the_environment(credentials, monkeypatch):
    address = f"127.0.0.1:{free_port()}"
    config = json.dumps({"cluster": {"ps": {"2": address}}, "task": {"type": "ps", "index": 2}})
    variables = {"TF_CONFIG": config, "TENSORWIRE_CREDENTIALS": str(credentials)}
    monkeypatch.delenv("TENSORWIRE_CLUSTER", raising=False)
    with by_hand(**variables) as process:
        assert process.address == address
        with pytest.raises(tw.errors.UnauthenticatedError):
            tw.connect(address)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        assert command("status", address).returncode == 0
        with tw.connect() as cluster:
            assert tw.ones(1, device=cluster.device("/job:ps/task:2")).tolist() == [1]


def test_sigterm_is_a_clean_stop_and_the_log_tells_the_story():
    with by_hand("--log-format=json") as process, tw.connect(process.address):
        assert listening(process.popen.pid) == {"127.0.0.1"}
        process.popen.terminate()
        assert process.popen.wait(30) == 0
    records = [json.loads(line) for line in process.log.splitlines()]
    story = [record["msg"] for record in records if record["msg"] != "sharing the cores"]
    assert sorted(story[:2]) == ["client connected", "serving"]
    assert story[2:] == ["stopping", "client left"]


def test_the_health_service_answers(tw_cluster):
    grpc = pytest.importorskip("grpc")
    with open(os.path.join(tw_cluster.credentials, "token")) as file:
        token = [("authorization", f"Bearer {file.read().strip()}")]
    with grpc.insecure_channel(tw_cluster.addresses[0], [("grpc.enable_http_proxy", 0)]) as channel:
        check = channel.unary_unary("/grpc.health.v1.Health/Check")
        assert check(b"", metadata=token, timeout=30) == b"\x08\x01"  # status: SERVING
        with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
            check(b"", timeout=30)


def scrape(process, credentials=None, token=None):
    url = urlsplit(eventually(lambda: re.search(r"url=(\S+)", process.log))[1])
    assert url.hostname == "127.0.0.1"
    if credentials is None:
        connection = http.client.HTTPConnection(url.netloc)
    else:
        context = ssl.create_default_context(cafile=credentials / "cert.pem")
        context.check_hostname = False
        connection = http.client.HTTPSConnection(url.netloc, context=context)
    with contextlib.closing(connection):
        connection.request("GET", url.path, headers={"Authorization": f"Bearer {token}"})
        response = connection.getresponse()
        text = response.read().decode()
    samples = re.findall(r"# HELP (\w+) .+\n# TYPE \1 (?:gauge|counter)\n\1(?:{.*})? (\d+)\n", text)
    assert response.status != 200 or 3 * len(samples) == len(text.splitlines())
    return response.status, {name.removeprefix("tensorwire_"): int(n) for name, n in samples}


def test_metrics_count_on_after_a_client_leaves():
    with worker("--metrics=0") as process:
        with tw.connect(process.address) as cluster:
            x = tw.zeros(1 << 17, device=cluster.devices[0])
            x.numpy()
            _, during = scrape(process)
            assert (during["connected_clients"], during["tensors"]) == (1, 1)
            assert during["memory_bytes"] >= during["sent_bytes_total"] == 1 << 20
            tw.exp(x).wait()
        eventually(lambda: "client left" in process.log)
        _, after = scrape(process)
        assert (after["clients"], after["ops_total"]) == (0, during["ops_total"] + 1)


def test_metrics_need_the_credentials(credentials):
    with worker("--metrics=127.0.0.1:0", "--credentials", credentials) as process:
        assert scrape(process, credentials, "another") == (401, {})
        assert scrape(process)[0] == 400
        token = (credentials / "token").read_text().strip()
        assert scrape(process, credentials, token)[1]["devices"] == 1


def test_workers_of_one_host_share_its_cores():
    # They find each other within a network namespace, so other workers of this machine stay out.
    two = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    alone = ["unshare", "--net", "taskset", "-c", two]
    if "," not in two or subprocess.run(["env", *alone, "true"], capture_output=True).returncode:
        pytest.skip("needs two cores and a network namespace")
    up = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    with worker(prefix=alone + up) as first:
        with worker(prefix=["nsenter", "--net", f"--target={first.pid}", *alone[2:]]) as second:
            eventually(lambda: all("workers=2 threads=1" in x.log for x in (first, second)))
        eventually(lambda: "workers=1 threads=2" in first.log)


def test_the_docs_list_every_option_and_metric():
    page = (Path(__file__).parents[2] / "docs" / "clusters.md").read_text()
    with worker("--metrics=0") as process:
        names = [
            *scrape(process)[1],
            *re.findall(r"(?m)^  (--\S+)", command("worker", "-h").stdout),
        ]
    assert [name for name in names if not re.search(f"`{name}[ `]", page)] == []
