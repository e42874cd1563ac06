"""Functions that span stock TensorFlow workers, and clusters that mix them with ours."""

import numpy as np
import pytest

import tensorwire as tw
from tests import support

X = np.arange(9, dtype="float32").reshape(3, 3) / 10
close = np.testing.assert_allclose


@pytest.fixture(scope="module")
def mixed_cluster(stock_servers):
    with (
        support.worker() as ours,
        tw.connect([stock_servers[0].address, ours.address, stock_servers[1].address]) as cluster,
    ):
        yield cluster


@pytest.fixture(params=["stock to stock", "stock to ours", "ours to stock"])
def pair(request, mixed_cluster):
    stock, ours, other = mixed_cluster.devices
    yield {
        "stock to stock": (stock, other),
        "stock to ours": (stock, ours),
        "ours to stock": (ours, stock),
    }[request.param]
    tw.sync()


def test_copies(pair):
    a, b = pair
    for array in (np.int64(3), X, np.zeros((0, 2), "bool"), np.arange(3 << 20, dtype="float32")):
        x = tw.asarray(array, device=a)
        np.testing.assert_array_equal(x.to_device(b).numpy(), array)
        np.testing.assert_array_equal(x.to_device(b).to_device(a).numpy(), array)


def test_a_failed_source_fails_its_copy(pair):
    a, b = pair
    bad = tw.raw_op("GatherV2", tw.asarray(X, device=a), tw.asarray([9], device=a), 0)
    with pytest.raises(tw.errors.Error, match="GatherV2.*9"):
        (bad.to_device(b) + 1).numpy()


def test_a_function_goes_there_and_back(pair):
    a, b = pair
    weights = tw.asarray(X, device=b)

    @tw.function
    def f(x, scale):
        with tw.device(a):
            h = tw.tanh(x * scale)
        with tw.device(b):
            y = h @ weights
        with tw.device(a):
            return y + h, {"sum": tw.sum(y)}

    results = [f(tw.asarray(X + i, device=a), 0.5) for i in range(20)]
    for i, (y, more) in enumerate(results):
        h = np.tanh((X + i) * 0.5)
        assert y.device == a
        close(y.numpy(), h @ X + h, rtol=1e-5)
        close(more["sum"].numpy(), (h @ X).sum(), rtol=1e-5)


def test_the_client_gives_arguments_and_takes_part_at_the_end(pair):
    a, b = pair

    @tw.function
    def f(x):
        with tw.device(a):
            y = x + 1
        with tw.device(b):
            y = y * x
        with tw.device("cpu"):
            return y - 1

    for x in (X, np.ones((300, 300), "float32")):
        result = f(x)
        assert result.device == tw.asarray(0).device
        close(result.numpy(), (x + 1) * x - 1, rtol=1e-6)


def test_an_edge_from_the_client_in_mid_function_is_refused(stock_cluster):
    @tw.function
    def f(x):
        with tw.device("cpu"):
            y = x * x
        with tw.device(stock_cluster.devices[0]):
            return y + 1

    with pytest.raises(tw.errors.UnimplementedError, match="from the client in mid-function"):
        f(X)


def test_our_own_op_is_refused_in_a_function(stock_cluster):
    with pytest.raises(tw.errors.UnimplementedError, match="TwUnique.*does not have this op"):
        tw.function(tw.unique_values)(tw.asarray(X, device=stock_cluster.devices[0]))


def test_a_function_holds_an_op_that_we_lack(stock_cluster):
    x = tw.asarray(np.float32([3, 4]), device=stock_cluster.devices[0])

    def run(**names):
        return tw.function(lambda: tw.raw_op("Lgamma", x, result_dtypes=x.dtype, **names) * 2)()

    close(run(_output_names=["y"]).numpy(), 2 * np.log([2, 6]), rtol=1e-6)
    with pytest.raises(tw.errors.InvalidArgumentError, match="_output_names"):
        run().wait()


def test_cond_and_while_span_workers(pair):
    a, b = pair

    def body(state):
        n, steps = state
        with tw.device(b):
            odd = n % 2 == 1

        def triple(n):
            with tw.device(b):
                return 3 * n + 1

        def halve(n):
            with tw.device(a):
                return n // 2

        with tw.device(a):
            return tw.cond(odd, triple, halve, n), steps + 1

    collatz = tw.function(lambda n: tw.while_loop(lambda s: s[0] != 1, body, (n, n * 0))[1])
    assert [int(collatz(tw.asarray(n, device=a))) for n in (1, 6, 27)] == [0, 8, 111]


def test_variables_in_functions_keep_program_order(pair):
    a, b = pair
    u, v = tw.Variable(np.float32(1), device=a), tw.Variable(np.float32(0), device=b)

    @tw.function
    def step():
        v.assign_add(u)
        u.assign(v * 2)

    want_u, want_v, reads = 1, 0, []
    for _ in range(8):
        step()
        u -= 1
        want_v += want_u
        want_u = want_v * 2 - 1
        reads.append((u.read(), want_u))
    assert all(float(got) == want for got, want in reads)


def test_a_failed_call_ends_everywhere_and_spares_the_next(pair):
    a, b = pair
    total = tw.Variable(np.zeros(3, "float32"), device=b)

    @tw.function
    def f(x, i):
        with tw.device(a):
            row = tw.raw_op("GatherV2", x, i, 0)
        with tw.device(b):
            total.assign_add(row)
            return row * 2

    x = tw.asarray(X, device=a)
    for _ in range(3):
        bad = f(x, tw.asarray(9, device=a))
        for outcome in (bad, total):
            with pytest.raises((ValueError, IndexError), match="9"):
                outcome.numpy()
        total.clear_error()
        close(f(x, tw.asarray(1, device=a)).numpy(), X[1] * 2)
    close(total.numpy(), X[1] * 3, rtol=1e-6)


def test_packed_values(pair):
    p = tw.scatter(np.arange(6, dtype="float32"), pair)
    v = tw.Variable(tw.replicate(np.float32(1), pair))

    @tw.function
    def f(p):
        v.assign_add(tw.sum(p))
        return p * v

    first, second = tw.unpack(f(p + 1))
    assert (first.device, second.device) == pair
    close(first.numpy(), np.array([1, 2, 3]) * 7)
    close(second.numpy(), np.array([4, 5, 6]) * 16)


def test_an_endless_loop_can_be_cancelled(pair, mixed_cluster):
    a, b = pair

    def body(n):
        with tw.device(b):
            n = n + 1
        with tw.device(a):
            return n + 1

    endless = tw.function(lambda n: tw.while_loop(lambda n: n > 0, body, n))
    result = endless(tw.asarray(1, device=a))
    with pytest.raises(tw.errors.DeadlineExceededError):
        result.wait(0.3)
    assert int(tw.asarray(1, device=a) + 1) == 2, "other work goes on meanwhile"
    mixed_cluster.cancel()
    with pytest.raises(tw.errors.CancelledError):
        result.wait()
    assert int(endless(tw.asarray(0, device=a))) == 0


def test_a_worker_that_is_added_can_be_reached(stock_servers):
    with tw.connect(stock_servers[0].address) as cluster:
        x = tw.asarray(X, device=cluster.devices[0]).wait()
        cluster.add_worker(stock_servers[1].address)
        old, new = cluster.devices
        close((x.to_device(new).to_device(old) + x).numpy(), 2 * X)


def test_values_are_published_on_our_workers_of_a_mixed_cluster(mixed_cluster):
    mixed_cluster.publish("x", tw.asarray(X, device=mixed_cluster.devices[1]))
    close(mixed_cluster.lookup("x").to_device(mixed_cluster.devices[0]).numpy(), X)
    mixed_cluster.unpublish("x")


def test_a_stock_worker_cannot_pull_from_one_with_credentials(stock_servers, tmp_path):
    (tmp_path / "token").write_text("a-token-for-this-test\n")
    with (
        support.worker("--credentials", tmp_path) as guarded,
        tw.connect([stock_servers[0].address, guarded.address], credentials=tmp_path) as cluster,
    ):
        stock, ours = cluster.devices
        x = tw.asarray(X, device=stock).to_device(ours)
        close((x + 1).to_device("cpu").to_device(stock).numpy(), X + 1)
        with pytest.raises(tw.errors.UnauthenticatedError, match="without credentials"):
            (x + 1).to_device(stock).wait()
