import psutil
import pytest


@pytest.fixture(scope="session")
def loopback_only():
    """Skips a test that could reach other machines."""
    if [name for name, state in psutil.net_if_stats().items() if state.isup] != ["lo"]:
        pytest.skip("needs a network namespace that has loopback only: see tools/loopback-only")
