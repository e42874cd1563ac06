"""`LinAlgError` is raised where NumPy raises it: at the call, outside a trace."""

import numpy as np
import pytest
from harness import put

import tensorwire as tw

MATRICES = {
    "flat": np.ones((2, 2)),
    "wide": np.ones((2, 3)),
    "line": np.ones(2),
    "gaps": np.full((3, 3), np.nan),
}
CALLS = """
    inv(flat); solve(flat, line); cholesky(flat); cholesky(flat, upper=True); matrix_power(flat, -1)
    inv(wide); solve(wide, line); solve(wide.T, line); det(wide); slogdet(wide); cholesky(wide)
    eig(wide); eigvalsh(wide); matrix_power(wide, 2); inv(line); solve(line, line); det(line)
    cholesky(line); qr(line); svd(line); pinv(line); eigh(line); matrix_power(line, 2); svd(gaps)
    svdvals(gaps); eig(gaps); eigvals(gaps); eigh(gaps); eigvalsh(gaps); pinv(gaps)
    matrix_rank(gaps); matrix_norm(gaps, ord=2); matrix_norm(gaps, ord="nuc")
""".strip().replace("\n", ";")


@pytest.mark.parametrize("call", [call.strip() for call in CALLS.split(";")])
def test_it_raises_at_the_call(device, call):
    with pytest.raises(np.linalg.LinAlgError):
        eval(call, {**vars(np.linalg), **MATRICES})
    tensors = {name: put(a, device) for name, a in MATRICES.items()}
    for namespace in (tw.linalg, np.linalg):
        with pytest.raises(np.linalg.LinAlgError):
            eval(call, {**vars(namespace), **tensors})
    tw.sync()


def test_waiting_downloads_nothing(tw_cluster):
    x = tw.eye(3, device=tw_cluster.devices[0])
    before = [worker["bytes_to_client"] for worker in tw_cluster.stats()]
    assert np.linalg.inv(x).is_ready()
    assert [worker["bytes_to_client"] for worker in tw_cluster.stats()] == before


def test_a_fallback_is_taken_under_grad(device):
    def loss(a):
        try:
            return np.linalg.inv(a).sum()
        except np.linalg.LinAlgError:
            return (3 * a).sum()

    assert tw.grad(loss)(put(MATRICES["flat"], device)).tolist() == [[3, 3], [3, 3]]


@pytest.mark.parametrize("call", [tw.linalg.inv, tw.linalg.svd, lambda a: tw.linalg.solve(a, a)])
def test_catching_one_members_error_settles_all(tw_cluster, call):
    bad = MATRICES["gaps" if call is tw.linalg.svd else "flat"]
    with pytest.raises(tw.errors.LinAlgError):
        call(tw.replicate(bad, tw_cluster.devices))
    tw.sync()
    with pytest.raises(tw.errors.LinAlgError):
        call(tw.pack(map(put, [np.eye(2), bad], tw_cluster.devices)))


def test_a_trace_raises_it_when_the_result_is_read(device):
    with pytest.raises(tw.errors.LinAlgError, match="singular"):
        tw.function(lambda a: tw.linalg.inv(a) + 1)(put(MATRICES["flat"], device)).wait()


@pytest.mark.parametrize("name", ["inv", "cholesky"])
def test_a_stock_worker_raises_it_too(stock_cluster, name):
    function = getattr(tw.linalg, name)
    x = put(MATRICES["flat"], stock_cluster.devices[0])
    with pytest.raises(tw.errors.LinAlgError):
        function(x)
    with pytest.raises(tw.errors.LinAlgError):
        tw.function(lambda a: function(a) + 1)(x).wait()
