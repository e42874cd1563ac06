"""Nested state in checkpoints: its names, and `tw.load(..., into=...)`."""

import collections
import dataclasses
import types

import numpy as np
import pytest
import safetensors.numpy
from file_samples import assert_same, values

import tensorwire as tw
from tensorwire import errors

Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass
class Layer:
    weight: object
    bias: object = None


@dataclasses.dataclass(frozen=True)
class Position:
    epoch: int


class Box:
    def __init__(self, inside):
        self.inside = inside


tw.tree.register(Box, lambda box: ({"inside": box.inside}, None), lambda _, items: Box(**items))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.safetensors"


def state(n):
    return {
        "layers": [Layer(tw.Variable(np.full(2, n + 0.5)), tw.full(2, n)), Layer(np.full(3, n))],
        "pair": Pair(n, Box(np.float32(n))),
        "by_rank": types.MappingProxyType({7: Position(n), 8: tw.sum(tw.full(2, n))}),
        "losses": [0.5] * n,
        "done": n > 1,
    }


def test_names_are_paths_and_the_file_is_plain(path):
    tw.save(path, state(2))
    want = {
        "layers.0.weight": np.full(2, 2.5),
        "layers.0.bias": np.full(2, 2),
        "layers.1.weight": np.full(3, 2),
        "pair.left": np.array(2),
        "pair.right.inside": np.array(2, "float32"),
        "by_rank.7.epoch": np.array(2),
        "by_rank.8": np.array(4),
        "losses": np.array([0.5, 0.5]),
        "done": np.array(True),
    }
    assert_same(safetensors.numpy.load_file(path), want)
    assert_same(tw.load(path), want)
    with safetensors.safe_open(path, "np") as file:
        assert file.metadata() is None


def test_a_worker_writes_the_same_file(tw_cluster_factory, path):
    (device,) = tw_cluster_factory(1, data_dir=path.parent).devices
    tw.write("theirs", state(2), device=device)
    tw.save(path, state(2))
    assert path.with_name("theirs").read_bytes() == path.read_bytes()


def test_state_is_filled_in_place_and_keeps_its_types(path):
    tw.save(path, state(2))
    fresh = state(0)
    first, second = fresh["layers"]
    held, position = [first.weight, first.bias, second.weight], fresh["by_rank"][7]
    assert tw.load(path, into=fresh) is fresh
    assert [x.tolist() for x in held] == [[2.5] * 2, [2] * 2, [2] * 3]
    assert all(a is b for a, b in zip(tw.tree.leaves(fresh["layers"]), held, strict=True))
    numbers = fresh["pair"].left, fresh["pair"].right.inside, fresh["done"], fresh["losses"]
    assert [(type(x), x) for x in numbers] == [
        (int, 2),
        (np.float32, 2),
        (bool, True),
        (list, [0.5, 0.5]),
    ]
    assert (fresh["by_rank"][7], position) == (Position(2), Position(0))
    assert fresh["by_rank"][8].item() == 4


def test_numbers_keep_their_kinds(path):
    tw.save(path, {"best": (2**60 + 1, 0.5), "losses": [np.float32(1), 2.0], "none": []})
    filled = tw.load(path, into={"best": (0, 0.0), "losses": [], "none": [1.0]})
    assert filled == {"best": (2**60 + 1, 0.5), "losses": [1, 2], "none": []}


def test_state_stays_where_it_lies(path, four_workers, grid):
    x, devices = values("float32", (5, 6)), four_workers.devices
    zeros = np.zeros_like(x)
    placed = [
        tw.asarray(zeros, device=devices[1]),
        tw.shard(zeros, ("model", "data"), mesh=grid),
        tw.shard(zeros, (None, None), mesh=grid),
        tw.replicate(zeros, devices[:2]),
    ]
    fresh = [*placed, *map(tw.Variable, placed), tw.Variable(zeros.T).T]
    tw.save(path, [x] * len(fresh))
    with tw.device(devices[3]):
        tw.load(path, into=fresh)
    for each in fresh:
        assert_same(each.numpy(), x)
    for apart, split, copied, packed in fresh[:4], fresh[4:8]:
        assert apart.device == devices[1]
        assert (split.sharding, copied.sharding) == (("model", "data"), (None, None))
        assert packed.replicated


@pytest.mark.parametrize("kind", [tw.optim.AdamW, lambda v, lr: tw.optim.SGD(v, lr, 0.9, 0.5)])
def test_an_optimizer_resumes_exactly_on_other_devices(path, line, kind):
    def start(device):
        weights = {"w": tw.Variable(np.ones((5, 2), "float32"), device=device)}
        return weights, kind(weights, 0.1)

    def train(weights, optimizer):
        for _ in range(3):
            optimizer.step({"w": weights["w"] * values("float32", (5, 2))})
            optimizer.lr *= 0.5

    first, second = start(line), start("cpu")
    train(*first)
    tw.save(path, {"model": first[0], "optimizer": first[1].state})
    tw.load(path, into={"model": second[0], "optimizer": second[1].state})
    train(*first)
    train(*second)
    assert_same(second[0]["w"], first[0]["w"].numpy())


def test_a_part_of_a_file_and_other_dtypes(path):
    tw.save(path, {"model": [np.full(2, 1.5, tw.bfloat16), 0.25, np.int8(3)], "step": 1})
    model = [tw.Variable(np.zeros(2, "float32")), np.zeros((), "float16"), np.int64(0)]
    tw.load(path, into={"model": model}, strict=False)
    assert [(x.dtype, x.tolist()) for x in model] == [("f4", [1.5] * 2), ("f2", 0.25), ("i8", 3)]


def test_numpys_files_fill_state_too(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(3.0))
    np.savez_compressed(tmp_path / "x.npz", **{"a.0": np.arange(3.0), "b": 1, "c": 2})
    v = tw.Variable(np.zeros(3))
    assert tw.load(tmp_path / "x.npy", into=v).tolist() == [0, 1, 2]
    filled = tw.load(tmp_path / "x.npz", into={"c": 0, "a": [v.assign(0)]}, strict=False)
    assert (filled["c"], v.tolist()) == (2, [0, 1, 2])


@pytest.mark.parametrize("stored", [{"a": 1.0}, {"b": 1.0}, {"a": 1.0, "b": 1.0}])
def test_tied_weights_need_one_of_their_names(path, stored):
    tw.save(path, stored)
    v = tw.Variable(0.0)
    tw.load(path, into={"a": v, "b": v})
    assert v.item() == 1


TIED = np.zeros(2)


@pytest.mark.parametrize(
    ("rest", "error", "cause"),
    [
        ({"a": TIED, "c": np.zeros(2)}, errors.NotFoundError, "it lacks 'c'; it has 'b'"),
        ({"a": TIED}, errors.InvalidArgumentError, "no place for 'b'; pass strict=False"),
        ({"a": TIED, "b": TIED}, errors.InvalidArgumentError, "'a' and 'b' differ"),
        ({"a": TIED, "b": tw.zeros((3, 2))}, errors.InvalidArgumentError, r"has shape \(3, 2\)"),
        ({"a": TIED, "b": 0}, errors.InvalidArgumentError, r"'b' is stored with shape \(2,\)"),
        ({"a": TIED, "b": np.zeros(2, int)}, errors.DTypeError, "float64, which int64 cannot"),
        ({"a": TIED, "b": "text"}, errors.DTypeError, "'b' is a str"),
        ({"a": TIED, "b": np.broadcast_to(0.0, 2)}, errors.InvalidArgumentError, "read-only"),
        ({"a": TIED, "b": tw.broadcast_to(0.0, (2,))}, errors.InvalidArgumentError, "read-only"),
    ],
)
def test_state_that_does_not_fit_is_left_alone(path, rest, error, cause):
    tw.save(path, {"first": 1.0, "a": np.ones(2), "b": np.full(2, 2.0)})
    first = tw.Variable(0.0)
    with pytest.raises(error, match=f"run.safetensors': .*{cause}"):
        tw.load(path, into={"first": first, **rest})
    assert (first.item(), TIED.tolist()) == (0, [0, 0])


def test_mistakes_in_the_state_itself(path):
    circle = {}
    circle["again"] = [circle]
    for bad, cause in [
        ({"a.b": 1, "a": {"b": 2}}, "two values would have the name 'a.b'"),
        ({"a": {(1, 2): 1}}, "name is a str or an int"),
        ({"run": {"name": "text"}}, "'run.name'"),
        (circle, "holds itself"),
    ]:
        with pytest.raises(errors.Error, match=cause):
            tw.save(path, bad)
    assert not path.exists()
    with pytest.raises(errors.InvalidArgumentError, match="`into` or `device`"):
        tw.load(path, into={}, device="cpu")
