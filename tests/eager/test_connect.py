"""Cluster specs as people write them, and the options of clusters."""

import json
import socket

import pytest

import tensorwire as tw
from tensorwire._clusters.spec import parse_spec
from tests.support import within

TWO = [("worker", 0, "a:1"), ("worker", 1, "b.example:2")]
LISTED = ["a:1", "b.example:2"]


@pytest.mark.parametrize(
    "spec",
    [
        LISTED,
        tuple(LISTED),
        "a:1,b.example:2",
        " a : 1 , b.example:2 ,",
        "a:1\r\nb.example:2\r\n",
        ["grpc://a:1", " GRPC://b.example:2/ "],
        {"worker": LISTED},
        {"worker": "a:1, b.example:2"},
        {"worker": {"1": "b.example:2", 0: "a:1"}},
        "\ufeff" + json.dumps(LISTED),
        {"cluster": {"chief": ["c:3"], "worker": LISTED}, "task": {"type": "chief", "index": 0}},
        {"cluster": {"chief": ["c:3"], "worker": LISTED}, "task": {"type": " Chief", "index": 0.0}},
        '# the "lab"\na:1  # by the door\n# c:3\nb.example:2',
        json.dumps({"cluster": {"worker": LISTED}, "task": {"type": "worker", "index": 1}}),
    ],
)
def test_forms_of_one_spec(spec):
    assert parse_spec(spec) == TWO


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_spec_files(tmp_path, encoding):
    path = tmp_path / "my cluster.json"
    path.write_text(json.dumps({"worker": LISTED}, indent=2), encoding, newline="\r\n")
    assert parse_spec(path) == parse_spec(str(path)) == TWO


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_files_of_addresses(tmp_path, encoding):
    (path := tmp_path / "hosts").write_text("a:1  # größer\nb:2\n", encoding, newline="\r\n")
    assert parse_spec(path) == [("worker", 0, "a:1"), ("worker", 1, "b:2")]


def test_jobs_keep_their_order_and_task_numbers():
    spec = {"worker": {3: "[::1]:5"}, "ps": ["a:1"]}
    assert parse_spec(spec) == [("worker", 3, "[::1]:5"), ("ps", 0, "a:1")]
    assert parse_spec("[::1]:5,[::1]:6") == [("worker", 0, "[::1]:5"), ("worker", 1, "[::1]:6")]


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("host", "host:port"),
        ("host:99999", "65535"),
        ("::1:5", r"\[IPv6\]"),
        ("", "no worker"),
        ({"worker": []}, "no worker"),
        (["a:1", "grpc://a:1"], "twice"),
        ('{"worker": ["a:1"], "worker": ["b:1"]}', "twice"),
        ('{"worker": ["a:1",]}', "not valid JSON"),
        ('// ours\n{"worker": ["a:1"]}', "not valid JSON"),
        ({"cluster": {"chief": ["127.0.0.1:1"]}, "task": {"type": "cheif"}}, "not a job"),
        ({"worker": {"first": "a:1"}}, "task number"),
        ([5], "not 5"),
        (7, "list of addresses"),
        ("missing.json", "does not exist"),
        ({"no good": ["127.0.0.1:1"]}, "cannot name a job"),
    ],
)
def test_bad_specs_name_their_fault(spec, cause):
    with pytest.raises(tw.errors.Error, match=cause):
        tw.connect(spec)


def test_the_environment_names_the_cluster(tw_cluster, monkeypatch):
    first, second = tw_cluster.addresses
    monkeypatch.delenv("TF_CONFIG", raising=False)
    monkeypatch.delenv("TENSORWIRE_CLUSTER", raising=False)
    with pytest.raises(tw.errors.InvalidArgumentError, match="TENSORWIRE_CLUSTER or TF_CONFIG"):
        tw.connect()
    monkeypatch.setenv("TENSORWIRE_CREDENTIALS", tw_cluster.credentials)
    monkeypatch.setenv("TF_CONFIG", json.dumps({"cluster": {"ps": [second], "worker": [first]}}))
    with tw.connect() as cluster:
        ps, worker = cluster.devices
        assert cluster.device("/job:ps") == ps
        assert tw.arange(2, device=ps).to_device(worker).tolist() == [0, 1]
    monkeypatch.setenv("TENSORWIRE_CLUSTER", first)
    with tw.connect() as cluster:
        assert cluster.addresses == [first]


@pytest.mark.parametrize("listens", [False, True])
def test_connecting_gives_up_in_time(listens):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listens:
            silent.listen()
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        with within(2), pytest.raises(tw.errors.UnavailableError, match=address):
            tw.connect(address, timeout=0.2)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"workers": 0}, "workers"),
        ({"workers": 1.5}, "workers"),
        ({"devices_per_worker": -1}, "devices_per_worker"),
        ({"memory_limit": "lots"}, "not a size"),
        ({"memory_limit": 0}, "not a size"),
        ({"data_dir": "no such folder"}, "data directory"),
        ({"failure_timeout": float("nan")}, "failure_timeout"),
        ({"lease": "1"}, "lease"),
    ],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises(tw.errors.InvalidArgumentError, match=cause):
        tw.LocalCluster(**options)
