"""A pytest plugin that makes the array API suite create its arrays on an accelerator."""

import importlib.resources
import os
from collections.abc import Iterator

import pytest

import tensorwire as tw


@pytest.fixture(autouse=True, scope="session")
def on_accelerator() -> Iterator[None]:
    plugin = os.environ.get("TENSORWIRE_TEST_ACCELERATOR") or str(
        importlib.resources.files("xla_plugins.xla_cpu_pjrt") / "xla_cpu_pjrt.so"
    )
    with tw.LocalCluster(1, accelerator=plugin) as cluster, tw.device(cluster.accelerators[0]):
        yield
