"""Values and checks that the tests of every format use."""

import numpy as np

import tensorwire as tw

REALS = [np.dtype(code) for code in "?bhiqBHIQefd"]
DTYPES = [*REALS, np.dtype("F"), np.dtype("D")]
ROWS = [np.s_[3:9], np.s_[-4:], np.s_[5:2], np.s_[2::7], np.s_[::-1], np.s_[-2:1:-4]]


def values(dtype, shape, seed=0):
    """Seeded values over the dtype's range, in which a misplaced element or byte shows."""
    dtype, rng = np.dtype(dtype), np.random.default_rng(seed)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return np.asarray(rng.integers(limits.min, limits.max, shape, dtype, endpoint=True))
    real, imaginary = rng.uniform(-120, 120, (2, *shape))
    return np.asarray(real + 1j * imaginary if dtype.kind == "c" else real, dtype)


def assert_same(got, want):
    """Checks tensors or arrays, alone or in a dict, in order."""
    if isinstance(want, dict):
        assert list(got) == list(want)
        for name in want:
            assert_same(got[name], want[name])
        return
    want = np.asarray(want)
    got, want = np.asarray(got), want.astype(want.dtype.newbyteorder("="))
    np.testing.assert_array_equal(got, want, strict=True)


def assert_reads(path, want, device, selections=ROWS):
    """Checks the whole, and slices of its rows."""
    assert_same(tw.read(path, device=device), want)
    for rows in selections:
        some = {k: x[rows] for k, x in want.items()} if isinstance(want, dict) else want[rows]
        assert_same(tw.read(path, device=device, rows=rows), some)


def damaged(data, count):
    """Yields copies that are cut short or have a few bytes changed."""
    rng = np.random.default_rng(0)
    for i in range(count):
        changed = bytearray(data)
        for place in rng.integers(len(data), size=1 + i % 3):
            changed[place] = rng.choice([0, 0x7F, 0x80, 0xFF, changed[place] ^ 1 << i % 8])
        yield bytes(changed) if i % 10 else data[: rng.integers(len(data))]


def tree(folder):
    """Returns every file's bytes and every directory, by name."""
    found = sorted(folder.rglob("*"))
    return {str(p.relative_to(folder)): p.is_dir() or p.read_bytes() for p in found}
