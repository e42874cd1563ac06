"""Files, good and bad, that both the client's and the worker's readers face."""

import io
import pickle

import ml_dtypes
import numpy as np
import safetensors.numpy

NPY_DTYPES = [np.dtype(code) for code in "?bhiqBHIQefdFD"]
SAFETENSORS_DTYPES = [*NPY_DTYPES[:-1], np.dtype(ml_dtypes.bfloat16)]


def values(dtype, shape):
    """Seeded values, in which a misplaced element or byte shows."""
    parts = np.random.default_rng(0).uniform(0, 120, (2, *shape))
    if np.dtype(dtype).kind == "b":
        return np.asarray(parts[0] < 60)
    return np.asarray(parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0], dtype)


def checkpoint():
    """Every dtype that safetensors has, and awkward names and shapes."""
    arrays = {f"layer/{dtype}": values(dtype, (5, 3)) for dtype in SAFETENSORS_DTYPES}
    return arrays | {'"größe"\n': values("float32", ()), "": values("int16", (0, 4))}


def assert_same(got, want):
    """Checks tensors or arrays, alone or in a dict, bit for bit."""
    if isinstance(want, dict):
        assert got.keys() == want.keys()
        for name in want:
            assert_same(got[name], want[name])
        return
    got, want = np.asarray(got), want.astype(want.dtype.newbyteorder("="))
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    assert got.tobytes() == want.tobytes()


def npy_bytes(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def layouts(dtype, shape):
    """An array in each order of axes and of bytes."""
    for byte_order in "<>":
        for order in "CF":
            yield values(dtype, shape).astype(dtype.newbyteorder(byte_order), order=order)


class Trap:
    """Fails the test if it is ever unpickled."""

    def __reduce__(self):
        return (exec, ("raise SystemExit('unpickled')",))


GOOD_NPY = npy_bytes(values("float32", (4, 3)))
GOOD_SAFETENSORS = safetensors.numpy.save({"a": values("f4", (4,)), "b": values("i1", (2, 2))})

#: By name: a file, and what its error says.
BAD_FILES = {
    "empty": (b"", "truncated"),
    "text": (b"name,age\nAda,36\n", "not a .*safetensors"),
    "pickle": (pickle.dumps(Trap()), "not a .*safetensors"),
    "objects": (npy_bytes(np.array([Trap()])), "pickled Python objects"),
    "strings": (npy_bytes(np.array(["a"])), "dtype .*U1"),
    "records": (npy_bytes(np.zeros(2, "f4,i4")), "tensor cannot"),
    "future": (GOOD_NPY[:6] + b"\x09" + GOOD_NPY[7:], "version is 9.0"),
    "npy-header-cut": (GOOD_NPY[:40], "truncated"),
    "npy-data-cut": (GOOD_NPY[:-1], "truncated"),
    "npy-garbled": (GOOD_NPY.replace(b"(4, 3)", b"(4, 3("), "header is damaged"),
    "npy-negative": (GOOD_NPY.replace(b"(4, 3)", b"(4,-3)"), "header is damaged"),
    "npy-overstated": (GOOD_NPY.replace(b"3), }" + b" " * 10, b"30000000000), }"), "truncated"),
    "header-cut": (GOOD_SAFETENSORS[:40], "truncated"),
    "data-cut": (GOOD_SAFETENSORS[:-1], "truncated"),
    "overlong": (GOOD_SAFETENSORS + b"\0", "after its last tensor"),
    "garbled": (GOOD_SAFETENSORS.replace(b":{", b"::"), "header is damaged"),
    "overlapping": (GOOD_SAFETENSORS.replace(b"[16,20]", b"[12,16]"), "header is damaged"),
    "unknown-dtype": (GOOD_SAFETENSORS.replace(b'"I8"', b'"F4"'), "F4"),
}
