"""What NumPy gives as a scalar is a value here too, and any other tensor is an object."""

import asyncio
import copy
import numbers
import operator
import pickle

import numpy as np
import pytest

import tensorwire as tw
import tensorwire.numpy as tnp

MAKERS = """
    x.sum(); x[1]; x[1] + 1; x @ x; np.median(x); x.max().copy(); x.sum().astype("f4"); x.sum().T
    x.sum().reshape(()); x.sum().real; np.asarray(x[1])[()]; -np.asarray(x[1]); np.asarray(x[1])
    np.array(2.0); np.zeros(()); np.full((), 2.0); np.zeros_like(x[1]); x[1, ...]; x[:1].reshape(())
    x[:1].squeeze(); np.ones(()).copy(); np.ones(()).astype("f4"); copy.copy(np.ones(()))
    pickle.loads(pickle.dumps(np.ones(()))); pickle.loads(pickle.dumps(x[1])); x.sum()[...]
"""


@pytest.mark.parametrize("line", [e.strip() for e in MAKERS.strip().replace("\n", ";").split(";")])
def test_in_place_operators_rebind_scalars_and_write_to_arrays(line):
    def observed(namespace):
        x = namespace.arange(3.0)
        first = second = eval(line, {"np": namespace, "x": x, "copy": copy, "pickle": pickle})
        second += 10
        return first is second, float(first), float(second), x.tolist()

    assert observed(tnp) == observed(np)


def test_a_running_total_keeps_each_value(tw_cluster):
    def totals(values):
        total, seen = values[0] * 0, []
        for v in values:
            total += v
            seen.append(total)
        return seen

    x = tw.arange(4.0, device=tw_cluster.devices[0])
    packed = tw.replicate(x, tw_cluster.devices)
    for seen in totals(x), tw.function(totals)(x), totals(packed):
        assert [float(total) for total in seen] == [0, 1, 3, 6]


def test_a_scalar_promotes_and_broadcasts_in_place():
    total = tw.arange(3).sum()
    total /= 2
    total += tw.ones(2)
    assert total.tolist() == [2.5, 2.5]


def test_a_trace_rebinds_a_scalar_argument_and_refuses_an_array():
    @tw.function
    def bumped(n):
        n += 1
        return n

    n = tw.ones(2).sum()
    assert (float(bumped(n)), float(bumped(n)), float(n)) == (3, 3, 2)
    with pytest.raises(tw.errors.FailedPreconditionError, match="cannot write"):
        bumped(tw.asarray(2.0))


def test_scalars_hash_by_value():
    labels = tw.asarray([3, 1, 3])
    assert len(set(labels)) == 2
    assert {3: "three"}[labels[0]] == "three"
    assert hash(labels.sum() / 2) == hash(3.5)
    nan = tw.asarray([np.nan])[0]
    assert nan in {nan}


def test_other_tensors_hash_by_identity(tw_cluster):
    x, y = (tw.ones(2, device=tw_cluster.devices[0]) for _ in range(2))
    assert len({x, y, x[:], tw.asarray(1.0), tw.asarray(1.0), tw.Variable(1.0), x}) == 6

    async def both():
        return await asyncio.gather(x, y, x.T)

    assert [each.tolist() for each in asyncio.run(both())] == [[1, 1]] * 3


@pytest.mark.parametrize("other", [None, "text", object()], ids=["None", "text", "object"])
@pytest.mark.parametrize("compare", [operator.eq, operator.ne])
def test_equality_with_what_is_no_number_is_elementwise(compare, other):
    for got in compare(tw.ones((2, 3)), other), compare(other, tw.ones((2, 3))):
        np.testing.assert_array_equal(got, compare(np.ones((2, 3)), other), strict=True)


def test_an_integer_scalar_repeats_a_list():
    n = tw.asarray([2])[0]
    assert ([0] * n, n * (1,)) == ([0, 0], (1, 1))


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_a_product_with_a_matrix_is_refused():
    with pytest.raises(TypeError, match="ambiguous"):
        tw.eye(2) * np.matrix(np.eye(2))


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float32", "complex128"])
def test_a_scalar_is_a_number_as_numpys_is(dtype):
    def facts(x):
        values = x[0], x.sum(dtype=dtype), x, x[0, ...], x[:1], x[:1].reshape(()).copy()
        kinds = numbers.Integral, numbers.Real, numbers.Complex
        return [(np.isscalar(y), *(isinstance(y, kind) for kind in kinds)) for y in values]

    expected, traced = facts(np.ones(2, dtype)), []
    assert facts(tw.ones(2, dtype=dtype)) == expected
    tw.function(lambda x: traced.extend(facts(x)))(tw.ones(2, dtype=dtype))
    assert traced == expected
