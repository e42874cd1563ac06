"""JAX's side of `benchmarks.gpu`. It donates the weights and the cache that it updates."""

import functools
import json

import jax
import jax.numpy as jnp

from benchmarks.accelerated import cases


class Side:
    xp = jnp
    compile = staticmethod(jax.jit)
    silu = staticmethod(jax.nn.silu)
    wait = staticmethod(jax.block_until_ready)
    get = staticmethod(jax.device_get)

    def __init__(self):
        jax.config.update("jax_default_matmul_precision", "highest")
        self.about = f"JAX {jax.__version__} on {jax.devices()[0].device_kind}"

    def put(self, array, dtype=None):
        x = jax.device_put(array, may_alias=False)
        return x.astype(dtype) if dtype else x

    def rms_norm(self, x):
        return x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-6)

    def attention(self, q, k, v, mask=None):
        return jax.nn.dot_product_attention(q, k, v, mask=mask, is_causal=mask is None)

    def cross_entropy(self, scores, targets):
        return -jnp.take_along_axis(jax.nn.log_softmax(scores), targets[:, None], 1).mean()

    def store(self, cache, i, place, row):
        cache[i] = jax.lax.dynamic_update_slice_in_dim(cache[i], row, place, 1)
        return cache[i]

    def trainer(self, loss, weights, rate):
        @functools.partial(jax.jit, donate_argnums=0)
        def update(weights, *batch):
            value, gradients = jax.value_and_grad(loss)(weights, *batch)
            return jax.tree.map(lambda w, g: w - rate * g, weights, gradients), value

        def step(*batch):
            nonlocal weights
            weights, value = update(weights, *batch)
            return value

        return step

    def decoder(self, next_token, weights, cache):
        @functools.partial(jax.jit, donate_argnums=1)
        def advance(weights, cache, token, place):
            return next_token(weights, cache, token, place), cache

        def step(token, place):
            nonlocal cache
            token, cache = advance(weights, cache, token, place)
            return token

        return step


if __name__ == "__main__":
    print(json.dumps(cases.measure(Side())))
