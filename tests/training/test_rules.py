"""Every op's gradient against finite differences, to second order."""

import numpy as np
import pytest
from gradient_cases import CASES, check_gradients, project

import tensorwire as tw
from tensorwire import _bridge
from tensorwire._autodiff import differentiate, registry, rules

every_case = pytest.mark.parametrize("case", CASES, ids=[case.op for case in CASES])
norm, EYE, C = tw.linalg.vector_norm, np.eye(2), np.array([[1.0, 2], [3, 5]])


def test_every_op_has_one_rule_or_mark():
    assert rules.marks
    assert differentiate.decomposed
    listed = [*registry.RULES, *registry.CONSTANT, *registry.REFUSED]
    assert len(listed) == len(set(listed))
    assert set(listed) == {*_bridge.op_names(), "Copy"}, "see _autodiff/rules/marks.py"


def test_every_rule_has_a_case():
    assert {case.op for case in CASES} == set(registry.RULES)


@every_case
def test_rule_matches_finite_differences(case, monkeypatch):
    rule, pulls = registry.RULES[case.op], []

    def pull(*args):
        pulls.append(case.op)
        return rule.pull(*args)

    monkeypatch.setitem(registry.RULES, case.op, rule._replace(pull=pull))
    check_gradients(lambda *xs: project(case.f(*xs)), case.args)
    assert pulls, "the case does not use the op that it names"


@every_case
def test_rule_gives_the_same_traced_on_a_worker(case, tw_cluster):
    gradient = tw.grad(lambda *xs: project(case.f(*xs)), tuple(range(len(case.args))))
    remote = [tw.asarray(x, device=tw_cluster.devices[1]) for x in case.args]
    for got, expected in zip(tw.function(gradient)(*remote), gradient(*case.args), strict=True):
        assert got.device == tw_cluster.devices[1]
        np.testing.assert_allclose(got, expected, rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        (tw.max, [1.0, 3, 3], [0, 0.5, 0.5]),
        (lambda x: tw.maximum(x, 1), [0.0, 1, 2], [0, 0.5, 1]),
        (lambda x: tw.minimum(x, x), [1.0], [1]),
        (tw.nn.relu, [-1.0, 0, 1], [0, 0, 1]),
        (tw.abs, [-2.0, 0], [-1, 0]),
        (lambda x: tw.hypot(x, x), [0.0], [0]),
        (lambda x: x**0.0 + x**1.0 + x**3.0, [0.0], [1]),
        (lambda y: 0.0**y, [2.0], [0]),
        (lambda x: tw.logaddexp(x, -np.inf), [-np.inf, 3], [0.5, 1]),
        (lambda x: tw.floor(x) + tw.round(x) + tw.sign(x) + (x > 0), [0.3], [0]),
        (lambda x: tw.astype(tw.astype(x, tw.int32), tw.float64), [1.5], [0]),
        (tw.linalg.det, [[1.0, 2], [2, 4]], [[4, -2], [-2, 1]]),
        (tw.linalg.det, [[0.0]], [[1]]),
        (lambda x: tw.linalg.eigvalsh(x), np.eye(2), np.eye(2)),
        (lambda x: sum(norm(x, ord=p) for p in (0.5, 1, 2, 3, -1, np.inf)), [0.0, 0], [0, 0]),
        (lambda x: norm(x, axis=1), [[0.0, 0], [3, 4]], [[0, 0], [0.6, 0.8]]),
        (lambda x: norm(x * 1j), [0.0], [0]),
        (norm, [3e200, 4e200], [0.6, 0.8]),
        (lambda x: sum(np.linalg.norm(x, p) for p in ("fro", "nuc", 1, 2)), 0 * EYE, 0 * EYE),
        (lambda x: tw.std(x) + x.std(ddof=1), [2.0, 2], [0, 0]),
        (lambda x: tw.atan2(x[0], x[1]), [0.0, 0], [0, 0]),
        (tw.nn.logsumexp, [-np.inf, -np.inf], [0, 0]),
        (lambda x: tw.nn.logsumexp(x, where=np.array([False, False])), [1.0, 2], [0, 0]),
        (lambda x: tw.nn.logsumexp(x, b=x), [0.0, 0], [0, 0]),
        (lambda x: tw.linalg.pinv(x) * C, EYE, -C),
        (lambda x: tw.nn.softmax(x, where=np.array([False, False])), [1.0, 2], [0, 0]),
        (lambda x: x @ x.T + tw.prod(x) + tw.sum(x[:, 1:]), np.zeros((2, 0)), np.zeros((2, 0))),
    ],
)
def test_gradient_at_a_kink_or_singularity(f, x, expected):
    got = tw.grad(lambda x: tw.sum(f(x)))(np.array(x))
    np.testing.assert_allclose(got, expected, atol=1e-12)


def rebuilt(name, x):
    """`x` again, by way of a decomposition."""
    if name == "svd":
        u, s, vh = tw.linalg.svd(x, full_matrices=False)
        return (u * s) @ vh
    if name == "eig":
        values, vectors = tw.linalg.eig(x)
        return tw.real((vectors * values) @ tw.linalg.inv(vectors))
    values, vectors = tw.linalg.eigh((x + x.T) / 2)
    return (vectors * values) @ vectors.T


@pytest.mark.parametrize("name", ["svd", "eigh", "eig"])
@pytest.mark.parametrize("values", [(1, 1, 1), (3, 1, 1), (2, 0, 0), (0, 0, 0), (3, 2, 0)])
def test_equal_values_give_the_gradient_or_nan(name, values):
    rng = np.random.default_rng(0)
    for turn in np.eye(3), *np.linalg.qr(rng.normal(size=(8, 3, 3))).Q:
        x, c = (turn * values) @ turn.T, rng.normal(size=(3, 3))
        c += c.T
        got = tw.grad(lambda x, c=c: tw.sum(rebuilt(name, x) * c))(x).numpy()
        known = ~np.isnan(got)
        assert known.all() or len(set(values)) < 3
        np.testing.assert_allclose(got[known], c[known], atol=1e-6)


def test_a_tall_matrix_of_low_rank_gives_no_wrong_gradient():
    x = np.array([[1.0, 0], [0, 0], [0, 0]])
    assert np.isnan(tw.grad(lambda x: tw.sum(rebuilt("svd", x)))(x).numpy()).any()


def test_close_values_whose_vectors_are_unused_do_no_harm():
    def loss(x):
        return tw.linalg.eigh(x).eigenvectors[0, -1] ** 2

    x = np.diag([1e-20, 2e-20, 1, 2]) + np.eye(4, k=-1) * [0, 0, 1, 0]
    assert np.isfinite(tw.grad(loss)(x).numpy()).all()


@pytest.mark.parametrize("dtype", [tw.float16, tw.bfloat16, tw.float32])
def test_gradient_keeps_a_narrow_dtype(dtype):
    def loss(x):
        return tw.mean(tw.nn.gelu(x @ x) * np.float64(2)) + tw.max(tw.nn.log_softmax(tw.tanh(x)))

    x = np.array([[0.5, -0.25], [1, 0.125]])
    got = tw.grad(loss)(x.astype(dtype))
    assert got.dtype == dtype
    np.testing.assert_allclose(got.numpy().astype(float), tw.grad(loss)(x), atol=0.05)


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: tw.raw_op("Bitcast", x, type=tw.float32), "Bitcast has no gradient.*bits"),
        (lambda x: tw.raw_op("PreventGradient", x), "PreventGradient has no gradient"),
        (lambda x: tw.linalg.svd(x).U, "full_matrices=False"),
        (lambda x: tw.linalg.qr(x, mode="complete").Q, "reduced"),
    ],
)
def test_what_has_no_gradient_says_so(f, message):
    x = np.arange(6.0).reshape(3, 2)
    with pytest.raises(tw.errors.UnimplementedError, match=message):
        tw.grad(lambda x: tw.sum(f(x)))(x)
    assert not tw.grad(lambda x: tw.sum(tw.stop_gradient(f(x))))(x).numpy().any()
