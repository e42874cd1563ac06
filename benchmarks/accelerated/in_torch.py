"""Eager PyTorch's side of `benchmarks.gpu`."""

import json

import torch
from torch.nn import functional

from benchmarks.accelerated import cases


class Side:
    xp = torch
    silu = staticmethod(functional.silu)
    cross_entropy = staticmethod(functional.cross_entropy)

    def __init__(self, gpu):
        torch.set_float32_matmul_precision("highest")
        self.device = "cuda" if gpu else "cpu"
        self.about = (
            f"PyTorch {torch.__version__} on {torch.cuda.get_device_name() if gpu else 'cpu'}"
        )

    def compile(self, function):
        return function

    def put(self, array, dtype=None):
        return torch.from_numpy(array).to(self.device, dtype and getattr(torch, dtype), copy=True)

    def get(self, x):
        return (x.float() if x.dtype == torch.bfloat16 else x).cpu().numpy()

    def wait(self, x):
        if x.is_cuda:
            torch.cuda.synchronize()
        return x

    def rms_norm(self, x):
        return functional.rms_norm(x, x.shape[-1:], eps=1e-6)

    def attention(self, q, k, v, mask=None):
        heads = (x.transpose(1, 2) for x in (q, k, v))
        mixed = functional.scaled_dot_product_attention(*heads, mask, is_causal=mask is None)
        return mixed.transpose(1, 2)

    def store(self, cache, i, place, row):
        cache[i][:, place] = row[:, 0]
        return cache[i]

    def trainer(self, loss, weights, rate):
        optimizer = torch.optim.SGD([w.requires_grad_() for w in weights.values()], rate)

        def step(*batch):
            optimizer.zero_grad()
            value = loss(weights, *batch)
            value.backward()
            optimizer.step()
            return value.detach()

        return step

    def decoder(self, next_token, weights, cache):
        return torch.no_grad()(lambda token, place: next_token(weights, cache, token, place))


if __name__ == "__main__":
    print(json.dumps(cases.measure(Side(cases.request()["gpu"]))))
