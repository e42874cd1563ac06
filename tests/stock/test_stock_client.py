"""A stock client gets from our workers, alone or among stock ones, what it gets from stock ones."""

import contextlib

import numpy as np
import pytest

from tests.stock.clients import OurWorker, StockClient

covers = pytest.mark.covers


@pytest.fixture(scope="module")
def clients(stock_servers):
    """A client for each kind of cluster. One uses oneDNN, which rewrites the ops that it sends."""
    with contextlib.ExitStack() as stack:
        ours = [OurWorker(), OurWorker("--job", "other", "--task", "7")]
        clusters = {
            "stock": stock_servers,
            "ours": ours,
            "ours first": [ours[0], stock_servers[1]],
            "stock first": [stock_servers[0], ours[1]],
        }
        clients = {name: StockClient(onednn=name == "ours") for name in clusters}
        for process in [*ours, *clients.values()]:
            stack.callback(process.kill)
        devices = [
            clients[name].run("cluster.connect", [worker.address for worker in workers])
            for name, workers in clusters.items()
        ]
        assert all(listed == devices[0] for listed in devices)
        yield clients


def assert_same(got, want):
    if isinstance(want, dict):
        got, want = sorted(got.items()), sorted(want.items())
    if isinstance(want, list | tuple):
        for pair in zip(got, want, strict=True):
            assert_same(*pair)
    elif isinstance(want, np.ndarray | np.generic) and want.dtype.kind in "fc":
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5, strict=True)
    else:
        np.testing.assert_array_equal(got, want, strict=True)


@pytest.fixture
def compare(clients):
    """Runs a program on every cluster, and gives the result that they agree on."""

    def run(*program):
        want = clients["stock"].run(*program)
        for name in list(clients)[1:]:
            try:
                assert_same(clients[name].run(*program), want)
            except AssertionError as error:
                error.add_note(f"on the cluster {name!r}")
                raise
        return want

    return run


def programs(*rows):
    """Each row is a program's name, and then the ops that only it checks."""
    params = [
        pytest.param(name, marks=covers(*ops)) for name, *ops in (row.split() for row in rows)
    ]
    return pytest.mark.parametrize("program", params)


callers = pytest.mark.parametrize("caller", ["worker", "client"])


@programs(
    "arithmetic",
    "asynchronously",
    "every_dtype",
    "copies",
    "unscoped_op_on_remote_inputs",
    "variables DisableCopyOnRead VariableShape ResourceStridedSliceAssign",
    "gathers ResourceGather ResourceGatherNd",
    "scatters ResourceScatterUpdate ResourceScatterAdd ResourceScatterSub ResourceScatterMul"
    " ResourceScatterDiv ResourceScatterMin ResourceScatterMax"
    " ResourceScatterNdUpdate ResourceScatterNdAdd ResourceScatterNdSub",
    "named_variables VarIsInitializedOp DestroyResourceOp",
    "packed",
)
def test_eager(compare, program):
    compare(f"eager.{program}")


def test_seeded_draws_advance(compare):
    assert compare("eager.seeded_draws_advance") == 3


def test_a_failed_op_leaves_the_rest(compare):
    assert compare("eager.failed_op_leaves_the_rest")[0]


@covers("Assert")
def test_a_failed_op_without_outputs_is_reported(compare):
    assert compare("eager.failed_effect_is_reported") == ("InvalidArgumentError", True, 2)


@pytest.mark.parametrize("how", ["eager", "whole", "partitioned"])
def test_an_op_that_we_lack_is_named(clients, how):
    name, message = clients["ours"].run("eager.missing_op", how)
    assert name == "UnimplementedError"
    assert "Conv2D" in message


@callers
@programs(
    "pipeline",
    "fused_activations",
    "variables_everywhere",
    "nested PreventGradient",
    "cond",
    "while_loop",
    "control_flow_gradients EmptyTensorList TensorListPushBack TensorListPopBack"
    " OptionalFromValue OptionalNone OptionalGetValue",
    "scan_gradient TensorListFromTensor TensorListGetItem TensorListSetItem",
    "lists_travel TensorListReserve TensorListResize TensorListStack TensorListLength"
    " TensorListElementShape",
)
def test_function(compare, program, caller):
    compare(f"functions.{program}", caller)


@callers
def test_a_large_uniform_constant(clients, caller):
    assert clients["ours"].run("functions.large_uniform_constant", caller) == 3


def test_lists_stay_on_the_worker_between_a_call_and_its_gradient(compare):
    compare("functions.tape_around_a_loop")


@callers
def test_a_failure_on_one_task_reaches_the_caller(compare, caller):
    result = compare("functions.failure_reaches_the_caller", caller)
    assert result == ("InvalidArgumentError", True, 4)


@pytest.mark.parametrize("how", ["eager", "whole", "partitioned"])
@pytest.mark.parametrize("model", ["mlp", "keras_adam"])
def test_training_gives_the_same_losses(compare, model, how):
    losses = compare(f"training.{model}", how)
    assert losses[-1] < losses[0]
