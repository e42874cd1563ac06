"""Compares what ops give on an accelerator with what their kernels give on its worker's CPU::

    @lowers("Sum")
    def test_sum(accelerated):
        check(accelerated, *[case(raw("Sum"), sample(dtype, (3, 4)), 1) for dtype in FLOATS])

A compile takes long, so `check` makes one program of all its cases.
"""

import dataclasses
import functools
import os
import re

import ml_dtypes
import numpy as np
import pytest

import tensorwire as tw
from tests.ops import harness

#: Whether to sweep every dtype, and not one of each kind that takes a way of its own.
ALL_DTYPES = bool(os.environ.get("TENSORWIRE_TEST_ALL_DTYPES"))

#: The ops that `lowers` has named. test_lowerings_complete.py demands all.
LOWERED = set()


def lowers(*ops):
    """Notes that a test checks these ops on an accelerator."""
    LOWERED.update(ops)
    return lambda test: test


def dtypes(few, every):
    """The dtypes that `few` names, or in the wide sweep, `every`."""
    return list(every) if ALL_DTYPES else [np.dtype(name) for name in few.split()]


def raw(name, **attrs):
    return functools.partial(tw.raw_op, name, **attrs)


def sample(dtype, shape, **options):
    """The op tests' sample, with zeros for subnormals, which XLA's CPU plugin flushes."""
    x = harness.sample(dtype, shape, **options)
    if x.dtype in harness.INEXACT:
        for part in (x.real, x.imag) if x.dtype.kind == "c" else (x,):
            part[np.abs(part) < ml_dtypes.finfo(part.dtype).tiny] = 0
    return x


@dataclasses.dataclass
class Case:
    function: object
    args: tuple
    ulps: float
    atol: float
    signed_zeros: bool

    def __str__(self):
        name = getattr(self.function, "args", None) or self.function
        shown = [f"{a.dtype}{a.shape}" if isinstance(a, np.ndarray) else a for a in self.args]
        return f"{name} {getattr(self.function, 'keywords', '')} of {shown}"


def case(function, *args, ulps=4, atol=0.0, signed_zeros=False):
    """A call that gives tensors. NumPy arrays become the program's arguments, the rest constants.

    Floats may differ by `ulps` epsilons of the CPU's value, plus `atol`; `ulps=0` means equality.
    """
    return Case(function, args, ulps, atol, signed_zeros)


def count(cluster, name):
    """Sums one of the workers' statistics."""
    return sum(worker[name] for worker in cluster.stats())


def _run(device, cases, traced):
    """Returns a list of NumPy arrays for each case."""

    def run_all(arrays):
        rest = iter(arrays)
        return [
            each.function(*[next(rest) if isinstance(a, np.ndarray) else a for a in each.args])
            for each in cases
        ]

    arrays = [a for each in cases for a in each.args if isinstance(a, np.ndarray)]
    with tw.device(device):
        results = (tw.function(run_all) if traced else run_all)(harness.put(arrays, device))
        return [[leaf.numpy() for leaf in tw.tree.leaves(result)] for result in results]


def _cpu(cluster):
    return next(device for device in cluster.devices if device not in cluster.accelerators)


def _wrong(got, want, each):
    """Says for each element whether it differs too much."""
    if want.dtype not in harness.INEXACT:
        return got != want
    info = ml_dtypes.finfo(want.dtype)
    got, want = got.astype(np.complex128), want.astype(np.complex128)
    # A finite complex number is judged as a whole; any other, part by part.
    whole = np.maximum(np.abs(want.real), np.abs(want.imag))
    wrong = np.zeros(want.shape, bool)
    for a, b in (got.real, want.real), (got.imag, want.imag):
        size = np.where(np.isfinite(whole), whole, np.abs(b))
        allowed = each.ulps * float(info.eps) * size + each.atol + float(info.tiny)
        if each.ulps == 0:  # only a subnormal may be flushed
            allowed = np.where((a == 0) & (np.abs(b) < float(info.tiny)), np.inf, each.atol)
        close = np.isfinite(b) & (np.abs(a - b) <= allowed)
        wrong |= ~(close | (a == b) | np.isnan(a) & np.isnan(b))
        if each.signed_zeros:
            wrong |= (a == 0) & (b == 0) & (np.signbit(a) != np.signbit(b))
    return wrong


def _difference(got, want, each):
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"{each}: {got.dtype}{got.shape}, not {want.dtype}{want.shape}"
    with np.errstate(all="ignore"):
        wrong = np.asarray(_wrong(got, want, each))
    if not wrong.any():
        return None
    inputs = [a for a in each.args if isinstance(a, np.ndarray) and a.shape == want.shape]
    first = [x[wrong][:4].tolist() for x in (got, want, *inputs)]
    return f"{each}: {wrong.sum()} differ, {first[0]}, not {first[1]}, at {first[2:]}"


def check(cluster, *cases, eager=False, host_ops=0):
    """Runs the cases as one function, or else op by op. Only `host_ops` ops may run on the CPU."""
    expected = _run(_cpu(cluster), cases, traced=False)
    before = count(cluster, "accelerator_host_ops")
    actual = _run(cluster.accelerators[0], cases, traced=not eager)
    differences = [
        _difference(got, want, each)
        for each, gots, wants in zip(cases, actual, expected, strict=True)
        for got, want in zip(gots, wants, strict=True)
    ]
    if any(differences):
        pytest.fail("\n".join(filter(None, differences)), pytrace=False)
    assert count(cluster, "accelerator_host_ops") - before == host_ops, "ops that ran on the CPU"


def _cause(error):
    """The message, without the op, the device, the node and the line."""
    return re.sub(r"^.* (on|node) \S+: | \(issued at .*", "", str(error).splitlines()[0])


def check_error(cluster, function, *args, eager=False, match=None):
    """Checks that the accelerator itself fails as the CPU does, with its words or else `match`."""

    def failure(device, traced):
        with pytest.raises(tw.errors.Error, match=match) as caught:
            _run(device, [case(function, *args)], traced)
            tw.sync()
        return caught.value

    want = failure(_cpu(cluster), traced=False)
    before = count(cluster, "accelerator_host_ops")
    got = failure(cluster.accelerators[0], traced=not eager)
    assert type(got) is type(want)
    assert match or _cause(got) == _cause(want), f"{got}, not {want}"
    assert count(cluster, "accelerator_host_ops") == before, "ops that ran on the CPU"
