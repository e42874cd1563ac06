"""The ops on variables, and those that only hand a value on, on an accelerator."""

import numpy as np

import tensorwire as tw
from tests.accelerators.lowering import case, check, lowers, raw, sample

X, Y = sample("float32", (3, 4)), sample("float32", (3, 4), seed=1)


@lowers("ReadVariableOp", "AssignVariableOp", "AssignAddVariableOp", "AssignSubVariableOp")
@lowers("VarHandleOp", "VarIsInitializedOp", "DisableCopyOnRead", "TwMarkVariable")
def test_whole_variables(accelerated):
    def update(x, y):
        v = tw.Variable(x)
        tw.raw_op("DisableCopyOnRead", v._handle())
        v.clear_error()
        values = [v.assign_add(y).read(), v.assign(y).read(), v.assign_sub(x).read()]
        return *values, tw.raw_op("VarIsInitializedOp", v._handle())

    check(accelerated, case(update, X, Y, ulps=0), eager=True)


@lowers("TwReadVariablePart", "TwUpdateVariable", "TwUpdateVariableBy")
def test_parts_and_statements(accelerated):
    def update(x, y):
        v = tw.Variable(x)
        v[1] = y[0]
        v *= y
        v[1:] += y[:2]
        v[...] = v[::-1]
        return tw.abs(v[2]), v.read()

    check(accelerated, case(update, X, Y, atol=1e-3), eager=True)


@lowers("Identity", "IdentityN", "StopGradient", "NoOp", "Const")
@lowers("TwAssign", "TwClearError", "TwAfter", "TwShard")
def test_values_that_are_handed_on(accelerated):
    cases = [
        *[case(raw(name), X, ulps=0) for name in ("Identity", "StopGradient", "TwClearError")],
        *[case(raw(name), X, Y, ulps=0) for name in ("IdentityN", "TwAssign", "TwAfter")],
        case(raw("TwShard", axes=[0]), X, ulps=0),
        case(raw("NoOp")),
    ]
    check(accelerated, *cases)
    check(accelerated, *cases, case(raw("Const", value=np.arange(3), dtype=tw.int64)), eager=True)
