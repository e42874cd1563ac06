"""Strategies and comparisons that the op tests share.

A typical test draws NumPy inputs, and checks one of our functions against NumPy's::

    @pytest.mark.covers("Sum")
    @each(NUMERIC)
    @given(data=st.data())
    def test_sum(device, dtype, data):
        check(device, tw.sum, np.sum, data.draw(arrays(dtype)), axis=None)

`check` is the one place that decides how a function is run, so prefer it to `put` and
`assert_matches`: a new kind of device or a traced mode then reaches every test.
"""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import ml_dtypes
import numpy as np
import pytest
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import tensorwire as tw


def _dtypes(names: str) -> tuple[np.dtype, ...]:
    return tuple(np.dtype(name) for name in names.split())


BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
BOOL = _dtypes("bool")
SIGNED = _dtypes("int8 int16 int32 int64")
UNSIGNED = _dtypes("uint8 uint16 uint32 uint64")
HALVES = (np.dtype("float16"), BFLOAT16)
WIDE_FLOATS = _dtypes("float32 float64")
COMPLEX = _dtypes("complex64 complex128")
INTEGERS = SIGNED + UNSIGNED
FLOATS = HALVES + WIDE_FLOATS
REAL = INTEGERS + FLOATS
INEXACT = FLOATS + COMPLEX
NUMERIC = REAL + COMPLEX
ALL = BOOL + NUMERIC

#: The fixtures of the meshes to run on, if any.
MESHES = os.environ.get("TENSORWIRE_TEST_MESHES", "").split()

#: Whether to run on an accelerator, which may flush subnormal results to zero.
ON_ACCELERATOR = bool(os.environ.get("TENSORWIRE_TEST_ON_ACCELERATOR"))

#: The default relative tolerance, in units of the result dtype's epsilon.
DEFAULT_ULPS = 4


def each(dtypes: Sequence[Any]) -> pytest.MarkDecorator:
    """Runs a test once for each `dtype`."""
    return pytest.mark.parametrize("dtype", dtypes, ids=str)


def shapes(
    min_dims: int = 0, max_dims: int = 4, min_side: int = 0, max_side: int = 5
) -> st.SearchStrategy[tuple[int, ...]]:
    """Small shapes, scalar and empty ones included; most hold several elements."""
    sides = st.sampled_from(sorted(range(min_side, max_side + 1), key=lambda n: n < 2))
    ranks = st.sampled_from(sorted(range(min_dims, max_dims + 1), key=lambda n: n < 1))
    return ranks.flatmap(lambda rank: st.tuples(*[sides] * rank))


def broadcastable_shapes(count: int = 2) -> st.SearchStrategy[tuple[tuple[int, ...], ...]]:
    """`count` shapes that broadcast together."""
    return hnp.mutually_broadcastable_shapes(
        num_shapes=count, max_dims=4, min_side=0, max_side=5
    ).map(lambda drawn: drawn.input_shapes)


def axes(ndim: int) -> st.SearchStrategy[int | tuple[int, ...] | None]:
    """Whatever a reduction's `axis` may be."""
    single = st.integers(-ndim, ndim - 1) if ndim else st.nothing()
    return single | hnp.valid_tuple_axes(ndim) | st.none()


def special_values(dtype: Any) -> np.ndarray:
    """The values of a real or bool dtype at which kernels tend to go wrong."""
    dtype = np.dtype(dtype)
    if dtype in BOOL:
        return np.array([False, True])
    if dtype in INTEGERS:
        info = np.iinfo(dtype)
        return np.array([0, 1, max(info.min, -1), info.min, info.max], dtype)
    info = ml_dtypes.finfo(dtype)
    positive = [0.0, 1.0, np.inf, np.nan, float(info.max), float(info.smallest_subnormal)]
    return np.array(positive + [-value for value in positive]).astype(dtype)


def sample(
    dtype: Any,
    shape: int | Sequence[int],
    *,
    seed: int = 0,
    low: float = -10,
    high: float = 10,
    special: float = 0.0,
) -> np.ndarray:
    """Seeded values in [low, high], of which the share `special` are `special_values` instead."""
    dtype, rng = np.dtype(dtype), np.random.default_rng(seed)
    if dtype in COMPLEX:
        out, part = np.empty(shape, dtype), np.finfo(dtype).dtype
        out.real, out.imag = (
            sample(part, shape, seed=s, low=low, high=high, special=special)
            for s in rng.integers(2**32, size=2)
        )
        return out
    if dtype in BOOL:
        out = rng.random(shape) < 0.5
    elif dtype in INTEGERS:
        info = np.iinfo(dtype)
        bounds = max(int(np.ceil(low)), info.min), min(int(high), info.max)
        out = rng.integers(*bounds, shape, dtype, endpoint=True)
    else:
        out = rng.uniform(low, high, shape)
    out = np.array(out).astype(dtype)
    if special:
        chosen = np.asarray(rng.random(shape) < special)
        out[chosen] = rng.choice(special_values(dtype), int(chosen.sum()))
    return out


@st.composite
def arrays(
    draw: st.DrawFn,
    dtype: Any,
    shape: Any = None,
    *,
    low: float = -10,
    high: float = 10,
    special: bool = False,
) -> np.ndarray:
    """Arrays from `sample`. `dtype` and `shape` may be strategies, and `dtype` a tuple of choices.

    Values come from a drawn seed: with few examples, Hypothesis's own would be mostly zeros.
    """
    if isinstance(dtype, tuple):
        dtype = st.sampled_from(dtype)
    if isinstance(dtype, st.SearchStrategy):
        dtype = draw(dtype)
    shape = shapes() if shape is None else shape
    if isinstance(shape, st.SearchStrategy):
        shape = draw(shape)
    share = draw(st.sampled_from([0.3, 0.05, 0.9])) if special else 0.0
    seed = draw(st.integers(0, 2**16))
    return sample(dtype, shape, seed=seed, low=low, high=high, special=share)


def widened(reference: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a NumPy function compute 16-bit floats in float32 and round once, as we do."""

    def call(*args: Any, **kwargs: Any) -> Any:
        halves = [a.dtype for a in args if isinstance(a, np.ndarray) and a.dtype in HALVES]
        if not halves:
            return reference(*args, **kwargs)
        result = reference(*_map_arrays(lambda a: _recast(a, HALVES, np.float32), args), **kwargs)
        return _map_arrays(lambda a: _recast(a, WIDE_FLOATS[:1], halves[0]), result, np.generic)

    return call


def _recast(a: np.ndarray, among: tuple[np.dtype, ...], dtype: Any) -> np.ndarray:
    return a.astype(dtype) if a.dtype in among else a


def _map_arrays(function: Callable[[Any], Any], value: Any, *also: type) -> Any:
    if isinstance(value, (np.ndarray, *also)):
        return function(value)
    if isinstance(value, list | tuple):
        items = [_map_arrays(function, item, *also) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return value


def put(value: Any, device: Any) -> Any:
    """Turns a NumPy array, or those in nested lists and tuples, into tensors on `device`."""
    # A local tensor shares its array, which must not be the one that the oracle reads.
    return _map_arrays(lambda a: tw.asarray(a.copy("K"), device=device), value)


def assert_matches(
    actual: Any,
    expected: Any,
    device: Any = None,
    *,
    ulps: float = DEFAULT_ULPS,
    rtol: float | None = None,
    atol: float = 0.0,
    signed_zeros: bool = False,
) -> None:
    """Checks a tensor's dtype, shape, device and values, or those of a sequence of tensors.

    Integers and bools must be equal. Floats may differ by `ulps` epsilons of their dtype, relative
    to the expected value (or by `rtol`), plus `atol`; `ulps=0` asks for equality. NaNs match NaNs.
    """
    if isinstance(expected, list | tuple):
        assert isinstance(actual, list | tuple), f"expected a sequence, got {type(actual)}"
        for got, want in zip(actual, expected, strict=True):
            assert_matches(
                got, want, device, ulps=ulps, rtol=rtol, atol=atol, signed_zeros=signed_zeros
            )
        return
    want = np.asarray(expected)
    assert isinstance(actual, tw.Tensor), f"expected a tensor, got {type(actual)}"
    assert actual.dtype == want.dtype, f"dtype {actual.dtype}, expected {want.dtype}"
    assert actual.shape == want.shape, f"shape {actual.shape}, expected {want.shape}"
    if device is not None:
        assert actual.device == tw.asarray(0, device=device).device
    got = actual.numpy()
    assert (got.dtype, got.shape) == (want.dtype, want.shape), "the value belies its handle"
    if want.dtype not in INEXACT:
        np.testing.assert_array_equal(got, want)
        return
    info = ml_dtypes.finfo(want.dtype)
    rtol = ulps * float(info.eps) if rtol is None else rtol
    atol += ulps * float(info.smallest_subnormal)
    with np.errstate(all="ignore"):
        wide = np.complex128 if want.dtype in COMPLEX else np.float64
        got, want = got.astype(wide), want.astype(wide)
        if ON_ACCELERATOR:
            got = np.where((got == 0) & (np.abs(want) < float(info.tiny)), want, got)
        # A finite complex number is judged as a whole; any other, part by part.
        finite = np.isfinite(want)
        np.testing.assert_allclose(got[finite], want[finite], rtol=rtol, atol=atol)
        for part in (np.real, np.imag):
            np.testing.assert_allclose(part(got[~finite]), part(want[~finite]), rtol, atol)
            if signed_zeros:
                zero = part(want) == 0
                np.testing.assert_array_equal(
                    np.signbit(part(got))[zero], np.signbit(part(want))[zero], "signs of zeros"
                )


def run(device: Any, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Calls one of our functions, with the NumPy arrays among its arguments put on `device`."""
    return function(*put(args, device), **{k: put(v, device) for k, v in kwargs.items()})


#: The devices on which `check` also runs each function inside `tw.function`.
ALSO_TRACED: set[Any] = set()


def run_traced(device: Any, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Is `run` inside `tw.function`, whose inputs are the NumPy arrays."""
    found: list[np.ndarray] = []
    _map_arrays(found.append, (args, list(kwargs.values())))

    def body(*inputs: tw.Tensor) -> Any:
        rest = iter(inputs)
        given, values = _map_arrays(lambda _: next(rest), (args, list(kwargs.values())))
        return function(*given, **dict(zip(kwargs, values, strict=True)))

    return tw.function(body)(*put(found, device))


def check(
    device: Any,
    function: Callable[..., Any],
    reference: Callable[..., Any],
    /,
    *args: Any,
    ulps: float = DEFAULT_ULPS,
    rtol: float | None = None,
    atol: float = 0.0,
    signed_zeros: bool = False,
    **kwargs: Any,
) -> None:
    """Checks that `function` on `device` gives what `reference` gives for the same arguments."""
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        expected = reference(*args, **kwargs)
    for mode in (run, run_traced) if device in ALSO_TRACED else (run,):
        actual = mode(device, function, *args, **kwargs)
        assert_matches(
            actual, expected, device, ulps=ulps, rtol=rtol, atol=atol, signed_zeros=signed_zeros
        )
