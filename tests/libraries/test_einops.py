"""einops, through the array API and through its own functions."""

import subprocess
import sys

import einops
import einops.array_api
import numpy as np
import pytest

import tensorwire as tw

CALLS = {
    "rearrange": lambda e, x: e.rearrange(x, "b (h p) w -> (b w) p h", p=2),
    "rearrange a list": lambda e, x: e.rearrange([x, x], "n b h w -> b (n h) w"),
    "reduce by mean": lambda e, x: e.reduce(x, "b (h 2) w -> b h", "mean"),
    "reduce by max": lambda e, x: e.reduce(x, "b ... -> b ()", "max"),
    "repeat": lambda e, x: e.repeat(x, "b h w -> b (h 2) w c", c=3),
    "pack": lambda e, x: e.pack([x, x[:, 0]], "b * w")[0],
    "unpack": lambda e, x: e.unpack(x, [(), (3,)], "b * w")[1],
}
IMAGES = np.arange(24.0).reshape(2, 4, 3)


@pytest.mark.parametrize("module", [einops, einops.array_api], ids=["plain", "array_api"])
@pytest.mark.parametrize("name", CALLS)
def test_it_runs_on_the_worker(worker, downloaded, module, name):
    result = CALLS[name](module, tw.asarray(IMAGES, device=worker))
    assert (result.device, downloaded()) == (worker, 0)
    tw.testing.assert_array_equal(result, CALLS[name](einops, IMAGES))


def test_einsum_in_a_traced_function(worker):
    def gram(x):
        return einops.einsum(x, einops.rearrange(x, "b h w -> b w h"), "b h w, b w k -> b h k")

    result = tw.function(gram)(tw.asarray(IMAGES, device=worker))
    np.testing.assert_array_equal(einops.asnumpy(result), gram(IMAGES))


@pytest.mark.parametrize("imports", ["einops, tensorwire", "tensorwire, einops"])
def test_either_may_be_imported_first(imports):
    program = (
        f"import {imports}; print(einops.rearrange(tensorwire.ones((2, 3)), 'a b -> b a').shape)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "(3, 2)\n"
