"""`import tensorwire.numpy as np`: the same program, with that one line changed."""

import copy
import inspect
import io
import pickle

import numpy
import pytest
import scipy.stats

import tensorwire as tw
import tensorwire.numpy as tnp

A = numpy.arange(12.0).reshape(3, 4) / 7


def assert_same(actual, expected, device):
    if isinstance(expected, list | tuple):
        assert type(actual) is type(expected) or actual._fields == expected._fields
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair, device)
    elif isinstance(expected, numpy.ndarray) or isinstance(actual, tw.Tensor):
        assert isinstance(actual, tw.Tensor) and actual.device == device
        numpy.testing.assert_allclose(actual.numpy(), expected, 1e-13, 1e-15, strict=True)
    else:
        assert type(actual) is type(expected) and actual == expected


def run(source, np):
    *statements, last = source.split("; ")
    names = {"np": np, "A": A.copy(), "io": io, "x": np.array(A)}
    exec("\n".join(statements), names)
    return eval(last, names)


CREATION = """
    np.zeros((2, 3), int), np.ones(shape=[2], dtype="f4"), np.empty((0, 2)), np.zeros(())
    np.zeros(np.array([2, 1])), np.ones((2, 3), order="F"), np.ones(x.argmax()), np.zeros(2, None)
    np.full((2, 2), [1, 2]), np.full(2, 1.5, int), np.full(2, x[0, 1]), np.full(2, "1.5", float)
    np.array([[1, 2], [3, 4]]), np.array(3), np.array([]), np.array(range(3), ndmin=2)
    np.array([x[0], x[1]]), np.array([[x[0, 1], 0], [1, x.sum()]]), np.array(["1.5"], float)
    np.asarray(A.T), np.asarray(x, "f4"), np.asanyarray([True]), np.from_dlpack(A)
    np.ascontiguousarray(2), np.asfortranarray(x), np.array(object=x, order="F")
    np.arange(4), np.arange(1, 2, 0.3), np.arange(stop=3), np.arange(3, step=2), np.arange(5, 0, -2)
    np.arange(0, 1, 0.1, "f4"), np.arange(300, dtype="u1"), np.arange(x.argmax()), np.arange(0)
    np.arange(np.float32(3)), np.arange(np.int8(3)), np.arange(0, 5, 0.5, dtype=int)
    np.linspace(0, 1), np.linspace(0, 9, 4, False, dtype=int), np.linspace(0, 1, 3, retstep=True)
    np.linspace([0, 1], [1, 3], 3, axis=1), np.linspace(x.min(), x.max(), 3), np.linspace(0, 1j, 2)
    np.linspace(np.float32(0), np.float32(1), 3), np.logspace(0, 2, 3), np.geomspace(1, 8, 4)
    np.eye(2, 3, 1, int), np.identity(2), np.tri(3, 4, -1), np.tri(2, dtype=bool)
    np.indices((2, 3)), np.indices((2, 3), sparse=True), np.indices(()), np.indices([2], "f4")
    np.fromfunction(lambda i, j, k: (i * j + k) % 3, (3, 4), dtype=np.float32, k=2)
    np.mgrid[0:2, 0:1:3j], np.mgrid[:3], np.ogrid[1:3, 0:1:0.5], np.mgrid[0 : x.argmax(), 0:2]
    np.r_[1:4, 0, [5.5]], np.r_[x[0], 1, 0:1:3j], np.r_[x[0].astype("f4"), 2.5], np.r_[x, A]
    np.c_[x, x[:, 0], [1, 2, 3]], np.r_["1", x, x], np.r_["0,2", x[0], x[1]], np.c_[x[0, 0], 1]
    np.r_["0,3,1", x[0], x[1]], np.r_["0,3,-2", x[0], x[1]], np.r_["0,3,0", x, x], np.c_[1:3, 2:4]
    np.hanning(4), np.triu_indices(3), np.fft.rfftfreq(4), np.fromiter(range(2), int)
    np.loadtxt(io.StringIO("1 2")), np.frombuffer(b"ab", "u1"), np.ndarray((2, 3), int).shape
    np.zeros_like(A), np.ones_like([1, 2]), np.meshgrid([1, 2], np.arange(3)), np.tile([1], 3)
    np.array(x.T).ravel("K"), np.asarray(A.T).ravel("K"), np.array(x.T, order="C").ravel("K")
    y = np.zeros((2, 3), order="F"); y.T.ravel()[1] = 5; y, np.asfortranarray(y) is y
    y = x.T; np.asarray(y) is y, np.ascontiguousarray(x) is x, np.isscalar(np.array(1))
    np.ascontiguousarray(x.T)[0] = 9; np.asarray(x.T, order="F", copy=False)[1] = 8; x
    np.require(x.T, "f4", "C").ravel("K"), np.require(x) is x, np.require(x[0], None, "OW").base
"""
CALLS = """
    np.sum(A, 0), np.sum(a=A), np.sum([x, x], 1), np.mean([x[0, 0], x[1, 1]]), np.cumsum([1, 2])
    np.concatenate([[1.5], A[0]]), np.vstack([x, A[0]]), np.where(True, 1, 2.5), np.dot(2, A)
    np.einsum("ij,kj", A, A), np.take([5, 6], np.array([1])), np.unique_counts([3, 1, 3])
    np.copy(A), np.einsum("ij->j", A), np.packbits([1, 0, 1]), np.full_like(A, 2, shape=3)
    np.sqrt(A), np.add(1, A), np.abs([-1]), np.exp([x[0, 0]]), np.add.outer([1, 2], x[0])
    np.add.reduce(A), np.multiply.accumulate([1, 2]), np.modf(A), np.add.nin, np.abs is np.absolute
    np.sqrt(2), np.prod(x.shape), np.max([1, 2]), np.shape([1]), np.result_type(x, 1), np.pi
    np.linalg.norm(A, axis=0), np.linalg.solve(np.eye(3), x), np.linalg.slogdet(np.eye(2))
    np.fft.fft(A), np.packbits(x > 1), np.vectorize(max)(x, 1.0), np.apply_along_axis(np.sum, 0, x)
    np.lib.stride_tricks.as_strided(x[1], (2, 2), (-8, 16))[1] = 7; x, x.item((1, 2))
    y = np.packbits(x > 1); y[0] = 3; y
    y = np.zeros(4); np.add(A[0], 1, out=y); y[1:] += A[1, :3]; y
    np.add(x, 1, out=A) is A, np.negative(A, A) is A, np.copyto(A, 2), float(A.sum())
    np.add.at(x, ([0, 0], [1, 1]), 1), np.add.at(A, 0, 1), x, A.tolist()
"""
DRAWS = """
    np.random.seed(1); np.random.rand(2, 3), np.random.randn(), np.random.randint(5, size=3)
    np.random.seed(1); np.random.shuffle(x); x, np.random.permutation(x), np.random.choice(x[0], 2)
    r = np.random.default_rng(1); r.random(3), r.integers(9), r.normal(x[0], 2), r.permutation(4)
    r = np.random.default_rng(1); r.shuffle(x, axis=1); x, r.permutation(x, -1), r.permuted(x)
    r = np.random.default_rng(1); r.choice(x, (2, 2), axis=1), r.choice(x), r.choice(a=x[0])
    r = np.random.default_rng(1); r.choice(x[0], 3, False, [.1, .2, .3, .4]), r.choice(x.argmax())
    r = np.random.default_rng(1); r.random(out=x) is x, x, r.multivariate_normal([0, 0], np.eye(2))
    r = np.random.Generator(np.random.Philox(3)).spawn(1)[0]; np.random.default_rng(r).random(2)
    r = np.random.RandomState(2); r.randn(3), r.randn(1), r.seed(4), r.choice(x[0], 2), r.rand(2)
"""


@pytest.mark.parametrize(
    "source", [line.strip() for line in (CREATION + CALLS + DRAWS).splitlines() if line]
)
def test_the_answer_is_numpys_on_the_scopes_device(worker, source):
    expected = run(source, numpy)
    for device in worker, "cpu":
        with tw.device(device) as chosen:
            assert_same(run(source, tnp), expected, chosen)


def test_large_arrays_are_made_and_used_on_the_device(tw_cluster, worker, downloaded):
    np, n = tnp, 300
    before = tw_cluster.stats()[0]["bytes_received"]
    with tw.device(worker), tw.no_downloads():
        parts = [
            *(np.zeros((n, n)), np.full((n, n), 2), np.eye(n), np.tri(n), np.ndarray((n, n))),
            *(np.mgrid[:n, :n][0], np.fromfunction(np.subtract, (n, n)), np.tile([1], (n, n))),
            *(np.arange(n * n).reshape(n, n), np.linspace(0, 1, n * n).reshape(n, n)),
        ]
        grid = np.empty((n, n))
        grid[:] = np.sum(parts, axis=0)
        np.random.default_rng(0).shuffle(grid)
        np.lexsort([grid[0].repeat(2), grid[1].repeat(2)])
        assert np.isfinite(np.c_[grid, grid[0]]).all()
    assert downloaded() < 100 and tw_cluster.stats()[0]["bytes_received"] - before < 30_000


def test_outside_a_scope_results_are_beside_their_operands(worker):
    x = tw.asarray(A, device=worker)
    made = tnp.packbits(x > 1), tnp.r_[x, A], tnp.zeros(2, like=x), tnp.ones(2, device=worker)
    assert all(y.device == worker for y in made) and tnp.zeros(2).device == "cpu"


@pytest.mark.parametrize(
    "call",
    [
        "np.fft.fftfreq(4, device=d)",
        "np.ones_like([1], device=d)",
        "np.linspace(0, 1j, device=d)",
        "np.astype(np.ones(2), float, copy=False, device=d)",
        "np.tri(2, like=np.ones(1, device=d))",
    ],
)
def test_a_device_that_is_named_outranks_the_scope(worker, call):
    for scope, named in (worker, "cpu"), ("cpu", worker):
        with tw.device(scope):
            assert eval(call, {"np": tnp, "d": named}).device == named


@pytest.mark.parametrize(
    "source",
    [
        "np.array(['a', 'b'])",
        "np.array([1, None])",
        "np.zeros(2, [('a', int)])",
        "np.full(2, 'a')",
        "np.arange('2020-01', '2020-03', dtype='M8[M]')",
        "np.unique(np.array(['b', 'a', 'b']))",
        "np.sort(['b', 'a'])",
        "np.tile(['a'], 2)",
        "np.random.default_rng(0).choice(['a', 'b'], 3)",
        "np.sqrt(__import__('numpy').ma.masked_less(A, 1))",
    ],
)
def test_what_no_tensor_can_hold_stays_numpys(worker, source):
    with tw.device(worker):
        assert repr(run(source, tnp)) == repr(run(source, numpy))


@pytest.mark.parametrize("module", ["", ".linalg", ".fft", ".random", ".lib", ".lib.stride_tricks"])
def test_every_name_is_there_or_refused(module):
    ours, theirs, starred = eval("tnp" + module), eval("numpy" + module), {}
    exec(f"from tensorwire.numpy{module} import *", starred)
    for name in getattr(theirs, "__all__", dir(theirs)):
        if not name.startswith("_") and name not in starred:
            with pytest.raises(AttributeError, match=f"lacks {name}"):
                getattr(ours, name)
    with pytest.raises(AttributeError, match="nor has NumPy"):
        ours.float  # noqa: B018


@pytest.mark.parametrize("name", sorted({*tnp._creation.__all__, "seterr"} - {"arange", "array"}))
def test_signatures_are_numpys(name):
    def outline(function):
        return [(p.name, p.kind) for p in inspect.signature(function).parameters.values()]

    assert outline(getattr(tnp, name)) == outline(getattr(numpy, name))


def test_classes(worker):
    x = tw.ones(2, device=worker)
    assert isinstance(x, tnp.ndarray) and isinstance(A, tnp.ndarray | list)
    assert not isinstance(x.sum(), tnp.ndarray) and not isinstance([], tnp.ndarray)
    assert tnp.isscalar(x.sum()) and tnp.isscalar(1) and not tnp.isscalar(x)
    assert isinstance(tnp.add, tnp.ufunc) and not isinstance(tnp.sum, tnp.ufunc)
    assert tnp.float32 is numpy.float32 and tnp.linalg.LinAlgError is numpy.linalg.LinAlgError
    assert tnp.ndarray[int, int].__origin__ is tnp.ndarray and tw.numpy is tnp


def test_floating_point_errors_are_not_promised():
    with tnp.errstate(divide="ignore"):
        assert tnp.log(0) == -tnp.inf
    for call in tnp.errstate, tnp.seterr:
        with pytest.raises(NotImplementedError, match="isfinite"):
            call(all="raise")


def test_functions_and_generators_pickle():
    for function in tnp.sum, tnp.concat, tnp.abs, tnp.zeros, tnp.linalg.norm, tnp.random.rand:
        assert pickle.loads(pickle.dumps(function)) is function
    for generator in tnp.random.default_rng(0), tnp.random.RandomState(0):
        generator.normal()
        twins = copy.deepcopy(generator), pickle.loads(pickle.dumps(generator))
        expected = generator.normal(size=3)
        for twin in twins:
            assert_same(twin.normal(size=3), expected.numpy(), "cpu")


def test_a_library_gets_numpys_arrays_from_a_generator():
    for make in "default_rng", "RandomState":
        ours, theirs = (getattr(np.random, make)(0) for np in (tnp, numpy))
        drawn = scipy.stats.gamma.rvs(2, size=3, random_state=ours)
        assert repr(drawn) == repr(scipy.stats.gamma.rvs(2, size=3, random_state=theirs))


def test_traces_and_gradients(worker):
    np = tnp

    def f(x):
        y = np.zeros(np.prod(x.shape))
        y[:] = np.r_[x[0], np.array([x[1, 0], 1, 2, 3]), np.sqrt(A[2])]
        return np.sum(y * np.arange(12))

    x, expected = tw.asarray(A, device=worker), numpy.zeros((3, 4))
    expected[0], expected[1, 0] = range(4), 4
    for gradient in tw.grad(f), tw.function(tw.grad(f)):
        with tw.device(worker):
            tw.testing.assert_array_equal(gradient(x), expected)
    with pytest.raises(tw.errors.FailedPreconditionError, match="tw.random"):
        tw.function(lambda: np.random.rand(2))()
