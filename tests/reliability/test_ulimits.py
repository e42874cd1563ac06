"""Workers and clients under the limits that sites set with `ulimit`."""

import resource

import numpy as np
import pytest

import tensorwire as tw
from tests.support import run_client, worker


def under(limit):
    return ["sh", "-c", f'ulimit {limit} && exec "$@"', "sh"]


@pytest.mark.parametrize("stack", ["unlimited", "4096", "256"])
def test_a_factorisation_on_two_threads_needs_no_particular_stack(stack):
    if resource.getrlimit(resource.RLIMIT_STACK)[1] != resource.RLIM_INFINITY:
        pytest.skip("the stack has a hard limit")
    a = np.random.default_rng(0).random((600, 600))
    for _ in range(3):  # an overrun is fatal only if it meets memory that is not mapped
        with (
            worker("--threads=2", prefix=under(f"-s {stack}")) as process,
            tw.connect(process.address, failure_timeout=5) as cluster,
        ):
            for dtype in (np.float64, np.complex128):
                x = tw.asarray(a.astype(dtype), device=cluster.devices[0])
                solution = tw.linalg.solve(x, x[:, :1]).numpy()
                np.testing.assert_allclose(solution, np.eye(600, 1), atol=1e-8)


def test_a_python_thread_with_a_small_stack_can_factorise():
    run_client("""
        import threading
        def solve():
            a = tw.asarray(np.random.default_rng(0).random((600, 600)))
            assert np.allclose(tw.linalg.solve(a, a[:, :1]).numpy(), np.eye(600, 1))
        threading.stack_size(256 << 10)
        threading.Thread(target=solve).start()
    """)


def test_a_limit_on_file_sizes_fails_large_files_only(tmp_path):
    program = """
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (4 << 20, 4 << 20))
        with tw.LocalCluster(data_dir=sys.argv[1]) as cluster:
            w0, w1 = cluster.devices
            array = np.arange(1 << 20)
            x = tw.asarray(array, device=w0).to_device(w1)
            try:
                tw.write("large.npy", x, device=w1)
                tw.sync()
            except tw.errors.Error as error:
                print(error)
            assert np.array_equal(x.numpy(), array)
    """
    assert "file too large" in run_client(program, tmp_path)
    assert list(tmp_path.iterdir()) == []
