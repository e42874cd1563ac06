"""DLPack and Arrow as other libraries use them."""

import ctypes
import gc
import types
import weakref

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import tensorwire as tw

versioned = pytest.mark.skipif(
    np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="needs DLPack 1.0"
)


def writable(x, **options):
    """Takes a tensor as PyTorch does, with no regard for the read-only flag."""
    array = np.from_dlpack(x, **options)
    interface = array.__array_interface__ | {"data": (array.ctypes.data, False)}
    return np.asarray(types.SimpleNamespace(__array_interface__=interface, owner=array))


def field(capsule, offset, kind):
    """Returns a field of a capsule's DLTensor, by its offset in dlpack.h."""
    is_versioned = "versioned" in repr(capsule)
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    pointer = signature(("PyCapsule_GetPointer", ctypes.pythonapi))
    address = pointer(capsule, b"dltensor_versioned" if is_versioned else b"dltensor")
    return kind.from_address(address + 32 * is_versioned + offset)


class Producer:
    """Another library's array. It may claim another type code, or to be on a GPU."""

    def __init__(self, array, code=None, gpu=False):
        self.array, self.code, self.gpu = array, code, gpu

    def __dlpack__(self, **options):
        self.options = options
        capsule = self.array.__dlpack__()
        if self.code is not None:
            field(capsule, 20, ctypes.c_uint8).value = self.code
        if self.gpu and options.get("dl_device") != (1, 0):
            field(capsule, 8, ctypes.c_int32).value = 2
        return capsule


@versioned
@pytest.mark.parametrize("size", [2, 10_000])
def test_an_export_shares_memory_with_its_tensor_alone(tw_cluster, size):
    w0 = tw_cluster.devices[0]
    x = tw.ones(size)
    before = [x.copy(), tw.Variable(x), x.numpy(), x.to_device("cpu").copy()]
    with tw.device(w0):
        assert float(tw.sum(x)) == size  # the worker keeps its copy
    theirs = writable(x)
    after = [x.copy(), tw.Variable(x), x.to_device(w0), tw.function(lambda a: a.copy())(x)]
    theirs += 1
    writable(x, copy=False)[...] += 1
    writable(x, copy=True)[...] += 1
    assert_array_equal(x.numpy(), 3)
    with tw.device(w0):
        assert float(tw.sum(x)) == 3 * size
    for other in before + after:
        assert_array_equal(np.asarray(other), 1)
    del x
    gc.collect()
    tw.zeros(size)
    assert_array_equal(theirs, 3)


@versioned
@pytest.mark.parametrize(
    "view", ["x", "x.T", "x[1:, ::2]", "x[2]", "x[1, 1, ...]", "x.reshape(-1)", "x[:0]"]
)
def test_writes_pass_both_ways_between_views_and_an_export(view):
    def run(x, export):
        row, earlier = x[2], x.copy()
        first = row + 0  # a view keeps what it has read
        theirs = export(eval(view, {"x": x}))
        theirs += 100
        seen = row + 0
        x *= 2
        x[1] = -1
        theirs += 7
        return [np.asarray(each).tolist() for each in (x, row, earlier, first, seen, theirs)]

    grid = np.arange(12).reshape(3, 4)
    assert run(tw.asarray(grid, copy=True), writable) == run(grid, np.from_dlpack)


@versioned
def test_what_must_not_change_is_exported_as_a_copy():
    x, column = tw.ones(3), pa.array([1.0, 1.0])
    total = x.sum()
    for source in (tw.asarray(x.numpy()), tw.asarray(column), tw.broadcast_to(x, (2, 3)), total):
        writable(source)[...] = 5
    assert (x.tolist(), column.to_pylist(), float(total)) == ([1, 1, 1], [1, 1], 3)
    assert np.from_dlpack(x[::-1]).strides == (8,)


def test_a_tensor_from_a_tensor_is_a_view():
    x = tw.zeros(2)
    tw.from_dlpack(x)[0] = 1
    tw.from_dlpack(x, copy=True)[1] = 1
    assert x.tolist() == [1, 0]


@versioned
def test_a_tensor_with_no_copies_is_exported_in_place():
    x = tw.ones(10_000)
    address = x.numpy().ctypes.data
    assert np.from_dlpack(x).ctypes.data == address


@versioned
@pytest.mark.parametrize("size", [2, 10_000])
def test_the_export_of_a_variable_or_a_remote_tensor_is_a_copy(tw_cluster, size):
    x = tw.ones(size)
    remote = x.to_device(tw_cluster.devices[0])
    replicated = tw.replicate(x, ["cpu", tw_cluster.devices[0]])
    for source in (tw.Variable(x), remote, tw.Variable(remote), replicated):
        writable(source)[...] = 5
        assert_array_equal(source.numpy(), 1)
        assert_array_equal(x.numpy(), 1)
    with pytest.raises(BufferError, match="no memory of its own"):
        np.from_dlpack(tw.Variable(x), copy=False)


@pytest.mark.parametrize("options", [{}, {"max_version": (1, 0)}])
def test_bfloat16_is_exported(options):
    capsule = tw.asarray([1.5, -2], dtype=tw.bfloat16).__dlpack__(**options)
    assert list(field(capsule, 20, ctypes.c_uint8 * 4)) == [4, 16, 1, 0]
    data = field(capsule, 0, ctypes.POINTER(ctypes.c_uint16))
    assert data[:2] == [0x3FC0, 0xC000]


def test_bfloat16_is_imported_and_given_back():
    bits = np.array([0x3FC0, 0, 0xC000], np.uint16)
    assert tw.from_dlpack(Producer(bits[::2], code=4)).tolist() == [1.5, -2]
    x, held = tw.from_dlpack(Producer(bits, code=4), copy=False), weakref.ref(bits)
    bits[1] = 0x3F80
    assert (x.dtype, x.tolist()) == (tw.bfloat16, [1.5, 1, -2])
    assert tw.from_dlpack(x.numpy()).dtype == tw.bfloat16
    del x, bits
    tw.sync()
    assert held() is None


def test_the_producer_hears_of_the_device_and_the_copy(tw_cluster):
    gpu = Producer(np.arange(3), gpu=True)
    with pytest.raises(BufferError, match="pass a `device`"):
        tw.from_dlpack(gpu)
    for device in ("cpu", tw_cluster.devices[0]):
        x = tw.from_dlpack(gpu, device=device, copy=True)
        assert (x.device, x.tolist(), gpu.options["copy"]) == (device, [0, 1, 2], True)
    tw.from_dlpack(gpu, device="cpu", copy=False)
    assert gpu.options["copy"] is False
    with pytest.raises(BufferError, match="not on"):
        tw.ones(1).__dlpack__(dl_device=(2, 0))


def test_an_old_producer_is_copied_here():
    class Old:
        def __dlpack__(self, stream=None):
            return array.__dlpack__()

    array = np.zeros(2)
    shared, copied = tw.from_dlpack(Old(), device="cpu"), tw.from_dlpack(Old(), copy=True)
    array += 1
    assert (shared.tolist(), copied.tolist()) == ([1, 1], [0, 0])


NUMBERS = [pa.bool_(), pa.int8(), pa.uint8(), pa.int64(), pa.uint64(), pa.float32(), pa.float64()]


@pytest.mark.parametrize(
    "values",
    [[0, 1, 100], [-1], [300], [2**62 + 1], [2**63 - 1], [2.0], [0.1], [np.nan], [2.0**63], [True]],
)
def test_a_requested_type_is_given_as_arrow_would_cast(values):
    for kind in NUMBERS:
        try:
            want = pa.array(values).cast(kind)
        except pa.ArrowInvalid:
            with pytest.raises(tw.errors.InvalidArgumentError, match="cannot hold"):
                pa.array(tw.asarray(values), type=kind)
        else:
            result = pa.array(tw.asarray(values), type=kind)
            assert (result.type, repr(result.to_pylist())) == (kind, repr(want.to_pylist()))


def test_lists_and_tensors_can_be_requested():
    cube, f = np.arange(24).reshape(4, 2, 3), pa.float32()
    x = tw.asarray(cube)
    for kind in (pa.list_(pa.list_(f, 3), 2), pa.large_list(pa.list_(f))):
        result = pa.array(x, type=kind)
        result.validate(full=True)
        assert (result.type, result.to_pylist()) == (kind, cube.tolist())
    assert pa.array(x, type=pa.list_(f, 6)).to_pylist() == cube.reshape(4, 6).tolist()
    assert pa.array(tw.ones(1, dtype=tw.bfloat16), type=f).to_pylist() == [1]
    for kind in (f, pa.string(), pa.list_(f, 5)):
        with pytest.raises(tw.errors.DTypeError, match=r"shape \(4, 2, 3\) cannot be given"):
            pa.array(x, type=kind)

    # pa.array would ask for an extension's storage type.
    for shape, order in (([2, 3], None), ([3, 2], [1, 0])):
        schema = pa.fixed_shape_tensor(f, shape, permutation=order).__arrow_c_schema__()
        result = pa.Array._import_from_c_capsule(*x.__arrow_c_array__(schema))
        assert_array_equal(result.to_numpy_ndarray(), cube)
    with pytest.raises(tw.errors.DTypeError, match="cannot be given"):
        x.__arrow_c_array__(pa.fixed_shape_tensor(f, [3, 2]).__arrow_c_schema__())


def test_a_record_batch_is_a_matrix():
    batch = pa.record_batch({"a": [1, 2, 3, None], "b": [0.5, 1.5, 2.5, 3.5]})
    for part in (batch[1:3], batch.to_struct_array()[1:3], pa.table(batch)[1:3]):
        assert_array_equal(tw.asarray(part).numpy(), np.array([[2, 1.5], [3, 2.5]]), strict=True)
    assert tw.asarray(batch[:0]).shape == (0, 2)
    with pytest.raises(tw.errors.InvalidArgumentError, match="nulls"):
        tw.asarray(batch)
    with pytest.raises(tw.errors.DTypeError, match="STRING"):
        tw.asarray(pa.record_batch({"a": [1], "b": ["x"]}))


def test_only_the_nulls_of_a_slice_count():
    rows = [None, [0, None], *([i, i] for i in range(9)), [None, 0], None]
    column = pa.array(rows, pa.list_(pa.int64(), 2))
    for start in range(len(rows)):
        for stop in range(start + 1, len(rows) + 1):
            if start >= 2 and stop <= 11:
                assert tw.asarray(column[start:stop]).tolist() == rows[start:stop]
            else:
                with pytest.raises(tw.errors.InvalidArgumentError, match="nulls"):
                    tw.asarray(column[start:stop])
