"""Accelerators beside the rest of Tensorwire."""

import itertools
import json

import numpy as np
import pytest

import tensorwire as tw
from tensorwire.testing import assert_allclose, assert_array_equal

A = np.random.default_rng(0).normal(size=(40, 30))


@pytest.fixture(scope="module")
def cluster(plugin, tmp_path_factory):
    """With XLA's CPU plugin, each worker has two accelerators."""
    options = {"devices_per_worker": 2, "data_dir": tmp_path_factory.mktemp("data")}
    with tw.LocalCluster(2, accelerator=plugin, **options) as cluster:
        yield cluster


@pytest.fixture
def gpu(cluster):
    return cluster.accelerators[-1]


@pytest.fixture
def three(cluster):
    """Accelerators of both workers, and two of one if it has them."""
    return [*cluster.accelerators[:-1][:2], cluster.accelerators[-1]]


def places(cluster):
    return ["cpu", cluster.devices[0], *cluster.accelerators[:-1][:2], cluster.accelerators[-1]]


@pytest.mark.parametrize(
    "a",
    [np.float32(3), np.zeros((0, 2), "int8"), A > 0, A.astype(tw.bfloat16), np.tile(A * 1j, 9)],
    ids=lambda a: str(a.dtype),
)
def test_copies_go_in_every_direction(cluster, a):
    for source, target in itertools.product(places(cluster), repeat=2):
        y = tw.asarray(a, device=source).to_device(target)
        assert y.device == target and y.dtype == a.dtype and y.shape == a.shape
        assert y.numpy().tobytes() == a.tobytes()


def test_ops_and_calls_take_inputs_from_everywhere(cluster):
    def product(x, y, target):
        with tw.device(target):
            return x * y

    for source, target in itertools.product(places(cluster), repeat=2):
        x, y = tw.asarray(A, device=source), tw.asarray(A + 1, device=target)
        for z in (product(x, y, target), tw.function(product)(x, y, target)):
            assert z.device == target
            assert_allclose(z, A * (A + 1))
        y += x
        assert y.device == target
        assert_allclose(y, 2 * A + 1)
        assert_array_equal(x, A)


def test_a_name_without_a_type_means_the_cpu(cluster, gpu):
    own = str(gpu).rpartition("/")[2]
    kind = own.split(":")[1]
    assert cluster.device(f"/task:1/{own}") == gpu
    assert str(cluster.device("/task:1")).endswith("task:1/device:CPU:0")
    assert str(cluster.device(f"/task:1/device:{kind}")).endswith(f"task:1/device:{kind}:0")
    assert not set(cluster.mesh.devices) & set(cluster.accelerators)
    with pytest.raises(tw.errors.InvalidArgumentError, match="several tasks"):
        cluster.device(f"/device:{kind}:0")

    @tw.function
    def there_and_back(x):
        with tw.device("/task:1"):
            y = x * x
        with tw.device(f"/task:1/{own}"):
            return y, y * x

    y, z = there_and_back(tw.asarray(A, device=gpu))
    assert (y.device, z.device) == (cluster.device("/task:1"), gpu)
    assert_allclose(z, A**3)


@pytest.mark.parametrize("transform", [lambda f: f, tw.function], ids=["eager", "traced"])
def test_gradients_return_through_every_memory(cluster, gpu, transform):
    def loss(w):
        h = tw.tanh(w.to_device(gpu))
        return tw.sum(h.to_device(cluster.devices[0]) ** 2)

    w = tw.Variable(A, device=cluster.accelerators[0])
    gradient = transform(tw.grad(loss))(w)
    assert gradient.device == w.device
    assert_allclose(gradient, 2 * np.tanh(A) * (1 - np.tanh(A) ** 2), atol=1e-12)


def test_replicas_train_with_collectives(three):
    w = tw.Variable(tw.replicate(np.zeros(30), three))
    x = tw.pack([tw.asarray(A + i, device=device) for i, device in enumerate(three)])

    def step(x):
        w.assign_sub(tw.all_reduce(tw.sum(x, axis=0)) * 0.5)

    step(x)
    tw.function(step)(x)
    wanted = -sum((A + i).sum(0) for i in range(len(three)))
    for member, device in zip(tw.unpack(w), three, strict=True):
        assert member.device == device
        assert_allclose(member, wanted)


def test_a_mesh_of_accelerators(three):
    mesh = tw.Mesh(three, min_split_bytes=0)
    x = tw.asarray(A, device=mesh)

    def moments(x):
        z = x - x.mean(0)
        return z.T @ z

    assert [shard.device for shard in x.shards] == three
    assert_allclose(moments(x), np.cov(A.T) * 39, atol=1e-12)
    assert_allclose(tw.function(moments)(x), np.cov(A.T) * 39, atol=1e-12)
    x[10:30] = 0
    assert_array_equal(x[::-1], np.where(abs(np.arange(40) - 19.5)[:, None] < 10, 0, A)[::-1])


def test_checkpoints_are_saved_and_loaded(gpu, tmp_path):
    state = {"w": tw.Variable(A, device=gpu), "b": tw.asarray(A[0], device=gpu)}
    tw.save(path := tmp_path / "state.safetensors", state)
    loaded = tw.load(path, device=gpu)
    assert loaded["w"].device == gpu
    assert_array_equal(loaded["w"], A)
    state["w"].assign(A * 0)
    state["b"][...] = 0
    tw.load(path, into=state)
    assert state["w"].device == state["b"].device == gpu
    assert_array_equal(state["w"], A)
    assert_array_equal(state["b"], A[0])


@pytest.mark.parametrize("on_mesh", [False, True])
def test_files_of_workers_are_written_and_read(gpu, three, on_mesh):
    device = tw.Mesh(three, min_split_bytes=0) if on_mesh else gpu
    tw.write(path := f"rows-{on_mesh}.npy", tw.asarray(A, device=device), device=device)
    x = tw.read(path, device=device, rows=slice(5, None))
    assert x.device == device
    assert_array_equal(x, A[5:])


def test_published_values_stay_on_their_accelerator(cluster, gpu):
    v = tw.Variable(A, device=gpu)
    cluster.publish("tensor", tw.asarray(A, device=gpu))
    cluster.publish("variable", v)
    with tw.connect(cluster.addresses, credentials=cluster.credentials) as guest:
        x, same = guest.lookup("tensor"), guest.lookup("variable")
        assert x.device == same.device == guest.accelerators[-1]
        same.assign_add(x)
    assert_array_equal(v, A + A)
    for name in cluster.published():
        cluster.unpublish(name)


def test_other_libraries_get_a_copy(gpu):
    x = tw.asarray(A, device=gpu)
    for a in (x.numpy(), np.asarray(x), np.from_dlpack(x)):
        np.testing.assert_array_equal(a, A)
    assert tw.from_dlpack(A, device=gpu).device == gpu
    assert str(gpu) in repr(x.wait()) and "worker 1 " in x._repr_html_()


@tw.function
def distinct_squares(x):
    return tw.unique_values(x * x) * 2


def test_explain_names_what_the_cpu_runs(cluster, gpu):
    x = tw.asarray(A[0], device=gpu)
    plan = distinct_squares.explain(x)
    assert plan.programs == {str(gpu): 2}
    assert plan.host_ops and {op.device for op in plan.host_ops} == {str(gpu)}
    assert {op.source[0] for op in plan.host_ops} == {__file__}
    for shown in (repr(plan), plan._repr_html_()):
        assert "2 programs" in shown and f"{plan.host_ops[0].op} at test_" in shown

    before = cluster.stats()[1]
    distinct_squares(x).wait()
    after = cluster.stats()[1]
    assert after["accelerator_launches"] - before["accelerator_launches"] == 2
    assert after["accelerator_host_ops"] - before["accelerator_host_ops"] == len(plan.host_ops)

    whole = tw.function(lambda x: tw.while_loop(lambda x: x[0] < 9, lambda x: x * x + 2, x))
    assert (whole.explain(x).programs, whole.explain(x).host_ops) == ({str(gpu): 1}, [])
    assert "program" not in repr(whole.explain(A[0]))


def test_a_profile_shows_compiles_and_what_the_cpu_ran(gpu, tmp_path):
    x = tw.asarray(A[:7, 1], device=gpu)
    with tw.profile() as profile:
        distinct_squares(x)
    name = str(gpu).rpartition("/device:")[2]
    (first, *_) = distinct_squares.explain(x).host_ops
    for shown in (profile.summary(), profile._repr_html_()):
        assert "2 compiles" in shown and "compile TwProgram" in shown
        assert f"{first.op} for {name}" in shown and "on a CPU in an accelerator" in shown
    profile.save(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [event.get("cat") for event in events].count("compile") == 2
