"""What `tw.from_torch` promises besides the results of ops."""

import collections
import dataclasses
import gc
import re
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import tensorwire as tw
from tests.models.torch_oracle import Calling, assert_close, assert_same_results, compare
from tests.test_docs import BLOCK


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    tw.random.seed(0)


@pytest.fixture
def worker(four_workers):
    return four_workers.devices[0]


def layers(*middle):
    return nn.Sequential(nn.Linear(4, 64), *middle, nn.Tanh(), nn.Linear(64, 3))


def tied():
    module = nn.Sequential(nn.Embedding(500, 64), nn.Linear(64, 64), nn.Linear(64, 500, bias=False))
    module[2].weight = module[0].weight
    return module


def test_an_export_leaves_nothing_that_holds_the_weights():
    model = tw.from_torch(module := layers())
    weight = weakref.ref(module[0].weight)
    model(torch.ones(4))
    module.to("meta")
    assert weight() is None and gc.isenabled()


def test_importing_tensorwire_leaves_torch_alone():
    code = "import sys, tensorwire as tw; tw.from_torch; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_page_runs(four_workers):
    page = (Path(__file__).parents[2] / "docs" / "pytorch.md").read_text()
    code = "".join(block["code"] for block in BLOCK.finditer(page))
    w0, w1 = four_workers.devices[:2]
    assert "from_torch" in code
    exec(code, {"np": np, "tw": tw, "cluster": four_workers, "w0": w0, "w1": w1})


def test_inputs_of_every_kind_and_the_default_device(worker):
    module, x = layers(), torch.randn(4, 5).T
    model = tw.from_torch(module)
    for given in x, x.numpy(), tw.asarray(x.numpy(), device=worker), tw.Variable(x.numpy()):
        assert_close(got := model(given), module(x))
        assert got.device == tw.zeros(1).device
    with tw.device(worker):
        model = tw.from_torch(module)
    assert model(x).device == worker


def test_results_keep_their_nesting(worker):
    @dataclasses.dataclass
    class Record:
        value: object
        note: str

    pair = collections.namedtuple("Pair", "a b")
    module = Calling(lambda d, n: {"p": pair(d["x"], None), "r": [Record(d["x"] * n, "n")], "n": n})
    model = tw.from_torch(module, device=worker)
    for n in 2, 3, 2.5:
        got = model({"x": torch.ones(2, dtype=torch.int64)}, n)
        assert type(got["p"]) is pair and got["p"].a.device == worker and got["p"].b is None
        assert (got["r"][0].value.tolist(), got["r"][0].note, got["n"]) == ([n, n], "n", n)


def test_weights_go_once_and_are_the_variables_own(worker, four_workers):
    def received():
        return four_workers.stats()[0]["bytes_received"]

    module, ids, before = tied(), torch.tensor([3, 1, 499]), received()
    want, size = module(ids), sum(x.nbytes for x in module.parameters())
    model = tw.from_torch(module, device=worker)
    original = weakref.ref(module[0].weight)
    with torch.no_grad():
        module[0].weight.zero_()
    for given in ids, ids, ids[:2]:
        assert_close(model(given), want[: len(given)])
    assert size <= received() - before < size * 1.2
    want = want.detach()
    module.to("meta")
    gc.collect()
    assert original() is None
    assert_close(model(ids[:1]), want[:1])
    assert module[0].weight.is_meta


def test_tied_weights_are_one_variable_and_never_move(four_workers):
    a, b = four_workers.devices[:2]
    ids = torch.tensor([3, 1, 3])
    model = compare(tied(), ids, device={"0": a, "1": b, "2": b})
    assert {name: x.device for name, x in model.parameters.items()} == {
        "0.weight": a,
        "1.weight": b,
        "1.bias": b,
    }
    assert [
        transfer.shape for transfer in model.explain(ids).transfers if transfer.nbytes > 99
    ] == [(3, 64)] * 2


def test_parameters_that_only_share_memory_stay_two(worker):
    module = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))
    module[1].weight.data = module[0].weight.data
    compare(module, torch.randn(3, 4), device=worker)


def test_a_weight_that_a_closure_has_kept_is_its_variable(worker):
    inner, x = nn.Linear(4, 4), torch.randn(3, 4)
    kept = [inner.weight]
    module = Calling(lambda inner, x: inner(x) @ torch.cat(kept), inner=inner)
    model = compare(module, x, device=worker)
    module.to("meta")
    model.parameters["inner.weight"].assign(0.0)
    assert not model(x[:2]).numpy().any()


def test_a_split_between_a_mesh_and_a_worker(line, four_workers):
    compare(layers(), torch.randn(7, 4), device={"0": line, "2": four_workers.devices[3]})


def test_grad_outside_a_function_with_respect_to_weights_and_inputs(worker):
    module, x = layers(nn.BatchNorm1d(64)), torch.randn(6, 4, requires_grad=True)
    model = tw.from_torch(module, device=worker)
    of_weights, of_x = tw.grad(lambda _, x: tw.sum(model(x) ** 2), (0, 1))(
        model.parameters, x.detach().numpy()
    )
    module(x).square().sum().backward()
    assert_close(of_x, x.grad)
    assert_close(of_weights["1.weight"], module[1].weight.grad)
    for name, buffer in module.named_buffers():
        assert_close(model.buffers[name], buffer)


def test_a_function_follows_the_mode_and_replaced_variables(worker):
    module, x = layers(nn.BatchNorm1d(64)), torch.randn(6, 4)
    model = tw.from_torch(module, device=worker)
    step = tw.function(lambda x: model(x))
    for training in True, False, True, False:
        module.train(training)
        assert_close(step(x.numpy()), module(x))
    module[3].bias.data += 1
    model.parameters["3.bias"] = tw.Variable(module[3].bias.detach().numpy(), device=worker)
    assert_close(step(x.numpy()), module(x))
    assert_close(model(x), module(x))


@pytest.mark.parametrize("wrap", [lambda f: f, tw.function])
def test_the_gradient_of_dropout_uses_its_mask(wrap, worker):
    model = tw.from_torch(nn.Dropout(0.5), device=worker)
    step = wrap(tw.grad(lambda x: (tw.sum(y := model(x)), y), has_aux=True))
    (gradient, first), (_, second) = step(np.ones(99)), step(np.ones(99))
    assert gradient.tolist() == first.tolist() != second.tolist()
    assert set(first.tolist()) == {0, 2}


def test_under_vmap_and_remat(worker):
    module, x = layers(nn.LayerNorm(64)), torch.randn(5, 2, 4)
    model = tw.from_torch(module, device=worker)

    def gradients(x):
        return tw.grad(lambda _: tw.sum(tw.remat(model)(x) ** 2))(model.parameters)

    each = tw.vmap(gradients)(x.numpy())
    module(x[3]).square().sum().backward()
    assert_close(each["0.weight"][3], module[0].weight.grad)
    assert_close(tw.vmap(model)(x.numpy()), module(x))


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain, self.table = nn.Parameter(torch.randn(4)), torch.randn(4)
        self.register_buffer("calls", torch.tensor(0))
        self.register_buffer("mean", torch.zeros(4), persistent=False)
        self.register_buffer("recent", torch.zeros(3, 4))

    def forward(self, x):
        before, old_mean = self.recent[1], self.mean
        self.calls += 1
        self.mean = self.mean * 0.5 + x.detach().mean(0)
        self.recent[1:] = self.recent[:-1].clone()
        self.recent[0] = self.mean
        self.gain.data.clamp_(max=0.5)
        self.gain.data = self.gain.data * 0.9
        y = x * self.gain
        with torch.no_grad():
            scale = y.abs().max()
            y.mul_(2)
        return y / scale + self.table + self.calls + before, old_mean


def test_state_and_no_grad(worker):
    module, x = Counting(), torch.randn(5, 4)
    model = compare(module, x, device=worker)
    for _ in range(3):
        assert_same_results(model(x), module(x))
    assert_close(model.parameters["gain"], module.gain)


def test_a_write_to_an_argument_reaches_the_caller(worker):
    model = tw.from_torch(nn.ReLU(inplace=True), device=worker)
    for make in torch.tensor, np.array, tw.asarray, tw.Variable:
        x = make([-1.0, 2.0])
        assert model(x).tolist() == x.tolist() == [0, 2]


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_recurrent_layers(kind, worker):
    compare(kind(4, 5, bidirectional=True), torch.randn(3, 2, 4), device=worker)


def test_pytorchs_own_transformer(worker):
    module = nn.Transformer(8, 2, 1, 1, 12, dropout=0, batch_first=True).eval()
    mask, padding = module.generate_square_subsequent_mask(3), torch.arange(5).expand(2, 5) > 3
    inputs = torch.randn(2, 5, 8), torch.randn(2, 3, 8)
    options = {"tgt_mask": mask, "tgt_is_causal": True, "src_key_padding_mask": padding}
    compare(module, *inputs, device=worker, **options)


def test_autocast(worker):
    def forward(inner, x):
        with torch.autocast("cpu"):
            return inner(x)

    module, x = Calling(forward, inner=layers()), torch.randn(5, 4)
    assert_close(tw.from_torch(module, device=worker)(x), module(x), 0.02)


def test_branches_and_loops(worker):
    def branch(inner, x):
        return torch.cond(x.sum() > 0, lambda x: inner(x).sin(), lambda x: inner(x) * 2, (x,))

    def loop(x):
        return torch.while_loop(lambda x: x.sum() < 50, lambda x: (x * 2,), (x,))

    for sign in 1, -1:
        compare(Calling(branch, inner=nn.Linear(4, 3)), torch.rand(2, 4) * sign, device=worker)
    assert tw.from_torch(Calling(loop), device=worker)(torch.ones(2))[0].tolist() == [32, 32]


class Quantise(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, step, gain):
        ctx.save_for_backward(x)
        ctx.gain, ctx.step = gain, step
        return (x.detach() / step).round() * step, x > 0

    @staticmethod
    def backward(ctx, g, _):
        return g * (ctx.saved_tensors[0].abs() < 1) * ctx.gain, None, g * ctx.step


class Opaque(torch.autograd.Function):
    @staticmethod
    def forward(x):
        return x * 2

    @staticmethod
    def setup_context(ctx, inputs, output):
        pass

    @staticmethod
    def backward(ctx, g):
        return g.lgamma()


def test_a_function_keeps_its_own_gradient(worker):
    quantise = Quantise.apply  # as a library that is imported earlier has it
    module = Calling(lambda inner, x: quantise(inner(x), 0.25, inner.bias), inner=nn.Linear(4, 3))
    compare(module, torch.randn(9, 4) * 2, device=worker)

    model = tw.from_torch(Calling(lambda x: Opaque.apply(x)), device=worker)
    assert model(np.ones(2)).tolist() == [2, 2]
    with pytest.raises(tw.errors.UnimplementedError, match="(?s)Opaque.*lgamma"):
        tw.grad(lambda x: tw.sum(model(x)))(np.ones(2))


def test_one_error_lists_what_cannot_run_before_anything_does(worker, four_workers):
    def forward(norm, first, second, head, x):
        x.digamma()  # which nothing needs
        return head(second(first(norm(x))))

    module = Calling(
        forward,
        norm=nn.BatchNorm1d(4),
        first=Calling(torch.lgamma),
        second=nn.Sequential(Calling(lambda x: x.lgamma().kthvalue(1)[0])),
        head=Calling(lambda x: x.to(torch.float8_e5m2).float()),
    )
    model = tw.from_torch(module, device=worker)
    before = four_workers.stats()[0]["ops_run"]
    with pytest.raises(tw.errors.UnimplementedError) as caught:
        model(torch.randn(3, 4))
    assert four_workers.stats()[0]["ops_run"] == before
    _, *lines = str(caught.value).splitlines()
    assert lines[:2] == [
        "  aten.lgamma.default, in 'first', 'second.0'",
        "  aten.kthvalue.default, in 'second.0'",
    ]
    assert len(lines) == 3 and re.search("float8_e5m2.*'head'", lines[2])


class Tallying(nn.Module):
    def __init__(self):
        super().__init__()
        self.total = torch.zeros(3)

    def forward(self, x):
        return self.total.add_(x) * 1


class Growing(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("seen", torch.zeros(3))

    def forward(self, x):
        self.seen = torch.cat([self.seen, x])
        return self.seen


@pytest.mark.parametrize(
    ("module", "cause"),
    [
        (Calling(lambda x: x if x.sum() > 0 else -x), r"modules.py:\d+ depends on a tensor's"),
        (Calling(lambda x: torch.ones(x.argmax().item())), "sizes that depend on data"),
        (Calling(lambda x: x[1:].as_strided((3,), (1,), 0)), "memory that is not its input's"),
        (nn.Sequential(nn.Unflatten(0, (3, 1)), nn.BatchNorm1d(1, momentum=None)), "batchnorm.py"),
        (Growing(), "buffer seen another shape"),
        (Tallying(), "total, which is not a buffer"),
    ],
)
def test_other_refusals(module, cause):
    with pytest.raises(tw.errors.UnimplementedError, match=cause):
        tw.from_torch(module)(torch.ones(3))


def test_bad_arguments(worker, four_workers):
    with pytest.raises(tw.errors.DTypeError, match="torch.nn.Module, not function"):
        tw.from_torch(layers)
    with pytest.raises(tw.errors.InvalidArgumentError, match="names '7', but"):
        tw.from_torch(layers(), device={"": worker, "7": worker})
    with pytest.raises(tw.errors.InvalidArgumentError, match="leaves out '2.weight', '2.bias'"):
        tw.from_torch(layers(), device={"0": worker})
    with pytest.raises(tw.errors.InvalidArgumentError, match="meta device"):
        tw.from_torch(layers().to("meta"))
    model = tw.from_torch(module := layers(), device=worker)
    with pytest.raises(tw.errors.InvalidArgumentError, match="packed"):
        model(tw.replicate(np.ones(4), four_workers.devices))
    with pytest.raises(RuntimeError, match="same reduction dim"):
        model(torch.ones(2, 5))
    module.double()
    with pytest.raises(tw.errors.InvalidArgumentError, match="call from_torch again"):
        model(np.ones(4))


@pytest.mark.parametrize("index", [-1, 500])
def test_an_index_out_of_range_raises(index, worker):
    gather = Calling(lambda i: torch.ones(500).gather(0, i))
    for module in tied(), gather:
        with pytest.raises(tw.errors.OutOfRangeError):
            tw.from_torch(module, device=worker)(torch.tensor([index])).wait()


def test_many_signatures_warn():
    model = tw.from_torch(nn.Tanh())
    with pytest.warns(RuntimeWarning, match="exported 8 times"):
        for size in range(1, 9):
            assert_same_results(model(torch.ones(size)), torch.ones(size).tanh())


def test_weights_that_do_not_fit_are_one_error():
    module = torch.nn.Sequential(*(torch.nn.Linear(1024, 1024) for _ in range(8)))
    with tw.LocalCluster(1, memory_limit="10MiB") as cluster:
        with pytest.raises(tw.errors.ResourceExhaustedError):
            tw.from_torch(module, device=cluster.devices[0])
        tw.sync()
