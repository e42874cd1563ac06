"""Small parts of local tensors are read and written without an op, which must not show."""

import gc
import itertools
import threading

import numpy as np
import pytest

import tensorwire as tw

NUMBERS = [0, -0.0, 1, -7, 2.5, -2.5, 0.1, 1e300, 2**24 + 1, 2**31, -(2**31), 2**47, 2**60 + 1]


def matrix():
    return tw.reshape(tw.arange(12.0), (3, 4)) + 0


def outcome_of_writing(dtype, key, value):
    x = tw.ones((2, 3), dtype=dtype)
    try:
        x[key] = value
    except tw.errors.Error as error:
        return type(error), x.tobytes()
    return None, x.tobytes()


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64", "uint8", "bool"])
@pytest.mark.parametrize("key", [(1, 2), -1, (slice(None), 1), ...], ids=str)
def test_numbers_are_stored_as_the_op_stores_them(dtype, key):
    for value in [*NUMBERS, float("inf"), float("nan"), 2.0**63, True]:
        with tw.synchronous():  # which always takes the op
            wanted = outcome_of_writing(dtype, key, value)
        assert outcome_of_writing(dtype, key, value) == wanted, value


@pytest.mark.parametrize(
    "look",
    [
        lambda x: x.numpy(),
        lambda x: x.copy(),
        lambda x: x.reshape(4, 3).numpy(),
        lambda x: x[:].copy(),
        lambda x: x[:2].copy(),
        lambda x: x[0, 1],
        lambda x: x.T.copy(),
        tw.Variable,
    ],
)
def test_a_write_reaches_no_earlier_copy(look):
    x = matrix()
    seen = look(x)
    before = np.array(seen)
    x[0, 1] = -1
    np.testing.assert_array_equal(seen, before)
    assert float(x[0, 1]) == -1


@pytest.mark.parametrize("look", [lambda x: x.reshape(4, 3), lambda x: x[:], lambda x: x[None].T])
def test_views_share_an_arrays_memory_and_their_copies_do_not(look):
    array = np.ones(12)
    seen = look(tw.asarray(array))
    copy = seen.copy()
    array[:] = 0
    assert copy.numpy().all()
    assert not seen.numpy().any()


def test_a_write_reaches_workers_that_had_a_copy(tw_cluster):
    x, remote = tw.zeros(1000), tw.zeros(1000, device=tw_cluster.devices[0])
    earlier = x + remote
    x[3] = 5
    assert (float(earlier.sum()), float((x + remote).sum())) == (0, 5)


def test_views_and_elements_ignore_the_scope(tw_cluster):
    x, worker = matrix(), tw_cluster.devices[0]
    with tw.device(worker):
        assert {y.device for y in (x.T, x.reshape(12), x[0], x[0, 0])} == {x.device}


def test_a_profile_sees_every_op():
    x = matrix()
    with tw.profile() as profile:
        x.T.reshape(12)[1:].wait()
    assert all(name in str(profile.summary()) for name in ("Transpose", "Reshape", "StridedSlice"))


def test_elements_cannot_be_deleted():
    with pytest.raises(TypeError, match="cannot be deleted"):
        del matrix()[0]


def test_a_tensor_is_a_sequence():
    assert [float(item) for item in reversed(tw.arange(3.0))] == [2, 1, 0]


def test_threads_that_write_their_own_elements_lose_none():
    x = tw.zeros((4, 500))

    def write(row):
        for column in range(500):
            x[row, column] = 1 if column % 2 else np.float32(1)  # the second takes the op

    threads = [threading.Thread(target=write, args=(row,)) for row in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert x.numpy().all()


def same_with_and_without_shortcuts(compute):
    def outcome():
        try:
            result = compute().numpy()
        except tw.errors.Error as error:
            return type(error)
        return result.dtype, result.shape, result.tobytes()

    with tw.synchronous():
        wanted = outcome()
    assert outcome() == wanted


@pytest.mark.parametrize("shape", [(), 0, 3, (2, 0), (2, 3), (-1,), (1,) * 9, 9000, (2**40,) * 2])
@pytest.mark.parametrize("dtype", [None, "bool", "bfloat16", "complex128"])
def test_zeros_are_the_ops(shape, dtype):
    same_with_and_without_shortcuts(lambda: tw.zeros(shape, dtype=dtype))


@pytest.mark.parametrize("shape", [(), (0,), (5,), (3, 4), (2, 3, 4), (3000,)], ids=str)
@pytest.mark.parametrize("dtype", ["int8", "float64", "complex128"])
def test_masks_and_transposes_give_what_the_ops_give(shape, dtype):
    random = np.random.default_rng(0)
    x = tw.asarray(random.integers(100, size=shape).astype(dtype))
    for mask in (x != 0) & (tw.real(x) < 50), x == 200, tw.ones(3, dtype="bool"), x.astype("i1"):
        same_with_and_without_shortcuts(lambda mask=mask: x[mask])
    same_with_and_without_shortcuts(lambda: x.T)
    same_with_and_without_shortcuts(lambda: x.mT)


@pytest.mark.parametrize("dtype", ["int8", "int16", "float32", "float64", "complex128"])
def test_small_matrices_transpose_as_numpy_does(dtype):
    random = np.random.default_rng(0)
    for shape in itertools.product([0, 1, 2, 3, 4, 5, 9, 32, 33], repeat=2):
        array = random.integers(100, size=shape).astype(dtype)
        np.testing.assert_array_equal(tw.asarray(array).T.numpy(), array.T, strict=True)


@pytest.mark.parametrize(
    "array",
    [
        np.arange(4.0),
        np.arange(8.0)[::2],
        np.arange(4.0).astype(">f8"),
        np.arange(4, dtype="float32"),
        np.arange(4),
        np.array(2.0),
        np.arange(5.0),
        np.ones((0, 1, 1)),
        np.arange(12.0).reshape(4, 3).T,
        np.frombuffer(b"\0" + np.arange(4.0).tobytes(), offset=1),
        np.ma.masked_array(np.arange(4.0)),
        np.array(["a"]),
        np.zeros(4, "datetime64[s]"),
    ],
)
def test_array_operands_give_what_they_give_through_python(array):
    same_with_and_without_shortcuts(lambda: matrix() + array)


def test_a_scope_places_masking_zeros_and_array_operands(tw_cluster):
    x, worker = matrix(), tw_cluster.devices[0]
    mask = x > 3
    with tw.device(worker):
        assert {y.device for y in (x[mask], x.T + x.T, tw.zeros(2), x + np.ones(4))} == {worker}


@pytest.mark.parametrize(
    "key", [(), 0, -2, 2, -3, (1, 2), (-1, -3), (1, 3), (1, 2, -1), (0, 0, 0, 0)], ids=str
)
@pytest.mark.parametrize("shape", [(2, 3, 4), (2, 3, 0), (0, 3), (2, 3, 3000), ()], ids=str)
def test_integers_pick_what_the_op_picks(shape, key):
    x = tw.asarray(np.random.default_rng(0).random(shape))
    same_with_and_without_shortcuts(lambda: x[key])


@pytest.mark.parametrize("count", [1, 31, 32, 33, 1000])
def test_tiny_tensors_are_not_counted_once_dropped(count):
    x = matrix()
    gc.collect()
    before = tw._bridge.local_bytes()
    rows = [x[0].wait() for _ in range(count)]
    assert tw._bridge.local_bytes() == before + 32 * count
    del rows
    assert tw._bridge.local_bytes() == before


@pytest.mark.parametrize("key", [..., np.s_[1:], np.s_[::-1, 2], np.s_[1, 2, ...], np.s_[:0]])
@pytest.mark.parametrize("borrowed", [False, True])
def test_the_copy_of_a_window_is_an_array_of_its_own(key, borrowed):
    array = np.arange(12.0).reshape(3, 4)
    x = tw.asarray(array.copy(), copy=not borrowed)
    for look in (lambda a: a[key]), (lambda a: a.T[key]):
        copy = alias = look(x).copy()
        assert copy.flags.c_contiguous
        assert copy.base is None
        copy += 1
        x += 2
        np.testing.assert_array_equal(alias.numpy(), look(array) + 1, strict=True)
        array += 2
        np.testing.assert_array_equal(x.numpy(), array)
