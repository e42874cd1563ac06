"""A statement of views and arithmetic is one op on one device, which only time may show."""

import operator
import random
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tensorwire as tw
from tensorwire.numpy.lib.stride_tricks import as_strided

U = np.random.default_rng(0).normal(size=(70, 90))


@pytest.fixture
def worker(four_workers):
    return four_workers.devices[0]


@pytest.fixture(params=["local", "remote"])
def device(request):
    return "cpu" if request.param == "local" else request.getfixturevalue("worker")


def put(array, device):
    return tw.asarray(array, device=device, copy=True)


def assert_bits(got, want, message=""):
    assert_array_equal(got.numpy(), want, message, strict=True)


def key_of(rng, shape, sizes, steps):
    """Picks those sizes at a random place. A size of 0 drops its axis."""
    key = []
    for whole, size in zip(shape, sizes, strict=True):
        step = rng.choice([step for step in steps if (size - 1) * abs(step) < whole])
        reach = max(size - 1, 0) * abs(step)
        low = rng.randrange(whole - reach)
        if size == 0:
            key.append(low)
        elif step > 0:
            key.append(slice(low, low + reach + 1, step))
        else:
            key.append(slice(low + reach, low - 1 if low else None, step))
    return tuple(key)


def statement(seed, arrays):
    """Writes an expression of windows on the arrays to one of them, and returns what it keeps."""
    rng, shape = random.Random(seed), arrays[0].shape
    if rng.random() < 0.6:
        sizes, steps = [n - rng.randrange(3) for n in shape], [1]
    else:
        sizes, steps = [rng.choice([0, 1, n // 2, n - 1]) for n in shape], [1, 1, 1, 2, -1]
    kept = []

    def term(depth):
        if depth == 0 or rng.random() < 0.2:
            own = [min(n, 1) if rng.random() < 0.04 else n for n in sizes]
            own = own if rng.random() < 0.9 else [0] * len(sizes)
            return rng.choice(arrays)[key_of(rng, shape, own, steps)]
        x, y = term(depth - 1), rng.choice([lambda: term(depth - 1)] * 3 + [lambda: 3])()
        value = rng.choice([operator.add, operator.sub, np.subtract])(*rng.sample([x, y], 2))
        if rng.random() < 0.1:
            kept.append(value)
        return value

    target, key = rng.choice(arrays), key_of(rng, shape, sizes, steps)
    if rng.random() < 0.15:
        kept.append(target.copy())
    if rng.random() < 0.6:
        target[key] = term(rng.randrange(4))
    else:
        target[key] = rng.choice([operator.iadd, operator.isub])(
            target[key], term(rng.randrange(3))
        )
    return kept


@pytest.mark.covers("TwFusedWindows")
@pytest.mark.parametrize(
    ("shape", "dtype", "count"),
    [
        ((5000,), "float64", 100),
        ((70, 90), "float64", 150),
        ((70, 90), "int16", 50),
        ((70, 90), "float16", 30),
        ((70, 90), "complex128", 30),
        ((900, 7), "float32", 50),
        ((19, 20, 21), "int64", 150),
        ((300, 400), "float32", 40),
        ((40, 2100), "int64", 40),
    ],
)
def test_random_statements(device, shape, dtype, count):
    numbers = np.random.default_rng(1)
    arrays = [numbers.integers(-3, 4, shape).astype(dtype) for _ in range(2)]
    tensors = [put(array, device) for array in arrays]
    for first in range(0, count, 5):
        wanted, got = [], []
        with np.errstate(all="ignore"):
            for seed in range(first, first + 5):
                wanted += statement(seed, arrays)
                got += statement(seed, tensors)
        for x, want in zip(got + tensors, wanted + arrays, strict=True):
            assert_bits(x, want, f"from seed {first}")


@pytest.mark.parametrize("shift", [-1, 1])
def test_a_large_stencil_in_place_reads_the_old_elements(device, shift):
    want = np.random.default_rng(0).normal(size=(4100, 1100))
    x = put(want, device)
    for u in x, want:
        u[1:-1, 1:-1] = u[1 + shift :][:4098, 1:-1] - u[1:-1, 2:]
    assert_bits(x, want)


def stencil(a, b):
    b[1:-1, 1:-1] = 0.25 * (a[2:, 1:-1] + a[:-2, 1:-1] + a[1:-1, 2:] + a[1:-1, :-2])


def row_update(a, b):
    b[3, :9] += np.float64(1.5) * a[3, 4] * a[:9, 4]


def element_update(a, b):
    b[3, 4] /= a[4, 4]


def column_copy(a, b):
    b[:, -1] = b[:, -2]


def whole_update(a, b):
    b -= a * 0.1


@pytest.mark.parametrize("work", [stencil, row_update, element_update, column_copy, whole_update])
def test_a_statement_is_one_op(four_workers, worker, work):
    counts, a, b, want = [], put(U, worker), put(U * 2, worker), U * 2
    for _ in range(5):  # a pause in the middle of one issues what there is
        tw.sync()
        before = four_workers.stats()[0]["ops_run"]
        work(a, b)
        tw.sync()
        counts.append(four_workers.stats()[0]["ops_run"] - before)
        work(U, want)
    assert min(counts) == 1
    assert_bits(b, want)


def test_an_element_is_a_copy(worker):
    x = put(U, worker)
    x[0, 0], x[1, 1] = x[1, 1], x[0, 0]
    element = x[2, 2]
    x[2] = 0
    assert [x[0, 0], x[1, 1], element] == [U[1, 1], U[0, 0], U[2, 2]]
    single = put(np.array(1.0), worker)
    element = single[None][0]
    single += 1
    assert element == 1


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "complex64", "bool"])
@pytest.mark.parametrize("number", [2, 2.5, -0.0, 0.0, True, np.float64(2), np.float32(2), 2**70])
def test_numbers_promote_as_in_numpy(device, dtype, number):
    array = (abs(U) * 3 + 1).astype(dtype)
    x = put(array, device)
    for f in operator.mul, operator.truediv, operator.imul, lambda x, y: y / x, operator.sub:
        try:
            with np.errstate(all="ignore"):
                want = f(array.copy()[1:], number)
        except (TypeError, OverflowError) as error:
            with pytest.raises(TypeError if isinstance(error, TypeError) else OverflowError):
                f(x.copy()[1:], number)
            continue
        if number != 2**70 or dtype.startswith("float"):
            got = f(x.copy()[1:], number).numpy()
            assert got.dtype == want.dtype
            assert_allclose(got, want, rtol=1e-6)
            assert dtype == "complex64" or (np.signbit(got) == np.signbit(want)).all()


def test_a_refused_write_changes_nothing(device):
    x = put(U, device)
    with pytest.raises(ValueError, match="69"):
        x[1:] = x[2:] * 2
    with pytest.raises(ValueError, match="69"):
        x[1:2] += x[1:] * 2
    frozen = np.broadcast_to(x[1:], (69, 90))
    with pytest.raises(ValueError, match="read-only"):
        frozen += x[1:]
    assert_bits(x, U)


def test_a_failed_value_leaves_the_elements(worker):
    x, bad = put(U, worker), put(U, worker)[put(np.arange(70) + 1, worker)]
    x[1:] = bad[1:] * 2 + x[:-1]
    with pytest.raises(IndexError, match="70"):
        float(x[0, 0])
    x.clear_error()
    assert_bits(x, U)


def test_a_failed_target_does_not_fail_the_value(worker):
    x, y = put(U, worker), put(U, worker)
    x[put(np.array([70]), worker)] = 0
    x[1:] = value = y[1:] * 2
    assert_bits(value, U[1:] * 2)
    with pytest.raises(IndexError, match="70"):
        x.wait()
    x[::1, :] = y + 1
    assert_bits(x, U + 1)


def test_a_window_that_repeats_elements_is_written_in_order(worker):
    want, x = np.zeros(9), tw.zeros(9, dtype=tw.float64, device=worker)
    values = np.arange(21.0).reshape(7, 3)
    np.lib.stride_tricks.as_strided(want, (7, 3), (8, 8))[...] = values * 2
    as_strided(x, (7, 3), (8, 8))[...] = put(values, worker)[:] * 2
    assert_bits(x, want)


def test_work_goes_where_the_scope_says(four_workers, worker):
    other, x = four_workers.devices[1], put(U, worker)
    with tw.device(other):
        total, product, element = x[1:] + x[:-1], x[0] @ x[1], x[1, 1]
        x[1:] += total
    assert [t.device for t in (total, product, element, x)] == [other, other, worker, worker]
    assert_bits(x[1:], U[1:] + (U[1:] + U[:-1]))


def test_threads_write_their_own_rows(worker):
    x = tw.zeros((4, 50), dtype=tw.float64, device=worker)

    def work(k):
        for _ in range(200):
            x[k, 1:] += x[k, 0] + k

    threads = [threading.Thread(target=work, args=(k,)) for k in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert x[:, 1].tolist() == [0, 200, 400, 600]


FACTORS = [
    lambda u: u[3, :20],
    lambda u: u[:20, 3],
    lambda u: u[19::-1, 3],
    lambda u: u[0, :20].copy(),
    lambda u: u[:20, :20].copy(),
    lambda u: u[5:25, 7:27],
    lambda u: u[5:25, 7:27].T,
    lambda u: u[:40:2, :40:2],
    lambda u: np.broadcast_to(u[0, :20], (20, 20)),
]


@pytest.mark.covers("TwWindowProduct")
@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128", "int32"])
def test_products_of_windows(device, dtype):
    array = (U * 4 + (1j * U[::-1] if dtype == "complex128" else 0)).astype(dtype)
    x = put(array, device)
    for left in [*FACTORS, lambda u: u[2:3, :20], lambda u: u[:20].T, lambda u: u[:0, :20]]:
        for right in [*FACTORS, lambda u: u[:20, 2:3], lambda u: u[:20]]:
            want = left(array) @ right(array)
            for got in left(x) @ right(x), np.dot(left(x), right(x)):
                assert_allclose(got.numpy(), want, rtol=1e-5, atol=1e-3, strict=True)
    with pytest.raises(ValueError, match="19"):
        x[0, :19] @ x[:20]


@pytest.mark.parametrize(
    ("windows", "attrs", "message"),
    [
        ([4, 3, 1], {}, "outside"),
        ([4, 2, -1], {}, "outside"),
        ([0, 0, 1], {}, "positive"),
        ([4, 0], {}, "strides"),
        ([4, 0, 1], {"sources": (1,)}, "no input"),
        ([4, 0, 1], {"Tout": tw.float32}, "ops"),
        ([4, 0, 0, 0, 1], {"stores": True}, "twice"),
        ([4, 3, 1, 0, 1], {"stores": True}, "outside"),
    ],
)
def test_wrong_windows_are_refused(windows, attrs, message):
    attrs = {"sources": (0,), "Tout": tw.float64} | attrs
    with pytest.raises(tw.errors.Error, match=message):
        tw.raw_op("TwFusedWindows", np.ones(6), np.array(windows), **attrs)


@pytest.mark.parametrize("windows", [[0, 7, 1, 0, 7, 0], [0, 3, 1, 0, 4, 1], [0, 3, 1, 0]])
def test_wrong_factors_are_refused(windows):
    with pytest.raises(tw.errors.Error, match="window"):
        tw.raw_op("TwWindowProduct", np.ones(6), np.ones(6), np.array(windows), a_is_vector=True)


def test_a_write_to_all_of_a_tensor(device):
    want, other = U[:, :70].copy(), U[:, 20:].copy()
    x, y = put(want, device), put(other, "cpu")
    for u, v in (x, y), (want, other):
        row = u[1]
        u[:] = v
        u += 1
        u[...] = u
        u.T[:] = u * 2
        u[::-1] = u - row
        u[:] = (u * 2).astype("float32")
    assert_bits(x, want)
    assert_bits(y, other)
    assert x.device == put(U, device).device


def test_statements_need_no_room_for_a_copy(tw_cluster_factory):
    worker = tw_cluster_factory(1, memory_limit="64MiB").devices[0]
    want = np.random.default_rng(0).normal(size=(2500, 2200))
    x = put(want, worker)
    for u in x, want:
        u[1:, 3:9] = u[:-1, 4:10] * 2
        u[:1000] -= u[1500:]
        u[0] = u[1:].T @ u[1:, 0]
    assert_allclose(x.numpy(), want, atol=1e-9)


def test_an_error_names_the_line_of_its_statement(tw_cluster_factory):
    worker = tw_cluster_factory(1, memory_limit="64MiB").devices[0]
    x = put(U, worker)
    wide = np.broadcast_to(x[0, :1], (5000, 5000))
    total = wide + wide
    with pytest.raises(tw.errors.ResourceExhaustedError) as caught:
        total.wait()
    line = test_an_error_names_the_line_of_its_statement.__code__.co_firstlineno + 4
    assert f"test_statements.py:{line}" in str(caught.value)
    x[1:] += x[:-1]
    assert_bits(x[1:], U[1:] + U[:-1])


def test_memory_that_numpy_shares_is_read_and_written_at_once():
    shared = U.copy()
    x, y = tw.asarray(shared), put(U, "cpu")
    total = x[1:] + x[:-1]
    shared[...] = 0
    x[1:] = y[1:] * 2
    assert_array_equal(shared[1:], U[1:] * 2)
    assert_bits(total, U[1:] + U[:-1])


def test_a_thread_reads_while_another_writes(worker):
    x, done, seen = tw.zeros(50, dtype=tw.float64, device=worker), threading.Event(), []

    def read():
        while not done.is_set():
            seen.append(tw.max(x))

    reader = threading.Thread(target=read)
    reader.start()
    try:
        for _ in range(5000):
            x[1:] = x[1:] + 1
    finally:
        done.set()
        reader.join()
    assert_bits(x[1:], np.full(49, 5000.0))
    largest = [float(each) for each in seen[:: len(seen) // 200 + 1]]
    assert largest == sorted(largest)
