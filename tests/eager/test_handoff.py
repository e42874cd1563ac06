"""Memory passes between NumPy, Arrow, DLPack and tensors without copies, and stays valid."""

import gc
import pickle
import weakref

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import tensorwire as tw
from tests.support import DTYPES, frozen, run_client

GRID = np.arange(24, dtype="float32").reshape(4, 6)
SIZES = [1, 100, 5_000, 1_000_000]  # inline, copied into the stream, and bulk


def address(array):
    return array.ctypes.data


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


@pytest.fixture(params=["local", "remote"])
def device(request):
    return "cpu" if request.param == "local" else request.getfixturevalue("tw_cluster").devices[0]


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_local_tensors_share_memory_both_ways(size, dtype):
    array = np.ones(size, dtype)
    x = tw.asarray(array)
    assert address(x.numpy()) == address(np.asarray(x)) == address(array)
    assert x.numpy().dtype == dtype


def test_results_are_aligned_read_only_views():
    x = tw.asarray(GRID) + 1
    view = x.numpy()
    assert address(view) == address(x.numpy())
    assert address(view) % 64 == 0
    with pytest.raises(ValueError, match="read-only"):
        view[0, 0] = 1
    with pytest.raises(ValueError, match="WRITEABLE"):
        view.flags.writeable = True
    copy = np.array(x)
    copy[0, 0] = 9
    x += 1
    assert_array_equal(view, GRID + 1)


@pytest.mark.parametrize("size", SIZES)
def test_views_outlive_the_tensor_and_the_cluster(size):
    with tw.LocalCluster(1) as cluster:
        view = tw.arange(size, device=cluster.devices[0]).numpy()
    del cluster
    gc.collect()
    for _ in range(4):
        tw.zeros(size, dtype=tw.int64).wait()  # would reuse a freed buffer
    assert_array_equal(view, np.arange(size))


def test_a_tensor_keeps_its_array_alive_and_no_longer():
    array = np.arange(5.0)
    x, alive = tw.asarray(array), weakref.ref(array)
    del array
    assert alive() is not None
    assert x.tolist() == [0, 1, 2, 3, 4]
    del x
    assert alive() is None


AWKWARD = {
    "strided": GRID[::2, ::3],
    "reversed": GRID[::-1, ::-1],
    "broadcast": np.broadcast_to(GRID[0], (3, 6)),
    "fortran": np.asfortranarray(GRID),
    "unaligned": np.frombuffer(b"\0" + GRID.tobytes(), "float32", offset=1),
    "read-only": read_only(GRID),
    "0-d": np.array(3.5),
    "scalar": np.float32(2),
    "empty": np.empty((0, 3), "int16"),
    "field": np.array([(1, 2.5), (3, 4.5)], "i1,f8")["f1"],
}


@pytest.mark.parametrize("array", AWKWARD.values(), ids=AWKWARD)
def test_awkward_arrays_give_the_right_values(array, device):
    x = tw.asarray(array, device=device)
    assert_array_equal(x.numpy(), np.asarray(array), strict=True)
    assert_array_equal((x + array).numpy(), array + array, strict=True)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (np.array([1, None]), "dtype object"),
        (np.array(["a"]), "<U1"),
        ("12", "str"),
        (None, "NoneType"),
        (np.ma.masked_array([1, 2], [0, 1]), "mask"),
        (np.zeros(2, "datetime64[s]"), "datetime64"),
        (np.zeros(2, np.longdouble), "not a supported dtype"),
    ],
)
def test_what_no_tensor_can_hold_is_refused(value, cause):
    with pytest.raises(tw.errors.DTypeError, match=cause):
        tw.asarray(value)


def test_ragged_lists_and_overflow_are_refused():
    with pytest.raises(tw.errors.InvalidArgumentError, match="inhomogeneous"):
        tw.asarray([[1], [2, 3]])
    with pytest.raises(OverflowError):
        tw.asarray([300], dtype=tw.int8)


@pytest.mark.parametrize("size", [*SIZES, 6_000_000])
def test_work_sees_a_shared_array_as_it_was_when_issued(size, device):
    array = np.zeros(size)
    x = tw.asarray(array)
    with tw.device(device):
        before = [x + 1, tw.reshape(x, (1, -1)).copy(), x.to_device(device), tw.Variable(x)]
        array[:] = 5
        after = x + 1
    array[:] = 9
    assert [float(tw.max(y)) for y in (*before, after)] == [1, 0, 0, 0, 6]


def test_a_shared_array_is_read_at_once_even_if_the_op_must_wait(tw_cluster):
    array = np.zeros(100_000)
    with frozen(tw_cluster.workers[0].pid):
        pending = tw.ones(100_000, device=tw_cluster.devices[0]).to_device("cpu")
        result = pending + array
        array[:] = 5
    assert float(tw.max(result)) == 1


def test_writes_reach_the_array_and_no_copy():
    array = np.zeros(3)
    x = tw.asarray(array)
    x += 1
    y = tw.asarray(x, copy=True)
    x[0] = 7
    assert (array.tolist(), x.tolist(), y.tolist()) == ([7, 1, 1], [7, 1, 1], [1, 1, 1])


def test_copy_false_refuses_to_copy(tw_cluster):
    remote = tw.ones(3, device=tw_cluster.devices[0])
    assert tw.asarray(remote, copy=False) is remote
    for make in (
        lambda: tw.asarray(GRID.astype(">f8"), dtype="f8", copy=False),
        lambda: tw.asarray([1], copy=False),
        lambda: tw.asarray(GRID, dtype=tw.int8, copy=False),
        lambda: tw.asarray(remote, device="cpu", copy=False),
        lambda: np.asarray(remote, copy=False),
    ):
        with pytest.raises(ValueError, match="without a copy"):
            make()


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="needs DLPack 1.0")
def test_dlpack(tw_cluster):
    x = tw.from_dlpack(GRID)
    shared = np.from_dlpack(x)
    assert address(shared) == address(GRID)
    assert not shared.flags.writeable
    remote = x.to_device(tw_cluster.devices[0])
    assert_array_equal(np.from_dlpack(remote), GRID)

    class Old:
        def __dlpack__(self, **_):
            return x.__dlpack__()

    assert address(np.from_dlpack(Old())) != address(GRID)
    for refused in (lambda: np.from_dlpack(remote, copy=False), lambda: x.__dlpack__(copy=False)):
        with pytest.raises(BufferError):
            refused()


def test_arrow_shares_memory_both_ways():
    column = pa.array(np.arange(6))[2:]
    x = tw.asarray(column)
    assert x.tolist() == [2, 3, 4, 5]
    assert address(x.numpy()) == column.buffers()[1].address + 16
    assert pa.array(x).buffers()[1].address == address(x.numpy())

    cube = np.arange(24.0).reshape(4, 2, 3)
    tensors = pa.array(tw.asarray(cube))
    assert tensors.type == pa.fixed_shape_tensor(pa.float64(), [2, 3])
    assert address(tw.asarray(tensors).numpy()) == address(cube)
    assert_array_equal(tw.asarray(tensors[1:3]).numpy(), cube[1:3])


def test_arrow_bools_chunks_and_empty_arrays():
    flags = [True, False, True] * 5
    assert pa.array(tw.asarray(flags)).to_pylist() == flags
    assert tw.asarray(pa.array(flags)[9:]).tolist() == flags[9:]
    assert tw.asarray(pa.chunked_array([[1, 2], [3]])).tolist() == [1, 2, 3]
    assert tw.asarray(pa.array(tw.zeros((0, 3)))).shape == (0, 3)
    assert tw.asarray(pa.array(tw.zeros(0))).shape == (0,)


def test_what_arrow_and_tensors_do_not_share_is_refused():
    with pytest.raises(tw.errors.InvalidArgumentError, match="nulls"):
        tw.asarray(pa.array([1, None]))
    with pytest.raises(tw.errors.DTypeError, match="STRING"):
        tw.asarray(pa.array(["a"]))
    with pytest.raises(tw.errors.DTypeError, match="complex128"):
        pa.array(tw.asarray([1j]))
    with pytest.raises(tw.errors.InvalidArgumentError, match="rank 0"):
        tw.asarray(1).__arrow_c_array__()


def test_pickling_is_by_value(device):
    copy = pickle.loads(pickle.dumps(tw.asarray(GRID, device=device)))
    assert copy.device == "cpu"
    assert_array_equal(copy.numpy(), GRID, strict=True)


@pytest.mark.parametrize(
    "make",
    [
        "tw.ones(2, dtype=tw.bfloat16)",
        "tw.ones(2, dtype='bfloat16')",
        "tw.asarray(np.ones(2, __import__('ml_dtypes').bfloat16))",
        "tw.ones(2, dtype=tw.int8) * __import__('ml_dtypes').bfloat16(1)",
    ],
)
def test_bfloat16_is_loaded_by_whatever_first_needs_it(make):
    program = f"""
        (tw.ones(1) * tw.finfo(tw.float32).eps).numpy()
        assert "ml_dtypes" not in sys.modules
        x = {make} + 1
        print(x.dtype, x.tolist())
    """
    assert run_client(program) == "bfloat16 [2.0, 2.0]\n"
