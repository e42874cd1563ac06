"""The demo and the climatology, as a user runs them."""

import re
import subprocess
import sys
from pathlib import Path

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

EXAMPLES = Path(__file__).parents[2] / "examples"


def demo(*args):
    command = [sys.executable, EXAMPLES / "pca.py", *args]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_the_demo_fits_more_than_a_worker_may_hold():
    done = demo()
    assert (done.returncode, done.stderr) == (0, "")
    assert "500,000 x 48 values, 183 MiB" in done.stdout
    assert done.stdout.count("of 128 MiB") == 4
    variances = re.search(r"variances: \[(.*)\]", done.stdout)[1].split()
    np.testing.assert_allclose(np.array(variances, float), [81, 49, 25], rtol=0.02)


def test_the_demo_takes_a_users_files(tmp_path):
    data = np.random.default_rng(0).normal(size=(20_001, 3)) * [9, 4, 1]
    for i, part in enumerate(np.split(data, [7])):
        np.save(tmp_path / f"my data {i}.npy", np.asfortranarray(part.astype(">f4")))
    done = demo(tmp_path / "my data *.npy")
    assert done.returncode == 0, done.stderr
    assert "20,001 x 3 values" in done.stdout


@pytest.mark.parametrize(
    ("data", "cause"), [(np.ones(3), "2D array"), (np.full((4, 3), np.nan), "NaN")]
)
def test_unsuitable_data_gets_a_message(tmp_path, data, cause):
    np.save(tmp_path / "data.npy", data)
    done = demo(tmp_path / "data.npy")
    assert done.returncode == 1
    assert cause in done.stderr
    assert "Traceback" not in done.stderr


def test_the_climatology_runs(tmp_path, monkeypatch):
    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    notebook = nbformat.read(EXAMPLES / "climatology.ipynb", as_version=4)
    nbformat.validate(notebook)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert "warming: 0.05 K a year" in outputs[-1].text
