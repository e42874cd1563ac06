"""A stock worker beside one of ours that has an accelerator."""

import numpy as np

import tensorwire as tw
from tensorwire.testing import assert_allclose, assert_array_equal
from tests.support import worker

A = np.random.default_rng(0).normal(size=(40, 30))


def test_values_cross_both_ways(plugin, stock_servers):
    with (
        worker(f"--accelerator={plugin}") as ours,
        tw.connect([ours.address, stock_servers[0].address]) as cluster,
    ):
        gpu, theirs = cluster.accelerators[0], cluster.device("/task:1")

        def there_and_back(x):
            y = x * x
            with tw.device(theirs):
                z = y + y
            with tw.device(gpu):
                return z * x

        x = tw.asarray(A, device=gpu)
        assert_array_equal(x.to_device(theirs).to_device(gpu), A)
        assert_allclose(there_and_back(x), 2 * A**3)
        assert_allclose(tw.function(there_and_back)(x), 2 * A**3)
