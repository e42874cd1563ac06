"""Manipulation functions, and TensorFlow's other layout ops."""

import numpy as np
import pytest
from harness import (
    ALL,
    arrays,
    assert_matches,
    axes,
    broadcastable_shapes,
    check,
    put,
    run,
    sample,
    shapes,
)
from hypothesis import given
from hypothesis import strategies as st

import tensorwire as tw

#: Data moves by element size, so these stand for all dtypes in the larger tests.
WIDTHS = ["int8", "float16", "float32", "float64", "complex128"]

each_dtype = pytest.mark.parametrize("dtype", ALL, ids=str)


def i32(values):
    return np.array(values, np.int32)


def one_axis(ndim):
    return st.integers(-ndim, ndim - 1)


@pytest.mark.covers("Reshape", "ExpandDims", "Squeeze")
@given(x=arrays(ALL), data=st.data())
def test_reshaping(device, x, data):
    check(device, tw.reshape, np.reshape, x, x.shape[::-1])
    check(device, tw.reshape, np.reshape, x, (1, -1))
    check(device, tw.reshape, np.reshape, x, -1)
    new = tuple(data.draw(st.permutations(range(x.ndim + 2)))[:2])
    check(device, tw.expand_dims, np.expand_dims, x, axis=new)
    check(device, tw.expand_dims, np.expand_dims, x, axis=-1)
    check(device, tw.squeeze, np.squeeze, np.expand_dims(x, new), axis=new)
    check(device, tw.squeeze, np.squeeze, x[None], axis=())
    assert_matches(run(device, tw.raw_op, "Squeeze", x[None]), x.squeeze(), device)


@pytest.mark.covers("Transpose")
@each_dtype
@given(data=st.data())
def test_permuting(device, dtype, data):
    x = data.draw(arrays(dtype))
    order = tuple(data.draw(st.permutations(range(-x.ndim, 0))))
    check(device, tw.permute_dims, np.transpose, x, order)
    check(device, tw.moveaxis, np.moveaxis, x, order[:2], order[::-1][:2])


@pytest.mark.parametrize("dtype", WIDTHS)
def test_large_tensors(device, dtype):
    x = sample(dtype, (3, 301, 259))
    for order in (0, 2, 1), (2, 1, 0), (1, 2, 0), (1, 0, 2):
        check(device, tw.permute_dims, np.transpose, x, order)
    check(device, tw.flip, np.flip, x, axis=(0, 2))
    check(device, tw.roll, np.roll, x, (5, -100), axis=(1, 2))
    check(device, tw.stack, np.stack, [x, x[::-1]], axis=-1)
    check(device, tw.broadcast_to, np.broadcast_to, x[:, :, :1], x.shape)


@pytest.mark.covers("ConjugateTranspose")
@pytest.mark.parametrize("dtype", ["float32", "complex64", "complex128"])
def test_conjugate_transpose(device, dtype):
    x = sample(dtype, (3, 4))
    assert_matches(run(device, tw.raw_op, "ConjugateTranspose", x, i32([1, 0])), x.T.conj(), device)


@pytest.mark.covers("InvertPermutation")
@given(order=st.permutations(range(6)))
def test_invert_permutation(device, order):
    inverse = run(device, tw.raw_op, "InvertPermutation", i32(order))
    assert_matches(inverse, i32(np.argsort(order)), device)


@pytest.mark.covers("BroadcastTo")
@given(group=broadcastable_shapes(3), data=st.data())
def test_broadcasting(device, group, data):
    xs = [data.draw(arrays(ALL, shape)) for shape in group]
    assert tw.broadcast_shapes(*group) == np.broadcast_shapes(*group)
    check(device, tw.broadcast_arrays, np.broadcast_arrays, *xs)
    check(device, tw.broadcast_to, np.broadcast_to, xs[0], np.broadcast_shapes(*group))


def test_broadcast_shapes_with_unknown_sizes():
    assert tw.broadcast_shapes() == ()
    assert tw.broadcast_shapes((None, 1, 3, None), (1, None, None, 4)) == (None, None, 3, 4)


@pytest.mark.covers("ConcatV2", "Pack", "Unpack")
@each_dtype
@given(data=st.data())
def test_joining(device, dtype, data):
    x = data.draw(arrays(dtype, shapes(1)))
    axis = data.draw(one_axis(x.ndim))
    pieces = np.array_split(x, data.draw(st.integers(1, 4)), axis)
    check(device, tw.concat, np.concatenate, pieces, axis=axis)
    check(device, tw.concat, np.concatenate, pieces, axis=None)
    check(device, tw.stack, np.stack, [x, x[::-1], x], axis=data.draw(one_axis(x.ndim + 1)))
    check(device, tw.unstack, lambda x, axis: tuple(np.moveaxis(x, axis, 0)), x, axis=axis)


def test_joining_promotes(device):
    xs = [np.ones(2, "int8"), np.ones(2, "float32"), np.ones(2, "uint8")]
    check(device, tw.concat, np.concatenate, xs)
    check(device, tw.stack, np.stack, xs[::2])


def test_joining_thousands(device):
    x = sample("int32", (5000, 2))
    rows = tw.unstack(put(x, device))
    assert_matches(tw.stack(rows, axis=1), x.T, device)
    assert_matches(tw.concat(rows), x.ravel(), device)


@pytest.mark.covers("Split", "SplitV")
@pytest.mark.parametrize("axis", [0, -1])
def test_splitting(device, axis):
    x = sample("float32", (6, 2, 6))
    even = run(device, tw.raw_op, "Split", i32(axis), x, num_split=3)
    assert_matches(even, np.split(x, 3, axis), device)
    uneven = run(device, tw.raw_op, "SplitV", x, i32([1, -1, 0, 2]), i32(axis), num_split=4)
    assert_matches(uneven, np.split(x, [1, 4, 4], axis), device)


@pytest.mark.covers("ReverseV2", "Roll")
@given(x=arrays(ALL, shapes(1)), shift=st.integers(-12, 12), data=st.data())
def test_flip_and_roll(device, x, shift, data):
    axis = data.draw(axes(x.ndim))
    check(device, tw.flip, np.flip, x, axis=axis)
    check(device, tw.roll, np.roll, x, shift, axis=axis)
    check(device, tw.roll, np.roll, x, (shift, 1, 2), axis=(0, -1, 0))


@pytest.mark.covers("Tile")
@given(x=arrays(ALL), times=shapes(max_side=3))
def test_tile(device, x, times):
    check(device, tw.tile, np.tile, x, times)


@pytest.mark.covers("TwRepeatIndices")
@given(x=arrays(ALL, shapes(1)), data=st.data())
def test_repeat(device, x, data):
    axis = data.draw(st.none() | one_axis(x.ndim))
    counts = data.draw(arrays("uint8", x.size if axis is None else x.shape[axis], high=3))
    for repeats in 0, 2, counts, counts.tolist(), np.array([3]), np.array(2):
        check(device, tw.repeat, np.repeat, x, repeats, axis=axis)


@pytest.mark.covers("TwSlicePad")
def test_slicing_and_padding_at_once(device):
    x, widths = np.arange(60).reshape(5, 4, 3), np.array([[1, 2], [0, 0], [3, 1]])
    bounds = np.array([[4, 1, 0], [0, 3, 3], [-2, 1, 1]])
    padded = run(device, tw.raw_op, "TwSlicePad", x, *bounds, widths, np.array(-7))
    np.testing.assert_array_equal(padded, np.pad(x[4:0:-2, 1:3], widths, constant_values=-7))


@pytest.mark.covers("Pad", "PadV2")
@given(x=arrays(ALL, shapes(1)), data=st.data())
def test_pad(device, x, data):
    widths = data.draw(arrays("int32", (x.ndim, 2), low=0, high=2))
    assert_matches(run(device, tw.raw_op, "Pad", x, widths), np.pad(x, widths), device)
    one = np.ones((), x.dtype)
    padded = run(device, tw.raw_op, "PadV2", x, widths, one)
    assert_matches(padded, np.pad(x, widths, constant_values=one), device)


@pytest.mark.covers("Bitcast", "EnsureShape", "Snapshot")
def test_same_bytes(device):
    x = sample("int32", (3, 2))
    for dtype, shape in ("uint32", (3, 2)), ("uint8", (3, 2, 4)), ("int64", (3,)):
        expected = x.view(dtype).reshape(shape)
        assert_matches(run(device, tw.raw_op, "Bitcast", x, type=np.dtype(dtype)), expected, device)
    assert_matches(run(device, tw.raw_op, "EnsureShape", x, shape=(-1, 2)), x, device)
    assert_matches(run(device, tw.raw_op, "Snapshot", x), x, device)


@pytest.mark.parametrize(
    "call",
    [
        lambda xp, x: xp.reshape(x, (-1, 1)),
        lambda xp, x: xp.roll(x, 2),
        lambda xp, x: xp.repeat(x, 2, axis=0),
        lambda xp, x: xp.repeat(x, [1, 0, 2], axis=0),
        lambda xp, x: xp.tile(x, (2, 1, 2)),
        lambda xp, x: xp.broadcast_arrays(x, x[:, :1])[1],
        lambda xp, x: xp.concat([x, x]),
        lambda xp, x: xp.tril(x, k=-1),
    ],
)
def test_sizes_that_depend_on_data(device, call):
    x = np.arange(12).reshape(4, 3)
    check(device, lambda x: call(tw, x[x[:, 0] > 2]), lambda x: call(np, x[1:]), x)


def test_a_reshaped_copy_shares_memory_until_written():
    x = tw.arange(1000)
    y = tw.reshape(x, (10, 100), copy=True)
    assert np.shares_memory(x.numpy(), y.numpy())
    y[0, 0] = 7
    assert (int(x[0]), int(y[0, 0])) == (0, 7)


@pytest.mark.parametrize(
    ("error", "text", "call"),
    [
        (ValueError, r"cannot reshape .* to \(4, -1\)", lambda x: tw.reshape(x, (4, -1))),
        (ValueError, "cannot reshape", lambda x: tw.reshape(x[:0], (0, -1))),
        (ValueError, "cannot reshape", lambda x: tw.reshape(x[:0], (2**32, 2**32))),
        (ValueError, "one size of -1", lambda x: tw.reshape(x, (-1, -1))),
        (ValueError, "not 1", lambda x: tw.squeeze(x, 0)),
        (IndexError, "axis 3", lambda x: tw.expand_dims(x, 3)),
        (ValueError, "repeated", lambda x: tw.permute_dims(x, (0, -2))),
        (ValueError, "1 entries", lambda x: tw.permute_dims(x, (0,))),
        (ValueError, "cannot move", lambda x: tw.moveaxis(x, (0, 1), 0)),
        (ValueError, "cannot broadcast", lambda x: tw.broadcast_to(x, (3,))),
        (ValueError, "do not broadcast", lambda x: tw.broadcast_shapes((2,), (3,))),
        (ValueError, "at least one", lambda x: tw.concat([])),
        (ValueError, "cannot concatenate", lambda x: tw.concat([x, x.T])),
        (ValueError, "cannot stack", lambda x: tw.stack([x, x[0]])),
        (ValueError, "-1 times", lambda x: tw.repeat(x, -1)),
        (ValueError, "cannot broadcast", lambda x: tw.repeat(x, [1, 2], axis=1)),
        (TypeError, "integers", lambda x: tw.repeat(x, 1.5)),
        (ValueError, "-1 times", lambda x: tw.tile(x, (-1,))),
        (MemoryError, "too large", lambda x: tw.tile(x, (2**61, 2**61))),
        (ValueError, "shift", lambda x: tw.roll(x, (1, 2, 3), axis=(0, 1))),
        (ValueError, "expected shape", lambda x: tw.raw_op("EnsureShape", x, shape=(3, -1))),
    ],
)
def test_bad_arguments(device, error, text, call):
    with pytest.raises(error, match=text) as raised:
        call(tw.ones((2, 3), device=device))
    assert isinstance(raised.value, tw.errors.Error)
