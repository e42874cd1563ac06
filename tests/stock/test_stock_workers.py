"""Our client runs eager work on stock TensorFlow workers."""

import numpy as np
import pytest

import tensorwire as tw
from tests.stock.relay import Relay

X = np.arange(12, dtype="float32").reshape(3, 4)
equal = np.testing.assert_array_equal


@pytest.fixture
def w0(stock_cluster):
    return stock_cluster.devices[0]


@pytest.fixture
def relayed(stock_servers):
    relay = Relay(stock_servers[0].address)
    try:
        with tw.connect(relay.address) as cluster:
            yield relay, cluster
    finally:
        relay.close()


def failing(device):
    """Returns a float32 of shape (1,) whose op fails on the worker."""
    values, index = tw.asarray(X[0], device=device), tw.asarray([9], device=device)
    return tw.raw_op("GatherV2", values, index, 0)


def test_devices_take_the_names_of_the_spec(stock_servers):
    a, b = (server.address for server in stock_servers)
    with tw.connect({"ps": [b], "trainer": [a]}) as cluster:
        names = [f"/job:{job}/replica:0/task:0/device:CPU:0" for job in ("ps", "trainer")]
        assert [str(d) for d in cluster.devices] == names
        ps, trainer = cluster.devices
        equal((tw.asarray(X, device=ps).to_device(trainer) + 1).numpy(), X + 1)
    with pytest.raises(tw.errors.InvalidArgumentError, match="hyphen"):
        tw.connect({"my-job": [a]})


@pytest.mark.parametrize(
    "dtype",
    [
        "bool",
        "int8",
        "uint16",
        "int32",
        "int64",
        "uint64",
        "float16",
        "bfloat16",
        "float32",
        "float64",
        "complex128",
    ],
)
@pytest.mark.parametrize("shape", [(), (0, 3), (300, 301)])
def test_upload_copy_and_fetch(stock_cluster, dtype, shape):
    w0, w1 = stock_cluster.devices
    a = np.random.default_rng(0).integers(0, 2 if dtype == "bool" else 100, shape).astype(dtype)
    got = tw.asarray(a, device=w0).to_device(w1).numpy()
    assert (got.dtype, got.shape) == (a.dtype, a.shape)
    equal(got, a)


def test_a_tensor_above_grpcs_usual_limit(stock_cluster):
    w0, w1 = stock_cluster.devices
    a = np.arange(10 << 20, dtype="float32")
    equal((tw.asarray(a, device=w0).to_device(w1) + 1).numpy(), a + 1)


def test_an_upload_has_read_its_array_when_it_returns(w0):
    for size in (4, 4000, 400_000):
        a = np.ones(size, "float32")
        x = tw.asarray(a, device=w0)
        with tw.device(w0):
            y = tw.asarray(a) + 1
        a[:] = 7
        assert float(tw.max(x + y)) == 3


def test_a_long_program_that_crosses_workers(stock_cluster):
    x, want = tw.asarray(X, device=stock_cluster.devices[0]), X.copy()
    for i in range(6000):
        if i % 100 == 0:
            x = x.to_device(stock_cluster.devices[i // 100 % 2])
        x += 1
    equal(x.numpy(), want + 6000)


def test_shapes_that_depend_on_data(w0):
    x = tw.asarray(X, device=w0)
    equal(x[x > 4].numpy(), X[X > 4])
    assert (x[x > 8] * 2).shape == (3,)


def test_raw_op_reaches_an_op_that_we_lack(w0):
    image = tw.ones((1, 5, 5, 2), dtype=tw.float32, device=w0)
    kernel = np.ones((3, 3, 2, 4), "float32")
    out = tw.raw_op(
        "Conv2D", image, kernel, strides=[1, 1, 1, 1], padding="VALID", result_dtypes=tw.float32
    )
    doubled = out * 2
    assert out.shape == doubled.shape == (1, 3, 3, 4)
    equal(doubled.numpy(), np.full((1, 3, 3, 4), 36))


def test_raw_op_mistakes(w0):
    x = tw.asarray(X, device=w0)
    with pytest.raises(tw.errors.NotFoundError, match="Conv9D"):
        tw.raw_op("Conv9D", x, result_dtypes=tw.float32).wait()
    with pytest.raises(tw.errors.InvalidArgumentError, match="1 results, not the 2"):
        tw.raw_op("Digamma", x, result_dtypes=[tw.float32] * 2)[1].wait()
    with pytest.raises(tw.errors.DTypeError, match="result_dtypes"):
        tw.raw_op("Digamma", x, result_dtypes=tw.int32).numpy()


def test_a_failure_keeps_its_code_message_and_place(stock_cluster):
    w0, w1 = stock_cluster.devices
    bad = failing(w0)
    for dependent in (bad, bad + 1, bad.to_device(w1) * 2, bad.to_device("cpu")):
        with pytest.raises(tw.errors.InvalidArgumentError) as caught:
            dependent.numpy()
        for words in ("indices[0] = 9 is not in [0, 4)", "GatherV2", str(w0), __file__):
            assert words in str(caught.value)
    tw.sync()  # they were all one error


def test_sync_raises_an_unseen_failure_once(w0):
    failing(w0)
    with pytest.raises(tw.errors.InvalidArgumentError, match="is not in"):
        tw.sync()
    tw.sync()


def test_variables_keep_program_order(stock_cluster):
    w0, w1 = stock_cluster.devices
    v, reads = tw.Variable(np.float32(0), device=w0), []
    for i in range(30):
        # The value comes from afar, and later writes must wait for it.
        v.assign(tw.asarray(np.float32(i), device=w1) * 10)
        v += 2
        v.assign_sub(1)
        reads.append(v.read())
    assert [float(r) for r in reads] == [10 * i + 1 for i in range(30)]


def test_a_read_is_a_snapshot(w0):
    v = tw.Variable(X, device=w0)
    before = v.read()
    v += 1
    v[0] = 0.0
    equal(before.numpy(), X)
    equal(v.numpy(), np.vstack([np.zeros(4), X[1:] + 1]))


@pytest.mark.parametrize("repair", ["assign", "clear_error"])
def test_a_failed_write_sticks(w0, repair):
    v = tw.Variable(np.ones(1, "float32"), device=w0)
    v += failing(w0)
    v += 1
    with pytest.raises(tw.errors.InvalidArgumentError, match="is not in"):
        v.numpy()
    v.assign(1) if repair == "assign" else v.clear_error()
    assert float(v.assign_add(2)[0]) == 3


def test_a_gpu_can_be_named(relayed):
    relay, cluster = relayed
    cpu, gpu = cluster.devices
    assert str(gpu) == "/job:worker/replica:0/task:0/device:GPU:0"
    assert cluster.device("GPU:0") == gpu
    x = tw.asarray(X, device=cpu)
    with tw.device("/gpu:0"):
        y = x @ X.T
        v = tw.Variable(y)
    assert y.device == v.device == gpu
    equal(v.numpy(), X @ X.T)
    placed = {op.name: op.device for op in relay.items("operation")}
    assert placed["MatMul"] == placed["VarHandleOp"] == str(gpu)
    assert placed["Identity"] == str(cpu), "a value is fetched from the host's memory"


def test_pure_items_of_a_failed_request_are_retried_singly(relayed):
    relay, cluster = relayed
    w = cluster.devices[0]
    x = tw.asarray(X, device=w).wait()
    relay.open.clear()
    first = -x
    assert relay.held.wait(30)
    before, bad, after = tw.square(x), failing(w), tw.abs(first)
    dependent = tw.exp(bad)
    relay.open.set()
    equal((before + after).numpy(), X * X + X)
    with pytest.raises(tw.errors.InvalidArgumentError, match="is not in"):
        dependent.wait()

    # A function that stands in for an op has the op's name and a digest.
    names = [
        [i.operation.name.split("_")[0] for i in items if i.operation.name]
        for items in relay.requests
    ]
    assert ["Square", "GatherV2", "Abs", "Exp"] in [batch[:4] for batch in names]
    assert all([name] in names for name in ("Square", "GatherV2", "Abs"))
    assert ["Exp"] not in names
    ids = [op.id for op in relay.items("operation") if op.id != -1]
    assert len(ids) == len(set(ids))
    abandoned = next(op.id for op in relay.items("operation") if op.name == "Square")
    assert abandoned in [handle.op_id for handle in relay.items("handle_to_decref")]


def test_an_effect_travels_alone_and_is_never_sent_again(relayed):
    relay, cluster = relayed
    v = tw.Variable(np.float32(1), device=cluster.devices[0])
    relay.spoil = "AssignAddVariableOp"
    unrelated = v + 1
    v += 1
    with pytest.raises(tw.errors.InternalError, match="spoiled"):
        v.numpy()
    v.clear_error()
    assert (float(v), float(unrelated)) == (2, 2)
    (request,) = [r for r in relay.requests if any(i.operation.name == relay.spoil for i in r)]
    kinds = [item.WhichOneof("item") for item in request]
    assert kinds == ["operation", "sync_remote_executor_for_stream"]


def test_dropped_handles_are_deleted(relayed):
    relay, cluster = relayed
    x = tw.asarray(X, device=cluster.devices[0])
    for _ in range(50):
        x = x + x
    x.wait()
    del x
    made = {op.id for op in relay.items("operation")} | {
        t.op_id for t in relay.items("send_tensor")
    }
    relay.wait_until(lambda: len(relay.items("handle_to_decref")) >= len(made))
    assert sorted(handle.op_id for handle in relay.items("handle_to_decref")) == sorted(made)


def test_cancel_fails_what_is_unfinished(relayed):
    relay, cluster = relayed
    x = tw.asarray(X, device=cluster.devices[0]).wait()
    v = tw.Variable(x).wait()
    relay.open.clear()
    y = -x
    assert relay.held.wait(30)
    v += 1
    with pytest.raises(tw.errors.DeadlineExceededError):
        y.wait(0.01)
    cluster.cancel()
    with pytest.raises(tw.errors.CancelledError):
        y.wait()
    relay.open.set()
    with pytest.raises(tw.errors.CancelledError):
        v.numpy()
    v.clear_error()
    equal(v.numpy(), X)


def test_what_a_stock_worker_cannot_do_is_said(stock_cluster):
    w0, w1 = stock_cluster.devices
    x = tw.asarray(X, device=w0)
    for attempt, words in [
        (stock_cluster.stats, "stock TensorFlow, which cannot give stats"),
        (lambda: stock_cluster.publish("x", x), "cannot keep published values"),
        (lambda: tw.unique_all(x).values.wait(), "TwUniqueAll.*does not have this op"),
        (lambda: tw.read("a.npy", device=w1), "does not have this op"),
    ]:
        with pytest.raises(tw.errors.UnimplementedError, match=words):
            attempt()


def test_a_tensor_over_2_gib_cannot_travel(stock_cluster):
    w0, w1 = stock_cluster.devices
    size = 2**31
    # Neither array's pages are ever touched.
    with pytest.raises(tw.errors.UnimplementedError, match="2 GiB"):
        tw.asarray(np.empty(size, "uint8"), device=w0).wait()
    huge = tw.raw_op(
        "Empty", np.int32([2, size // 2]), dtype=tw.uint8, result_dtypes=tw.uint8, device=w0
    )
    for attempt in (huge.numpy, huge.to_device(w1).wait):
        with pytest.raises(tw.errors.UnimplementedError, match="2 GiB"):
            attempt()
    assert huge[1, :5].wait().shape == (5,)


def test_a_variable_takes_broadcast_sums_and_parts_of_complex_numbers(stock_cluster):
    v = tw.Variable(np.zeros((2, 2), np.complex64), device=stock_cluster.devices[0])
    v += 1j
    v -= [1, 2]
    v.real[0] = 5
    v.imag[:, 1] = 7
    assert v.tolist() == [[5 + 1j, 5 + 7j], [-1 + 1j, -2 + 7j]]


def test_statements_that_read_and_write_a_variable(stock_cluster):
    want = np.array([[3.0, 1.0], [2.0, 0.0]])
    v = tw.Variable(want, device=stock_cluster.devices[0])
    for x in v, want:
        x[[1], [0]] *= 4
        x[x > 2] += 1
        x.reshape(1, 4).sort()
        np.subtract(1, x, out=x)
        np.multiply.at(x, [0, 0], 2)
    np.testing.assert_array_equal(v.numpy(), want)
