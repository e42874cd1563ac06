"""`tw.vmap` gives what a loop over the examples gives, with the ops of one."""

import collections
import dataclasses

import numpy as np
import pytest
from gradient_cases import CASES, project
from numpy.testing import assert_allclose, assert_array_equal

import tensorwire as tw
from tensorwire import errors
from tensorwire._core.interpreters import Interpreter

rng = np.random.default_rng(0)
X, W = rng.normal(size=(5, 4)), rng.normal(size=(4, 3))
BLOCKS, PLACES = rng.normal(size=(3, 4, 5)), np.array([2, 0, -1])
KERNEL = rng.normal(size=(2, 4, 2))


def check(f, *args, in_axes=None, wrap=lambda f: f, device="cpu"):
    """Compares with a loop. An entry of `in_axes` is 0 or None."""
    in_axes = in_axes or (0,) * len(args)
    size = len(args[in_axes.index(0)])
    rows = [
        [tw.asarray(x if axis is None else x[i]) for x, axis in zip(args, in_axes, strict=True)]
        for i in range(size)
    ]
    expected = zip(*[tw.tree.leaves(f(*row)) for row in rows], strict=True)
    results = wrap(tw.vmap(f, in_axes))(*[tw.asarray(x, device=device) for x in args])
    for got, each in zip(tw.tree.leaves(results), expected, strict=True):
        want = np.stack([np.asarray(x) for x in each])
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        assert_allclose(got, want, rtol=1e-7, atol=1e-10)


def ops_of(f, *args):
    class Counter(Interpreter):
        def apply(self, op, inputs, device):
            counts[op.name] += 1
            return super().apply(op, inputs, device)

    counts = collections.Counter()
    with Counter().active():
        f(*args)
    return counts


# These write to variables, or give shapes that differ among the examples.
REFUSED = "Variable", "Unique", "Range"
BATCHABLE = [
    case for case in CASES if case.op != "TwMask" and not any(word in case.op for word in REFUSED)
]


@pytest.mark.parametrize("name", sorted({case.op for case in BATCHABLE}))
def test_every_op_and_its_gradient_with_each_input_mapped(name):
    for number, case in enumerate([case for case in BATCHABLE if case.op == name]):
        count = len(case.args)

        def both(*xs, f=case.f, count=count):
            gradient = tw.grad(lambda *xs: project(f(*xs)), tuple(range(count)))
            return f(*[x.copy() for x in xs]), gradient(*xs)

        alone = [tuple(0 if i == j else None for i in range(count)) for j in range(count)]
        for in_axes in {(0,) * count, *(alone if number < 2 else [])}:
            args = [
                x if axis is None else np.stack([x, x * 0.97] if x.dtype.kind in "fc" else [x, x])
                for x, axis in zip(map(np.asarray, case.args), in_axes, strict=True)
            ]
            check(both, *args, in_axes=in_axes)


def written(x, i):
    out = tw.zeros((4, 5))
    out[0] = x[1]
    out[i, 1:] += x[0, :4]
    out.T[::2, 3] = x[2, 0]
    out[out > 1] = 0
    np.add.at(out, ([0, 0], i), x[0, :2])
    total = tw.asarray([0.0])
    total += out[2, 2]
    return out, total


def with_rows(x, i):
    out = x.copy()
    out[x[:, 0] > i] = x[0]
    return out


FUNCTIONS = {
    "index": lambda x, i: (x[i], x[:, i], x[i, i], x[[0, 2]], x[[0, 1], [i, 2]], x[1, 2]),
    "window": lambda x, i: (x[i % 2 + tw.arange(2)], x[None, ..., ::-2], x.diagonal()),
    "along": lambda x, i: tw.take_along_axis(x, tw.argsort(x, axis=0), axis=0),
    "written": written,
    "shared mask": lambda x, i: x[tw.asarray([True, False, True, True])] * i,
    "search": lambda x, i: (tw.argmax(x), tw.argmin(x, axis=0), tw.searchsorted(tw.sort(x[0]), x)),
    "integers": lambda x, i: (i // 2, i << 1, tw.count_nonzero(x > i), tw.nn.one_hot(i % 3, 3)),
    "top": lambda x, i: tw.top_k(x, 2),
    "statistics": lambda x, i: (np.median(x), np.nanquantile(x, 0.3, axis=0), np.cov(x), x.std(0)),
    "counts": lambda x, i: (np.histogram(x, np.arange(3.0))[0], np.isin(i, [0, 1]), np.diff(x)),
    "joins": lambda x, i: (np.pad(x, 1, "reflect"), tw.stack([i, i * 0]), tw.tril(x), x.repeat(2)),
    "einsum": lambda x, i: tw.einsum("ij,kj,k", x, x, W[:, 0]),
    "solve": lambda x, i: np.linalg.solve(x @ x.T + np.eye(4), W),
    "nn": lambda x, i: tw.nn.cross_entropy(tw.nn.layer_norm(x, 5), tw.arange(4) * 0 + i % 5),
    "attention": lambda x, i: tw.nn.attention(x, x * i, x, causal=True),
    "convolution": lambda x, i: tw.nn.max_pool(tw.nn.conv(x[None], KERNEL * i, x[0, :2]), 2),
    "checked": lambda x, i: np.average(x[0], weights=x[1] ** 2 + i + 2),
    "keys": lambda x, i: (tw.random.normal(3, key=i), tw.random.permutation(x, key=(1, i))),
    "draws": lambda x, i: (
        tw.random.integers((2, 3), low=i, high=9, key=5),
        tw.random.integers(2, low=-(2**63), high=2**63, key=i),
        tw.nn.dropout(x, 0.5, key=i),
        tw.nn.attention(x, x, x, dropout=0.5, key=i),
    ),
    "segments": lambda x, i: (
        tw.raw_op("UnsortedSegmentSum", x, (tw.arange(4) + i) % 4 - 1, 3),
        np.add.reduceat(x, (tw.asarray([0, 2, 1]) + i) % 4),
        np.maximum.reduceat(x, tw.stack([i % 4]), axis=1),
        np.histogram(x, np.arange(3.0) + i)[0],
    ),
    "members": lambda x, i: (np.isin(tw.round(x), i), np.isin(tw.round(x) * 1j, i * 1j)),
    "signals": lambda x, i: (
        np.convolve(x[0], x[1, :2] * i),
        np.interp(x, np.arange(3.0) - i, x[0, :3]),
    ),
    "spectra": lambda x, i: (np.linalg.eigvalsh(x @ x.T), np.linalg.svdvals(x), np.linalg.pinv(x)),
    "filled": lambda x, i: (np.pad(x, 1, constant_values=i), tw.full_like(x, i), with_rows(x, i)),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_with_either_argument_mapped(name, tw_cluster):
    f = FUNCTIONS[name]
    check(f, BLOCKS, PLACES[0], in_axes=(0, None))
    check(f, BLOCKS[0], PLACES, in_axes=(None, 0))
    check(f, BLOCKS, PLACES, wrap=tw.function, device=tw_cluster.devices[0])
    check(tw.vmap(f, (0, None)), np.stack([BLOCKS, -BLOCKS]), PLACES[:2])


def test_it_issues_no_op_for_each_example():
    def loss(w, x):
        return tw.sum(tw.tanh(x @ w)[::2] * tw.sort(x)[0])

    each = tw.vmap(tw.grad(loss), (None, 0))
    assert ops_of(each, W, X) == ops_of(each, W, np.tile(X, (40, 1)))
    products = ops_of(tw.vmap(lambda x: x @ W), X)
    assert (products["MatMul"], products["BatchMatMulV2"], products["BroadcastTo"]) == (1, 0, 0)


@pytest.mark.parametrize("groups", [1, 2])
@pytest.mark.parametrize("size", [3, 0])
def test_the_examples_of_a_convolution_become_groups(groups, size):
    def loss(w, b, x):
        return tw.sum(tw.tanh(tw.nn.conv(x, w, b, padding=1, groups=groups)))

    shapes = (6, 4 // groups, 3), (6,), (2, 4, 5)
    stacks, gradients = [rng.normal(size=(size, *s)) for s in shapes], tw.grad(loss, (0, 1, 2))
    assert [g.shape[1:] for g in tw.vmap(gradients)(*stacks)] == list(shapes)
    for in_axes in [(0, 0, 0), (None, None, 0), (0, None, None), (None, 0, None)] * bool(size):
        args = [x if axis == 0 else x[0] for x, axis in zip(stacks, in_axes, strict=True)]
        check(gradients, *args, in_axes=in_axes)
        counts = ops_of(tw.vmap(gradients, in_axes), *args)
        assert counts["TwConv"] == counts["TwConvTranspose"] == counts["TwConvWeightGrad"] == 1


@pytest.mark.covers("TwKeyCounters", "TwDraws", "TwPermutations")
def test_a_batch_of_keys_gives_the_bits_that_each_gives_alone():
    def draw(key):
        halves = tw.random.uniform(7, dtype=tw.float16, key=key)
        return halves, tw.random.normal((3, 201), key=key), tw.random.permutation(70, key=key)

    for got, *each in zip(tw.vmap(draw)(PLACES), *map(draw, PLACES), strict=True):
        assert_array_equal(got, np.stack(each))
    counts = ops_of(tw.vmap(draw), PLACES)
    assert (counts["TwKeyCounters"], counts["TwDraws"], counts["TwPermutations"]) == (3, 2, 1)
    with pytest.raises(errors.InvalidArgumentError, match=r"no integer in \[2, 1\)"):
        tw.vmap(lambda low: tw.random.integers(2, low=low, high=1))(PLACES).wait()
    keys = np.zeros((3, 1), "uint64"), np.zeros((2, 2), "uint64"), np.int32(1)
    with pytest.raises(errors.InvalidArgumentError, match="stack"):
        tw.raw_op("TwPermutations", 4, *keys)


def test_the_gradient_of_a_batch_through_rewritten_ops():
    def f(x, knots):
        smooth = np.convolve(np.interp(x, knots, knots**2), knots)
        return tw.sum(tw.nn.layer_norm(x, 4, x * 2) ** 3) + tw.sum(smooth**2)

    knots = np.sort(np.concatenate([X[:, :1], rng.normal(size=(5, 2))], axis=1))
    together = tw.grad(lambda *xs: tw.sum(tw.vmap(f)(*xs)), (0, 1))(X, knots)
    for got, *each in zip(together, *map(tw.grad(f, (0, 1)), X, knots), strict=True):
        assert_allclose(got, np.stack(each), rtol=1e-9)


@pytest.mark.parametrize(
    ("f", "error"),
    [
        (lambda i: tw.raw_op("Slice", X, tw.stack([i, i]), [1, 1]), errors.OutOfRangeError),
        (lambda i: np.add.reduceat(X, tw.stack([i + 3])), errors.OutOfRangeError),
        (lambda i: tw.raw_op("UnsortedSegmentSum", 1.0, i, 2), errors.Error),
    ],
)
def test_no_example_reaches_into_the_next(f, error):
    check(f, np.array([1, 0]))
    with pytest.raises(error):
        tw.vmap(f)(PLACES).wait()


@dataclasses.dataclass
class Pair:
    a: object
    b: object


def test_axes_follow_the_nesting():
    def f(pair, options, scale):
        assert options is given
        return {"sum": pair.a + pair.b["w"], "rest": (pair.b["w"], options[0], 2, None)}, scale

    given = ["text"]
    mapped = tw.vmap(f, (Pair(-1, {"w": None}), None), ({"rest": None, "sum": 1}, 0))
    result, scale = mapped(Pair(W, {"w": X[0]}), given, scale=PLACES)
    assert_array_equal(result["sum"], W + X[0][:, None])
    assert result["rest"][1:] == ("text", 2, None)
    assert_array_equal(scale, PLACES)
    assert_array_equal(tw.vmap(lambda: 1.5, axis_size=2)(), [1.5, 1.5])
    assert tw.vmap(lambda x: tw.sum(x @ W))(X[:0]).shape == (0,)


def test_python_may_read_what_the_examples_share():
    def f(x, n):
        return x**2 if n * 2 > 1 and tw.ones(2).numpy().all() else x

    assert_allclose(tw.vmap(f, (0, None))(X, tw.asarray(1)), X**2)
    assert "batched" in tw.vmap(lambda x: repr(x))(X)


def test_a_python_number_stays_weak_in_a_trace():
    f = tw.function(lambda x, rate: tw.vmap(lambda row: row * (rate / 2 + 1))(x))
    assert f(X.astype("float32"), 0.5).dtype == tw.float32


def test_sizes_that_depend_on_shared_data():
    def f(x, mask):
        picked = tw.reshape(x[mask], (-1, 1)) * x
        return tw.sum(tw.concat([picked, picked[1:]]).T, axis=1)

    for g in f, tw.grad(lambda x, mask: tw.sum(f(x, mask))):
        check(g, X, X[0] > 0, in_axes=(0, None), wrap=tw.function)

    def pooled(x, mask):
        images = x[mask][:, None]
        return tw.nn.max_pool(tw.nn.conv(images, x[:2, None, :2]), 2), tw.nn.conv(
            images, W[:, None]
        )

    check(pooled, BLOCKS, X[0] > 0, in_axes=(0, None), wrap=tw.function)


def test_variables_and_packed_values(tw_cluster):
    v, calls = tw.Variable(W), tw.Variable(0)
    assert_allclose(tw.vmap(lambda x: (calls.assign_add(1), x @ v)[1])(X), X @ W)
    assert int(calls) == 1
    assert_allclose(tw.vmap(tw.sum)(v), W.sum(1))
    each = tw.vmap(lambda x: tw.grad(lambda v: tw.sum(x @ v))(v))(X)
    assert_allclose(each, np.broadcast_to(X[:, :, None], (5, 4, 3)))
    rows, w = tw.scatter(X[:4], tw_cluster.devices), tw.replicate(W, tw_cluster.devices)
    for f in (lambda x: x @ w), tw.function(lambda x: x @ w):
        assert_allclose(tw.all_gather(tw.vmap(f)(rows)), X[:4] @ W)


@pytest.mark.parametrize("wrap", [lambda f: f, tw.function])
def test_each_example_draws_its_own_numbers_unless_they_share_a_key(wrap):
    draw = tw.vmap(tw.vmap(wrap(lambda x: tw.random.uniform(()) + 0 * x)))
    tw.random.seed(0)
    first, second = draw(X).numpy(), draw(X).numpy()
    assert len({*first.flat, *second.flat}) == 2 * X.size
    tw.random.seed(0)
    assert_array_equal(wrap(draw)(X), first)
    keyed = tw.vmap(wrap(lambda x: tw.random.uniform((), key=1) + 0 * x))(X[0])
    assert len(set(keyed.tolist())) == 1


def test_a_branch_is_safe_from_the_examples_that_do_not_take_it():
    table = tw.asarray(W[:, 0])
    look_up = tw.vmap(lambda i: tw.cond(i < 4, lambda: table[i], lambda: -1.0))
    assert_array_equal(look_up(np.array([9, 1, 7])), [-1, W[1, 0], -1])
    assert_array_equal(look_up(np.array([9, 8])), [-1, -1])
    assert look_up(np.zeros(0, int)).shape == (0,)
    root = tw.vmap(lambda x: tw.cond(x > 0, tw.sqrt, tw.negative, x))
    assert_array_equal(tw.grad(lambda x: tw.sum(root(x)))(np.array([-1.0, 4, 0])), [-1, 0.25, -1])


def test_examples_leave_a_loop_at_different_times():
    def sum_of_first(x, n):
        return tw.while_loop(lambda s: s[0] < n, lambda s: (s[0] + 1, s[1] + x[s[0]]), (0, 0.0))

    check(sum_of_first, X, np.array([4, 0, 2, 1, 3]))
    count, _ = tw.vmap(sum_of_first, (0, None), (None, 0))(X, 3)
    assert int(count) == 3


def test_a_traced_function_is_traced_once():
    f = tw.function(lambda x: x @ W)
    f(X[0])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(f, "_trace", None)
        assert_allclose(tw.vmap(f)(X), X @ W)
        assert_allclose(tw.vmap(f)(X[:2]), X[:2] @ W)


def store(target):
    def f(x):
        (x if target is None else target)[0] = x[1]

    return f


V, OUTSIDE = tw.Variable(np.zeros(4)), tw.zeros(4)


@pytest.mark.parametrize(
    ("mapped", "error", "message"),
    [
        (tw.vmap(lambda x: x if x[0] > 0 else -x), errors.DTypeError, "differs among the ex"),
        (tw.vmap(lambda x: x.numpy()), errors.DTypeError, "Python cannot read"),
        (tw.vmap(lambda x: x[x > 0]), errors.UnimplementedError, "shape of its result"),
        (tw.vmap(lambda x: x[tw.argmax(x) :]), errors.UnimplementedError, "tw.arange"),
        (
            tw.vmap(lambda x: tw.raw_op("InvertPermutation", tw.argsort(x))),
            errors.UnimplementedError,
            "differ in its x",
        ),
        (tw.vmap(lambda x: x @ X), errors.InvalidArgumentError, r"\(4,\)"),
        (tw.vmap(lambda x: np.average(x, weights=x * 0)), ZeroDivisionError, "sum to zero"),
        (tw.vmap(store(None)), errors.FailedPreconditionError, "mapped argument"),
        (tw.vmap(store(OUTSIDE)), errors.FailedPreconditionError, "from outside"),
        (tw.vmap(store(V)), errors.UnimplementedError, "store in a variable"),
        (tw.vmap(tw.function(store(V))), errors.UnimplementedError, "writes to a variable"),
        (tw.vmap(tw.sin, 2), np.exceptions.AxisError, r"axis 2 of args\[0\]"),
        (tw.vmap(tw.sin, (0, 0)), errors.InvalidArgumentError, "nested as"),
        (tw.vmap(tw.sin, "0"), errors.DTypeError, "integers and None"),
        (tw.vmap(tw.sin, None), errors.InvalidArgumentError, "axis_size"),
        (tw.vmap(tw.sin, 0, None), errors.InvalidArgumentError, "out_axes is None"),
        (tw.vmap(tw.sin, axis_size=2), errors.InvalidArgumentError, r"2 for axis_size and 5 for"),
    ],
)
def test_what_cannot_be_batched_says_why(mapped, error, message):
    with pytest.raises(error, match=message):
        mapped(X)


def test_a_value_that_escapes_is_refused():
    kept = []
    tw.vmap(lambda x: kept.extend([x * 2, tw.ones(2)]))(X)
    for use in tw.sin, tw.function(tw.sin), np.asarray, tw.vmap(tw.sin):
        with pytest.raises(errors.FailedPreconditionError, match="outside the mapped function"):
            use(kept[0])
    assert_array_equal(kept[1] + 1, [2, 2])
