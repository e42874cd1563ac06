"""A result's axes lie as NumPy's do, which decides what is a view and what "K" and "A" read."""

import copy
import itertools
import pickle

import numpy as np
import pytest
from one_liners import listed

import tensorwire as tw
import tensorwire.numpy as tnp

LINES = """
    x + 1; -x; x ** 2; x > 9; x + x.copy(); x[::-1] * x[0]; x[..., ::2] / 2; abs(x * 1j); x @ x
    (y := x[None].repeat(2, 0).swapaxes(0, 1)) @ y; x + np.ones(x.shape).T
    x[0, 0] * np.ones(x.shape).T
    x + np.broadcast_to(x[0].astype("f4"), x.shape); np.where(x > 9, x, 0); x.clip(3, 9); x.round(1)
    np.frexp(x)[1]; np.add(x, 1, order="F"); np.add(x, 1, order="C"); np.add(x, 1, order="A")
    np.maximum.accumulate(x, 1); np.add.reduceat(x, [0, 1], 1); np.add.outer(x[0], x[1])
    x.astype("f4"); x.astype("f4", "A"); x.copy(); x.copy("F"); np.copy(x); copy.deepcopy(x)
    pickle.loads(pickle.dumps(x)); np.asarray(x); np.copy(np.broadcast_to(x[0], x.shape)); x.imag
    np.zeros_like(x); np.ones_like(x, order="F"); np.full_like(x, 2, order="C")
    x.sum(0); x.var(1); x.max(-1, keepdims=True); x.argmax(0); x.cumsum(1); np.median(x, 1)
    np.concatenate([x, x], 1); np.stack([x, x], 1); np.sort(x, 0); x.argsort(); np.roll(x, 1, 0)
    x[[0, 1]]; x[:, [0, 1]]; x[..., [True, False, True]]; x[[0, 1], :, [0, 1]]; x[:, x[0] > 0]
    x[(x > 9).astype(int)]; x.take([0, 1], 1); np.delete(x, 1, 1); np.delete(x, [0], 1)
    np.insert(x, 1, 0, 1); np.pad(x, 1); np.tile(x, 1); np.tril(x); np.gradient(x, axis=1)
    np.fft.fft(x); np.einsum("ijk,ikl->lji", x, x); np.einsum(x, [0, 1, 2], x, [0, 1, 2], [2, 0])
    np.linspace(x, 2, 3, axis=1); np.argwhere(x); np.unique(x, axis=1); np.select([x > 1], [x])
    np.apply_along_axis(np.cumsum, 0, x); np.nanquantile(x, [0, 1], 1); np.cross(x, x)
    np.linalg.pinv(x[None].repeat(2, 0).swapaxes(0, 1)); np.linalg.qr(x).R; np.linalg.vecdot(x, x)
    np.quantile(x, x[0] / 30); np.quantile(x, x[0] / 30, 1); np.linalg.svd(x, hermitian=True).Vh
    np.linalg.matrix_rank(x[None].repeat(2, 0).swapaxes(0, 1), x[0, :, :2] / 9)
"""
CUBE = np.arange(1.0, 28).reshape(3, 3, 3)
NAMES = {"np": np, "copy": copy, "pickle": pickle}


def facts(y):
    strides = [stride for size, stride in zip(y.shape, y.strides, strict=True) if size > 1]
    shared = np.may_share_memory(y, y.ravel()), np.may_share_memory(y, y.reshape(-1))
    return strides, y.flags.c_contiguous, y.flags.f_contiguous, shared


@pytest.mark.parametrize("line", listed(LINES))
def test_a_result_lies_as_numpys_does(line):
    for axes in itertools.permutations(range(3)):
        got, expected = (
            eval(line, {**NAMES, "x": x.transpose(axes)})
            for x in (tw.asarray(CUBE, copy=True), CUBE)
        )
        assert facts(got) == facts(expected), axes
        np.testing.assert_allclose(abs(got.ravel("K")), abs(expected.ravel("K")), atol=1e-9)


@pytest.mark.parametrize(
    "line",
    listed("""
        np.zeros((2, 3), order="F"); np.full((2, 3), 1, order="F"); np.eye(2, 3, order="F")
        np.asfortranarray(a); np.array(a.transpose(1, 2, 0)); np.asarray(a.T, "f4")
        np.ascontiguousarray(a.T); np.array(np.array(a.T) + 1, order="A")
    """),
)
def test_a_new_tensor_lies_as_numpys_array_does_and_is_no_view(tw_cluster, line):
    with tw.device(tw_cluster.devices[0]):
        got, expected = (eval(line, {"np": xp, "a": CUBE}) for xp in (tnp, np))
    assert facts(got) == facts(expected)
    assert got.base is None


@pytest.mark.parametrize(
    "write",
    listed("""
        y.ravel()[0] = 99; y.T.ravel()[1] = 99; y.ravel("K")[1::2] -= 9; y[1:].reshape(-1)[0] = 99
        y[:, 0].reshape(-1)[4] = 99; y.T[1:].reshape(2, 9)[:, 1] = 99
        tricks.as_strided(y, (2, 2), (8, 72))[...] = 99; y.shape = (3, 3, 1, 3)
    """),
)
def test_a_write_reaches_a_transposed_result_only_if_it_does_in_numpy(write):
    got, expected = tw.asarray(CUBE).T + 1, CUBE.T + 1
    for y, xp in (got, tnp), (expected, np):
        exec(write, {"y": y, "tricks": xp.lib.stride_tricks})
    np.testing.assert_array_equal(got, expected, strict=True)
    assert facts(got) == facts(expected)


def test_the_order_passes_into_and_out_of_a_traced_function():
    held = [None]
    read = tw.function(lambda x: (x.ravel("K"), x + 1, held[0].ravel("K")))
    for axes in (0, 1, 2), (2, 1, 0), (1, 0, 2):
        x, expected = tw.asarray(CUBE).transpose(axes), CUBE.transpose(axes)
        held[0] = x + 0
        line, result, captured = read(x)
        assert line.tolist() == captured.tolist() == expected.ravel("K").tolist()
        assert facts(result) == facts(expected + 1)


@pytest.mark.parametrize(
    "line",
    listed("""
        x[:i, ::2].reshape(-1); x[:i, :2].reshape(-1); x[:j, :2].ravel(); x[:i].T.ravel("K")
        x[:i].T.reshape(2, 2, -1); x[:i, :2].ravel(); x[::i, ::i].reshape(-1); x[:i].T.T.ravel()
        x.view("c16").real[j].ravel()
    """),
)
def test_a_view_whose_sizes_only_the_device_knows_reshapes_as_numpys_does(tw_cluster, line):
    device, expected = tw_cluster.devices[0], np.arange(12.0).reshape(3, 4)
    x, bounds = tw.asarray(expected, device=device), tw.asarray([2, 1], device=device)
    for each, (i, j) in (x, bounds + 0), (expected, (2, 1)):
        eval(line, {"x": each, "i": i, "j": j})[...] = -1
    np.testing.assert_array_equal(x, expected)


@pytest.mark.parametrize("write", ["line[0] = 1", "x[0, 0] = 1"])
def test_a_trace_that_cannot_tell_a_view_from_a_copy_refuses_writes(write):
    def run(x, i, write):
        x = x.copy()
        line = x[:i, :2].ravel()
        exec(write)
        return line

    x, i = tw.arange(12).reshape(3, 4), tw.asarray([2])[0]
    assert tw.function(run)(x, i, "").tolist() == [0, 1, 4, 5]
    with pytest.raises(tw.errors.UnimplementedError, match="flatten"):
        tw.function(run)(x, i, write)
