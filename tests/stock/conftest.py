"""Fixtures of the tests against stock TensorFlow. `stock_servers` is in the folder above."""

import pytest

from tests.stock.servers import StockServer


@pytest.fixture(scope="module")
def victim():
    """A stock server that a module's tests may freeze, or kill and restart."""
    server = StockServer()
    try:
        yield server.wait()
    finally:
        server.kill()
