"""Gathers, scatters and the parts of variables on an accelerator."""

import numpy as np
import pytest

import tensorwire as tw
from tests.accelerators.lowering import case, check, check_error, dtypes, lowers, raw, sample
from tests.ops.harness import ALL, BOOL, HALVES, NUMERIC, REAL

#: Coordinates in shape (4, 3), of which three are the same element's.
PLACES = np.array([[[1, 2], [-4, 0]], [[-3, -1], [1, 2]]])


def exact(name, *args, **attrs):
    return case(raw(name, **attrs), *args, ulps=0)


@lowers("GatherV2", "GatherNd", "TensorScatterUpdate", "DynamicStitch", "TwMaskUpdate")
@lowers("TwRepeatIndices", "TwSampleRun")
@pytest.mark.parametrize("dtype", dtypes("complex128", ALL), ids=str)
def test_picking_and_replacing(accelerated, dtype):
    x, rows = sample(dtype, (4, 3, 2), special=0.2), sample(dtype, (2, 2, 2), seed=1)
    mask, stitched = np.arange(12).reshape(4, 3) % 3 == 1, np.array([[3, 0], [3, 5]], "int32")
    check(
        accelerated,
        exact("GatherV2", x, np.array([[2, -3]], "int32"), -2),
        exact("GatherV2", x, np.array(-1), 1),
        exact("GatherV2", x, np.array([[1], [0], [-1], [1]]), 2, batch_dims=-1),
        exact("GatherV2", x[:0], np.zeros(0, int), 0),
        exact("GatherNd", x, PLACES),
        exact("GatherNd", x, np.zeros((2, 0), int)),
        exact("TensorScatterUpdate", x, PLACES, rows),
        exact("TensorScatterUpdate", x, np.array([-1, 1]), rows[0, 0]),
        exact("TensorScatterUpdate", x[0], np.zeros((4, 0), int), x),
        exact("DynamicStitch", stitched, np.array(0, "int32"), rows, x[0, 0]),
        exact("TwMaskUpdate", x, mask, rows.reshape(4, 2)),
        exact("TwMaskUpdate", x, mask, rows[0, :1]),
        exact("TwMaskUpdate", x, mask[:0], rows[0, :0]),
        exact("TwRepeatIndices", np.array([2, 0, 3])),
        exact(
            "TwSampleRun", x, np.arange(24).reshape(2, 6, 2) % 5, axis=0, index=1, step=2, count=3
        ),
    )


def test_the_last_of_repeated_indices_wins(accelerated):
    """Few updates, many, and many in a far larger tensor each take a way of their own."""
    rng = np.random.default_rng(0)
    cases = [
        exact("TensorScatterUpdate", np.zeros((size, 3), int), picks, np.arange(n))
        for n, size in [(200, 20), (600, 20), (600, 20000)]
        for picks in [rng.integers([-20, -3], [20, 3], (n, 2))]
    ]
    check(accelerated, *cases)


@lowers("TensorScatterAdd", "ScatterNd", "UnsortedSegmentSum")
@pytest.mark.parametrize("dtype", dtypes("bfloat16 complex128", NUMERIC), ids=str)
def test_sums(accelerated, dtype):
    x, rows = sample(dtype, (4, 3, 2)), sample(dtype, (2, 2, 2), seed=1)
    ids = np.array([[2, -1], [2, -(2**32)]])
    check(
        accelerated,
        case(raw("TensorScatterAdd"), x, PLACES, rows, atol=1e-5),
        case(raw("TensorScatterAdd"), x, np.array([[-1]]), x[:1]),
        case(raw("TensorScatterAdd"), x[0], np.zeros((4, 0), int), x, atol=1e-5),
        case(raw("ScatterNd"), PLACES, rows, [4, 3, 2], atol=1e-5),
        case(raw("UnsortedSegmentSum"), rows, ids, 4),
        exact("UnsortedSegmentSum", np.ones(3000, dtype), np.zeros(3000, "int32"), 1),
    )


@lowers("TwScatterMax", "TwScatterMin")
@pytest.mark.parametrize("dtype", dtypes("bool float32", set(BOOL + REAL) - set(HALVES)), ids=str)
def test_extremes(accelerated, dtype):
    x, rows = sample(dtype, (4, 3, 20), special=0.4), sample(dtype, (2, 2, 20), seed=1, special=0.4)
    check(accelerated, *[exact(name, x, PLACES, rows) for name in ("TwScatterMax", "TwScatterMin")])


X = sample("float32", (4, 3))


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("GatherV2", (X, np.array([0, -4, 2**32]), 1)),
        ("TensorScatterUpdate", (X, np.array([[0, 3], [-5, 1]], "int32"), X[0, :2])),
        ("UnsortedSegmentSum", (X, np.array([0, -9, 2**32, 3]), 3)),
        ("TwMaskUpdate", (X, np.array([True, False, True, True]), X[:2])),
    ],
)
def test_what_is_out_of_range_fails(accelerated, name, args):
    check_error(accelerated, raw(name), *args)


def test_a_write_that_fails_changes_nothing(accelerator):
    v = tw.Variable(X, device=accelerator)

    @tw.function
    def store(rows):
        v[rows * 2] = 0

    with pytest.raises(tw.errors.OutOfRangeError, match="index 4 is out of range for axis 0"):
        store(tw.asarray([0, 2], device=accelerator))
        v.numpy()
    v.clear_error()
    np.testing.assert_array_equal(v.numpy(), X)


ROWS, UPDATES = np.array([[3, 0], [3, 1]]), sample("float32", (2, 2, 3), seed=1)
ON_VARIABLES = {
    **{f"ResourceScatter{how}": (ROWS, UPDATES) for how in ("Update", "Sub", "Mul", "Div", "Min")},
    **{f"ResourceScatter{how}": (ROWS, np.float32(2)) for how in ("Add", "Max")},
    **{f"ResourceScatterNd{how}": (PLACES, UPDATES[..., 0]) for how in ("Update", "Add", "Sub")},
    "ResourceStridedSliceAssign": ([1], [3], [1], UPDATES[0]),
    "ResourceGather": (ROWS,),
    "ResourceGatherNd": (PLACES,),
    "VariableShape": (),
}


@lowers(*ON_VARIABLES)
def test_parts_of_variables(accelerated):
    def run(device):
        handles = [
            tw.raw_op("VarHandleOp", dtype=tw.float32, shape=X.shape, device=device)
            for _ in ON_VARIABLES
        ]
        results = []
        for handle, (name, args) in zip(handles, ON_VARIABLES.items(), strict=True):
            tw.raw_op("AssignVariableOp", handle, X)
            attrs = {"dtype": tw.float32} if "Gather" in name else {}
            results.append(tw.raw_op(name, handle, *args, **attrs))
            results.append(tw.raw_op("ReadVariableOp", handle, dtype=tw.float32))
        return results

    check(accelerated, case(lambda x: run(x.device), X), eager=True)
