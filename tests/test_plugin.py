"""The pytest plugin, as a user's project with no configuration sees it."""

import subprocess
import sys
import textwrap
from xml.etree import ElementTree

import numpy as np
import pytest

import tensorwire as tw

PROJECT = """
import gc
import logging
import os
import signal

import pytest
import tensorwire as tw

KEPT = {}

def ones(cluster, *shape):
    return tw.ones(shape, device=cluster.devices[0])

def fail_later(cluster):
    return tw.take(ones(cluster, 3), tw.asarray([7], device=cluster.devices[0]))

@pytest.fixture(scope="module")
def cache():
    return {}

@pytest.fixture(scope="module")
def weights(tw_cluster):
    hidden = ones(tw_cluster, 9)
    yield ones(tw_cluster, 2)

@pytest.fixture(scope="module")
def device(request):
    return request.getfixturevalue("tw_cluster").devices[1]

@pytest.fixture
def batch(tw_cluster):
    return ones(tw_cluster, 4)

def test_ok_wider_fixtures(cache, weights, tw_cluster):
    cache["x"] = weights * 2
    weights[0] = 5

def test_ok_cycle_and_log(batch):
    cycle = [batch + 1]
    cycle.append(cycle)
    gc.collect()
    logging.warning("%s", cycle)

def test_ok_no_collection_needed(batch):
    KEPT["local"] = tw.ones(3)
    KEPT["collections"] = gc.get_stats()[2]["collections"]

def test_ok_none_was_made(batch):
    assert KEPT.get("collections") in (None, gc.get_stats()[2]["collections"])

def test_ok_trace(tw_cluster):
    captured = [ones(tw_cluster, 3), tw.Variable(ones(tw_cluster, 3))]
    KEPT["f"] = tw.function(lambda x: x + captured[0] + captured[1])
    KEPT["f"](1.0).wait()
    captured.clear()

class TestClass:
    def test_ok_attribute(self, batch):
        self.x = batch + 1

def test_leaks_tensor(tw_cluster):
    KEPT["a"] = [ones(tw_cluster, 5, 7)]

def test_leaks_variable(tw_cluster_factory):
    KEPT["v"] = tw.Variable([1, 2], device=tw_cluster_factory(1).devices[0])

def test_leaks_packed(tw_cluster):
    KEPT["p"] = tw.replicate([1.0], tw_cluster.devices)

def test_leaks_function_fixture(batch):
    KEPT["batch"] = batch

def test_ok_device(device):
    tw.ones(2, device=device)

def test_leaks_through_device(device):
    KEPT["d"] = tw.ones(2, device=device)

def test_unseen(tw_cluster):
    fail_later(tw_cluster)

def test_unseen_in_own_cluster(tw_cluster_factory):
    fail_later(tw_cluster_factory(1))

def test_ok_seen(tw_cluster):
    tw.sync()
    with pytest.raises(IndexError):
        fail_later(tw_cluster).wait()

@pytest.mark.tw_allow(leaks=True, errors=True)
def test_ok_allowed(tw_cluster):
    KEPT["allowed"] = fail_later(tw_cluster)

def test_fails(tw_cluster):
    x = fail_later(tw_cluster)
    assert False

def test_ok_skips(batch):
    pytest.skip()

def test_ok_kills(tw_cluster):
    tw_cluster.workers[0].kill()
    os.kill(tw_cluster.workers[1].pid, signal.SIGSTOP)

def test_ok_after_kill(tw_cluster):
    assert [float(tw.ones((), device=d)) for d in tw_cluster.devices] == [1, 1]
    tw.sync()

def test_unseen_in_last_test(tw_cluster):
    fail_later(tw_cluster)
"""


def run(directory, source, *options):
    """Returns the text of each test's failures, by its name, and pytest's output."""
    (directory / "test_user.py").write_text(textwrap.dedent(source))
    command = [sys.executable, "-m", "pytest", "--junitxml=out.xml", "-p", "no:hypothesispytest"]
    done = subprocess.run([*command, *options], cwd=directory, capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stdout + done.stderr
    faults = {}
    for case in ElementTree.parse(directory / "out.xml").iter("testcase"):
        found = faults.setdefault(case.get("name"), [])
        found.extend(child.text for child in case if child.tag in ("error", "failure"))
    return faults, done.stdout


@pytest.mark.parametrize("options", [[], ["-n", "4"]], ids=["serial", "xdist"])
def test_faults_are_blamed_on_the_tests_that_made_them(tmp_path, options):
    faults, output = run(tmp_path, PROJECT, *options)
    assert len(faults) == PROJECT.count("def test_")
    assert {name: len(found) for name, found in faults.items()} == {
        name: int("_ok_" not in name) for name in faults
    }, output
    (leak,) = faults["test_leaks_tensor"]
    assert "leaked 1 remote tensor:" in leak
    assert "Tensor of shape (5, 7), float64, on /job:worker/replica:0/task:0" in leak
    assert "held by test_user.KEPT['a'][0]" in leak
    assert "Variable of shape (2,), int64" in faults["test_leaks_variable"][0]
    for name in ("test_unseen", "test_unseen_in_own_cluster", "test_unseen_in_last_test"):
        assert "OutOfRangeError" in faults[name][0]
        assert "test_user.py:" in faults[name][0]
    assert "Captured log of Tensorwire worker 127.0.0.1:" in output.partition("= FAILURES =")[2]
    assert "client connected" in output.partition("= FAILURES =")[2]


def test_the_shared_cluster_survives_closing_and_endless_work(tmp_path):
    source = """
        import tensorwire as tw

        def test_closes(tw_cluster):
            tw_cluster.close()

        def test_removes(tw_cluster):
            tw_cluster.remove_worker(tw_cluster.addresses[0])

        def test_leaves_work(tw_cluster):
            x = tw.ones((1024, 1024), device=tw_cluster.devices[0])
            for _ in range(10000):
                x = x @ x

        def test_works(tw_cluster):
            assert [float(tw.ones((), device=d)) for d in tw_cluster.devices] == [1, 1]
            tw.sync()
    """
    faults, output = run(tmp_path, source, "-o", "tw_settle_timeout=0.1")
    assert list(faults.values()) == [[]] * 4, output


def test_an_unused_plugin_imports_nothing(tmp_path):
    source = """
        import sys

        def test_first(tmp_path_factory):
            pass

        def test_modules():
            assert [name for name in sys.modules if "tensorwire" in name] == ["tensorwire_pytest"]
    """
    faults, output = run(tmp_path, source)
    assert faults == {"test_first": [], "test_modules": []}, output


def test_assertions_take_tensors(tw_cluster):
    x = tw.asarray([1.0, np.nan], device=tw_cluster.devices[0])
    tw.testing.assert_allclose(x, [1 + 1e-9, np.nan])
    tw.testing.assert_allclose(tw.Variable(x), tw.astype(x, tw.bfloat16))
    tw.testing.assert_array_equal(tw.ones((2, 3)), 1)
    with pytest.raises(AssertionError, match="Mismatched elements: 1"):
        tw.testing.assert_allclose(x, [1.1, np.nan])
    with pytest.raises(AssertionError, match=r"shape \(\) is not the desired \(2,\)"):
        tw.testing.assert_allclose(x[0], [1.0, 1.0])
    with pytest.raises(AssertionError):
        tw.testing.assert_array_equal(tw.asarray(2**60), 2**60 + 1)
