"""Making tensors, computing with shapes, and rearranging elements on an accelerator."""

import numpy as np
import pytest

import tensorwire as tw
from tests.accelerators.lowering import case, check, check_error, count, dtypes, lowers, raw, sample
from tests.ops.harness import ALL


def exact(name, *args, **attrs):
    return case(raw(name, **attrs), *args, ulps=0, signed_zeros=True)


@lowers("Fill", "TwFillLike", "OneHot", "Reshape", "ExpandDims", "Squeeze", "EnsureShape")
@lowers("Snapshot", "BroadcastTo", "Transpose", "ConjugateTranspose", "ReverseV2", "ConcatV2")
@lowers("Pack", "Unpack", "Split", "SplitV", "Tile", "Pad", "PadV2", "Roll", "MatrixBandPart")
@pytest.mark.parametrize("dtype", dtypes("complex64", ALL), ids=str)
def test_rearranging(accelerated, dtype):
    x, one = sample(dtype, (3, 1, 4), special=0.3), sample(dtype, (1,), seed=1)
    cube, none = sample(dtype, (2, 3, 4)), x[:, :0]
    check(
        accelerated,
        exact("Fill", [2, 3], one),
        exact("Fill", np.array([2, 0]), one),
        exact("TwFillLike", np.zeros((2, 1), bool), one),
        exact("OneHot", np.array([[0, -1], [3, 2]], "int8"), np.int32(3), one, x[0, 0, :1], axis=1),
        exact("Reshape", x, np.array([2, -1], "int32")),
        exact("ExpandDims", x, -2),
        exact("Squeeze", x),
        exact("EnsureShape", x, shape=(3, None, 4)),
        exact("Snapshot", x),
        exact("BroadcastTo", x, [2, 3, 2, 4]),
        exact("Transpose", cube, [-1, 0, 1]),
        exact("ConjugateTranspose", cube, [1, 0, 2]),
        exact("ReverseV2", cube, [-1, 0]),
        exact("ConcatV2", x, none, sample(dtype, (3, 2, 4)), -2),
        exact("Pack", x, x[::-1], axis=-1),
        exact("Unpack", cube, num=3, axis=1),
        exact("Split", np.int32(-1), cube, num_split=2),
        exact("SplitV", cube, [1, 0, -1], np.int32(1), num_split=3),
        exact("Tile", x, [2, 3, 1]),
        exact("Tile", x, [2, 0, 1]),
        exact("Pad", x, [[1, 0], [0, 0], [2, 3]]),
        exact("PadV2", none, [[0, 0], [1, 1], [0, 1]], one),
        exact("Roll", cube, [1, -7, 2], [0, 2, -1]),
        exact("Roll", cube, np.array([-(2**63), 2**63 - 1, -5]), [1, 1, -1]),
        exact("Roll", none, np.array([1]), [1]),
        exact("MatrixBandPart", cube, np.array(1), np.array(-1)),
        exact("MatrixBandPart", cube, -2, 0),
    )


@lowers("Range", "Shape", "ShapeN", "Size", "Rank", "BroadcastArgs", "BroadcastGradientArgs")
@lowers("ConcatOffset", "InvertPermutation")
def test_counting(accelerated):
    x = np.zeros((3, 1, 0))

    def sized_by_the_host(x):
        rows = tw.raw_op("Shape", x, out_type=tw.int64)[:2]
        return tw.raw_op("Fill", tw.raw_op("BroadcastArgs", rows * 2, [4, 1, 1]), 1.5)

    check(
        accelerated,
        exact("Range", np.array(7), np.array(-4), np.array(-3)),
        exact("Range", np.array(2**62), np.array(2**62 + 2), 1),
        exact("Range", np.array(3, "int32"), np.int32(3), np.int32(1)),
        case(raw("Range"), *[np.array(n, "float32") for n in (0.1, 3, 0.3)], ulps=1),
        *[exact(name, x) for name in ("Shape", "Size", "Rank")],
        exact("ShapeN", x, np.zeros(()), out_type=tw.int64),
        exact("BroadcastGradientArgs", np.array([3, 1]), np.array([2, 1, 4])),
        exact("ConcatOffset", np.int32(1), np.array([2, 3]), np.array([2, 5])),
        exact("InvertPermutation", np.array([3, 0, 2, 1], "int32")),
        exact("InvertPermutation", [1, 2, 0]),
        case(sized_by_the_host, x),
    )
    check_error(accelerated, raw("InvertPermutation"), np.array([3, 0, 3, -1], "int32"))


def test_other_starts_and_shifts_do_not_compile_again(accelerated, accelerator):
    def compiles(n):
        x = tw.arange(n, n + 5, device=accelerator)
        np.testing.assert_array_equal(tw.roll(x, n).numpy(), np.roll(np.arange(n, n + 5), n))
        return count(accelerated, "accelerator_compiles")

    assert compiles(1) == compiles(-2) == compiles(13)
