"""The Hypothesis profile and the devices of the op tests."""

import os

import harness
import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, settings

import tensorwire as tw

settings.register_profile(
    "ops",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("TENSORWIRE_TEST_EXAMPLES", "10")),
    suppress_health_check=list(HealthCheck),
    # Each step of shrinking would be compiled.
    phases=[Phase.explicit, Phase.generate] if harness.ON_ACCELERATOR else list(Phase),
)
settings.load_profile("ops")

#: How to get each kind of device from a fixture request. Every op test runs on the first two.
DEVICES = {
    "local": lambda request: "cpu",
    "remote": lambda request: request.getfixturevalue("tw_cluster").devices[1],
    "stock": lambda request: request.getfixturevalue("stock_cluster").devices[0],
}
# `make test-mesh` names meshes, which then take the others' place.
if harness.MESHES:
    DEVICES = {
        name: lambda request: request.getfixturevalue(request.param) for name in harness.MESHES
    }
# So does an accelerator. That takes long, since each example is compiled.
if harness.ON_ACCELERATOR:
    DEVICES = {"accelerator": lambda request: request.getfixturevalue("lasting_accelerator")}


@pytest.fixture(scope="session")
def lasting_accelerator(plugin):
    with tw.LocalCluster(1, accelerator=plugin) as cluster:
        yield cluster.accelerators[0]


@pytest.fixture(scope="session", params=DEVICES)
def device(request):
    """Each device that ops must work on. Choose one with `-k local` or `-k remote`."""
    chosen = DEVICES[request.param](request)
    if request.param not in ("local", "stock"):
        harness.ALSO_TRACED.add(chosen)
    return chosen


#: What a stock TensorFlow worker refuses; see docs/tensorflow.md.
NOT_ON_STOCK = {"test_unique"}


#: The tests that ask for more digits than an accelerator shares with the CPU.
ROUNDED_OTHERWISE = {
    "test_unary[accelerator-Erfc]": "XLA's float32 erfc is 30 epsilons off far in its tail",
    "test_binary[accelerator-TanhGrad]": "1 - y * y is rounded once, and by NumPy twice",
    "test_fused_program_has_the_bits_of_its_ops[accelerator]": "TwFused runs on the CPU",
}


def _on_stock(item):
    return hasattr(item, "callspec") and item.callspec.params.get("device") == "stock"


def pytest_collection_modifyitems(items):
    """Leaves a stock worker the float32 rows, which are what we promise of it."""
    items[:] = [
        item
        for item in items
        if not _on_stock(item) or str(item.callspec.params.get("dtype")) == "float32"
    ]
    if harness.MESHES or harness.ON_ACCELERATOR:
        items[:] = [item for item in items if "device" in item.fixturenames]
    for item in items:
        if reason := ROUNDED_OTHERWISE.get(item.name):
            item.add_marker(pytest.mark.xfail(reason=reason, raises=AssertionError, strict=False))
    for item in filter(_on_stock, items):
        if item.originalname in NOT_ON_STOCK:
            item.add_marker(pytest.mark.xfail(raises=NotImplementedError))


@pytest.fixture(autouse=True)
def _no_subnormals_where_flushed(request, monkeypatch):
    """TensorFlow and XLA's CPU plugin compute with subnormal floats as if they were zeros."""
    if harness.ON_ACCELERATOR or _on_stock(request.node):
        every = harness.special_values

        def normal(dtype):
            values = every(dtype)
            return values[(values == 0) | ~(np.abs(values) < np.finfo("float32").tiny)]

        monkeypatch.setattr(harness, "special_values", normal)
        monkeypatch.setattr(request.module, "special_values", normal, raising=False)
