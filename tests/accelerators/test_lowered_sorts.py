"""Sorting and searching on an accelerator."""

import numpy as np
import pytest

from tests.accelerators.lowering import case, check, dtypes, lowers, raw
from tests.ops.harness import ALL, BOOL, REAL, sample


def exact(name, *args, **attrs):
    return case(raw(name, **attrs), *args, ulps=0, signed_zeros=True)


@lowers("TwSort", "TwArgSort", "TwIsIn")
@pytest.mark.parametrize("dtype", dtypes("int8 float32 complex64", ALL), ids=str)
def test_sorts(accelerated, dtype):
    x = sample(dtype, (40, 3), special=0.6)
    # A device that flushes subnormals finds them equal to zero.
    normal = np.where(abs(x) < 1e-4, 0, x).astype(dtype) if dtype.kind != "c" else x.round()
    check(
        accelerated,
        exact("TwSort", x, axis=0, descending=True),
        exact("TwSort", x),
        exact("TwSort", x[:0]),
        exact("TwArgSort", x, axis=0),
        exact("TwArgSort", x, axis=-2, descending=True),
        exact("TwIsIn", normal, normal[:5]),
        exact("TwIsIn", x, x[:0]),
    )


@lowers("TopKV2", "TwArgLeast", "LowerBound", "UpperBound")
@pytest.mark.parametrize("dtype", dtypes("bool float64", BOOL + REAL), ids=str)
def test_searches(accelerated, dtype):
    x = sample(dtype, (2, 37), special=0.6)
    table = np.take_along_axis(
        x, np.argsort(x.astype(np.longdouble if x.itemsize > 2 else float)), 1
    )
    check(
        accelerated,
        exact("TopKV2", x, 20),
        exact("TopKV2", x, 0, index_type=np.dtype("int64")),
        exact("TwArgLeast", x, 30),
        exact("LowerBound", table, x),
        exact("UpperBound", table[:, :32], x, out_type=np.dtype("int64")),
        exact("UpperBound", table[:, :0], x),
    )


@lowers("TwInterp", "TwInterpPart", "TwHistogram")
def test_knots_and_edges(accelerated):
    knots, values = np.array([-5, -1, -1, 0, 4.0]), np.array([1, 2, np.inf, np.inf, -3])
    x = np.concatenate([sample("float64", 40), knots, [np.nan, np.inf, -np.inf]])
    check(
        accelerated,
        case(raw("TwInterp"), x, knots, values),
        case(raw("TwInterpPart", first=True), -x, x, knots, values),
        case(raw("TwInterpPart", last=True), -x, x, knots, values),
        case(raw("TwHistogram"), x, knots),
    )
