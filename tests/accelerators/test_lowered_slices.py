"""Slices and windows on an accelerator, wherever their bounds come from."""

import numpy as np
import pytest

import tensorwire as tw
from tests.accelerators.lowering import (
    ALL_DTYPES,
    case,
    check,
    check_error,
    dtypes,
    lowers,
    raw,
    sample,
)
from tests.ops.harness import ALL
from tests.support import counted

X = sample("float32", (5, 40))


def encoded(key):
    """The masks, begin, end and strides of a basic index."""
    slices = [entry if isinstance(entry, slice) else slice(0, 0) for entry in key]
    flags = {
        "begin": [entry.start is None for entry in slices],
        "end": [entry.stop is None for entry in slices],
        "ellipsis": [entry is ... for entry in key],
        "new_axis": [entry is None for entry in key],
        "shrink_axis": [type(entry) is int for entry in key],
    }
    masks = {f"{name}_mask": sum(f << i for i, f in enumerate(of)) for name, of in flags.items()}
    begin = [
        k if type(k) is int else entry.start or 0 for k, entry in zip(key, slices, strict=True)
    ]
    return masks, begin, [entry.stop or 0 for entry in slices], [e.step or 1 for e in slices]


def uses(x, key, bounds):
    """Reads, writes and differentiates `x[key]`. With `np.array` for `bounds`, those can move."""
    masks, begin, end, strides = encoded(key)
    index, part = (bounds(begin), bounds(end), strides), sample(x.dtype, x[key].shape, seed=1)
    return [
        case(raw(name, **masks), *args, ulps=0)
        for name, *args in [
            ("StridedSlice", x, *index),
            ("TensorStridedSliceUpdate", x, *index, part[None]),
            ("TensorStridedSliceUpdate", x, *index, sample(x.dtype, (), seed=2)),
            ("StridedSliceGrad", list(x.shape), *index, part),
        ]
    ]


def random_key(rng):
    def entry(size):
        if rng.random() < 0.2:
            return int(rng.integers(-size, size))
        start, stop = (
            None if rng.random() < 0.3 else int(rng.integers(-size - 2, size + 3)) for _ in range(2)
        )
        return slice(start, stop, int(rng.choice([1, 1, 1, -1, 2, -3, 19, -50])))

    key = [entry(size) for size in X.shape]
    key.insert(rng.integers(3), [None, ...][rng.integers(2)])
    return tuple(key)


KEYS = [np.s_[-2, None, 3:9], np.s_[..., 50:2:-3], np.s_[1::3, ::-30], np.s_[4:1, :-2]]


@lowers("StridedSlice", "TensorStridedSliceUpdate", "StridedSliceGrad")
@pytest.mark.parametrize("bounds", [list, np.array], ids=["fixed", "moving"])
@pytest.mark.parametrize("dtype", dtypes("int16", ALL), ids=str)
def test_slices(accelerated, dtype, bounds):
    x = sample(dtype, X.shape)
    check(accelerated, *[use for key in KEYS for use in uses(x, key, bounds)])


@pytest.mark.skipif(not ALL_DTYPES, reason="part of the wide sweep")
@pytest.mark.parametrize("way", ["fixed", "moving", "eager"])
def test_random_slices(accelerated, way):
    rng, bounds = np.random.default_rng(0), list if way == "fixed" else np.array
    cases = [use for _ in range(30) for use in uses(X, random_key(rng), bounds)]
    check(accelerated, *cases, eager=way == "eager")


@lowers("Slice", "TwSlicePad", "TwRecut", "TwWindowGather", "TwWindowScatter")
@lowers("TwWindowCoordinates")
@pytest.mark.parametrize("dtype", dtypes("bool", ALL), ids=str)
def test_blocks_and_windows(accelerated, dtype):
    x, window = sample(dtype, (5, 6)), (np.array(20), [2, 3], [1, -7])
    check(
        accelerated,
        case(raw("Slice"), x, [1, 2], [-1, 3]),
        case(raw("Slice"), x, np.array([3, 2]), [2, -1]),
        case(raw("TwSlicePad"), x, [1], [4], [2], [[1, 0], [0, 2]], x[0, :1]),
        case(raw("TwRecut", N=3, position=1), x, [0, 2, 7], [0, 1, 4, 7]),
        case(raw("TwWindowGather"), x, *window),
        case(raw("TwWindowGather"), x, 3, [2, 0], [1, 100]),
        case(raw("TwWindowScatter"), x, *window, x[:1, None, :3]),
        case(raw("TwWindowCoordinates"), np.array([[1], [-2]]), *window, [5, 6]),
    )


def test_bounds_that_do_not_fit_fail(accelerated):
    def store(x, i):
        x = tw.asarray(x, copy=True)
        x[1:3, i : i + 3] = tw.ones((2, 3), dtype=x.dtype)
        return x

    check_error(accelerated, store, X, np.array(38))
    check_error(accelerated, raw("StridedSlice", shrink_axis_mask=1), X, np.array([5]), [0], [1])
    check_error(accelerated, raw("Slice"), X, np.array([4, 0]), [2, 2], match="out of range")


def move(x, i):
    """Reads and writes at an offset, in the ways that programs do."""
    x[:, i : i + 2] = x[i, i : i + 2] * 2
    x.T[i + 5 : i + 8] = 0
    x[i] += 1
    return x


@pytest.mark.parametrize("kind", [tw.asarray, tw.Variable])
@pytest.mark.parametrize("traced", [False, True], ids=["eager", "traced"])
def test_a_moving_offset_does_not_compile_again(accelerated, accelerator, kind, traced):
    x, want = kind(X, device=accelerator), X.copy()

    @tw.function
    def step(x, i):
        if isinstance(x, tw.Variable):
            move(x, i)
            return None
        return move(tw.asarray(x, copy=True), i)

    def advance(i):
        nonlocal x
        if not traced:
            move(x, i)
        elif (moved := step(x, tw.asarray(i))) is not None:
            x = moved
        move(want, i)

    advance(1)
    tw.sync()
    with counted(accelerated, compiles=0, host_ops=0, **({"launches": 3} if traced else {})):
        for i in 0, 4, 2:
            advance(i)
    np.testing.assert_array_equal(x.numpy(), want)


def run_loop(xp, loop, x, v, width):
    """Gives what a loop makes of `x` and `v` at offsets that only it knows."""

    def body(state):
        i, x, total = state
        move(x, i)
        move(v, i)
        x[0, : i + 1] = -1
        block = x[::-2, i * width : (i + 1) * width]
        return i + 1, x, total + block.sum() + v[:, i + xp.arange(2)].sum()

    return loop(lambda state: state[0] < 5, body, (xp.asarray(0), x, xp.zeros((), dtype=x.dtype)))


def python_loop(holds, body, state):
    while holds(state):
        state = body(state)
    return state


@pytest.mark.parametrize("width", [8, 9], ids=["even", "cut short"])
def test_a_loop_with_slices_is_one_program(accelerated, accelerator, width):
    x = X.round()
    v, wanted_v = tw.Variable(x, device=accelerator), x.copy()
    wanted = run_loop(np, python_loop, x.copy(), wanted_v, width)
    function = tw.function(lambda x: run_loop(tw, tw.while_loop, x, v, width))
    given = tw.asarray(x, device=accelerator).wait()
    # The last block of 9 is shorter than the others, so the host has to take that loop over.
    with counted(accelerated, host_ops=0, **({"launches": 1} if width == 8 else {})):
        got = function(given)
    for ours, theirs in zip([*got, v], [*wanted, wanted_v], strict=True):
        np.testing.assert_array_equal(ours.numpy(), theirs)


def test_a_scan_with_slices_and_its_gradient_are_one_program(accelerated, accelerator):
    def loss(x, starts):
        def step(carry, i):
            carry[:, i : i + 3] = carry[:, i + 1 : i + 4] * x[i, :3]
            return carry, carry[i, i]

        last, seen = tw.scan(step, x, starts)
        return (last * last).sum() + seen.sum()

    def gradient(x, starts):
        return tw.grad(lambda x: loss(x[:, :1] * x[:, :8] / 50, starts))(x)

    with counted(accelerated, launches=1):
        check(accelerated, case(gradient, X, np.array([2, 0, 4]), ulps=64, atol=1e-5))
