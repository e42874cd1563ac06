"""`tw.fft` beside NumPy's."""

import numpy as np
import pytest
from harness import COMPLEX, WIDE_FLOATS, arrays, assert_matches, check, each, run, sample, shapes
from hypothesis import given
from hypothesis import strategies as st

import tensorwire as tw

NORMS = st.sampled_from(["backward", "ortho", "forward"])
SIGNALS = shapes(1, 3, min_side=2, max_side=9)


def names_for(dtype, suffix=""):
    if dtype in COMPLEX:
        return [name + suffix for name in ("fft", "ifft", "irfft")] + ["hfft"] * (not suffix)
    return ["fft" + suffix, "rfft" + suffix] + ["ihfft"] * (not suffix)


def agree(device, name, x, **options):
    """Checks against NumPy in double precision, relative to the largest coefficient."""
    want = getattr(np.fft, name)(x.astype(np.result_type(x, np.float64)), **options)
    precision = np.finfo(x.dtype)
    dtype = np.result_type(precision.dtype, 1j) if want.dtype in COMPLEX else precision.dtype
    got = run(device, getattr(tw.fft, name), x, **options)
    atol = 16 * float(precision.eps) * np.abs(want).max(initial=1)
    assert_matches(got, want.astype(dtype), device, atol=atol)


@pytest.mark.covers("FFT", "IFFT", "RFFT", "IRFFT", "TwColumnFFT")
@each(WIDE_FLOATS + COMPLEX)
@given(data=st.data(), n=st.none() | st.integers(1, 40), norm=NORMS)
def test_along_one_axis(device, dtype, data, n, norm):
    x = data.draw(arrays(dtype, SIGNALS))
    axis = data.draw(st.integers(-x.ndim, x.ndim - 1))
    for name in names_for(dtype):
        agree(device, name, x, n=n, axis=axis, norm=norm)


@each(WIDE_FLOATS + COMPLEX)
@given(data=st.data(), norm=NORMS)
def test_along_several_axes(device, dtype, data, norm):
    x = data.draw(arrays(dtype, SIGNALS))
    axes = data.draw(st.permutations(range(x.ndim)))[: data.draw(st.integers(1, x.ndim))]
    lengths = [data.draw(st.sampled_from([5, 12, 1, -1])) for _ in axes]
    for name in names_for(dtype, "n"):
        agree(device, name, x, norm=norm)
        agree(device, name, x, s=lengths, axes=axes, norm=norm)


@pytest.mark.parametrize("n", [1000, 1009, 2 * 1009, 7 * 11 * 13, 1 << 16, 100_003])
def test_long_signals(device, n):
    for dtype in (np.dtype("float64"), np.dtype("complex128")):
        for name in names_for(dtype):
            agree(device, name, sample(dtype, (2, n)), n=n)


def test_no_signals_and_integer_ones(device):
    agree(device, "rfft", np.ones((0, 4), "float32"))
    check(device, tw.fft.fft, np.fft.fft, np.arange(4))


@pytest.mark.parametrize("name", ["fftfreq", "rfftfreq"])
@pytest.mark.parametrize("n", [1, 6, 7])
def test_frequencies(device, name, n):
    ours, want = getattr(tw.fft, name), getattr(np.fft, name)(n, d=0.3)
    assert_matches(ours(n, d=0.3, device=device), want, device)
    assert_matches(ours(n, d=0.3, dtype=tw.float32, device=device), want.astype("float32"), device)
    with tw.device("cpu"):
        assert ours(n, device=device).device == device


@pytest.mark.parametrize("name", ["fftshift", "ifftshift"])
@pytest.mark.parametrize("axes", [None, 1, (0, -1)])
def test_shifts(device, name, axes):
    check(
        device, getattr(tw.fft, name), getattr(np.fft, name), sample("int32", (3, 5, 4)), axes=axes
    )


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda x: tw.fft.fft(x, n=0), ValueError, "length is 0"),
        (lambda x: tw.fft.irfft(x[:1]), ValueError, "length is 0"),
        (lambda x: tw.fft.fft(x, norm="unit"), ValueError, "'unit'"),
        (lambda x: tw.fft.fft(x, axis=1), IndexError, "axis 1"),
        (lambda x: tw.fft.rfft(x * 1j), TypeError, "complex128"),
        (lambda x: tw.fft.fftn(x, s=(2, 2), axes=(0,)), ValueError, "2 lengths for 1 axes"),
    ],
)
def test_bad_arguments(call, error, cause):
    with pytest.raises(error, match=cause) as caught:
        call(np.ones(4))
    assert isinstance(caught.value, tw.errors.Error)


@pytest.mark.covers("TwTurn")
@each(COMPLEX)
def test_turns_by_products_of_any_size(dtype):
    x, period = sample(dtype, (2, 3)), 1_000_003
    b = np.array([0, -7, 2**40 + 1])
    for a in (np.array([5, 11, 2**41]), np.array([[-3], [2**35]])):
        steps = (a.astype(object) * b.astype(object) % period).astype(float)
        got = tw.raw_op("TwTurn", x, a, b, period=period).numpy()
        want = x * np.exp(-2j * np.pi * steps / period)
        np.testing.assert_allclose(got, want, rtol=16 * np.finfo(dtype).eps)


@pytest.mark.covers("TwPairedSpectrum")
@pytest.mark.parametrize("n", [2, 12, 14])
def test_the_spectrum_of_pairs_gives_that_of_the_signal(n):
    x = np.random.default_rng(n).normal(size=(3, n))
    pairs, spectrum = np.fft.fft(x.view(complex)), np.fft.rfft(x)
    pairs = np.concatenate([pairs, pairs[:, :1]], axis=1)
    for source, want, inverse in (pairs, spectrum, False), (spectrum, pairs[:, :-1], True):
        for start in 0, 1:
            end = want.shape[1]
            halves = source[:, n // 2 + 1 - end : n // 2 + 1 - start], source[:, start:end]
            got = tw.raw_op("TwPairedSpectrum", *halves, period=n, start=start, inverse=inverse)
            np.testing.assert_allclose(got.numpy(), want[:, start:], atol=1e-13)
    with pytest.raises(tw.errors.InvalidArgumentError, match="does not hold frequencies"):
        tw.raw_op("TwPairedSpectrum", pairs, pairs, period=n, start=1)
