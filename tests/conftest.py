"""Fixtures that several folders of tests share."""

import pytest

from tests.stock.servers import StockServer


@pytest.fixture(scope="session")
def stock_servers():
    """Two stock TensorFlow servers, started once per run. Tests must leave them running."""
    servers = [StockServer(), StockServer()]
    try:
        yield [server.wait() for server in servers]
    finally:
        for server in servers:
            server.kill()
