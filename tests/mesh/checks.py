"""What the tests of meshes share."""

import itertools

import numpy as np

import tensorwire as tw


def layouts(mesh, rank):
    """Every sharding of an array of that rank."""
    for choice in itertools.product([None, *mesh.axis_names], repeat=rank):
        names = [name for name in choice if name]
        if len(names) == len(set(names)):
            yield choice


def moved(work):
    """Runs `work`, and returns the bytes of each kind of change of layout that it made."""
    with tw.profile() as profile:
        work()
    totals = {}
    for (kind, _, _), total in profile._finished().changes.items():
        totals[kind] = totals.get(kind, 0) + total.size
    return totals


def assert_same(got, want, rtol=1e-9):
    """Compares a tensor with what NumPy gives, in dtype and shape too."""
    value, want = got.numpy(), np.asarray(want)
    assert (value.dtype, value.shape) == (want.dtype, want.shape)
    np.testing.assert_allclose(value, want, rtol=rtol, atol=rtol)
