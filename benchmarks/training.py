"""A data-parallel training step and a large all-reduce, on two workers, beside their peers.

Each system runs in a fresh process, and waits for every step's loss.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile

import numpy as np

from benchmarks import harness

ROWS, SIZES, RATE = 64, (784, 256, 10), 0.01
STEP_TURNS = {"turns": 9, "calls": 50, "warm": 2}
REDUCE_TURNS = {"turns": 15, "warm": 5}
ELEMENTS = 16 << 20  # 64 MiB of float32


def problem():
    """Returns the initial parameters, and each worker's images and one-hot labels."""
    rng = np.random.default_rng(0)
    inputs, hidden, classes = SIZES
    shapes = [(inputs, hidden), (hidden,), (hidden, classes), (classes,)]
    parameters = [rng.normal(0, 0.05, shape).astype("float32") for shape in shapes]
    images = rng.normal(size=(2, ROWS, inputs)).astype("float32")
    return (
        parameters,
        images,
        np.eye(classes, dtype="float32")[rng.integers(classes, size=(2, ROWS))],
    )


def timed_steps(step):
    losses = []
    times = harness.samples(lambda: losses.append(step()), **STEP_TURNS)
    return {"step": times, "loss": losses[-1]}


def tensorwire():
    import tensorwire as tw

    def loss(parameters, x, y):
        w1, b1, w2, b2 = parameters
        return -tw.sum(y * tw.nn.log_softmax(tw.nn.relu(x @ w1 + b1) @ w2 + b2)) / ROWS

    @tw.function
    def step(x, y):
        value, gradients = tw.all_reduce(tw.value_and_grad(loss)(variables, x, y), "mean")
        for variable, gradient in zip(variables, gradients, strict=True):
            variable.assign_sub(RATE * gradient)
        return value

    parameters, images, labels = problem()
    with tw.LocalCluster(2) as cluster:
        devices = cluster.devices
        variables = [tw.Variable(tw.replicate(p, devices)) for p in parameters]
        x, y = (tw.scatter(np.concatenate(each), devices) for each in (images, labels))
        result = timed_steps(lambda: float(step(x, y)))

        large = tw.pack(
            [tw.full(ELEMENTS, i + 1.0, dtype=tw.float32, device=devices[i]) for i in (0, 1)]
        )
        result["reduce"] = harness.samples(lambda: tw.all_reduce(large).wait(), **REDUCE_TURNS)
        assert all(bool(tw.all(member == 3)) for member in tw.unpack(tw.all_reduce(large)))
    return result


def tensorflow():
    """Each worker holds a copy of the variables, and adds the other's gradients to its own."""
    import tensorflow as tf

    def gradients_on(device, variables, x, y):
        with tf.device(device):
            with tf.GradientTape() as tape:
                w1, b1, w2, b2 = variables
                logits = tf.nn.relu(x @ w1 + b1) @ w2 + b2
                loss = -tf.reduce_sum(y * tf.nn.log_softmax(logits)) / ROWS
            return loss, tape.gradient(loss, variables)

    @tf.function
    def step():
        losses, gradients = zip(*(gradients_on(*each) for each in replicas), strict=True)
        for device, variables, _, _ in replicas:
            with tf.device(device):
                for variable, first, second in zip(variables, *gradients, strict=True):
                    variable.assign_sub(RATE / 2 * (first + second))
        with tf.device(replicas[0][0]):
            return (losses[0] + losses[1]) / 2

    parameters, images, labels = problem()
    with harness.stock_tensorflow_servers(2) as addresses:
        cluster = tf.train.ClusterSpec({"worker": addresses})
        tf.config.experimental_connect_to_cluster(cluster, make_master_device_default=False)
        replicas = []
        for task in 0, 1:
            with tf.device(device := f"/job:worker/replica:0/task:{task}/device:CPU:0"):
                variables = [tf.Variable(p) for p in parameters]
                replicas.append(
                    (device, variables, *map(tf.identity, (images[task], labels[task])))
                )
        return timed_steps(lambda: float(step()))


def torch_rank(rank, rendezvous):
    import torch
    import torch.distributed as dist

    torch.set_num_threads(1)  # as torchrun does
    dist.init_process_group("gloo", init_method=f"file://{rendezvous}", rank=rank, world_size=2)
    parameters, images, labels = problem()
    inputs, hidden, classes = SIZES
    network = torch.nn.Sequential(
        torch.nn.Linear(inputs, hidden), torch.nn.ReLU(), torch.nn.Linear(hidden, classes)
    )
    for parameter, value in zip(network.parameters(), parameters, strict=True):
        parameter.data = torch.from_numpy(value.T.copy())
    model = torch.nn.parallel.DistributedDataParallel(network)
    optimiser = torch.optim.SGD(model.parameters(), RATE)
    x, y = torch.from_numpy(images[rank]), torch.from_numpy(labels[rank])

    def step():
        optimiser.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(x), y)
        loss.backward()
        optimiser.step()
        return loss.item()

    result = timed_steps(step)
    dist.all_reduce(total := torch.tensor(result["loss"]))
    result["loss"] = total.item() / 2
    large = torch.ones(ELEMENTS)
    result["reduce"] = harness.samples(lambda: dist.all_reduce(large), **REDUCE_TURNS)
    assert bool((large == 2.0 ** sum(REDUCE_TURNS.values())).all())
    dist.destroy_process_group()
    return result


def torch():
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory() as folder:
        rendezvous = f"{folder}/rendezvous"
        command = [sys.executable, "-m", "benchmarks.training", "torch_rank", rendezvous]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as other:
            try:
                return torch_rank(0, rendezvous)
            finally:
                other.kill()


def compare(title, key, results, targets):
    ours = statistics.median(results["Tensorwire"][key])
    rows = []
    for name, result in results.items():
        if key in result:
            median = statistics.median(result[key])
            ratio = median / ours
            against = harness.verdict(ratio, targets[name]) if name in targets else f"{ratio:.2f}x"
            rows.append(
                [name, f"{median * 1e3:.2f}", f"±{harness.spread(result[key]):.0%}", against]
            )
    harness.print_table([title, "ms", "Spread", "Time over Tensorwire's"], rows)


def main():
    systems = {
        "Tensorwire": (sys.executable, "tensorwire"),
        "TensorFlow": (sys.executable, "tensorflow"),
        "PyTorch": (harness.peers_python(), "torch"),
    }
    results = {
        name: harness.run_module(python, "benchmarks.training", system)
        for name, (python, system) in systems.items()
    }
    for name, result in results.items():
        np.testing.assert_allclose(
            result["loss"], results["Tensorwire"]["loss"], 1e-3, err_msg=name
        )
    compare("Data-parallel step, 784-256-10, 2 x 64 rows", "step", results, {"TensorFlow": 2})
    compare("All-reduce of 64 MiB (PyTorch: Gloo)", "reduce", results, {"PyTorch": 1})


if __name__ == "__main__":
    match sys.argv[1:]:
        case []:
            main()
        case ["torch_rank", rendezvous]:
            torch_rank(1, rendezvous)
        case [system]:
            run = {"tensorwire": tensorwire, "tensorflow": tensorflow, "torch": torch}[system]
            print(json.dumps(run()), flush=True)
            os._exit(0)  # TensorFlow would wait for its servers, which have ended
