"""tf.function. Called on a worker it arrives whole, with functional control flow, and that worker
partitions it; called on the client it arrives in components, with lowered control flow."""

import tensorflow as tf

from tests.stock.client.cluster import CLIENT, W0, W1, failure, numbers


def _on(caller, function, *args):
    with tf.device({"worker": W0, "client": CLIENT}[caller]):
        return tf.function(function, autograph=False)(*args)


def pipeline(caller):
    with tf.device(W0):
        w, bias = tf.Variable(numbers(4, 5)), tf.Variable(numbers(5))
    with tf.device(W1):
        x = tf.constant(numbers(3, 4, seed=1)) + 1

    def run(x):
        with tf.device(W0):
            h = tf.nn.relu(tf.nn.bias_add(x @ w, bias))
        with tf.device(W1):
            y = tf.nn.softmax(h * h)
        return h, y, tf.reduce_sum(y)

    results = _on(caller, run, x)
    with tf.device(W0):
        again = results[1] + 1
    return results, again, [result.device for result in results]


def large_uniform_constant(caller):
    """TensorFlow sends one value and the shape, for 67 MiB."""

    def run(x):
        with tf.device(W1):
            return tf.reduce_max(tf.constant(1.0, shape=(4200, 4200)) * x)

    return _on(caller, run, tf.constant(3.0))


def fused_activations(caller):
    with tf.device(W0):
        w, bias = tf.Variable(numbers(4, 5)), tf.Variable(numbers(5))
    activations = [tf.tanh, tf.sigmoid, tf.nn.elu, tf.nn.relu6, tf.nn.leaky_relu, tf.nn.silu]
    activations += [tf.nn.gelu, lambda x: tf.nn.gelu(x, approximate=True), lambda x: x + x * x]
    activations += [lambda x: x * tf.tanh(tf.nn.softplus(x)), lambda x: x * tf.sigmoid(x)]

    def run(x):
        with tf.device(W0):
            results = [f(tf.nn.bias_add((x + i) @ w, bias)) for i, f in enumerate(activations)]
            residual = tf.nn.bias_add((x * 3) @ w, bias) + results[0]
            batch = tf.stack([x, x * 2])
            return results, residual, tf.matmul(batch, batch, transpose_b=True) * 0.5 + 1

    return _on(caller, run, tf.constant(numbers(3, 4, seed=1)))


def variables_everywhere(caller):
    variables = []
    for device in (CLIENT, W0, W1):
        with tf.device(device):
            variables.append(tf.Variable(1.0))

    def rotate():
        for source, target in zip(variables, variables[1:] + variables[:1], strict=True):
            target.assign_add(source * 2)
        return variables[0].read_value()

    return [_on(caller, rotate) for _ in range(2)], variables


def nested(caller):
    inner = tf.function(lambda x: (x + 1, x * 2), autograph=False)

    def outer(x):
        with tf.device(W1):
            a, b = inner(x)
        with tf.device(W0):
            return inner(tf.raw_ops.PreventGradient(input=a) * b), x

    return _on(caller, outer, tf.constant(numbers(3)))


def cond(caller):
    with tf.device(W1):
        taken = tf.Variable(0)

    def if_true(x):
        taken.assign_add(1)
        with tf.device(W1):
            return x * 2

    def if_false(x):
        with tf.device(W0):
            return x - 1

    def run(x):
        with tf.device(W0):
            return tf.cond(tf.reduce_sum(x) > 0, lambda: if_true(x), lambda: if_false(x))

    return [_on(caller, run, tf.constant([sign, 0.5])) for sign in (1.0, -1.0)], taken


def while_loop(caller):
    with tf.device(W1):
        trips = tf.Variable(0)

    def inner(j, x):
        with tf.device(W1):
            return j + 1, tf.cond(j % 2 == 0, lambda: tf.sin(x), lambda: x + 1)

    def body(i, x):
        trips.assign_add(1)
        with tf.device(W0):
            x = x * 1.5
        return i + 1, tf.while_loop(lambda j, _: j < i, inner, (0, x))[1]

    def run(count, x):
        with tf.device(W0):
            return tf.while_loop(lambda i, _: i < count, body, (0, x))

    x = tf.constant(numbers(3))
    return [_on(caller, run, tf.constant(count), x) for count in (0, 5)], trips


def control_flow_gradients(caller):
    with tf.device(W0):
        w = tf.Variable(numbers(3, 3))

    def body(i, x):
        with tf.device(W1):
            x = tf.tanh(x @ w)
        return i + 1, tf.cond(i > 1, lambda: tf.sin(x) * x, lambda: x + 1)

    def run(x):
        with tf.device(W0), tf.GradientTape() as tape:
            y = tf.reduce_sum(tf.while_loop(lambda i, _: i < 4, body, (0, x))[1])
        return y, tape.gradient(y, w)

    return _on(caller, run, tf.constant(numbers(2, 3, seed=1)))


def _scan():
    with tf.device(W0):
        w = tf.Variable(numbers(3))

    def run(rows):
        with tf.device(W0):
            return tf.reduce_sum(tf.scan(lambda total, row: tf.tanh(total * w + row), rows))

    return run, w, tf.constant(numbers(4, 3, seed=1))


def scan_gradient(caller):
    run, w, rows = _scan()

    def gradients(rows):
        with tf.device(W0), tf.GradientTape() as tape:
            tape.watch(rows)
            y = run(rows)
        return tape.gradient(y, [w, rows])

    return _on(caller, gradients, rows)


def tape_around_a_loop():
    run, w, rows = _scan()
    with tf.GradientTape() as tape:
        tape.watch(rows)
        y = _on("worker", run, rows)  # called on the client, it crashes a stock client
    return y, tape.gradient(y, [w, rows])


def lists_travel(caller):
    def run(x):
        with tf.device(W0):
            items = tf.raw_ops.TensorListReserve(
                element_shape=[2], num_elements=3, element_dtype="float32"
            )
            items = tf.raw_ops.TensorListSetItem(input_handle=items, index=1, item=x)
            maybe = tf.raw_ops.OptionalFromValue(components=[x, items])
        with tf.device(CLIENT):
            maybe = tf.raw_ops.AddN(inputs=[maybe, maybe])
        with tf.device(W1):
            _, items = tf.raw_ops.OptionalGetValue(
                optional=maybe, output_types=["float32", "variant"], output_shapes=[[2], []]
            )
            items = tf.raw_ops.TensorListResize(input_handle=items, size=4)
            items = tf.raw_ops.AddN(inputs=[items, tf.raw_ops.ZerosLike(x=items)])
            return (
                tf.raw_ops.TensorListStack(
                    input_handle=items, element_shape=-1, element_dtype="float32"
                ),
                tf.raw_ops.TensorListLength(input_handle=items),
                tf.raw_ops.TensorListElementShape(input_handle=items, shape_type="int32"),
            )

    return _on(caller, run, tf.constant([1.0, 2.0]))


def failure_reaches_the_caller(caller):
    def run(x):
        with tf.device(W1):
            tf.debugging.assert_positive(x, message="on the second worker")
            x = x + 1
        with tf.device(W0):
            return x * 2

    name, message = failure(lambda: _on(caller, run, tf.constant(-1.0)).numpy())
    return name, "on the second worker" in message, _on(caller, run, tf.constant(1.0))
