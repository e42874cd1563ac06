"""Indexing and assignment, and TensorFlow's other gathers and scatters."""

import numpy as np
import pytest
from harness import ALL, INTEGERS, NUMERIC, arrays, assert_matches, check, put, run, sample, shapes
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import tensorwire as tw


def i32(values):
    return np.array(values, np.int32)


def random_key(rng, shape):
    """Any mix of entries that NumPy takes for `shape`, though its arrays may not broadcast."""
    key, axis, has_ellipsis = [], 0, False
    while rng.random() < 0.85:
        kind = rng.choice(["int", "0-d", "slice", "all", "array", "array", "mask", "new", "..."])
        size = shape[axis] if axis < len(shape) else None
        if kind == "new":
            key.append([None, None, True, np.array(True), np.array(False)][rng.integers(5)])
        elif kind == "..." and not has_ellipsis:
            # What follows is aligned with the last axes, so the key must then use them all.
            key.append(...)
            axis, has_ellipsis = rng.integers(axis, len(shape) + 1), True
        elif size is None:
            break
        elif kind == "mask":
            covered = shape[axis : axis + rng.integers(1, 3)]
            key.append(rng.random(covered) < 0.6)
            axis += len(covered)
        else:
            key.append(random_entry(rng, kind, size))
            axis += 1
    return (*key, *[slice(None)] * (len(shape) - axis if has_ellipsis else 0))


def random_entry(rng, kind, size):
    if kind == "slice":
        start, stop = ([None, int(rng.integers(-6, 7))][rng.integers(2)] for _ in range(2))
        return slice(start, stop, [None, 1, 2, -1, -3][rng.integers(5)])
    if kind == "array" and size:
        return rng.integers(-size, size, [(1,), (3,), (3,), (2, 1), (2, 3)][rng.integers(5)])
    if kind in ("int", "0-d") and size:
        index = int(rng.integers(-size, size))
        return index if kind == "int" else np.array(index)
    return slice(None)


def cases(seed, count=60):
    rng = np.random.default_rng(seed)
    for _ in range(count):
        shape = tuple(int(n) for n in rng.choice([0, 1, 2, 3, 3, 4, 4, 5], rng.integers(5)))
        yield rng, np.arange(np.prod(shape), dtype="float32").reshape(shape), random_key(rng, shape)


@pytest.mark.covers("StridedSlice", "GatherV2", "GatherNd")
@pytest.mark.parametrize("seed", range(6))
def test_any_key_reads_as_in_numpy(device, seed):
    for _, x, key in cases(seed):
        try:
            x[key]
        except IndexError:
            with pytest.raises(tw.errors.OutOfRangeError):
                put(x, device)[key]
            continue
        print(x.shape, key)
        check(device, lambda x, key=key: x[key], lambda x, key=key: x[key], x)
        check(device, lambda x, key: x[key], lambda x, key: x[key], x, key)


def assigned(x, key, value):
    x = x.copy()
    x[key] = value
    return x


@pytest.mark.covers("TensorStridedSliceUpdate", "TensorScatterUpdate")
@pytest.mark.parametrize("seed", range(6, 12))
def test_any_key_writes_as_in_numpy(device, seed):
    for rng, x, key in cases(seed):
        try:
            shape = x[key].shape
        except IndexError:
            continue
        print(x.shape, key)
        stretched = tuple(n if rng.random() < 0.5 else 1 for n in shape[rng.integers(3) :])
        for value in -1, -rng.random(shape), -rng.random(stretched):
            expected = assigned(x, key, value)
            assert_matches(assigned(put(x, device), key, value), expected, device)
            check(device, assigned, assigned, x, key, value)


@pytest.mark.parametrize("dtype", ALL, ids=str)
@given(data=st.data())
def test_basic_keys(device, dtype, data):
    x = data.draw(arrays(dtype, special=True))
    key = data.draw(hnp.basic_indices(x.shape, allow_newaxis=True))
    check(device, lambda x: x[key], lambda x: x[key], x)
    check(device, assigned, assigned, x, key, data.draw(arrays(dtype, x[key].shape)))


@pytest.mark.parametrize("row", [(), (3,)])
def test_a_long_mask_picks_and_replaces_rows(device, row):
    x = sample("float32", (300_001, *row))
    mask = np.random.default_rng(0).random(len(x)) < np.linspace(-0.2, 1.2, len(x))
    check(device, lambda x, m: x[m, ...], lambda x, m: x[m, ...], x, mask)
    for value in 1, sample("float32", row), -x[mask]:
        check(device, assigned, assigned, x, mask, value)


@pytest.mark.covers("TwMask", "TwMaskUpdate")
@pytest.mark.parametrize("dtype", ALL, ids=str)
def test_arrays_and_masks_of_each_dtype(device, dtype):
    x, mask = sample(dtype, (4, 3)), sample("bool", (4, 3))
    for key in mask, mask[:, 0], np.array([3, 0, 3]), (np.array([1, -1]), np.array([2, 0])):
        check(device, lambda x, key: x[key], lambda x, key: x[key], x, key)
        check(device, assigned, assigned, x, key, 1)
        check(device, assigned, assigned, x, key, sample(dtype, x[key].shape, seed=1))


@pytest.mark.parametrize(
    "key",
    [
        [],
        [2, 0],
        [True, False, True],
        ([[0], [1]], [1, 2]),
        (0, (1, 2)),
        range(2),
        np.int8(-1),
        slice(np.int64(1), 10**30),
        slice(None, None, -(10**30)),
        np.ix_(np.arange(90) % 3, np.arange(90) % 4),
    ],
    ids=lambda key: repr(key)[:30],
)
def test_other_spellings(device, key):
    x = np.arange(12).reshape(3, 4)
    assert_matches(put(x, device)[key], x[key], device)
    assert_matches(assigned(put(x, device), key, -1), assigned(x, key, -1), device)


def test_tensors_as_slice_bounds(device):
    x, i = np.arange(24).reshape(6, 4), np.array(2, "int16")
    for pick in lambda x, i: x[i : i + 3, ::-1], lambda x, i: x[:i, [0, 1], None][::i]:
        check(device, pick, pick, x, i)
    expected = assigned(x, np.s_[2:, [0, 3]], 0)
    check(device, lambda x, i: assigned(x, np.s_[i:, [0, 3]], 0), lambda x, i: expected, x, i)


def test_the_last_of_equal_indices_wins(device):
    indices, values = np.arange(3000) % 7, np.arange(3000)
    check(device, assigned, assigned, np.zeros(7, "int64"), indices, values)


def test_assignment_casts_and_drops_leading_axes(device):
    x = np.zeros((3, 2), "int16")
    for key in 0, [1], (slice(None), 1):
        check(device, assigned, assigned, x, key, np.full((1, 1, 1), 2.75))
        check(device, assigned, assigned, x, key, 2.75)


@pytest.mark.parametrize("key", [1, np.s_[::2], [0, 3], np.array([True, False, False, True])])
def test_assignment_changes_no_copy(device, key):
    source = np.arange(4.0)
    x = tw.asarray(source, device=device, copy=True)
    x[key] = -1
    others = x[...].copy(), x[:3].copy(), tw.reshape(x, (2, 2), copy=True), x.numpy()
    before = [np.array(other) for other in others]
    x[key] = -2
    np.testing.assert_array_equal(source, np.arange(4.0))
    for other, value in zip(others, before, strict=True):
        np.testing.assert_array_equal(np.asarray(other), value)
    assert_matches(x, assigned(source, key, -2), device)


def test_assigning_a_tensor_to_itself(device):
    x = tw.arange(1000, device=device)
    x[::-1] = x
    x[1:] = x[:-1]
    x[x] = x
    expected = np.r_[999, np.arange(999, 0, -1)]
    assert_matches(x, assigned(expected, expected, expected), device)


def test_assignment_in_a_loop_does_not_copy():
    x = tw.zeros((300, 300))

    def address():
        return x.numpy().ctypes.data

    first = address()
    for i in range(1, 5):
        x[i] = x[i - 1] + 1
        x[i, i] = 3
        x[:, [i, 0]] = 5
        x[tw.asarray(i), 2:9] = 7
        assert address() == first


def test_assignment_on_a_worker_needs_no_room_for_a_copy(tw_cluster_factory):
    (worker,) = tw_cluster_factory(workers=1, memory_limit="48MiB").devices
    x = tw.zeros((2048, 2048), device=worker)  # 32 MiB
    for i in range(1, 200):
        x[i] = x[i - 1] + 1
        x[i, i] += 3
        x[[i, 0], -1] = np.float32(5)
    x *= 2
    assert (float(x[199, 0]), float(x[199, 7]), float(x[0, -1])) == (398, 404, 10)
    with pytest.raises(MemoryError):
        (x + 1).wait()


def test_only_large_slices_share_memory():
    x = tw.zeros((100, 100))
    assert np.shares_memory(x[10:].numpy(), x.numpy())
    assert not np.shares_memory(x[10].numpy(), x.numpy())


def test_basic_indexing_and_assignment_ignore_the_scope(device):
    x, i = put((np.arange(6).reshape(2, 3), np.array(1)), device)
    with tw.device("cpu"):
        x[0], x[[1], [0]], x[x > 4] = 1, 2, 3
        results = [x, x[0], x[:, 1:], x[i], x[i, i]]
    assert {result.device for result in results} == {i.device}


@pytest.mark.parametrize(
    "key",
    [
        3,
        -4,
        10**30,
        (0, 4),
        (0, 0, 0),
        (..., ...),
        [0, 3],
        ([0], [-5]),
        ([0], 4),
        ([0, 1], [0, 1, 2]),
        np.array([2**64 - 1], "uint64"),
        np.ones(4, bool),
        np.ones((3, 4, 1), bool),
        1.0,
        "a",
        np.array([0.0]),
    ],
    ids=repr,
)
def test_bad_keys_raise_at_the_call(device, key):
    x = tw.ones((3, 4), device=device)
    with pytest.raises(tw.errors.OutOfRangeError):
        x[key]
    with pytest.raises(tw.errors.OutOfRangeError):
        x[key] = 0
    assert_matches(x, np.ones((3, 4)), device)


@pytest.mark.parametrize("count", [2, 200_000])
def test_bad_index_tensors_on_the_client_raise_at_the_call(device, count):
    x, indices = tw.ones(3, device=device), tw.asarray(np.r_[np.zeros(count, int), 3])
    with pytest.raises(tw.errors.OutOfRangeError, match="index 3 is out of range"):
        x[indices]
    with pytest.raises(tw.errors.OutOfRangeError, match="index 3 is out of range"):
        x[indices] = 0
    assert_matches(x, np.ones(3), device)


@pytest.mark.parametrize("bad", [np.array([0, -4]), np.array(3), np.array([2**64 - 1], "uint64")])
def test_bad_indices_on_a_device_are_never_clamped(device, bad):
    x, indices = put((np.ones((3, 2)), bad), device)
    for attempt in lambda: x[indices], lambda: x[indices, 0], lambda: assigned(x, indices, 0):
        with pytest.raises(tw.errors.OutOfRangeError, match="axis 0 of size 3"):
            attempt().wait()


@pytest.mark.parametrize("key", [0, np.s_[:, 1:], [0, 1], np.s_[::0], np.s_[[0], ::0]], ids=repr)
def test_bad_values_and_steps(device, key):
    x = tw.ones((3, 4), device=device)
    with pytest.raises(tw.errors.InvalidArgumentError, match=r"broadcast|step"):
        x[key] = np.zeros(5)
    assert_matches(x, np.ones((3, 4)), device)


@given(x=arrays(ALL, shapes(1, min_side=1)), data=st.data())
def test_take(device, x, data):
    axis = data.draw(st.none() | st.integers(-x.ndim, x.ndim - 1))
    size = x.size if axis is None else x.shape[axis]
    indices = data.draw(arrays(INTEGERS[:-1], shapes(0, 2), low=-size, high=size - 1))
    check(device, tw.take, np.take, x, indices, axis=axis)


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "int64", "complex128"])
def test_large_take(device, dtype):
    x, indices = sample(dtype, (70, 500)), sample("int32", 700, low=-70, high=69)
    for axis in 0, 1:
        check(device, tw.take, np.take, x, indices, axis=axis)
        check(device, tw.take, np.take, x, indices.astype(int), axis=axis)
        check(device, tw.take, np.take, x, indices[:9], axis=axis)
    check(device, tw.take, np.take, x, sample("int64", 50_000, low=-x.size, high=x.size - 1))


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("shape", [(3, 4, 5), (1, 4, 1), (3, 1, 5)])
def test_take_along_axis(device, axis, shape):
    x, shape = sample("float32", (3, 4, 5)), list(shape)
    shape[axis] = 6
    indices = sample("int64", shape, low=-3, high=2)
    check(device, tw.take_along_axis, np.take_along_axis, x, indices, axis=axis)


def test_take_along_long_lines(device):
    x = sample("float32", (70, 700))
    check(device, tw.take_along_axis, np.take_along_axis, x, np.argsort(x), axis=1)


def test_gather_with_batches(device):
    x, indices = sample("int16", (2, 3, 4, 5)), sample("int32", (2, 6), low=0, high=3)
    expected = np.stack([np.take(*pair, axis=1) for pair in zip(x, indices, strict=True)])
    picked = run(device, tw.raw_op, "GatherV2", x, indices, i32(2), batch_dims=1)
    assert_matches(picked, expected, device)


@pytest.mark.covers("Slice", "StridedSliceGrad")
def test_slice_ops(device):
    x = sample("float32", (5, 6))
    assert_matches(
        run(device, tw.raw_op, "Slice", x, i32([1, 2]), i32([-1, 3])), x[1:, 2:5], device
    )
    inputs = i32([5, 6]), i32([1, 0]), i32([0, 0]), i32([1, -2]), x[0, :3]
    masks = {"shrink_axis_mask": 1, "begin_mask": 2, "end_mask": 2}
    spread = run(device, tw.raw_op, "StridedSliceGrad", *inputs, **masks)
    assert_matches(spread, assigned(np.zeros_like(x), np.s_[1, ::-2], x[0, :3]), device)


@pytest.mark.covers("ScatterNd", "TensorScatterAdd", "UnsortedSegmentSum")
@pytest.mark.parametrize("dtype", NUMERIC, ids=str)
def test_scatter_adds(device, dtype):
    rows, updates = sample("int32", 600, low=-4, high=3), sample("int8", (600, 3), low=0, high=3)

    def summed(start, keep=slice(None)):
        total = np.full((4, 3), start)
        np.add.at(total, rows[keep], updates[keep])
        return total.astype(dtype)

    terms, ones = updates.astype(dtype), np.ones((4, 3), dtype)
    scattered = run(device, tw.raw_op, "ScatterNd", rows[:, None], terms, i32([4, 3]))
    assert_matches(scattered, summed(0), device, ulps=0)
    added = run(device, tw.raw_op, "TensorScatterAdd", ones, rows[:, None], terms)
    assert_matches(added, summed(1), device, ulps=0)
    segments = run(device, tw.raw_op, "UnsortedSegmentSum", terms, rows, i32(4))
    assert_matches(segments, summed(0, rows >= 0), device, ulps=0)


@pytest.mark.covers("DynamicStitch")
def test_dynamic_stitch(device):
    x = sample("float32", (4, 2))
    inputs = i32([3, 0, 1]), i32(1), x[:3], x[3]
    expected = np.stack([x[1], x[3], np.zeros(2, "float32"), x[0]])
    assert_matches(run(device, tw.raw_op, "DynamicStitch", *inputs), expected, device)


@pytest.mark.parametrize(("dtype", "row"), [("int8", ()), ("complex128", ()), ("float32", (3,))])
def test_a_mask_of_long_runs(device, dtype, row):
    rng = np.random.default_rng(0)
    lengths = [64, 64, 40_000, *rng.choice([1, 2, 63, 64, 65, 128, 700], 300), 1, 200]
    mask = np.repeat(np.arange(len(lengths)) % 2 == 0, lengths)
    want = rng.integers(100, size=(len(mask), *row)).astype(dtype)
    x, flags = put(want.copy(), device), put(mask, device)
    assert_matches(x[flags], want[mask])
    for value in want[mask][::-1].copy(), want[:1].copy():
        x[flags], want[mask] = put(value, device), value
        assert_matches(x, want)
