"""The Hypothesis profile and the devices of the op tests."""

import os

import harness
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "ops",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("TENSORWIRE_TEST_EXAMPLES", "10")),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("ops")

#: How to get each kind of device from a fixture request. Every op test runs on all of them.
DEVICES = {
    "local": lambda request: "cpu",
    "remote": lambda request: request.getfixturevalue("tw_cluster").devices[1],
}


@pytest.fixture(scope="session", params=DEVICES)
def device(request):
    """Each device that ops must work on. Choose one with `-k local` or `-k remote`."""
    chosen = DEVICES[request.param](request)
    if request.param == "remote":
        harness.ALSO_TRACED.add(chosen)
    return chosen
