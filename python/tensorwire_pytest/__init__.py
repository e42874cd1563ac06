"""Tensorwire's pytest plugin. It is a package apart, so that loading it starts no Go runtime.

Until a test asks for one of the fixtures, every hook here returns at once. Every pytest run of
the environment loads it, so it uses nothing that an old pytest or pluggy lacks.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from tensorwire import LocalCluster

    from ._auditor import Auditor

_auditors: dict[pytest.Config, Auditor] = {}


def _activate(config: pytest.Config) -> Auditor:
    if config not in _auditors:
        from ._auditor import Auditor

        _auditors[config] = Auditor(float(config.getini("tw_settle_timeout")))
        config.add_cleanup(lambda: _auditors.__delitem__(config))
    return _auditors[config]


@pytest.fixture(scope="session")
def tw_cluster(pytestconfig: pytest.Config) -> Iterator[LocalCluster]:
    """A `LocalCluster` of two workers, started once per run and repaired between tests."""
    auditor = _activate(pytestconfig)
    with auditor.start_shared() as cluster:
        yield cluster
        auditor.shared = None
        auditor.settle()


@pytest.fixture
def tw_cluster_factory(pytestconfig: pytest.Config) -> Iterator[Callable[..., LocalCluster]]:
    """Takes `LocalCluster`'s arguments, and makes a cluster that is closed after the test."""
    from tensorwire import LocalCluster

    auditor = _activate(pytestconfig)
    with ExitStack() as clusters:

        def make(*args: Any, **options: Any) -> LocalCluster:
            cluster = clusters.enter_context(LocalCluster(*args, **options))
            auditor.workers.extend(cluster.workers)
            return cluster

        yield make
        auditor.settle()  # closing would cancel the work that is about to fail


def pytest_addoption(parser: pytest.Parser) -> None:
    """Declares the plugin's one setting."""
    parser.addini(
        "tw_settle_timeout",
        "seconds that a test's unfinished Tensorwire work gets before it is cancelled",
        default="10",
    )


def pytest_configure(config: pytest.Config) -> None:
    """Declares the plugin's mark."""
    config.addinivalue_line(
        "markers",
        "tw_allow(leaks=False, errors=False): the test may leak tensors, or leave errors unseen",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    """Notes what was there before the test."""
    if (auditor := _auditors.get(item.config)) is not None:
        auditor.begin()


@pytest.hookimpl(hookwrapper=True)
def pytest_fixture_setup(
    fixturedef: pytest.FixtureDef[Any], request: pytest.FixtureRequest
) -> Generator[None, Any, None]:
    """Keeps what a fixture that outlives the test makes from counting against the test."""
    wider, config = fixturedef.scope != "function", request.config
    before = _auditors[config].held() if wider and config in _auditors else None
    yield
    if wider and config in _auditors:
        _auditors[config].note_fixture(fixturedef, before)


# It is the outermost wrapper, so that other plugins have let go of log records and the like.
@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_teardown(item: pytest.Item) -> Generator[None, Any, None]:
    """Fails a test that leaked, or left an error unseen."""
    __tracebackhide__ = True
    auditor = _auditors.get(item.config)
    if auditor is None or not auditor.covers(item):
        yield
        return
    kept = auditor.fixture_values(item)
    outcome = yield
    if outcome.excinfo is not None:
        auditor.passed = False
    try:
        if faults := auditor.end(item, kept):
            pytest.fail("\n".join(faults), pytrace=False)
    except BaseException as error:
        if not hasattr(outcome, "force_exception"):  # before pluggy 1.1, raising is the only way
            raise
        outcome.force_exception(error)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, Any, None]:
    """Attaches the workers' logs to a failure."""
    outcome = yield
    if (auditor := _auditors.get(item.config)) is not None and outcome.excinfo is None:
        report = outcome.get_result()
        if call.excinfo is not None or report.failed:
            auditor.passed = False
        if report.failed and auditor.covers(item):
            report.sections.extend(auditor.logs())
