"""Each ATen op gives PyTorch's dtypes, results and gradients.

A case is an expression of the operands below. The cases of a family are exported together, and only
if that fails one by one, to name those at fault.
"""

import re

import numpy as np
import pytest
import torch
from torch.nn import functional

import tensorwire as tw
from tensorwire._torch.ops import table
from tests.models.torch_oracle import Calling, array, assert_close, assert_same_results, weighed

torch.manual_seed(0)
OPERANDS = {
    "x": torch.randn(3, 4),
    "y": torch.randn(3, 4),
    "u": torch.rand(3, 4) * 0.8 + 0.1,
    "v": torch.randn(4),
    "s": torch.tensor(1.7),
    "cube": torch.randn(2, 3, 4),
    "line": torch.randn(2, 4, 9),
    "image": torch.randn(2, 4, 6, 7),
    "volume": torch.randn(2, 2, 4, 5, 6),
    "w": torch.randn(4, 2, 3, 3),
    "d": torch.randn(3, 4, dtype=torch.float64),
    "h": torch.randn(3, 4).bfloat16(),
    "f": torch.randn(3, 4).half(),
    "i": torch.tensor([[3, -7, 2, 0], [5, 1, -2, 9], [-4, 4, 1, 6]]),
    "j": torch.tensor([2, -3, 5, 1], dtype=torch.int32),
    "k": torch.tensor([[0, 2, 1, 1], [2, 2, 0, 1]]),
    "rows": torch.tensor([2, 0]),
    "classes": torch.tensor([1, 3, 0]),
    "byte": torch.tensor([3, 200, 0, 255], dtype=torch.uint8),
    "m": torch.tensor([[1, 0, 1, 1], [0, 0, 1, 0], [1, 1, 0, 0]]).bool(),
}

#: Cases are separated by semicolons and by lines.
FAMILIES = {
    "functions": """
        x.abs(); u.acos(); (u + 1).acosh(); u.asin(); x.asinh(); x.atan(); u.atanh(); x.atan2(y)
        x.ceil(); x.floor(); x.trunc(); (x * 3).round(); x.round(decimals=1); x.sign(); x.sgn()
        x.cos(); x.cosh(); x.sin(); x.sinh(); u.tan(); x.tanh(); x.erf(); x.erfc(); x.frac()
        x.exp(); x.exp2(); x.expm1(); u.log(); u.log10(); u.log1p(); u.log2(); u.logit(); u.sqrt()
        u.rsqrt(); x.square(); u.reciprocal(); -x; x.hypot(y); x.logaddexp(y); x.log().isnan()
        (x / i).isinf(); (x / i).isfinite(); x.signbit(); x.copysign(y); (m / m).nan_to_num()
        x.lerp(y, 0.3); x.addcmul(y, u, value=2); x.addcdiv(y, u); x.xlogy(u)
    """,
    "activations": """
        F.relu6(x.detach().log()); x.detach().log().relu(); x.detach().log().clamp(-1, 0)
        x.relu(); x.sigmoid(); F.silu(x); F.gelu(x); F.gelu(x, approximate="tanh"); F.mish(x)
        F.softplus(x, 2, 1); F.elu(x, 0.5); F.selu(x); F.celu(x, 2); F.leaky_relu(x, 0.2)
        F.hardtanh(x); F.relu6(x * 5); F.hardswish(x * 3); F.hardsigmoid(x * 3); F.logsigmoid(x)
        F.prelu(x, v); F.glu(x); F.threshold(x, 0.1, 7); F.softsign(x); F.hardshrink(x)
        x.softmax(0); x.log_softmax(-1); s.softmax(0); h.softmax(1, dtype=torch.float32)
        aten._softmax(x, 1, False); aten._log_softmax(x, 0, False); F.normalize(x)
        x.clamp(-0.5, 0.5); x.clamp(min=y); x.clamp(y, u); x.clamp_min(0); x.clamp_max(0)
        (x * m).clamp(min=0); F.relu6(x * m); x.maximum(y); x.minimum(v); x.max(y); x.min(y)
    """,
    "arithmetic": """
        x + v; x.add(y, alpha=2); x.sub(y, alpha=3); 2 - x; x * y; x / u; 2 / u; x ** 2; x ** 3
        u ** y; u ** -0.5; 2 ** x; i ** 2; i % j; i.fmod(j); x % u; x.fmod(u); i // j; x % -0.7
        i.div(j, rounding_mode="trunc"); i.div(j, rounding_mode="floor"); i.clamp(0, 3)
        x.detach().div(u, rounding_mode="trunc"); (x // u).detach(); x.fmax(y); x.fmin(y); i & j
        i | 6; i ^ j; ~i; ~m; m & m[0]; m | m[0]; i << 2; i >> 1; i.bitwise_and(3); x.logical_and(i)
        m.logical_or(i); m.logical_xor(i); i.logical_not(); x > y; x >= 0; i < j; i <= 1; i == j
        i != 1; x.where(m, y); torch.where(m, 1, 2.5); x.masked_fill(m, -torch.inf).exp()
        x.masked_fill(m, s); x * x.max().item()
    """,
    "promotion": """
        i / j; i * 0.5; i + x; j + 1; j + i[0, 0]; x + d; x + d[0, 0]; i + d[0, 0]; m + m; m * 2
        m + 1.5; m * m; byte + 100; byte - j; byte.to(torch.int8) + byte; i.sqrt(); i.sigmoid()
        i > 1.5; j == 2.0; byte > j; (x * 0 + 0.1) == 0.1; (x * 0 + 0.1) == d[0, 0] * 0 + 0.1
        (h * 0 + 0.1) == 0.1; m.sum(); j.sum(); j.cumsum(0); m.cumsum(1); i.float().mean()
        j.sum(dtype=torch.int16); torch.cat([i, x]); torch.stack([j, v]); i.where(m, s)
        (x * 9).long(); x.bool(); x.double(); i.type_as(x); x.to(d); i.clamp(0.5, 2.5); i.exp()
    """,
    "halves": """
        h + h; h * 0.1; h * s; h + x; h + f; h + i; h / 3; f * 1e-5 * 1e3; h.float(); x.bfloat16()
        h.tanh(); h ** 2; h.sum(1); h.mean(); h.var(0); h.softmax(-1); F.silu(h); h @ h.T
        F.layer_norm(h, [4]); h.masked_fill(m, torch.finfo(h.dtype).min).softmax(1); h.amax(1)
        torch.full_like(h, 0.1); torch.arange(5, dtype=h.dtype); h.cumsum(1); F.hardswish(f)
    """,
    "creation": """
        torch.arange(5); torch.arange(2, 9); torch.arange(1, 0, -0.3); torch.zeros(2, 3)
        torch.ones(2, dtype=torch.bool); torch.full((2,), 7); torch.eye(3, 2); x.new_ones(2)
        x.new_full((2,), 3); i.new_zeros(3); torch.zeros_like(x); torch.ones_like(i)
        torch.full_like(x, 2); torch.linspace(0, 1, 5); torch.tensor([1.5, 2])
        torch.scalar_tensor(3); torch.empty(2, 3).fill_(1)
        torch.empty_strided((2, 3), (1, 2)).zero_(); aten.fill(x, s); torch.hann_window(6)
        torch.hamming_window(5, False); aten.copy(x.detach(), j); x.clone(); x.detach()
        F.one_hot(classes, 5); torch.meshgrid(v, x[:, 0], indexing="ij"); F.dropout(x, 0.5, False)
    """,
    "layout": """
        i.clone().resize_(2, 5); x.view(2, 6); x.T.reshape(-1); cube.flatten(1)
        x.unflatten(1, (2, 2)); x[None, :, None]; x[None].squeeze(); x[:1].squeeze((0, 1))
        x.squeeze(0); x.t(); cube.mT; cube.movedim(0, 2); cube.permute(2, 0, -2)
        cube.transpose(0, -1).contiguous(); v.expand(2, -1); v.expand_as(x); x[1:, ::2]; x[-1]
        x[:, -9:9]; x[2:1]; x.narrow(1, 1, 2); x.split(3, 1); x.split([1, 2]); x.chunk(2)
        x.unbind(1); x.tensor_split(3, 1); cube.diagonal(1, 1, 2); v.diag(); x.diag_embed()
        line.unfold(2, 3, 2); x.as_strided((2, 2), (1, 4), 2); x.T.as_strided((3,), (2,))
        x.flip(0, 1); x.roll(1); x.roll((1, -2), (0, 1)); x.repeat(2, 1, 2); x.tile(2); x.rot90()
        x.repeat_interleave(2, 1); x.repeat_interleave(2); torch.cat([x, torch.empty(0), y], -1)
        torch.stack([x, y], -1); torch.hstack([x, y]); x.tril(); cube.triu(1); m.tril(-1)
        x.detach().view(torch.int32); F.pixel_shuffle(image, 2); F.channel_shuffle(image, 2)
        F.pad(x, (1, 2), value=3); F.pad(x, (-1, 1, 2, -1)); F.pad(line, (2, 1), "reflect")
        F.pad(image, (1, 2, 3, 0), "replicate"); F.pad(line, (2, 3), "circular")
        aten.reflection_pad3d(volume, [1, 2, 0, 1, 2, 1])
        aten.replication_pad2d(image, [1, -2, 0, 1])
    """,
    "indexing": """
        x[rows]; x[:, k]; x[rows, rows]; cube[rows // 2, :, rows]; x[-rows]; x.take(k)
        x.index_select(1, rows); x.gather(0, k); x.gather(1, k[:, :2]); x.take_along_dim(k, 0)
        F.embedding(k, x); F.embedding(k, x, padding_idx=1); x.masked_scatter(m, y); x[m].sum()
        x.masked_select(m).exp().sum(); m.nonzero().sum(0); x[torch.where(m)].sum()
        x.index_put((rows,), v); x.index_put((k[0],), v, True); x.index_put((m,), s)
        x.index_copy(0, rows, y[:2]); x.index_add(1, k[0], y, alpha=2); x.index_fill(1, rows, 4)
        x.scatter(1, rows[None], y[:1, :2]); x.scatter(0, k, 2.0); x.scatter_add(0, k, y[:2])
        [x.scatter_reduce(0, k, y[:2], how) for how in ("sum", "mean", "amax", "amin")]
        [x.scatter_reduce(0, k, y[:2], how, include_self=False) for how in ("mean", "amax")]
        x.scatter_reduce(0, k, y[:2], "prod").detach(); torch.isin(i, j)
        torch.bucketize(x, v.sort()[0]); x.slice_scatter(y[:, :2], 1, 0, 4, 2)
        x.select_scatter(v, 0, 1); x.diagonal_scatter(v[:3])
        torch.searchsorted(x.sort()[0], y, right=True)
        [F.embedding_bag(k[0], x, rows.flip(0), mode=how) for how in ("sum", "mean", "max")]
        F.embedding_bag(k, x, mode="sum", per_sample_weights=y[:2], padding_idx=1)
    """,
    "reductions": """
        x.sum(); cube.sum((0, 2), True); s.sum(0); x.mean(1); x.prod(); x.prod(0); x.amax(1)
        x.amin(); x.max(); x.min(); x.max(1); x.min(0, True); (x * m).max(1); x.argmax()
        x.argmin(1, True); m.any(); m.all(1); i.any((0, 1)); i.count_nonzero(0); x.logsumexp(1)
        x.cumsum(0); x.cumprod(1); x.var(); x.var(1, False); x.std(0, keepdim=True)
        x.var((0, 1), correction=2); x.std(False); torch.var_mean(x, 1); torch.std_mean(x); x.norm()
        x.norm(1, 1); x.norm(torch.inf, 0); x.sort(); x.sort(0, True)
        (i % 2).sort(stable=True, descending=True); x.argsort(0); x.topk(2); x.topk(1, 0, False)
        x.diff(); torch.cdist(x, y); torch.cdist(x, y, 1); F.pdist(x); F.cosine_similarity(x, y)
        x.detach().aminmax(dim=1); x.nansum(1); x.detach().histc(5); i.float().histc(4, 0, 6)
        (i * 0.0).histc(3)
    """,
    "products": """
        x @ y.T; x.mm(y.T); x.mv(v); v.dot(v); cube.bmm(cube.mT); cube @ v; v.outer(v); i @ i.T
        F.linear(cube, x, y[:, 0]); F.linear(v, x); v.addmm(x.T, y, beta=2, alpha=3)
        v.baddbmm(cube.mT, cube, beta=0); torch.einsum("bij, kj -> bik", cube, x); x.trace()
        torch.tensordot(cube, x); x[:, :3].cross(y[:, :3], 1); (d @ d.T).inverse(); (d @ d.T).det()
        F.bilinear(x[:, :3], y, cube); torch.view_as_real(torch.fft.rfft(x))
        torch.fft.fft2(x).abs(); torch.fft.irfft(torch.complex(x, y), 7, norm="ortho")
        torch.polar(u, x).imag; aten._fft_c2r(aten._fft_r2c(x, [0, 1], 1, True), [0, 1], 2, 4)
        (torch.view_as_complex(x.view(3, 2, 2)) * 2j).real
        torch.stft(line[0], 4, 2, window=torch.hann_window(4), return_complex=True).abs()
    """,
    "layers": """
        F.layer_norm(cube, [4], v, v * 2); F.layer_norm(cube, [3, 4]); F.rms_norm(x, [4], v)
        aten.native_layer_norm(x, [4], v, None, 1e-3)[0]; F.group_norm(image, 2, v, v + 1)
        aten.native_layer_norm(x.detach(), [4], None, None, 1e-3); F.instance_norm(image, weight=v)
        aten.native_group_norm(line.detach(), None, None, 2, 4, 9, 2, 1e-3)
        torch._weight_norm(x, y[:, :1]); F.batch_norm(image, j / 2, j * j / 2, v, v)
        F.batch_norm(x, None, None, training=True)
        aten._native_batch_norm_legit_no_training(line, v, v, j / 2, j * j / 2, 0.1, 1e-3)[0]
        aten._native_batch_norm_legit(line.detach(), None, None, True, 0.1, 1e-3)
        F.scaled_dot_product_attention(image, image.cos(), image.sin(), is_causal=True)
        F.scaled_dot_product_attention(image, image[:, :2], image[:, 2:], enable_gqa=True, scale=2)
        F.scaled_dot_product_attention(cube, cube, cube, m[:, :3])
        F.scaled_dot_product_attention(cube, cube, cube, torch.ones(3, 3).tril(1) > 0)
        F.scaled_dot_product_attention(cube, cube, cube, torch.ones(3, 3).tril() > 0)
        F.cross_entropy(x, classes, label_smoothing=0.1); F.cross_entropy(x, u, reduction="none")
        F.nll_loss(x, classes, ignore_index=3); F.mse_loss(x, y); F.l1_loss(x, y)
        F.smooth_l1_loss(x, y); F.binary_cross_entropy_with_logits(x, u)
        F.kl_div(x, u, reduction="batchmean"); x * (x.pow(2).mean(-1, True) + 1e-3).rsqrt() * v
        x * (y.pow(2).mean(-1, True) + 1e-3).rsqrt(); x * (x.pow(2).mean(0, True) + 1e-3).rsqrt()
        x * (x.pow(2).mean(-1, True) + 1e-3).rsqrt() * y
    """,
    "windows": """
        F.conv2d(image, w, v, 2, 1, groups=2); F.conv2d(image[0, :2], w, padding="same", dilation=2)
        F.conv1d(line[:, :2], w[..., 0], None, 2); F.conv3d(volume, w[..., None], v, (1, 2, 1))
        F.conv_transpose2d(image, w, v, 2, 1, 1, 2); F.conv_transpose1d(line, w[..., 0])
        aten.convolution(image, w, None, [2], [1], [1], True, [1], 1); F.max_pool1d(line, 2)
        F.max_pool2d(image, 3, 2, 1, ceil_mode=True); F.max_pool2d(image[0], 2)
        F.max_pool2d(image, 2, return_indices=True); F.max_pool3d(volume, 2, return_indices=True)
        F.avg_pool1d(line, 3, 2, 1); F.avg_pool2d(image, 3, 2, 1, True, False)
        F.avg_pool3d(volume, 2); F.adaptive_avg_pool1d(line, 4); F.adaptive_avg_pool2d(image, 1)
        F.adaptive_avg_pool2d(image, (3, 7)); F.adaptive_avg_pool3d(volume, (3, 2, 4))
        F.adaptive_max_pool2d(image, (4, 3), True); F.adaptive_max_pool1d(line, 3)
        F.unfold(image, 2, 1, 1, 2); F.fold(line, (4, 4), 2)
    """,
    "sampling": """
        F.interpolate(image, scale_factor=2); F.interpolate(image, (4, 9))
        F.interpolate(line, 5, mode="linear"); F.interpolate(image, (9, 4), mode="bilinear")
        F.interpolate(image, 5, mode="nearest-exact")
        F.interpolate(image, scale_factor=1.5, mode="bilinear", align_corners=True)
        F.interpolate(image, (8, 5), mode="bicubic"); F.interpolate(volume, 3, mode="trilinear")
        F.interpolate(image, (3, 9), mode="bicubic", antialias=True)
        F.interpolate(image, 3, mode="area")
        F.interpolate(image, (4, 3), mode="bilinear", antialias=True)
        F.interpolate(image.detach(), scale_factor=1.1, mode="bilinear")
        F.interpolate(image.detach(), scale_factor=1.1, mode="bicubic")
        F.interpolate(line.detach(), scale_factor=1.1, mode="nearest")
        F.interpolate(line.detach(), scale_factor=1.1, mode="linear")
        F.interpolate(line.detach(), scale_factor=2.1)
        F.interpolate(line, scale_factor=2.1, mode="nearest-exact")
        F.grid_sample(image, cube.view(2, 3, 2, 2), align_corners=False)
    """,
    "writes": """
        (z := x * 1).add_(y).relu_(), z; (z := x * 1)[1:].mul_(2), z; (z := x * 1).T[0].zero_(), z
        (z := x * 1), (t := z.view(-1)[2:7]), z.mul_(3), t * 1; (z := x * 1).diagonal().fill_(s), z
        (z := i * 1).chunk(2, 1)[1].copy_(j[:2]), z; (z := x * 1).T.reshape(-1).zero_(), z
        (z := x * 1).reshape(-1).neg_(), z; (z := x * 1).contiguous().neg_(), z
        (z := x * 1).to(d).neg_(), z; (z := x * 1).clone().neg_(), z
        (z := x * 1).unsqueeze_(0).transpose_(0, 2).add_(1), z; (z := x * 1).masked_fill_(m, 0), z
        (z := x * 1)[:2].index_put_((rows // 2,), v), z; (z := x * 1).lerp_(y, 0.5), z
        (z := m.clone()).__ior__(m[1]), z; (z := i * 1).eq_(1), z
        torch.add(i, j, out=(z := i * 0)), z; (z := x * 1).detach().add_(1), z; (z := x * 1).t_(), z
        F.dropout(z := x * 1, 0.5, False).neg_(), z; (z := x * 1).narrow(1, 1, 2).clamp_(0), z
    """,
}


def cases_of(family):
    return [case.strip() for case in re.split("[;\n]", FAMILIES[family]) if case.strip()]


def check(cases, device, tolerance):
    """Each case has operands of its own, so that no gradient hides another."""
    names = [[name for name in OPERANDS if re.search(rf"\b{name}\b(?!=)", case)] for case in cases]
    inputs = [{name: OPERANDS[name].clone() for name in each} for each in names]
    scope = {"torch": torch, "F": functional, "aten": torch.ops.aten}
    module = Calling(lambda given: [eval(c, scope | g) for c, g in zip(cases, given, strict=True)])
    model = tw.from_torch(module, device=device)
    floats = [
        {name: x.requires_grad_() for name, x in each.items() if x.is_floating_point()}
        for each in inputs
    ]

    def loss(floats):
        results = model([a | b for a, b in zip(inputs, floats, strict=True)])
        return weighed(results, tw.asarray) + tw.zeros(()), results

    given = tw.tree.map(lambda x: tw.asarray(array(x)), floats)
    gradients, got = tw.function(tw.grad(loss, has_aux=True))(given)
    want = module(inputs)
    assert_same_results(got, want, tolerance)
    if (total := torch.as_tensor(weighed(want, torch.tensor))).requires_grad:
        total.backward()
    for ours, theirs in zip(tw.tree.leaves(gradients), tw.tree.leaves(floats), strict=True):
        wanted = torch.zeros_like(theirs) if theirs.grad is None else theirs.grad
        assert_close(ours, wanted, tolerance * 3, max(1, float(wanted.nan_to_num().abs().max())))


@pytest.mark.parametrize("family", FAMILIES)
def test_family(family, four_workers):
    options = four_workers.devices[0], 0.01 if family == "halves" else 1e-5
    try:
        check(cases_of(family), *options)
    except Exception as error:
        faults = []
        for case in cases_of(family):
            try:
                check([case], *options)
            except Exception as own:
                faults.append(f"{case}: {' '.join(repr(own).split())[:400]}")
        pytest.fail("\n".join(faults) or repr(error), pytrace=False)


def test_every_core_op_has_a_rule_or_a_definition():
    packets = [getattr(torch.ops.aten, name) for name in dir(torch.ops.aten)]
    ops = [getattr(p, each) for p in packets if hasattr(p, "overloads") for each in p.overloads()]
    core = [op for op in ops if torch.Tag.core in op.tags]
    lacking = {
        op.__name__
        for op in core
        if not table.find(*op.__name__.replace("_.", ".").split("."))
        and op not in torch._decomp.decomposition_table
    }
    assert len(core) > 150
    # Strides and offsets are numbers by the time that a module is exported.
    assert {name for name in lacking if "_backward" not in name} <= {
        "sym_stride.int",
        "sym_storage_offset.default",
    }


DRAWS = {
    "torch.rand(n)": (0.5, 12**-0.5),
    "torch.randn(n)": (0, 1),
    "torch.randn_like(x) + torch.randn_like(x)": (0, 2**0.5),
    "torch.empty(n).uniform_(1, 3)": (2, 3**-0.5),
    "torch.empty(n).normal_(1, 2)": (1, 2),
    "torch.normal(x, 2.0)": (1, 2),
    "torch.empty(n).exponential_(2)": (0.5, 0.5),
    "torch.empty(n).bernoulli_(0.2)": (0.2, 0.4),
    "torch.bernoulli(x * 0.8)": (0.8, 0.4),
    "torch.randint(2, (n,))": (0.5, 0.5),
    "torch.randint(3, 5, (n,))": (3.5, 0.5),
    "torch.randperm(n) / n": (0.5, 12**-0.5),
    "F.dropout(x, 0.2)": (1, 0.5),
    "F.dropout(x * 1, 0.2, inplace=True)": (1, 0.5),
    "torch.native_dropout(x, 0.2, True)[0]": (1, 0.5),
    "F.dropout2d(x.view(100, -1, 1, 1), 0.2)": (1, 0.5),
}


def test_draws(four_workers):
    scope = {"torch": torch, "F": functional, "n": 20_000}
    module = Calling(lambda x: [eval(case, scope | {"x": x}) for case in DRAWS])
    model, x = tw.from_torch(module, device=four_workers.devices[0]), torch.ones(20_000)
    tw.random.seed(0)
    for case, first, second, theirs in zip(DRAWS, model(x), model(x), module(x), strict=True):
        drawn = first.numpy()
        assert (drawn.dtype, drawn.shape) == (theirs.numpy().dtype, theirs.shape), case
        np.testing.assert_allclose([drawn.mean(), drawn.std()], DRAWS[case], 0, 0.05, err_msg=case)
        assert not np.array_equal(drawn, second), case


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_nearest_samples_at_fractional_scales(mode, dtype):
    shapes = (1, 4, 90), (1, 4, 7, 9), (1, 3, 130, 50), (1, 2, 3, 7, 90)
    images = [torch.arange(np.prod(shape), dtype=dtype).reshape(shape) for shape in shapes]
    scales = 0.7, 1.005, 1.1, 1.3, 2.005, 2.1, 3.3
    module = Calling(
        lambda *xs: [
            functional.interpolate(x, scale_factor=s, mode=mode) for x in xs for s in scales
        ]
    )
    assert_same_results(tw.from_torch(module)(*images), module(*images), 0)


def test_nearest_samples_that_depend_on_the_memory_format_are_refused():
    module, x = torch.nn.Upsample(scale_factor=2.005), torch.randn(1, 4, 70, 70)
    assert not torch.equal(module(x), module(x.contiguous(memory_format=torch.channels_last)))
    with pytest.raises(tw.errors.UnimplementedError, match="depends on the memory format"):
        tw.from_torch(module)(x)
