"""What is a view in NumPy is a view here. test_view_programs.py tries them in combination."""

import inspect
import threading
from collections.abc import Sequence
from operator import itemgetter
from random import Random

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import tensorwire as tw
import tensorwire.numpy as tnp

GRID = np.arange(24.0).reshape(4, 6)
NAMES = {"Random": Random, "Sequence": Sequence, "itemgetter": itemgetter}
NAMES |= {"np": np, "sliding": sliding_window_view}


@pytest.fixture(params=["local", "remote"])
def device(request):
    return "cpu" if request.param == "local" else request.getfixturevalue("tw_cluster").devices[0]


def ops_of(profile):
    totals = profile._finished().totals.items()
    return [what.name for what, total in totals if what.kind == "op" for _ in range(total.count)]


EXPRESSIONS = """
    x[1]; x[1:, ::-2]; x[..., None, 2]; x[np.int64(1)]; x[np.array(1)]; x[[1]]; x[1, 2]
    x[1, 2, ...]; x[()]; x[True]; x[x > 3]; next(iter(x)); x.T; x.mT; x.transpose(1, 0)
    x.view("c16")[:1, :1].imag.ravel(); x.swapaxes(0, 1); x.astype("f8", copy=False)
    np.moveaxis(x, 0, 1); np.rollaxis(x, 1); x.reshape(3, 8); x.T.reshape(-1); x.T.reshape(2, 3, 4)
    x[:, ::2].reshape(-1); x[:, ::2].ravel(); x[:, :3].reshape(-1); x.ravel(); x.T.ravel()
    x.T.ravel("F"); x.T.ravel("K"); x.T.ravel("A"); x[::-1].ravel("K"); x.flatten(); x.flatten("F")
    x.reshape(6, 4, order="F"); x.T.reshape(-1, order="F"); x.T.reshape(-1, order="A")
    x.copy("F"); x.T.copy(); x.T.copy("K"); np.copy(x.T); x.T.astype("f4")
    x.T.astype("f8", order="C", copy=False); x[:1].squeeze(); np.expand_dims(x, (0, -1))
    np.split(x, 2)[1]; np.split(x, [1, 4], 1)[1]; np.array_split(x, 4, 1)[3]; np.hsplit(x, 3)[2]
    np.vsplit(x, 2)[0]; np.dsplit(x[None], 2)[1]; np.flip(x); np.fliplr(x); np.flipud(x)
    np.rot90(x); np.rot90(x, 2); np.rot90(x, -1); np.rot90(x, 4); np.atleast_1d(x[0, 0])
    np.atleast_2d(x[0]); np.atleast_3d(x); np.atleast_3d(x[0]); x.real; x.imag; x.conj(); np.conj(x)
    np.real(x); +x; x.view(); x.view("i8"); x.view("u1"); x.view("c16"); x.view("c16").real
    x.view("c16").imag[1:]; x.view("c16").real.ravel(); x.diagonal(); np.diag(x, 1); np.diag(x[0])
    np.linalg.diagonal(x); np.broadcast_to(x, (2, 4, 6)); np.broadcast_to(x, x.shape)
    np.broadcast_arrays(x, x[0])[0]; sliding(x, (2, 3)); sliding(x[0], 6, writeable=True)
    np.einsum("ij->ji", x); np.einsum("ii->i", x[:, :4]); np.einsum("ij->i", x); x.flat[3:9]
    np.meshgrid(x[0], x[1])[0]; np.tile(x, 1); np.roll(x, 0); np.concatenate([x]); np.take(x, 1, 0)
    np.repeat(x, 1, 0); np.pad(x, 0); np.median(x, 0); np.median(x); np.trim_zeros(x[0])
"""


@pytest.mark.parametrize(
    "line", [e.strip() for e in EXPRESSIONS.strip().replace("\n", ";").split(";")]
)
def test_a_result_shares_and_takes_writes_as_numpys_does(device, line):
    def observed(x):
        y = eval(line, {**NAMES, "x": x})
        facts = [np.array(y), tnp.isscalar(y), y.flags.c_contiguous, y.flags.f_contiguous]
        x *= 2
        facts.append(np.array(y))
        if not tnp.isscalar(y):
            facts.append(y.flags.writeable)
            if y.flags.writeable:
                y[...] = 1
            else:
                with pytest.raises(ValueError, match="read-only"):
                    y[...] = 1
        return [*facts, np.array(x)]

    ours = observed(tw.asarray(GRID, device=device, copy=True))
    for got, expected in zip(ours, observed(GRID.copy()), strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)


@pytest.mark.parametrize(
    "line",
    [
        "x[0][1] = 9",
        "for row in x: row -= 1",
        "x.T[0] = 0",
        "x[1:] = x[:-1]",
        "x += x[::-1]",
        "x.T[[0, -1], [1, 2]] = 7, 8",
        "x[:, ::2][x[:, ::2] > 9] *= -1",
        "np.add.at(x.reshape(-1), [3, 3, -1], 1)",
        "np.multiply(x[0], 2, out=x[1])",
        "np.sum(x, axis=0, out=x[2])",
        "np.copyto(x[1:3], -x[0], where=x[0] > 2)",
        "np.copyto(x.T, [[1, 2, 3, 4]])",
        "x[::-1].sort(0)",
        "x[:, 1].fill(3)",
        "np.fill_diagonal(x[1:], 5)",
        "x.flat[::7] += 100",
        "x.T.flat[2:9] = [1, 2]",
        "x.T.flat[5] = -1",
        "x.flat = 3",
        "x.view('c16').imag = 0",
        "x.view('c16').real[1:] *= 2",
        "x.view('i8')[0] += 1",
        "x[1] *= np.float32(0.5)",
        "y = x[:2]; y.shape = (3, 4); y[1] = 0",
        "np.random.default_rng(0).shuffle(x)",
        "np.random.RandomState(0).shuffle(x[1:]); x[0][0] = -1",
        "f = np.random.default_rng(0).shuffle; f(x); f(x.T); x[1][0] = -1",
        "list(map(np.random.RandomState(0).shuffle, [x, x]))",
        "for f in np.random.default_rng(0).shuffle, itemgetter(0): y = f(x)\ny[...] = 0",
        "len(x); isinstance(x, Sequence); x[0][...] = 0",
        "Random(0).shuffle(x)",
    ],
)
@pytest.mark.parametrize("make", ["tensor", "variable"])
@pytest.mark.filterwarnings("ignore:you are shuffling")
def test_a_write_reaches_the_base(device, make, line):
    x = (
        tw.Variable(GRID, device=device)
        if make == "variable"
        else tw.asarray(GRID, device=device, copy=True)
    )
    expected = GRID.copy()
    for each in x, expected:
        exec(line, {**NAMES, "x": each})
    np.testing.assert_array_equal(x, expected)


@pytest.mark.parametrize(
    "write", ["y += 1", "y[0] = 1", "y[[0]] = 1", "y.fill(0)", "np.negative(y, out=y)"]
)
@pytest.mark.parametrize("view", ["x.diagonal()", "np.broadcast_to(x, (2, 4, 6))[0]", "x.imag"])
def test_read_only_views_refuse_writes(view, write):
    x = tw.asarray(GRID, copy=True)
    with pytest.raises(tw.errors.InvalidArgumentError, match="read-only"):
        exec(f"y = {view}; {write}", {**NAMES, "x": x})
    np.testing.assert_array_equal(x, GRID)


def test_setting_the_shape_keeps_views_and_the_shared_array():
    for array in np.arange(6.0), None:
        x = tw.arange(6.0) if array is None else tw.asarray(array)
        tail = x[3:]
        x.shape = (2, -1)
        x[1, 0] = -1
        assert (x.shape, tail.tolist()) == ((2, 3), [-1, 4, 5])
        assert array is None or array[3] == -1
    with pytest.raises(AttributeError, match="without a copy"):
        x.T.shape = 6


@pytest.mark.parametrize("pick", [np.s_[:], np.s_[::-1, 1::2], np.s_[:, 2]], ids=str)
@pytest.mark.parametrize("order", "CF")
def test_a_tensor_shares_an_array_whatever_its_strides(tw_cluster, pick, order):
    array, expected = GRID.copy(order), GRID.copy()
    x = tw.asarray(array[pick], copy=False)
    x += tw.ones((), device=tw_cluster.devices[0])
    x[0] = -5
    expected[pick] += 1
    expected[pick][0] = -5
    np.testing.assert_array_equal(array, expected)
    array *= 2
    np.testing.assert_array_equal(x, array[pick])
    assert np.shares_memory(x, array)


def test_a_shared_array_may_overlap_what_is_written_to_it():
    array = np.arange(100_000.0)
    tw.asarray(array)[1:] = array[:-1]
    np.testing.assert_array_equal(array[1:], np.arange(99_999.0))


def test_a_read_only_array_is_never_written():
    array = np.zeros(3)
    array.flags.writeable = False
    x = tw.asarray(array)
    x[1:] += 1
    assert (array.tolist(), x.tolist()) == ([0, 0, 0], [0, 1, 1])


def test_attributes_are_numpys():
    x = tw.asarray(GRID, copy=True)
    for look in lambda a: a, lambda a: a.T, lambda a: a[::-2, 1:], lambda a: a.view("c16").imag:
        assert look(x).strides == look(GRID).strides
    assert (x.base, x.flags.owndata, x[0].T.flags["OWNDATA"]) == (None, True, False)
    assert x[0].T.base is x
    assert np.shares_memory(x[:2], x.T)
    assert np.may_share_memory(x[:, ::2], x[:, 1::2])
    assert not np.shares_memory(x[:, ::2], x[:, 1::2])
    assert not np.may_share_memory(x, x.copy())
    assert [float(each) for each in x.T.flat] == list(GRID.T.flat)


def test_as_strided_stays_within_the_base():
    as_strided, x = tnp.lib.stride_tricks.as_strided, tw.arange(6.0)
    assert as_strided(x[2:], (3, 2), (-8, 8)).tolist() == [[2, 3], [1, 2], [0, 1]]
    as_strided(x, (2, 2), (8, 8))[...] = [[7, 8], [8, 9]]
    assert x.tolist() == [7, 8, 9, 3, 4, 5]
    with pytest.raises(IndexError, match="outside"):
        as_strided(x[2:], (5,), (8,))


@pytest.mark.parametrize("mode", ["eager", "traced"])
def test_views_of_sizes_that_depend_on_data(device, mode):
    def f(x, n):
        y = x[x[:, 0] > 0]
        y[0][1] = -1
        y.T[2] = -2
        y.reshape(-1)[::5] += 100
        np.flip(y, 0)[0, :2] = 7
        y[1:n][:, None] *= 2
        return y

    run = tw.function(f) if mode == "traced" else f
    got = run(tw.asarray(GRID, device=device), tw.asarray([2], device=device)[0])
    np.testing.assert_array_equal(got, f(GRID, 2))


def test_a_view_keeps_the_sizes_that_it_has_learnt(device):
    x = tw.asarray(GRID, device=device, copy=True)
    rows = x[1 : tw.asarray([3], device=device)[0]].wait()
    window, expected = rows[:, None], GRID[1:3, None]
    for step in range(1, 20):
        x += 1
        np.testing.assert_array_equal(window, expected + step)


def test_views_of_members_that_differ_in_size(tw_cluster):
    for make in lambda p: p, tw.Variable:
        p = make(tw.scatter(GRID[:3], tw_cluster.devices[:2]))
        p[0][1] = -1
        p.T[2] += 100
        for got, expected in zip(tw.unpack(p), np.array_split(GRID[:3].copy(), 2), strict=True):
            expected[0][1] = -1
            expected.T[2] += 100
            np.testing.assert_array_equal(got, expected)


def test_a_traced_functions_results_share_as_the_functions_do(device):
    def f(x):
        y = x * 2
        return x, x.T[1], y, y[0], y[::2], (y + 1)[0]

    expected, x = GRID.copy(), tw.asarray(GRID, device=device, copy=True)
    traced = tw.function(f)
    for _ in range(2):
        ours, numpys = traced(x[::-1]), f(expected[::-1])
        for got, wanted in zip(ours, numpys, strict=True):
            got += 1
            wanted += 1
        for got, wanted in zip((x, *ours), (expected, *numpys), strict=True):
            np.testing.assert_array_equal(got, wanted)


def test_a_trace_refuses_writes_that_the_caller_would_see():
    captured, array = tw.zeros((2, 2)), np.zeros(2)
    for target in lambda x: x[0], lambda x: captured.T, lambda x: tw.asarray(array):
        with pytest.raises(tw.errors.FailedPreconditionError, match="cannot write"):
            tw.function(lambda x, target=target: target(x).fill(1))(tw.zeros((2, 2)))
    assert tw.function(lambda: tw.asarray(np.zeros(2)).__iadd__(1))().tolist() == [1, 1]


def test_a_view_costs_no_op_and_is_read_once(device):
    x = tw.ones((200, 300), device=device).wait()
    with tw.profile() as profile:
        y = np.flip(x.T[2:], 0)[None].reshape(2, -1, 200)
    assert ops_of(profile) == []
    with tw.profile() as profile:
        (y * y + y).wait()
    assert sorted(ops_of(profile)) == ["AddV2", "Mul", "TwWindowGather"]


@pytest.mark.parametrize(
    "product",
    [
        lambda x, w: x @ w.T,
        lambda x, w: x.T @ w,
        lambda x, w: np.dot(x[0], w.T),
        lambda x, w: x[None] @ w[None].mT,
    ],
)
def test_a_product_reads_a_transposed_view_as_it_lies(device, product):
    x, w = (tw.asarray(GRID + i, device=device).wait() for i in range(2))
    with tw.profile() as profile:
        got = product(x, w).wait()
    assert any("MatMul" in name for name in ops_of(profile))
    assert not {"Transpose", "TwWindowGather"} & set(ops_of(profile))
    np.testing.assert_array_equal(got, product(GRID, GRID + 1))


@pytest.mark.parametrize("make", [lambda x: x, tw.Variable], ids=["tensor", "variable"])
def test_a_write_needs_no_second_copy_of_the_base(make):
    with tw.LocalCluster(1, memory_limit=96 << 20) as cluster:
        x = make(tw.zeros((8 << 10, 1 << 10), device=cluster.devices[0]))
        total = 0
        for i in range(200):
            total += x[i, 3] + x[i].sum()
            x[i][1] = 9
            x.T[2, i] += 1
            x.reshape(-1)[[i * 1024 + 4]] = 2
            x[i + 1, 3] = i
        assert float(x[:201].sum()) == 200 * 12 + sum(range(200))
        assert float(total) == 2 * sum(range(199))


@pytest.mark.covers("TwUpdateVariable", "TwReadVariablePart")
def test_threads_lose_no_update_of_a_variable(device):
    v = tw.Variable(np.zeros((9, 100), "float32"), device=device)

    def fill(k):
        for i in range(100):
            v[k, i] = 1
            v[8] += np.ones(100)

    threads = [threading.Thread(target=fill, args=(k,)) for k in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (float(v[:8].sum()), v[8].tolist()) == (800, [800] * 100)


@pytest.mark.covers("TwWindowGather", "TwWindowScatter", "TwWindowCoordinates")
@pytest.mark.parametrize(
    "window",
    [(6, [1], [1]), (-1, [1], [1]), (0, [3], [3]), (2, [4], [-1]), (0, [3, 3], [2**62] * 2)],
)
def test_the_window_ops_stay_within_their_input(window):
    x, window = tw.arange(6.0), [np.int64(each) for each in window]
    for name, inputs in {
        "TwWindowGather": [x, *window],
        "TwWindowScatter": [x, *window, 1.0],
        "TwWindowCoordinates": [np.int64([0]), *window, np.int64([6])],
    }.items():
        with pytest.raises(IndexError, match="reaches outside"):
            tw.raw_op(name, *inputs)


def test_a_variable_runs_only_pure_ops_on_itself():
    v = tw.Variable([1.0])
    with pytest.raises(ValueError, match="no effects"):
        tw.raw_op("TwUpdateVariable", v._resource, [1.0], dtype=v.dtype, write="TwWriteFile")


#: The functions of the namespace that may give a view, or their argument.
VIEWING = """
    asarray atleast_1d broadcast_arrays broadcast_to diagonal expand_dims flip from_dlpack imag
    matrix_transpose moveaxis permute_dims real reshape squeeze unstack
"""


def test_no_other_function_gives_a_view():
    """Such a result would share its argument's elements, or be no scalar for rank 0."""
    square = np.array([[2.0, 1], [1, 3]])
    called = 0
    for module in tw, tw.linalg, tw.fft, tw.nn:
        for name in set(module.__all__) - set(VIEWING.split()):
            function = getattr(module, name)
            if not inspect.isfunction(function) or "TensorLike" not in str(
                inspect.signature(function)
            ):
                continue
            for array in square, square[0], square[:1, :1], square[0, :1], square[None]:
                x = tw.asarray(array, copy=True)
                for args in (x,), (x, x), (x, 1), (x, 0), ([x],), (x, tw.asarray([0])):
                    try:
                        result = function(*args)
                    except (TypeError, ValueError, IndexError):
                        continue
                    called += 1
                    for part in result if isinstance(result, tuple | list) else [result]:
                        if isinstance(part, tw.Tensor):
                            assert part is not x, name
                            assert part.base is None or (part.ndim and part.base is not x), name
                            assert part.flags.writeable, name
    assert called > 500


@pytest.mark.parametrize("axis", [0, 1])
def test_the_gradients_of_many_slices_make_one_whole_array(axis):
    def loss(x):
        return sum((i * part).sum() for i, part in enumerate(tw.unstack(x, axis=axis)))

    with tw.profile() as profile:
        gradient = tw.grad(loss)(GRID)
    assert sum(name in ("ScatterNd", "StridedSliceGrad") for name in ops_of(profile)) == 1
    np.testing.assert_array_equal(gradient, np.indices(GRID.shape)[axis])
    np.testing.assert_array_equal(tw.function(tw.grad(loss))(GRID), gradient)
