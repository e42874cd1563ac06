"""Fixtures that several folders of tests share."""

import os

import pytest

import tensorwire as tw
from tests.stock.servers import StockServer

# SciPy reads this once, when it is first imported; tests/libraries needs it.
os.environ["SCIPY_ARRAY_API"] = "1"


@pytest.fixture(scope="session")
def stock_servers():
    """Two stock TensorFlow servers, started once per run. Tests must leave them running."""
    servers = [StockServer(), StockServer()]
    try:
        yield [server.wait() for server in servers]
    finally:
        for server in servers:
            server.kill()


@pytest.fixture(scope="session")
def stock_cluster(stock_servers):
    """Our client's cluster of the two shared stock servers."""
    with tw.connect([server.address for server in stock_servers]) as cluster:
        yield cluster
