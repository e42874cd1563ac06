"""OpenBLAS is loaded late, keeps to itself, and survives what a process does around it."""

import os
import subprocess
import sys
import textwrap

import pytest

PRELUDE = """
import os, numpy as np, psutil, tensorwire as tw

def loaded():
    return any("scipy_openblas32" in m.path for m in psutil.Process().memory_maps())

def matrix(n):
    return tw.asarray(np.random.default_rng(0).random((n, n)), copy=True)
"""

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads the process's memory map")


def run(script, **variables):
    """Runs a script, which must succeed without a word."""
    environment = {k: v for k, v in os.environ.items() if "OPENBLAS" not in k} | variables
    done = subprocess.run(
        [sys.executable, "-c", PRELUDE + textwrap.dedent(script)],
        env=environment,
        capture_output=True,
        text=True,
        check=False,
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_is_loaded_at_first_use_and_leaves_no_trace():
    run("""
        import ctypes, scipy.linalg
        a = matrix(300)
        (a + a).wait()
        assert not loaded()
        product = (a @ tw.linalg.inv(a)).numpy()
        assert loaded()
        assert np.allclose(product, a.numpy() @ scipy.linalg.inv(a.numpy()))
        assert not hasattr(ctypes.CDLL(None), "scipy_dgemm_")
        assert not ctypes.CDLL(None).getenv(b"OPENBLAS_NUM_THREADS")
    """)


def test_portable_routines_stand_in():
    run(
        """
        a = matrix(40)
        assert np.allclose((a @ tw.linalg.inv(a)).numpy(), np.eye(40))
        assert not loaded()
        """,
        TENSORWIRE_OPENBLAS="none",
    )


def test_exit_and_fork_during_a_factorisation():
    run("""
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)

        def start(n):
            result = tw.linalg.svd(matrix(n)).S
            try:
                result.wait(timeout=0.05)
            except TimeoutError:
                pass
            return result

        values = start(400)
        if (child := os.fork()) == 0:
            raise SystemExit
        assert os.waitpid(child, 0)[1] == 0
        assert np.allclose(values.numpy(), np.linalg.svdvals(matrix(400).numpy()))
        values = start(2500)
    """)
