"""Writes tensorflow.pb: the functions that TensorFlow traces for tensorflow_test.go."""

from pathlib import Path

import tensorflow as tf
from tensorflow.core.framework.function_pb2 import FunctionDefLibrary


@tf.function
def add_to(total, x):
    """Makes a nested call with an effect."""
    total.assign_add(x)
    return total * 2.0


@tf.function
def program(total, x, n):
    """Has a loop, a branch, a scope and an op with a list of outputs."""
    for i in tf.range(n):
        if i % 2 == 0:
            with tf.device("/job:worker/task:1"):
                x = x + add_to(total, x)
        else:
            x = x - 1.0
    low, high = tf.split(tf.stack([x, total + 0.0]), 2)
    return high, low


traced = program.get_concrete_function(tf.Variable(0.0), tf.constant(1.0), tf.constant(3))
library = FunctionDefLibrary()
library.function.extend(traced.graph.as_graph_def().library.function)
library.function.append(traced.function_def)
Path(__file__).with_name("tensorflow.pb").write_bytes(library.SerializeToString(deterministic=True))
