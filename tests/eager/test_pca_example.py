"""The demo, as a user runs it."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "pca.py"


def run(*args):
    command = [sys.executable, EXAMPLE, *args]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def received(output):
    return [int(n.replace(",", "")) for n in re.findall(r"received ([\d,]+) bytes", output)]


def test_digits():
    done = run()
    assert done.returncode == 0, done.stderr
    assert "179.007" in done.stdout
    assert len(re.findall(r"task:[01]: ran [1-9]", done.stdout)) == 2


@pytest.mark.parametrize("on_workers", [False, True])
def test_a_users_file(tmp_path, on_workers):
    data = np.random.default_rng(0).normal(size=(20_001, 3)) * [9, 4, 1]
    np.save(tmp_path / "my data.npy", np.asfortranarray(data.astype(">f4")))
    done = run(tmp_path / "my data.npy", *["--on-workers"] * on_workers)
    assert done.returncode == 0, done.stderr
    assert "3 components of 20001 x 3" in done.stdout
    assert [n < 50_000 for n in received(done.stdout)] == [on_workers] * 2


@pytest.mark.parametrize(
    ("data", "cause"), [(np.ones(3), "one matrix"), (np.full((4, 2), np.nan), "NaN")]
)
def test_unsuitable_data_gets_a_message(tmp_path, data, cause):
    np.save(tmp_path / "data.npy", data)
    done = run(tmp_path / "data.npy")
    assert done.returncode == 1
    assert cause in done.stderr
    assert "Traceback" not in done.stderr
