"""Fixtures of the tests against stock TensorFlow. `stock_servers` is in the folder above."""

import pytest

from tests.stock.servers import StockServer


@pytest.fixture
def own_stock_server():
    """A stock server that the test may freeze, kill and restart."""
    server = StockServer()
    try:
        yield server.wait()
    finally:
        server.kill()
