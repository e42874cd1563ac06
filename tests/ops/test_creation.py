"""Creation functions, and the ops that compute with shapes."""

import numpy as np
import pytest
from harness import ALL, INEXACT, INTEGERS, REAL, arrays, assert_matches, check, put, run, shapes
from hypothesis import given
from hypothesis import strategies as st

import tensorwire as tw


def i32(values):
    return np.array(values, np.int32)


@pytest.mark.covers("Fill")
@pytest.mark.parametrize("dtype", ALL, ids=str)
@given(shape=shapes())
def test_filled(device, dtype, shape):
    made = {"dtype": dtype, "device": device}
    assert_matches(tw.zeros(shape, **made), np.zeros(shape, dtype), device)
    assert_matches(tw.ones(shape, **made), np.ones(shape, dtype), device)
    assert_matches(tw.full(shape, 3, **made), np.full(shape, 3, dtype), device)
    assert (tw.empty(shape, **made).shape, tw.empty(shape, **made).dtype) == (shape, dtype)


@pytest.mark.parametrize("value", [True, 7, -0.0, 2j, np.float32(2), np.arange(3), [1.5, 2, 3]])
def test_full_takes_its_dtype_from_the_value(device, value):
    made = tw.full((2, 3), value, device=device)
    assert_matches(made, np.full((2, 3), value), device, signed_zeros=True)


def test_large_fill(device):
    assert_matches(tw.full(300_001, 1 + 2j, device=device), np.full(300_001, 1 + 2j), device)


@given(x=arrays(ALL))
def test_like(device, x):
    check(device, tw.zeros_like, np.zeros_like, x)
    check(device, tw.ones_like, np.ones_like, x, dtype=tw.int8)
    check(device, tw.full_like, np.full_like, x, 5)
    assert run(device, tw.empty_like, x).shape == x.shape


def test_like_stays_on_its_device_inside_a_scope(device):
    x = put(np.arange(3), device)
    with tw.device("cpu"):
        assert_matches(tw.ones_like(x), np.ones(3, np.int64), device)


def test_like_of_a_size_that_depends_on_data(device):
    x = np.arange(12).reshape(4, 3)
    check(device, lambda x: tw.ones_like(x[x[:, 0] > 2]), lambda x: np.ones_like(x[1:]), x)


@pytest.mark.covers("Range")
@given(st.integers(-50, 50), st.integers(-50, 50), st.integers(-9, 9).filter(bool))
def test_arange(device, start, stop, step):
    for args in (stop,), (start, stop, step), (start / 7, stop / 3, step / 10):
        assert_matches(tw.arange(*args, device=device), np.arange(*args), device, ulps=0)


@pytest.mark.parametrize("dtype", REAL + INEXACT[-2:], ids=str)
def test_arange_dtypes(device, dtype):
    expected = np.arange(100, 3, -7).astype(dtype)
    assert_matches(tw.arange(100, 3, -7, dtype=dtype, device=device), expected, device)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_arange_spans_a_whole_dtype(device, dtype):
    info = np.iinfo(dtype)
    for bounds in (info.min, info.max + 1, info.max // 3), (info.max, info.max - 5, -1):
        expected = np.array(range(*bounds), dtype)
        assert_matches(tw.arange(*bounds, dtype=dtype, device=device), expected, device)


@pytest.mark.parametrize("dtype", ["int32", "int64", "float32", "float64"])
def test_raw_range(device, dtype):
    bounds = [np.array(value, dtype) for value in (9, -2, -4)]
    assert_matches(run(device, tw.raw_op, "Range", *bounds), np.array([9, 5, 1], dtype), device)


@pytest.mark.parametrize("dtype", [None, "float32", "complex64", "int32"])
@given(st.floats(-1e6, 1e6), st.floats(-1e6, 1e6), st.integers(0, 20), st.booleans())
def test_linspace(device, dtype, start, stop, num, endpoint):
    options = {"dtype": dtype, "endpoint": endpoint}
    expected = np.linspace(start, stop, num, **options)
    assert_matches(tw.linspace(start, stop, num, device=device, **options), expected, device)


def test_linspace_of_complex_and_huge_bounds(device):
    assert_matches(tw.linspace(1j, 4, 5, device=device), np.linspace(1j, 4, 5), device)
    assert_matches(tw.linspace(-1e308, 1e308, 3, device=device), np.array([-1e308, 0, 1e308]))


@given(st.integers(0, 5), st.integers(0, 5), st.integers(-6, 6), st.sampled_from(ALL))
def test_eye(device, rows, cols, k, dtype):
    made = tw.eye(rows, cols, k=k, dtype=dtype, device=device)
    assert_matches(made, np.eye(rows, cols, k, dtype), device)
    assert_matches(tw.eye(rows, device=device), np.eye(rows), device)


@pytest.mark.covers("OneHot")
@pytest.mark.parametrize("axis", [-1, 0, 1])
@pytest.mark.parametrize("dtype", ["uint8", "int32", "int64"])
def test_one_hot(device, axis, dtype):
    indices = np.array([[0, 3, 9], [2, -1, 1]]).astype(dtype)
    expected = np.moveaxis(np.where(indices[..., None] == np.arange(4), 5.0, -1.0), -1, axis)
    inputs = indices, i32(4), np.array(5.0), np.array(-1.0)
    assert_matches(run(device, tw.raw_op, "OneHot", *inputs, axis=axis), expected, device)


@pytest.mark.parametrize("indexing", ["xy", "ij"])
@given(st.lists(arrays("float32", shapes(1, 1)), max_size=3))
def test_meshgrid(device, indexing, vectors):
    check(device, tw.meshgrid, np.meshgrid, *vectors, indexing=indexing)


@pytest.mark.covers("MatrixBandPart")
@pytest.mark.parametrize("k", [-7, -2, -1, 0, 1, 7])
@given(x=arrays(ALL, shapes(2), special=True))
def test_triangles(device, k, x):
    check(device, tw.tril, np.tril, x, k=k)
    check(device, tw.triu, np.triu, x, k=k)


def test_band(device):
    x = np.arange(1, 43).reshape(7, 6)
    banded = run(device, tw.raw_op, "MatrixBandPart", x, np.array(1), np.array(2))
    assert_matches(banded, np.triu(np.tril(x, 2), -1), device)


@pytest.mark.covers("Shape", "ShapeN", "Size", "Rank")
@given(x=arrays(ALL))
def test_shape_ops(device, x):
    assert_matches(run(device, tw.raw_op, "Shape", x), i32(x.shape), device)
    assert_matches(run(device, tw.raw_op, "Rank", x), i32(x.ndim), device)
    assert_matches(run(device, tw.raw_op, "Size", x, out_type=tw.int64), np.array(x.size), device)
    both = run(device, tw.raw_op, "ShapeN", x, x[None])
    assert_matches(both, [i32(x.shape), i32((1, *x.shape))], device)


@pytest.mark.covers("BroadcastArgs", "BroadcastGradientArgs")
@pytest.mark.parametrize(
    ("a", "b", "a_axes", "b_axes"),
    [
        ((2, 3), (3,), [], [0]),
        ((2, 1, 4), (5, 1), [1], [0, 2]),
        ((), (2, 3), [0, 1], []),
        ((1, 3), (1, 3), [], []),
        ((1, 3), (1, 1), [0], [0, 1]),
    ],
)
def test_broadcast_args(device, a, b, a_axes, b_axes):
    both = run(device, tw.raw_op, "BroadcastArgs", i32(a), i32(b))
    assert_matches(both, i32(np.broadcast_shapes(a, b)), device)
    axes = run(device, tw.raw_op, "BroadcastGradientArgs", i32(a), i32(b))
    assert_matches(axes, [i32(a_axes), i32(b_axes)], device)


@pytest.mark.covers("ConcatOffset")
def test_concat_offset(device):
    offsets = run(device, tw.raw_op, "ConcatOffset", i32(-1), i32([2, 3]), i32([2, 5]), i32([2, 1]))
    assert_matches(offsets, [i32([0, 0]), i32([0, 3]), i32([0, 8])], device)


@pytest.mark.parametrize(
    ("error", "text", "call"),
    [
        (ValueError, "negative", lambda: tw.zeros((2, -1))),
        (TypeError, "integer", lambda: tw.ones((2.0, 3))),
        (TypeError, "integer", lambda: tw.ones(None)),
        (ValueError, "too large", lambda: tw.ones(10**30)),
        (MemoryError, "too large", lambda: tw.ones((2**40, 2**40))),
        (ValueError, "steps of 0", lambda: tw.arange(0, 5, 0)),
        (ValueError, "cannot count", lambda: tw.arange(float("inf"))),
        (MemoryError, "too large", lambda: tw.arange(1e300)),
        (MemoryError, "too large", lambda: tw.arange(10**30)),
        (ValueError, "does not fit", lambda: tw.arange(300, dtype=tw.int8)),
        (TypeError, "number", lambda: tw.arange("5")),
        (ValueError, "negative", lambda: tw.linspace(0, 1, -1)),
        (ValueError, "negative", lambda: tw.eye(-1)),
        (ValueError, "indexing", lambda: tw.meshgrid([1], indexing="yx")),
        (ValueError, "matrix", lambda: tw.tril(tw.ones(3))),
    ],
)
def test_bad_arguments(error, text, call):
    with pytest.raises(error, match=text) as raised:
        call()
    assert isinstance(raised.value, tw.errors.Error)
