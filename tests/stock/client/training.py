"""Small models, each giving its losses."""

import keras
import numpy as np
import tensorflow as tf

from tests.stock.client.cluster import CLIENT, W0, W1, numbers

STEPS = 5
LABELS = np.arange(16) % 3


def _train(step, how):
    """Runs the steps eagerly, as a whole function on a worker, or partitioned by the client."""
    if how != "eager":
        step = tf.function(step, autograph=False)
    with tf.device(CLIENT if how == "partitioned" else W0):
        x, labels = tf.constant(numbers(16, 6)), tf.constant(LABELS)
        return np.array([step(x, labels).numpy() for _ in range(STEPS)])


def mlp(how):
    with tf.device(W0):
        first = [tf.Variable(numbers(6, 8, seed=1)), tf.Variable(tf.zeros(8))]
    with tf.device(W1):
        second = [tf.Variable(numbers(8, 3, seed=2)), tf.Variable(tf.zeros(3))]

    def step(x, labels):
        with tf.GradientTape() as tape:
            with tf.device(W0):
                hidden = tf.nn.relu(tf.nn.bias_add(x @ first[0], first[1]))
            with tf.device(W1):
                logits = hidden @ second[0] + second[1]
                loss = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
                loss = tf.reduce_mean(loss)
        for v, gradient in zip(first + second, tape.gradient(loss, first + second), strict=True):
            v.assign_sub(0.1 * gradient)
        return loss

    return _train(step, how)


def _dense(units, seed, activation=None):
    return keras.layers.Dense(units, activation, True, keras.initializers.GlorotUniform(seed))


def keras_adam(how):
    with tf.device(W0):
        model = keras.Sequential([keras.Input((6,)), _dense(8, 1, "relu"), _dense(3, 2)])
        optimizer = keras.optimizers.Adam(0.05)
        optimizer.build(model.trainable_variables)
    loss_of = keras.losses.SparseCategoricalCrossentropy(from_logits=True)

    def step(x, labels):
        with tf.device(W0):
            with tf.GradientTape() as tape:
                loss = loss_of(labels, model(x))
            optimizer.apply(tape.gradient(loss, model.trainable_variables))
            return loss

    return _train(step, how)


def parameter_server(jobs):
    """Connects by itself. Gives the losses, the weights and their devices."""
    resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(
        tf.train.ClusterSpec(jobs), rpc_layer="grpc"
    )
    halves = tf.distribute.experimental.partitioners.FixedShardsPartitioner(2)
    strategy = tf.distribute.ParameterServerStrategy(resolver, variable_partitioner=halves)
    coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
    with strategy.scope():
        table = tf.Variable(numbers(10, 4, seed=1))
        dense = tf.Variable(numbers(4, 3, seed=2))
    variables = [*table.variables, *dense.variables]

    def replica_step():
        ids = tf.constant(np.arange(16) * 7 % 10)
        with tf.GradientTape() as tape:
            logits = tf.nn.embedding_lookup(table, ids) @ dense
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(LABELS, logits))
        for v, gradient in zip(variables, tape.gradient(loss, variables), strict=True):
            if isinstance(gradient, tf.IndexedSlices):
                v.scatter_sub(tf.IndexedSlices(0.5 * gradient.values, gradient.indices))
            else:
                v.assign_sub(0.5 * gradient)
        return loss

    step = tf.function(lambda: strategy.run(replica_step), autograph=False)
    losses = np.array([coordinator.schedule(step).fetch() for _ in range(STEPS)])
    return losses, [v.numpy() for v in variables], [v.device for v in variables]
