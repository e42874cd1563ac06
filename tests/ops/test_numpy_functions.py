"""NumPy's own functions and the rarer methods, called on tensors."""

import math
import warnings

import numpy as np
import pytest
from harness import assert_matches, put, sample

import tensorwire as tw


def operands():
    x, gaps = sample("float64", (3, 4)), sample("float32", (3, 4), seed=2)
    gaps[0], gaps[1, 2] = np.nan, np.nan
    return {
        "x": x,
        "v": sample("float64", 4, seed=1),
        "s": x @ x.T + np.eye(3),
        "g": gaps,
        "i": np.array([3, 0, 3, 1]),
        "m": np.array([True, False, True, True]),
        "e": np.zeros((0, 3)),
        "odd": np.array([-np.inf, -8, -0.0, 1e-300, 2.5, 1e300, np.inf, np.nan]),
    }


def changed(x, change):
    x = x.copy()
    change(x)
    return x


def listed(text):
    return [call.strip() for line in text.strip().splitlines() for call in line.split(";")]


CALLS = listed("""
    x.argsort(); x.argsort(None); m.nonzero(); v.repeat(2); x.take([0, 2], 1); x.cumprod(1)
    v.take(i + 2, mode="wrap"); v.take(i + 2, mode="clip"); x.diagonal(1); x.trace(); x.conjugate()
    x.astype("f4", order="C", casting="same_kind"); round(x[0, 0], 2)
    changed(x, lambda y: y.sort(0)); changed(x, lambda y: y.fill(3)); np.sort(v).searchsorted(x)
    x.sum(1, where=m, initial=2); x.prod(where=m); x.mean(1, where=m); m.sum(where=i > 0)
    x.max(0, initial=0); x.min(1, where=m, initial=9); e.max(0, initial=1); i.max(initial=7)
    m.any(where=~m); m.all(where=m); np.sum(x, where=x > 0); np.argsort(v); np.take(x, i, axis=1)
    np.concatenate([x, np.ones((1, 4))]); np.concatenate((x, x), 1); np.stack([v, v], 1)
    np.vstack([v, x]); np.hstack([v, 1.0]); np.hstack([x, x]); np.column_stack([v, x.T])
    np.append(x, 1); np.split(v, 2); np.array_split(x, 3, axis=1); np.unstack(x); np.ravel(x)
    np.where(x > 0, x, 0); np.where(m); np.nonzero(x > 0); np.argwhere(x > 0); np.flatnonzero(m)
    np.atleast_1d(v[0]); np.atleast_2d(v, x); np.broadcast_to(v, (2, 4)); np.broadcast_arrays(x, v)
    np.zeros_like(x); np.ones_like(i, "f4"); np.full_like(x, 2, shape=3); np.copy(x); np.tril(x, 1)
    np.triu(x); np.zeros(3, like=x); np.ones(3, like=x); np.asarray([1, 2], like=x); np.diag(x)
    np.diag(v); np.diag(i, -1); np.diag(m, 2); np.diagonal(x); np.trace(x); np.diff(x, axis=0)
    np.pad(x, 1); np.pad(x, ((0, 1), (2, 0)), constant_values=7); np.expand_dims(v, (0, 2))
    np.flip(x); np.fliplr(x); np.flipud(x); np.roll(x, 1, 1); np.tile(v, 2); np.repeat(v, i)
    np.meshgrid(v, i); np.sort(x, None); np.take_along_axis(x, x.argsort(), 1); np.astype(x, "f4")
    np.searchsorted([0, 2], i); np.isin(i, [1, 3]); np.unique(i); np.unique(g); np.unique_counts(i)
    np.unique(i, return_counts=True); np.unique(g, True, True, True); np.nan_to_num(odd)
    np.nan_to_num(g, nan=2); np.isclose(odd, odd + 1e-9); np.isclose(g, g, equal_nan=True)
    np.isclose(i, 3); changed(x, lambda y: np.copyto(y, 1, where=m)); np.count_nonzero(x > 0, 1)
    np.median(x); np.median(g, 1); np.median(i); np.median(x, 0, keepdims=True); np.ptp(x, 1)
    np.quantile(x, 0.3); np.quantile(x, [0, 0.4, 1], 1); np.percentile(g, 30, axis=1)
    np.percentile(x, [25, 75], (0, 1), keepdims=True); np.average(x, 0); np.average(x, 1, i)
    np.average(i, weights=i); np.cov(x); np.cov(x, rowvar=False, bias=True); np.cov(v, i); np.cov(v)
    np.corrcoef(x); np.corrcoef(v, i); np.bincount(i); np.bincount(i, v, minlength=6)
    np.nansum(g, 1); np.nanmean(g, 1); np.nanmean(i); np.nanvar(g, 0, ddof=1); np.nanstd(g)
    np.nanmax(g, 1); np.nanmin(g); np.nanmax(i); np.cumulative_sum(v, include_initial=True)
    np.dot(x, v); np.dot(np.ones(3), x); np.vdot(x, x); np.inner(x, x); np.outer(x, v)
    np.cross(s, s[0]); np.tensordot(x, x); np.einsum("ij,j", x, v); np.matrix_transpose(x)
    np.linalg.norm(x); np.linalg.norm(x, axis=1); np.linalg.norm(v, 1); np.linalg.norm(x, 2)
    np.linalg.norm(x, np.inf, (1, 0), True); np.linalg.inv(s); np.linalg.solve(s, x)
    np.linalg.det(s); np.linalg.cholesky(s); np.linalg.eigvalsh(s); np.linalg.matrix_power(s, 2)
    np.linalg.svd(x, compute_uv=False); abs(np.linalg.qr(s, "r")); np.linalg.pinv(x)
    np.fft.fft(x); np.fft.irfft(x, 5, 0, "ortho"); np.fft.rfft2(x); np.fft.ifftn(x)
    np.fft.fftshift(x, 1); np.cbrt(odd); np.fmod(x, -0.3); np.fmod(i - 2, 2); np.fmod(i, -2)
    np.modf(odd); np.matvec(x, v); np.vecmat(v, x.T); np.add(x, 1, where=m, out=x.copy())
    changed(v, lambda y: np.add.at(y, i, v)); changed(x, lambda y: np.subtract.at(y, (0, i), 1))
    changed(x, lambda y: np.add.at(y, slice(1, None), 1))
""")


def evaluate(call, names):
    with warnings.catch_warnings(action="ignore"):
        return eval(call, {"np": np, "changed": changed, **names})


def downloaded(cluster):
    return sum(worker["bytes_to_client"] for worker in cluster.stats())


@pytest.mark.parametrize("call", CALLS)
def test_it_agrees_with_numpy_on_the_device(device, call):
    arrays = operands()
    result = evaluate(call, {name: put(a, device) for name, a in arrays.items()})
    assert_matches(result, evaluate(call, arrays), device, ulps=64, atol=1e-12)


def test_no_operand_is_downloaded(tw_cluster):
    tensors = {name: put(a, tw_cluster.devices[0]) for name, a in operands().items()}
    # These read one bool, to raise for a negative number or for weights that sum to zero.
    checked = ("np.bincount", "np.average(x, 1, i)", "np.average(i, weights=i)")
    allowed = {call: 1 for call in CALLS if call.startswith(checked)}
    before = downloaded(tw_cluster)
    for call in CALLS:
        evaluate(call, tensors)
        before, earlier = downloaded(tw_cluster), before
        assert before - earlier == allowed.get(call, 0), call


@pytest.mark.parametrize(
    "call",
    listed("""
        np.allclose(x, x + 1e-12); np.allclose(x, v); np.array_equal(x, x); np.array_equal(x, v)
        np.array_equal(g, g); np.array_equal(g, g, equal_nan=True); np.array_equal(x, "text")
        np.shape(x); np.ndim(x); np.size(x, 1); np.iscomplexobj(x); np.result_type(g, 1.0)
        x.item(5); x.item(1, -1); x.tobytes(); round(v[0]); f"{i[0]}"; f"{i[0]:03d} {v[0]:.2f}"
    """),
)
def test_python_values_are_numpys(device, call):
    arrays = operands()
    result = evaluate(call, {name: put(a, device) for name, a in arrays.items()})
    expected = evaluate(call, arrays)
    assert (type(result), result) == (type(expected), expected)


@pytest.mark.parametrize("call", ["np.pad(x, 1, lambda *_: None)", "np.zeros_like(x, 'U3')"])
def test_what_we_lack_is_left_to_numpy(device, call):
    arrays = operands()
    result = evaluate(call, {name: put(a, device) for name, a in arrays.items()})
    assert type(result) is np.ndarray
    np.testing.assert_array_equal(result, evaluate(call, arrays))


@pytest.mark.parametrize(
    "call",
    listed("""
        np.concatenate([x, v]); np.where(m, v); np.diag(x[None]); np.quantile(x, 2); np.cov(x[None])
        np.bincount(i - 1); np.bincount(v); x.max(where=m); v.take(i, mode="up"); np.pad(v, -1)
        x.astype("i4", casting="safe"); np.linalg.norm(x[None], 2); np.copyto(i, 0.5); x.item(12)
    """),
)
def test_mistakes_raise_numpys_kind_of_error(device, call):
    arrays = operands()
    with pytest.raises((TypeError, ValueError, IndexError)) as expected:
        evaluate(call, arrays)
    with pytest.raises(expected.type):
        evaluate(call, {name: put(a, device) for name, a in arrays.items()})


def test_other_array_types_get_their_turn():
    class Mine:
        def __array_function__(self, function, types, args, kwargs):
            return "mine"

    assert np.concatenate([tw.ones(2), Mine()]) == "mine"


def test_numpy_functions_can_be_traced(device):
    def spread(x):
        return np.median(np.where(x > 0, x, 0), axis=0) + np.linalg.norm(np.vstack([x, x]))

    x = operands()["x"]
    assert_matches(tw.function(spread)(put(x, device)), spread(x), device)


def test_an_array_of_objects_converts_to_a_given_dtype():
    assert tw.asarray(np.array([1, 2.5], object), dtype=float).tolist() == [1, 2.5]
    assert math.trunc(tw.asarray(-2.5)) == -2


def test_remembered_keys_are_not_confused_with_equal_ones(device):
    a = sample("int32", (3, 4))
    x = put(a, device)
    for key in (1, True, (1,), (1, 1), (True, 1), (slice(1, 2),), ((1, 2),), slice(True, 2)):
        assert_matches(x[key], a[key], device)
    for key in (1.0, (1.0, 1), slice(1.0, 2), (1, 1, 1), 3, (0, 4)):
        with pytest.raises((IndexError, TypeError)):
            x[key]
