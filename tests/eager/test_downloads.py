"""Values that leave for NumPy without the user's code saying so, and the line that is named."""

import inspect
import math
import pickle
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
import scipy.fft
from numpy.lib.stride_tricks import as_strided

import tensorwire as tw


@pytest.fixture
def w0(tw_cluster):
    return tw_cluster.devices[0]


def next_line():
    return f"test_downloads.py:{inspect.currentframe().f_back.f_lineno + 1}"


def line_of(function):
    return rf"test_downloads.py:{function.__code__.co_firstlineno}\)"


TAKERS = [
    ("NumPy", lambda x: np.asarray(x)),
    ("NumPy", lambda x: np.array([x, x])),
    ("NumPy", lambda x: np.vectorize(abs)(x)),
    ("NumPy", lambda x: np.zeros(x.shape).__setitem__(..., x)),
    ("numpy.array2string", lambda x: np.array2string(x)),
    ("numpy.add", lambda x: np.add(x, 1, out=np.zeros(x.shape))),
    ("scipy", lambda x: scipy.fft.dct(x)),
    ("DLPack", lambda x: np.from_dlpack(x)),
    ("Arrow", lambda x: pa.array(x)),
]


@pytest.mark.parametrize(("taker", "call"), TAKERS)
def test_no_downloads_names_the_taker_and_the_line(w0, taker, call):
    x = tw.ones(513, device=w0)
    with tw.no_downloads():
        with pytest.raises(tw.errors.FailedPreconditionError, match=line_of(call)) as caught:
            call(x)
        call(x[1:])
        call(tw.ones(513))
    assert str(caught.value).startswith(f"{taker} would download 4,104 bytes")
    call(x)


def test_no_downloads_covers_variables_and_packs(tw_cluster, w0):
    x = tw.ones(600, device=w0)
    for value in tw.Variable(x), tw.replicate(x, tw_cluster.devices):
        with tw.no_downloads(), pytest.raises(tw.errors.FailedPreconditionError):
            np.asarray(value)


def test_numpys_as_strided_finds_the_base_around_a_view(w0):
    a = np.arange(24.0).reshape(4, 6)
    for x in tw.asarray(a), tw.asarray(a, device=w0), tw.Variable(a, device=w0):
        for view in (lambda x: x[2:, 3:], lambda x: x.T[::-2]):
            windows = [as_strided(v, (2, 2), (-8, v.strides[0])) for v in (view(x), view(a))]
            np.testing.assert_array_equal(*windows)
        with pytest.raises(NotImplementedError, match="copy it first"):
            as_strided(x.view(np.int64)[1:], (1,), (8,))


def test_the_array_of_a_scalar_is_writable(w0):
    total = tw.ones(2, device=w0).sum()
    array = np.asarray(total)
    array *= 2
    assert (array, total) == (4, 2) and not np.asarray(tw.ones((), device=w0)).flags.writeable


def test_what_is_spelled_out_works(w0, tmp_path):
    x = tw.ones(600, device=w0)
    with tw.no_downloads():
        assert x.numpy().sum() == x.to_numpy().sum() == sum(x.tolist()) == x.sum().item() == 600
        assert str(x).count("1.") == 600
        tw.save(tmp_path / "x.npy", x)
        tw.testing.assert_array_equal(pickle.loads(pickle.dumps(x)), x)
        with ThreadPoolExecutor(1) as pool:  # the block belongs to its thread
            assert pool.submit(np.asarray, x).result().sum() == 600


def test_a_profile_lists_downloads(w0):
    x = tw.ones(1024, device=w0)
    with tw.profile() as profile:
        for _ in range(3):
            line = next_line()
            np.array2string(x)
        other = next_line()
        np.asarray(x[:2])
        x.numpy(), np.asarray(tw.ones(9))
    np.asarray(x)
    assert [text for text in profile.summary().splitlines() if " by " in text] == [
        f"3 downloads of 24 KiB in all by numpy.array2string at {line}",
        f"1 download of 16 B by NumPy at {other}",
    ]
    assert profile.summary(1).endswith("and 1 more download")
    assert "by numpy.array2string" in profile._repr_html_()


READS = [
    *(call for _, call in TAKERS),
    lambda x: x.numpy(),
    lambda x: x[::2].numpy(),
    lambda x: float(x[1:2].reshape(())),
    lambda x: as_strided(x[1:], (1,), (8,)),
    lambda x: x.tolist(),
    lambda x: x.tobytes(),
    lambda x: pickle.dumps(x),
    lambda x: float(x[0]),
    lambda x: complex(x[0]),
    lambda x: math.exp(x[0]),
    lambda x: np.float32(x[0]),
    lambda x: tw.arange(x[0], 5.0),
]


@pytest.mark.parametrize("read", READS)
def test_grad_refuses_to_lose_a_value(w0, read):
    def loss(x, stop=lambda x: x):
        read(stop(x * 2))
        return x.sum()

    for x in tw.ones(3), tw.ones(3, device=w0):
        with pytest.raises(tw.errors.UnimplementedError, match=line_of(read)):
            tw.grad(loss)(x)
        tw.testing.assert_array_equal(tw.grad(loss)(x, tw.stop_gradient), 1)


def test_grad_refuses_for_every_kind_of_value(tw_cluster, w0):
    def loss(x):
        return x.sum() * np.asarray(x).sum()

    x = tw.ones(2, device=w0)
    for call in (
        lambda: tw.grad(loss)(tw.Variable(x)),
        lambda: tw.grad(lambda x: tw.function(lambda: loss(x))())(x),
        lambda: tw.grad(lambda x: tw.cond(x[0] > 0, lambda: loss(x), x.sum))(x),
        lambda: tw.grad(loss)(tw.replicate(x, tw_cluster.devices)),
        lambda: tw.grad(lambda outer: tw.grad(lambda y: y * loss(outer))(1.0))(x),
    ):
        with pytest.raises(tw.errors.UnimplementedError, match="grad cannot follow"):
            call()
    with pytest.raises((tw.errors.UnimplementedError, tw.errors.DTypeError)):
        tw.function(lambda: tw.grad(loss)(np.ones(2)))()


def test_grad_allows_what_has_no_gradient_to_lose(w0):
    seen = []

    def loss(x):
        y = (x * x).sum()
        seen.extend([y.item(), f"{y:.1f}", str(y), int(y), bool(y), np.asarray(x > 1).tolist()])
        tw.testing.assert_allclose(y, 5)
        return y

    tw.testing.assert_array_equal(tw.grad(loss)(tw.asarray([1.0, 2.0], device=w0)), [2, 4])
    assert seen == [5, "5.0", "5.0", 5, True, [False, True]]


@pytest.mark.parametrize(
    "call",
    [
        lambda x, i: np.take(x, i),
        lambda x, i: np.take_along_axis(x, i, 0),
        lambda x, i: Mapping.get(x, i),
    ],
)
def test_a_late_error_names_the_users_line(w0, call):
    with pytest.raises(IndexError, match=line_of(call)):
        call(tw.ones(3, device=w0), tw.asarray([7], device=w0)).wait()
