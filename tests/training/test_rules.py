"""Every op's gradient against finite differences, to second order."""

import numpy as np
import pytest
from gradient_cases import CASES, check_gradients, project

import tensorwire as tw
from tensorwire import _bridge
from tensorwire._autodiff import registry, rules

every_case = pytest.mark.parametrize("case", CASES, ids=[case.op for case in CASES])


def test_every_op_has_one_rule_or_mark():
    assert rules.marks
    listed = [*registry.RULES, *registry.CONSTANT, *registry.REFUSED]
    assert len(listed) == len(set(listed))
    assert set(listed) == {*_bridge.op_names().split(","), "Copy"}, "see _autodiff/rules/marks.py"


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
        (lambda x: tw.nn.softmax(x, where=np.array([False, False])), [1.0, 2], [0, 0]),
        (lambda x: x @ x.T + tw.prod(x) + tw.sum(x[:, 1:]), np.zeros((2, 0)), np.zeros((2, 0))),
    ],
)
def test_gradient_at_a_kink_or_singularity(f, x, expected):
    got = tw.grad(lambda x: tw.sum(f(x)))(np.array(x))
    np.testing.assert_allclose(got, expected, atol=1e-12)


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
