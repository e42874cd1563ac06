"""Workers whose data directory holds a folder for each test."""

import itertools
import types

import pytest

import tensorwire as tw

_numbers = itertools.count()


@pytest.fixture(scope="session")
def data_dir(tmp_path_factory):
    (data := tmp_path_factory.mktemp("host") / "data").mkdir()
    return data


@pytest.fixture(scope="session")
def workers(data_dir):
    with tw.LocalCluster(workers=3, data_dir=data_dir) as started:
        yield types.SimpleNamespace(cluster=started, devices=started.devices)


@pytest.fixture
def folder(data_dir):
    (made := data_dir / f"test{next(_numbers)}").mkdir()
    return made


@pytest.fixture
def worker(workers):
    return workers.devices[0]


@pytest.fixture
def device(worker):
    return worker
