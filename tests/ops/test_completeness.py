"""Every registered op has a test that names it in a `covers` mark, and the reverse."""

import subprocess
import sys
from pathlib import Path

import pytest

from tensorwire import _bridge

TESTS = Path(__file__).resolve().parent.parent

# Marks may be computed, so they are read from a collection of the whole suite. It is a process of
# its own because this one may have been asked to collect only some files.
COLLECT = """
import sys, pytest

class Report:
    def pytest_itemcollected(self, item):
        for mark in item.iter_markers("covers"):
            names.update(mark.args)

names = set()
options = ["--collect-only", "-qqq", "--assert=plain", "-p", "no:cacheprovider", sys.argv[1]]
code = pytest.main(options, plugins=[Report()])
print("\\n" + ",".join(names))
sys.exit(code)
"""


@pytest.fixture(scope="module")
def covered():
    done = subprocess.run(
        [sys.executable, "-c", COLLECT, str(TESTS)],
        cwd=TESTS.parent,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return set(done.stdout.splitlines()[-1].split(","))


@pytest.fixture(scope="module")
def registered():
    return set(_bridge.op_names())


def test_every_op_has_a_row(covered, registered):
    missing = sorted(registered - covered)
    assert not missing, f"no test has a `covers` mark for {', '.join(missing)}"


def test_every_row_names_an_op(covered, registered):
    unknown = sorted(covered - registered)
    assert not unknown, f"`covers` marks name ops that are not registered: {', '.join(unknown)}"
