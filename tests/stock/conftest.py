"""Fixtures of the tests against stock TensorFlow. `stock_servers` is in the folder above."""

import pytest

import tensorwire as tw
from tests.stock.servers import StockServer


@pytest.fixture
def own_stock_server():
    """A stock server that the test may freeze, kill and restart."""
    server = StockServer()
    try:
        yield server.wait()
    finally:
        server.kill()


@pytest.fixture(scope="session")
def stock_cluster(stock_servers):
    """Our client's cluster of the two shared stock servers."""
    with tw.connect([server.address for server in stock_servers]) as cluster:
        yield cluster
