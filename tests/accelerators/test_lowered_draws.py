"""A draw with a key gives on an accelerator what it gives on the CPU."""

import numpy as np
import pytest

import tensorwire as tw
from tests.accelerators.lowering import case, check, check_error, count, dtypes, lowers, raw
from tests.ops.harness import FLOATS, HALVES

PHILOX = np.int32(1)
KEY = np.array([0x0123456789ABCDEF], np.uint64)
#: Its low half overflows within each draw.
COUNTER = np.array([2**64 - 3, 77], np.uint64)
KEYS, COUNTERS = KEY + np.arange(3, dtype=np.uint64)[:, None], np.tile(COUNTER, (3, 1))
INTEGERS = "StatelessRandomUniformIntV2"


def draw(name, dtype, shape, *bounds, ulps=0):
    def run(key, counter, *bounds):
        return tw.raw_op(
            name, tw.asarray(shape, dtype=tw.int64), key, counter, PHILOX, *bounds, dtype=dtype
        )

    return case(run, KEY, COUNTER, *[np.array(bound, dtype) for bound in bounds], ulps=ulps)


@lowers("StatelessRandomUniformV2", "StatelessRandomNormalV2", "StatelessTruncatedNormalV2")
@pytest.mark.parametrize("dtype", dtypes("float32", FLOATS), ids=str)
def test_floats(accelerated, dtype):
    ulps = 1 if dtype in HALVES else 4
    check(
        accelerated,
        draw("StatelessRandomUniformV2", dtype, [7, 143]),
        draw("StatelessRandomUniformV2", dtype, [2, 0]),
        draw("StatelessRandomNormalV2", dtype, [1001], ulps=ulps),
        draw("StatelessTruncatedNormalV2", dtype, [1001], ulps=ulps),
    )


@lowers(INTEGERS, "StatelessRandomUniformFullIntV2")
def test_other_dtypes(accelerated):
    check(
        accelerated,
        draw(INTEGERS, tw.int32, [99], -(2**31), 2**31 - 9),
        # Nearly half of these words are drawn again.
        draw(INTEGERS, tw.int64, [99], -(2**62), 2**62 + 1),
        draw("StatelessRandomUniformFullIntV2", tw.int64, []),
        draw("StatelessRandomUniformFullIntV2", tw.uint32, [9]),
        draw("StatelessRandomUniformV2", tw.float64, [99]),
    )


def test_an_empty_range_fails(accelerated):
    empty = draw(INTEGERS, tw.int32, [3], 5, 5)
    check_error(accelerated, empty.function, *empty.args, match="there is no integer in")
    check(accelerated, draw(INTEGERS, tw.int32, [0], 5, 5))


@lowers("StatelessRandomGetKeyCounter", "TwKeyCounters", "TwDraws", "TwDrawPart")
def test_stacks_and_parts(accelerated):
    shape, ends = np.array([2, 5]), np.array([1, 10, 1000], "int32")
    stacked = raw("TwDraws", draw=INTEGERS, dtype=tw.int32)
    part = raw("TwDrawPart", draw="StatelessRandomUniformV2", dtype=tw.float32)
    check(
        accelerated,
        case(raw("StatelessRandomGetKeyCounter"), np.array([-1, 2], "int32")),
        case(raw("TwKeyCounters"), np.array([[-1, 2], [3, 2**40]])),
        case(stacked, shape, KEYS, COUNTERS, PHILOX, -ends, ends),
        case(part, shape, KEY, COUNTER, PHILOX, np.array(2**33 + 3), ulps=0),
    )


@lowers("StatelessShuffle", "TwPermutations")
def test_shuffles(accelerated):
    rows, shuffle = np.arange(6000.0).reshape(-1, 2), raw("StatelessShuffle")
    check(
        accelerated,
        *[case(shuffle, x, KEY, COUNTER, PHILOX, ulps=0) for x in (rows, rows[:0], rows[0, 0])],
        case(raw("TwPermutations"), 7, KEYS, COUNTERS, PHILOX),
    )


def test_a_new_key_does_not_compile_again(accelerated, accelerator):
    def compiles(key):
        for function in tw.random.uniform, lambda *a, **k: tw.random.integers(*a, high=key, **k):
            drawn = function(5, key=key, device=accelerator)
            np.testing.assert_array_equal(drawn.numpy(), function(5, key=key).numpy())
        return count(accelerated, "accelerator_compiles")

    assert compiles(10) == compiles(11) == compiles(12)
