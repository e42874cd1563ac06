"""Eager ops, copies, variables and errors."""

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.framework.ops import pack_eager_tensors

from tests.stock.client.cluster import CLIENT, W0, W1, failure, numbers


def arithmetic():
    with tf.device(W0):
        x = tf.constant(numbers(4, 3))
        y = tf.tanh(x @ tf.transpose(x)) + 1
        return y, tf.reduce_sum(y[1:, ::2], axis=0), tf.split(y, 2), tf.argmax(y), y.device


def asynchronously():
    with context.execution_mode(context.ASYNC):
        with tf.device(W0):
            x, total = tf.constant(numbers(8, 8)), tf.Variable(tf.zeros((8, 8)))
        for step in range(50):
            with tf.device((W0, W1)[step % 2]):
                x = tf.sin(x) + 0.5
            total.assign_add(x)
        context.async_wait()
        return x.numpy(), total.numpy()


def every_dtype():
    names = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32"
    values = [np.arange(6).astype(name) for name in [*names.split(), "float64", "complex128"]]
    values += [np.zeros((0, 3), "float32"), np.complex64(1j), [b"ab", b"", b"\xff"]]
    with tf.device(W0):
        there = [tf.identity(value) for value in values]
    with tf.device(W1):
        return [tf.identity(x) for x in there]


def copies():
    x, devices = tf.constant(numbers(1500, 1000)), []  # larger than gRPC's default limit
    for device in (W0, W1, W0, CLIENT, W1, CLIENT):
        with tf.device(device):
            x = x + 1
        devices.append(x.device)
    return x, devices


def unscoped_op_on_remote_inputs():
    with tf.device(W0):
        x = tf.constant(numbers(3)) * 2
    with tf.device(W1):
        y = tf.constant(numbers(3, seed=1)) * 3
    return x + y


def seeded_draws_advance():
    with tf.device(W0):
        draws = [tf.raw_ops.RandomUniform(shape=[4], dtype="float32", seed=7) for _ in range(3)]
    return len({draw.numpy().tobytes() for draw in draws})


def variables():
    with tf.device(W0):
        v = tf.Variable(numbers(3, 2))
        loose = tf.Variable([1, 2], shape=tf.TensorShape(None))
    before = v.read_value()
    with tf.device(W1):
        v.assign_add(tf.ones((3, 2)))
        v.assign_sub(v * 0.5)
    v[1:, 0].assign([7.0, 8.0])
    loose.assign([[1], [2], [3]])
    tf.raw_ops.DisableCopyOnRead(resource=v.handle)
    return before, v, v.device, loose, tf.raw_ops.VariableShape(input=loose.handle)


def gathers():
    with tf.device(W0):
        v = tf.Variable(numbers(4, 3, 2))
    batched = tf.gather(v, [[0], [2], [1], [1]], batch_dims=1)
    points = tf.function(lambda: v.gather_nd([[0, 1], [3, 2]]), autograph=False)()
    return v.sparse_read([[3, 0], [1, 1]]), points, batched


def scatters():
    results = {}
    for name in ("Update", "Add", "Sub", "Mul", "Div", "Min", "Max"):
        with tf.device(W0):
            v = tf.Variable(numbers(4, 2))
        scatter = getattr(tf.raw_ops, f"ResourceScatter{name}")
        scatter(resource=v.handle, indices=[3, 0, 3], updates=numbers(3, 2, seed=1))
        scatter(resource=v.handle, indices=[1], updates=0.25)
        results[name] = v
    for name in ("update", "add", "sub"):
        with tf.device(W0):
            v = tf.Variable(numbers(4, 2))
        results[name] = getattr(v, f"scatter_nd_{name}")([[0, 1], [2, 0]], [5.0, 6.0])
    return results


def _named(name):
    with tf.device(W0):
        return tf.raw_ops.VarHandleOp(dtype="float32", shape=[], shared_name=name)


def named_variables():
    def has_value():
        return tf.raw_ops.VarIsInitializedOp(resource=_named("n")).numpy()

    states = [has_value()]
    tf.raw_ops.AssignVariableOp(resource=_named("n"), value=3.0)
    states.append(has_value())
    value = tf.raw_ops.ReadVariableOp(resource=_named("n"), dtype="float32").numpy()
    tf.raw_ops.DestroyResourceOp(resource=_named("n"))
    states.append(has_value())
    gone = failure(lambda: tf.raw_ops.ReadVariableOp(resource=_named("n"), dtype="float32").numpy())
    return states, value, gone[0]


def packed():
    with tf.device(W0):
        a = tf.Variable(1.0)
    with tf.device(W1):
        b = tf.Variable(2.0)
    local = tf.Variable(4.0)
    handle = pack_eager_tensors([a.handle, b.handle, local.handle])

    @tf.function
    def total():
        reads = []
        for device in (W0, W1, CLIENT):
            with tf.device(device):
                tf.raw_ops.AssignAddVariableOp(resource=handle, value=10.0)
                reads.append(tf.raw_ops.ReadVariableOp(resource=handle, dtype="float32"))
        return tf.add_n(reads)

    totals = []
    for device in (W0, W1, CLIENT):
        with tf.device(device):
            totals.append(total().numpy())
    return totals, a, b, local


def failed_op_leaves_the_rest():
    with tf.device(W0):
        x = tf.constant([1.0, 2.0]) + 1
        index = tf.constant([4]) + 1
        error = failure(lambda: tf.gather(x, index).numpy())
        return error[0] is not None, x + 1


def failed_effect_is_reported():
    with tf.device(W0):
        false = tf.constant(1) > 2

        def check():
            tf.raw_ops.Assert(condition=false, data=["too small", tf.constant([1, 2])])
            context.async_wait()

        name, message = failure(check)
        return name, "assertion failed: [too small] [1 2]" in message, tf.constant(1) + 1


def missing_op(how):
    def convolve():
        with tf.device(W1):
            return tf.nn.conv2d(tf.ones((1, 3, 3, 1)) * scale, tf.ones((2, 2, 1, 1)), 1, "VALID")

    with tf.device(W1):
        scale = tf.Variable(1.0)
    with tf.device({"eager": W1, "whole": W1, "partitioned": CLIENT}[how]):
        return failure(lambda: (convolve if how == "eager" else tf.function(convolve))().numpy())
