"""The example runs as a user would run it."""

import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "pipeline.py"


def test_it_agrees_with_numpy_and_sends_only_the_activations():
    options = ["--batches", "5", "--rows", "8", "--width", "32"]
    done = subprocess.run(
        [sys.executable, EXAMPLE, *options], capture_output=True, text=True, check=False
    )
    assert (done.returncode, done.stderr) == (0, "")
    (transfer,) = (line for line in done.stdout.splitlines() if "->" in line)
    assert "Tanh" in transfer and "float32(8, 32)" in transfer
    assert "rows seen by the second stage: 80" in done.stdout
    assert float(done.stdout.split()[-1]) < 1e-4
