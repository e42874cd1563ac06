"""Workers whose data directory holds a folder for each test."""

import itertools

import pytest

import tensorwire as tw

_numbers = itertools.count()


@pytest.fixture(scope="session")
def data_dir(tmp_path_factory):
    (data := tmp_path_factory.mktemp("host") / "data").mkdir()
    return data


@pytest.fixture(scope="session")
def workers(data_dir):
    with tw.LocalCluster(workers=4, data_dir=data_dir) as started:
        yield started


@pytest.fixture
def folder(data_dir):
    (made := data_dir / f"test{next(_numbers)}").mkdir()
    return made


@pytest.fixture
def worker(workers):
    return workers.devices[0]


@pytest.fixture
def line(workers):
    return tw.Mesh(workers.devices[:3], min_split_bytes=0)


@pytest.fixture
def grid(workers):
    return tw.Mesh([workers.devices[:2], workers.devices[2:]], ("data", "model"), min_split_bytes=0)


@pytest.fixture(params=["worker", "line"])
def device(request):
    return request.getfixturevalue(request.param)
