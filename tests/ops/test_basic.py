"""The ops that pass values on, which the runtime itself inserts."""

import numpy as np
import pytest
from harness import ALL, assert_matches, each, run, sample

import tensorwire as tw


@pytest.mark.covers("Identity", "IdentityN", "StopGradient")
@each(ALL)
def test_values_pass_unchanged(device, dtype):
    x, other = sample(dtype, (2, 3), special=0.3), np.arange(4)
    for name in ["Identity", "StopGradient"]:
        assert_matches(run(device, tw.raw_op, name, x), x, device, ulps=0, signed_zeros=True)
    assert_matches(run(device, tw.raw_op, "IdentityN", x, other), (x, other), device, ulps=0)


@pytest.mark.covers("Const")
@each(ALL)
def test_const(device, dtype):
    x = sample(dtype, (3, 1))
    assert_matches(tw.raw_op("Const", value=x, dtype=dtype, device=device), x, device, ulps=0)


@pytest.mark.covers("NoOp")
def test_no_op(device):
    with tw.synchronous():
        assert tw.raw_op("NoOp", device=device) == ()
