import os

from tests.support import client

PROGRAM = """
with tw.LocalCluster(2) as cluster:
    w0, w1 = cluster.devices
    x = tw.asarray([1.0, 2.0], device=w0)
    with tw.device(w1):
        y = x + x
    y += y
    v = tw.Variable(y)
    double = tw.function(lambda a: a * v)
    print(double(y).tolist())
"""


def run(value):
    with client(PROGRAM, env=os.environ | {"TENSORWIRE_LOG_PLACEMENT": value}) as process:
        output, log = process.communicate(timeout=100)
    assert output == "[16.0, 64.0]\n"
    for task in range(2):
        log = log.replace(f"/job:worker/replica:0/task:{task}/device:CPU:0", f"w{task}")
    return [line.removeprefix("tensorwire: ") for line in log.splitlines()]


def test_each_op_copy_and_call_is_logged():
    lines = run("1")
    assert lines[:5] == [
        "copy from cpu to w0 (<string>:7)",
        "AddV2 on w1, with inputs from w0 (<string>:9)",
        "AddV2 on w1 (<string>:10)",
        "VarHandleOp on w1 (<string>:11)",
        "AssignVariableOp on w1 (<string>:11)",
    ]
    planned, called = lines[5:]
    assert planned.startswith("function <lambda>") and "on w1: " in planned and "Mul" in planned
    assert called.startswith("call of <lambda>") and called.endswith("on w1 (<string>:13)")


def test_nothing_is_logged_when_it_is_off():
    assert run("0") == []
