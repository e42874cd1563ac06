"""tw.random, and TensorFlow's random ops."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import BFLOAT16, FLOATS, INTEGERS, ON_ACCELERATOR, assert_matches, put, run

import tensorwire as tw

#: An accelerator's normal draws agree to rounding. tests/accelerators checks the others' bits.
DRAW_ULPS = 4 if ON_ACCELERATOR else 0

# Recorded from TensorFlow: the key and counter of the seed (7, -11), and
# elements 0, 5 and 20000 of what each op draws with them.
KEY = np.array([8947282782226245659], "uint64")
COUNTER = np.array([0, 18186346626536831413], "uint64")
GENERATOR = KEY, COUNTER, np.array(1, "int32")
SHAPE, PROBES = np.array([20001]), [0, 5, -1]
RECORDED = {
    "StatelessRandomUniformV2": {
        "float16": [0.901367188, 0.514648438, 0.666015625],
        BFLOAT16: [0.2109375, 0.1171875, 0.328125],
        "float32": [0.280993819, 0.1979388, 0.641682863],
        "float64": [0.24795097706803126, 0.2021530523723718, 0.7545496400975285],
    },
    "StatelessRandomNormalV2": {
        "float16": [1.48046875, 0.232543945, 0.775390625],
        BFLOAT16: [1.484375, 0.232421875, 0.77734375],
        "float32": [1.48076344, 0.23255223, 0.775458038],
        "float64": [-0.0018923651892925207, 0.17641001038395224, -0.10554286095955173],
    },
    "StatelessTruncatedNormalV2": {
        "float16": [1.48046875, -0.978027344, -0.131835938],
        BFLOAT16: [1.484375, -0.9765625, -0.131835938],
        "float32": [1.48076344, -0.977796614, -0.131783321],
        "float64": [-0.0018923651892925207, -0.47770628962470596, -0.6073394135832503],
    },
    "StatelessRandomUniformFullIntV2": {
        "uint32": [2015623067, 3474544143, 2589074090],
        "uint64": [8185375372249135003, 15477637537389034500, 11868910104416621218],
    },
}

DRAWS = {
    "uniform": lambda **options: tw.random.uniform(50, **options),
    "normal": lambda **options: tw.random.normal(50, **options),
    "integers": lambda **options: tw.random.integers(50, high=1000, **options),
    "permutation": lambda **options: tw.random.permutation(50, **options),
}
each_draw = pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)


@pytest.mark.covers("StatelessRandomGetKeyCounter")
def test_key_and_counter_are_tensorflows(device):
    made = run(device, tw.raw_op, "StatelessRandomGetKeyCounter", np.array([7, -11]))
    assert_matches(made, [KEY, COUNTER], device)


@pytest.mark.covers(*RECORDED)
@pytest.mark.parametrize("name", RECORDED)
def test_stateless_values_are_tensorflows(device, name):
    for dtype, values in RECORDED[name].items():
        drawn = run(device, tw.raw_op, name, SHAPE, *GENERATOR, dtype=np.dtype(dtype))
        assert_matches(drawn[PROBES], np.array(values, dtype), ulps=4 if "Normal" in name else 0)


@pytest.mark.covers("StatelessRandomUniformIntV2", "StatelessShuffle")
def test_stateless_integers_are_tensorflows(device):
    for dtype, values in ("int32", [87, 853, 120]), ("int64", [593, 355, 473]):
        bounds = np.array(-5, dtype), np.array(1000, dtype)
        drawn = run(device, tw.raw_op, "StatelessRandomUniformIntV2", SHAPE, *GENERATOR, *bounds)
        assert_matches(drawn[PROBES], np.array(values, dtype))
    shuffled = run(device, tw.raw_op, "StatelessShuffle", np.arange(20001), *GENERATOR)
    assert_matches(shuffled[PROBES], np.array([2291, 19192, 11980]))


@pytest.mark.covers("RandomUniform", "RandomStandardNormal", "TruncatedNormal", "RandomUniformInt")
@pytest.mark.parametrize("seeds", [{}, {"seed": 3, "seed2": 4}], ids=["unseeded", "seeded"])
@pytest.mark.parametrize(
    ("name", "bounds", "mean", "std"),
    [
        ("RandomUniform", (), 0.5, 12**-0.5),
        ("RandomStandardNormal", (), 0, 1),
        ("TruncatedNormal", (), 0, 0.8796),
        ("RandomUniformInt", (np.array(-1), np.array(2)), 0, (2 / 3) ** 0.5),
    ],
)
def test_stateful_ops_draw_anew(device, seeds, name, bounds, mean, std):
    attrs = seeds if bounds else {"dtype": tw.float32, **seeds}
    first, second = (run(device, tw.raw_op, name, SHAPE, *bounds, **attrs).numpy() for _ in "12")
    # Each margin is over seven standard errors.
    np.testing.assert_allclose([first.mean(), first.std()], [mean, std], atol=0.05)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.05


@each_draw
def test_a_key_decides_the_draw_on_any_device(device, draw):
    expected = draw(key=(5, 2)).numpy()
    step, whole = put((np.array(2, "uint8"), np.array([5, 2])), device)
    assert_matches(draw(key=(5, 2), device=device), expected, device, ulps=DRAW_ULPS)
    assert_matches(draw(key=[np.int32(5), step]), expected, device, ulps=DRAW_ULPS)
    assert_matches(draw(key=whole), expected, device, ulps=DRAW_ULPS)
    with tw.device(device):
        assert_matches(draw(key=np.array([5, 2])), expected, device, ulps=DRAW_ULPS)


@each_draw
def test_different_keys_give_different_draws(draw):
    keys = [5, 6, (5, 0), (0, 5), (5, 0, 0), (5, 0, 1), (5, 1, 0), (5, 0, 0, 0), 2**64 - 1]
    assert len({draw(key=key).numpy().tobytes() for key in keys}) == len(keys)


@each_draw
def test_the_stream_advances_and_restarts(device, draw):
    tw.random.seed(11)
    first, second = draw().numpy(), draw().numpy()
    assert not np.array_equal(first, second)
    tw.random.seed(11)
    assert_matches(draw(device=device), first, device, ulps=DRAW_ULPS)
    draw(key=1)
    assert_matches(draw(device=device), second, device, ulps=DRAW_ULPS)


def test_threads_share_the_stream_without_repeats():
    def draw(_):
        return float(tw.random.uniform(()))

    tw.random.seed(0)
    in_turn = sorted(map(draw, range(200)))
    tw.random.seed(0)
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(draw, range(200))) == in_turn


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_float_distributions(device, dtype):
    options = {"dtype": dtype, "device": device, "key": 1}
    uniform = tw.random.uniform((100, 200), low=30, high=34, **options)
    normal = tw.random.normal((100, 200), mean=-3, std=2, **options)
    assert (uniform.dtype, uniform.shape) == (normal.dtype, normal.shape) == (dtype, (100, 200))
    uniform, normal = uniform.numpy().astype(float), normal.numpy().astype(float)
    assert 30 <= uniform.min() < uniform.max() < 34
    np.testing.assert_allclose([uniform.mean(), uniform.var()], [32, 16 / 12], atol=0.06)
    np.testing.assert_allclose([normal.mean(), normal.std()], [-3, 2], atol=0.06)


def test_parameters_broadcast(device):
    centres = put(np.array([0, 100]), device)
    normal = tw.random.normal((1000, 2), mean=centres, std=[0.1, 1], key=1).numpy()
    np.testing.assert_allclose([normal.mean(0), normal.std(0)], [[0, 100], [0.1, 1]], atol=0.1)
    uniform = tw.random.uniform((1000, 2), low=centres, high=centres + 1, key=1).numpy()
    np.testing.assert_allclose(uniform.mean(0), [0.5, 100.5], atol=0.05)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integers_reach_the_ends_of_their_dtype(device, dtype):
    info, options = np.iinfo(dtype), {"dtype": dtype, "device": device, "key": 1}
    for low in info.min, info.max - 2:
        drawn = tw.random.integers(100, low=low, high=low + 3, **options)
        assert (drawn.dtype, set(drawn.tolist())) == (dtype, {low, low + 1, low + 2})
    whole = tw.random.integers(2000, low=info.min, high=info.max + 1, **options).numpy()
    assert 0.45 < (whole > (info.min + info.max) // 2).mean() < 0.55


def test_integers_of_a_huge_range_are_unbiased(device):
    drawn = tw.random.integers(20_000, high=3 * 2**62, dtype=tw.uint64, device=device, key=1)
    assert abs((drawn.numpy() < 2**62).mean() - 1 / 3) < 0.02


def test_permutations(device):
    for n in 0, 1, 1000:
        assert sorted(tw.random.permutation(n, device=device).tolist()) == list(range(n))
    assert len({tuple(tw.random.permutation(3, key=key).tolist()) for key in range(60)}) == 6
    x, order = np.arange(20.0).reshape(10, 2), tw.random.permutation(10, key=4).numpy()
    assert_matches(run(device, tw.random.permutation, x, key=4), x[order], device)


@pytest.mark.parametrize(
    ("error", "text", "call"),
    [
        (ValueError, "negative", lambda: tw.random.uniform((-1,))),
        (ValueError, "cannot draw", lambda: tw.random.uniform(1, low=2, high=1)),
        (ValueError, "cannot draw", lambda: tw.random.uniform(1, high=float("inf"))),
        (ValueError, "broadcast", lambda: tw.random.normal(1, mean=[1, 2])),
        (ValueError, "negative", lambda: tw.random.normal(1, std=-1)),
        (TypeError, "floating", lambda: tw.random.normal(1, dtype=tw.int32)),
        (ValueError, "no integer", lambda: tw.random.integers(1, low=3, high=3)),
        (ValueError, "no integer", lambda: tw.random.integers(1, high=tw.asarray(0)).wait()),
        (ValueError, "out of range", lambda: tw.random.integers(1, high=300, dtype=tw.int8)),
        (ValueError, "negative", lambda: tw.random.permutation(-1)),
        (TypeError, "key", lambda: tw.random.uniform(1, key=1.5)),
        (TypeError, "key", lambda: tw.random.uniform(1, key=tw.asarray(1.5))),
        (ValueError, "key", lambda: tw.random.uniform(1, key=())),
        (TypeError, "seed", lambda: tw.random.seed("a")),
    ],
)
def test_bad_arguments(error, text, call):
    with pytest.raises(error, match=text) as raised:
        call()
    assert isinstance(raised.value, tw.errors.Error)
