"""A folder for each test in the shared workers' data directory, and the devices that read it."""

import itertools

import pytest

_numbers = itertools.count()


@pytest.fixture
def folder(data_dir):
    (made := data_dir / f"test{next(_numbers)}").mkdir()
    return made


@pytest.fixture
def worker(four_workers):
    return four_workers.devices[0]


@pytest.fixture(params=["worker", "line"])
def device(request):
    return request.getfixturevalue(request.param)
