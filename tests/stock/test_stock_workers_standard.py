"""Every function of the array API standard, on a stock worker and in this process."""

import inspect
import re
from pathlib import Path

import array_api_strict
import numpy as np
import pytest

import tensorwire as tw

_rng = np.random.default_rng(0)
_SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 2.5, -3.0, 8.0, 1e-20, 1e20, np.inf, -np.inf, np.nan]

#: The arguments that the calls below may name.
ARRAYS = {
    "x": np.float32([*_SPECIAL, *_rng.uniform(-6, 6, 18)]),
    "m": np.float32(_rng.normal(size=(4, 6))),
    "square": np.float32(_rng.normal(size=(2, 3, 3))),
    "spd": np.float32([[4, 1, 0.5], [1, 3, 0.2], [0.5, 0.2, 2]]),
    "z": np.complex64(_rng.normal(size=(4, 6)) + 1j * _rng.normal(size=(4, 6))),
    "i": np.int32([[3, -1, 0, 2, -4, 1]]),
}

UNARY = """abs acos acosh asin asinh atan atanh ceil conj cos cosh exp expm1 floor isfinite isinf
    isnan log log10 log1p log2 negative positive real reciprocal round sign signbit sin sinh sqrt
    square tan tanh trunc argmax argmin argsort sort max min nonzero count_nonzero all any flip
    unique_all unique_counts unique_inverse unique_values ones_like zeros_like asarray"""
BINARY = """add atan2 copysign divide equal floor_divide greater greater_equal hypot less less_equal
    logaddexp maximum minimum multiply nextafter not_equal pow remainder subtract
    broadcast_arrays"""
OF_A_MATRIX = """cumulative_prod cumulative_sum prod sum mean std var diff tril triu unstack
    matrix_transpose linalg.diagonal linalg.matrix_norm linalg.matrix_rank linalg.matrix_transpose
    linalg.pinv linalg.svdvals linalg.trace linalg.vector_norm fft.rfft fft.rfftn fft.ihfft
    fft.fftshift fft.ifftshift"""


def _each(names, call):
    return dict.fromkeys(names.split(), call)


#: How to call each function, `f`, with the arrays on the device and that device as the scope's.
CALLS = {
    **_each(UNARY, lambda f, x: f(x)),
    **_each(BINARY, lambda f, x: f(x[:, None], x)),
    **_each(OF_A_MATRIX, lambda f, m: f(m)),
    **_each("cumulative_prod cumulative_sum expand_dims", lambda f, m: f(m, axis=1)),
    **_each("imag fft.fft fft.ifft fft.fftn fft.ifftn", lambda f, z: f(z)),
    **_each("fft.irfft fft.irfftn fft.hfft", lambda f, z: f(z)),
    **_each("bitwise_and bitwise_or bitwise_xor", lambda f, i: f(i, i.mT)),
    **_each("bitwise_left_shift bitwise_right_shift", lambda f, i: f(i, tw.abs(i.mT))),
    **_each("logical_and logical_or logical_xor", lambda f, x: f(x[:, None] > 0, x < 1)),
    **_each("matmul linalg.matmul", lambda f, m: f(m, m.mT)),
    **_each("tensordot vecdot linalg.tensordot linalg.vecdot", lambda f, m: f(m, m + 1)),
    **_each("concat stack", lambda f, m: f([m, -m], axis=1)),
    **_each("meshgrid linalg.outer", lambda f, m: f(m[0], m[:, 1])),
    **_each("linalg.det linalg.inv linalg.slogdet", lambda f, square: f(square)),
    **_each("linalg.cross linalg.solve", lambda f, square: f(square, square.mT)),
    **_each("linalg.cholesky linalg.eigvalsh", lambda f, spd: f(spd)),
    **_each("ones zeros eye fft.fftfreq fft.rfftfreq", lambda f: f(5, dtype=tw.float32)),
    # The signs of a factorisation's vectors are not fixed, and nor is the order of eigenvalues.
    **_each("linalg.eigh linalg.qr linalg.svd", lambda f, spd: [tw.abs(part) for part in f(spd)]),
    "linalg.eig": lambda f, spd: [tw.sort(tw.abs(part), axis=-1) for part in f(spd)],
    "linalg.eigvals": lambda f, spd: tw.sort(tw.abs(f(spd))),
    "linalg.matrix_power": lambda f, spd: f(spd, -3),
    "arange": lambda f: f(0.5, 4, 0.25, dtype=tw.float32),
    "astype": lambda f, m: f(m * 10, tw.int16),
    "bitwise_invert": lambda f, i: f(i),
    "broadcast_to": lambda f, m: f(m, (2, 4, 6)),
    "clip": lambda f, x: f(x, -1, 2),
    "empty": lambda f: tw.zeros_like(f((2, 3), dtype=tw.float32)),
    "empty_like": lambda f, m: tw.zeros_like(f(m)),
    "from_dlpack": lambda f, m: f(ARRAYS["m"], device=m.device),
    "full": lambda f: f((2, 3), 1.5, dtype=tw.float32),
    "full_like": lambda f, m: f(m, 1.5),
    "isin": lambda f, x: f(x, x[1::3]),
    "linspace": lambda f: f(-1, 2, 7, dtype=tw.float32),
    "logical_not": lambda f, x: f(x > 0),
    "moveaxis": lambda f, square: f(square, 0, -1),
    "permute_dims": lambda f, square: f(square, (1, 2, 0)),
    "repeat": lambda f, m, i: [f(m, 2), f(m, tw.abs(i[0]), axis=1)],
    "reshape": lambda f, m: f(m, (3, -1)),
    "roll": lambda f, m: f(m, (1, -2), axis=(0, 1)),
    "searchsorted": lambda f, x: [f(tw.sort(x), x, side=side) for side in ("left", "right")],
    "squeeze": lambda f, m: f(m[None], axis=0),
    "take": lambda f, m, i: f(m, i[0], axis=-1),
    "take_along_axis": lambda f, m, i: f(m, i, axis=0),
    "tile": lambda f, m: f(m, (2, 1, 3)),
    "where": lambda f, x: f(x > 0, x, -1.0),
}

#: These run nothing on a device.
ON_THE_CLIENT = {"broadcast_shapes", "can_cast", "finfo", "iinfo", "isdtype", "result_type"}


def documented_as_missing():
    text = (Path(__file__).parents[2] / "docs" / "tensorflow.md").read_text()
    paragraph = re.search(r"do not work there:(.*?)\n\n", text, re.DOTALL)
    return set(re.findall(r"`([\w.]+)`", paragraph.group(1)))


def evaluate(name, device, traced=False):
    function, call = tw, CALLS[name]
    for part in name.split("."):
        function = getattr(function, part)
    _, *wanted = inspect.signature(call).parameters
    arguments = [tw.asarray(ARRAYS[key], device=device) for key in wanted]

    def run(*arguments):
        return call(function, *arguments)

    with tw.device(device):
        result = (tw.function(run) if traced else run)(*arguments)
    results = result if isinstance(result, list | tuple) else [result]
    assert all(r.device == tw.asarray(0, device=device).device for r in results)
    return [r.numpy() for r in results]


def test_the_table_holds_the_whole_standard():
    with array_api_strict.ArrayAPIStrictFlags(api_version="2025.12"):
        spaces = {"": array_api_strict, "linalg.": array_api_strict.linalg}
        spaces["fft."] = array_api_strict.fft
    standard = {
        prefix + name
        for prefix, space in spaces.items()
        for name in space.__all__
        if inspect.isfunction(getattr(space, name)) and not re.search("^_|strict_flags", name)
    }
    assert standard - ON_THE_CLIENT <= CALLS.keys()
    assert documented_as_missing() <= CALLS.keys()
    assert len(documented_as_missing()) <= 0.15 * len(CALLS)


@pytest.mark.parametrize("traced", [False, True], ids=["eager", "traced"])
@pytest.mark.parametrize("name", sorted(CALLS))
def test_a_function_works_unless_the_docs_say_not(stock_cluster, name, traced):
    device = stock_cluster.devices[0]
    if name in documented_as_missing():
        with pytest.raises(tw.errors.UnimplementedError, match="stock TensorFlow"):
            evaluate(name, device, traced)
        return
    for got, want in zip(evaluate(name, device, traced), evaluate(name, "cpu"), strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        # Sums cancel, but other results are as exact as a float32 that is not subnormal.
        cancels = name not in UNARY.split() + BINARY.split()
        np.testing.assert_allclose(got, want, rtol=2e-5, atol=1e-5 if cancels else 2e-38)


def _at(ufunc, x):
    y = x[:5].copy()
    ufunc.at(y, np.arange(len(x)) % 9 - 4, x)
    return y


def _negated(x):
    y = x.copy()
    y[x > 0] = -x[x > 0]
    return y


DECOMPOSED = {
    "masks": _negated,
    "histogram": lambda x: np.histogram(x, [-4, 0, 0.5, 3])[0],
    "convolve": lambda x: np.convolve(x, x[2:7], "full"),
    "correlate": lambda x: np.correlate(x, x[:4], "same"),
    "cbrt": lambda x: np.rint(np.cbrt(x * x * x) * 1024),
    "add.reduceat": lambda x: np.add.reduceat(x, [4, 1, 9, 9, 20]),
    "maximum.reduceat": lambda x: np.maximum.reduceat(x.reshape(-1, 2), [4, 1, 9, 9]),
    "minimum.reduceat": lambda x: np.minimum.reduceat(x, [0, 5, 31]),
    "maximum.at": lambda x: _at(np.maximum, x),
    "minimum.at": lambda x: _at(np.minimum, x),
}


@pytest.mark.parametrize("dtype", ["float32", "int16"])
@pytest.mark.parametrize("name", DECOMPOSED)
def test_numpy_functions_that_need_a_decomposition(stock_cluster, name, dtype):
    x = (np.arange(32) * 7 % 11 - 5).astype(dtype)
    if dtype == "float32":
        x[13] = np.nan
    f, there = DECOMPOSED[name], tw.asarray(x, device=stock_cluster.devices[0])
    with np.errstate(invalid="ignore"):
        want = f(x)
    for got in f(there), tw.function(f)(there):
        np.testing.assert_array_equal(got.numpy(), want, strict=True)
