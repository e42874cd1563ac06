"""Packed tensors and variables, outside and inside functions."""

import asyncio
import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tensorwire as tw
from tensorwire import errors

ROWS = np.random.default_rng(0).normal(size=(7, 3))


@pytest.fixture(params=["eager", "traced"])
def mode(request):
    return tw.function if request.param == "traced" else lambda f: f


@pytest.fixture
def devices(tw_cluster):
    return tw_cluster.devices


def values(p):
    return [member.numpy().tolist() for member in tw.unpack(p)]


def is_replicated(p):
    try:
        p.numpy()
    except errors.InvalidArgumentError as error:
        assert "unpack" in str(error) and "all_gather" in str(error)
        return False
    return True


def written(x):
    x = x + 0
    x[0] = 5
    x[x < 0] = 1
    x[[0, -1], 1] = x[0, 0]
    x *= 2
    return x


FUNCTIONS = {
    "arithmetic": lambda x: tw.tanh(x * 2 + ROWS[0]) ** 2,
    "matmul": lambda x: x.T @ (x @ ROWS[:3]),
    "vecdot": lambda x: tw.vecdot(x, x, axis=0),
    "tensordot": lambda x: tw.tensordot(x, x, axes=([0], [0])),
    "einsum": lambda x: tw.einsum("ij,kj->ik", x, x),
    "mean": lambda x: tw.mean(x, axis=0) + tw.mean(x),
    "var": lambda x: tw.var(x, axis=0, correction=1) + tw.std(x),
    "extremes": lambda x: tw.max(x, axis=0, keepdims=True) + tw.argmin(x),
    "cumulative": lambda x: tw.cumulative_sum(x, axis=0, include_initial=True),
    "diff": lambda x: tw.diff(x, axis=0, prepend=x[:1]),
    "slices": lambda x: x[::-1, 1:][-1],
    "mask": lambda x: x[x > 0],
    "fancy": lambda x: x[[0, -1], 1:] + x[tw.argsort(x[:, 0]), 0][0],
    "plain indexed": lambda x: tw.asarray(ROWS)[tw.argmax(x[:, 0])],
    "take_along_axis": lambda x: tw.take_along_axis(x, tw.argsort(x, axis=0), axis=0),
    "writes": written,
    "like": lambda x: tw.ones_like(x) + tw.full_like(x, 2) + tw.zeros_like(x, dtype=tw.int8),
    "reshape": lambda x: tw.reshape(x, (-1,)),
    "joins": lambda x: tw.concat([tw.stack([x, x])[1], ROWS]),
    "unstack": lambda x: tw.unstack(x, axis=1)[2],
    "moves": lambda x: tw.roll(tw.flip(x), 1) + tw.roll(x, 2, axis=0),
    "repeats": lambda x: tw.tile(tw.repeat(x, 2, axis=0), (2, 1)),
    "broadcast": lambda x: tw.broadcast_arrays(x[:, :1], ROWS[0])[1],
    "triangles": lambda x: tw.tril(x) - tw.triu(x, k=1),
    "meshgrid": lambda x: tw.meshgrid(x[:, 0], x[0])[1],
    "sort": lambda x: tw.sort(x, axis=0, descending=True),
    "searchsorted": lambda x: tw.searchsorted(tw.sort(x[:, 0]), x),
    "sets": lambda x: tw.unique_inverse(tw.round(x)).inverse_indices + tw.isin(x, x[0]),
    "nonzero": lambda x: tw.nonzero(x > 0)[0],
    "where": lambda x: tw.where(x > 0, tw.clip(x, max=0.5), 0.0),
    "softmax": lambda x: tw.nn.log_softmax(x, axis=0) + tw.nn.logsumexp(x, axis=0),
    "one_hot": lambda x: tw.nn.one_hot(tw.argmax(x, axis=1), 3),
    "norms": lambda x: tw.linalg.vector_norm(x) + tw.linalg.matrix_norm(x, ord=2),
    "qr": lambda x: tw.abs(tw.linalg.qr(x).R),
    "pinv": lambda x: tw.linalg.pinv(x) * tw.linalg.matrix_rank(x),
    "solve": lambda x: tw.linalg.solve(x.T @ x + tw.eye(3), x.T),
    "inverse": lambda x: tw.linalg.matrix_power(x @ x.T + 1, 0) + tw.linalg.trace(x),
    "diagonal": lambda x: tw.linalg.diagonal(x @ x.T) + tw.linalg.outer(x[:, 0], x[:, 1]),
    "cross": lambda x: tw.linalg.cross(x, ROWS[0]),
    "fft": lambda x: tw.fft.ifft(tw.fft.fftshift(tw.fft.fft(x, axis=0)), axis=0, norm="ortho"),
    "rfft": lambda x: tw.fft.irfft(tw.fft.rfft(x, axis=0), axis=0),
    "draws": lambda x: tw.random.normal(3, key=tw.argmax(x)) + tw.random.permutation(x, key=1),
}


@pytest.mark.parametrize("rows", [6, 7], ids=["even", "uneven"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_run_on_each_member(mode, devices, name, rows):
    function = FUNCTIONS[name]
    result = mode(function)(tw.scatter(ROWS[:rows], devices))
    pieces = np.array_split(ROWS[:rows], 2)
    for member, piece, device in zip(tw.unpack(result), pieces, devices, strict=True):
        assert member.device == device
        expected = function(tw.asarray(piece)).numpy()
        assert_allclose(member.numpy(), expected, atol=1e-12, strict=True)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_scatter_cuts_as_array_split_does(mode, devices, axis):
    everywhere, array = [devices[1], "cpu", devices[0]], ROWS[:, :2]
    p = mode(lambda x: tw.scatter(x, everywhere, axis=axis))(array)
    assert p.devices == everywhere
    assert (p.shape, p.ndim, p.size) == ((None, 2) if axis == 0 else (7, None), 2, None)
    assert values(p * 2) == [(piece * 2).tolist() for piece in np.array_split(array, 3, axis)]


def test_pack_and_unpack_take_snapshots(mode, devices):
    xs = [tw.full(2, i, device=d) for i, d in enumerate(devices)]
    p = mode(tw.pack)(xs)
    xs[0] += 5
    first, _ = mode(tw.unpack)(p)
    first += 7
    duplicate = copy.copy(p)
    p += 1
    assert (values(p), values(duplicate)) == ([[1, 1], [2, 2]], [[0, 0], [1, 1]])
    assert asyncio.run(asyncio.wait_for(p.wait(30), 30)).is_ready()


def test_a_scope_selects_a_member(mode, devices):
    def body(p):
        p = p + 0
        with tw.device(devices[1]):
            assert (p.shape, p.device) == ((3, 3), devices[1])
            p += 1
            return tw.sum(p), p[0], p

    total, row, p = mode(body)(tw.scatter(ROWS, devices))
    assert total.device == row.device == devices[1]
    assert_allclose([float(total), *row.numpy()], [(ROWS[4:] + 1).sum(), *ROWS[4] + 1])
    assert values(p) == [ROWS[:4].tolist(), (ROWS[4:] + 1).tolist()]
    with tw.device(devices[0]):
        assert_array_equal(p.numpy(), ROWS[:4])
    with tw.device("cpu"), pytest.raises(errors.InvalidArgumentError, match="no member on cpu"):
        mode(lambda p: p + 1)(p)


def test_only_a_replicated_value_can_be_read(mode, devices, tmp_path):
    same, different = tw.replicate(np.array([2.0]), devices), tw.scatter([1.0, 1.0], devices)
    f = mode(lambda a, b: tw.sum(a * b + tw.ones(1)))
    result = f(same, same)
    assert (float(result), bool(result), result.to_device("cpu").item()) == (5, True, 5)
    assert not is_replicated(f(same, different))
    assert not is_replicated(tw.pack(tw.unpack(same)))
    tw.save(tmp_path / "x.safetensors", {"x": same})
    assert tw.load(tmp_path / "x.safetensors")["x"].tolist() == [2]
    plain = tw.zeros(1)
    for read in float, bool, np.asarray, plain.__iadd__, tw.Variable([0.0]).assign:
        with pytest.raises(errors.InvalidArgumentError, match="all_gather"):
            read(different)
    plain += same
    assert plain.tolist() == [2]


def test_what_cannot_be_packed(mode, w0, w1):
    a, b = tw.ones(2, device=w0), tw.ones(2, device=w1)
    p = tw.pack([a, b])
    for make, message in [
        (lambda: tw.pack([]), "at least one"),
        (lambda: tw.pack(a), "takes a list"),
        (lambda: tw.pack([a, a]), "distinct devices"),
        (lambda: tw.pack([a, b > 0]), "dtypes"),
        (lambda: tw.pack([a, b[0]]), "ranks"),
        (lambda: tw.pack([p, tw.ones(2)]), "nested"),
        (lambda: tw.replicate(p, [w0, w1]), "nested"),
        (lambda: tw.scatter(p, [w0, w1]), "nested"),
        (lambda: tw.replicate(a, w0), "list of devices"),
        (lambda: tw.scatter(a, [w0, w1], axis=1), "out of range"),
        (lambda: tw.unpack(a), "takes a packed value"),
        (lambda: p + tw.pack([b, a]), "same order"),
    ]:
        with pytest.raises(errors.Error, match=message):
            mode(make)()
    with pytest.raises(errors.InvalidArgumentError, match="variables with tensors"):
        tw.pack([tw.Variable(a), b])
    with pytest.raises(errors.InvalidArgumentError, match="is packed"):
        tw.function(lambda: p, output_devices=[w0])()


def test_a_function_brings_every_member_to_one_worker(w0, w1):
    @tw.function
    def total(p):
        members = tw.unpack(tw.function(lambda p: p * 2)(p))
        with tw.device(w1):
            return sum(members)

    assert total(tw.scatter(np.arange(3), ["cpu", w0, w1])).tolist() == [6]


def test_ops_on_a_packed_argument_are_traced_once_and_expanded(devices):
    plan = tw.function(lambda p: tw.tanh(p) + 1).explain(tw.replicate(ROWS, devices))
    assert [node.op for node in plan.stages[0].nodes].count("Tanh") == 1
    assert [node.device for node in plan.graph.nodes if node.op == "Tanh"] == devices
    assert not plan.transfers


def test_packed_values_pass_through_nested_functions_and_gradients(mode, devices):
    inner = tw.function(lambda p, x: (p * p * x, tw.pack(tw.unpack(p))))

    def loss(p):
        squares, same = inner(tw.sin(p), 2.0)
        return tw.sum(inner(squares + same, tw.replicate(1.0, devices))[1])

    for f in mode(tw.grad(loss)), tw.grad(mode(loss)):
        for rows in ROWS, ROWS[:6]:
            gradient = np.concatenate(tw.unpack(f(tw.scatter(rows, devices))))
            assert_allclose(gradient, (4 * np.sin(rows) + 1) * np.cos(rows))


def test_packed_variables(mode, devices):
    v = tw.Variable(tw.scatter(np.arange(3.0), devices))
    assert isinstance(v, tw.Variable) and v.shape == (None,)
    first, second = tw.unpack(v)

    def body(v):
        v += 1
        second.assign(second * 10)
        v[0] = tw.sum(v)
        with tw.device(devices[0]):
            v -= 1
        return v, v.read(), tw.pack(tw.unpack(v)[::-1])

    same, snapshot, turned = mode(body)(v)
    assert same is v
    assert values(snapshot) == values(v) == values(turned)[::-1] == [[2, 1], [30]]
    turned.assign(0)
    assert first.tolist() == [0, 0]


@pytest.mark.parametrize("passed", [False, True])
def test_a_packed_variable_knows_when_its_members_agree(mode, devices, passed):
    same, different = tw.replicate([1.0], devices), tw.scatter([1.0, 2.0], devices)
    v = tw.Variable(same)
    member = tw.unpack(v)[0]

    def maybe(write):
        return lambda v: tw.cond(np.False_, lambda: (write(v), None)[1], lambda: None)

    writes = [
        (lambda v: v.assign_add(same), True),
        (lambda v: v.assign_sub(different), False),
        (lambda v: v.assign_add(1), False),
        (maybe(lambda v: v.assign(same)), False),
        (lambda v: v.assign(same), True),
        (lambda v: member.assign(3), False),
        (lambda v: v.assign(2), True),
        (maybe(lambda v: v.assign(different)), False),
    ]
    read = mode(lambda: v * 1)
    for write, agrees in writes:
        mode(write)(v) if passed else mode(lambda write=write: write(v))()
        assert is_replicated(v) == is_replicated(read()) == agrees


def test_control_flow_carries_packed_values(mode, devices):
    def loop(p, limit):
        def body(state):
            i, total, same = state
            return i + 1, total + tw.cond(i % 2 == 0, lambda: p * i, lambda: -p), same * 2

        return tw.while_loop(lambda s: s[2] < limit, body, (0, 0.0, tw.replicate(1, devices)))

    i, total, same = mode(loop)(tw.scatter(np.arange(3.0), devices), 32)
    assert (int(i), values(total), int(same)) == (5, [[0, 4], [8]], 32)
    assert not is_replicated(total)
    with pytest.raises(errors.InvalidArgumentError, match="all_reduce"):
        tw.cond(total[0] > 0, lambda: 1, lambda: 2)


def test_a_loop_notices_that_a_variables_members_come_to_differ(devices):
    v, step = tw.Variable(tw.replicate([0], devices)), tw.scatter([1, 2], devices)

    def body(state):
        old = v.read()
        v.assign_add(step)
        return state[0] + 1, old

    _, old = tw.while_loop(lambda s: s[0] < 2, body, (0, v.read()))
    assert values(old) == [[1], [2]] and not is_replicated(old)


def test_packed_values_are_published(tw_cluster, devices):
    v = tw.Variable(tw.replicate(1, devices))
    tw_cluster.publish("rows", tw.scatter(ROWS, devices[::-1]))
    tw_cluster.publish("count", v)
    try:
        rows, count = tw_cluster.lookup("rows"), tw_cluster.lookup("count")
        assert rows.devices == devices[::-1] and not is_replicated(rows)
        assert values(rows) == [ROWS[:4].tolist(), ROWS[4:].tolist()]
        assert int(count.assign_add(1)) == int(v) == 2
        with tw.device(devices[0]):
            count.assign(7)
        assert values(v) == [7, 2] and not is_replicated(v)
    finally:
        tw_cluster.unpublish("rows")
        tw_cluster.unpublish("count")
