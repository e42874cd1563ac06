"""Arrays with labels or units lead an operation with a tensor, as they do one with NumPy's."""

import numpy as np
import pytest

import tensorwire as tw


class Labelled(np.lib.mixins.NDArrayOperatorsMixin):
    """Wraps any array, as xarray does."""

    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self.values)

    def __array_ufunc__(self, ufunc, method, *inputs):
        return type(self)(ufunc(*(getattr(x, "values", x) for x in inputs)))


class Table(Labelled):
    """Declines tensors, as pandas does."""

    __pandas_priority__ = 3000

    def __array_ufunc__(self, ufunc, method, *inputs):
        if any(isinstance(x, tw.Tensor) for x in inputs):
            return NotImplemented
        return super().__array_ufunc__(ufunc, method, *inputs)


@pytest.mark.parametrize(("kind", "held"), [(Labelled, tw.Tensor), (Table, np.ndarray)])
def test_the_result_keeps_its_labels(worker, kind, held):
    a, b = np.array([1.0, 5.0]), np.array([2.0, 3.0])
    x = tw.asarray(a, device=worker)
    for call in "x - y", "y - x", "x**y", "x < y", "x == y", "np.hypot(x, y)":
        result = eval(call, {"np": np, "x": x, "y": kind(b)})
        assert type(result) is kind and isinstance(result.values, held)
        tw.testing.assert_allclose(result.values, eval(call, {"np": np, "x": a, "y": b}))
    alias = x
    x += kind(b)
    tw.testing.assert_array_equal(alias, a + b)
