"""Errors are typed, name their place, and reach only what depends on them."""

import inspect
import random

import numpy as np
import pytest

import tensorwire as tw
from tensorwire import _bridge
from tests.support import frozen, ignore_unseen_errors


def failing(device):
    """Returns a tensor that fails on the worker, and the place that its error must name."""
    values, index = tw.ones(3, device=device), tw.asarray([7], device=device)
    return tw.take(values, index), f"{__file__}:{inspect.currentframe().f_lineno}"


def test_mistakes_in_shape_dtype_or_device_raise_at_the_call(tw_cluster):
    w0, w1 = tw_cluster.devices
    x = tw.ones((2, 3), device=w0)
    with frozen(tw_cluster.workers[0].pid):
        with pytest.raises(ValueError, match=r"\(2, 3\) and \(4,\).*test_errors.py:\d+"):
            x + tw.ones(4)
        with pytest.raises(tw.errors.InvalidArgumentError, match=r"\(2, 3\)"):
            x @ x
        with pytest.raises(tw.errors.DTypeError, match="float64"):
            x & x
        for name in ("/job:worker/task:9", "gpu", "nonsense", "", "a\0b"):
            with pytest.raises(tw.errors.InvalidArgumentError) as caught:
                x.to_device(name)
            assert name == "a\0b" or f"{w0}, {w1}" in str(caught.value)


def test_a_failure_reaches_its_dependents_only_and_each_time(tw_cluster):
    w0, w1 = tw_cluster.devices
    bad, place = failing(w0)
    good = tw.ones(1, device=w0)
    dependents = [bad + good, bad.to_device(w1) * 2, bad.to_device("cpu") - 1]
    for x in [bad, *dependents] * 2:
        for read in (x.numpy, x.wait, x.item):
            with pytest.raises(IndexError, match=f"GatherV2 on {w0}: .*7.*{place}") as caught:
                read()
            assert caught.value.code == "OUT_OF_RANGE"
    assert (good + 1).tolist() == [2]
    tw.sync()


def test_sync_raises_the_earliest_unseen_error_once(tw_cluster):
    w0, w1 = tw_cluster.devices
    seen, _ = failing(w0)
    failing(w1)
    failing(w0)
    with pytest.raises(IndexError):
        (seen + 1).wait()
    with pytest.raises(IndexError, match=str(w1)):
        tw.sync()
    tw.sync()


def test_synchronous_raises_at_the_call(tw_cluster):
    w0 = tw_cluster.devices[0]
    bad, _ = failing(w0)
    variable = tw.Variable([0.0], device=w0)
    with tw.synchronous():
        assert tw.ones(3, device=w0).is_ready()
        with pytest.raises(IndexError):
            failing(w0)
        with pytest.raises(IndexError):
            variable.assign_add(bad)
    tw.sync()


def test_closing_fails_unstarted_work_and_leaves_tensors_safe(tw_cluster_factory):
    cluster = tw_cluster_factory(1)
    done = tw.ones(1, device=cluster.devices[0]).wait()
    with frozen(cluster.workers[0].pid):
        pending = done + 1
        cluster.close()
    with pytest.raises(tw.errors.CancelledError, match="closed"):
        pending.wait()
    for use in (done.numpy, done.wait, lambda: done + 1, cluster.stats, cluster.cancel):
        with pytest.raises(tw.errors.FailedPreconditionError, match="closed"):
            use()
    cluster.close()
    tw.sync()


def test_no_raw_op_ends_the_interpreter_or_the_worker(tw_cluster):
    rng = random.Random(0)
    shapes = [(), (), (0,), (1,), (2,), (3,), (2, 2), (2, 0), (1, 2, 3)]
    dtypes = ["float32", "float32", "int32", "int64", "int64", "bool", "complex64", "uint8"]

    def operand():
        shape = rng.choice(shapes)
        values = [rng.choice([-3, -1, 0, 1, 2, 5, 2**31 - 1]) for _ in range(int(np.prod(shape)))]
        return np.array(values, "int64").reshape(shape).astype(rng.choice(dtypes))

    ran = 0
    with tw.LocalCluster(1, memory_limit="64MiB") as cluster, tw.device(cluster.devices[0]):
        for name in _bridge.op_names():
            for _ in range(40):
                try:
                    results = tw.raw_op(name, *(operand() for _ in range(rng.randrange(5))))
                    for result in results if isinstance(results, tuple) else [results]:
                        result.wait()
                    ran += 1
                except (tw.errors.InternalError, tw.errors.UnavailableError):
                    raise
                except tw.errors.Error:
                    pass
        ignore_unseen_errors()
    assert ran > 300
