"""Tensorwire's pytest plugin. It is a package apart, so that loading it starts no Go runtime."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from tensorwire import LocalCluster


@pytest.fixture(scope="session")
def tw_cluster() -> Iterator[LocalCluster]:
    """A `LocalCluster` of two workers, started once per run."""
    from tensorwire import LocalCluster  # noqa: PLC0415

    with LocalCluster(workers=2) as cluster:
        yield cluster


@pytest.fixture
def tw_cluster_factory() -> Iterator[Callable[..., LocalCluster]]:
    """Takes `LocalCluster`'s arguments, and makes a cluster that is closed after the test."""
    from tensorwire import LocalCluster  # noqa: PLC0415

    with ExitStack() as clusters:

        def make(*args: Any, **options: Any) -> LocalCluster:
            return clusters.enter_context(LocalCluster(*args, **options))

        yield make
