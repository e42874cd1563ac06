"""Connecting, and what the programs share."""

import contextlib
import gc
import time

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.tensorflow_server_pb2 import ServerDef
from tensorflow.python.eager import context

CLIENT = "/job:localhost/replica:0/task:0/device:CPU:0"
W0 = "/job:worker/replica:0/task:0/device:CPU:0"
W1 = "/job:worker/replica:0/task:1/device:CPU:0"


def numbers(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype("float32")


def failure(run):
    """Returns the name and message of the error that `run` raises."""
    try:
        run()
    except tf.errors.OpError as error:
        # A stock worker answers each op that the error reached, and the client
        # raises a late answer from whichever op comes next.
        with contextlib.suppress(tf.errors.OpError):
            context.async_wait()
        context.async_clear_error()
        return type(error).__name__, error.message
    return None, None


def connect(addresses):
    tf.config.experimental_connect_to_cluster(tf.train.ClusterSpec({"worker": addresses}))
    return sorted(device.name for device in tf.config.list_logical_devices())


def _server_def(own_address, tasks):
    cluster = tf.train.ClusterSpec({"localhost": [own_address], "worker": tasks})
    return ServerDef(cluster=cluster.as_cluster_def(), job_name="localhost", protocol="grpc")


def connect_with_keep_alive(own_address, tasks, seconds):
    context.ensure_initialized()  # or else the seconds are ignored
    context.context().set_server_def(_server_def(own_address, tasks), keep_alive_secs=seconds)


def update(own_address, tasks):
    context.update_server_def(_server_def(own_address, tasks))


def is_alive(task):
    return context.check_alive(f"/job:worker/replica:0/task:{task}")


kept = {}


def keep(name, task, value):
    with tf.device(f"/job:worker/task:{task}"):
        kept[name] = tf.Variable(value)
    context.async_wait()


@tf.function
def _doubled(x):
    return x * 2


def double_kept(name, task):
    """Calls a function on a task, with a variable that may be on another."""
    with tf.device(f"/job:worker/task:{task}"):
        return _doubled(kept[name])


def read_kept(name):
    return kept[name]


def forget():
    kept.clear()
    gc.collect()
    context.async_wait()


def idle(seconds):
    """Sends nothing but TensorFlow's own keep-alives."""
    time.sleep(seconds)
